"""What a gate counts of one attempt's tasks. Nothing here touches the store.

The tasks stand on a *tape*, in an order that was fixed before their outcomes were known. A `Watch` grades each task for
one gate. The turns of a conversation are not independent, so a whole thread is one *observation*.

A gate reads summaries for most of the tape. It reads single tasks only where some are pending, and where the oldest
are unread, so judging costs about the same however long the history is.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from comparators.facts import Facts
from comparators.metrics.catalogue import Mark, Metric
from comparators.statistics.sequential import Alarm, alarm_of

#: The positions that the smallest summary spans.
STRETCH = 960
#: Readings are asked for in so many of the oldest stretches that have unread tasks.
_READ_AHEAD = 2
#: From the oldest observation that waits, a cut is tried after each of the first few, and then after every so many.
_FINE_CUTS, _COARSE_CUTS = 240, 60

#: Observations by grade. The last column, `READINGS`, has how many tasks it takes to settle those that are unread.
Tally = NDArray[np.float64]
Positions = NDArray[np.intp]


class Grade(IntEnum):
    """What one task means for a gate. A conversation that must be good throughout takes its tasks' lowest grade."""

    BAD = 0
    ERROR = 1
    UNKNOWN = 2
    #: It fell in a gap, or was erased unread, as most rewordings are. That says nothing against the agent.
    LOST = 3
    PENDING = 4
    UNREAD = 5
    GOOD = 6
    OUTSIDE = 7


READINGS = int(Grade.OUTSIDE)
FAILING = [Grade.BAD, Grade.ERROR]
#: A result may still come, or was lost through no fault of the agent's.
WAITING = [Grade.LOST, Grade.PENDING, Grade.UNREAD]
# Leaving out what is awaited would favour an agent whose failures are reported late.
_WAITING_MARKS: dict[Mark, Grade] = {"pending": Grade.PENDING, "awaited": Grade.PENDING, "unread": Grade.UNREAD}


@dataclass(frozen=True)
class Watch:
    """How one gate reads a tape."""

    metric: Metric
    #: Whether a task that the metric counts is a good one (`at_least`), or a bad one (`at_most`).
    counted_is_good: bool
    rollback_bar: float
    #: On a live rung the alarm takes what stayed unknown as bad, so that nothing stays live unwatched.
    unknown_is_bad: bool
    #: A conversation is as good as its worst task, and not worth the share of its tasks that are good.
    whole_threads: bool = False
    #: A draft that nobody could see is not compared with what was sent.
    only_seen: bool = False
    #: Only the sample that people read in full.
    only_drawn: bool = False
    #: The model whose readings stand in where no person has given one.
    reader: str | None = None

    @cached_property
    def key(self) -> str:
        """What tells this watch from others in a stored summary."""
        counting = (self.counted_is_good, self.rollback_bar, self.unknown_is_bad, self.whole_threads)
        return " ".join(map(str, (self.metric.key, *counting, self.only_seen, self.only_drawn, self.reader)))

    def as_read(self, facts: Facts) -> Facts:
        """The facts, with the model's reading where this watch takes it."""
        if self.reader and facts.reader == self.reader and facts.reading in (None, "lost"):
            return facts._replace(reading="same" if facts.reader_agrees else "different")
        return facts

    def grade(self, facts: Facts) -> Grade:
        """Tell whether the task speaks for the gate, against it, not yet, or not at all."""
        metric = self.metric
        if self._leaves_out(facts):
            return Grade.OUTSIDE
        # A failure that was never even reported done is no better than a silent one.
        if metric.name == "silent_failure" and facts.went in ("failed", "partial"):
            return Grade.BAD
        mark = metric.mark(self.as_read(facts))
        if mark is None:
            return Grade.OUTSIDE
        if facts.kind == "agent_errors":
            return Grade.ERROR
        if mark in ("yes", "no"):
            return Grade.GOOD if (mark == "yes") == self.counted_is_good else Grade.BAD
        if (mark == "lost" and not self.only_drawn) or (mark == "missing" and facts.in_gap):
            return Grade.LOST
        return _WAITING_MARKS.get(mark, Grade.UNKNOWN)

    def own_bar(self, facts: Facts) -> float | None:
        """Where each task is an observation by itself, with a bar of its own in the alarm, that bar."""
        return None

    def _leaves_out(self, facts: Facts) -> bool:
        # A wrong write is wrong whether or not anyone saw it.
        if (self.only_drawn and not facts.drawn) or (self.only_seen and facts.unseen and facts.writes != "other"):
            return True
        is_audited = self.metric.evidence == "both" and facts.audited and facts.went
        return facts.aside and self.metric.evidence != "live" and not is_audited


