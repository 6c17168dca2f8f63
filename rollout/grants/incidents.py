"""Vetoes in the store. One halts its version until a person clears the incident."""

from typing import Any

from sqlalchemy import bindparam, exists

from rollout.grants.grants import AWAITS_RECEIPT, grants_of, revoke
from rollout.policy.vetoes import Veto
from rollout.state.actors import GREENROOM
from rollout.state.tables import GRANTS, INCIDENTS, IncidentRow, VetoRow
from rollout.state.transaction import Transaction
from shadow.records import Review, VetoKind
from shadow.store.records import load_decisions
from shadow.store.sql import ROLLOUT, Prepared, rows_of
from shadow.wording import folded

_UNDER_WAY = exists().where(
    GRANTS.c.rollout == INCIDENTS.c.rollout,
    GRANTS.c.version == INCIDENTS.c.version,
    AWAITS_RECEIPT,
    GRANTS.c.ended_at.between(INCIDENTS.c.opened_at - bindparam("grant_ttl"), INCIDENTS.c.opened_at),
)
_CONTAIN = Prepared(
    INCIDENTS.update()
    .where(rows_of(INCIDENTS, ROLLOUT, contained_at=None), ~_UNDER_WAY)
    .values(contained_at=bindparam("now"))
)


def raise_veto(
    tx: Transaction,
    version: str,
    task_id: str,
    veto: Veto,
    happened_at: float | None,
    actor: str = GREENROOM,
    *,
    even_if_cleared: bool = False,
) -> None:
    """Halt a version, and revoke its open grants. A veto is raised once for each task and kind.

    `even_if_cleared` is for what the person who cleared it cannot have known.
    """
    state, veto = tx.state, Veto(veto.kind, tx.redacted(veto.reason, actor))
    if state.versions[version].role == "idle":
        # `V1` is most likely `v1` as some producer spells it, and halting only `V1` would stop nothing.
        for alike in (each.label for each in state.active if folded(each.label) == folded(version)):
            raise_veto(tx, alike, task_id, veto, happened_at, actor, even_if_cleared=even_if_cleared)
    if tx.db.session.get(VetoRow, (state.id, version, task_id, veto.kind)) and not even_if_cleared:
        return
    if version not in state.incidents:
        state.incidents[version] = IncidentRow(
            rollout=state.id,
            version=version,
            recency=state.versions[version].recency,
            kind=veto.kind,
            task_id=task_id,
            happened_at=min(happened_at or tx.now, tx.now),
            opened_at=tx.now,
        )
        tx.save(state.incidents[version])
        _contain(tx, state.incidents[version], veto)
    incident = state.incidents[version].id
    details: dict[str, Any] = {
        "version": version,
        "task_id": task_id,
        "kind": veto.kind,
        "reason": veto.reason,
        "incident": incident,
    }
    tx.db.session.merge(VetoRow(rollout=state.id, at=tx.now, **details))
    tx.record("veto", actor, **details)


def heed_veto(tx: Transaction, review: Review, kind: VetoKind) -> None:
    """Raise a reviewer's veto on each version that it may be about."""
    reviewer = review.by or "a reviewer"
    decided_at = {each.version: each.at for each in load_decisions(tx.db, tx.state.id, [review.task_id])}
    for version in _vetoed_by(tx, review, [each for each in decided_at if each]):
        veto = Veto(kind, f"raised by {reviewer}")
        raise_veto(tx, version, review.task_id, veto, decided_at.get(version, review.at), reviewer)


def _vetoed_by(tx: Transaction, review: Review, deciders: list[str]) -> list[str]:
    """The version that it names, or the contract's. Unless that one plainly decided the task, also those that did."""
    state, families = tx.state, tx.state.families
    named = review.version or state.contract.agent.version
    if review.version in deciders:
        return [named]
    granted = [grant.version for grant in grants_of(tx, [review.task_id])]
    under_another_model = [each for each in deciders if families.get(each) == named]
    if named in deciders or under_another_model:
        meant = under_another_model
    elif state.versions[named].role == "idle":
        meant = deciders or [state.contract.agent.version]
    else:
        # A candidate's decision may be on its way. The review is no word on the others, unless it names none.
        meant = deciders if review.version is None else []
    return list(dict.fromkeys([named, *granted, *meant]))


def note_containment(tx: Transaction) -> None:
    """An incident, open or cleared, is contained once nothing that was being carried out when it opened still is."""
    tx.db.run(_CONTAIN, rollout=tx.state.id, now=tx.now, grant_ttl=tx.state.contract.grant_ttl)


def _contain(tx: Transaction, incident: IncidentRow, veto: Veto) -> None:
    state = tx.state
    for version in state.versions.values():
        if version.recency >= incident.recency:
            revoke(tx, "halted", f"a veto halted {incident.version}", version=version.label)
    note_containment(tx)
    text = f"{incident.version} is halted by the veto {veto.kind} on task {incident.task_id}: {veto.reason}."
    tx.notify("veto", text, version=incident.version, kind=veto.kind, task_id=incident.task_id, incident=incident.id)


def clear_incident(tx: Transaction, incident: IncidentRow, actor: str, reason: str) -> None:
    """End a veto's halt. The decision that earned the veto still never goes live."""
    incident.cleared_at, incident.cleared_by, incident.cleared_because = tx.now, actor, reason
    tx.save(incident)
    del tx.state.incidents[incident.version]
    tx.record("cleared", actor, version=incident.version, incident=incident.id, reason=reason)
