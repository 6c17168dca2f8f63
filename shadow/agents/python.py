"""The `python` agent: a function from the contract's folder, run in worker processes."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

from shadow.agents.answers import to_decision
from shadow.agents.pool import Pool
from shadow.agents.process import Program
from shadow.agents.readers import FunctionReads, environment
from shadow.agents.worker import cannot_confine
from shadow.confinement.environment import allowed_environment
from shadow.confinement.levels import Level
from shadow.confinement.sandbox import Confinement
from shadow.confinement.seccomp import Unsupported, compile_filter
from shadow.errors import InputError
from shadow.gateway import Gateway, Reads, Session
from shadow.gateway.server import GatewayServer
from shadow.gateway.upstream import Upstream
from shadow.network.proxies import going_straight_to
from shadow.records import Decision, Task
from shadow.section import variables_of
from shadow.settings import AgentSettings, ToolSettings

log = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
_LEAST: dict[str, Level] = {"required": "full", "auto": "partial"}


class PythonAgent:
    def __init__(
        self, settings: AgentSettings, tools: Mapping[str, ToolSettings], folder: Path, server: GatewayServer
    ) -> None:
        if settings.call is None:
            raise ValueError(f"a {settings.kind} agent has no function to call")
        self._settings = settings
        self._call = settings.call
        # A confined agent cannot look up a name, and a proxy's address may lead to more than the gateway.
        self._has_own_server = server.url != f"http://{_LOOPBACK}:{server.port}"
        self._server = GatewayServer() if self._has_own_server else server
        self._address: tuple[str, int] | None = None
        #: The level that every worker has at least. Known after `start`.
        self.isolation: Level = "none"
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._readers = FunctionReads(settings, tools, folder)
        self._gateway = Gateway(tools, self._readers.run)

        secrets = variables_of([settings, *tools.values()])
        if held := sorted(secrets.intersection(settings.may_see)):
            raise InputError(f"{held[0]} is a credential that only the gateway may hold; take it out of may_see")
        variables = environment(without=secrets)
        if settings.confine != "off":
            variables = allowed_environment(variables, settings.may_see)
        variables = going_straight_to(_LOOPBACK, variables)
        self._unsupported: str | None = None
        self._confinement = self._confine(folder)
        agent = Program(
            folder, [settings.call], variables, list(tools), self._open_gateway, self._confinement, settings.memory
        )
        self._workers = Pool(agent, settings.timeout, settings.concurrency)

    @property
    def fault(self) -> str | None:
        return self._workers.fault or self._readers.fault

    async def start(self) -> None:
        self._gateway.check_secrets()
        if self._settings.upstream:
            Upstream(self._settings)  # A key that is missing should show now, and not on every task.
        try:
            await self._workers.start()
            await self._readers.start()
        except BaseException:
            await self.close()
            raise
        self.isolation, why = self._workers.isolation or ("none", self._unsupported)
        if self._confinement:
            self._confinement.least = self.isolation
        if why:
            log.warning("The isolation of %s is %s, since %s", self._settings.version, self.isolation, why)

    async def decide(self, task: Task, reads: Reads | None = None) -> Decision:
        request = {
            "call": self._call,
            "task": {each.name: getattr(task, each.name) for each in fields(task)},
            "version": self._settings.version,
            "prompt": self._settings.prompt,
        }
        async with self._slots:
            session = Session(self._gateway, task.id, reads, self._settings)
            try:
                with self._server.admitting(session) as token:
                    answer = await self._workers.run({**request, "token": token}, session)
            finally:
                session.close()
        return to_decision(answer, task.id, session, self._settings)

    async def close(self) -> None:
        await self._workers.close()
        await self._readers.close()
        await self._gateway.close()
        if self._has_own_server:
            await self._server.close()

    def _confine(self, folder: Path) -> Confinement | None:
        settings = self._settings
        if settings.confine == "off":
            return None
        try:
            rules = compile_filter()
        except Unsupported as why:
            if settings.confine in _LEAST:
                raise InputError(cannot_confine(why)) from None
            self._unsupported = str(why)
            return None
        readable = [(folder / Path(path).expanduser()).absolute() for path in settings.may_read]
        return Confinement(rules, readable, lambda: self._address, _LEAST.get(settings.confine, "none"))

    async def _open_gateway(self) -> str:
        await self._server.start()
        self._address = (_LOOPBACK, self._server.port)
        return self._server.url
