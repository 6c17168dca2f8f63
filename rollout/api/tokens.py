"""Routes to add, list and revoke named tokens."""

from fastapi import APIRouter, Depends, Request, Response

from rollout.api.access import Caller, Permission, needs
from rollout.api.offers import offer
from rollout.operations.operation import CarriedOut, Occasion
from rollout.operations.tokens import TokenName, add_token, list_tokens, revoke_token


async def _never_cached(response: Response) -> None:
    response.headers["Cache-Control"] = "no-store"


router = APIRouter(dependencies=[Depends(_never_cached)])

offer(router, list_tokens, Permission.MANAGE_TOKENS)
offer(router, add_token, Permission.MANAGE_TOKENS)
offer(router, revoke_token, Permission.MANAGE_TOKENS)


@router.delete("/tokens/{name}", dependencies=[needs(Permission.MANAGE_TOKENS)])
def delete_token(request: Request, name: str, actor: Caller) -> CarriedOut:
    """Revoke the token of this name."""
    return revoke_token.run(Occasion(request.app.state.database, actor), TokenName(name=name))
