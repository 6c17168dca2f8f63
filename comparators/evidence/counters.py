"""Counters move by new minus old, in the transaction that changes a comparison."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from comparators.evidence.summaries import forget_summaries
from comparators.facts import VOID, Facts, dump_facts, load_facts
from shadow.store.bulk import add, among, insert, select
from shadow.store.records import TaskRecords
from shadow.store.sql import Connection, Row
from shadow.times import DAY


class UnreadTask(NamedTuple):
    task_id: str
    #: When it could first be read.
    since: float


class Audit(NamedTuple):
    """A model's reading, held against a person's."""

    at: float
    #: What the person found.
    is_same: bool
    is_right: bool


class ReadingChanges:
    """What changing comparisons do to those two tables. Each change is held until it is written."""

    def __init__(self, rollout: int, now: float) -> None:
        self._rollout, self._now = rollout, now
        self._unread: list[Row] = []
        self._read: list[Row] = []
        self._audits: list[Row] = []
        self._withdrawn: list[Row] = []

    def note(
        self, task_id: str, version: str, segment: int, places: Sequence[tuple[int, int]], old: Facts, new: Facts
    ) -> None:
        """`places` has the task's position on each tape that it is on."""
        if new.is_unread and not old.is_unread:
            self._unread += [(*place, task_id, self._now) for place in places]
        elif old.is_unread and not new.is_unread:
            self._read += places
        if (was := _audit(old)) != (now := _audit(new)):
            if was:
                self._withdrawn.append((self._rollout, task_id, version))
            if now:
                self._audits.append((self._rollout, task_id, version, segment, self._now, *now))

    def write(self, db: Connection) -> None:
        db.run_many("DELETE FROM unread WHERE attempt = ? AND position = ?", self._read)
        insert(db, "unread", "attempt, position, task_id, since", self._unread)
        db.run_many("DELETE FROM reader_audits WHERE rollout = ? AND task_id = ? AND version = ?", self._withdrawn)
        insert(db, "reader_audits", "rollout, task_id, version, segment, at, reader, is_same, is_right", self._audits)
        for written in (self._read, self._unread, self._withdrawn, self._audits):
            written.clear()


def load_unread(db: Connection, attempt: int, positions: Sequence[int]) -> list[UnreadTask]:
    """The unread tasks at these positions of a tape, in the order given."""
    sql = "SELECT position, task_id, since FROM unread WHERE attempt = ? AND position IN ?"
    rows = db.rows(sql, attempt, list(positions)) if positions else []
    found = {position: UnreadTask(task_id, since) for position, task_id, since in rows}
    return [found[each] for each in positions if each in found]


def load_audits(db: Connection, rollout: int, reader: str, segment: int, most: int) -> list[Audit]:
    """The newest that people found to mean the same, and as many that they did not."""
    sql = """SELECT at, is_right FROM reader_audits WHERE rollout = ? AND reader = ? AND segment = ? AND is_same = ?
             ORDER BY at DESC, task_id DESC LIMIT ?"""
    return [
        Audit(at, is_same, bool(is_right))
        for is_same in (True, False)
        for at, is_right in reversed(db.rows(sql, rollout, reader, segment, is_same, most))
    ]


def _audit(facts: Facts) -> tuple[str, bool, bool] | None:
    if not facts.reader or facts.reading not in ("same", "different"):
        return None
    is_same = facts.reading == "same"
    return facts.reader, is_same, is_same == facts.reader_agrees


#: Positions in one bucket: a mask of them fits a signed 64-bit integer, with room for the sums.
BUCKET = 60
ALL_DAYS = -1
#: From this slot on, the subjects are counted once more, by their tasks that a reading has found good.
READ_SLOTS = 16**3
#: An outcome that comes later than this after its task is no fresher for that: it is about old traffic.
LATEST_NEWS = 30 * DAY

_VOID = dump_facts(VOID)
_UNCOUNTED = Facts("pending")
_MOST_COUNTERS_HELD = 80_000
_ADD_TO_DAY = """(attempt, day) DO UPDATE SET tasks = tape_days.tasks + excluded.tasks,
    last_position = CASE WHEN excluded.last_position > tape_days.last_position
                    THEN excluded.last_position ELSE tape_days.last_position END"""


