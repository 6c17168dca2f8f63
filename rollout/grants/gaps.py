"""Gaps, which are times lost to a restore or to Kafka's retention, and what they keep from going live."""

import logging
import secrets
from collections.abc import Iterator
from itertools import chain, pairwise

from sqlalchemy import func, select

from comparators.evidence.counters import compare_between
from consumers.batches import Batch
from consumers.tables import INTAKE, OFFSETS
from rollout.grants.grants import end_grants, grant_id_of, open_grants
from rollout.grants.obstacles import Doubt, load_doubts, note_doubts
from rollout.policy.admission import MOST_SKEW, Forgotten
from rollout.policy.guardrails import limits_repeats, once_rules
from rollout.state.actors import GREENROOM
from rollout.state.ladders import Stop, stop
from rollout.state.signal_stream import with_heard
from rollout.state.tables import AUDIT
from rollout.state.transaction import Transaction, View
from shadow.records import KINDS, Receipt, Task
from shadow.store.gaps import Gap, add_gap, waive_all, writes_lost_until
from shadow.store.sql import rows_of
from shadow.store.tables import TASKS
from shadow.times import format_time

log = logging.getLogger(__name__)

_FORGOTTEN = "Before you resume, repeat the halts, vetoes, rollbacks, erasures and token changes of that time."
#: A veto, or word that a live task went wrong, comes as one of these.
_MAY_STOP = frozenset({"reviews", "receipts"})
MAY_BE_DONE = "it may have been done already, in the time that the database has lost; look in the target system first"
_WAIVING = "`greenroom resume --force`, for each rollout that has a gap, ends that at your own risk."


def why_not_after_gap(view: View, task: Task) -> str | None:
    """Why a task from before a gap's end stays with a person."""
    gaps = [gap for gap in view.state.gaps if (task.at or 0) <= gap.ended and _bars_grants(gap)]
    if any(gap.is_restore for gap in gaps) or _is_resent(view, task.id):
        return MAY_BE_DONE
    return f"{_kinds(gaps[-1])} of its time were lost, and may have said that it is not the agent's" if gaps else None


def _bars_grants(gap: Gap) -> bool:
    return gap.is_restore or gap.kinds != {"signals"}


def forgotten(view: View) -> Forgotten:
    """What gaps have made unknown. The memory of `once_per` is shared, so a gap of any rollout leaves a hole in it."""
    spending = max((gap.ended for gap in view.state.gaps if gap.is_restore and not gap.is_waived), default=None)
    return Forgotten(spending, writes_lost_until(view.db) if limits_repeats(view.state.binding) else None)


def doubt_resent(tx: Transaction, batch: Batch) -> None:
    """Mark the tasks that may be from a restore's gap, although they will be stored with a later time."""
    for gap in (each for each in tx.state.gaps if each.is_restore):
        tasks = [(record, time) for record, time in batch.records if isinstance(record, Task)]
        doubted = [task for task, time in tasks if batch.is_read_again or _may_be_resent(gap, task, time)]
        note_doubts(tx, [(task.id, Doubt.RESENT) for task in doubted if task.at is None or task.at > gap.ended])


def _may_be_resent(gap: Gap, task: Task, published: float | None) -> bool:
    if published is not None:
        return published <= gap.ended
    return not gap.is_waived and (task.at is None or task.at <= gap.ended + MOST_SKEW)


def was_redeemed_in_gap(view: View, ended_at: float | None) -> bool:
    """Whether a restore ended the grant, which was open in the backup and may have been used since."""
    return any(gap.is_restore and gap.ended == ended_at for gap in view.state.gaps)


def was_granted_in_gap(view: View, receipt: Receipt) -> bool:
    """Whether a receipt for a task with no grant may be for one that a restore has lost."""
    if not (gaps := [gap for gap in view.state.gaps if gap.is_restore]):
        return False
    if receipt.grant == grant_id_of(view, receipt.task_id):
        return True
    at = view.db.value(select(TASKS.c.at).where(rows_of(TASKS, view.state.id, id=receipt.task_id)))
    return any(
        gap.began <= (receipt.at or 0) <= gap.ended + view.state.contract.grant_ttl
        and (at is None or at <= gap.ended or _is_resent(view, receipt.task_id))
        for gap in gaps
    )


def _describe(gap: Gap) -> str:
    what = "Changes" if gap.is_restore else _kinds(gap).capitalize()
    return f"{what} from {format_time(gap.began)} to {format_time(gap.ended)} are lost: {gap.cause}."