class _Observations(NamedTuple):
    """The threads of an excerpt, in the order of their first tasks."""

    leads: Positions
    #: A row for each.
    tallies: Tally
    #: The tasks whose readings would count, in that order.
    unread: Positions


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The tasks from `start` to before `end`, and after them the later turns of the threads that begin there."""

    start: int
    end: int
    positions: Positions
    #: For each task, the position of the first in its thread.
    leads: Positions
    #: Indexes into `palette`.
    tasks: NDArray[np.intp]
    palette: Sequence[Facts]
    #: Before this position, only a reading can count against the agent in the alarm.
    watched_from: int = 0
    _grades: dict[str, NDArray[np.intp]] = field(default_factory=dict)

    @classmethod
    def of(cls, tasks: Sequence[Facts], leads: Sequence[int] | None = None) -> Self:
        """Make a whole tape of these tasks."""
        palette = {facts: index for index, facts in enumerate(dict.fromkeys(tasks))}
        positions, indexes = np.arange(len(tasks)), np.array([palette[each] for each in tasks], np.intp)
        return cls(
            0, len(tasks), positions, positions if leads is None else np.array(leads, np.intp), indexes, [*palette]
        )

    def stretch(self, number: int) -> "Excerpt":
        """Cut out one whole stretch, with the later turns of its threads."""
        start, end = number * STRETCH, (number + 1) * STRETCH
        own, leads = np.arange(start - self.start, end - self.start), self.leads[end - self.start :]
        kept = np.append(own, np.flatnonzero((leads >= start) & (leads < end)) + end - self.start)
        return Excerpt(
            start, end, self.positions[kept], self.leads[kept], self.tasks[kept], self.palette, self.watched_from
        )

    def facts(self) -> Counter[Facts]:
        counts = np.bincount(self.tasks[: self.end - self.start], minlength=len(self.palette)).tolist()
        return Counter({facts: count for facts, count in zip(self.palette, counts, strict=True) if count})

    def pending_stretches(self, watch: Watch) -> set[int]:
        """Give the stretches that hold a pending task, or the start of its thread."""
        pending = self._graded(watch) == Grade.PENDING
        return set(np.unique(np.append(self.positions[pending], self.leads[pending]) // STRETCH).tolist())

    def observe(self, watch: Watch) -> _Observations:
        """The threads that begin here, each worth the share of its tasks that have each grade."""
        grades = self._graded(watch)
        counts = (self.leads >= self.start) & (grades != Grade.OUTSIDE)
        grades, positions = grades[counts], self.positions[counts]
        leads, threads = np.unique(self.leads[counts], return_inverse=True)
        shares = thread_shares(threads, grades, len(leads), watch.whole_threads)
        unread = np.flatnonzero((grades == Grade.UNREAD) & (shares[threads, Grade.UNREAD] > 0))
        tallies = np.column_stack([shares, np.bincount(threads[unread], minlength=len(leads))])
        return _Observations(leads, tallies, positions[unread[np.argsort(threads[unread], kind="stable")]])

    def alarm(self, watch: Watch) -> Alarm | None:
        """Give what these tasks do to the gate's alarm, or `None` if none of them bears on it.

        It joins a thread's turns only within a stretch, so that a long good past of that thread hides no fall.
        """
        own = slice(self.end - self.start)
        grades = self._graded(watch)[own]
        if any(map(watch.own_bar, self.palette[:1])):
            return self._alarm_at_own_bars(watch, grades)
        if self.watched_from > self.start:
            was_read = np.array([each.reading == "different" for each in self.palette])[self.tasks[own]]
            is_excused = (self.positions[own] < self.watched_from) & (grades < Grade.LOST) & ~was_read
            grades = np.where(is_excused, Grade.GOOD, grades)
        heeded = (grades != Grade.OUTSIDE) & ((grades != Grade.UNKNOWN) | watch.unknown_is_bad)
        if not heeded.any():
            return None
        grades, positions, leads = grades[heeded], self.positions[own][heeded], self.leads[own][heeded]
        errors = grades == Grade.ERROR
        # An outage is one event, whichever threads it hits. So only the first of a run of errors counts, by itself.
        kept = ~(errors & np.append(True, errors[:-1]))
        keys = np.where(errors, -1 - positions, leads * (self.end // STRETCH + 1) + positions // STRETCH)[kept]
        _, firsts, threads = np.unique(keys, return_index=True, return_inverse=True)
        shares = thread_shares(threads, grades[kept], len(firsts), watch.whole_threads)[np.argsort(firsts)]
        bad = shares[:, : Grade.LOST].sum(axis=1)
        alarm = alarm_of(bad, bad + shares[:, Grade.GOOD] > 0, watch.rollback_bar)
        return alarm._replace(starts_in_outage=bool(errors[0]), ends_in_outage=bool(errors[-1]))

    def _alarm_at_own_bars(self, watch: Watch, grades: NDArray[np.intp]) -> Alarm | None:
        known = np.flatnonzero((grades == Grade.BAD) | (grades == Grade.GOOD))
        if not len(known):
            return None
        bars = np.array([watch.own_bar(facts) for facts in self.palette], np.float64)[self.tasks[known]]
        return alarm_of((grades[known] == Grade.BAD).astype(np.float64), np.ones(len(known), np.bool_), bars)

    def _graded(self, watch: Watch) -> NDArray[np.intp]:
        if watch.key not in self._grades:
            self._grades[watch.key] = np.array([watch.grade(facts) for facts in self.palette], np.intp)[self.tasks]
        return self._grades[watch.key]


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
        """Join this part with the one that follows it."""
        alarm = self.alarm.then(later.alarm, watch.rollback_bar) if self.alarm else later.alarm
        gaps = [*self.gaps, *(gap._replace(before=self.tally + gap.before) for gap in later.gaps)]
        return Account(self.tally + later.tally, alarm, _oldest(gaps))


@dataclass(frozen=True, slots=True)
class Summary:
    """All that a gate needs of some whole stretches in which nothing is pending."""

    start: int
    end: int
    tasks: Counter[Facts]
    #: By the watch's key.
    accounts: Mapping[str, Account]

    @classmethod
    def of(cls, stretch: Excerpt, watches: Sequence[Watch]) -> Self:
        def account(watch: Watch) -> Account:
            tally = stretch.observe(watch).tallies.sum(axis=0)
            gap = EvidenceGap(stretch.start // STRETCH, _empty_tally(), bool(tally[READINGS]))
            return Account(tally, stretch.alarm(watch), [gap] if tally[READINGS] or tally[Grade.LOST] else [])

        return cls(stretch.start, stretch.end, stretch.facts(), {watch.key: account(watch) for watch in watches})

    def then(self, later: "Summary", watches: Sequence[Watch]) -> "Summary":
        """Join this summary with the one that follows it."""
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
    """One attempt's tape, as a gate judges it."""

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
        so_far = _empty_tally()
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


