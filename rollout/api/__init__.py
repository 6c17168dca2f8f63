"""The HTTP API. Every route needs a token, but for `/healthz` and `/readyz`.

`create_app` lists the modules of routes. `access` says who may call what, and `served` is a rollout as they see it.
"""

import gc
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from rollout.api import (
    assurance,
    audit,
    dead_letters,
    delivery,
    drift,
    flags,
    grants,
    readings,
    records,
    rollouts,
    tokens,
)
from rollout.api.access import Doorkeeper, Permission, needs
from rollout.api.requests import write_schemas
from rollout.api.served import Served
from rollout.rollout import Rollout
from rollout.state.transaction import rollout_names
from shadow.errors import InputError, NotFound, Refused, Unavailable
from shadow.json_values import storable
from shadow.store.database import Database
from shadow.telemetry.http import NO_HTTP_TELEMETRY

if TYPE_CHECKING:
    from rollout.api.single_sign_on import Issuer

log = logging.getLogger(__name__)

_OFREP = "/ofrep/v1"
_STATUS: dict[type[Exception], int] = {NotFound: 404, Refused: 409}


def create_app(
    database: Database,
    served: Sequence[Rollout],
    admin_token: str | None,
    why_not_ready: Callable[[], str | None] = lambda: None,
    issuer: "Issuer | None" = None,
) -> FastAPI:
    """The API for these rollouts. With none, it has only the two routes for probes."""
    app = _Api(
        title="Greenroom",
        version=version("greenroom"),
        openapi_url=None,
        lifespan=_with_short_collections,
        telemetry=NO_HTTP_TELEMETRY,
    )
    app.state.served = {rollout.name: Served(rollout) for rollout in served}
    app.state.database = database
    app.state.doorkeeper = Doorkeeper(database, admin_token, issuer)
    app.add_exception_handler(InputError, _explain)
    app.add_exception_handler(Unavailable, _put_off)
    if served:
        # A team's own service waits for `admit`, so it is tried first, and without FastAPI's work on its parameters.
        app.add_route("/v1/rollouts/{name}/admit", grants.admit, ["POST"])

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz")
    def readyz() -> JSONResponse:
        try:
            with database.read() as db:
                rollout_names(db)
        except Unavailable as error:
            log.warning("not ready: %s", error)  # Not in the answer, which anyone may ask for.
            return JSONResponse({"status": "the database cannot be reached"}, 503)
        return JSONResponse({"status": cause}, 503) if (cause := why_not_ready()) else JSONResponse({"status": "ok"})

    if served:
        for routes in (grants, readings, records, rollouts, assurance, audit, dead_letters, drift, delivery, tokens):
            app.include_router(routes.router, prefix="/v1")
        app.include_router(flags.router, prefix=_OFREP)
        app.add_api_route("/v1/openapi.json", app.openapi, dependencies=[needs(Permission.VIEW)])
    return app


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        write_schemas()
        return super().openapi()


@asynccontextmanager
async def _with_short_collections(_app: FastAPI) -> AsyncIterator[None]:
    """A full garbage collection would walk all that was imported, while every request waits a tenth of a second."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(20_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()


async def _explain(_request: Request, error: Exception) -> JSONResponse:
    status = next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 400)
    return JSONResponse({"detail": storable(str(error))}, status)


async def _put_off(request: Request, _error: Exception) -> JSONResponse:
    cause = "the database cannot be reached; try again"
    if request.url.path.startswith(_OFREP):
        return JSONResponse({"errorDetails": cause}, 500)  # That protocol has no 503.
    return JSONResponse({"detail": cause}, 503, {"Retry-After": "1"})
