"""Routes to list the rejected records, try them again and dismiss them."""

import asyncio
from dataclasses import asdict
from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict

from consumers.dead_letters import list_dead_letters
from rollout.api.access import Caller, Permission, needs
from rollout.api.requests import Limit, Offset, documented, read_model
from rollout.api.roster import Named
from rollout.ladder.commands import Words
from rollout.upkeep.retries import dismiss_dead_letters, retry_dead_letters
from shadow.times import format_time

router = APIRouter(prefix="/rollouts/{name}/dead-letters")

_STEER = [needs(Permission.STEER)]


class Dismissal(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ids: list[str] | Literal["all"]
    reason: Words


@router.get("", dependencies=[needs(Permission.VIEW)])
def dead_letters(served: Named, limit: Limit = 100, offset: Offset = 0) -> list[dict[str, Any]]:
    with served.rollout.view() as view:
        letters = list_dead_letters(view.db, view.state.id, limit, offset, view.state.contract.privacy)
    return [asdict(letter) | {"at": format_time(letter.at)} for letter in letters]


@router.post("/retry", dependencies=_STEER)
def retry(served: Named) -> dict[str, int]:
    return retry_dead_letters(served.rollout)._asdict()


@router.post("/dismiss", dependencies=_STEER, openapi_extra=documented(Dismissal))
async def dismiss(request: Request, served: Named, actor: Caller) -> dict[str, int]:
    asked = await read_model(request, Dismissal)
    ids = None if asked.ids == "all" else asked.ids
    return {"dismissed": await asyncio.to_thread(dismiss_dead_letters, served.rollout, ids, actor, asked.reason)}
