"""What a rollout does for the others on its server changes nothing that it stores or decides."""

import pytest

from consumers.dead_letters import list_dead_letters
from rollout.pipeline.ingest import ingest
from rollout.rollout import Rollout
from shadow.errors import Unavailable
from shadow.store.slices import FEW
from tests.driver import DRAFT, LIVE
from tests.sql import run_sql


@pytest.fixture
def beside_a_request(driver):
    with driver.database.right_of_way.lane("another").asking():
        pass


def comparisons(driver):
    with driver.rollout.view() as view:
        return run_sql(view.db, "SELECT task_id, facts FROM comparisons WHERE rollout = ? ORDER BY 1", view.state.id)


def counted_slices(rollout, batch, fail_at=None):
    slices = []

    def store(tx, part):
        if len(slices) == fail_at:
            raise Unavailable("the database is away")
        slices.append(part)
        ingest(tx, part)

    rollout.ingest_in_slices(batch, store)
    return slices


def test_a_rollout_that_is_alone_stores_a_batch_in_one_commit(driver):
    driver.serve()

    assert len(counted_slices(driver.rollout, driver.batch(**driver.generate(40, 0.5)))) == 1


def test_slices_store_what_one_commit_would_even_if_they_are_cut_short_and_sent_again(driver, beside_a_request):
    driver.serve(name="whole")
    records = driver.generate(40, 0.5)
    records["tasks"].append({"language": "de"})
    driver.feed(**records)
    whole = comparisons(driver)

    driver.serve(name="sliced")
    with pytest.raises(Unavailable):
        counted_slices(driver.rollout, driver.batch(**records), fail_at=2)
    slices = counted_slices(driver.rollout, driver.batch(**records))

    assert len(slices) > 2
    assert comparisons(driver) == whole
    assert len(whole) == 40
    with driver.rollout.view() as view:
        assert len(list_dead_letters(view.db, view.state.id, 10)) == 1


def test_no_slice_grants_a_task_that_a_person_answers_later_in_the_batch(driver, beside_a_request):
    driver.serve(LIVE)
    records = driver.generate(3 * FEW)
    records["outcomes"].pop()

    assert len(counted_slices(driver.rollout, driver.batch(**records))) > 2

    assert [each["task_id"] for each in driver.messages("grant")] == [records["tasks"][-1]["id"]]


def test_nor_a_task_whose_decision_was_waiting_for_it(driver, beside_a_request):
    driver.serve(LIVE)
    records = driver.generate(3 * FEW)
    driver.feed(decisions=records.pop("decisions"))
    records["outcomes"].pop()

    assert len(counted_slices(driver.rollout, driver.batch(**records))) > 2

    assert [each["task_id"] for each in driver.messages("grant")] == [records["tasks"][-1]["id"]]


def test_a_veto_at_the_end_of_a_batch_is_in_force_after_the_first_slice(driver, beside_a_request):
    driver.serve(LIVE)
    driver.feed(**(records := driver.generate(3 * FEW)))
    reviews = [{"task_id": each["id"], "correct": True} for each in records["tasks"]]
    reviews.append({"task_id": reviews[-1]["task_id"], "veto": "wrong_target"})

    with pytest.raises(Unavailable):
        counted_slices(driver.rollout, driver.batch(reviews=reviews), fail_at=1)

    assert driver.admit().grant is None


def test_records_without_a_time_get_the_same_in_all_slices(driver):
    driver.serve()
    batch = driver.batch(tasks=[{"id": id} for id in "abc"], outcomes=[{"task_id": "a", "text": DRAFT}])

    assert [at for part in batch.in_slices(lambda: 1, 7.0) for _, at in part.records] == [7.0] * 4


def test_only_the_last_slice_moves_the_offsets(driver):
    driver.serve()
    batch = driver.batch(**driver.generate(2))
    batch.offsets[("tickets", 0)] = (10, 16, 1.0)

    parts = list(batch.in_slices(lambda: 2, 0))

    assert [each.offsets[("tickets", 0)] for each in parts] == [(10, 10, None), (10, 10, None), (10, 16, 1.0)]


def test_a_ladder_rests_only_until_something_is_written_or_its_time_is_up(driver, monkeypatch):
    driver.serve()
    elsewhere, judged = Rollout(driver.database, driver.rollout.name, driver.clock), []
    monkeypatch.setattr(elsewhere, "_step_ladder", lambda: judged.append(True))

    def is_judged():
        judged.clear()
        elsewhere.step(rest=30)
        return bool(judged)

    assert [is_judged(), is_judged()] == [True, False]
    driver.feed(tasks=[{"id": "1"}], decisions=[{"task_id": "1", "text": DRAFT}])
    assert [is_judged(), is_judged()] == [True, False]
    driver.clock.advance(30)
    assert [is_judged(), is_judged()] == [True, False]
