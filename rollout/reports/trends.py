"""Each gate's rate from day to day, from the daily totals."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import func, select

from comparators.facts import Facts, load_facts
from comparators.metrics.catalogue import Metric
from comparators.statistics.sequential import interval
from comparators.tables import TOTALS
from rollout.policy.ladder import Segment
from rollout.reports.estimates import count_of, parts_of
from rollout.state.transaction import View
from shadow.store.sql import among, rows_of
from shadow.times import DAY

DAYS = 42


class Point(NamedTuple):
    """One day's tasks that are settled, or that a reading would settle."""

    day: int
    of: int
    rate: float
    low: float
    high: float
    #: With any, the rate is an estimate.
    unread: int = 0


class Trends:
    """A version's last `DAYS` days with tasks, in one segment or in all."""

    def __init__(self, view: View, version: str, only: Segment | None = None) -> None:
        state, db, day = view.state, view.db, TOTALS.c.day
        self._alpha = 1 - state.contract.confidence
        own = rows_of(TOTALS, state.id, version=version)
        # History that was replayed may end long before today.
        self.last_day: int = max(0, db.value(select(func.max(day)).where(own, day <= int(view.now // DAY))) or 0)
        segments = [id for id, each in state.segments.items() if only in (None, each)]
        query = select(*TOTALS.c["segment", "day", "facts", "tasks"]).where(own, among(TOTALS.c.segment, segments))
        query = query.where(day.between(max(0, self.last_day - DAYS + 1), self.last_day), TOTALS.c.tasks > 0)
        rows = db.rows(query.order_by(day))
        self.first_day: int = rows[0][1] if rows else self.last_day
        self._days: defaultdict[Segment, defaultdict[int, list[tuple[Facts, int]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for segment, number, facts, tasks in rows:
            self._days[state.segments[segment]][number].append((load_facts(facts), tasks))

    def of(self, segment: Segment, metric: Metric) -> Sequence[Point]:
        """Give a point for each day, unless so few of its tasks were read that any rate would be a guess."""
        points = []
        for day, tasks in self._days[segment].items():
            count = count_of([parts := parts_of(metric, tasks)])
            if count.rate is None or count.is_vague:
                continue
            worth = count.of / (1 + parts.loss(parts.worth_of_unread(0), count.rate))
            known, uncertain = (worth * (each / count.of) for each in (count.count + count.estimated, count.uncertain))
            band = interval(min(known, worth), uncertain, worth, self._alpha)
            points.append(Point(day, count.of, count.rate, *band, count.unread))
        return points
