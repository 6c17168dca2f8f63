"""From tasks to what a gate counts. The turns of a conversation are not independent, so a thread is one observation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from comparators.alarms import Alarm, alarm_of
from comparators.facts import Facts
from comparators.grades import Grade, Watch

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
