"""Telling a person who did nothing from a stream of outcomes that had stopped.

Outcomes were flowing if some task got one while the window was open, and some task has got one since.
"""

from collections.abc import Iterable, Sequence

from shadow.store.bulk import insert
from shadow.store.records import TaskRecords
from shadow.store.sql import Connection


def record_beats(db: Connection, rollout: int, times: Sequence[float], window: float) -> list[str]:
    """Note when outcomes came, and give the silent tasks for which that may be news."""
    if not times:
        return []
    before = _last_beat(db, rollout)
    insert(db, "beats", "rollout, at", [(rollout, at) for at in set(times)])
    sql = "SELECT task_id FROM silences WHERE rollout = ? AND at >= ? AND at <= ?"
    return [id for (id,) in db.rows(sql, rollout, min(before, *times) - window, max(before, *times) - window)]


def mark_silent(db: Connection, rollout: int, tasks: Iterable[TaskRecords], window: float, now: float) -> None:
    """Mark the tasks whose window closed in silence while outcomes were flowing, and remember the doubtful ones."""
    unanswered = [each for each in tasks if not each.outcomes and each.at + window <= now]
    if not unanswered:
        return
    last = _last_beat(db, rollout)
    within = "SELECT 1 FROM beats WHERE rollout = ? AND at >= ? AND at <= ? LIMIT 1"
    for each in unanswered:
        each.silent = last >= each.at + window and bool(db.value(within, rollout, each.at, each.at + window))
    insert(
        db, "silences", "rollout, at, task_id", [(rollout, each.at, each.id) for each in unanswered if not each.silent]
    )
    known = [(rollout, each.at, each.id) for each in unanswered if each.silent]
    db.run_many("DELETE FROM silences WHERE rollout = ? AND at = ? AND task_id = ?", known)


def _last_beat(db: Connection, rollout: int) -> float:
    return float(db.value("SELECT max(at) FROM beats WHERE rollout = ?", rollout) or 0)
