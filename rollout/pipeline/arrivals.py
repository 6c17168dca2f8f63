"""Storing a batch, and what follows from its records whether or not their tasks have come."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from rapidfuzz import fuzz

from consumers.batches import Batch, Rejection
from consumers.dead_letters import record_intake
from consumers.traces.spool import add_spans
from rollout.grants.gaps import doubt_resent
from rollout.grants.grants import decisions_of, grants_of, look_again, owners_of
from rollout.grants.incidents import heed_veto, raise_veto
from rollout.grants.obstacles import CLOCKS_DIFFER, Doubt, decision_key, note_doubts
from rollout.grants.once_per import remember_rejected, remember_ungranted
from rollout.grants.receipts import heed_receipts
from rollout.ladder.versions import add_version, learn_model, version_for_model
from rollout.pipeline.erasure import erase_arrivals
from rollout.policy.admission import content_of, is_another_task
from rollout.policy.routing import segment_for
from rollout.policy.vetoes import Proposal, could_be_vetoed, meant_tool, vetoes_without_a_task
from rollout.state.signal_stream import hear_signals
from rollout.state.state import label_for
from rollout.state.transaction import Transaction, View
from shadow import limits
from shadow.json_values import dump_json
from shadow.records import Decision, Kind, Outcome, Receipt, Review, Signal, Task
from shadow.store.records import TaskRecords, Timed, Writer, known_tasks, load_tasks, match_waiting
from shadow.store.silence import record_beats
from shadow.store.threads import link_threads, load_members, threads_of
from shadow.telemetry.task_traces import begin_traces
from shadow.times import DAY
from shadow.wording import folded

#: A task dated further ahead counts from its arrival, or its window would never close and it would stay pending.
_FURTHEST_AHEAD = 30 * DAY
_UNREAD = {"outcomes": Doubt.UNREAD_OUTCOME, "reviews": Doubt.UNREAD_REVIEW, "receipts": Doubt.UNREAD_RECEIPT}


class Stored(NamedTuple):
    batch: Batch
    #: The tasks that had not come before, each with its segment.
    new_tasks: list[tuple[Task, int]]
    #: Silent tasks, outside the batch, that it may have news for.
    woken: list[str]
    #: New tasks that nothing else is stored for. They need not be loaded back.
    at_hand: dict[str, TaskRecords]


def store(tx: Transaction, batch: Batch) -> Stored:
    """Write the records and the rejections, and act on vetoes and receipts. Nothing is compared yet."""
    db, state, writer, screened = tx.db, tx.state, tx.writer, screen(tx, batch)
    timed: defaultdict[type, list[Any]] = defaultdict(list)
    for entry in screened.records:
        timed[type(entry[0])].append(entry)
    segment_of = cache(lambda *tags: tx.segment_id(segment_for(state.contract, state.segment_ids, *tags)))
    new_tasks = [] if tx.replay else [(task, segment_of(task.language, task.cohort)) for task in _new_tasks(tx, batch)]
    new: dict[Kind, int] = {
        "tasks": writer.tasks(timed[Task], segment_of),
        "decisions": writer.decisions(timed[Decision]),
        "outcomes": writer.outcomes(timed[Outcome]),
        "reviews": writer.reviews(timed[Review]),
        "signals": writer.signals(timed[Signal]),
        "receipts": writer.receipts(timed[Receipt]),
    }
    record_intake(writer, new, screened.rejections)
    if batch.spans:
        add_spans(db, state.id, batch.spans, tx.now, state.contract.traces)
    if state.has_erased and screened:
        erase_arrivals(writer, screened)
    _heed(tx, screened, writer)
    if state.rules.signal_windows:
        hear_signals(writer, state.rules, screened)
    if batch.origins:
        begin_traces(
            db, state.id, {task.id: batch.origins[task.id] for task, _ in new_tasks if task.id in batch.origins}
        )
    woken = _note_beats(tx, timed[Outcome]) if state.rules.outcomes.on_silence == "did_nothing" else []
    return Stored(batch, new_tasks, woken, _at_hand(tx, screened, writer, [task for task, _ in new_tasks]))


def link(tx: Transaction, stored: Stored) -> set[str]:
    """Match the replies on the batch's threads with their tasks. Gives all tasks that the batch may have changed."""
    records = [record for record, _ in stored.batch.records]
    answered = [each.task_id for each in records if isinstance(each, (Outcome, Receipt)) and each.task_id]
    threads = {each.thread for each in records if isinstance(each, (Task, Outcome, Signal)) and each.thread}
    if answered:
        threads |= threads_of(tx.db, tx.state.id, answered)
    relinked = link_threads(tx.db, tx.state.id, list(threads)) if threads else set()
    _revoke_outdated(tx, answered, list(threads))
    named = {record.task_id for record in records if not isinstance(record, Task) and record.task_id}
    return named.union((task.id for task, _ in stored.new_tasks), stored.woken, relinked)


