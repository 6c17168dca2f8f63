"""How many tasks a search matches: from the counters where they can tell, and else by reading a bounded number."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, func, select

from comparators.evidence.counters import ALL_DAYS
from comparators.facts import load_facts
from comparators.tables import COMPARISONS, TOTALS
from rollout.reports.search import IN_RANGE, NEWEST, Cursor, Search, between, find_matches, reach, start_of
from rollout.state.transaction import View
from rollout.topics.store import TOPIC, with_topic
from shadow.store.sql import Prepared, Row, indexed_by, rows_of
from shadow.store.tables import TASKS
from shadow.times import DAY

#: The most tasks that a query looks at, and the most matches that are counted one by one.
_MOST_QUERIED, _MOST_READ = 15_000, 500


def _by_facts() -> Select[Any]:
    # As a subquery, so that no planner starts from all of a version's comparisons.
    its_facts = select(COMPARISONS.c.facts).where(
        rows_of(COMPARISONS, TASKS.c.rollout, task_id=TASKS.c.id, version=bindparam("version"))
    )
    tasks = select(TASKS.c.segment, its_facts.scalar_subquery().label("facts")).where(IN_RANGE)
    return indexed_by(tasks, TASKS, "tasks_by_time")


def _counting(tasks: Select[Any]) -> Prepared:
    each = tasks.subquery()
    return Prepared(select(*each.c, func.count()).group_by(*each.c))


_OF_ANY_TOPIC = _counting(_by_facts())
_OF_A_TOPIC = _counting(with_topic(_by_facts()).where(bindparam("topic") == TOPIC))


class Matching(NamedTuple):
    tasks: int
    #: Otherwise the count stopped at a bound, and there are at least so many.
    is_exact: bool = True


def count_tasks(view: View, search: Search, *, in_full: bool = False) -> Matching:
    """Count the matches, erased ones too. `in_full` lifts the bound, except from a search that reads the texts."""
    if search.reads_text or search.vetoed:
        matches, cursor = find_matches(view, search, NEWEST, _MOST_READ)
        return Matching(len(matches), cursor is None)
    first_day, end_day = math.ceil(search.since / DAY), int(search.end[0] // DAY)
    if search.topic or first_day >= end_day:
        return _query(view, search, search.first, search.end, in_full)
    is_all_time = search.since == 0 and search.until == math.inf
    days = TOTALS.c.day == ALL_DAYS if is_all_time else TOTALS.c.day.between(first_day, end_day - 1)
    totals = select(*TOTALS.c["segment", "facts"], func.sum(TOTALS.c.tasks)).group_by(*TOTALS.c["segment", "facts"])
    rows = view.db.rows(totals.where(rows_of(TOTALS, view.state.id, version=search.version), days))
    edges = ((search.first, start_of(first_day * DAY)), (start_of(end_day * DAY), search.end))
    parts = [Matching(_accepted(view, search, rows)), *(_query(view, search, *each, in_full) for each in edges)]
    return Matching(sum(each.tasks for each in parts), all(each.is_exact for each in parts))


def _query(view: View, search: Search, first: Cursor, end: Cursor, in_full: bool) -> Matching:
    if first >= end:
        return Matching(0)
    reached = first if in_full else reach(view, first, end, _MOST_QUERIED)
    query = _OF_A_TOPIC if search.topic else _OF_ANY_TOPIC
    rows = view.db.rows(query, **between(view, reached, end), version=search.version, topic=search.topic)
    return Matching(_accepted(view, search, rows), reached == first)


def _accepted(view: View, search: Search, rows: Iterable[Row]) -> int:
    """Each row has a segment, some facts, and how many tasks have both."""
    segments = set(search.segments(view))
    return sum(
        int(tasks)
        for segment, stored, tasks in rows
        if stored and segment in segments and not (facts := load_facts(stored)).void and search.accepts(facts)
    )
