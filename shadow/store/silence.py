"""Telling a person who did nothing from a stream of outcomes that had stopped.

Outcomes were flowing if some task got one while the window was open, and some task has got one since.
"""

from collections.abc import Iterable, Sequence

from sqlalchemy import bindparam, func, select

from shadow.store.records import TaskRecords
from shadow.store.sql import ROLLOUT, Connection, Prepared, rows_of
from shadow.store.tables import BEATS, SILENCES

_BEAT_BETWEEN = Prepared(
    select(BEATS.c.at)
    .where(rows_of(BEATS, ROLLOUT), BEATS.c.at.between(bindparam("first"), bindparam("last")))
    .limit(1)
)
_SETTLE = Prepared(SILENCES.delete().where(rows_of(SILENCES, ROLLOUT, at=bindparam("at"), task_id=bindparam("id"))))


def record_beats(db: Connection, rollout: int, times: Sequence[float], window: float) -> list[str]:
    """Note when outcomes came, and give the silent tasks for which that may be news."""
    if not times:
        return []
    before = _last_beat(db, rollout)
    db.insert(BEATS, "rollout, at", [(rollout, at) for at in set(times)])
    closed_since = SILENCES.c.at.between(min(before, *times) - window, max(before, *times) - window)
    return db.column(select(SILENCES.c.task_id).where(rows_of(SILENCES, rollout), closed_since))


def forget_beats(db: Connection, rollout: int, since: float) -> None:
    db.run(BEATS.delete().where(rows_of(BEATS, rollout), BEATS.c.at >= since))


def mark_silent(db: Connection, rollout: int, tasks: Iterable[TaskRecords], window: float, now: float) -> None:
    """Mark the tasks whose window closed in silence while outcomes were flowing, and remember the doubtful ones."""
    unanswered = [each for each in tasks if not each.outcomes and each.at + window <= now]
    if not unanswered:
        return
    last = _last_beat(db, rollout)
    for each in unanswered:
        window_of_it = {"rollout": rollout, "first": each.at, "last": each.at + window}
        each.silent = last >= each.at + window and bool(db.rows(_BEAT_BETWEEN, **window_of_it))
    db.insert(SILENCES, "rollout, at, task_id", [(rollout, each.at, each.id) for each in unanswered if not each.silent])
    db.run_many(_SETTLE, [{"rollout": rollout, "at": each.at, "id": each.id} for each in unanswered if each.silent])


def _last_beat(db: Connection, rollout: int) -> float:
    return float(db.value(select(func.max(BEATS.c.at)).where(rows_of(BEATS, rollout))) or 0)
