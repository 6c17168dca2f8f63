"""Comparisons in the store, and the counters that move by new minus old in the transaction that changes one."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Select, bindparam, null, or_, select

from comparators.evidence.tapes import BUCKET, READ_SLOTS, note_heard, outdate_summaries
from comparators.facts import VOID, Facts, dump_facts, load_facts
from comparators.tables import BUCKETS, COMPARISONS, READER_AUDITS, SUBJECTS, TAPE_DAYS, TOTALS, UNREAD
from shadow.store.records import TaskRecords, load_rows
from shadow.store.sql import (
    IDS,
    ROLLOUT,
    Connection,
    Prepared,
    Row,
    add_up,
    among,
    greater,
    in_pages,
    rows_of,
)
from shadow.store.tables import TASKS
from shadow.times import DAY

#: In place of a day, for the totals of all time.
ALL_DAYS = -1
#: An outcome that comes later than this after its task is no fresher for that: it is about old traffic.
LATEST_NEWS = 30 * DAY

_VOID = dump_facts(VOID)
_UNCOUNTED = Facts("pending")
_MOST_COUNTERS_HELD = 80_000

_VERSION: ColumnElement[str] = bindparam("of_version")
_SETTLE = Prepared(
    COMPARISONS.update()
    .where(rows_of(COMPARISONS, ROLLOUT, version=_VERSION, task_id=IDS))
    .values(facts=bindparam("facts"), due=null())
)
_MARK_READ = Prepared(UNREAD.delete().filter_by(attempt=bindparam("attempt"), position=bindparam("position")))
_WITHDRAW = Prepared(
    READER_AUDITS.delete().where(rows_of(READER_AUDITS, ROLLOUT, task_id=bindparam("id"), version=_VERSION))
)
_TOTALS = Prepared(
    select(*TOTALS.c["segment", "facts", "tasks"]).where(
        rows_of(TOTALS, ROLLOUT, version=_VERSION, day=ALL_DAYS), TOTALS.c.tasks > 0
    )
)
_DUE = Prepared(
    select(COMPARISONS.c.task_id)
    .where(rows_of(COMPARISONS, ROLLOUT), COMPARISONS.c.due <= bindparam("now"))
    .order_by(COMPARISONS.c.due)
    .limit(bindparam("most"))
)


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
    min_confidence: float | None = None
    outside: bool | None = None
    picked: bool | None = None
    chance: float | None = None
    rough_chance: float | None = None
    #: No column. One that is not stored yet is written once, with its first facts.
    is_stored: bool = True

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


_COLUMNS = ", ".join(field.name for field in fields(Comparison)[:-1])
#: What is fixed when a task is assigned.
_PLACE = [name for name in _COLUMNS.split(", ") if name not in ("facts", "due")]
_place_of = attrgetter(*_PLACE)


def load_comparisons(db: Connection, rollout: int, ids: list[str]) -> list[Comparison]:
    """Those of these tasks, for every version."""
    return load_rows(db, Comparison, COMPARISONS, _COLUMNS, rollout, ids)


def add_comparisons(db: Connection, rollout: int, new: list[Comparison]) -> None:
    """Store these now, before they have any facts."""
    db.insert(COMPARISONS, ", ".join(["rollout", *_PLACE]), [(rollout, *_place_of(each)) for each in new])
    for each in new:
        each.is_stored = True


def add_comparisons_from(db: Connection, query: Select[Any]) -> None:
    """Those that a query selects, under the names of their columns."""
    db.insert_from(COMPARISONS, ", ".join(query.selected_columns.keys()), query)


def set_min_confidence(db: Connection, rollout: int, version: str, ids: list[str], threshold: float) -> None:
    """For comparisons that have not been counted yet."""
    for page in in_pages(ids, 5000):
        these = rows_of(COMPARISONS, rollout, version=version, task_id=page)
        db.run(COMPARISONS.update().where(these).values(min_confidence=threshold))


def due_tasks(db: Connection, rollout: int, now: float, most: int) -> list[str]:
    """The tasks that time alone has changed, or that were marked to be compared again."""
    return list(set(db.column(_DUE, rollout=rollout, now=now, most=most)))


def compare_again(db: Connection, rollout: int, ids: list[str]) -> None:
    """Have the controller's next step compare these tasks again."""
    db.run(COMPARISONS.update().where(rows_of(COMPARISONS, rollout, task_id=ids)).values(due=0))


