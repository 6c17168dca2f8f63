"""Routes to add, list and revoke named tokens."""

import asyncio
import time

from fastapi import APIRouter, Request, Response

from rollout.access.tokens import Holder, Issued, Listed, add_token, changing_tokens, list_tokens, revoke_token
from rollout.api.access import Caller, Permission, needs
from rollout.api.requests import documented, read_model

router = APIRouter(dependencies=[needs(Permission.MANAGE_TOKENS)])


@router.get("/tokens")
def tokens(request: Request) -> list[Listed]:
    with request.app.state.database.read() as db:
        return list_tokens(db)


@router.post("/tokens", openapi_extra=documented(Holder))
async def add(request: Request, response: Response, actor: Caller) -> Issued:
    def store(holder: Holder) -> Issued:
        with changing_tokens(request.app.state.database) as db:
            return add_token(db, holder, actor, time.time())

    response.headers["Cache-Control"] = "no-store"
    return await asyncio.to_thread(store, await read_model(request, Holder))


@router.delete("/tokens/{name}")
def revoke(request: Request, name: str, actor: Caller) -> dict[str, str]:
    with changing_tokens(request.app.state.database) as db:
        return {"result": revoke_token(db, name, actor, time.time())}
