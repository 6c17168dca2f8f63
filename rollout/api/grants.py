"""Routes that hand out grants, list them and redeem them."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from rollout.api.access import Caller, Permission, authorise, needs
from rollout.api.requests import Limit, Offset, documented, read_body
from rollout.api.roster import Named, served
from rollout.grants.grants import find_grant, withhold
from rollout.reports import listings
from shadow.errors import InputError, NotFound, Refused
from shadow.json_values import dump_json, storable
from shadow.records import Decision, Task

router = APIRouter()

_NAME = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}


class Asked(BaseModel):
    task: Task
    decision: Decision


@router.post("/rollouts/{name}/admit", openapi_extra=documented(Asked) | {"parameters": [_NAME]})
async def admit(request: Request) -> Response:
    """Store a task with its decision, and say who does it: the agent, with a grant, or a person."""
    await authorise(request, Permission.INGEST)
    asked = await served(request, request.path_params["name"])
    answer = await asked.admitting.submit((await read_body(request), asked.origin_of(request)))
    if isinstance(answer, InputError):
        raise answer
    body: dict[str, object] = {"mode": answer.mode, "code": answer.code, "reason": answer.reason, "grant": answer.grant}
    if answer.is_taken:
        body["taken"] = True
    return Response(dump_json(body), media_type="application/json")


@router.get("/rollouts/{name}/grants", dependencies=[needs(Permission.LIST_GRANTS)])
def grants(
    served: Named, state: listings.GrantFilter | None = None, limit: Limit = 100, offset: Offset = 0
) -> list[dict[str, Any]]:
    """List a rollout's grants."""
    with served.rollout.view() as view:
        return listings.grants(view, state, limit, offset)


@router.post("/grants/{id}/redeem", dependencies=[needs(Permission.DISPATCH)])
async def redeem(request: Request, id: str, actor: Caller, references: bool = False) -> Response:
    """Use a grant up, and get what it allows. Any later try is refused.

    `references` says that the caller fills references in. A grant that has any is given to no other.
    """

    def find() -> tuple[str | None, bool]:
        with request.app.state.database.read() as db:
            return find_grant(db, storable(id))

    def hand_back() -> str:
        with owner.rollout.transaction() as tx:
            return withhold(tx, id, actor)

    name, has_references = await asyncio.to_thread(find)
    try:
        owner = await served(request, name or "")
    except NotFound:
        raise NotFound("there is no such grant in the rollouts that are served here") from None
    if has_references and not references:
        raise Refused(await asyncio.to_thread(hand_back))
    return Response(dump_json(await owner.redeem(id, actor)), media_type="application/json")
