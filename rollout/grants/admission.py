"""The one way to a grant. The pipeline, `admit` and a person's approval all pass through `Admissions.decide`."""

import math
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

from comparators.evidence.counters import Comparison, load_totals
from comparators.metrics import CATALOGUE, share
from comparators.statistics.sequential import log_evidence
from consumers.outbox.queue import OutboxMessage
from rollout.assurance.requirements import Requirements
from rollout.grants.budgets import Spending, scaled
from rollout.grants.gaps import forgotten, why_not_after_gap
from rollout.grants.grants import COLUMNS, Grant, describe_grant, grant_id_of, publish_draft
from rollout.grants.obstacles import Obstacles
from rollout.grants.once_per import keep_others_out, last_done, remember_grant, was_made_since
from rollout.policy.admission import Approval, Refusal, Situation, admit
from rollout.policy.budgets import Charge
from rollout.policy.guardrails import Breach, once_keys
from rollout.policy.vetoes import Proposal
from rollout.state.audit import GREENROOM
from rollout.state.tables import AttemptRow
from rollout.state.transaction import Transaction, View
from shadow.errors import Refused
from shadow.hashing import digest
from shadow.json_values import dump_json
from shadow.store.bulk import insert
from shadow.store.sql import Row


class WriteProofs:
    def __init__(self, view: View) -> None:
        self._alpha = 1 - view.state.contract.confidence
        self._totals = cache(partial(load_totals, view.db, view.state.id))

    def why_unproven(self, attempt: AttemptRow) -> str | None:
        """Every write of the version in the segment counts, on whichever rung. What is unknown counts against it."""
        if (bar := attempt.writes_bar) is None:
            return None
        agreed, _, of = share(CATALOGUE["writes_agreed"], self._totals(attempt.version).get(attempt.segment, {}))
        if log_evidence(agreed, of, bar) >= -math.log(self._alpha):
            return None
        return "its segment went live on replies alone, and people have not yet agreed with enough of its writes"


class Pick(NamedTuple):
    """A decision on a task that the hashes picked to go live."""

    proposal: Proposal
    stamp: Comparison
    segment: int
    approval: Approval | None = None


class Checks:
    def __init__(self, view: View, ids: list[str]) -> None:
        self._view, self._state = view, view.state
        self.obstacles, self.spending = Obstacles(view, ids), Spending(view)
        self._write_proofs = WriteProofs(view)
        self._required: dict[str, Requirements] = {}

    def rule_on(self, pick: Pick) -> Charge | Refusal:
        """What the grant would charge, or why there is none."""
        view, attempt = self._view, self._attempt(pick)
        unproven = self._write_proofs.why_unproven(attempt) if attempt and pick.proposal.writes else None
        situation = Situation(
            view.now,
            self._state.rungs,
            self.rung_of(pick),
            self.spending.spent,
            partial(last_done, view.db),
            self._obstacle(pick),
            pick.approval,
            [Breach("writes_agreed", unproven)] if unproven else (),
            forgotten(view),
        )
        return admit(pick.proposal, situation)

    def rung_of(self, pick: Pick) -> int:
        attempt = self._attempt(pick)
        return self._state.rung(attempt.stage) if attempt else 0

    def _attempt(self, pick: Pick) -> AttemptRow | None:
        return self._state.attempts.get((pick.stamp.version, pick.segment))

    def _obstacle(self, pick: Pick) -> str | None:
        state, stamp, attempt = self._state, pick.stamp, self._attempt(pick)
        stopped = state.why_stopped(state.versions[stamp.version])
        if reason := why_not_after_gap(self._view, pick.proposal.task) or stopped:
            return reason
        if obstacle := self.obstacles.before(pick.proposal.decision, pick.approval.replies if pick.approval else None):
            return obstacle.reason
        if pick.approval and was_made_since(self._view, pick.proposal.writes, pick.approval.held_at, is_approved=True):
            return "a write that once_per limits has been made since it was held"
        # The hashes picked it under limits that may since have narrowed. A person who approves it picks it anew.
        is_picked = pick.approval or (
            attempt and (attempt.id, state.ladder.revision) == (stamp.attempt, stamp.revision)
        )
        if attempt is None or not is_picked:
            return "its segment's stage or the contract has changed since it came"
        return self._unmet(attempt)

    def _unmet(self, attempt: AttemptRow) -> str | None:
        """The contract describes its own agent, so a former version's results cannot be held against it."""
        if (version := self._state.versions[attempt.version]).role != "agent":
            return None
        if version.label not in self._required:
            self._required[version.label] = Requirements(self._view, version)
        return self._required[version.label].unmet(attempt.stage, self._state.segments[attempt.segment].language)


