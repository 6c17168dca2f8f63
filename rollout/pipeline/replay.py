"""Replay: store whole files, order their tasks by time, and compare each task once."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from comparators.evidence.counters import CounterChanges
from comparators.evidence.tapes import extend_tape, join_turns
from consumers.batches import Batch
from rollout.contract.loader import ContractFile
from rollout.ladder.assessment import assess
from rollout.ladder.attempts import begin_attempt
from rollout.ladder.controller import summarise
from rollout.ladder.revisions import is_revised, revise
from rollout.pipeline.arrivals import store
from rollout.pipeline.ingest import PAGE, settle
from rollout.pipeline.replay_dates import Dates, Misdated
from rollout.policy.routing import LOTS
from rollout.state.signal_stream import note_heard
from rollout.state.state import TRIAL, called_agent, settings_of
from rollout.state.tables import VersionRow
from rollout.state.transaction import Transaction
from shadow.errors import Refused
from shadow.records import RECORD_TYPES, Decision, Outcome, Review, Signal, Task
from shadow.store.bulk import IdRange, analyse
from shadow.store.calls import owe_calls
from shadow.store.records import any_stray_between, find_strays
from shadow.store.sql import Connection
from shadow.store.threads import all_threads, link_threads
from shadow.times import DAY

_STAMP = "SELECT 1 FROM comparisons c WHERE c.rollout = t.rollout AND c.task_id = t.id AND c.version = ?"
_ITS_TASKS_TIME = "coalesce((SELECT at FROM tasks t WHERE t.rollout = {0}.rollout AND t.id = {0}.task_id), ?)"
_ITS_THREADS_TIME = """(SELECT max(at) FROM tasks INDEXED BY tasks_by_thread
                        WHERE tasks.rollout = signals.rollout AND tasks.thread = signals.thread)"""


class Replayed(NamedTuple):
    #: The time judged as of.
    as_of: float
    #: When the history begins.
    since: float
    misdated: list[Misdated]


def replay_history(
    tx: Transaction, file: ContractFile, batches: Iterable[Batch], on_compared: Callable[[int], object]
) -> Replayed:
    """All in one transaction, so a file that turns out bad leaves nothing behind."""
    state = tx.state
    if is_revised(tx, file) and any(state.rung(attempt.stage) for attempt in state.attempts.values()):
        raise Refused(
            f"{state.contract.name} has left its first stage under another contract, and a replay moves nothing;"
            " replay into another database, or serve this contract first"
        )
    revise(tx, file)
    state.ladder.replays += 1
    tx.save(state.ladder)
    tx, deciding = replace(tx, replay=state.ladder.replays), set[str]()
    as_of, since, _ = replayed = _store(tx, batches, deciding)

    tx = replace(tx, now=as_of)
    listed = {version.label for version in state.active if version.role != "former"}
    versions = [state.versions[label] for label in sorted(listed | deciding)]
    for version in versions:
        _stamp(tx, version, since)
    analyse(tx.db, "comparisons", *RECORD_TYPES)
    for threads in all_threads(tx.db, state.id, PAGE):
        link_threads(tx.db, state.id, threads)
        join_turns(tx.db, state.id, threads)
    find_strays(tx.db, state.id)
    called = [agent for version in versions if version.label in listed and (agent := called_agent(version))]
    changes = CounterChanges(state.id, as_of)
    for ids in all_tasks(tx.db, state.id):
        tasks = settle(tx, ids, changes)
        if changes.is_full:
            changes.write_counters(tx.db)
        for agent in called:
            owed = [id for id, each in tasks.items() if each.replay == state.ladder.replays and agent.samples(id)]
            owe_calls(tx.db, state.id, agent.version, owed, 0)
        on_compared(len(ids))
    changes.write_counters(tx.db)
    for version in versions:
        summarise(tx, assess(tx, version))
    return replayed


def all_tasks(db: Connection, rollout: int) -> Iterator[list[str]]:
    """Their ids, by pages. A range with strays in it could hold any number of records, so that page is no run."""
    sql, after = "SELECT id FROM tasks WHERE rollout = ? AND id > ? ORDER BY id LIMIT ?", ""
    while ids := [id for (id,) in db.rows(sql, rollout, after, PAGE)]:
        yield ids if any_stray_between(db, rollout, ids[0], ids[-1]) else IdRange(ids)
        after = ids[-1]


def _store(tx: Transaction, batches: Iterable[Batch], deciding: set[str]) -> Replayed:
    """Store every batch, and give the records that have no time the newest one. A review keeps that of its arrival."""
    db, rollout = tx.db, tx.state.id
    dates = Dates()
    rows: Counter[type] = Counter()
    untimed: set[type] = set()
    for batch in batches:
        # A reading is about the past, whenever it was made. So it does not move the clock.
        records = [each for each, _ in batch.records if not (isinstance(each, Review) and each.is_only_a_reading)]
        rows.update(types := Counter(map(type, records)))
        if Signal in types:
            # Nor does a signal: one that came weeks after the last task would make all the evidence stale.
            untimed |= {Signal for each in records if type(each) is Signal and each.at is None}
            records = [each for each in records if type(each) is not Signal]
        dates.add(times := [at for record in records if (at := record.at) is not None])
        if len(times) < len(records):
            untimed |= {type(record) for record in records if record.at is None}
        store(tx, batch)
        if Decision in types:
            deciding |= {
                each.version for each in records if type(each) is Decision and each.version in tx.state.versions
            }
    has_signals, has_news = rows.pop(Signal, 0) > 0, bool(rows)
    rows_of_a_task = max(len(rows), math.ceil(rows.total() / rows[Task]) if rows[Task] else 1)
    past = db.value("SELECT count(*) FROM tasks WHERE rollout = ? AND at <= ?", rollout, tx.now)
    period = dates.period(tx.now, tx.state.contract.stale_after, past, rows_of_a_task)
    misdated = list(dates.misdated(db, rollout, period))
    # A window that has closed stays closed.
    clock: float = db.value("SELECT clock FROM rollouts WHERE id = ?", rollout)
    stands_still = (not has_news or period.until < math.inf) and tx.state.version().entry is None
    newest = period.newest or (stands_still and clock) or tx.now
    if period.until < math.inf:
        # A late row may be true, and keeps its date. One from the future cannot be, and counts as undated.
        future = max(period.until, tx.now + DAY)
        _date(tx, (Task, Decision, Outcome, Review), "at >= ?", future, newest)
        db.run("DELETE FROM beats WHERE rollout = ? AND at >= ?", rollout, future)
    if period.newest is not None or Signal in untimed:
        _date(tx, untimed - {Review}, "at = ?", tx.now, newest)
    as_of = max(newest, clock)
    db.run("UPDATE rollouts SET clock = ? WHERE id = ?", min(as_of, tx.now), rollout)
    if has_signals:
        _hear(tx, as_of)
    return Replayed(as_of, period.since, misdated)


def _date(tx: Transaction, types: Collection[type], condition: str, value: float, newest: float) -> None:
    # On a draft stage, a decision with the newest time would seem to have come after the person's answer. A signal
    # would seem to have come too late to count.
    with_its_task = (Signal, Decision) if tx.state.rules.starts_with_drafts else (Signal,)
    for table, record_type in RECORD_TYPES.items():
        if record_type in types:
            time = _ITS_TASKS_TIME.format(table) if record_type in with_its_task else "?"
            if record_type is Signal:  # One that names only its thread belongs to the newest task there.
                time = f"coalesce({_ITS_THREADS_TIME}, {time})"
            sql = f"UPDATE {table} SET at = {time} WHERE rollout = ? AND {condition}"
            tx.db.run(sql, newest, tx.state.id, value)


def _hear(tx: Transaction, as_of: float) -> None:
    """A file of signals covers the tasks that it came with, or else all history. It vouches for no live task."""
    first = "SELECT min(at) FROM tasks WHERE rollout = ? AND replay >= ?"
    for replay in (tx.state.ladder.replays, 1):
        if (since := tx.db.value(first, tx.state.id, replay)) is not None:
            live_since = tx.db.value("SELECT min(at) FROM grants WHERE rollout = ?", tx.state.id)
            if since < (until := min(as_of, live_since or as_of)):
                note_heard(tx.db, tx.state.id, since, until)
            return


def _stamp(tx: Transaction, version: VersionRow, since: float) -> None:
    """History is evidence for the first rung only. Exports come sorted by anything, so time gives the order."""
    state, db = tx.state, tx.db
    unstamped = "t.rollout = ? AND t.replay = ?"
    parameters: list[object] = [state.id, state.ladder.replays]
    if (settings := settings_of(state, version)) and settings.sample < 1:
        unstamped, parameters = f"{unstamped} AND t.lot <= ?", [*parameters, settings.last_lot]
    if db.value("SELECT 1 FROM totals WHERE rollout = ? AND version = ? LIMIT 1", state.id, version.label):
        unstamped, parameters = f"{unstamped} AND NOT EXISTS ({_STAMP})", [*parameters, version.label]
    # One misdated task must not pass for a segment that has stood on its stage for years.
    began = f"coalesce(min(CASE WHEN at >= {max(0, since)} THEN at END), {tx.now})"
    sizes = f"SELECT segment, count(*), {began} FROM tasks t WHERE {unstamped} GROUP BY segment"
    starts = []
    pooled: Counter[int] = Counter()
    pool_of: dict[int, int] = {}
    for segment, tasks, earliest in db.rows(sizes, *parameters):
        attempt = state.attempts.get((version.label, segment))
        if attempt is None and version.role != "former":
            attempt = begin_attempt(tx, version.label, segment, 0, began_at=earliest)
        if attempt and state.rung(attempt.stage) == 0:
            starts.append(f"({segment}, {attempt.id}, {extend_tape(db, attempt.id, tasks)})")
            # A trial is judged on the drafts that it shows, and history has none.
            if attempt.pooled_in and state.pools[attempt.pooled_in].pool != TRIAL:
                pool_of[segment] = attempt.pooled_in
                pooled[attempt.pooled_in] += tasks
    pool, pool_position = _pool_columns(pool_of, {id: extend_tape(db, id, tasks) for id, tasks in pooled.items()})
    first = state.contract.stages[0]
    lots = first.read_percent / 100 * LOTS if state.contract.draws_a_sample(first) else 0
    db.run(
        f"""INSERT INTO comparisons (rollout, task_id, version, attempt, position, mode, pool, pool_position, drawn)
            WITH starts (segment, attempt, start) AS (VALUES {", ".join(starts) or "(-1, 0, 0)"})
            SELECT t.rollout, t.id, CAST(? AS TEXT), starts.attempt,
                   starts.start - 1 + row_number() OVER (PARTITION BY t.segment ORDER BY t.at, t.lot), 'shadow',
                   {pool}, {pool_position}, CASE WHEN abs(t.lot % {LOTS}) < {lots:f} THEN TRUE END
            FROM tasks t LEFT JOIN starts ON starts.segment = t.segment WHERE {unstamped} ORDER BY t.id""",
        version.label,
        *parameters,
    )


def _pool_columns(pool_of: dict[int, int], starts: dict[int, int]) -> tuple[str, str]:
    """SQL for a task's pool and its position there. Without pools it spares a second sort of all tasks."""
    if not pool_of:
        return "NULL", "NULL"
    pool = f"CASE t.segment {' '.join(f'WHEN {segment} THEN {id}' for segment, id in pool_of.items())} END"
    start = f"CASE {pool} {' '.join(f'WHEN {id} THEN {start}' for id, start in starts.items())} END"
    return pool, f"{start} - 1 + row_number() OVER (PARTITION BY {pool} ORDER BY t.at, t.lot)"
