"""Routes for the stored drift reports."""

from typing import Literal

from fastapi import APIRouter, Response

from rollout.api.access import Permission, needs
from rollout.api.roster import Named
from rollout.drift.model import DriftReport
from rollout.drift.store import DriftSummary, list_reports, load_report

router = APIRouter(dependencies=[needs(Permission.VIEW)])

Format = Literal["json", "html", "md"]


@router.get("/rollouts/{name}/drift")
def reports(served: Named) -> list[DriftSummary]:
    with served.rollout.view() as view:
        return list_reports(view)


@router.get("/rollouts/{name}/drift/{id}", response_model=DriftReport)
def report(served: Named, id: int, format: Format = "json") -> Response:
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
