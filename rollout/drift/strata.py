"""Tasks that are alike on both sides, and how many independent, settled tasks they are worth."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from comparators.statistics.significance import Stratum, smallest_change
from rollout.reports.estimates import FEWEST_READINGS, Part, Parts

#: What an uncertain task is taken to be worth in the baseline, and in the candidate.
Guess = tuple[float, float]
EVEN = (0.5, 0.5)
#: All against the candidate, and all for it.
EXTREMES = ((1.0, 0.0), (0.0, 1.0))

_READINGS_TRIED = (FEWEST_READINGS, 10, 20, 30, 50, 100, 200, 500, 1000)


class Group(NamedTuple):
    """One side's tasks."""

    parts: Parts
    #: The size of the average task's thread, and the same among the tasks that were read.
    turns: float = 1
    turns_read: float = 1

    def with_readings(self, readings: int, same: float) -> "Group":
        """Give the group as it would be with at least so many readings, of which the share `same` says yes."""
        parts = self.parts
        more = min(max(readings - parts.read, 0), parts.unread)
        good = round(more * same)
        parts = parts._replace(
            same=parts.same + good, different=parts.different + more - good, unread=parts.unread - more
        )
        return self._replace(parts=parts)


class Alike(NamedTuple):
    """The tasks of both sides that may be compared with each other."""

    baseline: Group
    candidate: Group

    @property
    def same(self) -> float:
        """The share of the readings of both sides that found the same meaning."""
        read = sum(side.parts.read for side in self)
        return sum(side.parts.same for side in self) / read if read else 0.5

    def stratum(self, guess: Guess) -> Stratum:
        """Weigh both sides as independent tasks, by their common rate: or a side's luck would decide its weight."""
        rates = [side.parts.rate(worth) for side, worth in zip(self, guess, strict=True)]
        of = [side.parts.of for side in self]
        rate = (rates[0] * of[0] + rates[1] * of[1]) / sum(of)
        before, after = (
            max(1, side.parts.of / (side.turns + side.turns_read * side.parts.loss(self.same, rate))) for side in self
        )
        return Stratum._make((rates[0] * before, before, rates[1] * after, after))


class Discordant(NamedTuple):
    """Pairs that count on one side alone. Where some are unread, these are expected numbers."""

    lost: float
    won: float
    #: Of `won - lost`, if the sides are equally good.
    variance: float

    @property
    def inflation(self) -> float:
        """How many of these pairs say as much as an independent one that is settled."""
        return max(1, self.variance / (self.lost + self.won)) if self.lost + self.won else 1

    def independent(self) -> tuple[int, int]:
        """Give `lost` and `won` as independent pairs, the smaller first. They are rounded towards each other."""
        fewer, more = sorted(round(each / self.inflation, 9) for each in (self.lost, self.won))
        return math.ceil(fewer), max(math.ceil(fewer), math.floor(more))


class Paired(NamedTuple):
    """The tasks of one segment that both sides have decided."""

    sides: Alike
    table: Counter[tuple[Part, Part]]

    def discordant(self, guess: Guess) -> Discordant:
        before, after = (
            {"yes": 1, "same": 1, "no": 0, "different": 0, "unread": side.parts.worth_of_unread(worth)}
            for side, worth in zip(self.sides, guess, strict=True)
        )
        lost = sum(tasks * before[was] * (1 - after[now]) for (was, now), tasks in self.table.items())
        won = sum(tasks * (1 - before[was]) * after[now] for (was, now), tasks in self.table.items())
        estimating = sum(side.turns_read * side.parts.estimating_variance(self.sides.same) for side in self.sides)
        return Discordant(lost, won, (lost + won) * max(side.turns for side in self.sides) + estimating)


def widened(change: float | None, groups: Sequence[Alike]) -> float | None:
    """Add to the smallest change that shows the range of differences that the uncertain tasks leave open."""
    if change is None:
        return None
    weights = [1 / (1 / each.baseline_of + 1 / each.candidate_of) for each in (g.stratum(EVEN) for g in groups)]
    widths = [sum(side.parts.uncertain / side.parts.of for side in each) for each in groups]
    wider = change + sum(weight * width for weight, width in zip(weights, widths, strict=True)) / sum(weights)
    return None if wider > 1 else wider


def smallest_unpaired_change(groups: Sequence[Alike], alpha: float) -> float | None:
    return widened(smallest_change([each.stratum(EVEN) for each in groups], alpha), groups)


def readings_to_show(change: float, groups: Sequence[Alike], alpha: float) -> int | None:
    """Estimate how many more readings would show a change of this size. `None` if it takes more tasks."""
    unread = sum(side.parts.unread for each in groups for side in each)
    for readings in _READINGS_TRIED if unread else ():
        read = [Alike(*(side.with_readings(readings, each.same) for side in each)) for each in groups]
        more = unread - sum(side.parts.unread for each in read for side in each)
        if more and (smallest_unpaired_change(read, alpha) or 1) <= change:
            return more
    return None
