"""The audit log: every event of a rollout, each row chained to the one before."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from rollout.state.tables import AUDIT, AUDIT_HEADS
from shadow.json_values import dump_json
from shadow.store.sql import ROLLOUT, Connection, Prepared, rows_of

_MOST_BREAKS = 100
_PAGE = 5000

_HEAD = AUDIT_HEADS.c.rollout == ROLLOUT
#: One row even if the head or every entry is gone: the head's number and hash, and the highest number in the log.
_END = Prepared(
    select(
        select(AUDIT_HEADS.c.number).where(_HEAD).scalar_subquery(),
        select(AUDIT_HEADS.c.hash).where(_HEAD).scalar_subquery(),
        select(func.max(AUDIT.c.number)).where(rows_of(AUDIT, ROLLOUT)).scalar_subquery(),
    )
)
_MOVE_HEAD = Prepared(AUDIT_HEADS.update().where(_HEAD).values(number=bindparam("last"), hash=bindparam("link")))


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


def start_log(db: Connection, rollout: int) -> None:
    db.run(AUDIT_HEADS.insert().values(rollout=rollout, number=0, hash=""))


def append_events(db: Connection, rollout: int, at: float, events: Sequence[AuditEvent]) -> None:
    """Chain events to the end of the log. Call it with the rollout locked, or the chain would fork."""
    if not events:
        return
    # Whatever was done to the log, a halt or a veto must still be written down.
    [(head, link, highest)] = db.rows(_END, rollout=rollout)
    number, link = max(head or 0, highest or 0), link or ""
    rows = []
    for actor, event, details in events:
        number += 1
        row = (number, round(float(at), 3), actor, event, dump_json(details))
        link = _hash(link, *row)
        rows.append((rollout, *row, link))
    db.insert(AUDIT, "rollout, number, at, actor, event, details, hash", rows)
    db.run(_MOVE_HEAD, rollout=rollout, last=number, link=link)


def read_entries(db: Connection, rollout: int, after: int = 0) -> Iterator[AuditEntry]:
    """The entries after that number, fetched a page at a time."""
    log = select(*AUDIT.c[AuditEntry._fields]).where(rows_of(AUDIT, rollout)).order_by(AUDIT.c.number).limit(_PAGE)
    while rows := db.rows(log.where(AUDIT.c.number > after)):
        yield from map(AuditEntry._make, rows)
        after = rows[-1][0]


def verify_chain(db: Connection, rollout: int) -> Verification:
    """Check the stored log from its first row to its stored head."""
    [(*head, _)] = db.rows(_END, rollout=rollout)
    return verify_entries(read_entries(db, rollout, after=-(2**62)), lambda *last: head == [*last])


def verify_entries(log: Iterable[AuditEntry], may_end_on: Callable[[int, str], bool]) -> Verification:
    """Check each row against the one before it as that is stored, so that one break does not hide the next."""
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
