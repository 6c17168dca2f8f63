"""A metric's rate while some tasks are unread, so that it does not move with how much was read.

The rules settle some tasks, and the rest are rewordings. Leaving out the unread would give the first kind too much
weight. So the rewordings that people have read stand for those that they have not.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from operator import not_
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from comparators.evidence.evidence import Grade, Watch, counted
from comparators.facts import Facts
from comparators.metrics.catalogue import Mark, Metric

#: Fewer readings stand for no other task.
FEWEST_READINGS = 5
#: Where the unread leave a wider range open, no one figure is given for it.
_WIDEST_RANGE = 0.1

Part = Literal["yes", "no", "same", "different", "unread"]
_BY_RULE: dict[bool | None, Part | None] = {True: "yes", False: "no", None: None}
_BY_READING: dict[bool | None, Part] = {True: "same", False: "different", None: "unread"}


class Parts(NamedTuple):
    """Tasks that are alike: those that the rules settle, and the rewordings."""

    yes: int = 0
    no: int = 0
    same: int = 0
    different: int = 0
    unread: int = 0

    @property
    def of(self) -> int:
        return sum(self)

    @property
    def read(self) -> int:
        return self.same + self.different

    @property
    def reworded(self) -> int:
        return self.read + self.unread

    @property
    def is_estimated(self) -> bool:
        return self.unread > 0 and self.read >= FEWEST_READINGS

    @property
    def uncertain(self) -> int:
        """The unread for which too few readings stand."""
        return 0 if self.is_estimated else self.unread

    def worth_of_unread(self, otherwise: float) -> float:
        return self.same / self.read if self.is_estimated else otherwise

    def rate(self, otherwise: float) -> float:
        """Estimate the share that counts. `otherwise` is what each uncertain task is taken to be worth."""
        return (self.yes + self.same + self.unread * self.worth_of_unread(otherwise)) / self.of

    def estimating_variance(self, same: float) -> float:
        """What estimating adds to the variance of the count, where this share of rewordings means the same."""
        if not self.is_estimated:
            return 0
        # Drawn towards a half, or a few flawless readings would seem to leave no doubt.
        share = (same * self.read + 1) / (self.read + 2)
        return self.reworded * self.unread / self.read * share * (1 - share)

    def loss(self, same: float, rate: float) -> float:
        """What estimating adds, as a multiple of the variance that the count would have with everything read."""
        if not self.is_estimated:
            return 0
        # At worst it is a plain sample of the share that was read.
        most, in_full = self.unread / self.read, self.of * rate * (1 - rate)
        return min(most, self.estimating_variance(same) / in_full) if in_full > 0 else most


class Count(BaseModel):
    """A metric's count, out of the tasks that are settled or that a reading would settle."""

    count: int
    of: int
    unread: int = Field(default=0, exclude_if=not_)
    #: How many of the unread would count, going by the readings of tasks that are alike.
    estimated: float = Field(default=0, exclude_if=not_)
    #: Those of the unread for which too few readings stand. They may turn out either way.
    uncertain: int = Field(default=0, exclude_if=not_)

    @property
    def rate(self) -> float | None:
        """The middle of what the uncertain tasks leave open."""
        return (self.count + self.estimated + self.uncertain / 2) / self.of if self.of else None

    @property
    def is_vague(self) -> bool:
        return self.uncertain > _WIDEST_RANGE * self.of

    @property
    def stated(self) -> str:
        """The rate in words, which claim no more than is known."""
        low = (self.count + self.estimated) / self.of
        if self.is_vague:
            return f"{low:.0%} to {low + self.uncertain / self.of:.0%}"
        return f"{'about ' if self.unread else ''}{self.rate:.0%}"


@lru_cache(maxsize=8192)
def part_of(metric: Metric, facts: Facts) -> Part | None:
    """Say how a task counts for a metric, or give `None` if neither the rules nor a reading can settle it.

    A reading that overrules a rule is passed over. Someone picked that task, so it stands for no other.
    """
    unread = facts._replace(reading=None)
    if Watch(metric, True, 0.5, unknown_is_bad=False).grade(unread) == Grade.UNREAD:
        return _BY_READING[counted(metric, facts)]
    return _BY_RULE[counted(metric, unread)]


def parts_of(metric: Metric, tasks: Iterable[tuple[Facts, int]]) -> Parts:
    parts = dict.fromkeys(Parts._fields, 0)
    for facts, count in tasks:
        if part := part_of(metric, facts):
            parts[part] += count
    return Parts(**parts)


def count_of(groups: Iterable[Parts]) -> Count:
    """Add groups up. Readings stand only for the unread tasks of their own group."""
    total = Count(count=0, of=0)
    for each in groups:
        total.count += each.yes + each.same
        total.of += each.of
        total.unread += each.unread
        total.estimated += each.unread * each.worth_of_unread(0)
        total.uncertain += each.uncertain
    return total


def at_best(metric: Metric) -> Metric:
    """The metric with every rewording taken to mean the same, which no reading can move."""

    def mark(facts: Facts) -> Mark:
        by_rule = metric.mark(facts._replace(reading=None))
        return "yes" if by_rule == "unread" else by_rule

    return replace(metric, mark=mark, is_read=False)
