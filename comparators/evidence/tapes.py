"""Evidence in the store: handing out positions, joining the turns of threads, and reading a tape."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import BigInteger, ColumnElement, bindparam, func, select

from comparators.evidence.evidence import STRETCH, Evidence, Excerpt, Positions, Summary, Watch, unread_stretches
from comparators.evidence.summaries import forget_summaries, load_summaries
from comparators.facts import Facts, load_facts
from comparators.tables import BUCKETS, COMPARISONS, SUBJECTS, SUMMARIES, TAPE_DAYS, TAPES, TURNS
from shadow.store.sql import Connection, Prepared, among, indexed_by, rows_of
from shadow.store.tables import TASKS
from shadow.store.threads import on_threads

#: Positions in one bucket: a mask of them fits a signed 64-bit integer, with room for the sums.
BUCKET = 60
#: From this slot on, the subjects are counted once more, by their tasks that a reading has found good.
READ_SLOTS = 16**3

_ATTEMPT, _START, _END = (bindparam(name, type_=BigInteger) for name in ("attempt", "start", "end"))


def _highest(column: ColumnElement[Any], *conditions: ColumnElement[bool]) -> ColumnElement[Any]:
    """The highest value of a column on the tape that is being selected."""
    return select(func.max(column)).where(column.table.c.attempt == TAPES.c.attempt, *conditions).scalar_subquery()


_THE_TAPE = TAPES.c.attempt == bindparam("tape")
_EXTEND = Prepared(
    TAPES.update().where(_THE_TAPE).values(size=TAPES.c.size + bindparam("tasks")).returning(TAPES.c.size)
)
_HEAR = Prepared(TAPES.update().where(_THE_TAPE, TAPES.c.heard_at < bindparam("at")).values(heard_at=bindparam("at")))
_HEAD = Prepared(
    select(
        *TAPES.c["size", "heard_at", "watched_from"],
        _highest(SUBJECTS.c.tasks),
        _highest(SUBJECTS.c.tasks, SUBJECTS.c.slot >= READ_SLOTS),
        _highest(TURNS.c.position),
    ).where(_THE_TAPE)
)
_SUMMARISED = Prepared(
    select(TAPES.c.attempt, _highest(TURNS.c.position)).where(
        among(TAPES.c.attempt, bindparam("tapes")), _highest(SUMMARIES.c.node) >= 0
    )
)
_FILLED = select(*BUCKETS.c["bucket", "facts", "positions"]).where(
    BUCKETS.c.attempt == _ATTEMPT, BUCKETS.c.positions > 0
)
_BUCKETS_BETWEEN = Prepared(_FILLED.where(BUCKETS.c.bucket.between(_START, _END)))
_BUCKETS_AMONG = Prepared(_FILLED.where(among(BUCKETS.c.bucket, bindparam("buckets"))))
_TURNS = select(*TURNS.c["position", "lead"]).where(TURNS.c.attempt == _ATTEMPT)
_TURNS_BETWEEN = Prepared(
    _TURNS.where(TURNS.c.position.between(_START, _END)).union(
        indexed_by(_TURNS.where(TURNS.c.lead.between(_START, _END)), TURNS, "turns_by_lead")
    )
)
_THREADS = on_threads(TASKS, "id", "thread")


class Day(NamedTuple):
    """The tasks of a tape that were first judged on one day."""

    day: int
    tasks: int
    last_position: int


def start_tape(db: Connection, attempt: int) -> None:
    db.insert(TAPES, "attempt, size, heard_at", [(attempt, 0, 0.0)])


def watch_from_now(db: Connection, attempts: list[int]) -> None:
    """What is on these tapes so far raises no alarm."""
    db.run(TAPES.update().where(among(TAPES.c.attempt, attempts)).values(watched_from=TAPES.c.size))


def note_heard(db: Connection, times: Mapping[int, float]) -> None:
    """By attempt, the time of an outcome or review, which keeps its evidence fresh."""
    db.run_many(_HEAR, [{"tape": attempt, "at": at} for attempt, at in times.items()])


def outdate_summaries(db: Connection, changed: Mapping[int, Collection[int]]) -> None:
    """By attempt, the buckets that have changed. A later turn also changes the summary of its thread's first."""
    for attempt, last_turn in db.rows(_SUMMARISED, tapes=list(changed)) if changed else ():
        positions = [bucket * BUCKET for bucket in changed[attempt]]
        if last_turn is not None:
            turns = [start + offset for start in positions for offset in range(BUCKET)]
            positions += db.column(
                select(TURNS.c.lead).where(TURNS.c.attempt == attempt, among(TURNS.c.position, turns))
            )
        forget_summaries(db, attempt, positions)


