"""Requests that come together share one commit."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, TypeVar

from shadow.errors import Unavailable

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Turns of the event loop until a client that was just answered is back in the queue: answer, read and handle.
_TURNS_TO_ARRIVE = 3


class SharedCommit(Generic[Item, Result]):
    """Runs `commit` in a thread on whatever has queued up since the last one. It gives one result for each item.

    Together they `weigh` no more than `most`, unless the first alone does.
    """

    def __init__(
        self,
        commit: Callable[[list[Item]], Sequence[Result]],
        most: int | Callable[[], int],
        weigh: Callable[[Item], int] = lambda _: 1,
        waiting: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self._commit, self._weigh, self._while_waiting = commit, weigh, waiting
        self._most = most if callable(most) else lambda: most
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    async def submit(self, item: Item) -> Result:
        """Wait until the item is committed, and give its result."""
        answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, answer))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        with self._while_waiting():
            return await answer

    async def _drain(self) -> None:
        while self._waiting:
            await self._let_arrivals_join(most := self._most())
            await self._answer(self._take(most))

    def _take(self, most: int) -> list[tuple[Item, asyncio.Future[Result]]]:
        group = [self._waiting.popleft()]
        most -= self._weigh(group[0][0])
        while self._waiting and (most := most - self._weigh(self._waiting[0][0])) >= 0:
            group.append(self._waiting.popleft())
        return group

    async def _let_arrivals_join(self, most: int) -> None:
        """Much of a commit's cost is fixed. So the loop first reads the requests that are there, and waits for none."""
        queued = 0
        while queued < len(self._waiting) < most:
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
