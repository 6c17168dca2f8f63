"""When a revision widens a stage that is in use, the old limits still bind it until it is earned again or approved."""

from rollout.contract.model import Contract, Stage
from rollout.policy.revisions import widens
from rollout.state.actors import GREENROOM
from rollout.state.state import load_revisions, stored_contract
from rollout.state.tables import WideningRow
from rollout.state.transaction import Transaction


def bind_widened_stages(tx: Transaction, old: Contract, in_use: list[Stage]) -> set[str]:
    """Keep the old limits in force on each stage in use that the revision widens, and give those stages."""
    state, new = tx.state, tx.state.contract
    kept = {stage.name for stage in new.stages[1:] if _has_stage(old, stage)}
    outgrown = [
        w for w in state.widenings if w.stage not in kept or not widens(state.earlier[w.revision], new, w.stage)
    ]
    widened = [stage for stage in in_use if stage.name in kept and widens(old, new, stage.name)]
    added = [row for stage in widened if (row := _widening(tx, stage))]
    state.widenings = [each for each in state.widenings if all(each is not gone for gone in outgrown)] + added
    for row in outgrown:
        tx.delete(row)
    for row in added:
        tx.save(row)
        tx.record("approval_wanted", stage=row.stage)
        text = f"The revised contract widens {row.stage}. That applies once its rung is earned again, or approved."
        tx.notify("approval_wanted", text, stage=row.stage)
    return {stage.name for stage in widened}


def widen(tx: Transaction, stage: str, reason: str, actor: str = GREENROOM) -> None:
    """Let the present revision's wider limits apply to a stage."""
    for row in [each for each in tx.state.widenings if each.stage == stage]:
        tx.state.widenings.remove(row)
        tx.delete(row)
    tx.record("widened", actor, stage=stage, reason=reason)


def _widening(tx: Transaction, stage: Stage) -> WideningRow | None:
    """A stage may be in force that the last revisions do not have, while its removal waits for approval."""
    state = tx.state
    documents = load_revisions(tx.db, state.id)
    earlier = (number for number in reversed(documents) if number < state.ladder.revision)
    revision = next(number for number in earlier if _has_stage(stored_contract(documents[number]), stage))
    state.earlier[revision] = stored_contract(documents[revision])
    is_bound = any((each.stage, each.revision) == (stage.name, revision) for each in state.widenings)
    return None if is_bound else WideningRow(rollout=state.id, stage=stage.name, revision=revision)


def _has_stage(contract: Contract, stage: Stage) -> bool:
    return any((each.name, each.mode) == (stage.name, stage.mode) for each in contract.stages)
