"""The audit log as sentences."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from rollout.state.transaction import View
from shadow.redaction import Redactor

#: The events that change what an agent may do.
STEPS = {
    "promoted": "{language} × {cohort} climbs from {from_stage} to {stage}",
    "demoted": "{language} × {cohort} is moved down from {from_stage} to {stage}",
    "restarted": "{language} × {cohort} starts anew on {stage}",
    "left_pool": "{language} × {cohort} leaves the pool {pool}",
    "opened": "{stage} opens",
    "closed": "{stage} closes",
    "widened": "The wider limits of {stage} apply",
    "approval_wanted": "{stage} asks for approval",
    "approved": "{stage} is approved",
    "tested": "{requirement} does not pass",
    "paused": "The rollout is paused",
    "halted": "The rollout is halted",
    "resumed": "The rollout is resumed",
    "restored": "Changes from {began} to {ended} are lost: {cause}",
    "records_lost": "Records from {began} to {ended} are lost: {cause}",
    "gaps_waived": "Budgets and once_per no longer allow for what was lost",
    "veto": "Veto: {kind} on task {task_id}",
    "cleared": "The vetoes are cleared",
    "revised": "Revision {revision} of the contract applies",
    "retired": "The version is retired",
    "trial_ended": "The version’s trial as the draft ends",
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
    "command_refused": "The command {command} is refused, since {cause}",
    "rolled_back": "A rollback is ordered",
    "token_added": "{name} has a token with the role {role}",
    "token_revoked": "The token of {name} is revoked",
    "calibrated": "The check {check} is calibrated",
    "dead_letters_dismissed": "Dead letters are dismissed: {letters}",
    "erased": "Customers’ text is erased on request",
    "retention_applied": "Customers’ text from before {before} is erased",
    "drift_report": "A drift report is made: {title}",
}


class Happening(NamedTuple):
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
        try:
            return _SENTENCES[self.event].format_map(self.details)
        except KeyError:
            return self.event.replace("_", " ").capitalize()


def happenings(view: View, events: Sequence[str] = (), before: int | None = None, limit: int = 50) -> list[Happening]:
    """The newest first. Each kind is asked for by itself, so that rare ones are not sought among many grants."""
    sql = """SELECT number, at, actor, event, details FROM audit
             WHERE rollout = ? AND number < ? {} ORDER BY number DESC LIMIT ?"""
    start = (view.state.id, before or 2**62)
    if events:
        rows = [row for event in events for row in view.db.rows(sql.format("AND event = ?"), *start, event, limit)]
    else:
        rows = view.db.rows(sql.format(""), *start, limit)
    newest = sorted(rows, reverse=True)[:limit]
    privacy = view.state.contract.privacy
    return [
        Happening(number, at, actor, event, Redactor(privacy).reasons(_details(text)))
        for number, at, actor, event, text in newest
    ]


def _details(text: str) -> dict[str, Any]:
    """A log that was tampered with must still be readable."""
    try:
        details = json.loads(text)
    except ValueError:
        details = None
    return details if isinstance(details, dict) else {"reason": text}
