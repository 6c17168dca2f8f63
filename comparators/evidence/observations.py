"""From tasks to what a gate counts. The turns of a conversation are not independent, so a thread is one observation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from comparators.facts import Facts
from comparators.metrics import Mark, Metric
from comparators.statistics.sequential import Alarm, alarm_of


class Grade(IntEnum):
    """In the order in which one task settles a conversation that has to be good throughout."""

    BAD = 0
    ERROR = 1
    UNKNOWN = 2
    #: It fell in a gap, or was erased unread, as most rewordings are. That says nothing against the agent.
    LOST = 3
    PENDING = 4
    UNREAD = 5
    GOOD = 6
    OUTSIDE = 7


# Leaving out what is awaited would favour an agent whose failures are reported late.
_WAITING: dict[Mark, Grade] = {"pending": Grade.PENDING, "awaited": Grade.PENDING, "unread": Grade.UNREAD}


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
        """Tells watches apart in a stored summary."""
        counting = (self.counted_is_good, self.rollback_bar, self.unknown_is_bad, self.whole_threads)
        return " ".join(map(str, (self.metric.key, *counting, self.only_seen, self.only_drawn, self.reader)))

    def as_read(self, facts: Facts) -> Facts:
        """The facts, with the model's reading where this watch takes it."""
        if self.reader and facts.reader == self.reader and facts.reading in (None, "lost"):
            return facts._replace(reading="same" if facts.reader_agrees else "different")
        return facts

    def grade(self, facts: Facts) -> Grade:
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
        return _WAITING.get(mark, Grade.UNKNOWN)

    def _leaves_out(self, facts: Facts) -> bool:
        # A wrong write is wrong whether or not anyone saw it.
        if (self.only_drawn and not facts.drawn) or (self.only_seen and facts.unseen and facts.writes != "other"):
            return True
        is_audited = self.metric.evidence == "both" and facts.audited and facts.went
        return facts.aside and self.metric.evidence != "live" and not is_audited


def counted(metric: Metric, facts: Facts) -> bool | None:
    """Whether the metric counts the task, as a gate would read it: an agent error is bad. `None` if not settled."""
    grade = Watch(metric, metric.higher_is_better, 0.5, unknown_is_bad=False).grade(facts)
    return (grade == Grade.GOOD) == metric.higher_is_better if grade in (Grade.GOOD, Grade.BAD, Grade.ERROR) else None


#: The positions that the smallest summary spans.
STRETCH = 960

#: Observations by grade. The last column, `READINGS`, has how many tasks it takes to settle those that are unread.
Tally = NDArray[np.float64]
READINGS = int(Grade.OUTSIDE)
Positions = NDArray[np.intp]


def empty_tally() -> Tally:
    return np.zeros(READINGS + 1)


class Observations(NamedTuple):
    """In the order of their first tasks."""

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
        """A whole tape."""
        palette = {facts: index for index, facts in enumerate(dict.fromkeys(tasks))}
        positions, indexes = np.arange(len(tasks)), np.array([palette[each] for each in tasks], np.intp)
        return cls(
            0, len(tasks), positions, positions if leads is None else np.array(leads, np.intp), indexes, [*palette]
        )

    def stretch(self, number: int) -> "Excerpt":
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
        """Those that hold a pending task, or the start of its thread."""
        pending = self._graded(watch) == Grade.PENDING
        return set(np.unique(np.append(self.positions[pending], self.leads[pending]) // STRETCH).tolist())

    def observe(self, watch: Watch) -> Observations:
        """The threads that begin here, each worth the share of its tasks that have each grade."""
        grades = self._graded(watch)
        counts = (self.leads >= self.start) & (grades != Grade.OUTSIDE)
        grades, positions = grades[counts], self.positions[counts]
        leads, threads = np.unique(self.leads[counts], return_inverse=True)
        shares = _shares(threads, grades, len(leads), watch)
        unread = np.flatnonzero((grades == Grade.UNREAD) & (shares[threads, Grade.UNREAD] > 0))
        tallies = np.column_stack([shares, np.bincount(threads[unread], minlength=len(leads))])
        return Observations(leads, tallies, positions[unread[np.argsort(threads[unread], kind="stable")]])

    def alarm(self, watch: Watch) -> Alarm | None:
        """`None` if no task here bears on it.

        It joins a thread's turns only within a stretch, so that a long good past of that thread hides no fall.
        """
        own = slice(self.end - self.start)
        grades = self._graded(watch)[own]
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
        shares = _shares(threads, grades[kept], len(firsts), watch)[np.argsort(firsts)]
        bad = shares[:, : Grade.LOST].sum(axis=1)
        alarm = alarm_of(bad, bad + shares[:, Grade.GOOD] > 0, watch.rollback_bar)
        return alarm._replace(starts_in_outage=bool(errors[0]), ends_in_outage=bool(errors[-1]))

    def _graded(self, watch: Watch) -> NDArray[np.intp]:
        if watch.key not in self._grades:
            self._grades[watch.key] = np.array([watch.grade(facts) for facts in self.palette], np.intp)[self.tasks]
        return self._grades[watch.key]


def _shares(threads: NDArray[np.intp], grades: NDArray[np.intp], size: int, watch: Watch) -> NDArray[np.float64]:
    """A row for each thread, which adds up to 1."""
    counts = np.bincount(threads * READINGS + grades, minlength=size * READINGS).reshape(size, READINGS)
    if watch.whole_threads:
        counts = np.eye(READINGS, dtype=np.intp)[(counts > 0).argmax(axis=1)]
    shares: NDArray[np.float64] = counts / counts.sum(axis=1, keepdims=True)
    return shares
