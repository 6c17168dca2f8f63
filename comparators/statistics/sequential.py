"""The tests behind a gate: evidence that a rate is above a bar, and a detector for its fall.

A controller looks at its gates all the time, so both stay valid however often they are consulted.
SciPy is imported on first use, since it would double the start-up of commands that judge nothing.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: The detector's state: one level for each of the worse rates that it watches for.
Levels = tuple[float, ...]
CALM: Levels = (0.0, 0.0, 0.0, 0.0)
#: One bar for all outcomes, or one for each.
Bars = float | NDArray[np.float64]
#: As `log_evidence`: from the good outcomes, all of them, and the bar.
SequentialTest = Callable[[float, float, float], float]

#: The odds of failure at those rates, as multiples of the odds at the bar.
_WORSE_ODDS = np.array([1.25, 2.0, 4.0, 16.0])
_MOST_TASKS = 10_000_000
#: So small a part of one good observation proves no rate that a float could hold.
_NEXT_TO_NONE = 0.05


class Effect(NamedTuple):
    """What some outcomes do to each of the detector's levels: it becomes `max(level + shift, floor)`."""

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
        """The highest level that it leaves, starting from calm."""
        return max(*self.shift, *self.floor)


class Alarm(NamedTuple):
    """What a run of observations does to the detector, in a form that joins with the next run. The default is none."""

    end: Effect = Effect()
    #: Up to the newest observation that waits for nothing, if there is one. What is pending brings no recovery.
    settled: Effect | None = Effect()
    peak: Effect = Effect()
    #: The effects leave out agent errors at the start, since those may go on from an outage before it.
    starts_in_outage: bool = False
    ends_in_outage: bool = False

    def then(self, later: "Alarm | None", bar: float) -> "Alarm":
        """Join this run with the one that follows it."""
        if later is None:
            return self
        if later.starts_in_outage and not self.ends_in_outage:
            return self._join(alarm_of(np.ones(1), np.ones(1, np.bool_), bar))._join(later)
        return self._join(later)

    def _join(self, later: "Alarm") -> "Alarm":
        settled = self.end.then(later.settled) if later.settled else self.settled
        peak = self.peak.or_higher(self.end.then(later.peak))
        return Alarm(self.end.then(later.end), settled, peak, self.starts_in_outage, later.ends_in_outage)


def log_evidence(good: float, total: float, bar: float) -> float:
    """The log of the likelihood ratio against `bar`, averaged over all the rates above it.

    It reaches `-log(alpha)` with probability at most alpha, ever, for an agent at or below the bar.
    It is `-inf` where the evidence is too small for a float.
    """
    from scipy.special import betainc, betaln

    _check_share("bar", bar)
    if not 0 <= good <= total:
        raise ValueError(f"{good} good of {total} is not a possible count")
    if total == 0:
        return 0.0
    bad = total - good
    above = betainc(1.0 + bad, 1.0 + good, 1 - bar)
    if above == 0:
        return -math.inf
    at_bar = good * math.log(bar) + (bad + 1) * math.log1p(-bar)
    return float(betaln(1.0 + good, 1.0 + bad)) + math.log(above) - at_bar


def log_evidence_many(good: NDArray[Any], total: NDArray[Any], bar: float) -> NDArray[np.float64]:
    """Give `log_evidence` for each pair of counts. For a single pair it is much slower than that function."""
    from scipy.special import betainc, betaln

    _check_share("bar", bar)
    good = np.asarray(good, dtype=np.float64)
    bad = total - good
    if (good < 0).any() or (bad < 0).any():
        raise ValueError("a count of good tasks is below 0 or above its total")
    with np.errstate(divide="ignore"):
        above = np.log(betainc(1 + bad, 1 + good, 1 - bar))
    at_bar = good * math.log(bar) + (bad + 1) * math.log1p(-bar)
    return np.where(total == 0, 0.0, betaln(1 + good, 1 + bad) + above - at_bar)


def interval(count: float, unknown: float, of: float, alpha: float) -> tuple[float, float]:
    """The rates that are not ruled out, whichever way the unknown tasks turn out."""
    return _proven_rate(count, of, alpha), 1 - _proven_rate(max(of - count - unknown, 0), of, alpha)


