"""How the binary formats write as JSON what JSON has no type for, and how much of it they may write."""

import base64
import math
import struct
from contextlib import suppress
from datetime import datetime, timedelta

from shadow import limits
from shadow.errors import RecordError

_EPOCH = datetime.fromisoformat("1970-01-01")


class JsonRoom:
    """What a record's JSON may still grow by. The charges never exceed the real size."""

    __slots__ = ("_room",)

    def __init__(self) -> None:
        self._room = limits.RECORD_BYTES

    def charge(self, size: int, depth: int = 0) -> None:
        self._room -= size
        if self._room < 0:
            raise RecordError(f"as JSON, {limits.RECORD_TOO_LARGE}")
        if depth > limits.RECORD_DEPTH:
            raise RecordError(limits.RECORD_TOO_DEEP)


def as_base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def shortest_float(number: float) -> float | None:
    """The shortest decimal with these 32 bits. Merely widened, a refund of 19.99 would be one of 19.9899997711."""
    if not math.isfinite(number):
        return None
    bits = struct.pack("<f", number)
    for digits in (6, 7, 8):
        with suppress(OverflowError):
            if struct.pack("<f", short := float(f"{number:.{digits}g}")) == bits:
                return short
    return float(f"{number:.9g}")


def moment(count: int, per_second: int, form: str) -> str | int:
    """Put a count since 1970 into `form` as ISO 8601, to the microsecond. Outside the calendar it stays a count."""
    try:
        return form.format((_EPOCH + timedelta(microseconds=count * 10**6 // per_second)).isoformat())
    except OverflowError:
        return count  # Databases write "infinity" like this, mostly in a column that no mapping reads.
