"""The page on which people read: would the customer have been told and promised the same?"""

import hmac

from fastapi import APIRouter, HTTPException, Response

from rollout.api.access import Permission
from rollout.api.roster import Named
from rollout.readings.queue import CLAIM_LASTS, ReadingQueue, claim, claim_readings, claimed_by_others, wanted_readings
from rollout.readings.texts import what_to_ask
from rollout.reports.task import TaskReport, report_task
from rollout.web.destinations import link
from rollout.web.marks import mark
from rollout.web.pages import SESSION, Form, Visit, Visitor
from rollout.web.progress import SoFar
from rollout.web.reviews import record_review
from shadow.errors import Refused
from shadow.records import SAME_MEANING, WITHDRAWN

router = APIRouter()

#: Each answer's checks, and what the next page says of the task.
_ANSWERS = {
    "same": ({SAME_MEANING: True}, "You read {} as the same."),
    "different": ({SAME_MEANING: False}, "You read {} as different."),
    "undo": ({WITHDRAWN: True}, "Your reading of {} is taken back."),
}
_SHOWN_IN_PART = "The console showed only a part of the text. The reader says that they read the rest elsewhere."


@router.get("/rollouts/{name}/readings")
def readings(visit: Visitor, served: Named, progress: SoFar, id: str = "", of: str | None = None) -> Response:
    """Show the next task, or else task `id` of version `of`. Either way it takes one look at the gates."""
    holder, queue = _holder(visit), None
    if visit.principal.may(Permission.REVIEW) and not id:
        queue = claim_readings(served.rollout, holder, progress.version, skipped=progress.skipped)
    with served.rollout.view() as view:
        if queue is None:
            left, wanted = wanted_readings(view, progress.version, len(progress.skipped) + 1)
            queue = ReadingQueue(left, [each for each in wanted if each.task_id not in progress.skipped])
        shown = (id, of) if id else queue.tasks[0].key if queue.tasks else None
        it = report_task(view, *shown) if shown else None
        return visit.page(
            "readings.html",
            it=it,
            marked=it and mark(it.spans),
            ask=it and what_to_ask(it),
            said=it.said_by(visit.principal.name) if it else {},
            left=queue.left,
            progress=progress,
            is_with_others=it is None
            and any(progress.version in (None, version) for _, version in claimed_by_others(view, holder)),
            claim_lasts=CLAIM_LASTS,
        )


@router.post("/rollouts/{name}/readings")
def read(visit: Visitor, served: Named, form: Form, progress: SoFar) -> Response:
    """The form names the task that it was shown with, so sending it twice judges no other."""
    visit.require(Permission.REVIEW)
    if (answer := form.get("answer")) not in _ANSWERS or not {"task_id", "version"} <= form.keys():
        raise HTTPException(400, "a reading names its task and version, and says same, different or undo")
    name, task = served.rollout.name, (form["task_id"], form["version"])
    with served.rollout.view() as view:
        it = report_task(view, *task)
    own_page = link(f"/rollouts/{name}/task", id=it.task.id, version=it.version) if "from_task" in form else None
    onward, again = progress.without(task), progress.without(task).address(*task)
    if it.is_text_erased:
        said = f"The text of task {it.task.id} has been erased, so it cannot be read. Nothing was recorded."
        return visit.redirect(own_page or onward.address(), said, is_warning=True)
    if problem := None if answer == "undo" else _problem(form, it):
        return visit.redirect(own_page or again, f"Nothing was recorded. {problem}", is_warning=True)
    if answer == "undo" and not own_page:
        # Once its reading is withdrawn, it would go to the next reader who asks.
        with served.rollout.transaction() as tx:
            claim(tx, _holder(visit), [task])
    checks, said = _ANSWERS[answer]
    record_review(visit, served, it, checks=checks, note=_SHOWN_IN_PART if it.is_clipped and answer == "same" else None)
    next_page = again if answer == "undo" else progress.after_answering(task).address()
    return visit.redirect(own_page or next_page, said.format(f"task {it.task.id}"))


def _holder(visit: Visit) -> str:
    """One for each session, since two people may share a token. It is stored, so it gives no secret away."""
    return "console:" + hmac.new(visit.request.cookies[SESSION].encode(), b"holder", "sha256").hexdigest()[:32]


def _problem(form: dict[str, str], it: TaskReport) -> str | None:
    if not it.takes_reading:
        raise Refused(
            f"a reading would change nothing for task {it.task.id}, since its result does not depend on the wording"
        )
    if form.get("shown", it.fingerprint) != it.fingerprint:
        return "The reply has changed since it was shown to you. Please read it again."
    if form["answer"] == "same" and it.is_clipped and "read_the_rest" not in form:
        return "Only a part of this text is shown. Read the rest in the help desk, and tick the box that says so."
    return None
