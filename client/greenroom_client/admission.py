"""Who does a task: the agent (`Live`), a person (`NotLive`), or nobody (`Taken`)."""

import math
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from greenroom_client.transport import Fault, back_off, garbled

_FAULTS_BEFORE_SUSPENDING = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 15.0


class _OneOfThree:
    def __bool__(self) -> NoReturn:
        raise TypeError("an admission is neither true nor false; match it against Live, NotLive and Taken")


@dataclass(frozen=True)
class Live(_OneOfThree):
    """The agent does the task, once its grant is redeemed."""

    grant: str
    reason: str


@dataclass(frozen=True)
class NotLive(_OneOfThree):
    """A person does the task. With the mode `draft`, they may be shown the agent's decision."""

    #: One of the server's refusal codes, or else the code of a fault.
    code: str
    reason: str
    mode: Literal["shadow", "draft"] = "shadow"


@dataclass(frozen=True)
class Taken(_OneOfThree):
    """An earlier grant has the task. Neither the agent nor a person may do it a second time."""

    code: str
    reason: str


Admission = Live | NotLive | Taken


def read_admission(answer: Any) -> Admission:
    """Raises a `Fault` for anything but a whole answer that agrees with itself."""
    match answer:
        case {"taken": True, "code": str(code), "reason": str(reason)}:
            return Taken(code, reason)
        case {"taken": taken} if taken:
            pass
        case {"mode": "live", "code": "granted", "grant": str(grant), "reason": str(reason)} if grant:
            return Live(grant, reason)
        case {"mode": "shadow" | "draft" as mode, "code": str(code), "reason": str(reason)}:
            return NotLive(code, reason, mode)
    raise garbled()


class Breaker:
    """Spares requests the wait for a server that keeps failing. After each pause, one finds out whether it is back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._faults = 0
        self._until = 0.0
        self._suspended_at = -math.inf

    def allows(self, timeout: float) -> bool:
        with self._lock:
            if (now := time.monotonic()) < self._until:
                return False
            if self._faults >= _FAULTS_BEFORE_SUSPENDING:
                self._until = now + timeout
            return True

    def note(self, fault: Fault | None, asked_at: float) -> None:
        """A bad request says nothing against the server, and those that fail together lengthen no pause."""
        with self._lock:
            if fault is None or fault.code == "bad_request":
                self._faults, self._until = 0, 0.0
            elif asked_at > self._suspended_at:
                self._faults += 1
                trials = self._faults - _FAULTS_BEFORE_SUSPENDING + 1
                if pause := max(back_off(trials, _FIRST_PAUSE, _LONGEST_PAUSE) if trials > 0 else 0, fault.retry_after):
                    self._suspended_at = time.monotonic()
                    self._until = self._suspended_at + min(pause, _LONGEST_PAUSE)


class FailedTasks:
    """The latest tasks for which `admit` gave a fault. People have them, and Greenroom may not know."""

    _MOST = 10_000

    def __init__(self) -> None:
        self._ids: OrderedDict[str, None] = OrderedDict()

    def __contains__(self, id: object) -> bool:
        return id in self._ids

    def note(self, id: str, *, has_failed: bool) -> None:
        self._ids.pop(id, None)
        if has_failed:
            self._ids[id] = None
        if len(self._ids) > self._MOST:
            self._ids.popitem(last=False)
