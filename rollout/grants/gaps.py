"""What a gap keeps from going live, for as long as what happened in it can matter."""

import logging
import secrets
from collections.abc import Iterator
from itertools import chain, pairwise

from consumers.batches import Batch
from rollout.grants.grants import end_grants, grant_id_of, load_grants
from rollout.grants.obstacles import Doubt, load_doubts, note_doubts
from rollout.policy.admission import MOST_SKEW, Forgotten
from rollout.policy.guardrails import once_rules
from rollout.state.audit import GREENROOM
from rollout.state.signal_stream import with_heard
from rollout.state.transaction import Transaction, View
from shadow.records import KINDS, Receipt, Task
from shadow.store.gaps import Gap, add_gap, compare_again
from shadow.times import format_time

MAY_BE_DONE = "it may have been done already, in the time that the database has lost; look in the target system first"
_WAIVING = "`greenroom resume --force`, for each rollout that has a gap, ends that at your own risk."


def why_not_after_gap(view: View, task: Task) -> str | None:
    gaps = [gap for gap in view.state.gaps if (task.at or 0) <= gap.ended and bars_grants(gap)]
    if any(gap.is_restore for gap in gaps) or _is_resent(view, task.id):
        return MAY_BE_DONE
    return f"{_kinds(gaps[-1])} of its time were lost, and may have said that it is not the agent's" if gaps else None


def bars_grants(gap: Gap) -> bool:
    return gap.is_restore or gap.kinds != {"signals"}


def forgotten(view: View) -> Forgotten:
    """The memory of `once_per` is shared, so a gap of any rollout leaves a hole in it."""
    spending = max((gap.ended for gap in view.state.gaps if gap.is_restore and not gap.is_waived), default=None)
    is_asked = any(once_rules(contract, tool) for contract in view.state.binding for tool in contract.tools)
    sql = "SELECT max(ended) FROM gaps WHERE NOT is_waived AND (is_restore OR kinds LIKE ?)"
    return Forgotten(spending, view.db.value(sql, "%outcomes%") if is_asked else None)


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
    at = view.db.value("SELECT at FROM tasks WHERE rollout = ? AND id = ?", view.state.id, receipt.task_id)
    return any(
        gap.began <= (receipt.at or 0) <= gap.ended + view.state.contract.grant_ttl
        and (at is None or at <= gap.ended or _is_resent(view, receipt.task_id))
        for gap in gaps
    )


def describe_gap(gap: Gap) -> str:
    what = "Changes" if gap.is_restore else _kinds(gap).capitalize()
    return f"{what} from {format_time(gap.began)} to {format_time(gap.ended)} are lost: {gap.cause}."


def notes_on_gaps(view: View) -> Iterator[str]:
    """Each gap while a window that it touches is open, and what it still keeps from going live."""
    contract, lost = view.state.contract, forgotten(view)
    longest = view.state.rules.longest_window
    yield from (describe_gap(gap) for gap in view.state.gaps if view.now <= gap.ended + longest)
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


log = logging.getLogger(__name__)

_LAST_TIMES = (
    "SELECT max(last_at) FROM intake WHERE rollout = ?",
    "SELECT at FROM audit WHERE rollout = ? ORDER BY number DESC LIMIT 1",
)
_FORGOTTEN = "Before you resume, repeat the halts, vetoes, rollbacks, erasures and token changes of that time."
#: A veto, or word that a live task went wrong, comes as one of these.
_MAY_STOP = frozenset({"reviews", "receipts"})


def halt_after_restore(tx: Transaction, cause: str) -> None:
    db, state = tx.db, tx.state
    # Other replicas hold states of the lost time, under the very numbers that would come next.
    state.epoch = secrets.randbelow(2**30)
    began = min(tx.now, max(db.value(sql, state.id) or 0 for sql in _LAST_TIMES))
    inputs = state.contract.inputs
    has_read = db.value("SELECT 1 FROM offsets WHERE rollout = ? LIMIT 1", state.id)
    on_topics = {kind for kind in inputs if has_read and all(each.topic for each in inputs[kind])}
    gap = Gap(frozenset(KINDS) - on_topics, began, tx.now, cause, is_restore=True)
    _keep(tx, gap, "restored")
    dated_ahead = db.rows("SELECT id FROM tasks WHERE rollout = ? AND at > ?", state.id, tx.now)
    note_doubts(tx, [(id, Doubt.RESENT) for (id,) in dated_ahead])
    reason = _stop(tx, "halted", f"{describe_gap(gap)} {_FORGOTTEN}")
    end_grants(tx, load_grants(tx, "state = 'open'"), "halted", MAY_BE_DONE)
    tx.notify("halted", f"{GREENROOM} halted the rollout: {reason}", by=GREENROOM)


def note_lost_records(tx: Transaction, gap: Gap) -> None:
    _keep(tx, gap, "records_lost")
    text = f"{describe_gap(gap)} What they leave unknown counts for no gate."
    if bars_grants(gap):
        end_grants(tx, load_grants(tx, "state = 'open'"), "revoked", "records were lost that may have ended it")
    if gap.kinds & _MAY_STOP and not tx.state.ladder.stopped:
        _stop(tx, "paused", f"{describe_gap(gap)} One may have raised a veto. Send them again before you resume.")
        text += " One may have raised a veto, so the rollout is paused."
    tx.notify("records_lost", text, kinds=sorted(gap.kinds))


def waive_gaps(tx: Transaction, actor: str, reason: str) -> None:
    """A person answers for what was spent and written in them."""
    state = tx.state
    tx.db.run("UPDATE gaps SET is_waived = TRUE WHERE rollout = ?", state.id)
    state.gaps = [gap._replace(is_waived=True) for gap in state.gaps]
    tx.save(state.ladder)
    tx.record("gaps_waived", actor, reason=reason)


def _keep(tx: Transaction, gap: Gap, event: str) -> None:
    state, contract = tx.state, tx.state.contract
    add_gap(tx.db, state.id, gap)
    state.gaps = [*state.gaps, gap]
    tx.save(state.ladder)
    tx.record(
        event, kinds=sorted(gap.kinds), began=format_time(gap.began), ended=format_time(gap.ended), cause=gap.cause
    )
    tx.db.after_commit.append(lambda: log.error("%s: %s", contract.name, describe_gap(gap)))
    # Their windows may have closed before this was known.
    compare_again(tx.db, state.id, gap.began - state.rules.longest_window, gap.ended)


def _stop(tx: Transaction, how: str, reason: str) -> str:
    ladder = tx.state.ladder
    if ladder.stopped and ladder.stopped_by != GREENROOM:
        reason += f" Earlier, {ladder.stopped_by} had {ladder.stopped} it: {ladder.stopped_because}"
    ladder.stopped, ladder.stopped_by, ladder.stopped_because = how, GREENROOM, reason
    tx.save(ladder)
    tx.record(how, reason=reason)
    return reason
