"""What `admit` answers. It is read from what is stored, so asking again changes nothing."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from sqlalchemy import select

from comparators.evidence.counters import Comparison, load_comparisons
from rollout.contract.model import Mode
from rollout.grants.grants import ENDINGS, Grant, decisions_of, grants_of
from rollout.policy.admission import content_of, is_another_task, not_live
from rollout.policy.causes import RefusalCause, RefusalCode
from rollout.state.state import label_for
from rollout.state.tables import REFUSALS
from rollout.state.transaction import View
from shadow.hashing import pseudonym
from shadow.records import Decision, Task
from shadow.store.records import load_tasks
from shadow.store.sql import IDS, ROLLOUT, Prepared, rows_of

_REFUSALS = Prepared(
    select(*REFUSALS.c["task_id", "mode", "reason", "causes"]).where(rows_of(REFUSALS, ROLLOUT, task_id=IDS))
)


class Admission(NamedTuple):
    """Who does a task: the agent with a `grant`, or else a person."""

    mode: Mode
    reason: str
    grant: str | None = None
    causes: tuple[RefusalCause, ...] = ()
    #: It is not live, and yet no person is to do it: an earlier grant on the task is open or has been used.
    is_taken: bool = False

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
    return Admission("live", f"granted by {grant.approved_by or grant.stage}, revision {grant.revision}", grant.id)


def _difference(view: View, granted: tuple[Task, Decision], asked: tuple[Task, Decision]) -> str | None:
    task, decision = asked
    if content_of(decision) != content_of(granted[1]):
        return "the decision differs from the one that was granted"
    as_stored = replace(task, subject=task.subject and pseudonym(task.subject, view.state.subject_key))
    return "the task differs from the one that was granted" if is_another_task(granted[0], as_stored) else None
