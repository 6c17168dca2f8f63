"""One attempt's evidence: the facts of its tasks, in an order fixed before their outcomes were known.

A look takes summaries for most of the tape. It reads single tasks only where some are pending, and where the oldest
are unread, so it costs about the same however long the history is.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from comparators.alarms import Alarm
from comparators.facts import Facts
from comparators.grades import Grade, Watch
from comparators.observations import READINGS, STRETCH, Excerpt, Observations, Positions, Tally, empty_tally

#: Readings are asked for in so many of the oldest stretches that have unread tasks.
_READ_AHEAD = 2
#: From the oldest observation that waits, a cut is tried after each of the first few, and then after every so many.
_FINE_CUTS, _COARSE_CUTS = 240, 60


class Account(NamedTuple):
    """What a part of a tape comes to, for one watch."""

    tally: Tally
    alarm: Alarm | None
    #: Its oldest stretches with unread tasks, each with the tally of what lies before that one in this part.
    unread: Sequence[tuple[int, Tally]] = ()

    def then(self, later: "Account", watch: Watch) -> "Account":
        alarm = self.alarm.then(later.alarm, watch.rollback_bar) if self.alarm else later.alarm
        unread = [*self.unread, *((stretch, self.tally + before) for stretch, before in later.unread)]
        return Account(self.tally + later.tally, alarm, unread[:_READ_AHEAD])


@dataclass(frozen=True, slots=True)
class Summary:
    """All that a look needs of some whole stretches in which nothing is pending."""

    start: int
    end: int
    tasks: Counter[Facts]
    #: By the watch's key.
    accounts: Mapping[str, Account]

    @classmethod
    def of(cls, stretch: Excerpt, watches: Sequence[Watch]) -> Self:
        def account(watch: Watch) -> Account:
            tally = stretch.observe(watch).tallies.sum(axis=0)
            unread = [(stretch.start // STRETCH, empty_tally())] if tally[READINGS] else []
            return Account(tally, stretch.alarm(watch), unread)

        return cls(stretch.start, stretch.end, stretch.facts(), {watch.key: account(watch) for watch in watches})

    def then(self, later: "Summary", watches: Sequence[Watch]) -> "Summary":
        accounts = {each.key: self.accounts[each.key].then(later.accounts[each.key], each) for each in watches}
        return Summary(self.start, later.end, self.tasks + later.tasks, accounts)

    def facts(self) -> Counter[Facts]:
        return self.tasks

    def alarm(self, watch: Watch) -> Alarm | None:
        return self.accounts[watch.key].alarm


class Cuts(NamedTuple):
    """The prefixes that a gate may rest on: from just before the oldest observation that waits, to the whole."""

    #: A row for each, from the shortest. The last is the whole tape.
    tallies: Tally
    #: The oldest unread tasks, in the order in which they are to be read.
    unread: Positions


@dataclass(frozen=True)
class Evidence:
    #: The whole tape, in its order.
    parts: Sequence[Summary | Excerpt]
    #: The tasks of the `unread_stretches` among the summaries.
    opened: Mapping[int, Excerpt] = field(default_factory=dict)
    #: The time of the newest outcome or review, or 0.
    heard_at: float = 0
    #: The most judged tasks that any one subject has.
    top_subject: int = 1
    _cuts: dict[str, Cuts] = field(default_factory=dict)

    @classmethod
    def of(cls, tasks: Sequence[Facts], heard_at: float = 0, leads: Sequence[int] | None = None) -> Self:
        return cls([Excerpt.of(tasks, leads)], heard_at=heard_at)

    @cached_property
    def facts(self) -> Counter[Facts]:
        tasks: Counter[Facts] = Counter()
        for part in self.parts:
            tasks.update(part.facts())
        return tasks

    def alarm(self, watch: Watch) -> Alarm:
        return reduce(lambda alarm, part: alarm.then(part.alarm(watch), watch.rollback_bar), self.parts, Alarm())

    def cuts(self, watch: Watch) -> Cuts:
        if watch.key not in self._cuts:
            self._cuts[watch.key] = self._find_cuts(watch)
        return self._cuts[watch.key]

    def _find_cuts(self, watch: Watch) -> Cuts:
        so_far, room = empty_tally(), _READ_AHEAD
        prefixes: list[Tally] = []
        unread = [np.zeros(0, np.intp)]
        for part in self.parts:
            waiting: Iterable[tuple[Tally, Observations]]
            if isinstance(part, Summary):
                total, _, oldest = part.accounts[watch.key]
                waiting = [(before, self.opened[stretch].observe(watch)) for stretch, before in oldest[:room]]
            else:
                total, waiting = (seen := part.observe(watch)).tallies.sum(axis=0), _waiting_stretches(seen)
            for before, (_, tallies, positions) in waiting:
                is_to_read = room > 0 and len(positions) > 0
                if is_to_read:
                    room, unread = room - 1, [*unread, positions]
                if is_to_read or tallies[:, Grade.PENDING].any():
                    prefixes.append(np.vstack([so_far + before, tallies]).cumsum(axis=0))
            so_far = so_far + total
        return Cuts(np.vstack([*_thinned(prefixes), so_far]).round(9), np.concatenate(unread))


def unread_stretches(parts: Sequence[Summary | Excerpt], watches: Sequence[Watch]) -> set[int]:
    """Those within summaries whose single tasks a look may need."""
    summaries = [part for part in parts if isinstance(part, Summary)]
    return {
        stretch
        for watch in watches
        for stretch, _ in islice((each for part in summaries for each in part.accounts[watch.key].unread), _READ_AHEAD)
    }


def _waiting_stretches(seen: Observations) -> Iterator[tuple[Tally, Observations]]:
    """The stretches in which something is pending or unread, each with the tally before it."""
    stretches = seen.leads // STRETCH
    waiting = np.unique(stretches[seen.tallies[:, Grade.PENDING] + seen.tallies[:, READINGS] > 0])
    if not len(waiting):
        return
    before = np.vstack([empty_tally(), seen.tallies]).cumsum(axis=0)
    for first, last in zip(*np.searchsorted(stretches, [waiting, waiting + 1]), strict=True):
        unread = seen.unread[int(before[first, READINGS]) : int(before[last, READINGS])]
        yield before[first], Observations(seen.leads[first:last], seen.tallies[first:last], unread)


def _thinned(prefixes: list[Tally]) -> list[Tally]:
    if not prefixes:
        return []
    rows = np.vstack(prefixes)
    rows = rows[max(int(np.argmax(rows[:, Grade.PENDING] + rows[:, READINGS] > 0)) - 1, 0) :]
    return [rows[:_FINE_CUTS], rows[_FINE_CUTS::_COARSE_CUTS]]
