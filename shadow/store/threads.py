"""Conversations: which task a reply answers, which tasks it supersedes, and what came before a task."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import Table, func, select

from shadow import limits
from shadow.records import Outcome, Task
from shadow.store.records import UNLINKED, erased_in, load_actions, load_outcomes, load_tasks, relink, set_superseded
from shadow.store.sql import IDS, ROLLOUT, Connection, Prepared, indexed_by, rows_of
from shadow.store.tables import OUTCOMES, RECEIPTS, SIGNALS, TASKS
from shadow.times import format_time

_HISTORY_TASKS = 50


def on_threads(table: Table, *columns: str) -> Prepared:
    """Reads these columns of the rows on the threads `ids`."""
    query = select(*table.c[columns]).where(rows_of(table, ROLLOUT, thread=IDS))
    return Prepared(indexed_by(query, table, f"{table.name}_by_thread"))


_THREADS = Prepared(select(TASKS.c.thread).where(rows_of(TASKS, ROLLOUT, id=IDS)))
_MEMBERS = on_threads(TASKS, "thread", "at", "id", "superseded")
_LINKS = {table: on_threads(table, "thread", "digest", "at", "task_id") for table in (OUTCOMES, SIGNALS)}
_REPLIES = on_threads(OUTCOMES, "digest", "task_id", "erased", "at", "text", "actions")
# Neither marking a message as spam nor merely closing its ticket answers it.
_ANSWERED = Prepared(
    select(OUTCOMES.c.task_id)
    .where(
        rows_of(OUTCOMES, ROLLOUT, task_id=IDS),
        OUTCOMES.c.status.is_distinct_from("excluded"),
        OUTCOMES.c.own | func.coalesce(*OUTCOMES.c["status", "behaviour", "text", "actions"]).is_not(None),
    )
    .union(select(RECEIPTS.c.task_id).where(rows_of(RECEIPTS, ROLLOUT, task_id=IDS, status="done")))
)


class ThreadMember(NamedTuple):
    """Sorts in the order of the conversation. Within one second, `9` comes before `10`."""

    at: float
    id_length: int
    id: str
    superseded: bool


def threads_of(db: Connection, rollout: int, ids: list[str]) -> set[str]:
    return set(filter(None, db.column(_THREADS, rollout=rollout, ids=ids)))


def all_threads(db: Connection, rollout: int, page: int) -> Iterator[list[str]]:
    """A rollout's threads, by pages."""
    thread, after = TASKS.c.thread, ""
    query = select(thread).distinct().where(rows_of(TASKS, rollout), thread.is_not(None)).order_by(thread).limit(page)
    while threads := db.column(query.where(thread > after)):
        yield threads
        after = threads[-1]


def load_members(db: Connection, rollout: int, threads: list[str]) -> defaultdict[str, list[ThreadMember]]:
    """The tasks of each thread, in the order of the conversation."""
    members: defaultdict[str, list[ThreadMember]] = defaultdict(list)
    for thread, at, id, superseded in db.rows(_MEMBERS, rollout=rollout, ids=threads) if threads else ():
        members[thread].append(ThreadMember(at, len(id), id, bool(superseded)))
    for each in members.values():
        each.sort()
    return members


def link_threads(db: Connection, rollout: int, threads: list[str]) -> set[str]:
    """Match each reply on these threads with the last task before it, and give the tasks for which that is news.

    A thread is worked out anew from all that is stored, so the order of arrival cannot matter:
    a reply moves on to the right task once that has come.
    """
    members = load_members(db, rollout, threads)
    changed: set[str] = set()
    for table, links in _LINKS.items():
        moves = []
        for thread, digest, at, linked_to in db.rows(links, rollout=rollout, ids=threads):
            earlier = bisect_right(members[thread], at, key=lambda member: member.at)
            if earlier and (task_id := members[thread][earlier - 1].id) != linked_to:
                moves.append((rollout, digest, linked_to, task_id))
                changed |= {task_id, linked_to}
        relink(db, table, moves)
    return (changed | _supersede(db, rollout, list(members.values()))) - {UNLINKED}


def load_history(db: Connection, rollout: int, task: Task) -> list[dict[str, Any]]:
    """The thread as it stood when the task came, oldest first. Nothing later, or the agent could copy the answer."""
    if task.thread is None or task.at is None:
        return []
    members = load_members(db, rollout, [task.thread])[task.thread]
    earlier = [each.id for each in members if each[:3] < (task.at, len(task.id), task.id)]
    erased = erased_in(db, rollout, "tasks", earlier)
    earlier = [id for id in earlier if id not in erased]
    ids = earlier[-_HISTORY_TASKS:]
    inputs = {each.id: each.input for each in load_tasks(db, rollout, ids)}
    entries = [
        (each.at, {"kind": "task", "id": each.id, "input": inputs[each.id]}) for each in members if each.id in inputs
    ]
    replies = _opening(db, rollout, task.thread) if ids == earlier else []
    entries += [
        (each.at, _as_entry(each))
        for each in replies + load_outcomes(db, rollout, ids)
        if each.at is not None and each.at < task.at and (each.text or each.actions)
    ]
    entries.sort(key=itemgetter(0))
    history: list[dict[str, Any]] = []
    room = limits.RECORD_BYTES
    for at, entry in reversed(entries):
        if (room := room - len(to_json(entry))) < 0:
            break
        history.append({"at": format_time(at), **entry})
    return history[::-1]


def _opening(db: Connection, rollout: int, thread: str) -> list[Outcome]:
    """What staff wrote before the thread's first task."""
    return [
        Outcome(at=at, text=text, actions=load_actions(actions))
        for _, task_id, is_erased, at, text, actions in sorted(db.rows(_REPLIES, rollout=rollout, ids=[thread]))
        if task_id == UNLINKED and not is_erased
    ]


def _as_entry(outcome: Outcome) -> dict[str, Any]:
    actions = [{"tool": each.tool, "arguments": each.arguments} for each in outcome.actions or ()]
    return {"kind": "outcome", "task_id": outcome.task_id, "text": outcome.text, "actions": actions or None}


def _supersede(db: Connection, rollout: int, threads: list[list[ThreadMember]]) -> set[str]:
    ids = [member.id for members in threads if len(members) > 1 for member in members]
    answered = set(db.column(_ANSWERED, rollout=rollout, ids=ids)) if ids else set()
    changes = []
    for members in threads:
        answered_later = False
        for member in reversed(members):
            if (superseded := answered_later and member.id not in answered) != member.superseded:
                changes.append((rollout, member.id, superseded))
            answered_later |= member.id in answered
    set_superseded(db, changes)
    return {task_id for _, task_id, _ in changes}
