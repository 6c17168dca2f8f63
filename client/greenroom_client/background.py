"""The one thread of each process on which all requests run.

There a request can be cut off at any point, which a blocking socket does not allow, and it outlives a cancelled caller.
"""

import asyncio
import os
import selectors
import socket
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value of which a forked child makes its own.

    The parent's is never touched or let go there: its locks may be held, and its sockets are still in use.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def get(self) -> T:
        if (pid := os.getpid()) not in self._values:
            self._values.setdefault(pid, self._make())  # Of two threads, one wins, and no lock is needed.
        return self._values[pid]


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        # A child shares its parent's epoll, and would change it by cleaning up.
        super().__init__(getattr(selectors, "PollSelector", selectors.SelectSelector)())

    async def getaddrinfo(self, *address: Any, **options: Any) -> Any:
        try:
            return await super().getaddrinfo(*address, **options)
        except RuntimeError:  # Thread pools take no work once Python exits, and the last records are sent after that.
            return socket.getaddrinfo(*address, **options)


class _Thread:
    def __init__(self) -> None:
        self._starting = threading.Lock()
        self._loop: _Loop | None = None

    def loop(self) -> _Loop:
        with self._starting:
            if self._loop is None:
                loop = _Loop()
                threading.Thread(target=loop.run_forever, name="greenroom-client", daemon=True).start()
                self._loop = loop
            return self._loop


_thread = PerProcess(_Thread)


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run it in the background. If no thread can be started, the future has that error."""
    try:
        return asyncio.run_coroutine_threadsafe(work, _thread.get().loop())
    except (RuntimeError, OSError) as error:
        work.close()
        failed: Future[T] = Future()
        failed.set_exception(error)
        return failed
