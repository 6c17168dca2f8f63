"""How much of a rollout's traffic may wait in memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request

from rollout.api.requests import read_body
from shadow import limits
from shadow.records import KINDS

#: Each of these routes has its own, so that a flood of one kind leaves room for the others.
ROOMS = ("admit", "confirmations", *KINDS)
#: Two of the largest requests, so that one can be read while the other is stored.
ROOM_BYTES = 2 * limits.REQUEST_BYTES
#: What a request takes up however short its body is. It limits their number too.
LEAST_BYTES = 16 * 1024
#: Seconds for which a refusal is held back. Or a sender that tries again at once would keep the event loop busy.
HELD_BACK = 1.0


class _Full(Exception):
    pass


class Room:
    """For the bodies of one route of one rollout, from their first byte until they are answered."""

    def __init__(self, rollout: str) -> None:
        self._rollout, self._free = rollout, ROOM_BYTES

    @asynccontextmanager
    async def holding(self, request: Request) -> AsyncIterator[bytes]:
        """Give the request's body, or raise a 429. Only bytes that have come count, not those that are announced."""
        read = taken = 0

        def take(size: int) -> None:
            nonlocal read, taken
            read += size
            if (more := max(read, LEAST_BYTES) - taken) > self._free:
                raise _Full
            taken, self._free = taken + more, self._free - more

        try:
            try:
                body = await read_body(request, take)
            except _Full:
                pass
            else:
                yield body
                return
        finally:
            self._free += taken
        await asyncio.sleep(HELD_BACK)
        cause = f"too many requests are waiting for {self._rollout}; nothing of this one is stored, so send it again"
        raise HTTPException(429, cause, {"Retry-After": "1"})
