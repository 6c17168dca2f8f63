"""Routes by which a person steers a rollout: one for each of the ladder's commands."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, create_model

from rollout.api.access import Permission, needs
from rollout.api.offers import offer
from rollout.api.roster import WithinReach
from rollout.ladder.commands import COMMANDS
from rollout.operations.steering import STEERING, Steering

router = APIRouter()


# It is here since a halt may need it first. Every role that has a command may list grants.
@router.get("/rollout-names", dependencies=[needs(Permission.LIST_GRANTS)])
async def rollout_names(reached: WithinReach) -> list[str]:
    """Name the rollouts that the caller sees."""
    return sorted(each.rollout.name for each in reached)


def _keys_of(name: str) -> type[BaseModel]:
    """All commands read one type of request, and each takes only a part of it."""
    keys = ("reason", *COMMANDS[name].scope, "preview", "shown")
    fields: dict[str, Any] = {key: (Steering.model_fields[key].annotation, Steering.model_fields[key]) for key in keys}
    return create_model(f"{name.title()}Order", __config__=ConfigDict(extra="forbid", defer_build=True), **fields)


for _name, _steering in STEERING.items():
    offer(router, _steering, Permission.STEER, documented_as=_keys_of(_name))