@dataclass(slots=True)
class Comparison:
    """A row of `comparisons`."""

    task_id: str
    version: str
    attempt: int | None = None
    position: int | None = None
    mode: str = "shadow"
    facts: str | None = None
    due: float | None = None
    aside: bool | None = None
    audited: bool | None = None
    revision: int | None = None
    pool: int | None = None
    pool_position: int | None = None
    drawn: bool | None = None

    @property
    def places(self) -> list[tuple[int, int]]:
        """Its position on its attempt's tape, and on its pool's."""
        if self.attempt is None or self.position is None:
            return []
        if self.pool is None or self.pool_position is None:
            return [(self.attempt, self.position)]
        return [(self.attempt, self.position), (self.pool, self.pool_position)]

    @property
    def known(self) -> Facts:
        """Its facts as they were last counted."""
        return load_facts(self.facts) if self.facts else _UNCOUNTED


_COLUMNS = ", ".join(field.name for field in fields(Comparison))
_as_row = attrgetter(*_COLUMNS.split(", "))


def load_comparisons(db: Connection, rollout: int, ids: list[str]) -> list[Comparison]:
    return select(db, Comparison, "comparisons", _COLUMNS, among(rollout, "task_id", ids))


def add_comparisons(db: Connection, rollout: int, stamps: list[Comparison]) -> None:
    insert(db, "comparisons", f"rollout, {_COLUMNS}", [(rollout, *_as_row(each)) for each in stamps])


def is_judged(facts: Facts) -> bool:
    """Whether a person's work or review, or a judge's answer, stands behind these facts."""
    if facts.aside:
        return facts.audited and facts.has("correct")
    return facts.kind in ("unchanged", "edited", "discarded") or facts.scored or facts.has("correct")


@lru_cache(maxsize=8192)
def _slot_ranges(stored: str) -> tuple[int, ...]:
    """Where the ranges of slots begin in which a task with these facts counts for its subject."""
    facts = load_facts(stored)
    return () if not is_judged(facts) else (0, READ_SLOTS) if facts.reading == "same" else (0,)


