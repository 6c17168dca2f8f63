"""What the agents have in common whose thinking is done by another server."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import aiohttp

from shadow.agents.answers import AgentAnswer, postponed, to_decision
from shadow.agents.breaker import Breaker
from shadow.agents.readers import FunctionReads
from shadow.errors import Unavailable
from shadow.gateway import Gateway, Reads, Session
from shadow.gateway.endpoint import BadReply, new_client
from shadow.gateway.server import GatewayServer
from shadow.network.backoff import PassingFault
from shadow.records import Decision, Task
from shadow.settings import AgentSettings, ToolSettings


class RemoteAgent(ABC):
    def __init__(
        self, settings: AgentSettings, tools: Mapping[str, ToolSettings], folder: Path, server: GatewayServer
    ) -> None:
        self._settings, self._folder, self._server = settings, folder, server
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._breaker = Breaker()
        self._readers = FunctionReads(settings, tools, folder)
        self._gateway = Gateway(tools, self._readers.run)

    @property
    def fault(self) -> str | None:
        return self._readers.fault

    async def start(self) -> None:
        try:
            self._gateway.check_secrets()
            await self._prepare()
            await self._readers.start()
        except BaseException:
            await self.close()
            raise

    async def decide(self, task: Task, reads: Reads | None = None) -> Decision:
        async with self._slots:
            await self._breaker.wait()
            if self._client.closed:
                raise Unavailable("the agent has been stopped")
            session = Session(self._gateway, task.id, reads, self._settings)
            try:
                answer = await self._answer(task, session)
            finally:
                session.close()
        return to_decision(answer, task.id, session, self._settings)

    async def close(self) -> None:
        await self._client.close()
        await self._readers.close()
        await self._gateway.close()

    @cached_property
    def _client(self) -> aiohttp.ClientSession:
        return new_client()

    async def _answer(self, task: Task, session: Session) -> AgentAnswer:
        began, timeout = time.monotonic(), self._settings.timeout
        try:
            value = await self._ask(task, session, began + timeout)
        except PassingFault as fault:
            return postponed("the agent", fault, session, time.monotonic() - began)
        except BadReply as error:
            return AgentAnswer(failure=str(error), seconds=time.monotonic() - began)
        except TimeoutError:
            return AgentAnswer(failure=f"timed out after {timeout:g} s", seconds=time.monotonic() - began)
        return AgentAnswer(value, seconds=time.monotonic() - began)

    @abstractmethod
    async def _prepare(self) -> None:
        """Raises `InputError` when the agent could never be called."""

    @abstractmethod
    async def _ask(self, task: Task, session: Session, deadline: float) -> Any:
        """What the agent answers. Raises `PassingFault`, `BadReply` or `TimeoutError`."""
