"""Routes that change a contract or an allowance. Their rollout need not exist yet."""

import re

from fastapi import APIRouter, Request

from rollout.api.access import Permission, Principal
from rollout.api.offers import offer
from rollout.api.roster import Named, served
from rollout.operations import contracts
from rollout.operations.operation import Occasion
from rollout.rollout import Rollout
from shadow.section import NAME

router = APIRouter()


async def _on_any_name(request: Request, name: str) -> Occasion:
    caller: Principal = request.state.principal
    if not (caller.reaches(name) and re.fullmatch(NAME, name)):
        await served(request, name)  # For its 404, which does not tell whether there is such a rollout.
    (caller := caller.on(name)).require(request.state.permission)
    rollout = Rollout(request.app.state.database, name)
    if caller.may(Permission.ALLOW):
        return Occasion(rollout.database, caller.name, rollout)
    return contracts.TeamOccasion(rollout.database, caller.name, rollout, caller.by_name().may(Permission.APPLY))


async def _on_one_that_is_served(request: Request, name: str, _served: Named) -> Occasion:
    return await _on_any_name(request, name)


offer(router, contracts.diff, Permission.APPLY, _on_any_name)
offer(router, contracts.apply, Permission.APPLY, _on_any_name)
offer(router, contracts.revert, Permission.APPLY, _on_one_that_is_served)
offer(router, contracts.allowance, Permission.APPLY, _on_any_name)
offer(router, contracts.allow, Permission.ALLOW, _on_any_name)
