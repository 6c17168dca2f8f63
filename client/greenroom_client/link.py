"""All that a client does, for one process. The plain and the async client differ only in how they wait for it."""

import asyncio
import atexit
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from greenroom_client import background
from greenroom_client.admission import Admission, Breaker, FailedTasks, Live, NotLive, read_admission
from greenroom_client.outbox import Counts, Outbox, RejectedRecord
from greenroom_client.records import Decision, Kind, NotJson, Task, encode
from greenroom_client.transport import Fault, Transport, late
from greenroom_client.work import Terms, Work, read_terms

log = logging.getLogger("greenroom_client")

T = TypeVar("T")

CLOSE_SECONDS = 5.0
#: The request has its own deadline. Its caller's is a little later, and holds even if the background thread is stuck.
_GRACE = 0.05
#: For the requests that no caller waits for.
_PATIENCE = 30.0
#: Receipts have a buffer of their own, which no setting and no flood of records can take from them.
_RECEIPT_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class Settings:
    rollout: str
    url: str
    token: str = field(repr=False)
    dispatcher_token: str | None = field(repr=False)
    timeout: float
    redeem_timeout: float
    buffer_bytes: int
    on_rejected: Callable[[RejectedRecord], object] | None


@dataclass
class Pending(Generic[T]):
    """A request under way. Its caller waits for `future` for `seconds`, and then calls `take`, or else `abandon`."""

    future: Future[T | Fault]
    seconds: float
    #: Gets what came of a request that its caller never learnt of.
    undo: Callable[[T | Fault], object] = id
    #: Gets what its caller is about to learn.
    on_taken: Callable[[T | Fault], object] = id

    def take(self) -> T | Fault:
        if self.future.done():
            outcome = _outcome_of(self.future)
        else:
            self.abandon()
            log.warning("the caller goes on without an answer (timeout): %s", outcome := late(self.seconds))
        self.on_taken(outcome)
        return outcome

    def abandon(self) -> None:
        self.future.add_done_callback(lambda done: self.undo(_outcome_of(done)))


def _outcome_of(future: Future[T | Fault]) -> T | Fault:
    if error := future.exception():
        log.error(message := f"the client failed with {type(error).__name__}")
        return Fault("client_error", message)
    return future.result()


def _not_sent(fault: Fault) -> Pending[Any]:
    future: Future[Any] = Future()
    future.set_result(fault)
    return Pending(future, 0)


def _id_in(record: object, key: str) -> str | None:
    return str(record[key]) if isinstance(record, Mapping) and key in record else None


