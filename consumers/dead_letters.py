"""Rejected records: kept with their place and cause, so that they can be listed, tried again or dismissed."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, func, select

from consumers.batches import Rejection
from consumers.quotes import MOST_SEARCHED, quote
from consumers.tables import DEAD_LETTERS, INTAKE
from shadow.hashing import pseudonym
from shadow.json_values import storable
from shadow.records import KINDS, Kind
from shadow.redaction import PrivacySettings
from shadow.store.records import Writer
from shadow.store.sql import ROLLOUT, Connection, Prepared, Row, add_up, greater, rows_of
from shadow.times import DAY

#: Fewer rejections than this are accidents, not a wrong mapping.
_MANY = 10
_COLUMNS = "rollout, id, kind, at, topic, sender, place, cause, payload, subject, task_id, thread"
_LETTER = DEAD_LETTERS.c
_LAST_DAYS = Prepared(
    select(*INTAKE.c["stored", "rejected", "last_at"])
    .where(rows_of(INTAKE, ROLLOUT, kind=bindparam("kind")))
    .order_by(INTAKE.c.day.desc())
    .limit(2)
)


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """A rejected record as it is listed."""

    id: str
    kind: Kind
    at: float
    topic: str | None
    place: str
    cause: str | None
    #: Its beginning, or nothing once it is erased.
    record: str | None


class Waiting(NamedTuple):
    """A dead letter that can be tried again."""

    id: str
    arrived_at: float
    rejection: Rejection


class Attribution(NamedTuple):
    """What a subject's records are known by."""

    subject: str
    hashed: str
    task_ids: set[str]
    threads: set[str]


class Attributed(NamedTuple):
    """The dead letters of one subject."""

    ids: list[str]
    #: The subject's rejected tasks, for which other records may be waiting.
    task_ids: set[str]
    #: How many letters say nothing of whose they are.
    unattributed: int