def extend_tape(db: Connection, attempt: int, tasks: int) -> int:
    """Reserve positions for some tasks, and give the first."""
    size: int = db.value(_EXTEND, tape=attempt, tasks=tasks)
    return size - tasks


def join_turns(db: Connection, rollout: int, threads: list[str]) -> None:
    """On each tape, tie the tasks of these threads to the first of their thread. Call it before they are counted."""
    thread_of: dict[str, str] = dict(db.rows(_THREADS, rollout=rollout, ids=threads))
    if len(thread_of) <= len(threads):
        return
    placed = select(*COMPARISONS.c["task_id", "attempt", "position", "pool", "pool_position"])
    places = [
        (tape, position, thread_of[id])
        for id, *on in db.rows(placed.where(rows_of(COMPARISONS, rollout, task_id=set(thread_of))))
        for tape, position in (on[:2], on[2:])
        if tape is not None
    ]
    leads: dict[tuple[int, str], int] = {}
    turns = [(tape, position, leads.setdefault((tape, thread), position)) for tape, position, thread in sorted(places)]
    db.insert(TURNS, "attempt, position, lead", [each for each in turns if each[1] != each[2]])


def load_days(db: Connection, attempts: list[int]) -> defaultdict[int, list[Day]]:
    """By attempt, from the oldest."""
    days = defaultdict[int, list[Day]](list)
    query = select(*TAPE_DAYS.c["attempt", *Day._fields]).where(among(TAPE_DAYS.c.attempt, attempts))
    for attempt, *day in db.rows(query.order_by("attempt", "day")) if attempts else ():
        days[attempt].append(Day(*day))
    return days


def load_evidence(db: Connection, attempt: int, watches: Sequence[Watch], stale: Sequence[Day] = ()) -> Evidence:
    """The whole tape, or what follows the last task of the `stale` days."""
    [(size, heard_at, watched_from, top_subject, top_read, last_turn)] = db.rows(_HEAD, tape=attempt)
    tape = _Tape(db, attempt, last_turn is not None, watched_from or 0)
    parts: list[Summary | Excerpt] = []
    reached = max((each.last_position + 1 for each in stale), default=0)
    for summary in load_summaries(db, attempt, reached, size, watches):
        parts += [tape.read(reached, summary.start), summary] if reached < summary.start else [summary]
        reached = summary.end
    if reached < size:
        parts.append(tape.read(reached, size))
    opened = {each: tape.read(each * STRETCH, (each + 1) * STRETCH) for each in unread_stretches(parts, watches)}
    if stale:
        # Subjects are counted over the whole tape only.
        return Evidence(parts, opened, heard_at, is_fresh_end=True)
    return Evidence(parts, opened, heard_at, top_subject or 1, top_read or 0)


@dataclass(frozen=True, slots=True)
class _Tape:
    db: Connection
    attempt: int
    has_threads: bool
    watched_from: int

    def read(self, start: int, end: int) -> Excerpt:
        positions = leads = np.arange(start, end)
        if self.has_threads and len(turns := self._turns(start, end)):
            positions = np.union1d(positions, turns[:, 0])
            leads = positions.copy()
            leads[np.searchsorted(positions, turns[:, 0])] = turns[:, 1]
        rows = self.db.rows(_BUCKETS_BETWEEN, attempt=self.attempt, start=start // BUCKET, end=(end - 1) // BUCKET)
        if later := np.unique(positions[end - start :] // BUCKET).tolist():
            rows += self.db.rows(_BUCKETS_AMONG, attempt=self.attempt, buckets=later)
        palette, tasks = {Facts("pending"): 0}, np.zeros(len(positions), np.intp)
        if rows:
            buckets, facts, masks = zip(*rows, strict=True)
            indexes = np.array([palette.setdefault(load_facts(each), len(palette)) for each in facts])
            bits = np.unpackbits(np.array(masks, "<i8").view(np.uint8), bitorder="little").reshape(-1, 64)
            row, bit = np.nonzero(bits)
            found = np.array(buckets)[row] * BUCKET + bit
            places = np.searchsorted(positions, found).clip(max=len(positions) - 1)
            is_wanted = positions[places] == found
            tasks[places[is_wanted]] = indexes[row[is_wanted]]
        return Excerpt(start, end, positions, leads, tasks, list(palette), self.watched_from)

    def _turns(self, start: int, end: int) -> Positions:
        """The position and the lead of each later turn that lies there, or whose thread begins there."""
        return np.array(self.db.rows(_TURNS_BETWEEN, attempt=self.attempt, start=start, end=end - 1), np.intp)
