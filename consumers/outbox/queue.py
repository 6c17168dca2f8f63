"""Messages that wait to be sent."""

import time
import uuid
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from consumers.outbox.settings import Destination
from shadow.json_values import dump_json
from shadow.store.bulk import insert
from shadow.store.sql import Connection


class OutboxMessage(NamedTuple):
    destination: Destination
    #: Messages with one key stay in one partition.
    key: str
    body: Mapping[str, object]
    #: After this many seconds it is of no use, and is dropped. `None` is tried until it is delivered.
    lifetime: float | None = None


def enqueue(db: Connection, rollout: int, messages: Sequence[OutboxMessage]) -> None:
    now, rows = time.time(), []
    for index, (destination, key, body, lifetime) in enumerate(messages):
        # The id goes with every try, so that a receiver can drop repeats.
        id = f"msg_{uuid.uuid4().hex}"
        address = destination.model_dump_json(include=set(Destination.model_fields), exclude_none=True)
        at = now + index * 1e-6
        # It is free from time 0, so that a sender whose clock is behind takes it at once.
        rows.append((rollout, id, address, key, dump_json({"id": id, **body}), at, 0.0, 0, lifetime and now + lifetime))
    insert(db, "outbox", "rollout, id, destination, key, body, at, free_at, tries, expires_at", rows)
