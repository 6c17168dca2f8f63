"""The commands that answer what waits for a person: a stage, its wider limits, or a held decision."""

from rollout.grants.held import Held, approve_held, decline_held, undecided, why_blocked
from rollout.ladder.assessment import assess
from rollout.ladder.commands.moves import describe_move
from rollout.ladder.commands.orders import (
    CommandPlan,
    Order,
    check_not_stopped,
    check_requirements,
    check_stage,
    named_version,
)
from rollout.ladder.controller import take_step
from rollout.ladder.revisions import Loosening, loosen, waiting_loosening
from rollout.ladder.versions import approve_stage
from rollout.ladder.widenings import widen
from rollout.state.tables import VersionRow
from rollout.state.transaction import Transaction, View
from shadow.errors import InputError, Refused


def approve(view: View, order: Order) -> CommandPlan:
    """Approve the stage that waits to open or to widen, or one task's held decision."""
    if order.task_id:
        return _letting_go(view, undecided(view, order.task_id), order)
    state, version = view.state, named_version(view.state, order.version)
    check_stage(state, order.stage)
    check_not_stopped(state, version)
    opening = assess(view, version).step.wants_approval
    loosening = waiting_loosening(state)
    waiting = [opening, *(each.stage for each in state.widenings), loosening.stage if loosening else None]
    wanted = list(dict.fromkeys(filter(None, waiting)))
    if order.stage is None and len(wanted) > 1:
        raise Refused(f"{' and '.join(wanted)} are waiting for approval; name the stage")
    stage = order.stage or next(iter(wanted), None)
    if loosening and stage == loosening.stage != opening:
        return _loosening(version, loosening, order.reason)
    asked = [stage] if stage else [rung.name for rung in state.rungs[state.rung(version.open_to) + 1 :][:1]]
    check_requirements(view, version, [(each, None) for each in asked])
    if stage is None or stage not in wanted:
        what = f"{stage} is not waiting" if stage else "no stage is waiting"
        raise Refused(f"{what} for approval; approval is asked last, once a segment has passed the rung below")
    return (_opening if stage == opening else _widening)(view, version, stage, order.reason)


def decline(view: View, order: Order) -> CommandPlan:
    """Decline one task's held decision, so that it can never be approved."""
    if not (task_id := order.task_id):
        raise InputError("name the task whose held decision you decline")
    change = _of_held(undecided(view, task_id), "never goes live, and a person does the task")
    return CommandPlan([change], task_id, lambda tx, actor: decline_held(tx, actor, task_id, order.reason))


def _letting_go(view: View, held: Held, order: Order) -> CommandPlan:
    id, version = held.task.id, held.decision.version
    if order.version not in (None, version):
        raise Refused(f"the decision that is held for task {id} is that of {version}, and not of {order.version}")
    if obstacle := why_blocked(view, [held]).get(id):
        raise Refused(f"task {id} cannot go live: {obstacle}")
    return CommandPlan([_of_held(held, "goes live")], id, lambda tx, actor: approve_held(tx, actor, id, order.reason))


def _opening(view: View, version: VersionRow, stage: str, reason: str) -> CommandPlan:
    state, then = view.state, assess(view, version, [stage])
    places = {each.segment: each.own.row for each in then.standings}
    moves = then.step.moves
    if then.takes_over:
        moves = {state.segments[each.segment]: state.rung(each.stage) for each in state.attempts_of(then.takes_over)}
    done = f"{stage} is open for {version.label}."
    if version.succeeds and then.step.wants_approval:
        done = f"{stage} is approved for {version.label}, which takes over once {then.step.wants_approval} is too."
    changes = [done]
    for segment, rung in moves.items():
        from_stage = places[segment].stage if segment in places else state.rungs[0].name
        if from_stage != state.rungs[rung].name:
            changes.append(describe_move(state, version.label, segment, from_stage, rung))

    def carry_out(tx: Transaction, actor: str) -> str:
        tx.record("approved", actor, version=version.label, stage=stage, reason=reason)
        approve_stage(tx, version, stage, actor)
        take_step(tx)
        return done

    return CommandPlan(changes, (changes, [places[each].id for each in moves if each in places]), carry_out)


def _widening(view: View, version: VersionRow, stage: str, reason: str) -> CommandPlan:
    done = f"The wider limits of {stage} apply."
    earlier = sorted(each.revision for each in view.state.widenings if each.stage == stage)

    def carry_out(tx: Transaction, actor: str) -> str:
        tx.record("approved", actor, version=version.label, stage=stage, reason=reason)
        widen(tx, stage, reason, actor)
        take_step(tx)
        return done

    ended = f"Those of revision {' and '.join(map(str, earlier))} no longer bind it, for any version."
    return CommandPlan([done, ended], (stage, earlier), carry_out)


def _loosening(version: VersionRow, loosening: Loosening, reason: str) -> CommandPlan:
    stage, done = loosening.stage, f"The changed contract is in force. It loosens {', '.join(loosening.keys)}."

    def carry_out(tx: Transaction, actor: str) -> str:
        tx.record("approved", actor, version=version.label, stage=stage, reason=reason, loosens=loosening.keys)
        loosen(tx)
        if any(each.stage == stage for each in tx.state.widenings):
            # Only now, since the revision may drop a requirement that can no longer be met.
            check_requirements(tx, version, [(stage, None)])
            widen(tx, stage, reason, actor)
        take_step(tx)
        return done

    return CommandPlan([done, f"If it widens the limits of {stage}, those apply too."], loosening, carry_out)


def _of_held(held: Held, fate: str) -> str:
    return f"The decision of {held.decision.version} on task {held.task.id} {fate}. It was held since {held.reason}."
