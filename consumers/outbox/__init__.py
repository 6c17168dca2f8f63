"""The transactional outbox: a message is stored with the change that it tells of, and sent afterwards.

Start with `queue`, the table. `sender` empties it through `carriers`: a Kafka topic, `webhooks` or `chat`.
"""