def screen(tx: Transaction, batch: Batch) -> Batch:
    """The batch as it is stored: each decision and review under its version, and what would mislead rejected."""
    screened, writer = replace(batch, records=[], rejections=list(batch.rejections)), tx.writer
    # History is taken as it is labelled: which model counts as the first would depend on the order of the rows.
    watches_models = not tx.replay
    stated = watches_models and tx.state.states_another_model
    soon = tx.now + CLOCKS_DIFFER
    receipts = [record for record, _ in batch.records if type(record) is Receipt]
    misaddressed = _misaddressed(tx, receipts) if receipts else {}
    for entry in batch.records:
        record, rejection = entry[0], None
        if isinstance(record, Decision):
            if watches_models and (record.model or stated):
                entry = (record := replace(record, version=_under_its_model(tx, record)), entry[1])
            if record.version:
                rejection = _past_the_limit(tx, "decisions", record, record.version)
        elif isinstance(record, Task):
            if (record.at or 0) > soon and not tx.replay:
                entry = (_from_the_future(tx, record), entry[1])
        elif isinstance(record, Outcome):
            if record.own and not record.task_id:
                entry = (_with_its_task(tx, record, writer.time_of(record.at, entry[1])), entry[1])
            elif record.actions and not record.own:
                remember_ungranted(tx, record.actions, writer.time_of(record.at, entry[1]))
                rejection = _misspelt_tool(tx, record)
        elif isinstance(record, Review) and record.version:
            entry = (replace(record, version=(label := _meant_version(tx, record.version))), entry[1])
            rejection = _past_the_limit(tx, "reviews", record, label)
        elif misaddressed:
            rejection = misaddressed.get(id(record))
        if rejection:
            screened.rejections.append(rejection)
        else:
            screened.records.append(entry)
    if batch.rejections:
        remember_rejected(tx, batch.rejections)
    return screened


def _new_tasks(tx: Transaction, batch: Batch) -> list[Task]:
    tasks: dict[str, Task] = {}
    for record, _ in batch.records:
        if isinstance(record, Task):
            tasks.setdefault(record.id, record)
    known = known_tasks(tx.db, tx.state.id, list(tasks))
    return [task for task in tasks.values() if task.id not in known]


def _at_hand(tx: Transaction, batch: Batch, writer: Writer, new: list[Task]) -> dict[str, TaskRecords]:
    """A task on a thread may yet be matched with replies, and after an erasure any may have lost its text."""
    awaited = match_waiting(tx.db, tx.state.id, [task.id for task in new])
    if not new or tx.state.has_erased:
        return {}
    with_more = {record.task_id for record, _ in batch.records if not isinstance(record, (Task, Decision))}
    return writer.just_written({task.id for task in new if not task.thread} - awaited - with_more)


