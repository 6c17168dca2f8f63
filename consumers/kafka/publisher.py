"""Writing to topics, with a result for each message."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from kafka.errors import AuthorizationError, KafkaError, KafkaTimeoutError

from consumers.kafka.cluster import connect, describe, lacks_acl
from consumers.kafka.patches import PatchedProducer
from consumers.kafka.settings import KafkaSettings
from shadow import limits

WAIT_SECONDS = 10.0
TOPIC_MS = 2000
CLOSE_SECONDS = 5.0
_DENIED = "denied"

PRODUCER_OPTIONS = {
    "acks": "all",
    "enable_idempotence": True,
    "linger_ms": 5,
    # A record, with room for what wraps it. The broker's own limit is usually lower.
    "max_request_size": 2 * limits.RECORD_BYTES,
    "metrics_enabled": False,
}

#: A topic, a key and a value.
Outgoing = tuple[str, bytes | None, bytes]


class _Result(NamedTuple):
    error: str | None
    sent: bool


class KafkaPublisher:
    """Writes to topics, for one thread at a time. It connects at its first use, and again after an outage."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._cleanup = ExitStack()
        self._producer: PatchedProducer | None = None

    def publish(self, messages: Sequence[Outgoing]) -> list[str | None]:
        """Send each (topic, key, value). Gives for each `None` if all in-sync replicas have it, or else the error.

        It gives up after `WAIT_SECONDS`. A message that failed may have arrived all the same, so readers must
        bear a second copy.
        """
        deadline = time.monotonic() + WAIT_SECONDS
        errors: list[str | None] = ["no time was left to send the message"] * len(messages)

        def attempt(indexes: list[int]) -> list[int]:
            """Gives those that failed after they were sent."""
            if not indexes or time.monotonic() > deadline:
                return []
            results = self._send_together([messages[index] for index in indexes], deadline)
            for index, result in zip(indexes, results, strict=True):
                errors[index] = result.error
            return [index for index, result in zip(indexes, results, strict=True) if result.error and result.sent]

        def bisect(failed: list[int]) -> None:
            if middle := len(failed) // 2:
                bisect(attempt(failed[:middle]))
                bisect(attempt(failed[middle:]))

        # When a broker refuses one message, the idempotent producer fails all that it still holds. Those are
        # sent again, by topic and then in halves, so that one bad message cannot block an outbox.
        failed = attempt(list(range(len(messages))))
        if len(failed) > 1:
            by_topic: dict[str, list[int]] = {}
            for index in failed:
                by_topic.setdefault(messages[index][0], []).append(index)
            for still_failed in [attempt(indexes) for indexes in by_topic.values()]:
                bisect(still_failed)
        return [
            lacks_acl(self._settings, "WRITE", "topic", [topic]) if error is _DENIED else error
            for (topic, _, _), error in zip(messages, errors, strict=True)
        ]

    def close(self) -> None:
        self._producer = None
        self._cleanup.close()

    def _send_together(self, messages: list[Outgoing], deadline: float) -> list[_Result]:
        try:
            producer = self._producer or self._connect()
        except KafkaError as error:
            return [_Result(describe(self._settings, error), sent=False)] * len(messages)
        topics = dict.fromkeys(topic for topic, _, _ in messages)
        faults = {topic: _topic_fault(producer, topic, deadline) for topic in topics}
        sends = [faults[topic] or _send(producer, topic, key, value) for topic, key, value in messages]
        results = [
            _Result(send, sent=False) if isinstance(send, str) else _Result(_outcome(send, deadline), sent=True)
            for send in sends
        ]
        if any(result.error and result.sent for result in results):
            # What is reported as failed must not be sent later, and the producer may not recover.
            self.close()
        return results

    def _connect(self) -> PatchedProducer:
        producer = self._cleanup.enter_context(
            connect(PatchedProducer, self._settings, max_block_ms=TOPIC_MS, **PRODUCER_OPTIONS)
        )
        self._cleanup.callback(producer.abandon, CLOSE_SECONDS)
        self._producer = producer
        return producer


def _topic_fault(producer: PatchedProducer, topic: str, deadline: float) -> str | None:
    """Asked once for each topic, since every `send` to a missing one would wait anew."""
    if time.monotonic() > deadline:
        return f'no time was left for the topic "{topic}"'
    try:
        producer.partitions_for(topic)
    except KafkaTimeoutError:
        return f'the topic "{topic}" does not exist, or no broker answers'
    except AuthorizationError:
        return _DENIED
    except (KafkaError, ValueError) as error:
        return f'the topic "{topic}" cannot be used: {error}'
    return None


def _why(error: KafkaError) -> str:
    """A producer that may write to no topic at all is refused its id, in the name of the cluster."""
    return _DENIED if isinstance(error, AuthorizationError) else str(error)


def _send(producer: PatchedProducer, topic: str, key: bytes | None, value: bytes) -> Any:
    try:
        return producer.send(topic, value, key)
    except KafkaError as error:
        return _why(error)


def _outcome(send: Any, deadline: float) -> str | None:
    try:
        send.get(max(deadline - time.monotonic(), 0))
    except KafkaError as error:
        return _why(error) if send.is_done else f"no broker confirmed the message within {WAIT_SECONDS:g} seconds"
    return None
