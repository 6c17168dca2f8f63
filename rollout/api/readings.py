"""Routes for the queue of readings. The answers come back as reviews."""

from typing import Annotated

from fastapi import APIRouter, Query

from rollout.api.access import Caller, Permission, needs
from rollout.api.offers import offer
from rollout.api.roster import Named
from rollout.operations.operation import Limit
from rollout.operations.readings import list_queue, take_answers
from rollout.readings.queue import claim_readings
from rollout.readings.texts import QueueReport, report_queue

router = APIRouter()


offer(router, list_queue, Permission.VIEW)
offer(router, take_answers, Permission.REVIEW)


@router.post("/rollouts/{name}/queue/claim", dependencies=[needs(Permission.REVIEW)])
def claim_queue(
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
