"""Evidence that has gone stale, and evidence that is only slow."""

import numpy as np
import pytest

from comparators.evidence.tapes import Day
from rollout.policy.verdicts import stale_days
from shadow.times import DAY
from tests.driver import SIMPLE


def dated(driver, tasks, days_ago, quality=1.0, kinds=("tasks", "outcomes"), **fields):
    records, at = driver.generate(tasks, quality, **fields), driver.clock() - days_ago * DAY
    return records | {kind: [each | {"at": at} for each in records[kind]] for kind in kinds}


def stage_after(driver, *batches):
    for batch in batches:
        driver.feed(**batch)
        driver.step()
    return driver.segment().stage


def test_after_a_silence_the_gates_are_proven_anew(driver):
    driver.serve(SIMPLE)
    assert stage_after(driver, dated(driver, 30, 200), dated(driver, 30, 200), dated(driver, 1, 0)) == "shadow"
    assert driver.segment().explanation.startswith(
        "Tasks up to 2026-05-15 no longer count, since evidence goes stale after 7 days."
        " People changed nothing in 1 of 1;"
    )
    assert driver.segment().more_tasks == 19
    assert stage_after(driver, dated(driver, 18, 0)) == "shadow"
    assert stage_after(driver, dated(driver, 1, 0)) == "drafts"


@pytest.mark.parametrize(
    "batches",
    [
        [(1, 0), (60, 200)],
        [(60, 9), (1, 0)],
        [(1, 400), (60, 200), (1, 0)],
        [(60, 200), (1, 100), (1, 50), (1, 0)],
        [(15, 200), (10, 0)],
        [(60, 200, 1.0, ["tasks"]), (1, 0)],
        [(1000, 200), (1000, 0, 0.79)],
    ],
    ids=["fresh first", "just stale", "even gaps", "a trickle", "half and half", "undated outcomes", "worse since"],
)
def test_stale_evidence_is_not_revived(on_sqlite, batches):
    on_sqlite.serve(SIMPLE)
    assert stage_after(on_sqlite, *(dated(on_sqlite, *each) for each in batches)) == "shadow"
    assert "goes stale after 7 days" in on_sqlite.segment().reason


def test_neither_a_review_nor_a_late_outcome_revives_it_for_a_pool(on_sqlite):
    on_sqlite.serve(SIMPLE, pools=[{"name": "all", "languages": ["da", "sv"]}])
    on_sqlite.command("pause")
    *_, late = on_sqlite.traffic(60, language="da") + on_sqlite.traffic(1, None, language="sv")
    on_sqlite.wait("20d")
    on_sqlite.command("resume")
    on_sqlite.feed(reviews=[{"task_id": "t1", "correct": True}])
    on_sqlite.step()
    assert "outcomes and reviews are all of old tasks" in on_sqlite.segment("da").reason
    on_sqlite.answer([late])
    on_sqlite.step()
    assert set(on_sqlite.places().values()) == {"shadow"}


def test_the_fresh_end_of_a_summarised_tape_is_counted_to_the_task(on_sqlite):
    on_sqlite.serve(SIMPLE)
    stage_after(on_sqlite, dated(on_sqlite, 1500, 200), dated(on_sqlite, 2500, 0, 0.8))
    assert [(gate.count, gate.of) for gate in on_sqlite.segment().gates] == [(2000, 2500)]


def test_readings_are_asked_of_the_fresh_end(on_sqlite):
    on_sqlite.serve(SIMPLE, gates=[{"metric": "agreed", "at_least": 0.8}])
    on_sqlite.command("pause")
    on_sqlite.read(on_sqlite.reworded(60)[:30])
    on_sqlite.wait("30d")
    on_sqlite.command("resume")
    fresh = on_sqlite.reworded(40)
    assert on_sqlite.queue() == fresh[:20]
    on_sqlite.read(fresh[:20])
    assert stage_after(on_sqlite, {}) == "drafts"


def test_history_that_runs_up_to_this_week_earns_the_first_rung_however_far_back_it_goes(on_sqlite):
    history = [dated(on_sqlite, 1, days_ago) for days_ago in range(5, 105, 5)]
    on_sqlite.replay(SIMPLE, **{kind: [each[kind][0] for each in history] for kind in history[0]})
    on_sqlite.serve(SIMPLE)
    assert stage_after(on_sqlite, {}) == "drafts"


@pytest.mark.parametrize(("tasks", "every", "times"), [(1, "10d", 20), (5, "30d", 4)])
def test_a_slow_and_steady_segment_climbs_on_as_few_tasks_as_a_fast_one(on_sqlite, tasks, every, times):
    on_sqlite.serve(SIMPLE)
    for _ in range(times):
        on_sqlite.wait(every)
        on_sqlite.traffic(tasks)
    assert stage_after(on_sqlite, {}) == "drafts"


def test_outcomes_that_always_come_two_weeks_late_are_fresh(on_sqlite):
    on_sqlite.serve(SIMPLE)
    assert stage_after(on_sqlite, dated(on_sqlite, 20, 14, kinds=["tasks"])) == "drafts"


@pytest.mark.parametrize("mean_gap", [3, 10, 30])
def test_the_silences_of_random_slow_traffic_seldom_count_against_it(mean_gap):
    arrivals = np.random.default_rng(1).exponential(mean_gap, (500, 20)).cumsum(axis=1).astype(int)
    tapes = [[Day(day, tasks, 0) for day, tasks in zip(*np.unique(each, return_counts=True))] for each in arrivals]  # noqa: B905
    assert np.mean([bool(stale_days(each, 7 * DAY)) for each in tapes]) < 0.05
