"""Routes to look at a rollout, and to erase a customer's text from it."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict

from rollout.api.access import Caller, Permission, needs
from rollout.api.requests import Limit, Offset, documented, read_model
from rollout.api.roster import Named, WithinReach
from rollout.ladder.commands import Words
from rollout.reports import listings
from rollout.reports.model import IncidentReport, Report
from rollout.reports.report import build_report, list_incidents
from rollout.upkeep.erasure import erase_subject
from shadow.records import Id

router = APIRouter()

_VIEW, _STEER = [needs(Permission.VIEW)], [needs(Permission.STEER)]


@router.get("/rollouts", dependencies=_VIEW)
def reports(reached: WithinReach) -> list[Report]:
    return [report(served) for served in reached]


@router.get("/rollouts/{name}", dependencies=_VIEW)
def report(served: Named, version: str | None = None) -> Report:
    with served.rollout.view() as view:
        return build_report(view, version)


@router.get("/rollouts/{name}/held", dependencies=_VIEW)
def held(served: Named, limit: Limit = 100) -> list[dict[str, Any]]:
    with served.rollout.view() as view:
        return listings.held(view, limit)


@router.get("/rollouts/{name}/incidents", dependencies=_VIEW)
def incidents(served: Named, limit: Limit = 100, offset: Offset = 0) -> list[IncidentReport]:
    with served.rollout.view() as view:
        return list_incidents(view, limit, offset)


class Erasure(BaseModel):
    """The subject is in the body, since paths end up in access logs."""

    model_config = ConfigDict(extra="forbid")

    subject: Id
    reason: Words


@router.post("/rollouts/{name}/erase", dependencies=_STEER, openapi_extra=documented(Erasure))
async def erase(request: Request, served: Named, actor: Caller) -> dict[str, int]:
    asked = await read_model(request, Erasure)
    return (await asyncio.to_thread(erase_subject, served.rollout, asked.subject, actor, asked.reason))._asdict()
