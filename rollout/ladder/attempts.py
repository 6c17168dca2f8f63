"""Putting segments on rungs. Every change of place begins an attempt, with evidence of its own."""

import json

from comparators.evidence.tapes import start_tape
from rollout.grants.grants import revoke
from rollout.policy.ladder import Scope
from rollout.state.audit import GREENROOM
from rollout.state.state import TRIAL
from rollout.state.tables import AttemptRow, VersionRow
from rollout.state.transaction import Transaction

_NO_SEGMENT = 0


def begin_attempt(tx: Transaction, version: str, segment: int, rung: int, began_at: float | None = None) -> AttemptRow:
    state = tx.state
    if present := state.attempts.get((version, segment)):
        end_attempt(tx, present)
    attempt = _new_attempt(tx, version, segment, state.contract.stages[rung].name, None, began_at)
    if present:
        attempt.left_pool, attempt.excused = present.left_pool, present.excused
        attempt.writes_bar = present.writes_bar if state.rungs[rung].mode == "live" else None
        tx.save(attempt)
    state.attempts[version, segment] = attempt
    _join_pool(tx, attempt)
    return attempt


def place_of(tx: Transaction, version: VersionRow, segment: int) -> AttemptRow | None:
    """The present attempt, begun if the segment is new. A former version serves only what it has not handed over."""
    state = tx.state
    if (attempt := state.attempts.get((version.label, segment))) or version.role == "former":
        return attempt
    return begin_attempt(tx, version.label, segment, state.entry_of(version, state.segments[segment]))


def lower_entry(tx: Transaction, version: VersionRow, scope: Scope, rung: int) -> None:
    """Or a segment that is first seen tomorrow would still start where `start_at` put it."""
    if rung >= tx.state.entry_within(version, scope):
        return
    stage = tx.state.contract.stages[rung].name
    if any(scope):
        version.lowered = json.dumps([*json.loads(version.lowered or "[]"), [*scope, stage]])
    else:
        version.entry = stage
    tx.save(version)


def end_attempt(tx: Transaction, attempt: AttemptRow) -> None:
    attempt.ended_at = tx.now
    tx.save(attempt)
    del tx.state.attempts[attempt.version, attempt.segment]
    _leave_pool(tx, attempt)


def move(
    tx: Transaction, attempt: AttemptRow, rung: int, event: str, reason: str, actor: str = GREENROOM, **details: object
) -> None:
    """Begin a new attempt on that rung, and record the step."""
    segment = tx.state.segments[attempt.segment]
    moved = begin_attempt(tx, attempt.version, attempt.segment, rung)
    if event != "promoted":
        # It climbs again on new evidence only, so what its pool had gathered there cannot carry it.
        renew_pool(tx, moved.pooled_in)
    step = {"version": attempt.version, **segment._asdict(), "from_stage": attempt.stage, "stage": moved.stage}
    tx.record(event, actor, **step, reason=reason, **details)
    if event == "demoted":
        revoke(tx, "revoked", "its segment was moved down", actor, version=attempt.version, segment=attempt.segment)
        tx.notify("demoted", f"{segment} of {attempt.version} is moved down to {moved.stage}: {reason}", **step)
    elif event == "promoted":
        tx.notify("promoted", f"{segment} of {attempt.version} climbs to {moved.stage}: {reason}", **step)


def open_up_to(tx: Transaction, version: VersionRow, rung: int, actor: str = GREENROOM) -> None:
    """Make that rung the version's highest open one."""
    state, before = tx.state, tx.state.rung(version.open_to)
    if rung == before:
        return
    stages = state.contract.stages
    for stage in stages[before + 1 : rung + 1]:
        approval = next((a for a in state.approvals if (a.version, a.stage) == (version.label, stage.name)), None)
        tx.record("opened", actor, version=version.label, stage=stage.name, approved_by=approval and approval.actor)
        if approval:
            state.approvals.remove(approval)
            tx.delete(approval)
    for stage in reversed(stages[rung + 1 : before + 1]):
        tx.record("closed", actor, version=version.label, stage=stage.name)
    version.open_to = stages[rung].name
    tx.save(version)


