"""The audit log: every event of a rollout, each row chained to the one before."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from shadow.json_values import dump_json
from shadow.store.bulk import insert
from shadow.store.sql import Connection

#: The actor of what no person did.
GREENROOM = "greenroom"

_MOST_BREAKS = 100


class AuditEvent(NamedTuple):
    actor: str
    event: str
    details: Mapping[str, object]


class AuditEntry(NamedTuple):
    number: int
    at: float
    actor: str
    event: str
    #: JSON, exactly as it was hashed.
    details: str
    hash: str


class Verification(NamedTuple):
    entries: int
    #: The last hash. Kept outside the database, it shows a chain that was rewritten as a whole.
    head: str
    #: The number of each row at which the chain breaks, and how.
    breaks: list[tuple[int, str]]


def append_events(db: Connection, rollout: int, at: float, events: Sequence[AuditEvent]) -> None:
    """Call it with the rollout locked, or the chain would fork."""
    if not events:
        return
    # Whatever was done to the log, a halt or a veto must still be written down.
    [(number, link)] = db.rows("SELECT number, hash FROM audit_heads WHERE rollout = ?", rollout) or [(0, "")]
    number = max(number, db.value("SELECT max(number) FROM audit WHERE rollout = ?", rollout) or 0)
    rows = []
    for actor, event, details in events:
        number += 1
        row = (number, round(float(at), 3), actor, event, dump_json(details))
        link = _hash(link, *row)
        rows.append((rollout, *row, link))
    insert(db, "audit", "rollout, number, at, actor, event, details, hash", rows)
    db.run("UPDATE audit_heads SET number = ?, hash = ? WHERE rollout = ?", number, link, rollout)


def read_entries(db: Connection, rollout: int, after: int = 0) -> Iterator[AuditEntry]:
    """The log from that number on, a page at a time."""
    sql = """SELECT number, at, actor, event, details, hash FROM audit
             WHERE rollout = ? AND number > ? ORDER BY number LIMIT 5000"""
    while rows := db.rows(sql, rollout, after):
        yield from map(AuditEntry._make, rows)
        after = rows[-1][0]


def verify_chain(db: Connection, rollout: int) -> Verification:
    heads = db.rows("SELECT number, hash FROM audit_heads WHERE rollout = ?", rollout)
    return verify_entries(read_entries(db, rollout, after=-(2**62)), lambda *last: heads == [last])


def verify_entries(log: Iterable[AuditEntry], may_end_on: Callable[[int, str], bool]) -> Verification:
    """Each row is checked against the stored one before it, so that one break does not hide the next."""
    breaks, number, link, entries = [], 0, "", 0
    for entry in log:
        if entry.number != number + 1:
            breaks.append((number + 1, f"row {number + 1} of the audit log is missing"))
        elif entry.hash != _hash(link, *entry[:5]):
            breaks.append((entry.number, f"row {entry.number} of the audit log was changed"))
        number, link, entries = entry.number, entry.hash, entries + 1
    if not may_end_on(number, link):
        breaks.append((number + 1, f"the end of the audit log, after row {number}, was changed or removed"))
    return Verification(entries, link, breaks[:_MOST_BREAKS])


def _hash(previous: str, number: int, at: float, actor: str, event: str, details: str) -> str:
    return sha256(json.dumps([previous, number, at, actor, event, details]).encode()).hexdigest()
