"""Carriers, which each deliver messages to one destination, and the choice of one."""

import re
from collections.abc import Sequence
from typing import Protocol

from consumers.kafka.settings import KafkaSettings
from consumers.outbox.queue import Deliveries, SendFailure, StoredMessage
from consumers.outbox.settings import Destination
from shadow.errors import InputError
from shadow.section import REFERENCE


class Carrier(Protocol):
    """Delivers to one destination, for one thread at a time."""

    def deliver(self, messages: Sequence[StoredMessage]) -> Deliveries:
        """Try the first message, and as many more as fit well within a lease."""

    def close(self) -> None: ...


class _TopicCarrier:
    def __init__(self, kafka: KafkaSettings, topic: str) -> None:
        from consumers.kafka.publisher import KafkaPublisher

        self._publisher, self._topic = KafkaPublisher(kafka), topic

    def deliver(self, messages: Sequence[StoredMessage]) -> Deliveries:
        errors = self._publisher.publish([(self._topic, each.key.encode(), each.body.encode()) for each in messages])
        is_outage = all(errors)
        return {
            message.id: SendFailure(error, is_outage) if error else None
            for message, error in zip(messages, errors, strict=True)
        }

    def close(self) -> None:
        self._publisher.close()


def carrier_for(destination: Destination, kafka: KafkaSettings | None) -> Carrier:
    """A carrier that has not connected yet. Raises `InputError` for an unset variable, a bad URL or a bad secret."""
    # Each library is slow to load, and few contracts need all three.
    if destination.webhook and destination.secret:
        from consumers.outbox.webhooks import WebhookCarrier

        return WebhookCarrier(destination.webhook, destination.secret)
    if destination.apprise:
        from consumers.outbox.chat import ChatCarrier

        return ChatCarrier(destination.apprise)
    if destination.topic and kafka:
        return _TopicCarrier(kafka, destination.topic)
    raise InputError("sending to a topic needs --kafka")


def name_of(destination: Destination) -> str:
    """Name a destination for the log. A URL's path may be its secret, so only the host or the variable is named."""
    if destination.topic:
        return f'the topic "{destination.topic}"'
    if destination.webhook:
        return f"the webhook {re.sub(r'^https?://([^/]*@)?|[/?#].*', '', destination.webhook)}"
    return " ".join(["the Apprise URL with", *(each[0] for each in REFERENCE.finditer(destination.apprise or ""))])