_as_row = attrgetter(*COLUMNS.split(", "))
_REFUSAL_COLUMNS = "rollout, task_id, version, mode, reason, at, budget, held_at, replies"


class Admissions:
    """The admissions of one batch. Nothing is stored until `write`."""

    def __init__(self, tx: Transaction, ids: list[str]) -> None:
        self._tx, self._state = tx, tx.state
        self._checks = Checks(tx, ids)
        self.obstacles = self._checks.obstacles
        self._grants: list[Row] = []
        self._refusals: list[Row] = []
        self._told: set[str] = set()

    def decide(self, pick: Pick) -> Grant | Refusal:
        """A grant if every check allows it. The caller brings the decision, and has no say in which checks apply."""
        if keys := once_keys(self._state.binding, pick.proposal.decision.actions or []):
            keep_others_out(self._tx.db)
        ruling = self._checks.rule_on(pick)
        if isinstance(ruling, Charge):
            remember_grant(self._tx, keys)
            return self._grant(pick, ruling)
        if not pick.approval:
            self._refuse(pick, ruling)
        return ruling

    def write(self) -> None:
        if insert(self._tx.db, "grants", f"rollout, {COLUMNS}", self._grants) < len(self._grants):
            raise Refused("a task never gets a second grant")
        insert(self._tx.db, "refusals", _REFUSAL_COLUMNS, self._refusals)

    def _grant(self, pick: Pick, charge: Charge) -> Grant:
        tx, contract, proposal = self._tx, self._state.contract, pick.proposal
        task, stage = proposal.task, self._state.rungs[self._checks.rung_of(pick)].name
        grant = Grant(
            id=grant_id_of(self._tx, task.id),
            task_id=task.id,
            thread=task.thread,
            version=pick.stamp.version,
            segment=pick.segment,
            stage=stage,
            revision=self._state.ladder.revision,
            approved_by=pick.approval.by if pick.approval else None,
            at=tx.now,
            expires_at=min(tx.now + contract.grant_ttl, contract.valid_until or math.inf),
            amount=scaled(charge.amount),
            cost=scaled(charge.cost),
            replies=self.obstacles.replies(task.id),
        )
        self._grants.append((self._state.id, *_as_row(grant)))
        self._checks.spending.add(stage, charge)
        content = digest(dump_json([proposal.decision.text, proposal.writes]).encode())
        tx.record(
            "granted",
            grant.approved_by or GREENROOM,
            grant=grant.id,
            task_id=task.id,
            version=grant.version,
            stage=stage,
            tools=[action.tool for action in proposal.writes],
            amount=str(charge.amount),
            content=f"{content + 2**63:016x}",
        )
        if contract.outputs.actions:
            body = describe_grant(tx, grant, proposal.decision)
            tx.send(OutboxMessage(contract.outputs.actions, task.thread or task.id, body, contract.grant_ttl))
        return grant

    def _refuse(self, pick: Pick, refusal: Refusal) -> None:
        tx, task, decision, version = self._tx, pick.proposal.task, pick.proposal.decision, pick.stamp.version
        mode, budget = self._state.rungs[self._checks.rung_of(pick)].fallback, refusal.ceiling and refusal.ceiling.stage
        # What holds a decision is kept word for word, since an approval is matched against it.
        reason = refusal.reason if refusal.held else tx.redacted(refusal.reason)
        held = (tx.now, self.obstacles.replies(task.id)) if refusal.held else (None, None)
        self._refusals.append((self._state.id, task.id, version, mode, reason, tx.now, budget, *held))
        tx.record("refused", task_id=task.id, version=version, reason=refusal.reason, held=refusal.held)
        if mode == "draft" and not decision.error and not self.obstacles.is_moot(task.id):
            publish_draft(tx, decision, task.thread, refusal.reason, held=refusal.held)
        if (ceiling := refusal.ceiling) and (condition := f"budget {ceiling.stage}") not in self._told:
            self._told.add(condition)
            if not tx.has_told(condition, within=ceiling.budget.per):
                tx.mark_told(condition)
                tx.notify("budget_spent", f"A task went to a person, since {refusal.reason}.", stage=ceiling.stage)
