"""The geometry of a gate's chart, in a box of 100 by 100."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rollout.contract.model import Contract
from rollout.reports.model import GateReport, SegmentReport
from rollout.reports.report import gated_measures
from rollout.reports.trends import Point, Trends
from shadow.times import DAY, format_time


@dataclass(frozen=True, slots=True)
class Chart:
    #: Paths in SVG's notation: the rate, and the interval around it.
    line: str
    band: str
    bar: float
    #: The shares at the bottom and at the top.
    floor: float
    ceiling: float
    first: str
    last: str
    points: Sequence[Point]


def charts(contract: Contract, segment: SegmentReport, trends: Trends | None) -> list[tuple[GateReport, Chart | None]]:
    """Pair each of a segment's gates with the chart of its rate by day, if any day has a rate."""
    measures = gated_measures(contract)
    return [
        (gate, _chart(trends, trends.of(segment.segment, measures[gate.measure]), gate.bar) if trends else None)
        for gate in segment.gates
    ]


def _chart(trends: Trends, points: Sequence[Point], bar: float) -> Chart | None:
    if not points:
        return None
    first_day, last_day = trends.first_day, trends.last_day
    rates = [bar, *(point.rate for point in points)]
    floor, ceiling = max(0, math.floor(min(rates) * 10 - 1) / 10), min(1, math.ceil(max(rates) * 10 + 1) / 10)
    width = 100 / (last_day - first_day + 1)

    def y(share: float) -> float:
        return round(100 * (ceiling - min(max(share, floor), ceiling)) / (ceiling - floor), 1)

    # A day is drawn as wide as it is, so that a single one shows, and a day without tasks is a gap.
    line, band, previous = [], [], None
    for point in points:
        left = (point.day - first_day) * width
        line.append(f"{'L' if previous == point.day - 1 else 'M'}{left:.1f} {y(point.rate)}h{width:.2f}")
        band.append(f"M{left:.2f} {y(point.high)}h{width:.2f}V{y(point.low)}h{-width:.2f}z")
        previous = point.day
    first, last = (format_time(day * DAY)[:10] for day in (first_day, last_day))
    return Chart("".join(line), "".join(band), y(bar), floor, ceiling, first, last, points)
