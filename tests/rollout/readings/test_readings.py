"""The queue asks for what a gate can use, and a sample keeps watch."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rollout.policy.routing import is_drawn
from rollout.readings.queue import claim_readings
from rollout.rollout import Rollout
from rollout.upkeep.erasure import apply_retention
from tests.driver import SIMPLE, Driver

AGREED = [{"metric": "agreed", "at_least": 0.8}]
#: Every task stays with people, so all are evidence.
WATCHED = [
    {"name": "shadow", "mode": "shadow"},
    {"name": "drafts", "mode": "draft", "lasts": "60d"},
    {"name": "canary", "mode": "live", "budget": "unlimited", "percent": 0, "min_live": 0},
]


@pytest.fixture
def driver(database_url, clock):
    with Driver(database_url, clock) as driver:
        driver.serve(SIMPLE, gates=AGREED, notify=[{"topic": "notices"}])
        yield driver


def drawn(ids):
    return [id for id in ids if is_drawn(id, 10)]


def test_the_queue_asks_for_the_oldest_until_the_gate_is_proven(driver):
    ids = driver.reworded(300)
    driver.step()
    waiting = driver.segment()
    assert (waiting.stage, waiting.verdict, waiting.more_readings, waiting.more_tasks) == ("shadow", "hold", 20, 0)
    assert "needs 20 readings to begin with" in waiting.reason
    assert driver.queue() == ids[:20]

    driver.read(ids[:19])
    assert (driver.segment().verdict, driver.queue()) == ("hold", [ids[19]])
    driver.read([ids[19]])
    assert (driver.segment().verdict, driver.queue()) == ("pass", [])


def test_too_few_tasks_need_both_readings_and_tasks(driver):
    ids = driver.reworded(5)
    assert (driver.segment().more_readings, driver.segment().more_tasks, driver.queue()) == (5, 15, ids)
    driver.read(ids)
    assert (driver.segment().more_readings, driver.segment().more_tasks) == (0, 15)
    assert "reading" not in driver.segment().reason


def test_reading_only_the_good_ones_proves_nothing(driver):
    ids = driver.reworded(300)
    driver.read(ids[::2])
    assert (driver.segment().verdict, driver.queue(3)) == ("hold", ids[1:7:2])


def test_a_miss_is_proven_on_the_first_few_and_ends_the_reading(driver):
    ids = driver.reworded(1000)
    driver.read(ids[:4], same=False)
    assert (driver.segment().verdict, driver.queue()) == ("fail", [])
    assert "the first 4 " in driver.segment().reason
    driver.command("retry")
    assert driver.reworded(3) == driver.queue()


def test_an_early_outage_or_a_bad_start_that_the_whole_makes_up_for_ends_nothing(driver):
    records = driver.generate(4, language="de")
    driver.feed(**records | {"decisions": [each | {"error": "timed out"} for each in records["decisions"]]})
    german = driver.reworded(200, language="de")
    driver.read(driver.reworded(4, language="fr"), same=False)
    driver.reworded(1, language="fr")
    driver.traffic(200, language="fr")
    assert (driver.segment("de").verdict, driver.segment("fr").verdict) == ("hold", "pass")
    assert driver.queue(3) == german[:3]


def test_a_trial_takes_over_only_once_each_segments_sample_is_read(driver):
    driver.revise(name="trial", stages=WATCHED, start_at="drafts")
    for language in ("de", "fr"):
        driver.traffic(1, language=language)
    driver.revise(agent={"kind": "recorded", "version": "v2", "succeeds": "v1"}, upgrade={"percent": 100})
    driver.traffic(30, language="de")
    french = driver.reworded(300, language="fr")
    driver.step()
    assert (set(driver.places().values()), driver.queue(version="v2")) == ({"shadow"}, drawn(french))
    driver.read(drawn(french), same=False)
    driver.step()
    assert (set(driver.places().values()), driver.segment("fr").verdict) == ({"shadow"}, "fail")
    driver.read(drawn(french))
    driver.step()
    assert set(driver.places().values()) == {"drafts"}


def test_nothing_is_asked_for_a_gate_that_does_not_read_or_beside_one_that_has_failed(driver):
    driver.reworded(300)
    driver.refunds(8, paid=50)
    assert [gate.verdict for gate in driver.segment().gates] == ["hold", "fail"]
    assert driver.queue() == []
    driver.revise(gates=[{"metric": "coverage", "at_least": 0.99}])
    driver.reworded(30)
    assert (driver.segment().verdict, driver.queue()) == ("hold", [])


def test_the_known_outcomes_must_be_on_the_right_side_with_the_unread_as_good(driver):
    driver.revise(stages=WATCHED, gates=[AGREED[0] | {"rollback_at": 0.1}], name="other", start_at="drafts")
    driver.read(driver.reworded(20))
    driver.reworded(100)
    driver.traffic(30, 0)
    assert driver.segment().gates[0].verdict == "pass"
    driver.traffic(1, 0)
    assert (driver.segment().gates[0].verdict, driver.segment().more_readings) == ("hold", 0)


def test_segments_take_turns_also_one_task_at_a_time(driver):
    german, french = driver.reworded(30, language="de"), driver.reworded(30, language="fr")
    assert driver.queue(4) == [german[0], french[0], german[1], french[1]]
    for id in (german[0], french[0], german[1]):
        assert driver.queue(1) == [id]
        driver.read([id])


def test_a_pool_is_read_once_for_all_of_its_members(driver):
    driver.revise(pools=[{"name": "nordic", "languages": ["da", "sv"]}])
    ids = driver.reworded(12, language="da") + driver.reworded(30, language="sv")
    assert (driver.queue(), driver.report().readings_wanted) == (ids[:20], 20)
    driver.read(ids[:20])
    driver.step()
    assert set(driver.places().values()) == {"drafts"}


def test_one_subjects_oldest_tasks_prove_nothing_for_the_others(driver):
    driver.read(driver.reworded(20, subject="test account"))
    others = driver.reworded(300)
    assert (driver.segment().verdict, driver.queue()) == ("hold", others[:80])
    driver.read(others[:80])
    assert driver.segment().verdict == "pass"


def test_reading_old_tasks_does_not_make_their_evidence_fresh(driver):
    ids = driver.reworded(30)
    driver.wait("8d")
    driver.read(ids)
    driver.step()
    assert (driver.segment().stage, "goes stale" in driver.segment().reason) == ("shadow", True)


def test_readers_at_once_get_different_tasks_until_their_claims_run_out(driver, clock):
    ids = driver.reworded(6)

    def claim(holder):
        replica = Rollout(driver.database, "replies", clock)
        return [each.task_id for each in claim_readings(replica, holder, limit=2).tasks]

    with ThreadPoolExecutor(3) as pool:
        claimed = dict(zip("abc", pool.map(claim, "abc"), strict=True))
    assert sorted(id for each in claimed.values() for id in each) == sorted(ids)
    assert (claim("d"), claim("b")) == ([], claimed["b"])
    clock.advance(601)
    assert claim("d") == ids[:2]


def test_people_are_told_of_readings_once_a_day_while_any_are_wanted(driver):
    ids = driver.reworded(30)
    for duration in ("1s", "1h", "23h"):
        driver.wait(duration)
    driver.read(ids)
    driver.wait("2d")
    assert [each["readings"] for each in driver.messages("readings_wanted")] == [20, 20]


def start_at(driver, stage, **changes):
    driver.revise(name="watched", stages=WATCHED, start_at=stage, **changes)
    driver.traffic(20)


def test_the_sample_moves_down_an_agent_whose_rewordings_have_turned_wrong(driver):
    start_at(driver, "canary")
    ids = driver.reworded(300)
    driver.step()
    assert (driver.segment().verdict, driver.queue()) == ("pass", drawn(ids))
    assert 11 <= driver.segment().unread_sample == len(drawn(ids)) < 50

    driver.read(drawn(ids), same=False)
    driver.step()
    [event] = driver.events("demoted")
    assert (event["stage"], "It shows in the sample that people read." in event["reason"]) == ("drafts", True)


@pytest.mark.parametrize(("is_read", "ends"), [(True, "canary"), (False, "drafts")])
def test_a_live_segment_whose_sample_goes_unread_goes_back_to_drafts(driver, is_read, ends):
    start_at(driver, "canary")
    ids = driver.reworded(100)
    driver.wait("7d")
    assert driver.segment().stage == "canary"
    assert "stops being live" in driver.messages("readings_wanted")[0]["text"]
    driver.read(drawn(ids) if is_read else drawn(ids)[1:])
    driver.wait("1m")
    assert driver.segment().stage == ends


def test_a_draft_segment_whose_sample_goes_unread_does_not_climb(driver):
    start_at(driver, "drafts")
    ids = driver.reworded(100)
    driver.wait("60d")
    driver.traffic(20)
    driver.step()
    assert (driver.segment().stage, "has gone unread" in driver.segment().reason) == ("drafts", True)
    driver.read(drawn(ids))
    driver.step()
    assert driver.segment().stage == "canary"


def test_erasing_rewordings_that_nobody_was_asked_to_read_takes_neither_the_proof_nor_the_rung(driver):
    start_at(driver, "canary", privacy={"retention": "30d"})
    driver.read(drawn(driver.reworded(2000)))
    driver.wait("40d")
    apply_retention(driver.rollout)
    driver.traffic(30)
    driver.step()
    assert (driver.segment().stage, driver.segment().verdict, driver.queue()) == ("canary", "pass", [])


def test_what_was_erased_unread_leaves_the_queue_and_proves_nothing(driver):
    driver.revise(privacy={"retention": "30d"})
    ids = driver.reworded(100)
    driver.wait("40d")
    apply_retention(driver.rollout)
    driver.read(ids)
    driver.reworded(30)
    assert (driver.segment().verdict, driver.segment().gates[0].count, driver.queue()) == ("hold", 0, [])
    assert all(each in driver.segment().reason for each in ("erased unread)", "No more of its tasks are read until"))
