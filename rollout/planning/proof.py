"""How many tasks it takes to prove a gate."""

import math
from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comparators.statistics.sequential import SequentialTest, log_evidence, tasks_needed

#: About how many looks are followed up to the median. More would hardly move it.
_LOOKS = 150
_NEGLIGIBLE = 1e-9


class ProofLength(NamedTuple):
    """The tasks that are enough in half of all runs, and in nine of ten."""

    typical: int
    slow: int


@lru_cache(maxsize=1024)
def tasks_to_prove(rate: float, bar: float, alpha: float, test: SequentialTest = log_evidence) -> ProofLength | None:
    """Give how many tasks prove the bar if this share of them is good, or `None` if that is out of reach.

    A gate is looked at all the time, so a lucky streak proves it sooner than tasks that are good at exactly this
    rate would. Hence the chance of every count of good tasks is carried from look to look, less the runs that passed.
    """
    if (steady := tasks_needed(0, 0, bar, alpha, rate, test)) is None:
        return None
    if rate == 1:
        return ProofLength(steady, steady)
    stride = max(1, steady // _LOOKS)
    least_gained, gains = _trimmed(0, _binomial(stride, rate))
    total, least, chances = 0, 0, np.ones(1)
    quantiles: list[int] = []
    for unproven in (0.5, 0.1):
        while chances.sum() > unproven:
            total += stride
            least, chances = _trimmed(least + least_gained, np.convolve(chances, gains))
            chances = chances[: max(0, _fewest_good(total, bar, alpha, test) - least)]
        quantiles.append(total)
    return ProofLength(*quantiles)


def _fewest_good(total: int, bar: float, alpha: float, test: SequentialTest) -> int:
    return bisect_left(range(total + 1), True, key=lambda good: test(good, total, bar) >= -math.log(alpha))


def _binomial(tasks: int, rate: float) -> NDArray[np.float64]:
    from scipy.special import betaln, xlog1py, xlogy

    good = np.arange(tasks + 1)
    ways = -math.log(tasks + 1) - betaln(good + 1, tasks - good + 1)
    return np.asarray(np.exp(ways + xlogy(good, rate) + xlog1py(tasks - good, -rate)))


def _trimmed(least: int, chances: NDArray[np.float64]) -> tuple[int, NDArray[np.float64]]:
    """`chances[0]` is that of the count `least`, before and after."""
    likely = np.flatnonzero(chances > _NEGLIGIBLE)
    return least + int(likely[0]), chances[likely[0] : likely[-1] + 1]
