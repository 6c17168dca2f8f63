"""The queue of agent calls. It is on disk, so a slow agent costs no memory and loses no task."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from sqlalchemy import bindparam, exists, func, select

from shadow.records import Decision
from shadow.store.sql import IDS, ROLLOUT, Connection, Prepared, rows_of
from shadow.store.tables import CALLS, DECISIONS, TASKS

_OF_VERSION = rows_of(CALLS, ROLLOUT, version=bindparam("version"))
_THESE = rows_of(CALLS, ROLLOUT, version=bindparam("version"), task_id=IDS)
_TRIES = func.coalesce(CALLS.c.tries, 0)
_IS_DECIDED = exists().where(
    DECISIONS.c.rollout == TASKS.c.rollout,
    DECISIONS.c.task_id == TASKS.c.id,
    DECISIONS.c.version == bindparam("version"),
)

_UNDECIDED = Prepared(select(TASKS.c.id).where(rows_of(TASKS, ROLLOUT, id=IDS, erased=None), ~_IS_DECIDED))
_FREE = Prepared(
    select(CALLS.c.task_id, _TRIES)
    .where(_OF_VERSION, CALLS.c.free_at <= bindparam("now"))
    .order_by(CALLS.c.free_at)
    .limit(bindparam("most"))
)
_MOVE = Prepared(CALLS.update().where(_THESE).values(free_at=bindparam("until"), tries=_TRIES + bindparam("more")))
_FINISH = Prepared(CALLS.delete().where(_THESE))
_NEXT = Prepared(select(func.min(CALLS.c.free_at)).where(_OF_VERSION))


def owe_calls(db: Connection, rollout: int, version: str, ids: list[str], now: float) -> None:
    """Queue a call for each of these tasks that the version has not decided, unless the task is erased."""
    undecided = db.column(_UNDECIDED, rollout=rollout, version=version, ids=ids)
    db.insert(CALLS, "rollout, task_id, version, free_at", [(rollout, id, version, now) for id in undecided])


def free_calls(db: Connection, rollout: int, version: str, most: int, now: float) -> dict[str, int]:
    """The tasks that have waited longest and that nobody is working on, each with its tries."""
    return dict(db.rows(_FREE, rollout=rollout, version=version, now=now, most=most))


def move_leases(db: Connection, rollout: int, version: str, ids: list[str], until: float, tries: int = 0) -> None:
    """Keep these calls from other replicas until that time, and add `tries` to the tries of each."""
    if ids:
        db.run(_MOVE, rollout=rollout, version=version, ids=ids, until=until, more=tries)


def finish_calls(db: Connection, rollout: int, decisions: Iterable[Decision], default_version: str) -> None:
    """Take the calls that these decisions answer out of the queue."""
    by_version = defaultdict(list)
    for decision in decisions:
        by_version[decision.version or default_version].append(decision.task_id)
    for version, ids in by_version.items():
        db.run(_FINISH, rollout=rollout, version=version, ids=ids)


def drop_calls_of_tasks(db: Connection, rollout: int, ids: Collection[str]) -> None:
    """Call no version on these tasks any more."""
    db.run(CALLS.delete().where(rows_of(CALLS, rollout, task_id=list(ids))))


def drop_calls_of_version(db: Connection, rollout: int, version: str) -> None:
    """Call this version on none of the tasks that it still owes."""
    db.run(CALLS.delete().where(rows_of(CALLS, rollout, version=version)))


def next_call_at(db: Connection, rollout: int, version: str) -> float | None:
    """When the next call is free to be taken, or `None` when none is owed."""
    free_at: float | None = db.value(_NEXT, rollout=rollout, version=version)
    return free_at


def count_calls(db: Connection, rollout: int, version: str) -> int:
    """How many calls the version owes, including those that are under way."""
    return db.count(CALLS, rows_of(CALLS, rollout, version=version))
