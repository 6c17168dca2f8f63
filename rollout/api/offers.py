"""An operation as a route."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel

from rollout.api.access import Caller, Permission, needs
from rollout.api.requests import documented, read_model
from rollout.api.roster import Named
from rollout.operations.operation import Nothing, Occasion, Operation


async def _on_a_rollout(served: Named, actor: Caller) -> Occasion:
    return Occasion(served.rollout.database, actor, served.rollout)


async def _on_the_database(request: Request, actor: Caller) -> Occasion:
    return Occasion(request.app.state.database, actor)


def offer(
    router: APIRouter,
    operation: Operation[Any, Any],
    permission: Permission,
    occasion: Callable[..., Awaitable[Occasion]] | None = None,
    documented_as: type[BaseModel] | None = None,
) -> None:
    """Add the operation's route, for those with this permission on its rollout.

    That rollout must be served here. For one that need not be, give a dependency that makes the `occasion`.
    `documented_as` is for an operation that refuses some keys of its request.
    """
    given = Depends(occasion or (_on_a_rollout if "{name}" in operation.path else _on_the_database))
    has_body = operation.method == "POST" and operation.request is not Nothing

    # FastAPI has threads of its own for this one. So however many people read, a halt finds a thread.
    def read(on: Annotated[Occasion, given], asked: Annotated[operation.request, Query()]) -> Any:  # type: ignore[name-defined]
        return operation.run(on, asked)

    async def change(on: Annotated[Occasion, given], request: Request) -> Any:
        asked = await read_model(request, operation.request) if has_body else Nothing()
        return await asyncio.to_thread(operation.run, on, asked)

    router.add_api_route(
        operation.path,
        read if operation.method == "GET" else change,
        methods=[operation.method],
        name=operation.name,
        description=operation.does,
        dependencies=[needs(permission)],
        response_model=operation.answer,
        openapi_extra=documented(documented_as or operation.request) if has_body else None,
    )
