"""The one way to a grant. The pipeline, `admit` and a person's approval all pass through `Admissions.decide`.

It stores a grant or a refusal, and `answer` reads from that what the route says. So asking again changes nothing.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Literal, NamedTuple

from sqlalchemy import case, select

from comparators.evidence.counters import Comparison, load_comparisons, load_totals
from comparators.metrics.catalogue import CATALOGUE, share
from comparators.statistics.sequential import log_evidence
from rollout.assurance.requirements import Requirements
from rollout.contract.model import Mode
from rollout.grants.budgets import Spending, scaled
from rollout.grants.gaps import forgotten, why_not_after_gap
from rollout.grants.grants import (
    ENDINGS,
    Grant,
    add_grants,
    decisions_of,
    grant_id_of,
    grants_of,
    publish_draft,
    publish_grant,
)
from rollout.grants.obstacles import Obstacles, lately_lacking
from rollout.grants.once_per import keep_others_out, last_done, remember_grant, was_made_since
from rollout.policy.admission import (
    NOTHING_FORGOTTEN,
    Approval,
    Refusal,
    Situation,
    check_admission,
    content_of,
    is_another_task,
    not_live,
)
from rollout.policy.budgets import Charge
from rollout.policy.causes import RefusalCause, RefusalCode
from rollout.policy.guardrails import limits_repeats, once_keys
from rollout.policy.selection import left_out_by
from rollout.policy.vetoes import Proposal
from rollout.state.actors import GREENROOM
from rollout.state.state import label_for
from rollout.state.tables import REFUSALS, AttemptRow
from rollout.state.transaction import Transaction, View
from shadow.hashing import digest, pseudonym
from shadow.json_values import dump_json
from shadow.records import Decision, Task, plain_actions
from shadow.store.records import load_tasks
from shadow.store.sql import IDS, ROLLOUT, Prepared, Row, rows_of

_REFUSALS = Prepared(
    select(*REFUSALS.c["task_id", "mode", "reason", "causes"]).where(rows_of(REFUSALS, ROLLOUT, task_id=IDS))
)


class Pick(NamedTuple):
    """A decision on a task that was picked to go live."""

    proposal: Proposal
    comparison: Comparison
    segment: int
    approval: Approval | None = None


class Checks:
    """Every check between a picked decision and its grant. They change nothing, so a page can ask them too."""

    def __init__(self, view: View, ids: list[str]) -> None:
        self._view, self._state = view, view.state
        self.obstacles, self.spending = Obstacles(view, ids), Spending(view)
        self._totals = cache(partial(load_totals, view.db, view.state.id))
        may_have_forgotten = view.state.gaps or limits_repeats(view.state.binding)
        self._forgotten = forgotten(view) if may_have_forgotten else NOTHING_FORGOTTEN
        self._required: dict[str, Requirements] = {}

    def rule_on(self, pick: Pick) -> Charge | Refusal:
        """What the grant would charge, or why there is none."""
        view, attempt = self._view, self._attempt(pick)
        unproven = self._why_unproven(attempt) if attempt and pick.proposal.writes else None
        situation = Situation(
            view.now,
            self._state.rungs,
            self.rung_of(pick),
            self.spending.spent,
            partial(last_done, view.db),
            self._obstacle(pick),
            pick.approval,
            [RefusalCause("writes_agreed", unproven)] if unproven else (),
            self._forgotten,
        )
        return check_admission(pick.proposal, situation)

    def rung_of(self, pick: Pick) -> int:
        attempt = self._attempt(pick)
        return self._state.rung(attempt.stage) if attempt else 0

    def _attempt(self, pick: Pick) -> AttemptRow | None:
        return self._state.attempts.get((pick.comparison.version, pick.segment))

    def _obstacle(self, pick: Pick) -> RefusalCause | None:
        state, comparison, attempt, approval = self._state, pick.comparison, self._attempt(pick), pick.approval
        if state.gaps and (lost := why_not_after_gap(self._view, pick.proposal.task)):
            return RefusalCause("records_lost", lost)
        if stopped := state.why_stopped(state.versions[comparison.version]):
            return RefusalCause("stopped", stopped)
        if obstacle := self.obstacles.before(pick.proposal.decision, approval.replies if approval else None):
            return obstacle
        if approval and was_made_since(self._view, pick.proposal.writes, approval.held_at, is_approved=True):
            return RefusalCause("once_per", "a write that once_per limits has been made since it was held")
        if lacking := lately_lacking(self._view, pick.proposal.writes):
            return lacking
        # It was picked under limits that may since have narrowed. A person who approves it picks it anew.
        picked_under = (comparison.attempt, comparison.revision)
        if attempt is None or not (approval or picked_under == (attempt.id, state.ladder.revision)):
            return RefusalCause("changed", "its segment's stage or the contract has changed since it came")
        unmet = self._unmet(attempt) if state.contract.required else None
        return RefusalCause("requirement", unmet) if unmet else None

    def _why_unproven(self, attempt: AttemptRow) -> str | None:
        """A segment that went live before it had made any write has proven only its replies.

        Every write of the version in the segment counts, on whichever rung. What is unknown counts against it.
        """
        if (bar := attempt.writes_bar) is None:
            return None
        agreed, _, of = share(CATALOGUE["writes_agreed"], self._totals(attempt.version).get(attempt.segment, {}))
        if log_evidence(agreed, of, bar) >= -math.log(1 - self._state.contract.confidence):
            return None
        return "its segment went live on replies alone, and people have not yet agreed with enough of its writes"

    def _unmet(self, attempt: AttemptRow) -> str | None:
        """The contract describes its own agent, so a former version's results cannot be held against it."""
        if (version := self._state.versions[attempt.version]).role != "agent":
            return None
        if version.label not in self._required:
            self._required[version.label] = Requirements(self._view, version)
        return self._required[version.label].unmet(attempt.stage, self._state.segments[attempt.segment].language)


