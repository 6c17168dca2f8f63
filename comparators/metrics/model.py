"""What a metric is, and its value on some tasks."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from comparators.facts import Facts

#: One task's value for one metric. It is unknown when it may still come (`pending`), takes a reading (`unread`), was
#: erased unread (`lost`), did not come in its window (`missing`), or came and settles nothing (`unsettled`).
#: `None` is outside the denominator, and so is `awaited`, until an outcome says whether the metric applies.
Mark = Literal["yes", "no", "pending", "unread", "lost", "missing", "unsettled", "awaited"] | None
Marker = Callable[[Facts], Mark]


@dataclass(frozen=True, slots=True)
class Metric:
    """A share: the tasks that it `counts`, `of` those to which it applies."""

    name: str
    counts: str
    of: str
    mark: Marker
    higher_is_better: bool = True
    counter_metric: str | None = None
    #: The most that still counts: milliseconds for `faster_than`, seconds for a signal, or a cost.
    limit: float | None = None
    #: Whose work a gate on it looks at.
    evidence: Literal["people", "live", "both"] = "people"
    #: It holds the draft against what was sent, so on a draft stage it counts only drafts that could be seen.
    compares: bool = False
    #: A reading can settle it.
    is_read: bool = False
    #: What to do about tasks on which it stays unknown.
    remedy: str = ""

    @property
    def key(self) -> str:
        """The name, told apart from the same metric with another limit."""
        return self.name if self.limit is None else f"{self.name}:{self.limit:.12g}"


class Share(NamedTuple):
    """A metric's value on some tasks."""

    yes: int = 0
    unknown: int = 0
    of: int = 0


def share(metric: Metric, tasks: Mapping[Facts, int]) -> Share:
    marks: Counter[Mark] = Counter()
    for facts, count in tasks.items():
        marks[metric.mark(facts)] += count
    of = marks.total() - marks[None] - marks["awaited"]
    return Share(marks["yes"], of - marks["yes"] - marks["no"], of)


def count_unread(metric: Metric, tasks: Mapping[Facts, int]) -> int:
    """How many of the tasks that are unknown a reading would settle."""
    return sum(count for facts, count in tasks.items() if facts.needs_reading and metric.mark(facts) == "unread")


def said(answer: bool | None) -> Mark:
    return "unsettled" if answer is None else "yes" if answer else "no"


def checked(name: str, derived: Marker = lambda _: None) -> Marker:
    """What a review or a judge found under this name, and only failing that what the records show."""

    def mark(facts: Facts) -> Mark:
        if facts.kind == "excluded":
            return None
        if facts.has(name):
            return said(facts.finding(name))
        return "pending" if name in facts.awaited else derived(facts)

    return mark
