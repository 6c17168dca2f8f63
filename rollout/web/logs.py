"""What is on record: drift reports, incidents, dead letters and the audit log."""

from functools import partial
from typing import Literal

from fastapi import APIRouter, Response

from consumers.dead_letters import count_rejected, list_dead_letters
from rollout.api.access import Permission
from rollout.api.drift import drift_file
from rollout.api.roster import Named
from rollout.drift.store import list_reports, load_report
from rollout.reports.report import list_incidents
from rollout.reports.timeline import STEPS, timeline
from rollout.upkeep.retries import dismiss_dead_letters, retry_dead_letters
from rollout.web.pages import HEADERS, Form, Offset, Visitor, page_of
from shadow.errors import InputError
from shadow.times import DAY
from shadow.wording import counted

router = APIRouter(prefix="/rollouts/{name}")

_PAGE = 100


@router.get("/drift")
def drift_reports(visit: Visitor, served: Named, offset: Offset = 0) -> Response:
    with served.rollout.view() as view:
        settings = view.state.contract.drift
        next_due = settings.last_due(settings.last_due(view.now) + 8 * DAY)
        return visit.page("drift_list.html", page=page_of(partial(list_reports, view), offset), next_due=next_due)


@router.get("/drift/{id}")
def drift_report(
    visit: Visitor, served: Named, id: int, format: Literal["html", "md", "json"] | None = None
) -> Response:
    with served.rollout.view() as view:
        report = load_report(view, id)
    if format is None:
        return visit.page("drift.html", report=report, id=id)
    response = drift_file(report, format)
    response.headers.update(
        HEADERS | {"Content-Disposition": f'attachment; filename="{report.name}-drift-{id}.{format}"'}
    )
    return response


@router.get("/incidents")
def incidents(visit: Visitor, served: Named, offset: Offset = 0) -> Response:
    with served.rollout.view() as view:
        return visit.page("incidents.html", page=page_of(partial(list_incidents, view), offset))


@router.get("/dead-letters")
def dead_letters(visit: Visitor, served: Named, offset: Offset = 0) -> Response:
    with served.rollout.view() as view:
        letters = partial(list_dead_letters, view.db, view.state.id, privacy=view.state.contract.privacy)
        page, total = page_of(letters, offset), count_rejected(view.db, view.state.id)
    return visit.page("dead_letters.html", page=page, total=total)


@router.post("/dead-letters/retry")
def retry(visit: Visitor, served: Named, _form: Form) -> Response:
    visit.require(Permission.STEER)
    tried, rejected = retry_dead_letters(served.rollout)
    said = f"Tried {counted(tried, 'record')} again. Still rejected: {rejected:,}."
    return visit.redirect(f"/rollouts/{served.rollout.name}/dead-letters", said)


@router.post("/dead-letters/dismiss")
def dismiss(visit: Visitor, served: Named, form: Form) -> Response:
    """Dismiss only those that were shown or ticked, so never one that has come since."""
    visit.require(Permission.STEER)
    back = f"/rollouts/{served.rollout.name}/dead-letters"
    ticked = [name.removeprefix("letter:") for name in form if name.startswith("letter:")]
    if not (ids := form["shown"].split() if "all" in form and "shown" in form else ticked):
        return visit.redirect(back, "Nothing was dismissed, since no record was ticked.", is_warning=True)
    try:
        dismissed = dismiss_dead_letters(served.rollout, ids, visit.principal.name, form.get("reason", ""))
    except InputError as error:
        return visit.redirect(back, f"Nothing was dismissed: {error}.", is_warning=True)
    return visit.redirect(back, f"Dismissed {counted(dismissed, 'record')}.")


@router.get("/audit")
def audit(visit: Visitor, served: Named, before: Offset = 0, only: Literal["steps"] | None = None) -> Response:
    with served.rollout.view() as view:
        entries = timeline(view, STEPS if only else (), before, _PAGE + 1)
    more = entries[_PAGE - 1].number if len(entries) > _PAGE else None
    return visit.page("audit.html", entries=entries[:_PAGE], only=only, before=before, more=more)