def _note_beats(tx: Transaction, outcomes: Sequence[Timed[Outcome]]) -> list[str]:
    # A time in the future must not pass for outcomes that flow until then.
    writer, latest = tx.writer, math.inf if tx.replay else tx.now
    beats = [min(writer.time_of(outcome.at, time), latest) for outcome, time in outcomes if not outcome.own]
    return record_beats(tx.db, tx.state.id, beats, tx.state.rules.window)


def _heed(tx: Transaction, batch: Batch, writer: Writer) -> None:
    if tx.state.gaps:
        doubt_resent(tx, batch)
    receipts = []
    for record, _ in batch.records:
        if isinstance(record, Receipt):
            receipts.append(record)
        elif isinstance(record, Review) and record.veto:
            heed_veto(tx, record, record.veto)
    if receipts:
        heed_receipts(tx, receipts)
    if writer.differing_tasks:
        _heed_task_copies(tx, writer.differing_tasks)
    if writer.differing_decisions:
        _heed_decision_copies(tx, writer.differing_decisions)
    if doubts := _doubts_from(tx, batch):
        note_doubts(tx, doubts)
        about = [id for id, _ in doubts]
        _revoke_outdated(tx, about, about)


def _doubts_from(tx: Transaction, batch: Batch) -> list[tuple[str, Doubt]]:
    """Whatever is wrong with it, an outcome shows that a person is at work, and a review may have been a veto."""
    doubts = []
    for each in batch.rejections:
        if each.task_id and each.kind in _UNREAD:
            doubts.append((each.task_id, _UNREAD[each.kind]))
        if each.thread and each.kind in ("outcomes", "tasks"):
            doubts.append((each.thread, Doubt.UNREAD_MESSAGE))
    if not tx.replay:  # An outcome with a mistyped `task_id` still says so of its thread.
        replies = (each for each, _ in batch.records if type(each) is Outcome and each.thread and not each.own)
        threads = {each.task_id: each.thread or "" for each in replies if each.task_id}
        known = known_tasks(tx.db, tx.state.id, list(threads))
        doubts += [(thread, Doubt.UNREAD_MESSAGE) for id, thread in threads.items() if id not in known]
    return doubts


def _revoke_outdated(tx: Transaction, ids: list[str], threads: list[str]) -> None:
    """A newer task, or any sign of a person, revokes a grant that has not been used."""
    members = load_members(tx.db, tx.state.id, threads).values() if threads else ()
    if touched := list({*ids, *(member.id for thread in members for member in thread)}):
        look_again(tx, touched)


def _from_the_future(tx: Transaction, task: Task) -> Task:
    is_far = (task.at or 0) > tx.now + _FURTHEST_AHEAD
    if is_far or task.thread:
        note_doubts(tx, [(task.id, Doubt.DATED_AHEAD if is_far else Doubt.CAME_EARLY)])
    return replace(task, at=None) if is_far else task


def _under_its_model(tx: Transaction, decision: Decision) -> str:
    label = decision.version or tx.state.contract.agent.version
    if _takes_version(tx, label) and not (version := tx.state.versions[label]).family:
        if version.model is None and decision.model:
            learn_model(tx, version, decision.model)
        elif decision.model not in (None, version.model):
            version_for_model(tx, version, decision.model or "")
    return label_for(tx.state, decision)


def _takes_version(tx: Transaction, label: str) -> bool:
    versions = tx.state.versions
    if label not in versions and len(versions) < limits.VERSIONS:
        add_version(tx, label)
    return label in versions


def _past_the_limit(tx: Transaction, kind: Kind, record: Decision | Review, label: str) -> Rejection | None:
    if _takes_version(tx, label):
        return None
    cause = f"the rollout has reached the limit of {limits.VERSIONS:,} versions"
    return Rejection(kind, record.task_id, cause, dump_json(record).encode(), task_id=record.task_id)


