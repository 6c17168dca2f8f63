"""The controller: read the stored state, take one step, and store it with its evidence and notifications."""

from typing import Any

from comparators.evidence.tapes import new_summaries, save_summaries
from rollout.ladder.assessment import Assessment, Look, Standing, assess
from rollout.ladder.attempts import defer_writes, end_attempt, move, quit_pool, successor_of
from rollout.ladder.notices import approval_wanted, readings_wanted, stream_conditions, tell
from rollout.ladder.versions import leave_trial, lower_entry, open_up_to, retire
from rollout.ladder.widenings import widen
from rollout.policy.gates import GateVerdict
from rollout.policy.grounds import explain
from rollout.policy.ladder import Scope
from rollout.policy.verdicts import grounds_of
from rollout.state.state import TRIAL, State
from rollout.state.tables import VersionRow
from rollout.state.transaction import Transaction, View


def has_work(view: View, assessments: list[Assessment]) -> bool:
    """Whether `take_step` would do anything. Mostly it would not, and a view can find that out without the lock."""
    return any(stream_conditions(view)) or any(_has_work(view, each) for each in assessments)


def take_step(tx: Transaction) -> None:
    """Judge every active version, move each segment that has failed or passed, and tell people what waits."""
    for version in tx.state.active:
        if version.role != "idle":
            _apply(tx, assess(tx, version))
    hand_over(tx)
    state = tx.state
    for stage in {each.stage for each in state.widenings}:
        if all(state.rung(version.open_to) < state.rung(stage) for version in state.active):
            widen(tx, stage, "it is no longer in use")
    tell(tx, stream_conditions(tx))


def heed_alarms(tx: Transaction) -> None:
    """Take only the downward half of a step, for when the evidence is about to be started anew."""
    for version in tx.state.active:
        assessment = assess(tx, version)
        for standing in assessment.standings:
            if standing.judgement.gate_failed and standing.segment in assessment.step.moves:
                if _must_quit_pool(standing):
                    quit_pool(tx, standing.own.row)
                _move(tx, standing, assessment.step.moves[standing.segment])


def hand_over(tx: Transaction) -> None:
    """Take from former versions each segment in which the contract's agent has earned as much."""
    state = tx.state
    for version in state.active:
        if version.role != "former":
            continue
        for attempt in state.attempts_of(version):
            if _agent_rung(state, attempt.segment) >= state.rung(attempt.stage):
                end_attempt(tx, attempt)
        if not state.attempts_of(version):
            retire(tx, version, f"{state.version().label} stands as high in every segment")


def summarise(tx: Transaction, assessment: Assessment) -> None:
    """Store what spares the next look the tasks that this one had to read."""
    for look in _looks(assessment):
        save_summaries(tx.db, look.row.id, look.evidence, look.attempt.watches)


def _agent_rung(state: State, segment: int) -> int:
    attempt = state.attempts.get((state.version().label, segment))
    return state.rung(attempt.stage) if attempt else 0


def _has_work(view: View, assessment: Assessment) -> bool:
    step = assessment.step
    return bool(
        step.moves
        or step.open_to != view.state.rung(assessment.version.open_to)
        or assessment.takes_over
        or assessment.earned_again
        or any(map(_must_quit_pool, assessment.standings))
        or any(approval_wanted(view, assessment))
        or any(readings_wanted(view, assessment))
        or any(any(new_summaries(each.evidence, each.attempt.watches)) for each in _looks(assessment))
    )


def _apply(tx: Transaction, assessment: Assessment) -> None:
    step, version = assessment.step, assessment.version
    if assessment.takes_over:
        _take_over(tx, assessment, assessment.takes_over)
        return
    summarise(tx, assessment)
    for standing in filter(_must_quit_pool, assessment.standings):
        quit_pool(tx, standing.own.row)
    open_up_to(tx, version, max(step.open_to, tx.state.rung(version.open_to)))
    for standing in assessment.standings:
        if standing.segment in step.moves:
            _move(tx, standing, step.moves[standing.segment])
    open_up_to(tx, version, step.open_to)
    for stage in sorted(assessment.earned_again):
        widen(tx, stage, "its rung has been earned again")
    tell(tx, approval_wanted(tx, assessment))
    tell(tx, readings_wanted(tx, assessment))


def _looks(assessment: Assessment) -> list[Look]:
    looks = [look for each in assessment.standings for look in (each.own, each.pooled) if look]
    return list({look.row.id: look for look in looks}.values())


def _must_quit_pool(standing: Standing) -> bool:
    return standing.pooled is not None and standing.pooled.row.pool != TRIAL and standing.own.judgement.gate_failed


def _take_over(tx: Transaction, assessment: Assessment, predecessor: VersionRow) -> None:
    state, version = tx.state, assessment.version
    proof = next(each for each in assessment.standings if each.judgement.verdict == "pass")
    reason = f"It takes over from {predecessor.label}. {proof.judgement.reason}"
    leave_trial(tx, version)
    open_up_to(tx, version, state.rung(predecessor.open_to))
    for held in state.attempts_of(predecessor):
        attempt = successor_of(tx, held, version.label)
        defer_writes(attempt, _unproven_bar(proof))
        move(tx, attempt, state.rung(held.stage), "promoted", reason, **_evidence(proof))


def _move(tx: Transaction, standing: Standing, rung: int) -> None:
    judgement, row = standing.judgement, standing.own.row
    if rung > tx.state.rung(row.stage):
        event, reason = "promoted", judgement.reason
        if tx.state.contract.stage(row.stage).mode != "live":
            defer_writes(row, _unproven_bar(standing))
    elif judgement.gate_failed:
        event, reason = "demoted", explain(grounds_of(judgement.gates, "fail"))
        lower_entry(tx, tx.state.versions[row.version], Scope(standing.segment.language), rung)
    else:
        event, reason = "demoted", "no open stage lists it there."
    move(tx, row, rung, event, reason, **_evidence(standing))


def _unproven_bar(standing: Standing) -> float | None:
    """The bar of the gate on writes, if that gate was left out because there has been no write."""
    judged = {each.gate.metric for each in standing.judgement.gates}
    return next((gate.bar for gate in standing.deciding.attempt.gates if gate.metric not in judged), None)


def _evidence(standing: Standing) -> dict[str, Any]:
    return {
        "gates": [_counts(each) for each in standing.judgement.gates],
        "alpha": standing.deciding.attempt.standard.alpha,
    }


def _counts(gate: GateVerdict) -> dict[str, object]:
    """A gate for the audit log, in the report's words."""
    count, unknown, of = gate.share
    return {"metric": gate.gate.metric, "verdict": gate.verdict, "count": count, "unknown": unknown, "of": of}
