"""Messages to a Kafka topic."""

from collections.abc import Sequence

from consumers.kafka import KafkaPublisher, KafkaSettings
from consumers.outbox.leases import Letter, Results, SendFailure


class TopicCarrier:
    def __init__(self, kafka: KafkaSettings, topic: str) -> None:
        self._publisher, self._topic = KafkaPublisher(kafka), topic

    def deliver(self, letters: Sequence[Letter]) -> Results:
        errors = self._publisher.publish([(self._topic, each.key.encode(), each.body.encode()) for each in letters])
        is_outage = all(errors)
        return {
            letter.id: SendFailure(error, is_outage) if error else None
            for letter, error in zip(letters, errors, strict=True)
        }

    def close(self) -> None:
        self._publisher.close()
