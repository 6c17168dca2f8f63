"""Records that wait for one route, and the task that sends them in batches."""

import asyncio
import json
import logging
import math
import re
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from greenroom_client import background
from greenroom_client.records import NotJson, encode
from greenroom_client.transport import Fault, back_off, garbled

log = logging.getLogger("greenroom_client")

#: The server names no more rejections than this in one answer.
_BATCH_RECORDS = 1000
#: Well below the server's limit, and the default of many a proxy. A larger record goes alone.
_BATCH_BYTES = 1_000_000
_REQUEST_BYTES = 16 * 1024 * 1024
#: What Python needs to hold a record, beside its bytes.
_OVERHEAD = 128
_LINGER = 0.1
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 10.0
_LOG_DROPS_EVERY = 10.0
_PLACE = re.compile(r"request\[([0-9]{1,9})\]")


class Counts(NamedTuple):
    """What has become of the records of this process."""

    accepted: int = 0
    rejected: int = 0
    #: No `where` of the contract selected them.
    skipped: int = 0
    #: The client gave them up.
    dropped: int = 0
    waiting: int = 0


class RejectedRecord(NamedTuple):
    kind: str
    #: `None` if the server did not say which it was.
    record: Any
    cause: str


class _Waiting(NamedTuple):
    number: int
    json: bytes


class Outbox:
    """`put` and `counts` are for any thread. A record stays in it until the server has answered for it."""

    def __init__(
        self,
        kind: str,
        post: Callable[[bytes], Awaitable[Any]],
        most_bytes: int,
        on_rejected: Callable[[RejectedRecord], object] | None,
        *,
        is_urgent: bool = False,
    ) -> None:
        self._kind, self._post, self._most_bytes, self._on_rejected = kind, post, most_bytes, on_rejected
        self._is_urgent = is_urgent
        # Reentrant, since a signal handler may send a record while its thread is in here.
        self._lock = threading.RLock()
        self._waiting: deque[_Waiting] = deque()
        self._bytes = self._numbered = self._accepted = self._rejected = self._skipped = self._dropped = 0
        self._logged_at = -math.inf
        self._sending: Future[None] | None = None
        self._hurry = asyncio.Event()

    @property
    def counts(self) -> Counts:
        with self._lock:
            return Counts(self._accepted, self._rejected, self._skipped, self._dropped, len(self._waiting))

    def put(self, record: object) -> bool:
        """Whether it was taken. It is written as JSON at once, so the caller may go on to change it."""
        try:
            written = encode(record)
        except NotJson as error:
            return self.drop(str(error))
        if len(written) + len("[]") > _REQUEST_BYTES:
            return self.drop("it is larger than the limit of 16 MiB")
        with self._lock:
            if has_room := self._bytes + len(written) + _OVERHEAD <= self._most_bytes:
                self._numbered += 1
                self._waiting.append(_Waiting(self._numbered, written))
                self._bytes += len(written) + _OVERHEAD
                if self._sending is None or self._sending.done():
                    self._sending = background.start(self._send_all())
        return has_room or self.drop("the buffer is full")

    async def flush(self) -> None:
        """Wait for what has been put so far, and not for what comes meanwhile."""

        def is_waiting() -> bool:
            with self._lock:
                return any(each.number <= last for each in self._waiting)

        last = self._numbered
        self._hurry.set()
        while is_waiting():
            await asyncio.sleep(0.01)

    async def give_up(self) -> None:
        """Drop what still waits. It runs on the sender's thread, so that is not in the middle of anything."""
        with self._lock:
            lost, self._waiting, self._bytes = self._waiting, deque(), 0
            self._dropped += len(lost)
            if sending := self._sending:
                self._sending = None
                sending.cancel()
        if lost:
            log.error("closed with %d %s unsent; %d were dropped in all", len(lost), self._kind, self._dropped)
        for each in lost if self._is_urgent else ():
            receipt = json.loads(each.json)
            log.error("the receipt for the grant %s is lost, and said %s", receipt["grant"], receipt["status"])

    def drop(self, why: str) -> bool:
        """Count a record as given up, and give `False`."""
        with self._lock:
            self._dropped += 1
            if is_due := time.monotonic() >= self._logged_at + _LOG_DROPS_EVERY:
                self._logged_at = time.monotonic()
        if is_due:
            log.error("dropped one of the %s (%d so far): %s", self._kind, self._dropped, why)
        return False

    async def _send_all(self) -> None:
        waiting, most, failures = self._waiting, _BATCH_RECORDS, 0
        if not self._is_urgent:
            await self._pause(_LINGER)
        while batch := self._next_batch(waiting, most):
            try:
                answer = await self._post(b"[%b]" % b",".join(each.json for each in batch))
                self._heed(waiting, batch, answer)
                most, failures = min(2 * most, _BATCH_RECORDS), 0
            except Fault as fault:
                if fault.code == "bad_request" or fault.status == 500:
                    # One record may be the cause. Halving finds it, and lets its neighbours through.
                    most = max(len(batch) // 2, 1)
                if fault.code == "bad_request":
                    if len(batch) == 1:
                        rejection = {"place": "request[0]", "cause": fault.reason}
                        self._heed(waiting, batch, {"accepted": 0, "rejected": 1, "rejections": [rejection]})
                    continue
                if fault.status == 500 and len(batch) == 1:
                    with self._lock:
                        waiting.rotate(-1)
                failures += 1
                log.warning("%d %s are not stored yet: %s", len(waiting), self._kind, fault)
                await asyncio.sleep(fault.retry_after)
                await self._pause(back_off(failures, _FIRST_PAUSE, _LONGEST_PAUSE))

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._hurry.wait()
        self._hurry.clear()

    def _next_batch(self, waiting: deque[_Waiting], most: int) -> list[_Waiting]:
        batch: list[_Waiting] = []
        size = 0
        with self._lock:
            if waiting is not self._waiting:  # They were given up.
                return []
            for each in waiting:
                size += len(each.json) + len(",")
                if batch and (len(batch) == most or size > _BATCH_BYTES):
                    break
                batch.append(each)
            if not batch:
                self._sending = None
        return batch

    def _heed(self, waiting: deque[_Waiting], batch: list[_Waiting], answer: Any) -> None:
        match answer:
            case {"accepted": int(accepted), "rejected": int(rejected), "rejections": list(rejections)}:
                # A mapping can make several records of one event.
                skipped = max(len(batch) - accepted - rejected, 0)
            case _:
                raise garbled()
        if rejected:
            log.error("Greenroom rejected %d of %d %s; see its dead letters", rejected, len(batch), self._kind)
        if skipped and self._is_urgent:
            log.error("the contract's `inputs.receipts` does not take %d of the client's receipts", skipped)
        for rejection in rejections if self._on_rejected else ():
            self._tell(batch, rejection)
        with self._lock:
            if waiting is self._waiting:
                self._bytes -= sum(len(waiting.popleft().json) + _OVERHEAD for _ in batch)
                self._accepted += accepted
                self._rejected += rejected
                self._skipped += skipped

    def _tell(self, batch: list[_Waiting], rejection: Any) -> None:
        assert self._on_rejected
        try:
            place = _PLACE.match(rejection["place"])
            record = json.loads(batch[int(place[1])].json) if place else None
            self._on_rejected(RejectedRecord(self._kind, record, rejection["cause"]))
        except Exception as error:
            log.error("on_rejected failed with %s", type(error).__name__)
