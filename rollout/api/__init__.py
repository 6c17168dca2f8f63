"""The HTTP API. Every route needs a token, but for `/healthz` and `/readyz`.

Each module has the routes of one subject. `access` says who may call what, and `roster` on which rollouts.
"""

import asyncio
import gc
import logging
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from rollout.api import flags, grants, orders, records, traces
from rollout.api.access import Doorkeeper, Permission, needs
from rollout.api.roster import Roster
from rollout.rollout import Rollout
from rollout.state.transaction import rollout_names
from shadow.errors import InputError, NotAllowed, NotFound, Refused, Unavailable
from shadow.json_values import storable
from shadow.store.database import Database
from shadow.telemetry.http import NO_HTTP_TELEMETRY

if TYPE_CHECKING:
    from rollout.api.single_sign_on import Issuer

log = logging.getLogger(__name__)

_V1, _OFREP = "/v1", "/ofrep/v1"
_TRIED_AGAIN = "greenroom.tried_again"
_STATUS: dict[type[Exception], int] = {NotAllowed: 403, NotFound: 404, Refused: 409}


def create_app(
    database: Database,
    served: Roster | Sequence[Rollout] | None,
    admin_token: str | None,
    why_not_ready: Callable[[], str | None] = lambda: None,
    issuer: "Issuer | None" = None,
) -> FastAPI:
    """The API for these rollouts, and all that are applied. With `None`, it has only the two routes for probes."""
    app = _Api(
        title="Greenroom",
        version=version("greenroom"),
        openapi_url=None,
        lifespan=_with_short_collections,
        telemetry=NO_HTTP_TELEMETRY,
    )
    app.state.served = served if isinstance(served, Roster) else Roster(database, served or ())
    app.state.database = database
    app.state.grant_finder = grants.grant_finder(database)
    app.state.trace_intake = traces.TraceIntake()
    app.state.doorkeeper = Doorkeeper(database, admin_token, issuer)
    app.add_exception_handler(InputError, _explain)
    app.add_exception_handler(Unavailable, _put_off)
    if served is not None:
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

    if served is not None:
        app.add_routes()
    return app


class _Api(FastAPI):
    """Traffic and a halt never wait for an import. The routes that report are loaded when one is first asked for."""

    _loading = threading.Lock()
    _lacks_routes = False

    def add_routes(self) -> None:
        for routes in (grants, records, traces, orders):
            self.include_router(routes.router, prefix=_V1)
        self.include_router(flags.router, prefix=_OFREP)
        self._lacks_routes, self.router.default = True, self._not_found

    def openapi(self) -> dict[str, Any]:
        from rollout.api.document import describe

        self._add_other_routes()
        self.openapi_schema = self.openapi_schema or describe(self)
        return self.openapi_schema

    async def _not_found(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get(_TRIED_AGAIN):
            await self.router.not_found(scope, receive, send)
        else:
            await asyncio.to_thread(self._add_other_routes)
            await self.router.app({**scope, _TRIED_AGAIN: True}, receive, send)

    def _add_other_routes(self) -> None:
        from rollout.api import assurance, audit, contracts, dead_letters, delivery, drift, readings, rollouts, tokens

        with self._loading:
            if self._lacks_routes:
                for routes in (readings, rollouts, assurance, audit, dead_letters, drift, delivery, tokens, contracts):
                    self.include_router(routes.router, prefix=_V1)
                self.add_api_route(f"{_V1}/openapi.json", self.openapi, dependencies=[needs(Permission.VIEW)])
                self._lacks_routes = False


@asynccontextmanager
async def _with_short_collections(_app: FastAPI) -> AsyncIterator[None]:
    """A full garbage collection would walk all that was imported, while every request waits a tenth of a second."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(2_000, 10, 100)  # The young are few at a time, and the old are seldom walked.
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
