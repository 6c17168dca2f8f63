"""What a replay makes of rows with a wrong date, and of history with and without its signals."""

import json
import time

import pytest
from typer.testing import CliRunner

from rollout.cli import app
from rollout.pipeline.replay_dates import Dates
from shadow.times import DAY, format_time
from tests.driver import DRAFT

CONTRACT = """
name: replies
agent: {kind: recorded, version: v1}
gates: [{metric: unchanged, at_least: 0.8}]
stages:
  - {name: shadow, mode: shadow, lasts: LASTS}
  - name: canary
    mode: live
    budget: unlimited
    gates: [{metric: "signal:reopened", at_most: 0.1, within: 1h}]
"""
START = time.time() // DAY * DAY - 400 * DAY


@pytest.fixture
def history():
    ids = {f"t{number}": START + 600 * number for number in range(300)}
    return {
        "tasks": [{"id": id, "at": at, "language": "en"} for id, at in ids.items()],
        "decisions": [{"task_id": id, "text": DRAFT} for id in ids],
        "outcomes": [{"task_id": id, "at": at + 3600, "text": DRAFT} for id, at in ids.items()],
    }


@pytest.fixture
def replay(tmp_path):
    def replay(lasts="0", **records):
        (tmp_path / "replies.yaml").write_text(CONTRACT.replace("LASTS", lasts))
        for kind, events in records.items():
            (tmp_path / f"{kind}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))
        files = [f"--{kind}={tmp_path}/{kind}.jsonl" for kind in records]
        words = ["replay", f"{tmp_path}/replies.yaml", *files, f"--db={tmp_path}/g.db", "--json"]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        return json.loads(result.stdout), result.stderr

    return replay


@pytest.mark.parametrize(
    ("kind", "at"),
    [(kind, "2062-03-01T00:00:00Z") for kind in ("tasks", "decisions", "outcomes")]
    + [("tasks", format_time(START + 365 * DAY))],
)
def test_a_row_dated_far_ahead_is_named_and_all_are_judged_as_of_the_others(replay, history, kind, at):
    history[kind][17]["at"] = at

    report, warnings = replay(**history)

    assert f"{kind}.jsonl:18: t17 is dated {at}" in warnings
    assert report["as_of"] == format_time(history["outcomes"][-1]["at"])
    assert (report["segments"][0]["verdict"], report["counts"]["unchanged"]) == ("pass", 300)


@pytest.mark.parametrize("days", [300, -300])
def test_one_misdated_task_is_named_in_a_short_history_too(replay, history, days):
    history = {kind: rows[:40] for kind, rows in history.items()}
    for rows in history.values():
        rows[17]["at"] = START + days * DAY

    report, warnings = replay(**history)

    assert all(f"{kind}.jsonl:18: t17 is dated" in warnings for kind in history)
    assert (report["as_of"], report["segments"][0]["verdict"]) == (format_time(history["outcomes"][-1]["at"]), "pass")


def test_a_misdated_review_that_comes_by_itself_does_not_move_the_clock(replay, history):
    before, _ = replay(**history)

    after, warnings = replay(reviews=[{"task_id": "t1", "correct": True, "at": "2062-03-01"}])

    assert (after["as_of"], "reviews.jsonl:1: t1 is dated 2062" in warnings) == (before["as_of"], True)


def test_a_task_of_1970_does_not_make_two_days_of_history_last_a_week(replay, history):
    history["tasks"][17]["at"] = 0

    report, warnings = replay("7d", **history)

    assert "tasks.jsonl:18: t17 is dated 1970" in warnings
    assert report["segments"][0]["verdict"] == "hold"


@pytest.mark.parametrize(
    ("rows_by_day", "newest"),
    [
        ({-400: 150, -100: 150}, -100),
        ({-200: 60, 0: 2}, 0),
        ({-1: 5, 0: 5, 1: 1}, 1),
        ({-1: 10, 5: 1}, -1),
        ({-30: 2, 12000: 1}, -30),
        ({100: 20, 103: 1}, 103),
        ({100: 20, 12000: 1}, 100),
    ],
    ids=["two exports", "too many to be a slip", "a time zone", "next week", "few rows", "all ahead", "further ahead"],
)
def test_only_what_stands_apart_is_left_out_of_the_history(rows_by_day, newest):
    dates = Dates()
    for day, rows in rows_by_day.items():
        dates.add([START + day * DAY] * rows)

    assert dates.period(START, 7 * DAY, 0).newest == START + newest * DAY


def reopened(report):
    rows = [each["metrics"].get("people:signal:reopened") for each in (report, *report["segments"])]
    assert rows[0] == rows[1]
    return rows[0] and (rows[0]["count"], rows[0]["unknown"], rows[0]["of"])


SIGNALS = [
    {"task_id": "t1", "name": "reopened", "at": START + 900},
    {"task_id": "t2", "name": "reopened"},
    {"task_id": "t3", "name": "reopened", "at": START + 60 * DAY},
]


def test_history_has_a_rate_of_a_signal_only_once_it_is_given_its_signals(replay, history):
    without, _ = replay(**history)
    added, _ = replay(signals=SIGNALS)

    assert (reopened(without), reopened(added)) == (None, (2, 0, 300))
    assert (added["as_of"], added["segments"][0]["verdict"]) == (without["as_of"], "pass")


def test_an_undated_signal_of_a_thread_belongs_to_its_newest_task(replay, history):
    for number, task in enumerate(history["tasks"]):
        task["thread"] = f"h{number % 150}"

    report, _ = replay(**history, signals=[{"thread": f"h{number}", "name": "reopened"} for number in range(5)])

    assert reopened(report) == (5, 0, 300)


@pytest.mark.parametrize(
    ("signal", "advice"),
    [
        ({"task_id": "t1", "name": "REOPENED"}, 'Some are named "REOPENED"'),
        ({"task_id": "t1", "name": "chargeback"}, "other names"),
        ({"task_id": "elsewhere", "name": "reopened"}, "Check the `task_id`"),
        ({"thread": "elsewhere", "name": "reopened"}, "Check the `task_id`"),
    ],
)
def test_there_is_no_rate_until_a_signal_of_that_name_has_matched_a_task(replay, history, signal, advice):
    report, _ = replay(**history, signals=[signal])

    assert reopened(report) is None
    assert any(advice in note for note in report["notes"])
    assert reopened(replay(signals=SIGNALS[2:])[0]) == (0, 0, 300)


def test_signals_vouch_only_for_the_history_that_they_came_with(replay, history):
    assert reopened(replay(**history, signals=SIGNALS)[0]) == (2, 0, 300)

    later = {"task_id": "later", "text": DRAFT}
    task = {"id": "later", "at": START + 5 * DAY, "language": "en"}
    report, _ = replay(tasks=[task], decisions=[later], outcomes=[later | {"at": START + 6 * DAY}])

    assert reopened(report) == (2, 1, 301)
