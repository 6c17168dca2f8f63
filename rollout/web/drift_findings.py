"""The drift reports that found the agent worse, until a person has dealt with them."""

from fastapi import APIRouter, Response

from rollout.api.access import Permission
from rollout.api.roster import Named
from rollout.drift.store import list_reports, load_report
from rollout.reports.attention import AttentionItem
from rollout.reports.timeline import timeline
from rollout.state.transaction import View
from rollout.web.pages import Form, Visitor
from shadow.times import DAY, format_time

router = APIRouter()

#: Two weekly reports follow in this time. They compare with a fixed baseline too, so they find a fault that lasts.
LISTED_FOR = 14 * DAY
_SEEN = "drift_seen"
_NEWEST = 50


def unseen_drift(view: View) -> list[AttentionItem]:
    """A later report with no finding ends none: no change since a bad week is not a recovery."""
    since = format_time(view.now - LISTED_FOR)
    found = [each for each in list_reports(view, _NEWEST) if each.finding == "worse" and each.at > since]
    seen = _seen(view) if found else set()
    return [
        AttentionItem("drift", f"Drift was found: {each.title}.", str(each.id), detail=each.headline)
        for each in found
        if each.id not in seen
    ]


@router.post("/rollouts/{name}/drift/{id}/seen")
def mark_seen(visit: Visitor, served: Named, id: int, form: Form) -> Response:
    visit.require(Permission.STEER)
    with served.rollout.transaction() as tx:
        title = load_report(tx, id).title
        if id not in _seen(tx):
            tx.record(_SEEN, visit.principal.name, report=id, title=title)
    back = "/" if "from_all" in form else f"/rollouts/{served.rollout.name}"
    return visit.redirect(back, f"“{title}” is marked as seen. It stays under Drift.")


def _seen(view: View) -> set[object]:
    return {each.details.get("report") for each in timeline(view, [_SEEN], limit=2 * _NEWEST)}
