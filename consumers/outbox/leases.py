"""Taking messages from the outbox for a while, and saying what became of them. Only what is due takes a lock."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from shadow.store.database import Database
from shadow.times import HOUR, MINUTE

LEASE_SECONDS = 45.0
BATCH = 200
LONGEST_BACK_OFF = 5 * MINUTE
LONGEST_RETRY_AFTER = HOUR

_ALIVE = "body IS NOT NULL AND (expires_at IS NULL OR expires_at > ?)"


class Lane(NamedTuple):
    """One rollout's messages to one destination."""

    rollout: int
    destination: str


class Letter(NamedTuple):
    id: str
    key: str
    body: str
    tries: int


class SendFailure(NamedTuple):
    #: It is stored and logged, so it holds no secret.
    cause: str
    #: The trouble is the destination's, so the next message would fare no better.
    is_outage: bool = True
    retry_after: float | None = None

    @property
    def asked_wait(self) -> float:
        return min(self.retry_after or 0, LONGEST_RETRY_AFTER)


#: By id, with `None` for a message that was delivered. One that is missing was not tried.
Results = dict[str, SendFailure | None]


class Lease(NamedTuple):
    letters: list[Letter]
    until: float


def due_lanes(database: Database, rollouts: Sequence[str], now: float) -> list[Lane]:
    sql = """SELECT DISTINCT rollout, destination FROM outbox
             WHERE rollout IN (SELECT id FROM rollouts WHERE name IN ?) AND free_at <= ?"""
    with database.read() as db:
        return list(map(Lane._make, db.rows(sql, list(rollouts), now)))


def take(database: Database, lane: Lane, now: float) -> Lease:
    """Those that have failed come last, and notices and grants come before a backlog of drafts."""
    sql = f"""SELECT id, key, body, tries FROM outbox WHERE rollout = ? AND destination = ? AND free_at <= ?
              AND {_ALIVE} ORDER BY tries, coalesce(expires_at, 0), at LIMIT {BATCH}"""
    with database.read() as db:
        letters = list(map(Letter._make, db.rows(sql, *lane, now, now)))
    until, won = now + LEASE_SECONDS, []
    if letters:
        with database.write() as db:
            sql = "UPDATE outbox SET free_at = ? WHERE id IN ? AND free_at <= ? RETURNING id"
            won = db.rows(sql, until, [letter.id for letter in letters], now)
    return Lease([letter for letter in letters if (letter.id,) in won], until)


def settle(database: Database, lease: Lease, results: Results, now: float) -> None:
    """A message that another sender has taken since the lease ran out is left to that one, unless it is delivered."""
    asked = max((each.asked_wait for each in results.values() if each), default=0)
    untried = [letter.id for letter in lease.letters if letter.id not in results]
    failed = [
        (now + max(_back_off(letter.tries), failure.asked_wait), failure.cause, letter.id, lease.until)
        for letter in lease.letters
        if (failure := results.get(letter.id))
    ]
    with database.write() as db:
        db.run("DELETE FROM outbox WHERE id IN ?", [id for id, failure in results.items() if failure is None])
        db.run("UPDATE outbox SET free_at = ? WHERE id IN ? AND free_at = ?", now + asked, untried, lease.until)
        db.run_many(
            "UPDATE outbox SET free_at = ?, failure = ?, tries = tries + 1 WHERE id = ? AND free_at = ?", failed
        )


def drop_expired(database: Database, rollouts: Sequence[str], now: float) -> list[str]:
    """Gives the destination of each message that was dropped. One whose text was erased goes too."""
    sql = f"""SELECT id FROM outbox WHERE rollout IN (SELECT id FROM rollouts WHERE name IN ?)
              AND NOT ({_ALIVE}) LIMIT 10000"""
    with database.read() as db:
        ids = [id for (id,) in db.rows(sql, list(rollouts), now)]
    if not ids:
        return []
    with database.write() as db:
        return [each for (each,) in db.rows("DELETE FROM outbox WHERE id IN ? RETURNING destination", ids)]


def _back_off(tries: int) -> float:
    return min(2.0 ** min(tries, 16), LONGEST_BACK_OFF) * random.uniform(0.75, 1)
