"""The two clients. Each only waits, in its own way, for what a `Link` does in the background."""

import asyncio
import math
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Self, TypeVar, get_args
from urllib.parse import urlsplit

from greenroom_client.admission import Admission
from greenroom_client.background import PerProcess
from greenroom_client.link import CLOSE_SECONDS, Link, Pending, Settings, admission_of
from greenroom_client.outbox import Counts, RejectedRecord
from greenroom_client.records import Decision, Kind, Task
from greenroom_client.transport import Fault
from greenroom_client.work import Work

T = TypeVar("T")

_KINDS = get_args(Kind)


class _Client:
    def __init__(
        self,
        rollout: str,
        *,
        url: str | None = None,
        token: str | None = None,
        dispatcher_token: str | None = None,
        timeout: float = 1.0,
        redeem_timeout: float = 10.0,
        buffer_bytes: int = 32 * 1024 * 1024,
        on_rejected: Callable[[RejectedRecord], object] | None = None,
    ) -> None:
        """Connects to nothing yet. Raises `ValueError` for a setting that is missing or cannot be right.

        `url`, `token` and `dispatcher_token` default to `GREENROOM_URL`, `GREENROOM_TOKEN` and
        `GREENROOM_DISPATCHER_TOKEN`. Without the last, `token` redeems grants and sends receipts too.
        """
        if not (token := _token("token", token)):
            raise ValueError("there is no token; pass token= or set GREENROOM_TOKEN")
        if not rollout:
            raise ValueError("the rollout's name is empty")
        for name, value in {"timeout": timeout, "redeem_timeout": redeem_timeout, "buffer_bytes": buffer_bytes}.items():
            if not 0 < value < math.inf:
                raise ValueError(f"{name} must be above 0, and finite")
        dispatcher_token = _token("dispatcher_token", dispatcher_token)
        settings = Settings(
            rollout, _url(url), token, dispatcher_token, timeout, redeem_timeout, buffer_bytes, on_rejected
        )
        self._link = PerProcess(lambda: Link(settings))

    @property
    def counts(self) -> Counts:
        """What has become of the records and receipts that this process has sent."""
        return self._link.get().counts

    def send(self, kind: Kind, event: Mapping[str, Any]) -> bool:
        """Queue an event for the contract's mapping, without waiting. Gives `False` if it had to be dropped."""
        if kind not in _KINDS:
            raise ValueError(f"unknown kind {kind!r}; use one of {', '.join(_KINDS)}")
        return self._link.get().send(kind, event)


class Greenroom(_Client):
    """The client of one rollout. Make one for the life of the process, and share it between threads."""

    def admit(self, task: Task, decision: Decision) -> Admission:
        """Ask who does the task. Any fault gives `NotLive`, within `timeout`."""
        return admission_of(_wait_for(self._link.get().admit(task, decision)))

    @contextmanager
    def carry_out(self, grant: str) -> Iterator[Work]:
        """Redeem a grant, give its steps, and send the receipt, however the block ends."""
        link = self._link.get()
        work = Work(_wait_for(link.redeem(grant)))
        try:
            yield work
        finally:
            link.report(work)

    def flush(self, timeout: float = CLOSE_SECONDS) -> bool:
        """Wait until Greenroom has answered for all that was queued. Gives `False` if the time ran out."""
        wait([flushing := self._link.get().flush(timeout)], timeout + 1)
        return _has_succeeded(flushing)

    def close(self, timeout: float = CLOSE_SECONDS) -> bool:
        """Flush, drop what is left, and close the connections. A later call opens them again."""
        wait([closing := self._link.get().close(timeout)], timeout + 1)
        return _has_succeeded(closing)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncGreenroom(_Client):
    """The same for asyncio. It is bound to no event loop, and `send` is not awaited, since it never waits."""

    async def admit(self, task: Task, decision: Decision) -> Admission:
        """Ask who does the task. Any fault gives `NotLive`, within `timeout`."""
        return admission_of(await _await(self._link.get().admit(task, decision)))

    @asynccontextmanager
    async def carry_out(self, grant: str) -> AsyncIterator[Work]:
        """Redeem a grant, give its steps, and send the receipt, however the block ends."""
        link = self._link.get()
        work = Work(await _await(link.redeem(grant)))
        try:
            yield work
        finally:
            link.report(work)

    async def flush(self, timeout: float = CLOSE_SECONDS) -> bool:
        """Wait until Greenroom has answered for all that was queued. Gives `False` if the time ran out."""
        await _until_done(flushing := self._link.get().flush(timeout), timeout + 1)
        return _has_succeeded(flushing)

    async def close(self, timeout: float = CLOSE_SECONDS) -> bool:
        """Flush, drop what is left, and close the connections. A later call opens them again."""
        await _until_done(closing := self._link.get().close(timeout), timeout + 1)
        return _has_succeeded(closing)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _wait_for(pending: Pending[T]) -> T | Fault:
    try:
        wait([pending.future], pending.seconds)
    except BaseException:
        pending.abandon()
        raise
    return pending.take()


async def _await(pending: Pending[T]) -> T | Fault:
    try:
        await _until_done(pending.future, pending.seconds)
    except BaseException:
        pending.abandon()
        raise
    return pending.take()


async def _until_done(future: Future[Any], seconds: float) -> None:
    """Neither the deadline nor a cancellation reaches the future."""
    if not future.done():
        await asyncio.wait([asyncio.wrap_future(future)], timeout=seconds)


def _has_succeeded(future: Future[bool]) -> bool:
    return future.done() and not future.exception() and future.result()


def _url(given: str | None) -> str:
    if not (url := (given or os.environ.get("GREENROOM_URL", "")).strip()):
        raise ValueError("there is no URL; pass url= or set GREENROOM_URL")
    parts = urlsplit(url)
    # The error does not quote it, since it may hold a password.
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"[@?#\s]", url):
        raise ValueError("the URL must look like https://greenroom.example.com, with no user, password or query")
    return url.rstrip("/")


def _token(name: str, given: str | None) -> str | None:
    """A file of secrets often ends in a line break."""
    token = (os.environ.get(f"GREENROOM_{name.upper()}", "") if given is None else given).strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError(f"{name} has a character that cannot be sent in a header")
    return token or None
