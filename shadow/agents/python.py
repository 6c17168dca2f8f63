"""The `python` agent: a function from the contract's folder, run in worker processes."""

import logging
from pathlib import Path

from shadow.agents.agent import Agent
from shadow.agents.answers import AgentAnswer
from shadow.agents.process import Program, environment
from shadow.agents.worker import cannot_confine
from shadow.confinement.levels import Level
from shadow.confinement.sandbox import Confinement, allowed_environment
from shadow.confinement.seccomp import Unsupported, compile_filter
from shadow.errors import InputError
from shadow.gateway.server import GatewayServer
from shadow.gateway.session import Session
from shadow.network.proxies import going_straight_to
from shadow.records import Task
from shadow.section import variables_of

log = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
#: By the contract's `confine`: the level below which the agent does not start.
_LEAST: dict[str, Level] = {"required": "full", "auto": "partial"}


class PythonAgent(Agent):
    """Its workers are confined as far as the machine allows, and none gets a credential of the contract."""

    isolation: Level = "none"
    #: The one address that a confined worker may connect to. There is none until the agent asks for the gateway.
    _address: tuple[str, int] | None = None

    async def _prepare(self) -> None:
        settings = self._settings
        # A confined agent cannot look up a name, and a proxy's address may lead to more than the gateway.
        if self._server.url != f"http://{_LOOPBACK}:{self._server.port}":
            self._server = GatewayServer()
            self._opened.push_async_callback(self._server.close)
        variables, (confinement, unsupported) = self._environment(), self._confinement()
        calls, tools = [str(settings.call)], list(self._gateway.tools)
        program = Program(self._folder, calls, variables, tools, self._open_gateway, confinement, settings.memory)
        self._workers = self._new_pool(program)
        await self._workers.start()
        self.isolation, why = self._workers.isolation or ("none", unsupported)
        if confinement:  # No later worker may be confined less than the first.
            confinement.least = self.isolation
        if why:
            log.warning("The isolation of %s is %s, since %s", settings.version, self.isolation, why)

    async def _answer(self, task: Task, session: Session) -> AgentAnswer:
        with self._server.admitting(session) as token:
            request = {"call": self._settings.call, "token": token, **self._request(task)}
            return await self._workers.run(request, session)

    def _environment(self) -> dict[str, str]:
        settings = self._settings
        secrets = variables_of([settings, *self._gateway.tools.values()])
        if held := sorted(secrets.intersection(settings.may_see)):
            raise InputError(f"{held[0]} is a credential that only the gateway may hold; take it out of may_see")
        variables = environment(without=secrets)
        if settings.confine != "off":
            variables = allowed_environment(variables, settings.may_see)
        return going_straight_to(_LOOPBACK, variables)

    def _confinement(self) -> tuple[Confinement | None, str | None]:
        """How to confine the workers, or else why this machine cannot."""
        settings = self._settings
        if settings.confine == "off":
            return None, None
        try:
            rules = compile_filter()
        except Unsupported as why:
            if settings.confine in _LEAST:
                raise InputError(cannot_confine(why)) from None
            return None, str(why)
        readable = [(self._folder / Path(path).expanduser()).absolute() for path in settings.may_read]
        return Confinement(rules, readable, lambda: self._address, _LEAST.get(settings.confine, "none")), None

    async def _open_gateway(self) -> str:
        await self._server.start()
        self._address = (_LOOPBACK, self._server.port)
        return self._server.url
