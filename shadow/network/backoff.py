"""Trying again after a fault that may pass: later each time, out of step with others, and no sooner than was asked."""

import asyncio
import itertools
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from shadow.network.faults import LastingFault, PassingFault
from shadow.times import HOUR

T = TypeVar("T")

FIRST_WAIT = 0.25
LONGEST_WAIT = 30.0
#: A `Retry-After` is heeded up to here, so that one wild header does not stop the work until the next restart.
LONGEST_PAUSE = HOUR


def back_off(failures: int, first: float | None = None, longest: float = LONGEST_WAIT) -> float:
    """The seconds to wait after so many failures in a row. They double from `first`, less up to a quarter by chance."""
    return min((first or FIRST_WAIT) * 2.0 ** min(failures - 1, 16), longest) * random.uniform(0.75, 1)


async def retrying(attempt: Callable[[], Awaitable[T]], *, within: float, tries: int | None = None) -> T:
    """Call `attempt` until it raises no `PassingFault`, or a lasting one.

    The last fault is raised once the `tries` are used up, or the next would not begin `within` so many seconds
    of the first. An attempt is not cut short here.
    """
    deadline, failures = time.monotonic() + within, itertools.count(1)
    while True:
        try:
            return await attempt()
        except PassingFault as fault:
            failed = next(failures)
            wait = (fault.retry_after or 0) + back_off(failed)
            if failed == tries or isinstance(fault, LastingFault) or time.monotonic() + wait >= deadline:
                raise
        await asyncio.sleep(wait)