def _misspelt_tool(view: View, outcome: Outcome) -> Rejection | None:
    """Taken for another tool, a person's `Refund` would count against an agent that made the same refund."""
    tools = view.state.contract.tools
    for action in outcome.actions or ():
        if (meant := meant_tool(action.tool, tools)) not in (None, action.tool):
            cause = f'unknown tool "{action.tool}"; did you mean "{meant}"? If it is another, list it under `tools`'
            place, payload = outcome.task_id or outcome.thread or "", dump_json(outcome).encode()
            return Rejection("outcomes", place, cause, payload, task_id=outcome.task_id, thread=outcome.thread)
    return None


def _misaddressed(view: View, receipts: Sequence[Receipt]) -> dict[int, Rejection]:
    """By `id()`, the receipts that name a real grant and not its task. Stored, they would show an unauthorised act."""
    grants = owners_of(view.db, [each.grant for each in receipts if each.grant])
    rejections = {}
    for receipt in (each for each in receipts if each.grant in grants):
        task_id: str | None
        task_id, name = grants[receipt.grant or ""]
        if name != view.state.contract.name:
            # Which one, and for what task, is not for this rollout's team to see.
            cause, task_id = "its grant is of another rollout; send the receipt there", None
        elif task_id != receipt.task_id:
            cause = f'task_id is "{receipt.task_id}", but its grant is for task "{task_id}"'
        else:
            continue
        payload = dump_json(receipt).encode()
        rejections[id(receipt)] = Rejection("receipts", receipt.task_id, cause, payload, task_id=task_id)
    return rejections


def _with_its_task(tx: Transaction, echo: Outcome, at: float) -> Outcome:
    """An echo is of a grant that was redeemed before it, and not of whichever task came last on its thread."""
    ids = [each.id for each in load_members(tx.db, tx.state.id, [echo.thread or ""])[echo.thread or ""]]
    grants = grants_of(tx, ids) if len(ids) > 1 else []
    if not (
        used := [each for each in grants if each.state == "redeemed" and (each.ended_at or 0) <= at + CLOCKS_DIFFER]
    ):
        return echo
    texts = {id: decision.text or "" for id, decision in decisions_of(tx, used).items()}
    likest = max(used, key=lambda each: (fuzz.ratio(texts[each.task_id], echo.text or ""), each.ended_at))
    tx.unsettled.add(likest.task_id)
    return replace(echo, task_id=likest.task_id)


def _meant_version(view: View, label: str) -> str:
    """The label itself, unless it is new and differs from one known version only as `V1` does from `v1`."""
    if label in view.state.versions:
        return label
    alike = [each for each in view.state.versions if folded(each) == folded(label)]
    return alike[0] if len(alike) == 1 else label


def _heed_task_copies(tx: Transaction, copies: list[tuple[Task, Task]]) -> None:
    """Nobody can say which copy a decision is about, so none is granted from now on. An earlier grant stands."""
    ids = {stored.id for stored, copy in copies if is_another_task(stored, copy)}
    ids -= {grant.task_id for grant in grants_of(tx, list(ids))}
    note_doubts(tx, [(id, Doubt.OTHER_TASK) for id in ids])


def _heed_decision_copies(tx: Transaction, copies: list[tuple[Decision, Decision]]) -> None:
    """An attempt counts, also the second."""
    state = tx.state
    tasks = {task.id: task for task in load_tasks(tx.db, state.id, [copy.task_id for _, copy in copies])}
    for stored, copy in copies:
        task = tasks.get(copy.task_id)
        proposal = Proposal(state.contract, task or Task(copy.task_id), copy, state.subject_key)
        for veto in proposal.inspection.vetoes if task else vetoes_without_a_task(proposal):
            raise_veto(tx, copy.version or state.contract.agent.version, copy.task_id, veto, copy.at)
        if not task and could_be_vetoed(state.contract, copy) and content_of(copy) != content_of(stored):
            note_doubts(tx, [(decision_key(copy.task_id, copy.version), Doubt.OTHER_DECISION)])
