"""Starting and stopping the dispatcher's process."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import TYPE_CHECKING, Any

from consumers.dispatcher.metrics import add_gauge
from consumers.dispatcher.pool import GrantPool
from consumers.dispatcher.sources import Subscriber
from rollout.service.dispatch_file import DispatchFile
from rollout.service.exporters import exporting
from shadow.errors import InputError

if TYPE_CHECKING:
    from consumers.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)


def run_dispatcher(file: DispatchFile, kafka: "KafkaSettings | None", host: str, metrics_port: int | None) -> None:
    """Dispatch until SIGTERM or SIGINT, and finish the grants in hand."""
    settings, watchdog, stop = file.settings, file.client.watchdog, threading.Event()
    if settings.topic and not kafka:
        raise InputError(f'the topic "{settings.topic}" needs --kafka; without `topic`, the API is only polled')
    pools: list[GrantPool] = []
    subscriber, is_started = None, False

    def why_not_ready() -> str | None:
        if stop.is_set() or not is_started:
            return "it is stopping" if stop.is_set() else "it is starting"
        if subscriber and not subscriber.group.ready:
            return subscriber.group.denied or f"it is not reading the topic {settings.topic}"
        return next(filter(None, (pool.why_not_ready() for pool in pools)), None)

    with exporting("dispatcher", host, metrics_port, {"/healthz": watchdog.why_stuck, "/readyz": why_not_ready}):
        rollouts = list(dict.fromkeys(settings.rollouts))
        for name in rollouts:
            pools.append(GrantPool(name, settings, file.client, file.tools, file.reply, stop=stop))
        _add_gauges(pools, why_not_ready)
        jobs = [job for pool in pools for job in pool.jobs()]
        if kafka and settings.topic:
            subscriber = Subscriber(kafka, settings.topic, {pool.rollout: pool.backlog for pool in pools})
            subscriber.group.verify()
            jobs.append(partial(subscriber.group.run, stop))
        for pool in pools:
            pool.poller.look()  # Find a wrong token or name before anything is done.
        log.info("dispatching for %s, %d at once for each", ", ".join(rollouts), settings.concurrency)
        is_started = True
        _run_until_stopped(jobs, pools, stop)


def _run_until_stopped(jobs: Sequence[Callable[[], None]], pools: Sequence[GrantPool], stop: threading.Event) -> None:
    """A fault in any job stops the others as a signal would, and is raised when they have finished."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with ThreadPoolExecutor(len(jobs) + 1, "dispatch") as threads:
        try:
            running: list[Future[Any]] = [threads.submit(stop.wait), *map(threads.submit, jobs)]
            wait(running, return_when=FIRST_COMPLETED)
        finally:
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, signal.SIG_IGN)  # A handler that ran inside the next line would deadlock.
            stop.set()
            for pool in pools:
                pool.backlog.wake()
        log.info("stopping; grants to finish: %d", sum(pool.backlog.in_hand for pool in pools))
    if faults := [fault for job in running if (fault := job.exception())]:
        for fault in faults[1:]:
            log.error("%s", fault)  # Each may be a receipt that is nowhere else.
        raise faults[0]


def _add_gauges(pools: Sequence[GrantPool], why_not_ready: Callable[[], str | None]) -> None:
    def of_each(read: Callable[[GrantPool], int], **labels: str) -> Iterator[tuple[int, dict[str, str]]]:
        return ((read(pool), {"rollout": pool.rollout, **labels}) for pool in pools)

    def waiting() -> Iterator[tuple[int, dict[str, str]]]:
        yield from of_each(lambda pool: pool.backlog.ready, cause="concurrency")
        yield from of_each(lambda pool: pool.backlog.behind_another, cause="order")
        yield from of_each(lambda pool: len(pool.poller.left), cause="no_endpoint")

    add_gauge("waiting", "open grants that have not begun, by cause", waiting)
    add_gauge("in_flight", "grants that are being carried out", partial(of_each, lambda pool: pool.backlog.in_hand))
    add_gauge(
        "receipts.undelivered",
        "receipts that are being retried",
        partial(of_each, lambda pool: len(pool.dispatcher.undelivered)),
    )
    add_gauge("ready", "1 while this dispatcher is ready", lambda: [(int(why_not_ready() is None), {})])