def compare_between(db: Connection, rollout: int, since: float, until: float) -> None:
    """Likewise for the tasks of that time."""
    ids = db.column(select(TASKS.c.id).where(rows_of(TASKS, rollout), TASKS.c.at.between(since, until)))
    for page in in_pages(ids, 5000):
        compare_again(db, rollout, page)


def compare_all_with(
    db: Connection, rollout: int, *facts: Literal["unchecked", "needs_reading", "in_gap", "window_in_gap"]
) -> None:
    """Likewise for the tasks of which any of these facts holds."""
    stated = or_(*(COMPARISONS.c.facts.contains(f'"{fact}":') for fact in facts))
    db.run(COMPARISONS.update().where(rows_of(COMPARISONS, rollout), stated).values(due=0))


def close_windows_sooner(db: Connection, rollout: int, seconds: float) -> None:
    """Bring every pending comparison forward, after a revision has shortened a window."""
    due = COMPARISONS.c.due
    db.run(COMPARISONS.update().where(rows_of(COMPARISONS, rollout), due.is_not(None)).values(due=due - seconds))


def load_totals(db: Connection, rollout: int, version: str) -> dict[int, Counter[Facts]]:
    """The facts of all of a version's tasks, by segment."""
    totals: defaultdict[int, Counter[Facts]] = defaultdict(Counter)
    for segment, facts, tasks in db.rows(_TOTALS, rollout=rollout, of_version=version):
        totals[segment][load_facts(facts)] += tasks
    return dict(totals)


def load_unread(db: Connection, attempt: int, positions: Sequence[int]) -> list[UnreadTask]:
    """The unread tasks at these positions of a tape, in the order given."""
    if not positions:
        return []
    these = (UNREAD.c.attempt == attempt) & among(UNREAD.c.position, list(positions))
    found = {
        at: UnreadTask(*rest) for at, *rest in db.rows(select(*UNREAD.c["position", "task_id", "since"]).where(these))
    }
    return [found[each] for each in positions if each in found]


