"""A scripted model reads in people's place, through the real runner."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from comparators.judges.judge import started_judge
from rollout.calls.judges import JudgeRunner
from rollout.policy.routing import is_drawn
from shadow.errors import InputError
from tests.driver import DRAFT, REWORDED, SIMPLE
from tests.samples.judges import says
from tests.servers.scripted import scripted

AGREED = [{"metric": "agreed", "at_least": 0.8}]
LOST = DRAFT.replace("on its way", "lost")


def reader_at(url, model="large"):
    return {"name": "reader", "upstream": {"url": url, "model": model}, "checks": ["same_meaning"]}


@pytest.fixture
def model(driver, monkeypatch):
    """`read()` has it answer all that is owed. It finds a lost parcel to be another meaning, until `is_lenient`."""
    monkeypatch.setattr("rollout.calls.runner.IDLE", 0.01)

    async def answer(body, _request):
        return says("yes" if it.is_lenient or "lost" not in body["messages"][1]["content"] else "no")

    async def read():
        [settings] = driver.file.contract.judges
        async with started_judge(settings, driver.file.folder) as running:
            await JudgeRunner(running, settings, driver.rollout).run()

    with asyncio.Runner() as runner:
        server = runner.run((serving := scripted(answer)).__aenter__())
        it = SimpleNamespace(is_lenient=False, url=server.url, bodies=server.bodies, read=lambda: runner.run(read()))
        driver.serve(SIMPLE, gates=AGREED, judges=[reader_at(server.url) | {"concurrency": 50}])
        yield it
        runner.run(serving.__aexit__(None, None, None))


def changed(driver, tasks, **fields):
    ids = driver.traffic(tasks, None, **fields)
    driver.feed(outcomes=[{"task_id": id, "text": LOST} for id in ids])
    return ids


def check(driver, model, same=20, different=20):
    """People and the model read the same tasks, in a cohort of their own."""
    driver.clock.advance(1)
    driver.read(driver.reworded(same, language="de", cohort="checked"))
    driver.read(changed(driver, different, language="de", cohort="checked"), same=False)
    model.read()


def test_a_model_counts_only_where_peoples_readings_have_certified_it(driver, model):
    german, french = driver.reworded(40, language="de"), driver.reworded(40, language="fr")
    check(driver, model, different=19)
    assert driver.segment("de").verdict == "hold"
    assert "on 20 of 20 replies that mean the same and on 19 of 19 that do not" in driver.segment("de").reason
    assert german[0] in driver.queue()

    check(driver, model, 0, 1)
    [gate] = driver.segment("de").gates
    assert (gate.verdict, gate.count, driver.segment("fr").verdict) == ("pass", 40, "hold")
    assert gate.at_least == pytest.approx(0.8 + 0.2 * 0.2, abs=0.002)
    assert driver.segment("de").metrics["agreed"].count == 0
    assert set(driver.queue()) & set(german) == {id for id in german if is_drawn(id, 10)} != set()
    assert french[0] in driver.queue()


def test_the_model_is_shown_both_texts_and_asked_only_about_what_needs_a_reading(driver, model):
    driver.traffic(5)
    driver.reworded(1, input="Where is it?")
    driver.feed(outcomes=[{"task_id": id, "status": "edited"} for id in driver.traffic(1, None)])
    model.read()
    [body] = model.bodies
    shown = json.loads(body["messages"][1]["content"].splitlines()[1])
    assert shown == {"request": "Where is it?", "reply": DRAFT, "reference": REWORDED}


def test_a_lenient_model_is_never_certified(driver, model):
    model.is_lenient = True
    changed(driver, 40, language="de")
    check(driver, model)
    assert (driver.segment("de").verdict, driver.segment("de").gates[0].count) == ("hold", 0)


def test_a_certified_model_that_finds_the_agent_wrong_fails_it_after_a_good_start(driver, model):
    driver.traffic(20, language="de")
    changed(driver, 40, language="de")
    assert driver.segment("de").verdict == "pass"
    check(driver, model)
    assert driver.segment("de").verdict == "fail"


def test_the_model_reads_again_when_a_late_event_changes_the_reply(driver, model):
    [id] = driver.reworded(1)
    model.read()
    driver.feed(outcomes=[{"task_id": id, "at": driver.clock.now - 60, "text": LOST}])
    model.read()
    assert ["lost" in body["messages"][1]["content"] for body in model.bodies] == [False, True]


def test_a_model_that_slips_loses_its_certificate_however_good_its_past(driver, model):
    driver.reworded(40, language="de")
    check(driver, model, 30, 120)
    model.is_lenient = True
    check(driver, model, 0, 4)
    assert driver.segment("de").verdict == "pass"
    check(driver, model, 0, 1)
    assert (driver.segment("de").verdict, "last run of mistakes" in driver.segment("de").reason) == ("hold", True)


def test_a_model_that_nobody_audits_stops_counting(driver, model):
    ids = driver.reworded(60, language="de")
    check(driver, model)
    for _ in range(2):
        driver.clock.advance(4 * 86400)
        driver.traffic(1, language="de")
    assert (driver.segment("de").verdict, "have not kept up" in driver.segment("de").reason) == ("hold", True)
    driver.read([id for id in ids if is_drawn(id, 10)])
    assert driver.segment("de").verdict == "pass"


def test_another_model_starts_without_a_certificate_and_reads_what_is_there(driver, model):
    driver.reworded(40, language="de")
    check(driver, model)
    driver.revise(judges=[reader_at(model.url, "small") | {"concurrency": 50}])
    assert driver.segment("de").verdict == "hold"
    driver.step()
    model.read()
    assert (driver.segment("de").verdict, len(model.bodies)) == ("pass", 160)


def test_a_judges_own_check_of_that_name_is_no_reading(on_sqlite):
    judge = {"name": "own", "sample": 1, "checks": [{"name": "same_meaning", "matches": "parcel"}]}
    on_sqlite.serve(gates=AGREED, judges=[judge])
    on_sqlite.reworded(30)

    async def run():
        [settings] = on_sqlite.file.contract.judges
        async with started_judge(settings, on_sqlite.file.folder) as running:
            await JudgeRunner(running, settings, on_sqlite.rollout).run()

    asyncio.run(run())
    metrics = on_sqlite.report().metrics
    assert (metrics["check:same_meaning"].count, metrics["agreed"].count) == (30, 0)


def test_two_readers_are_refused(on_sqlite):
    second = reader_at("http://127.0.0.1:1") | {
        "name": "second",
        "checks": [{"name": "also", "starter": "same_meaning"}],
    }
    with pytest.raises(InputError, match="only one model can read"):
        on_sqlite.serve(judges=[reader_at("http://127.0.0.1:1"), second])