class CounterChanges:
    """Comparisons that change, and what that does to the counters. Each is held until it is written."""

    def __init__(self, rollout: int, now: float) -> None:
        self._rollout, self._now = rollout, now
        self._readings = ReadingChanges(rollout, now)
        self._settled: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._waiting: list[Row] = []
        self._totals: defaultdict[tuple[str, int, int, str], int] = defaultdict(int)
        self._buckets: defaultdict[tuple[int, int, str], int] = defaultdict(int)
        self._subjects: defaultdict[int, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))
        self._heard: dict[int, float] = {}
        #: By attempt and day, how many tasks were first judged then, and the last of their positions.
        self._days: defaultdict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0])

    def update(self, task: TaskRecords, old: Comparison, facts: Facts, due: float | None) -> None:
        new = dump_facts(facts)
        if new == old.facts and due == old.due:
            return
        if due is None:
            self._settled[old.version, new].append(old.task_id)
        else:
            self._waiting.append((self._rollout, old.task_id, old.version, old.mode, new, due))
        if old.facts is not None:
            self._move(task, old, old.facts, -1)
        self._move(task, old, new, +1)
        if _slot_ranges(new) and not (old.facts and _slot_ranges(old.facts)):
            self._date(task, old)
        if facts.needs_reading or (old.facts and old.known.needs_reading):
            self._readings.note(old.task_id, old.version, task.segment, old.places, old.known, facts)

    def hear(self, stamp: Comparison, at: float) -> None:
        """Note the time of an outcome or review, which keeps the evidence that the task is part of fresh."""
        if stamp.attempt is not None and at > self._heard.get(stamp.attempt, 0):
            self._heard[stamp.attempt] = at
        if stamp.pool is not None and at > self._heard.get(stamp.pool, 0):
            self._heard[stamp.pool] = at

    @property
    def is_full(self) -> bool:
        return len(self._totals) + len(self._buckets) + sum(map(len, self._subjects.values())) > _MOST_COUNTERS_HELD

    def _move(self, task: TaskRecords, stamp: Comparison, facts: str, by: int) -> None:
        if facts != _VOID:
            self._totals[stamp.version, int(task.at // DAY), task.segment, facts] += by
        for attempt, position in stamp.places:
            self._buckets[attempt, position // BUCKET, facts] += by << position % BUCKET
            if task.subject:
                for first in _slot_ranges(facts):
                    self._subjects[attempt][first + int(task.subject[:3], 16)] += by

    def _date(self, task: TaskRecords, stamp: Comparison) -> None:
        day = int(min(task.heard_at or task.at, task.at + LATEST_NEWS, self._now) // DAY)
        for attempt, position in stamp.places:
            dated = self._days[attempt, day]
            dated[0] += 1
            dated[1] = max(dated[1], position)

    def write_comparisons(self, db: Connection) -> None:
        # Few distinct facts ever occur, so one statement settles many tasks.
        settle = "UPDATE comparisons SET facts = ?, due = NULL WHERE rollout = ? AND version = ? AND task_id IN ?"
        for (version, facts), ids in self._settled.items():
            db.run(settle, facts, self._rollout, version, ids)
        update = "(rollout, task_id, version) DO UPDATE SET facts = excluded.facts, due = excluded.due"
        insert(db, "comparisons", "rollout, task_id, version, mode, facts, due", self._waiting, update)
        self._readings.write(db)
        self._settled.clear()
        self._waiting.clear()

    def write_counters(self, db: Connection) -> None:
        totals: Counter[tuple[object, ...]] = Counter()
        for (version, day, segment, facts), tasks in self._totals.items():
            totals[self._rollout, version, day, segment, facts] += tasks
            totals[self._rollout, version, ALL_DAYS, segment, facts] += tasks
        add(db, "totals", "rollout, version, day, segment, facts", "tasks", totals)
        add(db, "buckets", "attempt, bucket, facts", "positions", self._buckets)
        subjects = {(attempt, slot): n for attempt, slots in self._subjects.items() for slot, n in slots.items()}
        add(db, "subjects", "attempt, slot", "tasks", subjects)
        self._outdate_summaries(db)
        heard = "UPDATE tapes SET heard_at = ? WHERE attempt = ? AND heard_at < ?"
        db.run_many(heard, [(at, attempt, at) for attempt, at in self._heard.items()])
        days = [(*key, *dated) for key, dated in self._days.items()]
        insert(db, "tape_days", "attempt, day, tasks, last_position", days, _ADD_TO_DAY)
        for written in (self._totals, self._buckets, self._subjects, self._heard, self._days):
            written.clear()

    def _outdate_summaries(self, db: Connection) -> None:
        changed: defaultdict[int, set[int]] = defaultdict(set)
        for attempt, bucket, _ in self._buckets:
            changed[attempt].add(bucket * BUCKET)
        summarised = """SELECT attempt, (SELECT max(position) FROM turns WHERE attempt = tapes.attempt) FROM tapes
                        WHERE attempt IN ? AND (SELECT max(node) FROM summaries WHERE attempt = tapes.attempt) >= 0"""
        for attempt, last_turn in db.rows(summarised, list(changed)) if changed else ():
            positions = list(changed[attempt])
            if last_turn is not None:
                turns = [start + offset for start in positions for offset in range(BUCKET)]
                leads = "SELECT lead FROM turns WHERE attempt = ? AND position IN ?"
                positions += [lead for (lead,) in db.rows(leads, attempt, turns)]
            forget_summaries(db, attempt, positions)


def load_totals(db: Connection, rollout: int, version: str) -> dict[int, Counter[Facts]]:
    """The facts of all of a version's tasks, by segment."""
    sql = "SELECT segment, facts, tasks FROM totals WHERE rollout = ? AND version = ? AND day = ? AND tasks > 0"
    totals: defaultdict[int, Counter[Facts]] = defaultdict(Counter)
    for segment, facts, tasks in db.rows(sql, rollout, version, ALL_DAYS):
        totals[segment][load_facts(facts)] += tasks
    return dict(totals)


def due_tasks(db: Connection, rollout: int, now: float, most: int) -> list[str]:
    """The tasks that time alone has changed, from the longest due."""
    sql = "SELECT task_id FROM comparisons WHERE rollout = ? AND due <= ? ORDER BY due LIMIT ?"
    return list({task_id for (task_id,) in db.rows(sql, rollout, now, most)})