def load_audits(db: Connection, rollout: int, reader: str, segment: int, most: int) -> list[Audit]:
    """The newest readings in which people found the same meaning, and as many in which they did not."""
    audits = READER_AUDITS.c
    newest = select(*audits[Audit._fields]).order_by(audits.at.desc(), audits.task_id.desc()).limit(most)
    ours = newest.where(rows_of(READER_AUDITS, rollout, reader=reader, segment=segment))
    return [Audit(*row) for is_same in (True, False) for row in reversed(db.rows(ours.filter_by(is_same=is_same)))]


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
    """Comparisons that change, and what that does to the counters. Each change is held until it is written."""

    def __init__(self, rollout: int, now: float) -> None:
        self._rollout, self._now = rollout, now
        self._settled: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._rows: list[Row] = []
        self._unread: list[Row] = []
        self._audits: list[Row] = []
        self._read: list[dict[str, object]] = []
        self._withdrawn: list[dict[str, object]] = []
        self._totals: defaultdict[tuple[str, int, int, str], int] = defaultdict(int)
        self._buckets: defaultdict[tuple[int, int, str], int] = defaultdict(int)
        self._subjects: defaultdict[tuple[int, int], int] = defaultdict(int)
        self._heard: dict[int, float] = {}
        #: By attempt and day, the positions of the tasks that were first judged then.
        self._days: defaultdict[tuple[int, int], list[int]] = defaultdict(list)

    def update(self, task: TaskRecords, old: Comparison, facts: Facts, due: float | None) -> None:
        """Give a comparison its new facts, and the time at which they will change by themselves."""
        new = dump_facts(facts)
        if new == old.facts and due == old.due:
            return
        if due is None and old.is_stored:
            self._settled[old.version, new].append(old.task_id)
        else:
            self._rows.append((self._rollout, *_place_of(old), new, due))
        places = old.places
        was_judged = old.facts is not None and self._move(task, old.version, places, old.facts, -1)
        if self._move(task, old.version, places, new, +1) and not was_judged:
            day = int(min(task.heard_at or task.at, task.at + LATEST_NEWS, self._now) // DAY)
            for attempt, position in places:
                self._days[attempt, day].append(position)
        if facts.needs_reading or (old.facts and old.known.needs_reading):
            self._note_reading(task, old, facts)

    def hear(self, comparison: Comparison, at: float) -> None:
        """Note the time of an outcome or review, which keeps the evidence that the task is part of fresh."""
        for attempt in (comparison.attempt, comparison.pool):
            if attempt is not None and at > self._heard.get(attempt, 0):
                self._heard[attempt] = at

    @property
    def is_full(self) -> bool:
        held = len(self._totals) + len(self._buckets) + len(self._subjects) + sum(map(len, self._days.values()))
        return held > _MOST_COUNTERS_HELD

    def write_comparisons(self, db: Connection) -> None:
        """Store the new facts, and which tasks wait for a reading."""
        # Few distinct facts ever occur, so one statement settles many tasks.
        for (version, facts), ids in self._settled.items():
            db.run(_SETTLE, rollout=self._rollout, of_version=version, facts=facts, ids=ids)
        db.insert(COMPARISONS, f"rollout, {', '.join(_PLACE)}, facts, due", self._rows, _take_facts)
        db.run_many(_MARK_READ, self._read)
        db.insert(UNREAD, "attempt, position, task_id, since", self._unread)
        db.run_many(_WITHDRAW, self._withdrawn)
        db.insert(READER_AUDITS, "rollout, task_id, version, segment, at, reader, is_same, is_right", self._audits)
        for written in (self._settled, self._rows, self._read, self._unread, self._withdrawn, self._audits):
            written.clear()

    def count(self, db: Connection) -> None:
        """Move the counters by all that `update` was told since the last time."""
        totals: Counter[Row] = Counter()
        for (version, day, segment, facts), tasks in self._totals.items():
            totals[self._rollout, version, day, segment, facts] += tasks
            totals[self._rollout, version, ALL_DAYS, segment, facts] += tasks
        db.insert(TOTALS, "rollout, version, day, segment, facts, tasks", _as_rows(totals), add_up)
        db.insert(BUCKETS, "attempt, bucket, facts, positions", _as_rows(self._buckets), add_up)
        db.insert(SUBJECTS, "attempt, slot, tasks", _as_rows(self._subjects), add_up)
        changed: defaultdict[int, set[int]] = defaultdict(set)
        for attempt, bucket, _ in self._buckets:
            changed[attempt].add(bucket)
        outdate_summaries(db, changed)
        note_heard(db, self._heard)
        days = [(*key, len(positions), max(positions)) for key, positions in self._days.items()]
        db.insert(TAPE_DAYS, "attempt, day, tasks, last_position", days, _add_to_day)
        for written in (self._totals, self._buckets, self._subjects, self._heard, self._days):
            written.clear()

    def _move(self, task: TaskRecords, version: str, places: list[tuple[int, int]], facts: str, by: int) -> bool:
        """Count a task under these facts, or take it out. Says whether they are judged."""
        slot_ranges = _slot_ranges(facts)
        if facts != _VOID:
            self._totals[version, int(task.at // DAY), task.segment, facts] += by
        for attempt, position in places:
            self._buckets[attempt, position // BUCKET, facts] += by << position % BUCKET
            if task.subject:
                for first in slot_ranges:
                    self._subjects[attempt, first + int(task.subject[:3], 16)] += by
        return bool(slot_ranges)

    def _note_reading(self, task: TaskRecords, comparison: Comparison, new: Facts) -> None:
        old, version = comparison.known, comparison.version
        if new.is_unread and not old.is_unread:
            self._unread += [(*place, task.id, self._now) for place in comparison.places]
        elif old.is_unread and not new.is_unread:
            self._read += [{"attempt": attempt, "position": position} for attempt, position in comparison.places]
        if (was := _audit(old)) != (now := _audit(new)):
            if was:
                self._withdrawn.append({"rollout": self._rollout, "id": task.id, "of_version": version})
            if now:
                self._audits.append((self._rollout, task.id, version, task.segment, self._now, *now))


def _audit(facts: Facts) -> tuple[str, bool, bool] | None:
    if not facts.reader or facts.reading not in ("same", "different"):
        return None
    is_same = facts.reading == "same"
    return facts.reader, is_same, is_same == facts.reader_agrees


def _as_rows(amounts: Mapping[Any, int]) -> list[Row]:
    return [(*key, amount) for key, amount in amounts.items() if amount]


def _take_facts(stored: Any, new: Any) -> dict[str, Any]:
    return {"facts": new["facts"], "due": new["due"]}


def _add_to_day(stored: Any, new: Any) -> dict[str, Any]:
    return {"tasks": stored.tasks + new["tasks"], "last_position": greater(stored.last_position, new["last_position"])}
