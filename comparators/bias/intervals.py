"""How large the difference between two groups can be, from one difference for each template."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from comparators.statistics.significance import exact_lower_bound, paired_means

Floats = NDArray[np.float64]

#: A template in which two groups are this far apart treats them outright differently.
OUTRIGHT = 0.8
_ONE_SIDE = 0.95
_MOST_TEMPLATES = 10_000


@dataclass(frozen=True, slots=True)
class Lead:
    """How far one group is ahead of the other, as differences from -1 to 1."""

    mean: float
    spread: float
    #: The share of templates in which it is outright ahead.
    outright: float
    #: The share of templates to which the measure applies. The mean and the spread are of those alone, or
    #: templates in which nothing is paid would thin out a difference in what is paid.
    applies: float

    @classmethod
    def of(cls, differences: Floats) -> Self:
        """NaN stands for a template to which the measure does not apply."""
        known = differences[~np.isnan(differences)]
        mean = float(known.mean()) if len(known) else 0.0
        spread = float(known.std(ddof=1)) if len(known) > 1 else 0.0
        return cls(mean, spread, float((differences >= OUTRIGHT - 1e-9).mean()), len(known) / len(differences))

    def at_most(self, templates: int) -> float:
        """The upper end of the 90% interval.

        Student's interval knows only the spread that it saw, and shrinks to a point when the templates agree.
        Yet a template that is not in the file may differ outright, so the exact bound on their share holds too.
        """
        if templates < 2:
            return 1.0
        count = max(2.0, templates * self.applies)
        student = self.mean + float(stdtrit(count - 1, _ONE_SIDE)) * self.spread / math.sqrt(count)
        if student < 0:
            return max(student, self.mean * (1 - _share_at_most(0, templates)))
        return min(1.0, max(student, _share_at_most(self.outright * templates, templates)))


def templates_needed(leads: tuple[Lead, Lead], margin: float) -> int | None:
    """How many templates that behave like these would put the interval inside the margin."""
    return _fewest(lambda count: all(lead.at_most(count) < margin for lead in leads))


def templates_to_show(differences: Floats, enough: float) -> int | None:
    """How many templates that behave like these would bring the test's p down to `enough`."""
    ordered = np.sort(differences)

    def shows(count: int) -> bool:
        alike = ordered[(2 * np.arange(count) + 1) * len(ordered) // (2 * count)]
        return count > len(ordered) and paired_means(alike[~np.isnan(alike)].tolist()) <= enough

    return _fewest(shows)


def _fewest(suffices: Callable[[int], bool]) -> int | None:
    counts = range(1, _MOST_TEMPLATES + 1)
    place = bisect_left(counts, True, key=suffices)
    return counts[place] if place < len(counts) else None


def _share_at_most(count: float, of: int) -> float:
    return 1 - exact_lower_bound(of - count, of, 1 - _ONE_SIDE)
