"""What a report says of unread tasks, and of threads."""

import json

import pytest

from rollout.drift.formats import drift_html, drift_markdown
from rollout.drift.model import DriftReport
from tests.driver import DRAFT, REWRITTEN
from tests.rollout.drift.test_report import compare, on_sqlite


@pytest.fixture(autouse=True)
def _gates_meaning(desk):
    desk.revise(gates=[{"metric": "agreed", "at_least": 0.8}], stages=[{"name": "drafts", "mode": "draft"}])


def day(desk, same=0, different=0, quality=0.8):
    """Of 200 tasks, 100 are reworded."""
    desk.traffic(100, quality)
    ids = desk.reworded(100)
    desk.read(ids[:same])
    desk.read(ids[same : same + different], same=False)
    desk.wait("1d")


@on_sqlite
def test_reading_less_leaves_the_rate_where_it_was_and_the_unread_are_counted(desk):
    day(desk, 50, 50)
    day(desk, 20, 20)
    report = compare(desk)
    assert report.finding == "no_change_shown"
    assert [side.metrics["agreed"].rate for side in (report.baseline, report.candidate)] == [0.65, 0.65]
    assert "60 of 200 tasks are unread, against 0 of 200 before" in report.summary[1]
    assert "about 65% of 200, 60 unread" in drift_markdown(report)


@on_sqlite
def test_a_comparison_that_needs_readings_says_how_many_and_they_are_enough(desk):
    day(desk, 80, 20)
    day(desk)
    report = compare(desk)
    wanted = report.changes[0].more_readings
    assert (report.finding, report.changes[0].candidate.stated) == ("too_little_data", "40% to 90%")
    assert f"needs about {wanted} more readings, and no more tasks" in report.summary[1]
    assert all(f"needs about {wanted} readings" in render(report) for render in (drift_html, drift_markdown))

    ids = [f"t{400 - each}" for each in range(wanted)]
    desk.read(ids[: wanted // 5], same=False)
    desk.read(ids[wanted // 5 :])
    assert compare(desk).finding == "no_change_shown"


@on_sqlite
def test_what_the_rules_find_wrong_shows_without_any_reading(desk):
    day(desk)
    day(desk, quality=0.3)
    report = compare(desk)
    assert report.finding == "worse"
    assert report.summary[0].startswith("agreed is worse in “Unknown language, default”, by 25 points")
    assert "even if every reworded draft meant the same: 65% of 200" in report.summary[0]


@on_sqlite
def test_overruling_the_rules_on_one_side_is_no_change_in_the_agent(desk):
    for is_read in (False, True):
        ids = desk.traffic(100, None)
        desk.feed(outcomes=[{"task_id": id, "text": f"{DRAFT} Ticket 7."} for id in ids])
        desk.read(ids if is_read else [])
        desk.wait("1d")
    assert compare(desk).finding == "no_change_shown"


@pytest.mark.parametrize(("turns", "finding"), [(1, "worse"), (20, "too_little_data")])
def test_one_long_conversation_that_went_badly_is_no_finding(desk, turns, finding):
    for bad in (0, 20):
        for first in range(0, 60, turns):
            ids = desk.traffic(turns, None, thread=f"{bad} {first}")
            desk.feed(outcomes=[{"task_id": id, "text": REWRITTEN if first < bad else DRAFT} for id in ids])
        desk.wait("1d")
    report = compare(desk)
    assert (report.changes[0].candidate.count, report.finding) == (40, finding)


@on_sqlite
def test_a_report_from_before_readings_still_renders(desk):
    for quality in (0.9, 0.5):
        desk.traffic(60, quality)
        desk.wait("1d")
    report, new = compare(desk), {"unread", "estimated", "uncertain", "more_readings", "at_best"}
    old = json.loads(report.model_dump_json(), object_hook=lambda it: {k: v for k, v in it.items() if k not in new})
    assert all(render(DriftReport.model_validate(old)) == render(report) for render in (drift_html, drift_markdown))
