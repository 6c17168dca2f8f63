"""One signal on the picked tasks and on people's, as a verdict states it."""

from collections.abc import Sequence
from typing import NamedTuple

from comparators.metrics.catalogue import Share
from comparators.statistics.ratios import Split


class Versus(NamedTuple):
    """It stands in a ground in the place of a gate's counts."""

    metric: str
    #: Its name, with the values that count.
    signal: str
    picked: Share
    kept: Share
    times: float | None
    #: The signals that a proof rests on, and those that an alarm does.
    for_agent: Sequence[Split]
    against_agent: Sequence[Split]
    alarm_times: float
    #: The gate's `at_most_times_people`, and what that comes to where people did some of the picked tasks.
    stated: float | None
    allowed: float | None

    @property
    def found(self) -> str:
        if not (self.picked.of or self.kept.of):
            return f"No task has been compared with people's on the signal {self.signal} yet"
        found = (
            f"The signal {self.signal} followed {_count(self.picked)} tasks picked for the agent{_rate(self.picked)}"
        )
        found += f", and {self.on_people}"
        unknown = self.picked.unknown + self.kept.unknown
        return f"{found}, with {unknown:,} not known yet" if unknown else found

    @property
    def on_people(self) -> str:
        return f"{_count(self.kept)} kept with people{_rate(self.kept)}"

    @property
    def enough(self) -> str:
        return "that is enough"

    @property
    def demand(self) -> str:
        return f"at most {self.stated or self.alarm_times:g} times people's rate"


def _count(share: Share) -> str:
    return f"{share.yes:,} of {share.of:,}"


def _rate(share: Share) -> str:
    return f" ({share.yes / share.of:.1%})" if share.of else ""
