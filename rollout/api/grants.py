"""Routes that hand out grants, list them and redeem them."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from rollout.api.access import Caller, Permission, authorise, needs
from rollout.api.commits import SharedCommit
from rollout.api.offers import offer
from rollout.api.records import Taken
from rollout.api.requests import documented, parse_body
from rollout.api.roster import Named, served
from rollout.api.served import AdmitRequest
from rollout.contract.model import Mode
from rollout.grants.grants import find_grants, withhold
from rollout.operations.grants import GrantAuthority, Proposed, list_grants, list_held
from rollout.policy.causes import RefusalCode
from shadow import limits
from shadow.errors import InputError, NotFound, Refused
from shadow.json_values import dump_json, storable
from shadow.records import Decision, OptionalId, Task
from shadow.store.database import Database

router = APIRouter()

_MOST = limits.REQUEST_EVENTS
_NAME = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
_TENTATIVE = {
    "name": "tentative",
    "in": "query",
    "description": "Keep a grant from the dispatchers until it is confirmed.",
    "schema": {"type": "boolean", "default": False},
}
#: In one list, of which a generated client makes one type.
_CODES = ["granted", *(code for kind in get_args(RefusalCode) for code in get_args(kind))]


@dataclass
class DecisionToAdmit(Decision):
    """A decision, whose task is the one beside it."""

    task_id: OptionalId = None  # type: ignore[assignment]


class Asked(BaseModel):
    task: Task
    decision: DecisionToAdmit


class Admitted(BaseModel):
    """Who does the task. Unless the mode is `live`, a person does, and if it is `taken`, nobody."""

    mode: Mode
    code: Annotated[str, Field(json_schema_extra={"enum": _CODES})]
    reason: str
    grant: str | None
    taken: bool = False


class Redeemed(Proposed):
    """What a grant allows."""

    type: Literal["grant"]
    rollout: str
    thread: str | None
    sources: list[Any] | None
    grant: str
    expires_at: str
    authority: GrantAuthority


# These two write their own JSON, since someone waits for them. Their models only describe it.
@router.post(
    "/rollouts/{name}/admit",
    response_model=Admitted,
    openapi_extra=documented(Asked) | {"parameters": [_NAME, _TENTATIVE]},
)
async def admit(request: Request) -> Response:
    """Store a task with its decision, and say who does it: the agent, with a grant, or a person."""
    await authorise(request, Permission.INGEST)
    asked = await served(request, request.path_params["name"])
    if (tentative := request.query_params.get("tentative", "false").lower()) not in ("true", "false"):
        raise InputError("tentative must be true or false")
    async with asked.rooms["admit"].holding(request) as question:
        answer = await asked.admitting.submit(AdmitRequest(question, asked.origin_of(request), tentative == "true"))
    if isinstance(answer, InputError):
        raise answer
    body: dict[str, object] = {"mode": answer.mode, "code": answer.code, "reason": answer.reason, "grant": answer.grant}
    if answer.is_taken:
        body["taken"] = True
    return Response(dump_json(body), media_type="application/json")


@router.post(
    "/rollouts/{name}/confirmations", dependencies=[needs(Permission.INGEST)], openapi_extra=documented(list[str])
)
async def confirm(request: Request, served: Named) -> Taken:
    """Hand tentative grants to the dispatchers. Those that are not tentative, or no longer open, are in no count."""
    async with served.rooms["confirmations"].holding(request) as body:
        grants = parse_body(body)
        if not isinstance(grants, list) or len(grants) > _MOST or not all(isinstance(each, str) for each in grants):
            raise InputError(f"the body must be a JSON list of at most {_MOST:,} grants, each as its id")
        confirmed = await served.confirming.submit([storable(each) for each in grants])
    return Taken(accepted=confirmed, rejected=0, rejections=[])


offer(router, list_grants, Permission.LIST_GRANTS)
offer(router, list_held, Permission.VIEW)


def grant_finder(database: Database) -> SharedCommit[str, tuple[str, bool]]:
    """Gives a grant's rollout, and whether it has references. A read for each would take as many connections."""

    def find(ids: list[str]) -> list[tuple[str, bool]]:
        with database.read() as db:
            found = find_grants(db, ids)
        return [found.get(id, ("", False)) for id in ids]

    return SharedCommit(find, most=256)


@router.post("/grants/{id}/redeem", response_model=Redeemed, dependencies=[needs(Permission.DISPATCH)])
async def redeem(request: Request, id: str, actor: Caller, references: bool = False) -> Response:
    """Use a grant up, and get what it allows. Any later try is refused.

    `references` says that the caller fills references in. A grant that has any is given to no other.
    """

    def hand_back() -> str:
        with owner.rollout.transaction() as tx:
            return withhold(tx, id, actor)

    name, has_references = await request.app.state.grant_finder.submit(storable(id))
    try:
        owner = await served(request, name)
    except NotFound:
        raise NotFound("there is no such grant in the rollouts that are served here") from None
    if has_references and not references:
        raise Refused(await asyncio.to_thread(hand_back))
    return Response(dump_json(await owner.redeem(id, actor)), media_type="application/json")
