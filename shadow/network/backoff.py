"""Trying again after a fault that may pass: later each time, out of step with others, and no sooner than was asked."""

import asyncio
import itertools
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

FIRST_WAIT = 0.25
LONGEST_WAIT = 30.0

_LONGEST_ASKED = 6 * 3600.0  # As urllib3 limits a date.
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")


class PassingFault(Exception):
    """The same request may work later. `retry_after` is the wait that the server asked for, in seconds."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class LastingFault(PassingFault):
    """It passes once a person has mended a key, an account or an address. It says nothing about the request."""

    def __init__(self, cause: str, status: int, retry_after: float | None = None) -> None:
        super().__init__(cause, retry_after)
        self.status = status


def may_pass(status: int) -> bool:
    return status in (408, 429) or status >= 500


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a `Retry-After` header asks for, as a number or a date. `None` if there is no usable one.

    Model servers also send fractions, and a header in milliseconds, which HTTP does not know.
    """
    for name, per_second in (("Retry-After-Ms", 1000), ("Retry-After", 1)):
        if number := _NUMBER.fullmatch(headers.get(name, "").strip()):
            return min(float(number[0]) / per_second, _LONGEST_ASKED)
    if value := headers.get("Retry-After"):
        import urllib3

        with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
            return urllib3.Retry().parse_retry_after(value)
    return None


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