class Admissions:
    """The admissions of one batch. Nothing is stored until `write`."""

    def __init__(self, tx: Transaction, ids: list[str]) -> None:
        self._tx, self._state = tx, tx.state
        self._checks = Checks(tx, ids)
        self.obstacles = self._checks.obstacles
        self._grants: list[Grant] = []
        self._refusals: list[Row] = []
        self._told: set[str] = set()

    def decide(self, pick: Pick) -> Grant | Refusal:
        """A grant if every check allows it. The caller brings the decision, and has no say in which checks apply."""
        if keys := once_keys(self._state.binding, pick.proposal.decision.actions or []):
            keep_others_out(self._tx.db)
        ruling = self._checks.rule_on(pick)
        if isinstance(ruling, Charge):
            if keys:
                remember_grant(self._tx, keys)
            return self._grant(pick, ruling)
        if not pick.approval:
            self._refuse(pick, ruling)
        return ruling

    def write(self) -> None:
        """Store the grants and the refusals that `decide` has made."""
        add_grants(self._tx, self._grants)
        columns = "rollout, task_id, version, mode, reason, at, budget, held_at, replies, causes"
        self._tx.db.insert(REFUSALS, columns, self._refusals)

    def _grant(self, pick: Pick, charge: Charge) -> Grant:
        tx, contract, proposal = self._tx, self._state.contract, pick.proposal
        task, stage = proposal.task, self._state.rungs[self._checks.rung_of(pick)].name
        grant = Grant(
            id=grant_id_of(self._tx, task.id),
            task_id=task.id,
            thread=task.thread,
            version=pick.comparison.version,
            segment=pick.segment,
            stage=stage,
            revision=self._state.ladder.revision,
            approved_by=pick.approval.by if pick.approval else None,
            at=tx.now,
            expires_at=min(tx.now + contract.grant_ttl, contract.valid_until or math.inf),
            amount=scaled(charge.amount),
            cost=scaled(charge.cost),
            replies=self.obstacles.replies(task.id),
            is_tentative=task.id in tx.tentative or None,
        )
        self._grants.append(grant)
        self._checks.spending.charge(stage, charge)
        content = digest(
            dump_json([proposal.decision.text, plain_actions(proposal.writes, with_provides=True)]).encode()
        )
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
        if not grant.is_tentative:
            publish_grant(tx, grant, proposal.decision)
        return grant

    def _refuse(self, pick: Pick, refusal: Refusal) -> None:
        tx, task, decision, version = self._tx, pick.proposal.task, pick.proposal.decision, pick.comparison.version
        mode, budget = self._state.rungs[self._checks.rung_of(pick)].fallback, refusal.ceiling and refusal.ceiling.stage
        # What holds a decision is kept word for word, since an approval is matched against it.
        reason = refusal.reason if refusal.held else tx.redacted(refusal.reason)
        held = (tx.now, self.obstacles.replies(task.id)) if refusal.held else (None, None)
        causes = dump_json([(each.code, each.about, each.limit) for each in refusal.causes])
        self._refusals.append((self._state.id, task.id, version, mode, reason, tx.now, budget, *held, causes))
        tx.record(
            "refused",
            task_id=task.id,
            version=version,
            reason=refusal.reason,
            code=refusal.causes[0].code,
            held=refusal.held,
        )
        if mode == "draft" and not decision.error and not self.obstacles.is_moot(task.id):
            publish_draft(tx, decision, task.thread, refusal.reason, held=refusal.held)
        if (ceiling := refusal.ceiling) and (condition := f"budget {ceiling.stage}") not in self._told:
            self._told.add(condition)
            if not tx.has_told(condition, within=ceiling.budget.per):
                tx.mark_told(condition)
                tx.notify("budget_spent", f"A task went to a person, since {refusal.reason}.", stage=ceiling.stage)


def decline(tx: Transaction, task_id: str, actor: str, reason: str) -> None:
    """Keep a person's no to a held decision beside its refusal."""
    held = REFUSALS.update().where(rows_of(REFUSALS, tx.state.id, task_id=task_id))
    tx.db.run(held.values(declined_by=actor, declined_because=reason))


def release_erased(tx: Transaction, ids: list[str]) -> None:
    """An erased decision can no longer be approved, and why it was declined may quote the customer."""
    erased = case((REFUSALS.c.declined_because.is_not(None), "erased"))
    held = REFUSALS.update().where(rows_of(REFUSALS, tx.state.id, task_id=ids))
    tx.db.run(held.values(held_at=None, declined_because=erased))


