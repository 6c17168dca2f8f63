"""A part of one version's traffic: by segment, topic, label or week."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Select, Text, case, cast, func, literal, null, select

from comparators.facts import Facts, load_facts
from comparators.tables import COMPARISONS, TOTALS
from rollout.reports.behaviour_model import Cut
from rollout.state.transaction import View
from rollout.topics.store import TOPIC, topic_names, with_topic
from shadow.errors import NotFound
from shadow.json_values import dump_json
from shadow.redaction import Redactor
from shadow.store.sql import rows_of
from shadow.store.tables import SIGNALS, TASKS
from shadow.times import DAY, HOUR, LATEST, format_time
from shadow.wording import clipped, unknown_name

#: A task's day, its segment and its facts.
Counted = Counter[tuple[int, int, Facts]]
#: From a time, and until before another.
Period = tuple[float, float]

EPOCH = date(1970, 1, 1)


def count_cut(view: View, version: str, cut: Cut, period: Period) -> Counted:
    """Count the cut's tasks. The counters serve, unless it is by topic or label, or splits a day."""
    query: Select[Any]
    if cut.label is None and cut.topic is None and not any(edge % DAY for edge in period):
        first, end = (int(edge // DAY) for edge in period)
        query = select(null(), *TOTALS.c["segment", "facts", "day", "tasks"]).where(
            rows_of(TOTALS, view.state.id, version=version), TOTALS.c.day.between(first, end - 1), TOTALS.c.tasks > 0
        )
    else:
        query = _tasks_by(view, version, cut, period, cast(TASKS.c.at, BigInteger) // int(DAY))
    counted: Counted = Counter()
    for segment, facts, day, tasks in _within(view, cut, query):
        counted[day, segment, facts] += tasks
    return counted


def count_signals(view: View, version: str, cut: Cut, period: Period) -> Counter[tuple[str, bool, int]]:
    """Count tasks by a signal's name, whether they were live, and how soon it came: 0 at once, 1 days, 2 months."""
    keys = SIGNALS.c["task_id", "name"]
    signals = select(*keys, func.min(SIGNALS.c.at).label("at")).where(rows_of(SIGNALS, view.state.id))
    first = signals.group_by(*keys).subquery()
    delay = first.c.at - TASKS.c.at
    how_soon = case((delay <= HOUR, 0), (delay <= 30 * DAY, 1), else_=2)
    query = _tasks_by(view, version, cut, period, first.c.name, how_soon).where(first.c.task_id == TASKS.c.id)
    counted: Counter[tuple[str, bool, int]] = Counter()
    for _, facts, name, soon, tasks in _within(view, cut, query):
        counted[name, facts.kind == "live", soon] += tasks
    return counted


def period_of(cut: Cut) -> Period:
    """Give the cut's week, or else all time."""
    if cut.week is None:
        return 0, (date.max - EPOCH).days * DAY
    monday = (cut.week - EPOCH).days - cut.week.weekday()
    return max(monday, 0) * DAY, (monday + 7) * DAY


def days_of(cut: Cut) -> dict[str, str]:
    """Give the cut's week as the `since` and `until` of the list of tasks."""
    if cut.week is None:
        return {}
    since, until = (min(max(each, DAY), LATEST - DAY) for each in period_of(cut))
    return {"since": format_time(since)[:10], "until": format_time(until - 1)[:10]}


def require_topic(view: View, topic: str) -> None:
    """Raise if there is no such topic. It reads every task, so ask only once the topic has turned out empty."""
    if not (names := topic_names(view)):
        raise NotFound(f'there is no topic "{topic}", since no task states a `topic` and none has been found yet')
    if topic not in names:
        raise NotFound(
            clipped(unknown_name("topic", topic, map(Redactor(view.state.contract.privacy).text, names)), 400)
        )


def _tasks_by(view: View, version: str, cut: Cut, period: Period, *more: ColumnElement[Any]) -> Select[Any]:
    labels = cast(null(), Text) if cut.label is None else TASKS.c.labels
    groups: list[Any] = [labels, TASKS.c.segment, COMPARISONS.c.facts, *more]
    query = (
        select(*groups, func.count())
        .where(rows_of(TASKS, view.state.id), TASKS.c.at >= period[0], TASKS.c.at < period[1])
        .where(COMPARISONS.c.rollout == TASKS.c.rollout, COMPARISONS.c.task_id == TASKS.c.id)
        .where(COMPARISONS.c.version == version, COMPARISONS.c.facts.is_not(None))
        .group_by(*groups)
    )
    return query if cut.topic is None else with_topic(query).where(literal(cut.topic) == TOPIC)


def _within(view: View, cut: Cut, query: Select[Any]) -> Iterator[tuple[Any, ...]]:
    """Each of the query's rows begins with a task's labels, segment and facts."""
    for labels, id, stored, *rest in view.db.rows(query):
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
