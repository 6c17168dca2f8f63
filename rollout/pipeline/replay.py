"""Replay: store whole files, order their tasks by time, and compare each task once."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, case, exists, func, literal, select

from comparators.evidence.counters import (
    Comparison,
    CounterChanges,
    add_comparisons,
    add_comparisons_from,
    set_min_confidence,
)
from comparators.evidence.tapes import extend_tape, join_turns
from comparators.tables import COMPARISONS, TAPES, TOTALS
from consumers.batches import Batch
from rollout.contract.loader import ContractFile
from rollout.ladder.assessment import assess
from rollout.ladder.attempts import begin_attempt
from rollout.ladder.controller import summarise
from rollout.ladder.revisions import is_revised, revise
from rollout.pipeline.arrivals import store
from rollout.pipeline.assignment import contender
from rollout.pipeline.cases import compare, load_cases, veto
from rollout.pipeline.ingest import PAGE
from rollout.pipeline.replay_dates import Dates, Misdated
from rollout.policy.routing import LOTS
from rollout.state.ladders import count_replay
from rollout.state.signal_stream import note_covered
from rollout.state.state import TRIAL, called_agent, settings_of
from rollout.state.tables import ATTEMPTS, GRANTS, VersionRow
from rollout.state.transaction import Transaction
from shadow.errors import Refused
from shadow.records import RECORD_TYPES, Decision, Outcome, Review, Signal, Task
from shadow.store.calls import owe_calls
from shadow.store.records import TABLES, all_tasks, find_unmatched, load_tasks, redate
from shadow.store.silence import forget_beats
from shadow.store.sql import among, in_pages, indexed_by, rows_of
from shadow.store.tables import ROLLOUTS, TASKS
from shadow.store.threads import all_threads, link_threads
from shadow.times import DAY


class Replayed(NamedTuple):
    #: The time judged as of.
    as_of: float
    #: When the history begins.
    since: float
    misdated: list[Misdated]


def replay_history(
    tx: Transaction, file: ContractFile, batches: Iterable[Batch], on_compared: Callable[[int], object]
) -> Replayed:
    """Store history and compare it. All is one transaction, so a file that turns out bad leaves nothing behind."""
    state = tx.state
    if is_revised(tx, file) and any(state.rung(attempt.stage) for attempt in state.attempts.values()):
        raise Refused(
            f"{state.contract.name} has left its first stage under another contract, and a replay moves nothing;"
            " replay into another database, or serve this contract first"
        )
    revise(tx, file)
    tx, deciding = replace(tx, replay=count_replay(tx)), set[str]()
    as_of, since, _ = replayed = _store(tx, batches, deciding)

    tx = replace(tx, now=as_of)
    listed = {version.label for version in state.active if version.role != "former"}
    versions = [state.versions[label] for label in sorted(listed | deciding)]
    for version in versions:
        _assign(tx, version, since)
    tx.db.analyse(COMPARISONS, *TABLES.values())
    for threads in all_threads(tx.db, state.id, PAGE):
        link_threads(tx.db, state.id, threads)
        join_turns(tx.db, state.id, threads)
    find_unmatched(tx.db, state.id)
    called = [agent for version in versions if version.label in listed and (agent := called_agent(version))]
    changes = CounterChanges(state.id, as_of)
    for ids in all_tasks(tx.db, state.id, PAGE):
        # As in `ingest`, but history admits nothing, and its counters are written once for many pages.
        cases = load_cases(tx, ids)
        veto(tx, cases)
        compare(tx, cases, changes)
        if changes.is_full:
            changes.count(tx.db)
        for agent in called:
            owed = [id for id, each in cases.tasks.items() if each.replay == tx.replay and agent.samples(id)]
            owe_calls(tx.db, state.id, agent.version, owed, 0)
        on_compared(len(ids))
    changes.count(tx.db)
    for version in versions:
        summarise(tx, assess(tx, version))
    return replayed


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
    past = db.count(TASKS, rows_of(TASKS, rollout) & (TASKS.c.at <= tx.now))
    period = dates.period(tx.now, tx.state.contract.stale_after, past, rows_of_a_task)
    misdated = list(dates.misdated(db, rollout, period))
    # A window that has closed stays closed.
    clock: float = db.value(select(ROLLOUTS.c.clock).filter_by(id=rollout))
    stands_still = (not has_news or period.until < math.inf) and tx.state.version().entry is None
    newest = period.newest or (stands_still and clock) or tx.now
    if period.until < math.inf:
        # A late row may be true, and keeps its date. One from the future cannot be, and counts as undated.
        future = max(period.until, tx.now + DAY)
        _date(tx, (Task, Decision, Outcome, Review), lambda at: at >= future, newest)
        forget_beats(db, rollout, future)
    if period.newest is not None or Signal in untimed:
        _date(tx, untimed - {Review}, lambda at: at == tx.now, newest)
    as_of = max(newest, clock)
    tx.set_clock(min(as_of, tx.now))
    if has_signals:
        _hear(tx, as_of)
    return Replayed(as_of, period.since, misdated)


def _date(tx: Transaction, types: Collection[type], is_misdated: Callable[[Any], Any], newest: float) -> None:
    # On a draft stage, a decision with the newest time would seem to have come after the person's answer. A signal
    # would seem to have come too late to count.
    with_its_task = (Signal, Decision) if tx.state.rules.starts_with_drafts else (Signal,)
    for kind, table in TABLES.items():
        if (record_type := RECORD_TYPES[kind]) not in types:
            continue
        times, same_rollout = [], TASKS.c.rollout == table.c.rollout
        if record_type is Signal:  # One that names only its thread belongs to the newest task there.
            on_its_thread = select(func.max(TASKS.c.at)).where(same_rollout, TASKS.c.thread == table.c.thread)
            times.append(indexed_by(on_its_thread, TASKS, "tasks_by_thread").scalar_subquery())
        if record_type in with_its_task:
            times.append(select(TASKS.c.at).where(same_rollout, TASKS.c.id == table.c.task_id).scalar_subquery())
        redate(tx.db, tx.state.id, table, is_misdated(table.c.at), func.coalesce(*times, newest) if times else newest)


def _hear(tx: Transaction, as_of: float) -> None:
    """A file of signals covers the tasks that it came with, or else all history. It vouches for no live task."""
    first = select(func.min(TASKS.c.at)).where(rows_of(TASKS, tx.state.id))
    for replay in (tx.replay, 1):
        if (since := tx.db.value(first.where(TASKS.c.replay >= replay))) is not None:
            live_since = tx.db.value(select(func.min(GRANTS.c.at)).where(rows_of(GRANTS, tx.state.id)))
            if since < (until := min(as_of, live_since or as_of)):
                note_covered(tx.db, tx.state.id, since, until)
            return


def _assign(tx: Transaction, version: VersionRow, since: float) -> None:
    """History is evidence for the first rung only. Exports come sorted by anything, so time gives the order."""
    state, db, task, label = tx.state, tx.db, TASKS.c, version.label
    unassigned = rows_of(TASKS, state.id, replay=tx.replay)
    if (settings := settings_of(state, version)) and settings.sample < 1:
        unassigned &= task.lot <= settings.last_lot
    if state.contract.selects or db.exists(TOTALS, rows_of(TOTALS, state.id, version=label)):
        its_own = (COMPARISONS.c.rollout == task.rollout) & (COMPARISONS.c.task_id == task.id)
        unassigned &= ~exists().where(its_own, COMPARISONS.c.version == label)
    # One misdated task must not pass for a segment that has stood on its stage for years.
    began = func.min(case((task.at >= max(0, since), task.at)))
    attempts, pools = [], []
    segments = db.rows(select(task.segment, func.count(), began).where(unassigned).group_by(task.segment))
    thresholds, left_out = _select(tx, version, unassigned) if state.contract.selects else ({}, Counter[int]())
    for segment, tasks, earliest in segments:
        tasks -= left_out[segment]
        attempt = state.attempts.get((label, segment))
        if attempt is None and version.role != "former":
            attempt = begin_attempt(tx, label, segment, 0, began_at=tx.now if earliest is None else earliest)
        if attempt and state.rung(attempt.stage) == 0:
            attempts.append(attempt.id)
            extend_tape(db, attempt.id, tasks)
            # A trial is judged on the drafts that it shows, and history has none.
            if attempt.pooled_in and state.pools[attempt.pooled_in].pool != TRIAL:
                pools.append(attempt.pooled_in)
                extend_tape(db, attempt.pooled_in, tasks)
    shared = TAPES.alias()
    ends = (
        select(
            *ATTEMPTS.c["id", "segment"], TAPES.c.size, shared.c.attempt.label("pool"), shared.c.size.label("pool_size")
        )
        .join_from(ATTEMPTS, TAPES, TAPES.c.attempt == ATTEMPTS.c.id)
        .outerjoin(shared, (shared.c.attempt == ATTEMPTS.c.pooled_in) & among(shared.c.attempt, pools))
        .where(among(ATTEMPTS.c.id, attempts))
        .subquery()
    )

    def position(end: ColumnElement[int], tape: ColumnElement[int]) -> ColumnElement[int]:
        """The tapes have been extended, so the newest task is the last on its tape."""
        return end - func.row_number().over(partition_by=tape, order_by=(task.at.desc(), task.lot.desc()))

    first = state.contract.stages[0]
    lots = first.read_percent / 100 * LOTS if state.contract.draws_a_sample(first) else 0
    columns: dict[str, ColumnElement[Any]] = {
        "task_id": task.id,
        "version": literal(label),
        "attempt": ends.c.id,
        "position": position(ends.c.size, task.segment),
        "mode": literal("shadow"),
        "drawn": case((func.abs(task.lot % LOTS) < literal(lots), True)),
    }
    if pools:  # It takes a second sort of all tasks.
        columns |= {"pool": ends.c.pool, "pool_position": position(ends.c.pool_size, ends.c.pool)}
    query = select(task.rollout, *(column.label(name) for name, column in columns.items()))
    query = query.outerjoin_from(TASKS, ends, ends.c.segment == task.segment)
    add_comparisons_from(db, query.where(unassigned).order_by(task.id))
    for threshold, ids in thresholds.items():
        set_min_confidence(db, state.id, label, ids, threshold)


def _select(
    tx: Transaction, version: VersionRow, unassigned: ColumnElement[bool]
) -> tuple[dict[float, list[str]], Counter[int]]:
    """Assign what the first stage leaves out, and count that by segment. Gives the other tasks by their thresholds."""
    me = contender(tx.state, version, 0)
    segments: dict[str, int] = dict(tx.db.rows(select(*TASKS.c["id", "segment"]).where(unassigned)))
    by_threshold: defaultdict[float | None, list[str]] = defaultdict(list)
    for page in in_pages(list(segments), PAGE):
        for task in load_tasks(tx.db, tx.state.id, page):
            by_threshold[me.threshold_for(task)].append(task.id)
    outside = by_threshold[None]
    add_comparisons(tx.db, tx.state.id, [Comparison(id, version.label, aside=True, outside=True) for id in outside])
    return {each: ids for each, ids in by_threshold.items() if each}, Counter(segments[id] for id in outside)
