"""Reads topics in a consumer group, commits only what has been handled, and publishes."""

from consumers.kafka.consumer import KafkaGroup, KafkaMessage
from consumers.kafka.publisher import KafkaPublisher
from consumers.kafka.settings import KafkaSettings
from consumers.kafka.tap import KafkaTap

__all__ = ["KafkaGroup", "KafkaMessage", "KafkaPublisher", "KafkaSettings", "KafkaTap"]