def counted(metric: Metric, facts: Facts) -> bool | None:
    """Whether the metric counts the task as a gate would, so that an agent error is bad. `None` is not settled."""
    grade = Watch(metric, metric.higher_is_better, 0.5, unknown_is_bad=False).grade(facts)
    return (grade == Grade.GOOD) == metric.higher_is_better if grade in (Grade.GOOD, Grade.BAD, Grade.ERROR) else None


def unread_stretches(parts: Sequence[Summary | Excerpt], watches: Sequence[Watch]) -> set[int]:
    """Give the summarised stretches whose single tasks a gate may need, since some of them are unread."""
    summaries = [part for part in parts if isinstance(part, Summary)]
    gaps = ([gap for part in summaries for gap in part.accounts[watch.key].gaps] for watch in watches)
    return {gap.stretch for each in gaps for gap in _oldest(each)}


def _oldest(gaps: Sequence[EvidenceGap]) -> list[EvidenceGap]:
    """The first, where a proof may end, and the first few in which there is something to read."""
    to_read = [gap for gap in gaps if gap.can_be_read][:_READ_AHEAD]
    return [gaps[0], *to_read] if gaps and not gaps[0].can_be_read else to_read


def _waiting_stretches(seen: _Observations, so_far: Tally) -> Iterator[tuple[int, _Stretch]]:
    numbers = seen.leads // STRETCH
    waiting = np.unique(numbers[seen.tallies[:, WAITING].any(axis=1)])
    if not len(waiting):
        return
    before = np.vstack([_empty_tally(), seen.tallies]).cumsum(axis=0)
    for number, first, last in zip(waiting.tolist(), *np.searchsorted(numbers, [waiting, waiting + 1]), strict=True):
        unread = seen.unread[int(before[first, READINGS]) : int(before[last, READINGS])]
        yield number, _Stretch(so_far + before[first], seen.tallies[first:last], unread)


def _thinned(prefixes: list[Tally]) -> list[Tally]:
    if not prefixes:
        return []
    rows = np.vstack(prefixes)
    rows = rows[int(np.argmax(rows[:, WAITING].any(axis=1))) - 1 :]
    return [rows[:_FINE_CUTS], rows[_FINE_CUTS::_COARSE_CUTS]]


def thread_shares(threads: NDArray[np.intp], grades: NDArray[np.intp], size: int, whole: bool) -> NDArray[np.float64]:
    """A row for each thread, which adds up to 1. A `whole` thread has only its worst task's grade."""
    counts = np.bincount(threads * READINGS + grades, minlength=size * READINGS).reshape(size, READINGS)
    if whole:
        counts = np.eye(READINGS, dtype=np.intp)[(counts > 0).argmax(axis=1)]
    shares: NDArray[np.float64] = counts / counts.sum(axis=1, keepdims=True)
    return shares


def _empty_tally() -> Tally:
    return np.zeros(READINGS + 1)
