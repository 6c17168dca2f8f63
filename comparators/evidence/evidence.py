"""One attempt's evidence: the facts of its tasks, in an order fixed before their outcomes were known.

A look takes summaries for most of the tape. It reads single tasks only where some are pending, and where the oldest
are unread, so it costs about the same however long the history is.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from comparators.evidence.observations import (
    READINGS,
    STRETCH,
    Excerpt,
    Grade,
    Observations,
    Positions,
    Tally,
    Watch,
    empty_tally,
)
from comparators.facts import Facts
from comparators.statistics.sequential import Alarm

#: Readings are asked for in so many of the oldest stretches that have unread tasks.
_READ_AHEAD = 2
#: From the oldest observation that waits, a cut is tried after each of the first few, and then after every so many.
_FINE_CUTS, _COARSE_CUTS = 240, 60
_WAITING = [Grade.LOST, Grade.PENDING, Grade.UNREAD]


class EvidenceGap(NamedTuple):
    """A stretch with tasks that nobody has read."""

    stretch: int
    #: Of what lies before it, in the same part of the tape.
    before: Tally
    can_be_read: bool


class Account(NamedTuple):
    """What a part of a tape comes to, for one watch."""

    tally: Tally
    alarm: Alarm | None
    gaps: Sequence[EvidenceGap] = ()

    def then(self, later: "Account", watch: Watch) -> "Account":
        alarm = self.alarm.then(later.alarm, watch.rollback_bar) if self.alarm else later.alarm
        gaps = [*self.gaps, *(gap._replace(before=self.tally + gap.before) for gap in later.gaps)]
        return Account(self.tally + later.tally, alarm, _oldest(gaps))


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
            gap = EvidenceGap(stretch.start // STRETCH, empty_tally(), bool(tally[READINGS]))
            return Account(tally, stretch.alarm(watch), [gap] if tally[READINGS] or tally[Grade.LOST] else [])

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
    #: The tape, in its order.
    parts: Sequence[Summary | Excerpt]
    #: The tasks of the `unread_stretches` among the summaries.
    opened: Mapping[int, Excerpt] = field(default_factory=dict)
    #: The time of the newest outcome or review, or 0.
    heard_at: float = 0
    #: The most judged tasks that any one subject has.
    top_subject: int = 1
    #: The most that readings have found good for any one subject.
    top_read_subject: int = 0
    #: What has gone stale is left out.
    is_fresh_end: bool = False
    _cuts: dict[str, Cuts] = field(default_factory=dict)

    @classmethod
    def of(cls, tasks: Sequence[Facts], heard_at: float = 0) -> Self:
        return cls([Excerpt.of(tasks)], heard_at=heard_at)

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
        so_far = empty_tally()
        gaps: list[EvidenceGap] = []
        stretches: dict[int, _Stretch] = {}
        for part in self.parts:
            if isinstance(part, Summary):
                total, _, its_gaps = part.accounts[watch.key]
                gaps += [gap._replace(before=so_far + gap.before) for gap in its_gaps]
            else:
                total = (seen := part.observe(watch)).tallies.sum(axis=0)
                for number, each in _waiting_stretches(seen, so_far):
                    stretches[number] = each
                    if each.tallies[:, [Grade.LOST, READINGS]].any():
                        gaps.append(EvidenceGap(number, each.before, len(each.unread) > 0))
            so_far = so_far + total
        kept = {number: each for number, each in stretches.items() if each.tallies[:, Grade.PENDING].any()}
        unread = [np.zeros(0, np.intp)]
        for number, before, _ in _oldest(gaps):
            kept[number] = stretches.get(number) or _Stretch(before, *self.opened[number].observe(watch)[1:])
            unread.append(kept[number].unread)
        prefixes = [np.vstack([kept[number].before, kept[number].tallies]).cumsum(axis=0) for number in sorted(kept)]
        return Cuts(np.vstack([*_thinned(prefixes), so_far]).round(9), np.concatenate(unread))


class _Stretch(NamedTuple):
    before: Tally
    #: A row for each observation that begins in it.
    tallies: Tally
    unread: Positions


def unread_stretches(parts: Sequence[Summary | Excerpt], watches: Sequence[Watch]) -> set[int]:
    """Those within summaries whose single tasks a look may need."""
    summaries = [part for part in parts if isinstance(part, Summary)]
    gaps = ([gap for part in summaries for gap in part.accounts[watch.key].gaps] for watch in watches)
    return {gap.stretch for each in gaps for gap in _oldest(each)}


def _oldest(gaps: Sequence[EvidenceGap]) -> list[EvidenceGap]:
    """The first, where a proof may end, and the first few in which there is something to read."""
    to_read = [gap for gap in gaps if gap.can_be_read][:_READ_AHEAD]
    return [gaps[0], *to_read] if gaps and not gaps[0].can_be_read else to_read


def _waiting_stretches(seen: Observations, so_far: Tally) -> Iterator[tuple[int, _Stretch]]:
    numbers = seen.leads // STRETCH
    waiting = np.unique(numbers[seen.tallies[:, _WAITING].any(axis=1)])
    if not len(waiting):
        return
    before = np.vstack([empty_tally(), seen.tallies]).cumsum(axis=0)
    for number, first, last in zip(waiting.tolist(), *np.searchsorted(numbers, [waiting, waiting + 1]), strict=True):
        unread = seen.unread[int(before[first, READINGS]) : int(before[last, READINGS])]
        yield number, _Stretch(so_far + before[first], seen.tallies[first:last], unread)


def _thinned(prefixes: list[Tally]) -> list[Tally]:
    if not prefixes:
        return []
    rows = np.vstack(prefixes)
    rows = rows[int(np.argmax(rows[:, _WAITING].any(axis=1))) - 1 :]
    return [rows[:_FINE_CUTS], rows[_FINE_CUTS::_COARSE_CUTS]]
