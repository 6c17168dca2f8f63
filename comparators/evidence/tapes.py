"""Tapes in the store: handing out positions, joining the turns of threads, and reading a tape as evidence.

A tape's summaries form a tree: one for each stretch, one for each four of those, and so on. A change to an old task,
such as a reading, takes out only the few summaries above it, and a look makes do with the ones beside those.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import BigInteger, ColumnElement, bindparam, func, select

from comparators.evidence.evidence import (
    STRETCH,
    Account,
    Evidence,
    EvidenceGap,
    Excerpt,
    Positions,
    Summary,
    Watch,
    unread_stretches,
)
from comparators.facts import Facts, dump_facts, load_facts
from comparators.statistics.sequential import Alarm, Effect
from comparators.tables import BUCKETS, COMPARISONS, SUBJECTS, SUMMARIES, TAPE_DAYS, TAPES, TURNS
from shadow.store.sql import Connection, Prepared, among, indexed_by, overwrite, rows_of
from shadow.store.tables import TASKS
from shadow.store.threads import on_threads

_BRANCHES, _LEVELS = 4, 8
_THESE = (SUMMARIES.c.attempt == bindparam("attempt")) & among(SUMMARIES.c.node, bindparam("nodes"))
_LOAD = Prepared(select(*SUMMARIES.c["node", "summary"]).where(_THESE))
_FORGET = Prepared(SUMMARIES.delete().where(_THESE))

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


class Node(NamedTuple):
    """The place of a summary: it spans `_BRANCHES ** level` stretches, and is the `number`th of that length."""

    level: int
    number: int

    @classmethod
    def of(cls, summary: Summary) -> "Node":
        span = summary.end - summary.start
        return cls(next(each for each in range(_LEVELS) if cls(each, 0).end == span), summary.start // span)

    @property
    def id(self) -> int:
        return self.number * _LEVELS + self.level

    @property
    def start(self) -> int:
        return int(self.number * STRETCH * _BRANCHES**self.level)

    @property
    def end(self) -> int:
        return Node(self.level, self.number + 1).start

    @property
    def children(self) -> list["Node"]:
        return [Node(self.level - 1, self.number * _BRANCHES + each) for each in range(_BRANCHES) if self.level]


def load_summaries(db: Connection, attempt: int, start: int, size: int, watches: Sequence[Watch]) -> list[Summary]:
    """The longest that are stored from `start` on, in the tape's order. One that lacks a watch is of no use."""
    wanted, found = list(_longest(size)), {}
    while wanted:
        rows = db.rows(_LOAD, attempt=attempt, nodes=[node.id for node in wanted])
        stored = {id: json.loads(summary) for id, summary in rows}
        for node in wanted:
            is_whole = node.id in stored and node.start >= start
            if is_whole and all(watch.key in stored[node.id]["accounts"] for watch in watches):
                found[node] = _load(node, stored[node.id])
        wanted = [child for node in wanted if node not in found for child in node.children if child.end > start]
    return sorted(found.values(), key=lambda summary: summary.start)


def new_summaries(evidence: Evidence, watches: Sequence[Watch]) -> Iterator[Summary]:
    """Those that the evidence allows, and that are not stored yet."""
    known = {Node.of(part): part for part in evidence.parts if isinstance(part, Summary)}
    for part in evidence.parts:
        if isinstance(part, Excerpt) and (whole := range(part.start // STRETCH, part.end // STRETCH)):
            pending = set().union(*(part.pending_stretches(watch) for watch in watches))
            for number in (each for each in whole if each not in pending):
                known[Node(0, number)] = Summary.of(part.stretch(number), watches)
                yield known[Node(0, number)]
    for level in range(1, _LEVELS):
        for parent in {Node(level, node.number // _BRANCHES) for node in known if node.level == level - 1}:
            if all(child in known for child in parent.children):
                known[parent] = reduce(lambda one, other: one.then(other, watches), (known[c] for c in parent.children))
                yield known[parent]


def save_summaries(db: Connection, attempt: int, evidence: Evidence, watches: Sequence[Watch]) -> None:
    """Spare later looks the tasks that wait for no outcome. Call it with the rollout locked."""
    rows = [(attempt, Node.of(each).id, _dump(each)) for each in new_summaries(evidence, watches)]
    db.insert(SUMMARIES, "attempt, node, summary", rows, overwrite)


def forget_summaries(db: Connection, attempt: int, positions: Iterable[int]) -> None:
    """Delete those that span any of the positions."""
    stretches = {position // STRETCH for position in positions}
    nodes = {Node(level, stretch // _BRANCHES**level).id for stretch in stretches for level in range(_LEVELS)}
    db.run(_FORGET, attempt=attempt, nodes=sorted(nodes))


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


def _longest(size: int) -> Iterator[Node]:
    """The fewest nodes that span a tape's whole stretches."""
    start = 0
    for level in reversed(range(_LEVELS)):
        while (node := Node(level, start // Node(level, 0).end)).end <= size:
            yield node
            start = node.end


def _dump(summary: Summary) -> str:
    facts = {dump_facts(each): tasks for each, tasks in summary.tasks.items()}
    return json.dumps({"facts": facts, "accounts": summary.accounts}, default=np.ndarray.tolist)


def _load(node: Node, stored: dict[str, Any]) -> Summary:
    facts = Counter({load_facts(each): tasks for each, tasks in stored["facts"].items()})
    accounts = {key: _load_account(*account) for key, account in stored["accounts"].items()}
    return Summary(node.start, node.end, facts, accounts)


def _load_account(tally: Any, alarm: Any, gaps: Any) -> Account:
    oldest = [EvidenceGap(stretch, np.array(before), can_be_read) for stretch, before, can_be_read in gaps]
    return Account(np.array(tally), alarm and _load_alarm(*alarm), oldest)


def _load_alarm(end: Any, settled: Any, peak: Any, starts_in_outage: bool, ends_in_outage: bool) -> Alarm:
    return Alarm(Effect(*end), settled and Effect(*settled), Effect(*peak), starts_in_outage, ends_in_outage)
