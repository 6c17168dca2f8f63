"""The geometry of the plot of agreement against coverage, in a box of 100 by 100."""

import math
from dataclasses import dataclass

from rollout.advice.model import Advice, Curve


@dataclass(frozen=True, slots=True)
class PlotBox:
    #: The agreement at the bottom. The top is all, and coverage runs from none to all.
    floor: float

    @classmethod
    def of(cls, advice: Advice) -> "PlotBox":
        lowest = min([advice.bar - 0.05, *(point.agreement for curve in advice.curves for point in curve.points)])
        step = 10 if lowest >= 0.5 else 5
        return cls(max(0, math.floor(lowest * step) / step))

    @property
    def ticks(self) -> list[float]:
        return [tenths / 10 for tenths in range(round(self.floor * 10), 11, 1 if self.floor >= 0.5 else 2)]

    def y(self, agreement: float) -> float:
        return round(100 * (1 - agreement) / (1 - self.floor), 2)

    def line(self, curve: Curve) -> str:
        """As the points of an SVG polyline."""
        return " ".join(f"{100 * each.coverage:.2f},{self.y(each.agreement)}" for each in curve.points)
