"""Rejected records: kept with their place and cause, so that they can be listed, tried again or dismissed."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from consumers.batches import Rejection
from shadow.hashing import pseudonym
from shadow.json_values import load_json, storable
from shadow.records import KINDS, Kind
from shadow.redaction import PrivacySettings, Redactor
from shadow.store.records import Writer
from shadow.store.sql import Connection
from shadow.times import DAY

#: Bytes of a record. Of a larger one no value is quoted, or a page of such records would take minutes.
MOST_SEARCHED = 100_000

_LONGEST_RECORD = 2000
_LONGEST_CAUSE = 2000
#: Fewer characters than this give nothing away.
_TELLING = 4
_JSON_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}|\\[nrt/]")
_LETTER_OR_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|[nrt])|([^\W_])")
_QUOTATION = re.compile(r"""['"].*""", re.DOTALL)
#: What follows a value that was cut short.
_CUT = re.compile(r"""[^\w\s]*(?:['"…;]|\.\.\.|\Z| \()""")


class Quoted(NamedTuple):
    cause: str
    record: str


def quote(cause: str, payload: bytes, privacy: PrivacySettings) -> Quoted:
    redactor = Redactor(privacy)
    record = _redacted(payload[:MOST_SEARCHED], redactor)
    if len(payload) > MOST_SEARCHED:
        cause = _QUOTATION.sub("'…'", cause)
    if b"\x00" in payload:
        # In Avro or UTF-16, nothing tells where a value begins, so it could be shown without being recognised.
        record = f"{len(payload):,} bytes that are not text"
    cause = _without_remains(cause[: 2 * _LONGEST_CAUSE], redactor.hidden())
    return Quoted(_clipped(redactor.text(cause), _LONGEST_CAUSE), _clipped(storable(record), _LONGEST_RECORD))


def _redacted(payload: bytes, redactor: Redactor) -> str:
    with suppress(ValueError, RecursionError):
        event = load_json(payload)
        cells = event.get("$row", event) if isinstance(event, dict) else event
        return json.dumps(redactor.value(storable(cells)), ensure_ascii=False)
    text = payload.decode(errors="replace")
    return redactor.text(_JSON_ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text))


def _without_remains(cause: str, hidden: dict[str, str]) -> str:
    """Only letters and digits are compared, whatever their case and whatever stands between them."""
    found = [each for each in _LETTER_OR_ESCAPE.finditer(cause) if each[1]]
    letters = "".join(each[1].lower()[0] for each in found)
    remains = []
    for value, stand_in in hidden.items():
        key = "".join(each.lower()[0] for each in value if each.isalnum())
        start = letters.find(key[:_TELLING]) if len(key) >= _TELLING else -1
        while start >= 0:
            common = Prefix.similarity(key, letters[start : start + len(key)])
            end = found[start + common - 1].end()
            # The word "status" is no remains of status@example.com.
            if common == len(key) or _CUT.match(cause, end) or not cause[found[start].start() : end].isalpha():
                remains.append((found[start].start(), end, stand_in))
            start = letters.find(key[:_TELLING], start + 1)
    pieces, at = [], 0
    for start, end, stand_in in sorted(remains, key=lambda each: (each[0], -each[1])):
        if start >= at:
            pieces += [cause[at:start], stand_in]
        at = max(at, end)
    return "".join([*pieces, cause[at:]])


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


#: Fewer rejections than this are accidents, not a wrong mapping.
_MANY = 10
_COUNTS = "rollout, kind, day, stored, rejected, last_at"


@dataclass(frozen=True, slots=True)
class DeadLetter:
    id: str
    kind: Kind
    at: float
    topic: str | None
    place: str
    cause: str | None
    #: Its beginning, or nothing once it is erased.
    record: str | None


class Waiting(NamedTuple):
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
    ids: list[str]
    #: The subject's rejected tasks, for which other records may be waiting.
    task_ids: set[str]
    unattributed: int


