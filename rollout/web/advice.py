"""What to automate, what to fix first, and what that is worth."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from rollout.advice.report import DAYS, build_advice
from rollout.api.roster import Named
from rollout.web.pages import Visitor, roles_of_versions

router = APIRouter()


@router.get("/rollouts/{name}/advice")
def advice(
    visit: Visitor, served: Named, version: str = "", days: Annotated[int, Query(ge=1, le=36_500)] = DAYS
) -> Response:
    with served.rollout.view() as view:
        found, versions = build_advice(view, version or None, days), roles_of_versions(view)
    return visit.page("advice.html", advice=found, versions=versions, days=days)
