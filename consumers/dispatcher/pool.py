"""The threads that work for one rollout."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from consumers.dispatcher.backlog import GrantBacklog
from consumers.dispatcher.client import Client
from consumers.dispatcher.dispatcher import Dispatcher, ReceiptLost, Terms, WriteResult
from consumers.dispatcher.metrics import REPLY, Tally
from consumers.dispatcher.settings import DispatchSettings
from consumers.dispatcher.sources import Poller
from consumers.dispatcher.tools import HttpTool
from shadow.errors import Unavailable

log = logging.getLogger(__name__)


class GrantPool:
    """Each rollout has its own, so that one team's slow tool takes no thread from another."""

    def __init__(
        self,
        rollout: str,
        settings: DispatchSettings,
        client: Client,
        tools: Mapping[str, HttpTool],
        reply: HttpTool | None,
        *,
        stop: threading.Event,
    ) -> None:
        self.rollout, self._settings, self._client = rollout, settings, client
        self._tally = Tally(rollout, [*tools, REPLY] if reply else tools)
        self.dispatcher = Dispatcher(
            client.redeem,
            self._post_receipt,
            {name: partial(self._call, name, tool) for name, tool in tools.items()},
            partial(self._call, REPLY, reply) if reply else None,
            rollouts=[rollout],
            stop=stop,
        )
        # Without receipts, Greenroom cannot see harm and halt. So nothing more is begun while one is overdue.
        self.backlog = GrantBacklog(settings.concurrency, stop, is_held=lambda: bool(self.dispatcher.undelivered))
        self.poller = Poller(client, rollout, self.dispatcher, self.backlog, stop)

    def jobs(self) -> list[Callable[[], None]]:
        """Each needs a thread, and returns once `stop` is set, the backlog is woken and its grant has a receipt."""
        # Two for each place, since one may be posting its receipt.
        return [partial(self.poller.run, self._settings.poll_every), *[self._work] * (2 * self._settings.concurrency)]

    def why_not_ready(self) -> str | None:
        if self.dispatcher.undelivered:
            return f"{self.rollout} waits until Greenroom has stored a receipt"
        return self.poller.outage and f"{self.rollout} waits: {self.poller.outage}"

    def _work(self) -> None:
        while grant := self.backlog.take():
            began = time.monotonic()
            try:
                status = self.dispatcher.carry_out(grant)
            except ReceiptLost:
                raise
            except Unavailable as error:
                log.warning("%s is put off: %s", grant, error)
                self._tally.grant("put_off", time.monotonic() - began)
                self.backlog.put_off(grant)
            else:
                self._tally.grant(status or "refused", time.monotonic() - began)
                self.backlog.end(grant, status)

    def _post_receipt(self, rollout: str, receipt: dict[str, Any]) -> None:
        if receipt["status"] == "done":  # Any other is news that Greenroom should have before more is begun.
            self.backlog.make_way(receipt["grant"])
        self._client.post_receipt(rollout, receipt)

    def _call(self, name: str, tool: HttpTool, arguments: Mapping[str, Any], key: str, terms: Terms) -> WriteResult:
        began, result = time.monotonic(), WriteResult("unknown")
        try:
            with self._client.watchdog.watching(name, tool.timeout):
                return (result := tool(arguments, key, terms))
        finally:
            self._tally.step(name, result.status, time.monotonic() - began)
