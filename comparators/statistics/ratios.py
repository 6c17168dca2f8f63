"""How often a signal follows picked tasks, as a multiple of how often it follows those that are kept with people.

If a task is picked with the chance `r`, and picked tasks are `k` times as bad, a signal falls on a picked task with the
chance `k·r / (k·r + 1 − r)`. That is a bar as in `sequential`, and it does not depend on people's rate.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

#: Beyond these, a bound on the multiple says nothing.
_LEAST_TIMES, _MOST_TIMES = 0.001, 1000.0
_MOST_SIGNALS = 10_000_000

# The alternatives to a bar: its odds divided by each number from 0 to 1 alike, on a grid that is finest near the bar.
_STEPS = (np.arange(200) + 0.5) / 200
_HIGHER_ODDS, _LOG_WEIGHTS = 1 / (1 - _STEPS**2), np.log(_STEPS / _STEPS.sum())
_LOG_HIGHER_ODDS = np.log(_HIGHER_ODDS)


class Split(NamedTuple):
    """How some signals, or tasks, fell on the two sides. All had the same chance of being picked."""

    chance: float
    picked: float
    kept: float


def share_on_picked(chance: float, times: float) -> float:
    """The share of the signals that falls on picked tasks, if those are so many times as bad."""
    return times * chance / (times * chance + 1 - chance)


def evidence_of_more(splits: Sequence[Split], times: float) -> float:
    """The log of the evidence that picked tasks are more than so many times as bad.

    It averages the likelihood ratio over higher multiples, and not over higher shares, so that splits with different
    chances add up to one test. It reaches `-log(alpha)` with probability at most alpha, ever, at or below the bar.
    """
    logs = _LOG_WEIGHTS
    for chance, picked, kept in splits:
        bar = share_on_picked(chance, times)
        logs = logs + picked * _LOG_HIGHER_ODDS - (picked + kept) * np.log1p(bar * (_HIGHER_ODDS - 1))
    most = float(logs.max())
    return most + math.log(np.exp(logs - most).sum())


def evidence_of_share(some: float, total: float, bar: float) -> float:
    """The same test on one split, in the terms of `sequential.log_evidence`."""
    return evidence_of_more([Split(bar, some, total - some)], 1)


def evidence_of_less(splits: Sequence[Split], times: float) -> float:
    return evidence_of_more([Split(1 - it.chance, it.kept, it.picked) for it in splits], 1 / times)


def estimate_times(splits: Sequence[Split]) -> float | None:
    """The multiple that the splits show together (Mantel and Haenszel), if any signal is on people's side."""
    kept = sum(it.kept * it.chance for it in splits)
    return sum(it.picked * (1 - it.chance) for it in splits) / kept if kept else None


def times_at_least(splits: Sequence[Split], alpha: float) -> float:
    """The highest multiple that picked tasks are proven to exceed."""
    return _highest(lambda times: evidence_of_more(splits, times) >= -math.log(alpha))


def times_at_most(splits: Sequence[Split], alpha: float) -> float | None:
    """The lowest multiple that they are proven to stay under, if there is one."""
    inverse = _highest(lambda each: evidence_of_less(splits, 1 / each) >= -math.log(alpha))
    return 1 / inverse if inverse else None


def signals_needed(
    splits: Sequence[Split], shares: dict[float, float], times: float, alpha: float, true_times: float
) -> int | None:
    """About how many more signals prove less than `times`, if the truth is `true_times`. `None` is out of reach.

    `shares` says, by the chance of being picked, how the further signals are spread.
    """
    so_far = {each.chance: each for each in splits}

    def proves(more: int) -> bool:
        later = dict(so_far)
        for chance, share in shares.items():
            picked = more * share * share_on_picked(chance, true_times)
            before = so_far.get(chance, Split(chance, 0, 0))
            later[chance] = Split(chance, before.picked + picked, before.kept + more * share - picked)
        return evidence_of_less(list(later.values()), times) >= -math.log(alpha)

    if true_times >= times:
        return None
    needed = bisect_left(range(_MOST_SIGNALS + 1), True, key=proves)
    return needed if needed <= _MOST_SIGNALS else None


def _highest(is_proven: Callable[[float], bool]) -> float:
    proven, unproven = _LEAST_TIMES, _MOST_TIMES
    if not is_proven(proven):
        return 0.0
    while unproven > proven * 1.001:
        middle = math.sqrt(proven * unproven)
        proven, unproven = (middle, unproven) if is_proven(middle) else (proven, middle)
    return proven
