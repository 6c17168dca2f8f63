"""Where a rollout stands."""

from pydantic import BaseModel

from rollout.operations.operation import Occasion, Paging, operation
from rollout.reports.model import IncidentReport, Report
from rollout.reports.report import build_report, list_incidents


class OfVersion(BaseModel):
    #: Left out, the contract's.
    version: str | None = None


@operation("GET", "/rollouts/{name}")
def report(on: Occasion, asked: OfVersion) -> Report:
    """Say where each segment stands, and why."""
    with on.view() as view:
        return build_report(view, asked.version)


@operation("GET", "/rollouts/{name}/incidents")
def incidents(on: Occasion, asked: Paging) -> list[IncidentReport]:
    """List the incidents that vetoes opened, the open ones first."""
    with on.view() as view:
        return list_incidents(view, asked.limit, asked.offset)
