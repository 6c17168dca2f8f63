"""Noticing a request that hangs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from shadow.times import MINUTE, Clock


class Watchdog:
    """A timeout bounds each wait for the next byte, so an answer that trickles in can hold its thread for ever."""

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self._clock = clock
        self._due: dict[int, tuple[str, float]] = {}

    @contextmanager
    def watching(self, whom: str, timeout: float) -> Iterator[None]:
        self._due[thread := threading.get_ident()] = whom, self._clock() + timeout + MINUTE
        try:
            yield
        finally:
            del self._due[thread]

    def why_stuck(self) -> str | None:
        overdue = (whom for whom, due in self._due.copy().values() if self._clock() > due)
        return next((f"a request to {whom} is over a minute past its timeout" for whom in overdue), None)