def retire(tx: Transaction, version: VersionRow, reason: str, actor: str = GREENROOM) -> None:
    """The version gets no more tasks, and loses its rungs."""
    state = tx.state
    for attempt in state.attempts_of(version):
        end_attempt(tx, attempt)
    version.role, version.open_to, version.entry, version.succeeds = "idle", None, state.contract.stages[0].name, None
    tx.save(version)
    tx.record("retired", actor, version=version.label, reason=reason)
    family = version.family or version.label
    if all((each.family or each.label) != family for each in state.active):
        tx.db.run("DELETE FROM calls WHERE rollout = ? AND version = ?", state.id, family)
    for successor in state.active:
        if successor.succeeds == version.label:
            end_trial(tx, successor, f"{version.label} is retired")


def end_trial(tx: Transaction, version: VersionRow, reason: str) -> None:
    """Take a version off the short way. It climbs rung by rung from here on."""
    tx.record("trial_ended", version=version.label, reason=reason)
    version.succeeds = None
    tx.save(version)
    regroup(tx, version)


def regroup(tx: Transaction, version: VersionRow) -> None:
    """Put each of the version's segments in the pool that it belongs in now."""
    for attempt in tx.state.attempts_of(version):
        present = tx.state.pools.get(attempt.pooled_in or 0)
        if (present.pool if present else None) != _pool_name(tx, attempt):
            _leave_pool(tx, attempt)
            _join_pool(tx, attempt)


def quit_pool(tx: Transaction, attempt: AttemptRow) -> None:
    """A member whose own alarm has fired goes on alone.

    On the first rung the others start anew without its tasks. Higher up that would wipe the pool's own alarm.
    """
    state, pool = tx.state, attempt.pooled_in
    name = state.pools[pool or 0].pool
    tx.record("left_pool", version=attempt.version, **state.segments[attempt.segment]._asdict(), pool=name)
    attempt.left_pool = True
    _leave_pool(tx, attempt)
    if state.rung(attempt.stage) == 0:
        renew_pool(tx, pool)


def renew_pool(tx: Transaction, pool: int | None) -> None:
    """Start a pool's shared evidence anew, unless it has none."""
    if pool in tx.state.pools and tx.db.value("SELECT size FROM tapes WHERE attempt = ?", pool):
        members = [each for each in tx.state.attempts.values() if each.pooled_in == pool]
        for member in members:
            _leave_pool(tx, member)
        for member in members:
            _join_pool(tx, member)


def _pool_name(tx: Transaction, attempt: AttemptRow) -> str | None:
    state = tx.state
    if state.predecessor(state.versions[attempt.version]):
        return TRIAL
    return None if attempt.left_pool else state.contract.pool_of(*state.segments[attempt.segment])


def _join_pool(tx: Transaction, attempt: AttemptRow) -> None:
    """The members of a pool that stand on one rung share one attempt there, beside their own."""
    if (name := _pool_name(tx, attempt)) is None:
        return
    pools, place = tx.state.pools, (attempt.version, name, attempt.stage)
    shared = next((each for each in pools.values() if (each.version, each.pool, each.stage) == place), None)
    if shared is None:
        shared = _new_attempt(tx, attempt.version, _NO_SEGMENT, attempt.stage, name, attempt.began_at)
        pools[shared.id] = shared
    attempt.pooled_in = shared.id
    tx.save(attempt)


def _leave_pool(tx: Transaction, attempt: AttemptRow) -> None:
    if (pool := attempt.pooled_in) is None:
        return
    attempt.pooled_in = None
    tx.save(attempt)
    if all(each.pooled_in != pool for each in tx.state.attempts.values()):
        shared = tx.state.pools.pop(pool)
        shared.ended_at = tx.now
        tx.save(shared)


def _new_attempt(
    tx: Transaction, version: str, segment: int, stage: str, pool: str | None, began_at: float | None
) -> AttemptRow:
    state = tx.state
    earlier = """SELECT count(*) FROM attempts
                 WHERE rollout = ? AND version = ? AND segment = ? AND stage = ? AND coalesce(pool, '') = ?"""
    attempt = AttemptRow(
        rollout=state.id,
        version=version,
        segment=segment,
        pool=pool,
        stage=stage,
        number=tx.db.value(earlier, state.id, version, segment, stage, pool or "") + 1,
        revision=state.ladder.revision,
        began_at=tx.now if began_at is None else began_at,
    )
    tx.save(attempt)
    start_tape(tx.db, attempt.id)
    return attempt