def notes_on_gaps(view: View) -> Iterator[str]:
    """Each gap while a window that it touches is open, and what it still keeps from going live."""
    contract, lost = view.state.contract, forgotten(view)
    longest = view.state.rules.longest_window
    yield from (_describe(gap) for gap in view.state.gaps if view.now <= gap.ended + longest)
    heard = with_heard(view.db, view.state.id, view.state.rules).heard
    for (_, since), (until, _) in chain.from_iterable(map(pairwise, heard.streams if heard else ())):
        if view.now <= until + longest:
            silence = f"No signals are dated from {format_time(since)} to {format_time(until)}"
            yield f"{silence}, so tasks whose windows touch that time stay unknown until they are sent."
    budgets = max((budget.per for rung in view.state.rungs for budget in rung.budgets), default=0)
    onces = max((rule.per for tool in contract.tools for rule in once_rules(contract, tool)), default=0)
    bars = []
    if lost.spending is not None:
        if view.now < lost.spending + budgets:
            bars.append(f"budgets count as spent until {format_time(lost.spending + budgets)}")
        bars.append("a task that comes over HTTP without its `at` goes to a person")
    if lost.writes is not None and view.now < lost.writes + onces:
        bars.append(f"writes that once_per limits are held until {format_time(lost.writes + onces)}")
    if bars:
        yield f"Because of what was lost, {'; '.join(bars)}. {_WAIVING}"


def _is_resent(view: View, task_id: str) -> bool:
    return any(gap.is_restore for gap in view.state.gaps) and (task_id, Doubt.RESENT) in load_doubts(view, [task_id])


def _kinds(gap: Gap) -> str:
    return " and ".join(sorted(gap.kinds))


def halt_after_restore(tx: Transaction, cause: str) -> None:
    """Halt the rollout, and end the grants that were open in the backup."""
    db, state = tx.db, tx.state
    # Other replicas hold states of the lost time, under the very numbers that would come next.
    state.epoch = secrets.randbelow(2**30)
    last_stored = select(func.max(INTAKE.c.last_at)).where(rows_of(INTAKE, state.id))
    last_logged = select(AUDIT.c.at).where(rows_of(AUDIT, state.id)).order_by(AUDIT.c.number.desc()).limit(1)
    began = min(tx.now, max(db.value(last_stored) or 0, db.value(last_logged) or 0))
    inputs = state.contract.inputs
    has_read = db.exists(OFFSETS, rows_of(OFFSETS, state.id))
    on_topics = {kind for kind in inputs if has_read and all(each.topic for each in inputs[kind])}
    gap = Gap(frozenset(KINDS) - on_topics, began, tx.now, cause, is_restore=True)
    _keep(tx, gap, "restored")
    dated_ahead = db.column(select(TASKS.c.id).where(rows_of(TASKS, state.id), TASKS.c.at > tx.now))
    note_doubts(tx, [(id, Doubt.RESENT) for id in dated_ahead])
    reason = _stop(tx, "halted", f"{_describe(gap)} {_FORGOTTEN}")
    end_grants(tx, open_grants(tx), "halted", MAY_BE_DONE)
    tx.notify("halted", f"{GREENROOM} halted the rollout: {reason}", by=GREENROOM)


def note_lost_records(tx: Transaction, gap: Gap) -> None:
    """Kafka has deleted records unread. Revoke the grants, or pause, where those may have stopped something."""
    _keep(tx, gap, "records_lost")
    text = f"{_describe(gap)} What they leave unknown counts for no gate."
    if _bars_grants(gap):
        end_grants(tx, open_grants(tx), "revoked", "records were lost that may have ended it")
    if gap.kinds & _MAY_STOP and not tx.state.ladder.stopped:
        _stop(tx, "paused", f"{_describe(gap)} One may have raised a veto. Send them again before you resume.")
        text += " One may have raised a veto, so the rollout is paused."
    tx.notify("records_lost", text, kinds=sorted(gap.kinds))


def waive_gaps(tx: Transaction, actor: str, reason: str) -> None:
    """Let grants go on, since a person answers for what was spent and written in the gaps."""
    state = tx.state
    waive_all(tx.db, state.id)
    state.gaps = [gap._replace(is_waived=True) for gap in state.gaps]
    tx.outdate_copies()
    tx.record("gaps_waived", actor, reason=reason)


def _keep(tx: Transaction, gap: Gap, event: str) -> None:
    state, contract = tx.state, tx.state.contract
    add_gap(tx.db, state.id, gap)
    state.gaps = [*state.gaps, gap]
    tx.outdate_copies()
    tx.record(
        event, kinds=sorted(gap.kinds), began=format_time(gap.began), ended=format_time(gap.ended), cause=gap.cause
    )
    tx.db.after_commit.append(lambda: log.error("%s: %s", contract.name, _describe(gap)))
    # Their windows may have closed before this was known.
    compare_between(tx.db, state.id, gap.began - state.rules.longest_window, gap.ended)


def _stop(tx: Transaction, how: Stop, reason: str) -> str:
    ladder = tx.state.ladder
    if ladder.stopped and ladder.stopped_by != GREENROOM:
        reason += f" Earlier, {ladder.stopped_by} had {ladder.stopped} it: {ladder.stopped_because}"
    stop(tx, how, GREENROOM, reason)
    return reason
