"""Routes for drift reports: the stored ones, and one on demand."""

from typing import Literal

from fastapi import APIRouter, Response

from rollout.api.access import Permission, needs
from rollout.api.offers import offer
from rollout.api.roster import Named
from rollout.drift.model import DriftReport
from rollout.drift.store import DriftSummary, list_reports, load_report
from rollout.operations.drift import compare_sides

router = APIRouter()

Format = Literal["json", "html", "md"]

_VIEW = [needs(Permission.VIEW)]
_TEXT = {"schema": {"type": "string"}}

offer(router, compare_sides, Permission.VIEW)  # First, or its path would pass for an id.


@router.get("/rollouts/{name}/drift", dependencies=_VIEW)
def list_drift_reports(served: Named) -> list[DriftSummary]:
    """List the newest stored reports."""
    with served.rollout.view() as view:
        return list_reports(view)


@router.get(
    "/rollouts/{name}/drift/{id}",
    dependencies=_VIEW,
    response_model=DriftReport,
    responses={200: {"content": {"text/html": _TEXT, "text/markdown": _TEXT}}},
)
def drift_report(served: Named, id: int, format: Format = "json") -> Response:
    """Give one stored report."""
    with served.rollout.view() as view:
        return drift_file(load_report(view, id), format)


def drift_file(report: DriftReport, format: Format) -> Response:
    """The report as a download, for the API and the console."""
    from rollout.drift.formats import drift_html, drift_markdown

    if format == "html":
        return Response(drift_html(report), media_type="text/html")
    if format == "md":
        return Response(drift_markdown(report), media_type="text/markdown")
    return Response(report.model_dump_json(), media_type="application/json")
