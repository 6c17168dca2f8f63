"""The queue of agent calls. It is on disk, so a slow agent costs no memory and loses no task."""

from collections import defaultdict
from collections.abc import Iterable

from shadow.records import Decision
from shadow.store.sql import Connection


def owe_calls(db: Connection, rollout: int, version: str, ids: list[str], now: float) -> None:
    """Queue a call for each of these tasks that the version has not decided."""
    db.run(
        """INSERT INTO calls (rollout, task_id, version, free_at)
           SELECT rollout, id, CAST(? AS TEXT), ? FROM tasks t WHERE rollout = ? AND id IN ?
           AND erased IS NULL AND NOT EXISTS
             (SELECT 1 FROM decisions d WHERE d.rollout = t.rollout AND d.task_id = t.id AND d.version = ?)
           ON CONFLICT DO NOTHING""",
        *(version, now, rollout, ids, version),
    )


def free_calls(db: Connection, rollout: int, version: str, most: int, now: float) -> dict[str, int]:
    """The tasks that have waited longest and that nobody is working on, each with its tries."""
    free = """SELECT task_id, coalesce(tries, 0) FROM calls WHERE rollout = ? AND version = ? AND free_at <= ?
              ORDER BY free_at LIMIT ?"""
    return {row[0]: row[1] for row in db.rows(free, rollout, version, now, most)}


def move_leases(db: Connection, rollout: int, version: str, ids: list[str], until: float, tries: int = 0) -> None:
    """If their taker dies, the calls are free again at `until`. `tries` is added to those of each."""
    sql = """UPDATE calls SET free_at = ?, tries = coalesce(tries, 0) + ?
             WHERE rollout = ? AND version = ? AND task_id IN ?"""
    if ids:
        db.run(sql, until, tries, rollout, version, ids)


def finish_calls(db: Connection, rollout: int, decisions: Iterable[Decision], default_version: str) -> None:
    by_version = defaultdict(list)
    for decision in decisions:
        by_version[decision.version or default_version].append(decision.task_id)
    for version, ids in by_version.items():
        db.run("DELETE FROM calls WHERE rollout = ? AND version = ? AND task_id IN ?", rollout, version, ids)


def next_call_at(db: Connection, rollout: int, version: str) -> float | None:
    """When the next call is free to be taken, or `None` when none is owed."""
    sql = "SELECT min(free_at) FROM calls WHERE rollout = ? AND version = ?"
    free_at: float | None = db.value(sql, rollout, version)
    return free_at


def count_calls(db: Connection, rollout: int, version: str) -> int:
    return int(db.value("SELECT count(*) FROM calls WHERE rollout = ? AND version = ?", rollout, version))
