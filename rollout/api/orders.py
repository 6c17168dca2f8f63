"""Routes by which a person steers a rollout: one for each of the ladder's commands."""

from fastapi import APIRouter

from rollout.api.access import Permission, needs
from rollout.api.offers import offer
from rollout.api.roster import WithinReach
from rollout.operations.steering import STEERING

router = APIRouter()


# It is here since a halt may need it first. Every role that has a command may list grants.
@router.get("/rollout-names", dependencies=[needs(Permission.LIST_GRANTS)])
async def rollout_names(reached: WithinReach) -> list[str]:
    """Name the rollouts that the caller sees."""
    return sorted(each.rollout.name for each in reached)


for _steering in STEERING.values():
    offer(router, _steering, Permission.STEER)
