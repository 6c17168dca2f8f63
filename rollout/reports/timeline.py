"""The audit log as sentences."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, bindparam, select

from rollout.state.audit import AuditEntry
from rollout.state.tables import AUDIT
from rollout.state.transaction import View
from shadow.redaction import Redactor
from shadow.store.sql import ROLLOUT, Prepared, rows_of
from shadow.wording import segment_name

#: The events that move one segment.
MOVES = {
    "promoted": "{segment}: moves up from {from_stage} to {stage}",
    "demoted": "{segment}: moves down from {from_stage} to {stage}",
    "restarted": "{segment}: starts again on {stage}",
    "left_pool": "{segment}: leaves the pool {pool}",
}
#: The events that change what an agent may do.
STEPS = MOVES | {
    "opened": "The stage {stage} opens",
    "closed": "The stage {stage} closes",
    "widened": "The wider limits of {stage} apply",
    "approval_wanted": "The stage {stage} waits for approval",
    "approved": "The stage {stage} is approved",
    "tested": "{requirement} does not pass",
    "paused": "The rollout is paused",
    "halted": "The rollout is halted",
    "resumed": "The rollout is resumed",
    "restored": "Changes from {began} to {ended} are lost: {cause}",
    "records_lost": "Records from {began} to {ended} are lost: {cause}",
    "gaps_waived": "Budgets and once_per limits stop making allowance for the lost records",
    "veto": "Veto: {kind} on task {task_id}",
    "cleared": "The vetoes are cleared",
    "revised": "Revision {revision} of the contract applies",
    "retired": "The version is retired",
    "trial_ended": "The version’s trial ends",
    "model_changed": "The model changes from {from_model} to {model}",
}
_SENTENCES = STEPS | {
    "granted": "Task {task_id} is granted on {stage}, for an amount of {amount}",
    "refused": "Task {task_id} goes to a person",
    "declined": "The held decision on task {task_id} is declined",
    "redeemed": "The grant for task {task_id} is redeemed",
    "redemption_refused": "The grant for task {task_id} cannot be redeemed",
    "revoked": "The grant for task {task_id} is revoked",
    "expired": "The grant for task {task_id} expires",
    "receipt": "The receipt for task {task_id} says {status}",
    "command_refused": "The command {command} is refused: {cause}",
    "rolled_back": "A rollback is ordered",
    "applied": "Revision {revision} of the contract is applied",
    "allowance_set": "The allowance for the contract is set",
    "token_added": "{name} has a token with the role {role}",
    "token_revoked": "The token of {name} is revoked",
    "calibrated": "The check {check} is calibrated",
    "dead_letters_dismissed": "Dead letters are dismissed: {letters}",
    "erased": "Customers’ text is erased on request",
    "retention_applied": "Customers’ text from before {before} is erased",
    "drift_report": "A drift report is made: {title}",
    "drift_seen": "A drift report is marked as seen: {title}",
}

_ENTRIES = (
    select(*AUDIT.c[AuditEntry._fields])
    .where(rows_of(AUDIT, ROLLOUT), AUDIT.c.number < bindparam("before"))
    .order_by(AUDIT.c.number.desc())
    .limit(bindparam("limit"))
    .offset(bindparam("offset", type_=BigInteger))
)
_ALL, _OF_EVENT = Prepared(_ENTRIES), Prepared(_ENTRIES.where(AUDIT.c.event == bindparam("event")))


class TimelineEntry(NamedTuple):
    number: int
    at: float
    actor: str
    event: str
    details: dict[str, Any]

    @property
    def sentence(self) -> str:
        if self.event == "approved" and "task_id" in self.details:
            return f"The held decision on task {self.details['task_id']} is approved"
        if self.event == "refused" and self.details.get("held"):
            return f"The decision on task {self.details.get('task_id')} is held for a person’s approval"
        if self.event == "tested" and self.details.get("passed"):
            return f"{self.details.get('requirement')} passes"
        segment = segment_name(str(self.details.get("language")), str(self.details.get("cohort")))
        try:
            return _SENTENCES[self.event].format_map(self.details | {"segment": segment})
        except KeyError:
            return self.event.replace("_", " ").capitalize()


def timeline(view: View, events: Collection[str] = (), before: int = 0, limit: int = 50) -> list[TimelineEntry]:
    """List the newest entries of these events, or of all, with their details redacted."""
    # Each event is asked for by itself, so that rare ones are not sought among many grants.
    entries = [each for event in events or [""] for each in newest_entries(view, event, limit, before=before)]
    privacy = view.state.contract.privacy
    return [
        TimelineEntry(number, at, actor, event, Redactor(privacy).reasons(_details(text)))
        for number, at, actor, event, text, _ in sorted(entries, reverse=True)[:limit]
    ]


def newest_entries(view: View, event: str | None, limit: int, *, before: int = 0, offset: int = 0) -> list[AuditEntry]:
    """Read the log backwards, from its end or from before the entry with that number."""
    asked = {"rollout": view.state.id, "event": event, "before": before or 2**62, "limit": limit, "offset": offset}
    return list(map(AuditEntry._make, view.db.rows(_OF_EVENT if event else _ALL, **asked)))


def _details(text: str) -> dict[str, Any]:
    """A log that was tampered with must still be readable."""
    try:
        details = json.loads(text)
    except ValueError:
        details = None
    return details if isinstance(details, dict) else {"reason": text}
