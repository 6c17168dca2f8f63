"""The commands that give segments another place, or a new attempt at their own."""

from collections import Counter
from dataclasses import replace

from rollout.ladder import attempts
from rollout.ladder.assessment import Standing, assess
from rollout.ladder.commands.orders import (
    CommandPlan,
    Order,
    attempts_in,
    check_not_stopped,
    check_requirements,
    check_stage,
    named_scope,
    named_version,
)
from rollout.ladder.controller import hand_over, take_step
from rollout.ladder.versions import lower_entry, open_up_to
from rollout.policy.ladder import Scope, Segment
from rollout.policy.routing import segment_for
from rollout.state.state import State
from rollout.state.tables import AttemptRow, VersionRow
from rollout.state.transaction import Transaction, View
from shadow import limits
from shadow.errors import Refused
from shadow.wording import counted


def rollback(view: View, order: Order) -> CommandPlan:
    """Move segments down: to the stage named, or else as an alarm would."""
    state, scope = view.state, named_scope(view.state, order)
    check_stage(state, order.stage)
    moves: list[tuple[AttemptRow, int]] = []
    entries: list[tuple[VersionRow, int]] = []
    for version in [named_version(state, order.version)] if order.version else state.serving:
        ladder, chosen = state.ladder_of(version), attempts_in(state, version, scope)
        for attempt in chosen:
            rung = state.rung(attempt.stage)
            if (target := state.rung(order.stage) if order.stage else ladder.below(rung)) < rung:
                moves.append((attempt, ladder.highest(state.segments[attempt.segment], target)))
        entry = state.entry_within(version, scope)
        target = state.rung(order.stage) if order.stage else ladder.below(entry)
        # The one segment that is named may come again under a longer tag, such as `en-gb`.
        if target < entry and not (all(scope) and chosen and state.rung(chosen[0].stage) <= target):
            entries.append((version, target))
    if not moves and not entries:
        raise Refused(f"no such segment stands above {order.stage or 'the first stage'}")
    later = [
        f"New segments ({scope}) start on {state.rungs[rung].name} for {version.label}."
        for version, rung in entries
        if not (all(scope) and attempts_in(state, version, scope))
    ]
    stays = _still_live(state, moves)

    def carry_out(tx: Transaction, actor: str) -> str:
        for version, rung in entries:
            lower_entry(tx, version, scope, rung)
        for attempt, rung in moves:
            attempts.move(tx, attempt, rung, "demoted", order.reason, actor)
        tx.record("rolled_back", actor, **order.model_dump(exclude_defaults=True, exclude={"shown"}))
        take_step(tx)
        return " ".join([f"Segments moved down: {len(moves):,}.", *later, *stays])

    changes = [
        describe_move(state, each.version, state.segments[each.segment], each.stage, rung) for each, rung in moves
    ]
    return CommandPlan(changes + later, ([(each.id, rung) for each, rung in moves], later), carry_out, stays)


def retry(view: View, order: Order) -> CommandPlan:
    """Start the evidence of segments that do not pass anew, on the same rung. Each try needs more proof."""
    state, version, scope = view.state, named_version(view.state, order.version), named_scope(view.state, order)
    standings, chosen = assess(view, version).standings, {each.id for each in attempts_in(state, version, scope)}
    stuck = [each for each in standings if each.own.row.id in chosen and (all(scope) or not each.is_proven)]
    if not stuck:
        spared = "; to throw away the proof of one, name its language and its cohort" if chosen else ""
        raise Refused(f"no such segment lacks proof{spared}")
    for each in stuck:
        if state.rung(each.own.row.stage) and each.judgement.gate_failed:
            raise Refused(f"the alarm is up in {each.segment}; a retry cannot keep that segment from being moved down")
    ids = {each.own.row.id for each in stuck}
    others = [each for each in standings if each.own.row.id not in ids]
    # A retry renews the segment's pool. Where others have their proof in that, it goes on alone instead.
    proven = {each.pooled.row.id for each in others if each.pooled and each.is_proven and not version.succeeds}
    renewed = {each.pooled.row.id for each in stuck if each.pooled} - proven
    sharing = [each for each in others if each.own.row.pooled_in in renewed]

    def carry_out(tx: Transaction, actor: str) -> str:
        for each in stuck:
            row = each.own.row
            attempts.retry_attempt(
                tx, row, order.reason, actor, excused=each.unchecked, leaves_pool=row.pooled_in in proven
            )
        return f"Segments started anew: {len(stuck):,}."

    changes = [_describe_retry(each, leaves_pool=each.own.row.pooled_in in proven) for each in stuck]
    changes += [f"{each.segment}: the evidence that it shares with them is lost." for each in sharing]
    kept = sum(each.is_proven and each.own.row.pooled_in not in renewed for each in others)
    stays = [f"The proof of {counted(kept, 'segment')} is kept."] if kept else []
    basis = [(each.own.row.id, each.own.row.pooled_in, each.is_proven) for each in stuck + sharing], sorted(renewed)
    return CommandPlan(changes, basis, carry_out, stays)