def tasks_needed(
    good: float, total: float, bar: float, alpha: float, rate: float, test: SequentialTest = log_evidence
) -> int | None:
    """About how many more tasks prove the bar if a share `rate` of them is good. `None` is out of reach."""
    _check_share("alpha", alpha)

    def proves(more: int) -> bool:
        return test(min(good + rate * more, total + more), total + more, bar) >= -math.log(alpha)

    if rate <= bar:
        return None
    if proves(0):
        return 0
    # The evidence may dip at first, but it crosses the threshold only once.
    needed = bisect_left(range(_MOST_TASKS + 1), True, key=proves)
    return needed if needed <= _MOST_TASKS else None


def detector_levels(start: Levels, bad: NDArray[Any], bar: Bars) -> NDArray[np.float64]:
    """The levels after each outcome, one row for each. An outcome may be bad in part.

    A level is a running log-likelihood ratio that is never let below 0. That is the same as the
    unrestrained sum less its lowest point so far, which needs no loop.
    """
    sums: NDArray[np.float64] = _detector_sums(bad, bar).T + np.array(start)[:, np.newaxis]
    sums -= np.minimum(np.minimum.accumulate(sums, axis=1), 0)
    return sums.T


def alarm_threshold(false_alarm_every: float) -> float:
    """The level that an agent at the bar reaches at most about once in that many outcomes."""
    return math.log(len(_WORSE_ODDS) * false_alarm_every)


def alarm_of(bad: NDArray[np.float64], is_settled: NDArray[np.bool_], bar: Bars) -> Alarm:
    """Sum up a run of observations. `bad` has the share of each that is bad."""
    if not len(bad):
        return Alarm(settled=None)
    shifts, floors = _detector_sums(bad, bar), detector_levels(CALM, bad, bar)

    def effect(shift: NDArray[np.float64], floor: NDArray[np.float64]) -> Effect:
        return Effect(tuple(shift.tolist()), tuple(floor.tolist()))

    settled = np.flatnonzero(is_settled)
    return Alarm(
        effect(shifts[-1], floors[-1]),
        effect(shifts[settled[-1]], floors[settled[-1]]) if len(settled) else None,
        effect(shifts.max(axis=0), floors.max(axis=0)),
    )


def _detector_sums(bad: NDArray[Any], bar: Bars) -> NDArray[np.float64]:
    """The running log-likelihood ratios of the worse rates against the bar, one row for each outcome."""
    if isinstance(bar, np.ndarray):
        sums = -np.log(bar + np.outer(_WORSE_ODDS, 1 - bar)).cumsum(axis=1)
    else:
        _check_share("bar", bar)
        sums = np.outer(-np.log(bar + _WORSE_ODDS * (1 - bar)), np.arange(1, len(bad) + 1))
    sums += np.outer(np.log(_WORSE_ODDS), np.cumsum(bad))
    return np.asarray(sums.T, np.float64)


@lru_cache(maxsize=8192)
def _proven_rate(good: float, total: float, alpha: float) -> float:
    """The highest bar that these counts prove, by Newton's method on its log, kept within a bracket."""
    _check_share("alpha", alpha)
    if not 0 <= good <= total or total == 0:
        raise ValueError(f"{good} of {total} is not a rate")
    if good < _NEXT_TO_NONE:
        return 0.0
    proven, unproven = 0.0, good / total
    bar = unproven * math.exp(-3 * math.sqrt((total - good + 1) / (good * (total + 1))))
    for _ in range(100):
        evidence = log_evidence(good, total, bar)
        excess = evidence + math.log(alpha)
        proven, unproven = (bar, unproven) if excess >= 0 else (proven, bar)
        slope = bar * (total - good + 1 - math.exp(-evidence)) / (1 - bar) - good
        step = -excess / slope if slope < 0 else math.inf
        if abs(step) < 1e-11:
            return bar
        guess = bar * math.exp(min(step, 1))
        bar = guess if proven < guess < unproven else (proven + unproven) / 2
    return proven


def _check_share(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise ValueError(f"the {name} must be above 0 and below 1, not {value}")
