"""A live stage's tasks on their two sides: those that the hashes picked, and those that they kept with people.

A picked task stays on its side whoever did it in the end. What a guardrail sends to a person is no fair sample.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from comparators.evidence.evidence import Grade, Watch
from comparators.facts import Facts, SignalWindow
from comparators.metrics.catalogue import Metric, Share
from comparators.statistics.ratios import Split, estimate_times, share_on_picked

#: Which tasks a test looks at. To keep the sides comparable, it may go by their time, and by nothing else.
Period = Callable[[SignalWindow], bool]


def any_time(_: SignalWindow) -> bool:
    return True


def still_open(window: SignalWindow) -> bool:
    return window.state in ("behind", "open")


def closed(window: SignalWindow) -> bool:
    return not still_open(window)


def heard(window: SignalWindow) -> bool:
    return window.state == "heard"


@dataclass(frozen=True)
class SidesWatch(Watch):
    """Reads a tape's signals in the order of their tasks. One on a picked task is bad, and one on people's is good."""

    times: float = 2

    @classmethod
    def of(cls, metric: Metric, times: float) -> "SidesWatch":
        return cls(metric, False, share_on_picked(0.5, 1 / times), unknown_is_bad=False, times=times)

    @cached_property
    def key(self) -> str:
        return f"{self.metric.key} times people {self.times}"

    def grade(self, facts: Facts) -> Grade:
        window = facts.window(self.metric.key)
        if window is None or not (facts.rough_chance or facts.chance):
            return Grade.OUTSIDE
        if still_open(window):
            return Grade.PENDING
        return Grade.OUTSIDE if window.came != "yes" else Grade.BAD if facts.picked else Grade.GOOD

    def own_bar(self, facts: Facts) -> float:
        return 1 - share_on_picked(facts.rough_chance or facts.chance or 0.5, self.times)


class _Alike(NamedTuple):
    facts: Facts
    window: SignalWindow
    tasks: int


class Sides:
    """What one signal has done on each side, from a tape's counters."""

    def __init__(self, metric: Metric, tasks: Mapping[Facts, int]) -> None:
        self._all = [_Alike(facts, window, n) for facts, n in tasks.items() if (window := facts.window(metric.key))]

    def share(self, *, picked: bool) -> Share:
        """All of a side's tasks, and those that the signal has followed so far."""
        side = [each for each in self._all if each.facts.picked == picked]
        yes = sum(each.tasks for each in side if each.window.came == "yes")
        no = sum(each.tasks for each in side if each.window.came == "no" and heard(each.window))
        of = sum(each.tasks for each in side)
        return Share(yes, of - yes - no, of)

    def count(self, holds_of: Callable[[Facts, SignalWindow], bool]) -> int:
        return sum(each.tasks for each in self._all if holds_of(each.facts, each.window))

    def live_share(self, period: Period) -> float:
        """The share of the picked tasks that the agent did. With none picked, it is 1."""
        picked = self.count(lambda facts, window: bool(facts.picked) and period(window))
        return self.count(lambda facts, window: facts.kind == "live" and period(window)) / picked if picked else 1

    def tasks(self, period: Period = any_time) -> list[Split]:
        return self._splits(lambda _, window: period(window))

    def recorded(self) -> list[Split]:
        """The tasks with a closed window that somebody is known to have done."""
        return self._splits(lambda facts, window: closed(window) and self._was_exposed(facts, window))

    def times(self) -> float | None:
        """The picked side's rate as a multiple of people's, where the windows have closed."""
        signals = self._splits(lambda _, window: closed(window) and window.came == "yes")
        return estimate_times(_as_exposed(signals, self.recorded(), lambda _, actual: actual))

    def against_agent(self, period: Period, *, roughly: bool = False) -> list[Split]:
        """The signals that have come. People's side is taken to be no larger than the part that could have had one."""

        def is_exposed(facts: Facts, window: SignalWindow) -> bool:
            return period(window) and (bool(facts.picked) or self._was_exposed(facts, window))

        signals = self._splits(lambda _, window: period(window) and window.came == "yes", roughly)
        return _as_exposed(signals, self._splits(is_exposed, roughly), max)

    def with_regulars(self) -> list[Split]:
        """The signals of all closed windows, at the sides' actual sizes. A few subjects may account for many."""
        tasks, signals = Counter[bool | None](), Counter[bool | None]()
        for facts, window, count in self._all:
            if closed(window):
                tasks[facts.picked] += count * (bool(facts.picked) or self._was_exposed(facts, window))
                signals[facts.picked] += count * (window.came == "yes")
        if not (tasks[True] and tasks[False]):
            return []
        return [Split(tasks[True] / tasks.total(), signals[True], signals[False])]

    def for_agent(self) -> list[Split]:
        """The signals that a proof may rest on. Each doubt is settled against the picked side."""

        def is_signal(facts: Facts, window: SignalWindow) -> bool:
            return heard(window) and (window.came != "no" if facts.picked else window.came == "yes")

        def share_done(picked: bool) -> float:
            side = [each for each in self._all if each.facts.picked == picked and heard(each.window)]
            done = sum(each.tasks for each in side if self._was_exposed(each.facts, each.window))
            return done / sum(each.tasks for each in side) if side else 1

        # A task that nobody did has no signal, and must not pass for one that went well.
        ours, theirs = share_done(True), share_done(False)
        if ours >= theirs:
            return self._splits(is_signal)
        splits = self._splits(is_signal) if ours else []
        return [each._replace(chance=share_on_picked(each.chance, ours / theirs)) for each in splits]

    def _was_exposed(self, facts: Facts, window: SignalWindow) -> bool:
        if still_open(window):
            return window.state == "open" and not facts.unanswered
        return not facts.unanswered or self._signals_reach_the_unanswered

    @cached_property
    def _signals_reach_the_unanswered(self) -> bool:
        """Then only their outcomes are missing. Otherwise nobody did those tasks, or their signals are missing too."""
        tasks, signals = Counter[bool](), Counter[bool]()
        for facts, window, count in self._all:
            if closed(window) and not facts.picked:
                tasks[facts.unanswered] += count
                signals[facts.unanswered] += count * (window.came != "no")
        return signals[True] > 0 and 2 * signals[True] * tasks[False] >= signals[False] * tasks[True]

    def _splits(self, holds_of: Callable[[Facts, SignalWindow], bool], roughly: bool = False) -> list[Split]:
        sides = defaultdict[float, Counter[bool | None]](Counter)
        for facts, window, count in self._all:
            if (chance := (roughly and facts.rough_chance) or facts.chance) and holds_of(facts, window):
                sides[chance][facts.picked] += count
        return [Split(chance, each[True], each[False]) for chance, each in sorted(sides.items())]


def _as_exposed(signals: list[Split], exposed: list[Split], choose: Callable[[float, float], float]) -> list[Split]:
    """The signals, at their chance or at the picked side's actual share. With one side empty they say nothing."""
    shares = {each.chance: each.picked / (each.picked + each.kept) for each in exposed}
    splits = (each._replace(chance=choose(each.chance, shares.get(each.chance, each.chance))) for each in signals)
    return [each for each in splits if 0 < each.chance < 1]