def promote(view: View, order: Order) -> CommandPlan:
    """Move segments up one rung without the evidence. Nothing forces past a halt, a veto or a stage's `requires`."""
    state, version, scope = view.state, named_version(view.state, order.version), named_scope(view.state, order)
    if not order.force:
        raise Refused("segments climb by themselves once they have earned it; to overrule the gates, force it")
    check_stage(state, order.stage)
    check_not_stopped(state, version)
    if version.role != "agent":
        raise Refused("only the contract's agent climbs")
    if version.succeeds:
        raise Refused(f"{version.label} is on trial to take over from {version.succeeds}; drop `succeeds` to force it")
    chosen, climbers = attempts_in(state, version, scope), {}
    places = {state.segments[each.segment]: state.rung(each.stage) for each in chosen}
    for segment, rung in (places or _unseen_place(state, version, scope)).items():
        if (above := rung + 1) < len(state.rungs) and order.stage in (None, state.rungs[above].name):
            ladder = replace(state.ladder_of(version), open_to=max(above, state.rung(version.open_to)))
            if ladder.opener(segment, above) is not None:
                climbers[segment] = above
    if not climbers:
        raise Refused(f"no such segment stands one rung below {order.stage or 'a stage'} that it may stand on")
    check_requirements(view, version, [(state.rungs[above].name, each.language) for each, above in climbers.items()])

    def carry_out(tx: Transaction, actor: str) -> str:
        placed = [(attempts.place_of(tx, version, tx.segment_id(each)), to) for each, to in climbers.items()]
        open_up_to(tx, version, max(state.rung(version.open_to), *climbers.values()), actor)
        for attempt, above in placed:
            if attempt:
                attempts.move(tx, attempt, above, "promoted", order.reason, actor, forced=True)
        hand_over(tx)
        return f"Segments forced up: {len(climbers):,}."

    changes = [describe_move(state, version.label, each, state.rungs[to - 1].name, to) for each, to in climbers.items()]
    return CommandPlan(changes, (changes, [each.id for each in chosen]), carry_out)


def describe_move(state: State, version: str, segment: Segment, from_stage: str, rung: int) -> str:
    """One line of a preview."""
    to = state.rungs[rung]
    verb = "climbs" if rung > state.rung(from_stage) else "moves down"
    return f"{segment}: {version} {verb} from {from_stage} to {to.name}{', which is live' * (to.mode == 'live')}."


def _describe_retry(standing: Standing, *, leaves_pool: bool) -> str:
    row, tasks = standing.own.row, counted(standing.own.evidence.facts.total(), "task")
    lost = f"its proof, of {tasks}" if standing.is_proven else f"the evidence of {tasks}"
    alone = ", outside its pool" if leaves_pool else ""
    return f"{standing.segment}: {row.version} starts anew on {row.stage}{alone}, and loses {lost}."


def _still_live(state: State, moves: list[tuple[AttemptRow, int]]) -> list[str]:
    rungs = {each.id: state.rung(each.stage) for each in state.attempts.values()} | {each.id: to for each, to in moves}
    live = Counter(each.version for each in state.attempts.values() if state.rungs[rungs[each.id]].mode == "live")
    return [f"{label} stays live in {counted(segments, 'segment')}." for label, segments in sorted(live.items())]


def _unseen_place(state: State, version: VersionRow, scope: Scope) -> dict[Segment, int]:
    """Where the one segment that is named would start."""
    if not (scope.language and scope.cohort):
        return {}
    segment = segment_for(state.contract, state.segments.values(), scope.language, scope.cohort)
    has_room = segment in state.segments.values() or len(state.segments) < limits.SEGMENTS
    return {segment: state.entry_of(version, segment)} if has_room else {}
