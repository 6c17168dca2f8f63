"""The chance that the hashes had of picking a task for a version, and not keeping it with people.

`percent` may select whole subjects. The first task of a subject then shows whether it is selected, and for its later
tasks only the draw for `review_percent` is left to chance.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

#: Closer than this to 0 or 1, there is in effect one side only.
_NEGLIGIBLE = 1e-7


class Draws(NamedTuple):
    """A task's three numbers, each from 0 up to 100."""

    subject: float
    task: float
    review: float


class Cutoffs(NamedTuple):
    """What a live rung asks of a task's draws: the first two below these, and the third not."""

    subject: float
    task: float
    review: float

    def admit(self, draws: Draws) -> bool:
        return draws.subject < self.subject and draws.task < self.task and draws.review >= self.review


class Allotment(NamedTuple):
    """Where the hashes put a task for one version, and how likely `picked` was. A chance of 0 means: left to none."""

    picked: bool
    chance: float
    #: For whoever knows the subject's draw.
    within_subject: float


def side_of(draws: Draws, rungs: Sequence[Cutoffs], own: int) -> Allotment | None:
    """`rungs` are those of the live versions, by precedence. A task that another one picks is on neither side."""
    if (picker := _picker(draws, rungs)) not in (None, own):
        return None
    floor = max((each.subject for each in rungs if each.subject <= draws.subject), default=0)
    chance = _chance(tuple(rungs), own, None)
    return Allotment(picker == own, chance, _chance(tuple(rungs), own, floor)) if chance else None


def _picker(draws: Draws, rungs: Sequence[Cutoffs]) -> int | None:
    return next((index for index, each in enumerate(rungs) if each.admit(draws)), None)


@lru_cache(maxsize=1024)
def _chance(rungs: tuple[Cutoffs, ...], own: int, subject: float | None) -> float:
    """The cutoffs divide each draw's range into parts, and within a cell of those every task has the same fate."""
    parts = [
        [(low, high - low) for low, high in pairwise(sorted({0, 100, *cutoffs}))]
        for cutoffs in zip(*rungs, strict=True)
    ]
    if subject is not None:
        parts[0] = [(subject, 100)]
    sizes = {own: 0.0, None: 0.0}
    for (s, s_width), (t, t_width), (r, r_width) in product(*parts):
        if (picker := _picker(Draws(s, t, r), rungs)) in sizes:
            sizes[picker] += s_width * t_width * r_width
    chance = round(sizes[own] / (sizes[own] + sizes[None]), 10) if sizes[own] else 0
    return chance if _NEGLIGIBLE <= chance <= 1 - _NEGLIGIBLE else 0
