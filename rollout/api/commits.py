"""Requests that come together share one commit."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from shadow.errors import Unavailable

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Turns of the event loop until a client that was just answered is back in the queue: answer, read and handle.
_TURNS_TO_ARRIVE = 3


class SharedCommit(Generic[Item, Result]):
    """Runs `commit` in a thread on whatever has queued up since the last one. It gives one result for each item."""

    def __init__(self, commit: Callable[[list[Item]], Sequence[Result]], most: int) -> None:
        self._commit, self._most = commit, most
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    async def submit(self, item: Item) -> Result:
        """Wait until the item is committed, and give its result."""
        answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, answer))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await answer

    async def _drain(self) -> None:
        while self._waiting:
            await self._let_arrivals_join()
            await self._answer([self._waiting.popleft() for _ in range(min(self._most, len(self._waiting)))])

    async def _let_arrivals_join(self) -> None:
        """Much of a commit's cost is fixed. So the loop first reads the requests that are there, and waits for none."""
        queued = 0
        while queued < len(self._waiting) < self._most:
            queued = len(self._waiting)
            for _ in range(_TURNS_TO_ARRIVE):
                await asyncio.sleep(0)

    async def _answer(self, group: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = await asyncio.to_thread(self._commit, [item for item, _ in group])
        except Exception as error:
            for entry in group:
                if len(group) > 1 and not isinstance(error, Unavailable):
                    await self._answer([entry])  # One request's fault must not fail its neighbours.
                elif not entry[1].cancelled():
                    entry[1].set_exception(error)
        else:
            for (_, answer), result in zip(group, results, strict=True):
                if not answer.cancelled():  # Its item is committed all the same.
                    answer.set_result(result)
