"""Evidence in the store: handing out positions, joining the turns of threads, and reading a tape."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from comparators.evidence.counters import BUCKET, READ_SLOTS
from comparators.evidence.evidence import Evidence, Summary, unread_stretches
from comparators.evidence.observations import STRETCH, Excerpt, Positions, Watch
from comparators.evidence.summaries import load_summaries
from comparators.facts import Facts, load_facts
from shadow.store.bulk import insert
from shadow.store.sql import Connection


class Day(NamedTuple):
    """The tasks of a tape that were first judged on one day."""

    day: int
    tasks: int
    last_position: int


def start_tape(db: Connection, attempt: int) -> None:
    db.run("INSERT INTO tapes (attempt, size, heard_at) VALUES (?, 0, 0)", attempt)


def extend_tape(db: Connection, attempt: int, tasks: int) -> int:
    """Reserve positions for some tasks, and give the first."""
    size: int = db.value("UPDATE tapes SET size = size + ? WHERE attempt = ? RETURNING size", tasks, attempt)
    return size - tasks


def join_turns(db: Connection, rollout: int, threads: list[str]) -> None:
    """On each tape, tie the tasks of these threads to the first of their thread. Call it before they are counted."""
    members = "SELECT id, thread FROM tasks INDEXED BY tasks_by_thread WHERE rollout = ? AND thread IN ?"
    thread_of: dict[str, str] = dict(db.rows(members, rollout, threads))
    if len(thread_of) <= len(threads):
        return
    stamps = (
        "SELECT task_id, attempt, position, pool, pool_position FROM comparisons WHERE rollout = ? AND task_id IN ?"
    )
    places = [
        (tape, position, thread_of[id])
        for id, *stamp in db.rows(stamps, rollout, list(thread_of))
        for tape, position in (stamp[:2], stamp[2:])
        if tape is not None
    ]
    leads: dict[tuple[int, str], int] = {}
    turns = [(tape, position, leads.setdefault((tape, thread), position)) for tape, position, thread in sorted(places)]
    insert(db, "turns", "attempt, position, lead", [each for each in turns if each[1] != each[2]])


def load_days(db: Connection, attempts: list[int]) -> defaultdict[int, list[Day]]:
    """By attempt, from the oldest."""
    days = defaultdict[int, list[Day]](list)
    sql = "SELECT attempt, day, tasks, last_position FROM tape_days WHERE attempt IN ? ORDER BY attempt, day"
    for attempt, *day in db.rows(sql, attempts) if attempts else ():
        days[attempt].append(Day(*day))
    return days


def load_evidence(db: Connection, attempt: int, watches: Sequence[Watch], stale: Sequence[Day] = ()) -> Evidence:
    """The whole tape, or what follows the last task of the `stale` days."""
    sql = """SELECT size, heard_at, watched_from, (SELECT max(tasks) FROM subjects WHERE attempt = tapes.attempt),
                    (SELECT max(tasks) FROM subjects WHERE attempt = tapes.attempt AND slot >= ?),
                    (SELECT max(position) FROM turns WHERE attempt = tapes.attempt) FROM tapes WHERE attempt = ?"""
    [(size, heard_at, watched_from, top_subject, top_read, last_turn)] = db.rows(sql, READ_SLOTS, attempt)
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
        sql = "SELECT bucket, facts, positions FROM buckets WHERE attempt = ? AND positions > 0 AND bucket"
        rows = self.db.rows(f"{sql} BETWEEN ? AND ?", self.attempt, start // BUCKET, (end - 1) // BUCKET)
        if later := np.unique(positions[end - start :] // BUCKET).tolist():
            rows += self.db.rows(f"{sql} IN ?", self.attempt, later)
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
        sql = """SELECT position, lead FROM turns WHERE attempt = ? AND position >= ? AND position < ?
                 UNION SELECT position, lead FROM turns INDEXED BY turns_by_lead
                 WHERE attempt = ? AND lead >= ? AND lead < ?"""
        return np.array(self.db.rows(sql, *(self.attempt, start, end) * 2), np.intp)
