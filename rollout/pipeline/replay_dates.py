"""The time that a replay's files cover. A few rows far outside it must not say what day it is."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from sqlalchemy import func, or_, select

from shadow.records import Kind
from shadow.store.records import TABLES
from shadow.store.sql import Connection, rows_of
from shadow.times import DAY

#: No more than this share of the dated rows, beyond a long silence, are misdated.
_FEW = 0.01
#: Or else the rows of one task, up to this share. Among fewer tasks, none stands apart.
_MOST = 0.2
#: Days between two rows of generated history that lies in the future as a whole.
_LONGEST_LULL = 30
_MOST_NAMED = 100
_DATING: tuple[Kind, ...] = ("tasks", "decisions", "outcomes", "reviews")


class Period(NamedTuple):
    """Rows before `since` and from `until` on are misdated."""

    since: float
    until: float
    #: Of the other rows.
    newest: float | None


class Misdated(NamedTuple):
    kind: Kind
    #: The task's id, or else the thread.
    id: str
    at: float


class Dates:
    def __init__(self) -> None:
        self._rows: Counter[float] = Counter()
        self._newest: dict[float, float] = {}

    def add(self, times: list[float]) -> None:
        times = sorted(times)
        days = [at // DAY for at in times]
        self._rows.update(days)
        for day, at in dict(zip(days, times, strict=True)).items():
            self._newest[day] = max(at, self._newest.get(day, at))

    def period(self, now: float, stale_after: float, stored_tasks: int, rows_of_a_task: int = 1) -> Period:
        """Files without tasks are weighed against the tasks that are stored."""
        days, total, silence = sorted(self._rows), self._rows.total(), max(2, stale_after / DAY)
        tomorrow, since, until = now // DAY + 1, -math.inf, math.inf
        few = max(_FEW * total, min(rows_of_a_task, _MOST * total))
        before = [0, *accumulate(self._rows[day] for day in days)]
        for previous, day, earlier in zip([-math.inf, *days], days, before, strict=False):
            is_apart, later = day - previous > silence, total - earlier
            if earlier and is_apart and (earlier <= few or (previous < 365 <= day and earlier < later)):
                since = day * DAY  # An unset time is often written as the first day of 1970.
            is_ahead = day > tomorrow and (previous <= tomorrow or day - previous > _LONGEST_LULL)
            if (is_apart and later <= few) or (is_ahead and later < max(total, stored_tasks) / 2):
                until = day * DAY
                break
        return Period(since, until, max((at for at in self._newest.values() if at < until), default=None))

    def misdated(self, db: Connection, rollout: int, period: Period) -> Iterator[Misdated]:
        """The first of them, as they are stored."""
        days = [day for day in sorted(self._rows) if not period.since <= day * DAY < period.until]
        for kind in _DATING if days else ():
            row = (table := TABLES[kind]).c
            id = (
                row.id
                if kind == "tasks"
                else func.coalesce(row.thread, row.task_id)
                if kind == "outcomes"
                else row.task_id
            )
            on_those_days = or_(*((row.at >= day * DAY) & (row.at < (day + 1) * DAY) for day in days[-_MOST_NAMED:]))
            query = select(id, row.at).where(rows_of(table, rollout), on_those_days).order_by(row.at.desc())
            yield from (Misdated(kind, *found) for found in db.rows(query.limit(_MOST_NAMED)))
