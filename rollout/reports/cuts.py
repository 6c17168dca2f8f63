"""A part of one version's traffic: by segment, label or week."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import Any

from comparators.facts import Facts, load_facts
from rollout.reports.behaviour_model import Cut
from rollout.state.transaction import View
from shadow.json_values import dump_json
from shadow.times import DAY, HOUR

#: A task's day, its segment and its facts.
Counted = Counter[tuple[int, int, Facts]]
#: From a time, and until before another.
Period = tuple[float, float]

EPOCH = date(1970, 1, 1)
_TASKS = "tasks t JOIN comparisons c ON c.rollout = t.rollout AND c.task_id = t.id"
_IN_CUT = "t.rollout = ? AND c.version = ? AND c.facts IS NOT NULL AND t.at >= ? AND t.at < ?"


def count_cut(view: View, version: str, cut: Cut, period: Period) -> Counted:
    """From the counters, unless it is by label or splits a day, for which the tasks have to be read."""
    if cut.label is None and not any(edge % DAY for edge in period):
        sql = """SELECT NULL, segment, facts, day, tasks FROM totals
                 WHERE rollout = ? AND version = ? AND day >= ? AND day < ? AND tasks > 0"""
        rows = view.db.rows(sql, view.state.id, version, *(int(edge // DAY) for edge in period))
    else:
        sql = f"""SELECT {_labels(cut)}, t.segment, c.facts, CAST(t.at AS BIGINT) / {DAY:.0f}, count(*)
                  FROM {_TASKS} WHERE {_IN_CUT} GROUP BY 1, 2, 3, 4"""
        rows = view.db.rows(sql, view.state.id, version, *period)
    counted: Counted = Counter()
    for segment, facts, day, tasks in _within(view, cut, rows):
        counted[day, segment, facts] += tasks
    return counted


def count_signals(view: View, version: str, cut: Cut, period: Period) -> Counter[tuple[str, bool, int]]:
    """Tasks by a signal's name, whether they were live, and how soon it first came: 0 at once, 1 days, 2 months."""
    sql = f"""SELECT {_labels(cut)}, t.segment, c.facts, s.name,
                     CASE WHEN s.at - t.at <= {HOUR} THEN 0 WHEN s.at - t.at <= {30 * DAY} THEN 1 ELSE 2 END, count(*)
              FROM (SELECT task_id, name, min(at) AS at FROM signals WHERE rollout = ? GROUP BY task_id, name) s
              JOIN ({_TASKS}) ON t.id = s.task_id WHERE {_IN_CUT} GROUP BY 1, 2, 3, 4, 5"""
    rows = view.db.rows(sql, view.state.id, view.state.id, version, *period)
    counted: Counter[tuple[str, bool, int]] = Counter()
    for _, facts, name, how_soon, tasks in _within(view, cut, rows):
        counted[name, facts.kind == "live", how_soon] += tasks
    return counted


def period_of(cut: Cut) -> Period:
    if cut.week is None:
        return 0, (date.max - EPOCH).days * DAY
    monday = (cut.week - EPOCH).days - cut.week.weekday()
    return max(monday, 0) * DAY, (monday + 7) * DAY


def _labels(cut: Cut) -> str:
    return "CAST(NULL AS TEXT)" if cut.label is None else "t.labels"


def _within(view: View, cut: Cut, rows: list[Any]) -> Iterator[tuple[Any, ...]]:
    """Each row begins with a task's labels, segment and facts."""
    for labels, id, stored, *rest in rows:
        segment, facts = view.state.segments[id], load_facts(stored)
        is_in_segment = cut.language in (None, segment.language) and cut.cohort in (None, segment.cohort)
        if is_in_segment and not facts.void and (cut.label is None or cut.label in _words(labels)):
            yield id, facts, *rest


def _words(labels: str | None) -> list[str]:
    def word(value: object) -> str:
        return value if isinstance(value, str) else dump_json(value)

    def listed(value: object) -> list[Any]:
        return value if isinstance(value, list) else [value]

    if isinstance(value := json.loads(labels or "[]"), dict):
        return [f"{key}={word(each)}" for key, values in value.items() for each in listed(values)]
    return list(map(word, listed(value)))
