"""Holding new calls back while a server is down, or has asked for a pause."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from shadow.network.backoff import PassingFault, back_off, retrying
from shadow.times import HOUR

T = TypeVar("T")

#: So many calls in a row must fail, since one task that trips the server up says nothing about the rest.
DOWN_AFTER = 3
LONGEST_PAUSE = HOUR
_LOOK_EVERY = 0.1


class Breaker:
    def __init__(self) -> None:
        self._failed_calls = 0
        self._next_probe = 0.0
        self._paused_until = 0.0
        self._turn = asyncio.Lock()

    async def wait(self) -> None:
        """Return when a new call may begin. While the server is down they go one by one, ever further apart."""
        async with self._turn:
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
