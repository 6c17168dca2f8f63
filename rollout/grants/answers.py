"""What `admit` answers. It is read from what is stored, so asking again changes nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from comparators.evidence.counters import Comparison, load_comparisons
from rollout.contract.model import Mode
from rollout.grants.grants import ENDINGS, Grant, decisions_of, load_grants
from rollout.policy.admission import content_of, is_another_task
from rollout.state.state import label_for
from rollout.state.transaction import View
from shadow.hashing import pseudonym
from shadow.records import Decision, Task
from shadow.store.records import load_tasks


class Admission(NamedTuple):
    mode: Mode
    reason: str
    grant: str | None = None


class AlreadyTaken(Admission):
    """It is not live, and yet no person is to do it: an earlier grant on the task is open or has been used."""


def answer(view: View, asked: Sequence[tuple[Task, Decision]]) -> list[Admission]:
    ids = [task.id for task, _ in asked]
    stamps = {(each.task_id, each.version): each for each in load_comparisons(view.db, view.state.id, ids)}
    picked = [stamp.task_id for stamp in stamps.values() if stamp.mode == "live"]
    grants, granted, tasks, refusals = {}, {}, {}, {}
    if picked:
        grants = {grant.task_id: grant for grant in load_grants(view, "task_id IN ?", picked)}
        granted = decisions_of(view, list(grants.values()))
        tasks = {task.id: task for task in load_tasks(view.db, view.state.id, list(grants))}
        sql = "SELECT task_id, mode, reason FROM refusals WHERE rollout = ? AND task_id IN ?"
        refusals = {id: Admission(mode, reason) for id, mode, reason in view.db.rows(sql, view.state.id, picked)}
    stages = {attempt.id: attempt.stage for attempt in view.state.attempts.values()}
    answers = []
    for task, decision in asked:
        id = task.id
        stamp = stamps.get((id, label_for(view.state, decision)))
        grant = grants.get(id)
        if grant and stamp and grant.version == stamp.version:
            answers.append(_granted(view, grant, _difference(view, (tasks[id], granted[id]), (task, decision))))
        elif grant and grant.state_at(view.now) in ("open", "redeemed"):
            answers.append(AlreadyTaken("shadow", f"this task is granted to {grant.version}"))
        elif stamp is None or stamp.mode != "live":
            answers.append(_not_picked(view, stamp, stages.get(stamp.attempt or 0) if stamp else None))
        else:
            answers.append(refusals.get(id) or Admission("shadow", "the decision came too late to go live"))
    return answers


def _not_picked(view: View, stamp: Comparison | None, stage: str | None) -> Admission:
    if stamp is None or stamp.attempt is None:
        return Admission("shadow", "this version was not on the ladder when the task came")
    mode: Mode = "draft" if stamp.mode == "draft" else "shadow"
    if stage is None:
        return Admission(mode, "it was given to a person when it came")
    if stamp.aside:
        return Admission(mode, "another version serves this task")
    if view.state.contract.stage(stage).mode != "live":
        return Admission(mode, f"its segment stands on {stage}, which is not live")
    return Admission(mode, f"it stays with people, by the percent and review_percent of {stage}")


def _granted(view: View, grant: Grant, difference: str | None) -> Admission:
    state = grant.state_at(view.now)
    if state == "open" and not difference:
        return Admission("live", f"granted by {grant.approved_by or grant.stage}, revision {grant.revision}", grant.id)
    rungs = view.state.rungs
    mode = next((rung.fallback for rung in rungs if rung.name == grant.stage), rungs[0].fallback)
    return (AlreadyTaken if state in ("open", "redeemed") else Admission)(mode, difference or ENDINGS[state])


def _difference(view: View, granted: tuple[Task, Decision], asked: tuple[Task, Decision]) -> str | None:
    task, decision = asked
    if content_of(decision) != content_of(granted[1]):
        return "the decision differs from the one that was granted"
    as_stored = replace(task, subject=task.subject and pseudonym(task.subject, view.state.subject_key))
    return "the task differs from the one that was granted" if is_another_task(granted[0], as_stored) else None
