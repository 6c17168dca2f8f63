"""Kafka: reading topics in a consumer group, committing only what has been handled, and publishing.

Start at `consumer.KafkaGroup`, the loop. `tap` turns its messages into batches of records, and `bookmarks` decides
where a partition is read from. `registry` decodes Avro and Protobuf, and `oauth` keeps a token for the login.
Only `patches` touches kafka-python's private parts.
"""
