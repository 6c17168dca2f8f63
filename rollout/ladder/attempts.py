"""Putting segments on rungs. Every change of place begins an attempt, with evidence of its own."""

from sqlalchemy import bindparam, func, select

from comparators.evidence.tapes import start_tape
from comparators.tables import TAPES
from rollout.grants.grants import revoke
from rollout.state.actors import GREENROOM
from rollout.state.state import TRIAL
from rollout.state.tables import ATTEMPTS, AttemptRow, VersionRow
from rollout.state.transaction import Transaction
from shadow.store.sql import ROLLOUT, Prepared, rows_of

_NO_SEGMENT = 0
_EARLIER = Prepared(
    select(func.count()).where(
        rows_of(ATTEMPTS, ROLLOUT, **{name: bindparam(name) for name in ("version", "segment", "stage")}),
        func.coalesce(ATTEMPTS.c.pool, "") == bindparam("pool"),
    )
)


def begin_attempt(tx: Transaction, version: str, segment: int, rung: int, began_at: float | None = None) -> AttemptRow:
    """End the segment's present attempt, if it has one, and begin one on that rung with no evidence."""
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
        tx.notify("demoted", f"{segment}: {attempt.version} is moved down to {moved.stage}. Reason: {reason}", **step)
    elif event == "promoted":
        tx.notify("promoted", f"{segment}: {attempt.version} climbs to {moved.stage}. Reason: {reason}", **step)


def retry_attempt(
    tx: Transaction, attempt: AttemptRow, reason: str, actor: str, *, excused: int, leaves_pool: bool
) -> None:
    """Begin anew on the same rung. So many decisions on which a veto rule failed no longer hold the segment."""
    attempt.excused, attempt.left_pool = excused, attempt.left_pool or leaves_pool
    move(tx, attempt, tx.state.rung(attempt.stage), "restarted", reason, actor)


def defer_writes(attempt: AttemptRow, bar: float | None) -> None:
    """Before a promotion, note the bar that `writes_agreed` has yet to prove. A live attempt takes it over."""
    attempt.writes_bar = bar


def successor_of(tx: Transaction, held: AttemptRow, version: str) -> AttemptRow:
    """That version's attempt in the same segment, which stays out of its pool if `held` has left it."""
    attempt = tx.state.attempts.get((version, held.segment)) or begin_attempt(tx, version, held.segment, 0)
    attempt.left_pool = held.left_pool
    return attempt


def regroup(tx: Transaction, version: VersionRow) -> None:
    """Put each of the version's segments in the pool that it belongs in now."""
    for attempt in tx.state.attempts_of(version):
        present = tx.state.pools.get(attempt.pooled_in or 0)
        if (present.pool if present else None) != _pool_name(tx, attempt):
            _leave_pool(tx, attempt)
            _join_pool(tx, attempt)


def quit_pool(tx: Transaction, attempt: AttemptRow) -> None:
    """Let a member whose own alarm has fired go on alone.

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
    if pool in tx.state.pools and tx.db.value(select(TAPES.c.size).where(TAPES.c.attempt == pool)):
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
    earlier = tx.db.value(_EARLIER, rollout=state.id, version=version, segment=segment, stage=stage, pool=pool or "")
    attempt = AttemptRow(
        rollout=state.id,
        version=version,
        segment=segment,
        pool=pool,
        stage=stage,
        number=earlier + 1,
        revision=state.ladder.revision,
        began_at=tx.now if began_at is None else began_at,
    )
    tx.save(attempt)
    start_tape(tx.db, attempt.id)
    return attempt
