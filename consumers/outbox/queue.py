"""The outbox's table: storing messages, leasing them to a sender, and noting what became of them.

A sender takes the write lock only when something is due.
"""

import json
import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from consumers.outbox.settings import Destination
from consumers.tables import OUTBOX
from shadow.json_values import dump_json
from shadow.network.backoff import LONGEST_PAUSE, back_off
from shadow.store.database import Database
from shadow.store.sql import IDS, ROLLOUT, Connection, Prepared, among, rows_of
from shadow.store.tables import ROLLOUTS
from shadow.times import MINUTE

LEASE_SECONDS = 45.0
BATCH = 200
FIRST_BACK_OFF = 1.0
LONGEST_BACK_OFF = 5 * MINUTE

_OF_ROLLOUTS = OUTBOX.c.rollout.in_(select(ROLLOUTS.c.id).where(among(ROLLOUTS.c.name, IDS)))
_IS_DUE = OUTBOX.c.free_at <= bindparam("now")
_IS_ALIVE = OUTBOX.c.body.is_not(None) & (OUTBOX.c.expires_at.is_(None) | (OUTBOX.c.expires_at > bindparam("now")))
_STILL_LEASED = OUTBOX.c.free_at == bindparam("leased_until")
_POSTPONE = OUTBOX.update().where(among(OUTBOX.c.id, IDS)).values(free_at=bindparam("until"))

_DUE_LANES = Prepared(select(*OUTBOX.c["rollout", "destination"]).distinct().where(_OF_ROLLOUTS, _IS_DUE))
_NEXT = Prepared(
    select(*OUTBOX.c["id", "key", "body", "tries"])
    .where(rows_of(OUTBOX, ROLLOUT, destination=bindparam("destination")), _IS_DUE, _IS_ALIVE)
    .order_by(OUTBOX.c.tries, func.coalesce(OUTBOX.c.expires_at, 0), OUTBOX.c.at)
    .limit(BATCH)
)
_EXPIRED = Prepared(select(OUTBOX.c.id).where(_OF_ROLLOUTS, ~_IS_ALIVE).limit(10_000))
_LEASE = Prepared(_POSTPONE.where(_IS_DUE).returning(OUTBOX.c.id))
_RELEASE = Prepared(_POSTPONE.where(_STILL_LEASED))
_FAIL = Prepared(_POSTPONE.where(_STILL_LEASED).values(failure=bindparam("cause"), tries=OUTBOX.c.tries + 1))
_DELETE = Prepared(OUTBOX.delete().where(among(OUTBOX.c.id, IDS)).returning(OUTBOX.c.destination))


class OutboxMessage(NamedTuple):
    """A message that is to be stored."""

    destination: Destination
    #: Messages with one key stay in one partition.
    key: str
    body: Mapping[str, object]
    #: After this many seconds it is of no use, and is dropped. `None` is tried until it is delivered.
    lifetime: float | None = None


class StoredMessage(NamedTuple):
    """A message as it is sent. Its body is JSON."""

    id: str
    key: str
    body: str
    tries: int


class Lane(NamedTuple):
    """One rollout's messages to one destination, which is given as JSON."""

    rollout: int
    destination: str


class Lease(NamedTuple):
    """Messages that no other sender takes before `until`."""

    messages: list[StoredMessage]
    until: float


class SendFailure(NamedTuple):
    #: It is stored and logged, so it holds no secret.
    cause: str
    #: The trouble is the destination's, so the next message would fare no better.
    is_outage: bool = True
    retry_after: float | None = None

    @property
    def asked_wait(self) -> float:
        return min(self.retry_after or 0, LONGEST_PAUSE)


#: By id, with `None` for a message that was delivered. One that is missing was not tried.
Deliveries = dict[str, SendFailure | None]


def enqueue(db: Connection, rollout: int, messages: Sequence[OutboxMessage]) -> None:
    """Store messages in the caller's transaction, so that they are sent only if it commits."""
    now, rows = time.time(), []
    for index, (destination, key, body, lifetime) in enumerate(messages):
        # The id goes with every try, so that a receiver can drop repeats.
        id = f"msg_{uuid.uuid4().hex}"
        address = destination.model_dump_json(include=set(Destination.model_fields), exclude_none=True)
        at = now + index * 1e-6
        # It is free from time 0, so that a sender whose clock is behind takes it at once.
        rows.append((rollout, id, address, key, dump_json({"id": id, **body}), at, 0.0, 0, lifetime and now + lifetime))
    db.insert(OUTBOX, "rollout, id, destination, key, body, at, free_at, tries, expires_at", rows)


def drop_drafts(db: Connection, rollout: int, ids: list[str], threads: list[str]) -> None:
    """Drop the waiting drafts and grants of these tasks. A message's key is its task's id or one of the `threads`."""
    keyed = rows_of(OUTBOX, rollout, key=ids + threads) & OUTBOX.c.body.is_not(None)
    waiting = db.rows(select(*OUTBOX.c["id", "body"]).where(keyed))
    db.rows(_DELETE, ids=[id for id, body in waiting if "actions" in (it := json.loads(body)) and it["task_id"] in ids])


def due_lanes(database: Database, rollouts: Collection[str], now: float) -> list[Lane]:
    """The lanes of these rollouts in which a message may be tried now."""
    with database.read() as db:
        return list(map(Lane._make, db.rows(_DUE_LANES, ids=list(rollouts), now=now)))


def take(database: Database, lane: Lane, now: float) -> Lease:
    """Lease a lane's next messages. Those that have failed come last, and notices and grants come before drafts."""
    with database.read() as db:
        messages = list(map(StoredMessage._make, db.rows(_NEXT, **lane._asdict(), now=now)))
    until, won = now + LEASE_SECONDS, []
    if messages:
        with database.write() as db:
            won = db.column(_LEASE, ids=[each.id for each in messages], until=until, now=now)
    return Lease([each for each in messages if each.id in won], until)


def release(database: Database, lease: Lease, deliveries: Deliveries, now: float) -> None:
    """Delete what was delivered, and set when the rest is tried next, unless another sender has taken it since."""
    asked = max((each.asked_wait for each in deliveries.values() if each), default=0)
    untried = [each.id for each in lease.messages if each.id not in deliveries]
    with database.write() as db:
        db.rows(_DELETE, ids=[id for id, failure in deliveries.items() if failure is None])
        db.run(_RELEASE, ids=untried, leased_until=lease.until, until=now + asked)
        for message in lease.messages:
            if failure := deliveries.get(message.id):
                wait = max(back_off(message.tries + 1, FIRST_BACK_OFF, LONGEST_BACK_OFF), failure.asked_wait)
                db.run(_FAIL, ids=[message.id], leased_until=lease.until, until=now + wait, cause=failure.cause)


def drop_expired(database: Database, rollouts: Collection[str], now: float) -> list[str]:
    """Drop the messages that have expired or whose text was erased, and give the destination of each."""
    with database.read() as db:
        ids = db.column(_EXPIRED, ids=list(rollouts), now=now)
    if not ids:
        return []
    with database.write() as db:
        return db.column(_DELETE, ids=ids)
