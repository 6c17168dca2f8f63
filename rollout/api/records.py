"""Routes that take records."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from fastapi import APIRouter, Request
from pydantic import BaseModel

from consumers.batches import Batch, sign
from consumers.mapping.mapper import Mapper
from consumers.quotes import quote
from rollout.api.access import Caller, Permission, needs
from rollout.api.requests import documented, parse_body
from rollout.api.roster import Named
from rollout.api.served import Served, Unmapped
from shadow import limits
from shadow.errors import InputError
from shadow.records import KINDS, RECORD_TYPES, Kind

router = APIRouter()

_NAMED = 1000
#: Both can raise a veto, so neither is for whoever may send tasks.
_GUARDED = {"reviews": Permission.REVIEW, "receipts": Permission.DISPATCH}


class Rejected(BaseModel):
    place: str
    cause: str


class Taken(BaseModel):
    """What became of a list of events. Those that the contract's `where` skips are in neither count."""

    accepted: int
    rejected: int
    #: The first of them. All are kept as dead letters.
    rejections: list[Rejected]


def _taking(kind: Kind) -> Callable[..., Awaitable[Taken]]:
    async def take(request: Request, served: Named, sender: Caller) -> Taken:
        async with served.rooms[kind].holding(request) as body:
            batch = await served.read(kind, Unmapped(len(body), partial(_read, kind, body, sender)))
            if origin := served.origin_of(request):
                batch.trace(origin)
            await served.store(batch)
        rejections = await asyncio.to_thread(_named, served, batch) if batch.rejections else []
        return Taken(accepted=len(batch.records), rejected=len(batch.rejections), rejections=rejections)

    return take


def _named(served: Served, batch: Batch) -> list[Rejected]:
    """An answer ends up in its sender's log, so it is redacted like all else."""
    privacy = served.rollout.in_force()[1].privacy
    named = batch.rejections[:_NAMED]
    return [Rejected(place=each.place, cause=quote(each.cause, each.payload, privacy).cause) for each in named]


def _read(kind: Kind, body: bytes, sender: str, mapper: Mapper, give_way: Callable[[], None]) -> Batch:
    events = parse_body(body)
    if not isinstance(events, list | dict):
        raise InputError("the body must be a JSON list of records")
    if isinstance(events, list) and len(events) > limits.REQUEST_EVENTS:
        raise InputError(f"the request has more than the limit of {limits.REQUEST_EVENTS:,} events; send several")
    batch = Batch()
    # A webhook sends one event at a time.
    for index, event in enumerate([events] if isinstance(events, dict) else events):
        give_way()
        mapper.read(kind, event, f"request[{index}]", batch)
    if kind == "reviews":
        sign(batch, sender)
    return batch


for _kind in KINDS:
    _guard = needs(_GUARDED.get(_kind, Permission.INGEST))
    _body = documented(list[RECORD_TYPES[_kind]])  # type: ignore[valid-type]
    _route = router.post(
        f"/rollouts/{{name}}/{_kind}",
        description=f"Store {_kind}. These are Greenroom's own fields. Where the contract maps events, send those.",
        name=f"store_{_kind}",
        dependencies=[_guard],
        openapi_extra=_body,
    )
    _route(_taking(_kind))