class Link:
    """Its methods are for any thread. None of them waits or raises."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._dispatcher_token = settings.dispatcher_token or settings.token
        # A backlog of questions must not keep a confirmation or a receipt from getting a connection.
        self._asking, self._sending = Transport(settings.url), Transport(settings.url)
        self._breaker, self._with_people = Breaker(), FailedTasks()
        self._outboxes: dict[tuple[str, Kind, bool], Outbox] = {}
        confirm = self._poster(settings.rollout, "confirmations", settings.token)
        self._confirmations = Outbox("confirmations", confirm, _RECEIPT_BYTES, None)
        self._under_way: set[Future[Any]] = set()

    @property
    def counts(self) -> Counts:
        return Counts(*map(sum, zip(*(each.counts for each in list(self._outboxes.values())), strict=True)))

    def send(self, kind: Kind, record: object) -> bool:
        outbox = self._outbox(self._settings.rollout, kind)
        if kind == "decisions" and _id_in(record, "task_id") in self._with_people:
            return outbox.drop("admit failed for its task, and a person who has that must not meet a grant")
        return outbox.put(record)

    def admit(self, task: Task, decision: Decision) -> Pending[Admission]:
        def heed(outcome: Admission | Fault) -> None:
            """Only now is it sure who has the task, and so whether a dispatcher may."""
            if (id := _id_in(task, "id")) is not None:
                self._with_people.note(id, has_failed=isinstance(outcome, Fault))
            if isinstance(outcome, Live):
                self._confirmations.put(outcome.grant)

        return replace(self._ask(task, decision), on_taken=heed)

    def redeem(self, grant: str) -> Pending[Terms]:
        def undo(outcome: Terms | Fault) -> None:
            """The grant is used up, and nothing was done. Its receipt says so, which hands the task back."""
            self.report(Work(outcome))

        return Pending(self._start(self._redeem(grant)), self._settings.redeem_timeout, undo)

    def report(self, work: Work) -> None:
        """End the work, and send its receipt if it is owed one."""
        if owed := work._end():
            self._outbox(owed[0], "receipts", is_urgent=True).put(owed[1])

    def flush(self, seconds: float) -> Future[bool]:
        return background.start(self._flush(seconds))

    def close(self, seconds: float) -> Future[bool]:
        _in_use.get().discard(self)
        return background.start(self._close(seconds))

    def _ask(self, task: Task, decision: Decision) -> Pending[Admission]:
        try:
            body = encode({"task": task, "decision": decision})
        except NotJson as cause:
            log.warning("admit is not asked: %s", cause)
            return _not_sent(Fault("bad_request", f"the request cannot be sent: {cause}"))
        if not self._breaker.allows(self._settings.timeout):
            return _not_sent(Fault("suspended", "Greenroom has failed lately, and is not asked for a few seconds"))
        return Pending(self._start(self._admit(body)), self._settings.timeout + _GRACE)

    def _start(self, request: Coroutine[Any, Any, T]) -> Future[T]:
        _in_use.get().add(self)
        self._under_way.add(future := background.start(request))
        future.add_done_callback(self._under_way.discard)
        return future

    def _outbox(self, rollout: str, kind: Kind, *, is_urgent: bool = False) -> Outbox:
        _in_use.get().add(self)
        if (key := (rollout, kind, is_urgent)) not in self._outboxes:
            token = self._dispatcher_token if kind == "receipts" else self._settings.token
            post = self._poster(rollout, kind, token)
            room = _RECEIPT_BYTES if is_urgent else self._settings.buffer_bytes
            self._outboxes.setdefault(key, Outbox(kind, post, room, self._settings.on_rejected, is_urgent=is_urgent))
        return self._outboxes[key]

    def _poster(self, rollout: str, route: str, token: str) -> Callable[[bytes], Awaitable[Any]]:
        return partial(self._sending.post, f"rollouts/{quote(rollout, '')}/{route}", token, seconds=_PATIENCE)

    async def _admit(self, body: bytes) -> Admission | Fault:
        settings, asked_at = self._settings, time.monotonic()
        path = f"rollouts/{quote(settings.rollout, '')}/admit?tentative=true"
        try:
            admission = read_admission(await self._asking.post(path, settings.token, body, settings.timeout))
        except Fault as fault:
            self._breaker.note(fault, asked_at)
            log.warning("admit answers not live (%s): %s", fault.code, fault)
            return fault
        self._breaker.note(None, asked_at)
        return admission

    async def _redeem(self, grant: str) -> Terms | Fault:
        """It goes on after its caller has given up, since only the answer tells whether a receipt is owed."""
        path, seconds = f"grants/{quote(grant, '')}/redeem?references=true", self._settings.redeem_timeout + _PATIENCE
        try:
            return read_terms(await self._asking.post(path, self._dispatcher_token, b"", seconds), grant)
        except Fault as fault:
            level = logging.INFO if fault.code == "refused" else logging.WARNING
            log.log(level, "%s is not carried out (%s): %s", grant, fault.code, fault)
            return fault

    async def _flush(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                # Any of them may end in a receipt.
                if under_way := list(self._under_way):
                    await asyncio.wait(map(asyncio.wrap_future, under_way))
                await asyncio.gather(*(each.flush() for each in (self._confirmations, *self._outboxes.values())))
            return True
        return False

    async def _close(self, seconds: float) -> bool:
        is_flushed = await self._flush(seconds)
        for outbox in (self._confirmations, *self._outboxes.values()):
            await outbox.give_up()
        await self._asking.close()
        await self._sending.close()
        return is_flushed


def admission_of(outcome: Admission | Fault) -> Admission:
    if isinstance(outcome, Fault):
        return NotLive(outcome.code, outcome.reason)
    return outcome


_in_use = background.PerProcess(set[Link])


@atexit.register
def _close_all() -> None:
    wait([link.close(CLOSE_SECONDS) for link in list(_in_use.get())], CLOSE_SECONDS + 1)
