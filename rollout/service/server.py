"""Starting and stopping the service."""

import asyncio
import logging
import signal
import socket
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing

import uvicorn
import uvloop
from fastapi import FastAPI

from consumers.outbox.sender import Sender
from rollout.access.tokens import log_tokens
from rollout.api import create_app
from rollout.api.roster import Roster
from rollout.contract.loader import ContractFile
from rollout.rollout import Rollout
from rollout.service.console import add_console
from rollout.service.deployment import Deployment
from rollout.service.exporters import exporting, is_measured
from rollout.service.fleet import Fleet
from shadow.errors import InputError
from shadow.gateway.server import GatewayServer
from shadow.network.ports import listen
from shadow.store.database import Database

log = logging.getLogger(__name__)

#: Longer than the minute for which proxies commonly keep a connection, or one may close under a redemption.
_KEEP_ALIVE = 75


def run_service(database: Database, files: Sequence[ContractFile], deployment: Deployment) -> None:
    """Serve until SIGTERM or SIGINT."""
    with (
        closing(listen(deployment.host, deployment.port)) as listener,
        exporting(deployment.role, deployment.host, deployment.metrics_port),
    ):
        uvloop.run(_serve(database, files, deployment, listener))


@asynccontextmanager
async def running(database: Database, files: Sequence[ContractFile], deployment: Deployment) -> AsyncIterator[FastAPI]:
    """Run everything but the HTTP server, and give the app for that to serve."""
    for name, uses in Counter(file.contract.name for file in files).items():
        if uses > 1:
            raise InputError(f'{uses} contracts are named "{name}"; each rollout needs a name of its own')
    gateway, issuer, measure = GatewayServer(deployment.gateway), None, None
    if deployment.has_role("api") and deployment.issuer:
        from rollout.api.single_sign_on import Issuer

        issuer = await asyncio.to_thread(Issuer, deployment.issuer)
    roster = Roster(database, [Rollout(database, file.contract.name) for file in files])
    fleet = Fleet(roster, files, deployment, gateway)

    def is_ready() -> bool:
        return database.is_reachable and fleet.why_not_ready() is None

    async with AsyncExitStack() as stack:
        stack.push_async_callback(gateway.close)
        # A contract with a wrong topic or a broken agent must not become a revision.
        for supervisor in fleet.supervisors:
            await stack.enter_async_context(supervisor.prepared())
        for supervisor in fleet.supervisors:
            await asyncio.to_thread(supervisor.put_in_force)
        await asyncio.to_thread(log_tokens, database)
        if deployment.sends:
            stack.enter_context(Sender(database, roster.keys(), deployment.kafka, time.time).running())
        for supervisor in fleet.supervisors:
            await stack.enter_async_context(supervisor.running())
        if is_measured(deployment.metrics_port):
            from rollout.service.gauges import Gauges

            measure = Gauges(deployment.kafka, fleet.supervisors, fleet.controller, is_ready).refresh
        stack.enter_context(fleet.controller.running(measure))
        await stack.enter_async_context(fleet.growing())
        served = roster if deployment.has_role("api") else None
        app = create_app(database, served, deployment.admin_token, fleet.why_not_ready, issuer)
        if served is not None:
            add_console(app, deployment.admin_token)
        yield app


async def _serve(
    database: Database, files: Sequence[ContractFile], deployment: Deployment, listener: socket.socket
) -> None:
    # Threads are started on demand. The usual handful would all wait for one long write, and a halt behind them.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(256))
    async with running(database, files, deployment) as app:
        server = uvicorn.Server(
            uvicorn.Config(
                app,
                ws="none",
                log_config=None,
                log_level="warning",
                access_log=False,
                timeout_keep_alive=_KEEP_ALIVE,
                timeout_graceful_shutdown=10,
            )
        )
        # Uvicorn raises the signal again once it has stopped, which must not cut the drain short.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        names = ", ".join(file.contract.name for file in files) or "what is applied"
        log.info("serving %s on http://%s:%s, from %s", names, *listener.getsockname()[:2], database)
        if deployment.has_role("api") and not deployment.admin_token:
            log.warning("GREENROOM_ADMIN_TOKEN is not set, so the API takes no admin token")
        await server.serve([listener])
