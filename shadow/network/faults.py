"""How a request can fail. No message holds an address, since that may hold a secret."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from shadow.times import HOUR

#: What a status means that says nothing about the request, and that a person has to mend.
BY_STATUS = {
    401: "it does not take the key",
    402: "its credit is used up",
    403: "the key may not do this",
    407: "the proxy does not take the login",
}

_LONGEST_ASKED = 6 * HOUR
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")


class BadReply(Exception):
    """Asking again would not help. The message completes the sentence "the server ..."."""

    def __init__(self, cause: str, status: int = 502) -> None:
        super().__init__(cause)
        self.status = status


class PassingFault(Exception):
    """The same request may work later. `retry_after` is the wait that the server asked for, in seconds."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class LastingFault(PassingFault):
    """The request will work once a person has mended a key, an account or an address."""

    def __init__(self, cause: str, status: int, retry_after: float | None = None) -> None:
        super().__init__(cause, retry_after)
        self.status = status


class NoAnswer(PassingFault):
    """The connection failed. Of the library's `error` only the class is kept, as its message quotes the address."""

    def __init__(self, cause: str, error: BaseException, *, may_have_arrived: bool) -> None:
        super().__init__(cause)
        self.kind, self.may_have_arrived = type(error), may_have_arrived


def may_pass(status: int) -> bool:
    """Whether a request that got this status is worth repeating."""
    return status in (408, 429) or status >= 500


def answered(status: int) -> str:
    """Words for a status of 300 or more, which complete the sentence "the server ..."."""
    return f"answered with status {status}{'; redirects are not followed' if status < 400 else ''}"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a `Retry-After` header asks for, as a number or a date. `None` if there is no usable one.

    Model servers also send fractions, and a header in milliseconds, which HTTP does not know.
    """
    for name, per_second in (("Retry-After-Ms", 1000), ("Retry-After", 1)):
        if number := _NUMBER.fullmatch(headers.get(name, "").strip()):
            return min(float(number[0]) / per_second, _LONGEST_ASKED)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("Retry-After")):
            return min(max(mktime_tz(date) - time.time(), 0), _LONGEST_ASKED)
    return None