def record_intake(writer: Writer, stored: Mapping[Kind, int], rejections: Sequence[Rejection]) -> None:
    """Keep a batch's rejections as dead letters, and count the new ones beside the records that it stored."""
    rejected: Counter[Kind] = Counter()
    for kind in {rejection.kind for rejection in rejections}:
        rows = [_row_of(writer, each) for each in rejections if each.kind == kind]
        rejected[kind] = writer.db.insert(DEAD_LETTERS, _COLUMNS, rows)
    counts = {kind: (stored.get(kind, 0), rejected[kind]) for kind in KINDS}
    today = int(writer.now // DAY)
    _count(writer.db, [(writer.rollout, kind, today, *both, writer.now) for kind, both in counts.items() if any(both)])


def list_dead_letters(
    db: Connection, rollout: int, limit: int, offset: int = 0, privacy: PrivacySettings | None = None
) -> list[DeadLetter]:
    """List those that are not dismissed, the newest first and redacted."""
    query = (
        select(*_LETTER["id", "kind", "at", "topic", "place", "cause"])
        .add_columns(func.substr(_LETTER.payload, 1, MOST_SEARCHED + 1, type_=_LETTER.payload.type))
        .where(rows_of(DEAD_LETTERS, rollout, dismissed=None))
        .order_by(_LETTER.at.desc(), _LETTER.id)
    )
    privacy = privacy or PrivacySettings()
    return [
        DeadLetter(id, kind, at, topic, place, *(quote(cause, payload or b"", privacy) if cause else ("erased", None)))
        for id, kind, at, topic, place, cause, payload in db.rows(query.limit(limit).offset(offset))
    ]


def attribute_letters(db: Connection, rollout: int, to: Attribution) -> Attributed:
    """Find a subject's dead letters. One that names no subject is searched, and in doubt is taken for theirs."""
    named = select(_LETTER.task_id).where(rows_of(DEAD_LETTERS, rollout, subject=to.hashed))
    rejected_tasks = set(db.column(named)) - {None}
    theirs = to.task_ids | rejected_tasks
    subject_in, anything_in = _mentions({to.subject}), _mentions({to.subject, *theirs, *to.threads})
    ids, unattributed, after = [], 0, ""
    while rows := db.rows(_page_after(after, rollout, "subject", "task_id", "thread").limit(50)):
        for id, payload, subject, task_id, thread in rows:
            mentions = subject_in if task_id or thread else anything_in
            is_theirs = task_id in theirs or thread in to.threads
            if subject == to.hashed or (subject is None and (is_theirs or mentions.search(payload))):
                ids.append(id)
            elif not (subject or task_id or thread):
                unattributed += 1
        after = rows[-1][0]
    return Attributed(ids, rejected_tasks, unattributed)


def load_waiting(db: Connection, rollout: int, after: str, most: int) -> list[Waiting]:
    """Load the letters that can be tried again, in the order of their ids, from the one that follows `after`."""
    query = _page_after(after, rollout, "at", "kind", "place", "cause", "topic", "sender")
    return [
        Waiting(id, at, Rejection(kind, place, cause, payload, topic, sender=sender))
        for id, payload, at, kind, place, cause, topic, sender in db.rows(
            query.where(_LETTER.dismissed.is_(None)).limit(most)
        )
    ]


def is_kept(db: Connection, rollout: int, rejection: Rejection) -> bool:
    return db.exists(DEAD_LETTERS, rows_of(DEAD_LETTERS, rollout, id=letter_id(rejection)))


def reject_again(writer: Writer, id: str, rejection: Rejection) -> None:
    """Give a letter its new cause, and its owner if a mended mapping can now read that. It keeps its date."""
    owner = {"subject": _hashed_subject(writer, rejection), "task_id": rejection.task_id, "thread": rejection.thread}
    known = {name: value for name, value in owner.items() if value is not None}
    update = DEAD_LETTERS.update().where(rows_of(DEAD_LETTERS, writer.rollout, id=id))
    writer.db.run(update.values(cause=storable(rejection.cause), **known))


@contextmanager
def storing_again(writer: Writer, letters: Sequence[Waiting]) -> Iterator[None]:
    """Delete these letters once the block has stored their records, and count them on the days when they came.

    Counted today, they would pass for a sign that records are flowing.
    """
    db, rollout = writer.db, writer.rollout
    today = rows_of(INTAKE, rollout, day=int(writer.now // DAY))
    counts = db.rows(select(INTAKE).where(today))
    yield
    db.run(INTAKE.delete().where(today))
    _count(db, counts)
    db.run(DEAD_LETTERS.delete().where(rows_of(DEAD_LETTERS, rollout, id=[each.id for each in letters])))
    by_day = Counter((rejection.kind, int(at // DAY)) for _, at, rejection in letters)
    _count(db, [(rollout, kind, day, number, -number, 0.0) for (kind, day), number in by_day.items()])


def dismiss_letters(db: Connection, rollout: int, ids: Collection[str] | None) -> list[str]:
    """Take these, or else all, off the list and out of the counts. Gives the ids of those that were on it."""
    listed = rows_of(DEAD_LETTERS, rollout, dismissed=None, **({} if ids is None else {"id": list(ids)}))
    rows = db.rows(DEAD_LETTERS.update().where(listed).values(dismissed=True).returning(*_LETTER["id", "kind", "at"]))
    by_day = Counter((kind, int(at // DAY)) for _, kind, at in rows)
    _count(db, [(rollout, kind, day, 0, -number, 0.0) for (kind, day), number in by_day.items()])
    return sorted(id for id, _, _ in rows)


def count_rejected(db: Connection, rollout: int) -> int:
    return int(db.value(select(func.sum(INTAKE.c.rejected)).where(rows_of(INTAKE, rollout))) or 0)


def mostly_rejected(db: Connection, rollout: int) -> dict[Kind, tuple[int, int]]:
    """Find the kinds of which most records were rejected on the last two days that any came, as (rejected, of)."""
    found = {}
    for kind in KINDS:
        days = db.rows(_LAST_DAYS, rollout=rollout, kind=kind)
        stored, rejected = sum(day[0] for day in days), sum(day[1] for day in days)
        if rejected > stored and rejected >= _MANY:
            found[kind] = (rejected, rejected + stored)
    return found


def last_arrivals(db: Connection, rollout: int, kinds: Sequence[Kind]) -> dict[Kind, float]:
    """Say when a record of each kind last came, whether it was stored or rejected."""
    days = {kind: db.rows(_LAST_DAYS, rollout=rollout, kind=kind) for kind in kinds}
    return {kind: at for kind, rows in days.items() if rows and (at := rows[0][2])}


def letter_id(rejection: Rejection) -> str:
    """The same bytes of the same kind have the same id, so that a redelivery makes no second letter."""
    return blake2b(rejection.payload, digest_size=12, person=rejection.kind.encode()).hexdigest()


def _page_after(id: str, rollout: int, *columns: str) -> Select[Any]:
    """The id, the payload and these columns of the letters that are not erased."""
    query = select(*_LETTER[("id", "payload", *columns)]).where(rows_of(DEAD_LETTERS, rollout))
    return query.where(_LETTER.id > id, _LETTER.payload.is_not(None)).order_by(_LETTER.id)


def _row_of(writer: Writer, rejection: Rejection) -> Row:
    arrival = rejection.kind, writer.now, rejection.topic, rejection.sender
    content = storable(rejection.place), storable(rejection.cause), rejection.payload
    owner = _hashed_subject(writer, rejection), rejection.task_id, rejection.thread
    return writer.rollout, letter_id(rejection), *arrival, *content, *owner


def _hashed_subject(writer: Writer, rejection: Rejection) -> str | None:
    return rejection.subject and pseudonym(rejection.subject, writer.subject_key)


def _mentions(ids: set[str]) -> re.Pattern[bytes]:
    """Any of the ids as a whole word, plain or escaped as in JSON.

    A schema registry's frame has no words: Avro puts a length on each side of a text, and that may be a letter.
    """
    any_id = b"|".join({re.escape(each.encode()) for id in ids for each in (id, json.dumps(id)[1:-1])})
    return re.compile(rb"\A\x00(?s:.*?)(?:%b)|(?<![A-Za-z0-9])(?:%b)(?![A-Za-z0-9])" % (any_id, any_id))


def _count(db: Connection, rows: list[Row]) -> None:
    db.insert(INTAKE, "rollout, kind, day, stored, rejected, last_at", rows, _added)


def _added(stored: Any, new: Any) -> dict[str, Any]:
    return add_up(stored, new) | {"last_at": greater(stored.last_at, new["last_at"])}
