"""Empties the outbox. Any number of replicas may do so at once, and each message arrives at least once."""

import logging
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache

from consumers.kafka.settings import KafkaSettings
from consumers.outbox.carriers import Carrier, carrier_for, name_of
from consumers.outbox.queue import Deliveries, Lane, SendFailure, StoredMessage, drop_expired, due_lanes, release, take
from consumers.outbox.settings import Destination
from shadow.errors import InputError, Unavailable
from shadow.store.database import Database
from shadow.times import Clock

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
SWEEP_SECONDS = 10.0
#: How long a destination that is down is left alone, unless it asks for more.
REST_SECONDS = 1.0


class Sender:
    """Sends these rollouts' messages. Each lane with work has its own thread, so one that hangs holds up no other."""

    def __init__(
        self, database: Database, rollouts: Collection[str], kafka: KafkaSettings | None, clock: Clock
    ) -> None:
        self._database, self._rollouts, self._kafka, self._clock = database, rollouts, kafka, clock
        self._carriers: dict[Lane, Carrier] = {}
        self._threads: dict[Lane, threading.Thread] = {}
        self._rests_until: dict[Lane, float] = {}
        self._failing: dict[Lane, str] = {}
        self._sweep_at = 0.0
        self._stop = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Send in the background during a block. At its end, what is being sent is finished, and the rest waits."""
        thread = threading.Thread(target=self._run, name="outbox")
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            thread.join()
            self.close()

    def send_due(self) -> None:
        """Start every lane that has something due, without waiting for any."""
        now = self._clock()
        if now >= self._sweep_at:
            for address, count in Counter(drop_expired(self._database, self._rollouts, now)).items():
                log.warning("messages for %s expired undelivered: %d", name_of(_destination(address)), count)
            self._sweep_at = now + SWEEP_SECONDS
        for lane in due_lanes(self._database, self._rollouts, now):
            is_busy = lane in self._threads and self._threads[lane].is_alive()
            is_for_another_replica = _destination(lane.destination).topic and not self._kafka
            if not (is_busy or is_for_another_replica or now < self._rests_until.get(lane, 0)):
                self._threads[lane] = threading.Thread(target=self._empty, args=[lane], name="outbox-lane")
                self._threads[lane].start()

    def wait(self) -> None:
        """Return once no lane is sending."""
        for thread in self._threads.values():
            thread.join()

    def close(self) -> None:
        self.wait()
        while self._carriers:
            self._carriers.popitem()[1].close()

    def _run(self) -> None:
        pause = 0.0
        while not self._stop.wait(pause):
            pause = 5 * REST_SECONDS
            with _surviving():
                self.send_due()
                pause = POLL_SECONDS

    def _empty(self, lane: Lane) -> None:
        with _surviving():
            while not self._stop.is_set() and (lease := take(self._database, lane, self._clock())).messages:
                deliveries = self._deliver(lane, lease.messages)
                failures = [each for each in deliveries.values() if each]
                self._log_change(lane, failures)
                rests = [max(each.asked_wait, REST_SECONDS) for each in failures if each.is_outage]
                self._rests_until[lane] = self._clock() + max(rests, default=0)
                release(self._database, lease, deliveries, self._clock())
                if rests:
                    return

    def _deliver(self, lane: Lane, messages: list[StoredMessage]) -> Deliveries:
        try:
            if lane not in self._carriers:
                self._carriers[lane] = carrier_for(_destination(lane.destination), self._kafka)
            return self._carriers[lane].deliver(messages)
        except InputError as error:  # An earlier revision's destination, whose variable has since been unset.
            cause = str(error)
        except Exception as error:  # Its message may quote an address or a body.
            cause = f"sending raised {type(error).__name__}"
        return {message.id: SendFailure(cause) for message in messages}

    def _log_change(self, lane: Lane, failures: list[SendFailure]) -> None:
        name = name_of(_destination(lane.destination))
        if failures and self._failing.get(lane) != failures[0].cause:
            self._failing[lane] = failures[0].cause
            log.warning("messages for %s wait, and will be tried again: %s", name, failures[0].cause)
        elif not failures and lane in self._failing:
            del self._failing[lane]
            log.info("%s takes messages again", name)


@lru_cache(maxsize=1024)
def _destination(stored: str) -> Destination:
    return Destination.model_validate_json(stored)


@contextmanager
def _surviving() -> Iterator[None]:
    """Nothing is lost by a fault here: what was leased is free again when the lease ends."""
    try:
        yield
    except Unavailable as error:
        log.warning("The outbox waits: %s", error)
    except Exception:
        log.exception("The outbox waits")
