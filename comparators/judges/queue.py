"""The queue of answers that judges owe: the rows of `checks` that have no finding yet."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, null, select

from comparators.judges.answers import JudgeAnswer
from comparators.tables import CERTIFICATES, CHECKS
from shadow.store.sql import ROLLOUT, Connection, Prepared, Row, rows_of

_OWED = rows_of(CHECKS, ROLLOUT, name=bindparam("name"), fingerprint=bindparam("fingerprint"), finding=None)
_THIS_ROW = _OWED & (CHECKS.c.task_id == bindparam("task_id")) & (CHECKS.c.version == bindparam("version"))
_TRIES = func.coalesce(CHECKS.c.tries, 0)
_ANSWER = ("finding", "reason", "blame")

_ANY = Prepared(select(CHECKS.c.name).where(_OWED).limit(1))
_FREE = Prepared(
    select(*CHECKS.c["free_at", "name", "fingerprint", "task_id", "version"], _TRIES)
    .where(_OWED, CHECKS.c.free_at <= bindparam("now"))
    .order_by(CHECKS.c.free_at)
    .limit(bindparam("most"))
)
_MOVE = Prepared(CHECKS.update().where(_THIS_ROW).values(free_at=bindparam("until"), tries=_TRIES + bindparam("more")))
_SAVE = Prepared(CHECKS.update().where(_THIS_ROW).values({name: bindparam(name) for name in _ANSWER}))


class Owed(NamedTuple):
    """One check of one decision."""

    name: str
    fingerprint: str
    task_id: str
    version: str


def owe_answers(db: Connection, rows: Sequence[Row]) -> None:
    """Queue checks, also those that have been answered before. Each row has the columns that are named here."""
    db.insert(CHECKS, "rollout, task_id, version, name, fingerprint, at, free_at, read_text", rows, _owed_again)


def is_owed(db: Connection, rollout: int, fingerprints: Mapping[str, str]) -> bool:
    """Whether any of these checks, given as fingerprints by name, lacks an answer."""
    return any(db.rows(_ANY, rollout=rollout, name=name, fingerprint=each) for name, each in fingerprints.items())


def longest_owed(
    db: Connection, rollout: int, fingerprints: Mapping[str, str], most: int, now: float
) -> dict[Owed, int]:
    """The answers to these checks that have waited longest and that nobody is working on, each with its tries."""
    free: list[Row] = []
    for name, fingerprint in fingerprints.items():
        free += db.rows(_FREE, rollout=rollout, name=name, fingerprint=fingerprint, now=now, most=most)
    free.sort(key=lambda row: (row[0], *row[3:]))  # A task's checks go together.
    return {Owed(*owed): tries for _, *owed, tries in free[:most]}


def move_leases(db: Connection, rollout: int, rows: Iterable[Owed], until: float, tries: int = 0) -> None:
    """Keep these checks from other replicas until that time, and add `tries` to the tries of each."""
    db.run_many(_MOVE, [{"rollout": rollout, "until": until, "more": tries, **each._asdict()} for each in rows])


def save_answers(db: Connection, rollout: int, answers: Mapping[Owed, JudgeAnswer]) -> None:
    """Store answers. The first one stands, and one to a check that has changed meanwhile is dropped."""
    db.run_many(_SAVE, [{"rollout": rollout, **owed._asdict(), **dict(answer)} for owed, answer in answers.items()])


def calibrated_model(db: Connection, rollout: int, fingerprint: str) -> str | None:
    """The model that answered when this check was last calibrated."""
    models = select(CERTIFICATES.c.model).where(rows_of(CERTIFICATES, rollout, fingerprint=fingerprint))
    model: str | None = db.value(models.order_by(CERTIFICATES.c.id.desc()).limit(1))
    return model


def _owed_again(_stored: Any, new: Any) -> dict[str, Any]:
    renewed = {name: new[name] for name in ("fingerprint", "free_at", "read_text")}
    return renewed | dict.fromkeys((*_ANSWER, "tries"), null())