class Admission(NamedTuple):
    """Who does a task: the agent with a `grant`, or else a person."""

    mode: Mode
    reason: str
    grant: str | None = None
    causes: tuple[RefusalCause, ...] = ()
    #: It is not live, and yet no person is to do it: an earlier grant on the task is open or has been used.
    is_taken: bool = False
    is_tentative: bool = False

    @property
    def code(self) -> RefusalCode | Literal["granted"]:
        return self.causes[0].code if self.causes else "granted"


def answer(view: View, asked: Sequence[tuple[Task, Decision]], made: Sequence[Comparison] = ()) -> list[Admission]:
    """For tasks that have been through the pipeline. `made` spares loading the comparisons that it has just made."""
    state, rows = view.state, {(each.task_id, each.version): each for each in made}
    keys = [(task.id, label_for(state, decision)) for task, decision in asked]
    if earlier := [id for id, version in keys if (id, version) not in rows]:
        rows |= {(each.task_id, each.version): each for each in load_comparisons(view.db, state.id, earlier)}
    grants, granted, tasks, refusals = {}, {}, {}, {}
    if picked := [row.task_id for row in rows.values() if row.mode == "live"]:
        grants = {grant.task_id: grant for grant in grants_of(view, picked)}
        granted = decisions_of(view, list(grants.values()))
        tasks = {task.id: task for task in load_tasks(view.db, state.id, list(grants))}
        refusals = {id: _stored(*rest) for id, *rest in view.db.rows(_REFUSALS, rollout=state.id, ids=picked)}
    stages = {attempt.id: attempt.stage for attempt in state.attempts.values()}
    answers = []
    for (task, decision), key in zip(asked, keys, strict=True):
        row, grant = rows.get(key), grants.get(id := task.id)
        if grant and row and grant.version == row.version:
            answers.append(_granted(view, grant, _difference(view, (tasks[id], granted[id]), (task, decision))))
        elif grant and grant.state_at(view.now) in ("open", "redeemed"):
            answers.append(_no("shadow", "other_grant", f"this task is granted to {grant.version}", is_taken=True))
        elif row is None or row.mode != "live":
            answers.append(_not_picked(view, row, stages.get(row.attempt or 0) if row else None))
        else:
            answers.append(refusals.get(id) or _no("shadow", "too_late", "the decision came too late to go live"))
    return answers


def _no(mode: Mode, code: RefusalCode, sentence: str, *, is_taken: bool = False) -> Admission:
    return Admission(mode, sentence, None, (RefusalCause(code, sentence),), is_taken)


def _stored(mode: Mode, reason: str, causes: str | None) -> Admission:
    """The sentences of its causes are stored as one."""
    codes: list[Any] = json.loads(causes or '[["unknown"]]')
    return Admission(mode, reason, None, tuple(RefusalCause(code, reason, *rest) for code, *rest in codes))


def _not_picked(view: View, row: Comparison | None, stage: str | None) -> Admission:
    if row and row.outside:
        return _no("draft" if row.mode == "draft" else "shadow", *left_out_by(stage or "its stage")[:2])
    if row is None or row.attempt is None:
        return _no("shadow", "not_picked", "this version was not on the ladder when the task came")
    mode: Mode = "draft" if row.mode == "draft" else "shadow"
    if stage is None:
        return _no(mode, "not_picked", "it was given to a person when it came")
    if row.aside:
        return _no(mode, "other_version", "another version serves this task")
    if view.state.contract.stage(stage).mode != "live":
        return _no(mode, *not_live(stage)[:2])
    return _no(mode, "not_picked", f"it stays with people, by the percent and review_percent of {stage}")


def _granted(view: View, grant: Grant, difference: str | None) -> Admission:
    state, rungs = grant.state_at(view.now), view.state.rungs
    mode = next((rung.fallback for rung in rungs if rung.name == grant.stage), rungs[0].fallback)
    if difference:
        return _no(mode, "differs", difference, is_taken=state in ("open", "redeemed"))
    if state != "open":
        return _no(mode, state, ENDINGS[state], is_taken=state == "redeemed")
    by = f"approved by {grant.approved_by}" if grant.approved_by else f"allowed on the stage {grant.stage}"
    reason = f"{by}, under revision {grant.revision} of the contract"
    return Admission("live", reason, grant.id, is_tentative=bool(grant.is_tentative))


def _difference(view: View, granted: tuple[Task, Decision], asked: tuple[Task, Decision]) -> str | None:
    task, decision = asked
    if content_of(decision) != content_of(granted[1]):
        return "the decision differs from the one that was granted"
    if (
        view.state.contract.selects
        and decision.confidence is not None
        and decision.is_less_sure_than(granted[1].confidence or 0)
    ):
        return "the decision is less sure than the one that was granted"
    as_stored = replace(task, subject=task.subject and pseudonym(task.subject, view.state.subject_key))
    return "the task differs from the one that was granted" if is_another_task(granted[0], as_stored) else None
