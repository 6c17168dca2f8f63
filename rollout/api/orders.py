"""Routes by which a person steers a rollout: one for each of the ladder's commands."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request

from rollout.api.access import Caller, Permission, needs
from rollout.api.requests import documented, read_model
from rollout.api.roster import Named
from rollout.ladder.commands import COMMANDS, Order

router = APIRouter(prefix="/rollouts/{name}", dependencies=[needs(Permission.STEER)])


class Steering(Order):
    #: Say what the command would change, and change nothing.
    preview: bool = False


def _steering(name: str) -> Callable[..., Awaitable[dict[str, Any]]]:
    def preview(served: Named, order: Order) -> dict[str, Any]:
        with served.rollout.view() as view:
            return COMMANDS[name].preview(view, order)._asdict()

    async def steer(request: Request, served: Named, actor: Caller) -> dict[str, Any]:
        asked = await read_model(request, Steering)
        order = Order.model_validate(asked.model_dump(exclude={"preview"}, exclude_defaults=True))
        if asked.preview:
            return await asyncio.to_thread(preview, served, order)
        return {"result": await asyncio.to_thread(served.rollout.command, name, actor, order)}

    return steer


for _name, _command in COMMANDS.items():
    router.post(f"/{_name}", name=_name, description=_command.does, openapi_extra=documented(Steering))(
        _steering(_name)
    )
