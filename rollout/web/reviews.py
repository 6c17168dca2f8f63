"""The page on which people review: was the agent's decision right?"""

from typing import get_args

from fastapi import APIRouter, Response

from comparators.comparison import NO_VETO, REVIEW_WITHDRAWN, Found
from comparators.facts import DECISION_CHANGED
from consumers.batches import Batch
from rollout.api.access import Permission
from rollout.api.roster import Named
from rollout.api.served import Served
from rollout.reports.review_queue import OBJECTION_STEPS, OVERRIDE_REASONS, most_urgent_queue, review_queue
from rollout.reports.task import TaskReport, report_task
from rollout.web.pages import Form, Visit, Visitor, roles_of_versions
from rollout.web.progress import Progress, SoFar
from shadow.records import VetoKind
from shadow.records.parsing import parse_value

router = APIRouter()


@router.get("/rollouts/{name}/review")
def queue(visit: Visitor, served: Named, progress: SoFar, id: str | None = None, of: str | None = None) -> Response:
    return _review_page(visit, served, progress, id, of)


@router.post("/rollouts/{name}/review")
def review(visit: Visitor, served: Named, form: Form, progress: SoFar) -> Response:
    """The form names the task that it was shown with, so sending it twice judges no other."""
    visit.require(Permission.REVIEW)
    with served.rollout.view() as view:
        it = report_task(view, form.get("task_id", ""), form.get("version"))
    task = (it.task.id, it.version)
    if form.get("answer") == "undo":
        record_review(visit, served, it, checks={REVIEW_WITHDRAWN: True})
        return visit.redirect(progress.without(task).address(*task), f"Your review of task {it.task.id} is taken back.")
    if problem := _problem(form, it):
        return _review_page(visit, served, progress, *task, form, problem)
    verdict, checks = form["verdict"], _checks(form, it.said_by(visit.principal.name))
    stated = {"correct": verdict == "correct", "veto": form.get("veto"), "note": form.get("note")}
    record_review(visit, served, it, checks=checks or None, **stated)
    if verdict == "veto":
        # Only `clear` ends a halt, so there is nothing to undo here.
        said = f"Task {it.task.id} has a veto, and {it.version} is halted."
        return visit.redirect(progress.without(task).address(), said)
    said = f"Task {it.task.id} is marked {'correct' if verdict == 'correct' else 'not correct'}."
    return visit.redirect(progress.after_answering(task).address(), said)


def record_review(visit: Visit, served: Served, it: TaskReport, **stated: object) -> None:
    """Store a review under the visitor's name. It has no time, which makes it their latest word."""
    review = {"task_id": it.task.id, "version": it.version, "by": visit.principal.name, **stated}
    served.rollout.ingest(Batch([(parse_value("reviews", review), None)]))


def _checks(form: dict[str, str], earlier: Found) -> dict[str, bool]:
    """A correction also takes back the reasons and steps that the earlier review ticked, and this one does not."""
    checks = {name: False for name, said in earlier.items() if said and name.startswith(("override:", "objection:"))}
    if reason := form.get("override"):
        checks[f"override:{reason}"] = True
    if NO_VETO in form and form["verdict"] != "veto":
        checks[NO_VETO] = True
    if answer := form.get("objection"):
        checks[DECISION_CHANGED] = answer == "changed"
    return checks | {f"objection:{step}": True for step in OBJECTION_STEPS if step in form}


def _as_form(said: Found) -> dict[str, str]:
    """The form as the person left it."""
    given = {step: "on" for step in OBJECTION_STEPS if said.get(f"objection:{step}")}
    if reason := next((each for each in OVERRIDE_REASONS if said.get(f"override:{each}")), None):
        given["override"] = reason
    if DECISION_CHANGED in said:
        given["objection"] = "changed" if said[DECISION_CHANGED] else "upheld"
    return given


def _problem(form: dict[str, str], it: TaskReport) -> str | None:
    verdict = form.get("verdict")
    if verdict not in ("correct", "wrong", "veto") or form.get("override") not in (None, *OVERRIDE_REASONS):
        return "a review says correct, wrong or veto, and may give one of the listed reasons"
    if form.get("objection") not in (None, "changed", "upheld"):
        return "the answer to an objection is changed or upheld"
    if it.decision is None:
        return f"{it.version} has made no decision on this task, so there is nothing to review"
    if it.is_erased and verdict == "correct":
        return "the text of this task has been erased, so nobody can see that it was correct"
    if verdict != "veto":
        return "you chose a kind of veto; raise it with its own button, or choose None" if "veto" in form else None
    if form.get("veto") not in get_args(VetoKind) or not form.get("note", "").strip():
        return "a veto halts the version, so it needs its kind and a note"
    return None


def _review_page(
    visit: Visit,
    served: Served,
    progress: Progress,
    id: str | None,
    of: str | None,
    given: dict[str, str] | None = None,
    problem: str | None = None,
) -> Response:
    with served.rollout.view() as view:
        versions = roles_of_versions(view)
        if id or progress.version:
            found = review_queue(view, view.state.version(of or progress.version).label, progress.skipped)
        else:
            found = most_urgent_queue(view, progress.skipped)
        it = report_task(view, task_id, found.version) if (task_id := id or found.task_id) else None
    said = it.said_by(visit.principal.name) if it else {}
    return visit.page(
        "review.html",
        422 if problem else 200,
        it=it,
        tier=found.tier if task_id == found.task_id else None,
        waiting=found.waiting,
        versions=versions,
        progress=progress,
        said=said,
        reasons=OVERRIDE_REASONS,
        objection_steps=OBJECTION_STEPS,
        veto_kinds=get_args(VetoKind),
        given=given or _as_form(said),
        problem=problem,
    )
