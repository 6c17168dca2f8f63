"""What a part of a tape does to the change detector, whatever came before it.

Any number of tasks take a level `L` to `max(L + shift, floor)`. Two such maps make a third, so the parts of a tape
can be summed up one by one, and a late record costs no more than the part that it falls in.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comparators.statistics import CALM, Levels, detector_levels, detector_sums


class Effect(NamedTuple):
    """On each of the detector's levels."""

    shift: Levels = CALM
    floor: Levels = CALM

    def then(self, later: "Effect") -> "Effect":
        shift = [one + other for one, other in zip(self.shift, later.shift, strict=True)]
        floor = [max(one + by, other) for one, by, other in zip(self.floor, later.shift, later.floor, strict=True)]
        return Effect(tuple(shift), tuple(floor))

    def or_higher(self, other: "Effect") -> "Effect":
        return Effect(tuple(map(max, self.shift, other.shift)), tuple(map(max, self.floor, other.floor)))

    @property
    def level(self) -> float:
        """The highest that it leaves, starting from calm."""
        return max(*self.shift, *self.floor)


class Alarm(NamedTuple):
    """Its default is the start of a tape."""

    end: Effect = Effect()
    #: Up to the newest observation that waits for nothing, if there is one. What is pending brings no recovery.
    settled: Effect | None = Effect()
    peak: Effect = Effect()
    #: The effects leave out agent errors at the start, since those may go on from an outage before it.
    starts_in_outage: bool = False
    ends_in_outage: bool = False

    def then(self, later: "Alarm | None", bar: float) -> "Alarm":
        if later is None:
            return self
        if later.starts_in_outage and not self.ends_in_outage:
            return self._join(alarm_of(np.ones(1), np.ones(1, np.bool_), bar))._join(later)
        return self._join(later)

    def _join(self, later: "Alarm") -> "Alarm":
        settled = self.end.then(later.settled) if later.settled else self.settled
        peak = self.peak.or_higher(self.end.then(later.peak))
        return Alarm(self.end.then(later.end), settled, peak, self.starts_in_outage, later.ends_in_outage)


def alarm_of(bad: NDArray[np.float64], is_settled: NDArray[np.bool_], bar: float) -> Alarm:
    """`bad` has the share of each observation that is."""
    if not len(bad):
        return Alarm(settled=None)
    shifts, floors = detector_sums(bad, bar), detector_levels(CALM, bad, bar)

    def effect(shift: NDArray[np.float64], floor: NDArray[np.float64]) -> Effect:
        return Effect(tuple(shift.tolist()), tuple(floor.tolist()))

    settled = np.flatnonzero(is_settled)
    return Alarm(
        effect(shifts[-1], floors[-1]),
        effect(shifts[settled[-1]], floors[settled[-1]]) if len(settled) else None,
        effect(shifts.max(axis=0), floors.max(axis=0)),
    )
