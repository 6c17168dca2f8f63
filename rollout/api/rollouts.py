"""Routes to look at a rollout, and to erase a customer's text from it."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict

from rollout.api.access import Caller, Permission, needs
from rollout.api.offers import offer
from rollout.api.requests import Limit, documented, read_model
from rollout.api.roster import Named, WithinReach
from rollout.ladder.commands import Words
from rollout.operations import status
from rollout.reports import listings
from rollout.reports.model import Report
from rollout.reports.report import build_report
from rollout.upkeep.erasure import erase_subject
from shadow.records import Id

router = APIRouter()

_VIEW, _STEER = [needs(Permission.VIEW)], [needs(Permission.STEER)]


@router.get("/rollouts", dependencies=_VIEW)
def reports(reached: WithinReach) -> list[Report]:
    """Give the report of each rollout that the caller sees."""
    found = []
    for served in reached:
        with served.rollout.view() as view:
            found.append(build_report(view))
    return found


offer(router, status.report, Permission.VIEW)
offer(router, status.incidents, Permission.VIEW)


@router.get("/rollouts/{name}/held", dependencies=_VIEW)
def held(served: Named, limit: Limit = 100) -> list[dict[str, Any]]:
    with served.rollout.view() as view:
        return listings.held(view, limit)


class Erasure(BaseModel):
    """The subject is in the body, since paths end up in access logs."""

    model_config = ConfigDict(extra="forbid")

    subject: Id
    reason: Words


@router.post("/rollouts/{name}/erase", dependencies=_STEER, openapi_extra=documented(Erasure))
async def erase(request: Request, served: Named, actor: Caller) -> dict[str, int]:
    asked = await read_model(request, Erasure)
    return (await asyncio.to_thread(erase_subject, served.rollout, asked.subject, actor, asked.reason))._asdict()