def record_intake(writer: Writer, stored: Mapping[Kind, int], rejections: Sequence[Rejection]) -> None:
    """Keep a batch's rejections, and count them beside what it stored."""
    db, rollout, now = writer.db, writer.rollout, writer.now
    rejected: Counter[Kind] = Counter()
    for kind in {rejection.kind for rejection in rejections}:
        rejected[kind] = db.run_many(
            """INSERT INTO dead_letters (rollout, id, kind, at, topic, place, cause, payload, subject, task_id, thread,
               sender) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING""",
            [
                (
                    rollout,
                    letter_id(each),
                    kind,
                    now,
                    each.topic,
                    storable(each.place),
                    storable(each.cause),
                    each.payload,
                    each.subject and pseudonym(each.subject, writer.subject_key),
                    each.task_id,
                    each.thread,
                    each.sender,
                )
                for each in rejections
                if each.kind == kind
            ],
        )
    counts = {kind: (stored.get(kind, 0), rejected[kind]) for kind in KINDS}
    _count(db, [(rollout, kind, int(now // DAY), *both, now) for kind, both in counts.items() if any(both)])


def list_dead_letters(
    db: Connection, rollout: int, limit: int, offset: int = 0, privacy: PrivacySettings | None = None
) -> list[DeadLetter]:
    """The newest first, redacted."""
    sql = f"""SELECT id, kind, at, topic, place, cause, substr(payload, 1, {MOST_SEARCHED + 1}) FROM dead_letters
              WHERE rollout = ? AND dismissed IS NULL ORDER BY at DESC, id LIMIT ? OFFSET ?"""
    privacy = privacy or PrivacySettings()
    return [
        DeadLetter(id, kind, at, topic, place, *(quote(cause, payload or b"", privacy) if cause else ("erased", None)))
        for id, kind, at, topic, place, cause, payload in db.rows(sql, rollout, limit, offset)
    ]


def attribute_letters(db: Connection, rollout: int, to: Attribution) -> Attributed:
    """A subject's dead letters. One that names no subject is searched, and in doubt is taken for theirs."""
    named = "SELECT task_id FROM dead_letters WHERE rollout = ? AND subject = ? AND task_id IS NOT NULL"
    rejected_tasks = {id for (id,) in db.rows(named, rollout, to.hashed)}
    theirs = to.task_ids | rejected_tasks
    subject_in, anything_in = _mentions({to.subject}), _mentions({to.subject, *theirs, *to.threads})
    sql = """SELECT id, subject, task_id, thread, payload FROM dead_letters
             WHERE rollout = ? AND id > ? AND payload IS NOT NULL ORDER BY id LIMIT 50"""
    ids, unattributed, after = [], 0, ""
    while rows := db.rows(sql, rollout, after):
        for id, subject, task_id, thread, payload in rows:
            mentions = subject_in if task_id or thread else anything_in
            is_theirs = task_id in theirs or thread in to.threads
            if subject == to.hashed or (subject is None and (is_theirs or mentions.search(payload))):
                ids.append(id)
            elif not (subject or task_id or thread):
                unattributed += 1
        after = rows[-1][0]
    return Attributed(ids, rejected_tasks, unattributed)


def _mentions(ids: set[str]) -> re.Pattern[bytes]:
    """Any of the ids as a whole word, plain or escaped as in JSON.

    A schema registry's frame has no words: Avro puts a length on each side of a text, and that may be a letter.
    """
    any_id = b"|".join({re.escape(each.encode()) for id in ids for each in (id, json.dumps(id)[1:-1])})
    return re.compile(rb"\A\x00(?s:.*?)(?:%b)|(?<![A-Za-z0-9])(?:%b)(?![A-Za-z0-9])" % (any_id, any_id))


def load_waiting(db: Connection, rollout: int, after: str, most: int) -> list[Waiting]:
    """Those that can be tried again, by the order of their ids."""
    sql = """SELECT id, at, kind, place, cause, payload, topic, sender FROM dead_letters
             WHERE rollout = ? AND id > ? AND payload IS NOT NULL AND dismissed IS NULL ORDER BY id LIMIT ?"""
    return [
        Waiting(id, at, Rejection(kind, place, cause, payload, topic, sender=sender))
        for id, at, kind, place, cause, payload, topic, sender in db.rows(sql, rollout, after, most)
    ]


def is_kept(db: Connection, rollout: int, rejection: Rejection) -> bool:
    return bool(db.value("SELECT 1 FROM dead_letters WHERE rollout = ? AND id = ?", rollout, letter_id(rejection)))


def reject_again(writer: Writer, id: str, rejection: Rejection) -> None:
    """It keeps its date and its count. A mended mapping may give another cause, and tell whose it is."""
    writer.db.run(
        """UPDATE dead_letters SET cause = ?, subject = coalesce(?, subject), task_id = coalesce(?, task_id),
           thread = coalesce(?, thread) WHERE rollout = ? AND id = ?""",
        storable(rejection.cause),
        rejection.subject and pseudonym(rejection.subject, writer.subject_key),
        *(rejection.task_id, rejection.thread, writer.rollout, id),
    )


@contextmanager
def storing_again(writer: Writer, letters: Sequence[Waiting]) -> Iterator[None]:
    """Count what is stored meanwhile on the days when these letters came: it is no sign that records flow today."""
    db, today = writer.db, (writer.rollout, int(writer.now // DAY))
    counts = db.rows(f"SELECT {_COUNTS} FROM intake WHERE rollout = ? AND day = ?", *today)
    yield
    db.run("DELETE FROM intake WHERE rollout = ? AND day = ?", *today)
    db.run("DELETE FROM dead_letters WHERE rollout = ? AND id IN ?", writer.rollout, [each.id for each in letters])
    _count(db, counts + [(writer.rollout, it.kind, int(at // DAY), 1, -1, 0.0) for _, at, it in letters])


def dismiss_letters(db: Connection, rollout: int, ids: Collection[str] | None) -> list[str]:
    """Take these, or else all, off the list and out of the counts. Gives the ids of those that were on it."""
    among, values = ("", ()) if ids is None else (" AND id IN ?", (list(ids),))
    sql = f"UPDATE dead_letters SET dismissed = TRUE WHERE rollout = ? AND dismissed IS NULL{among}"
    rows = db.rows(f"{sql} RETURNING id, kind, at", rollout, *values)
    by_day = Counter((kind, int(at // DAY)) for _, kind, at in rows)
    _count(db, [(rollout, kind, day, 0, -number, 0.0) for (kind, day), number in by_day.items()])
    return sorted(id for id, _, _ in rows)


def count_rejected(db: Connection, rollout: int) -> int:
    return int(db.value("SELECT sum(rejected) FROM intake WHERE rollout = ?", rollout) or 0)


def mostly_rejected(db: Connection, rollout: int) -> dict[Kind, tuple[int, int]]:
    """The kinds of which most records were rejected on the last two days that any came: (rejected, of)."""
    sql = "SELECT stored, rejected FROM intake WHERE rollout = ? AND kind = ? ORDER BY day DESC LIMIT 2"
    found = {}
    for kind in KINDS:
        days = db.rows(sql, rollout, kind)
        stored, rejected = sum(day[0] for day in days), sum(day[1] for day in days)
        if rejected > stored and rejected >= _MANY:
            found[kind] = (rejected, rejected + stored)
    return found


def last_arrivals(db: Connection, rollout: int, kinds: Sequence[Kind]) -> dict[Kind, float]:
    sql = "SELECT last_at FROM intake WHERE rollout = ? AND kind = ? ORDER BY day DESC LIMIT 1"
    return {kind: at for kind in kinds if (at := db.value(sql, rollout, kind))}


def letter_id(rejection: Rejection) -> str:
    return blake2b(rejection.payload, digest_size=12, person=rejection.kind.encode()).hexdigest()


def _count(db: Connection, rows: list[tuple[object, ...]]) -> None:
    db.run_many(
        f"""INSERT INTO intake ({_COUNTS}) VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT (rollout, kind, day)
           DO UPDATE SET stored = intake.stored + excluded.stored, rejected = intake.rejected + excluded.rejected,
             last_at = CASE WHEN excluded.last_at > intake.last_at THEN excluded.last_at ELSE intake.last_at END""",
        rows,
    )
