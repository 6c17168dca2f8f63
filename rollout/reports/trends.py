"""Each gate's rate from day to day, from the daily totals."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from comparators.facts import Facts, load_facts
from comparators.grades import counted
from comparators.metrics import Metric
from comparators.statistics import interval
from rollout.control.turn import View
from rollout.policy.ladder import Segment
from shadow.times import DAY

DAYS = 42


class Point(NamedTuple):
    """One day's settled tasks."""

    day: int
    of: int
    rate: float
    low: float
    high: float


class Trends:
    def __init__(self, view: View, version: str) -> None:
        state, tx = view.state, view.tx
        self._alpha = 1 - state.contract.confidence
        newest = "SELECT max(day) FROM totals WHERE rollout = ? AND version = ? AND day <= ?"
        # History that was replayed may end long before today.
        self.last_day: int = max(0, tx.value(newest, state.id, version, int(view.now // DAY)) or 0)
        sql = """SELECT segment, day, facts, tasks FROM totals
                 WHERE rollout = ? AND version = ? AND day >= ? AND day <= ? AND tasks > 0 ORDER BY day"""
        rows = tx.rows(sql, state.id, version, max(0, self.last_day - DAYS + 1), self.last_day)
        self.first_day: int = rows[0][1] if rows else self.last_day
        self._days: defaultdict[Segment, defaultdict[int, list[tuple[Facts, int]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for segment, day, facts, tasks in rows:
            self._days[state.segments[segment]][day].append((load_facts(facts), tasks))

    def of(self, segment: Segment, metric: Metric) -> Sequence[Point]:
        points = []
        for day, tasks in self._days[segment].items():
            settled = [(is_counted, n) for facts, n in tasks if (is_counted := counted(metric, facts)) is not None]
            if of := sum(n for _, n in settled):
                count = sum(n for is_counted, n in settled if is_counted)
                points.append(Point(day, of, count / of, *interval(count, 0, of, self._alpha)))
        return points
