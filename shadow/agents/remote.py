"""What the agents share whose work is done by another server: trying again, and holding back while it is down."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, TypeVar

from shadow.agents.agent import Agent
from shadow.agents.answers import AgentAnswer, postponed
from shadow.errors import Unavailable
from shadow.gateway.session import Session
from shadow.network.backoff import LONGEST_PAUSE, back_off, retrying
from shadow.network.faults import BadReply, PassingFault
from shadow.records import Task

T = TypeVar("T")

#: So many calls in a row must fail, since one task that trips the server up says nothing about the rest.
DOWN_AFTER = 3
_LOOK_EVERY = 0.1


class RemoteAgent(Agent):
    """An agent behind HTTP. Its requests go through `_breaker.insist`."""

    @cached_property
    def _breaker(self) -> "_Breaker":
        return _Breaker()

    async def _answer(self, task: Task, session: Session) -> AgentAnswer:
        await self._breaker.wait()
        if self._is_closed:
            raise Unavailable("the agent has been stopped")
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
    async def _ask(self, task: Task, session: Session, deadline: float) -> Any:
        """What the agent answers. Raises `PassingFault`, `BadReply` or `TimeoutError`."""


class _Breaker:
    """Holds new calls back while a server is down, or has asked for a pause."""

    def __init__(self) -> None:
        self._failed_calls = 0
        self._next_probe = 0.0
        self._paused_until = 0.0
        self._waiting = asyncio.Lock()

    async def wait(self) -> None:
        """Return when a new call may begin. While the server is down they go one by one, ever further apart."""
        async with self._waiting:
            while time.monotonic() < max(self._next_probe, self._paused_until):
                await asyncio.sleep(_LOOK_EVERY)
            self._put_off_probe()

    async def insist(self, request: Callable[[], Awaitable[T]], deadline: float) -> T:
        """Try until the deadline, by `time.monotonic`.

        Raises the last `PassingFault` if there was one, since the server then never had its full time.
        Otherwise it is a `TimeoutError`.
        """
        last: PassingFault | None = None

        async def attempt() -> T:
            nonlocal last
            try:
                answer = await request()
            except PassingFault as fault:
                self._note(fault, is_first=last is None)
                last = fault
                raise
            except Exception:
                self._recover()
                raise
            self._recover()
            return answer

        left = deadline - time.monotonic()
        try:
            async with asyncio.timeout(left):
                return await retrying(attempt, within=left)
        except TimeoutError as timeout:
            raise last or timeout from None

    def _note(self, fault: PassingFault, is_first: bool) -> None:
        if fault.retry_after:
            self._paused_until = max(self._paused_until, time.monotonic() + min(fault.retry_after, LONGEST_PAUSE))
        if is_first:
            self._failed_calls += 1
            self._put_off_probe()

    def _recover(self) -> None:
        self._failed_calls, self._next_probe = 0, 0.0

    def _put_off_probe(self) -> None:
        if self._failed_calls >= DOWN_AFTER:
            self._next_probe = time.monotonic() + back_off(self._failed_calls)
