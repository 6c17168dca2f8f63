"""Starting and stopping the dispatcher's process."""

import logging
import signal
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from functools import partial
from typing import TYPE_CHECKING

from consumers.dispatcher import Dispatcher
from consumers.dispatcher.sources import Poller, Subscriber
from rollout.service.dispatch_file import DispatchFile
from shadow.errors import InputError, Unavailable

if TYPE_CHECKING:
    from consumers.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)


def run_dispatcher(file: DispatchFile, kafka: "KafkaSettings | None") -> None:
    """Dispatch until SIGTERM or SIGINT, and finish the grants in hand."""
    settings, client, stop = file.settings, file.client, threading.Event()
    rollouts = list(dict.fromkeys(settings.rollouts))
    dispatcher = Dispatcher(client.redeem, client.post_receipt, file.tools, file.reply, rollouts=rollouts, stop=stop)
    jobs: list[Callable[[], None]]
    if settings.topic is None:
        jobs = [partial(Poller(dispatcher, client, name, stop).run, settings.poll_every) for name in rollouts]
    elif kafka:
        jobs = [partial(Subscriber(dispatcher, rollouts, stop).run, kafka, settings.topic)]
    else:
        raise InputError(f'the topic "{settings.topic}" needs --kafka; without `topic`, the API is polled')
    try:
        for name in rollouts:
            client.open_grants(name)  # Find a wrong token or name before anything is done.
    except Unavailable as error:
        log.warning("%s", error)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    log.info("dispatching for %s, from %s", ", ".join(rollouts), settings.topic or "the API")
    with ThreadPoolExecutor(len(jobs), "dispatch") as threads:
        running = [threads.submit(job) for job in jobs]
        wait(running, return_when=FIRST_COMPLETED)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)  # A handler that ran inside the next line would deadlock.
        stop.set()
    for job in running:
        job.result()
