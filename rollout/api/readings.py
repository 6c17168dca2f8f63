"""Routes for the queue of readings. The answers come back as reviews."""

from typing import Annotated

from fastapi import APIRouter, Query

from rollout.api.access import Caller, Permission, needs
from rollout.api.requests import Limit
from rollout.api.roster import Named
from rollout.readings.queue import claim_readings, wanted_readings
from rollout.readings.texts import QueueReport, report_queue

router = APIRouter()


@router.get("/rollouts/{name}/queue", dependencies=[needs(Permission.VIEW)])
def queue(served: Named, limit: Limit = 50, version: str | None = None) -> QueueReport:
    """The tasks that wait for a reading, whoever has claimed them. It changes nothing."""
    with served.rollout.view() as view:
        return report_queue(view, wanted_readings(view, version, limit))


@router.post("/rollouts/{name}/queue/claim", dependencies=[needs(Permission.REVIEW)])
def claim(
    served: Named,
    reader: Caller,
    limit: Limit = 1,
    version: str | None = None,
    skip: Annotated[list[str] | None, Query(max_length=1000)] = None,
) -> QueueReport:
    """The next tasks that no other reader has. Those that the caller held before are let go."""
    claimed = claim_readings(served.rollout, reader, version, limit, set(skip or ()))
    with served.rollout.view() as view:
        return report_queue(view, claimed)
