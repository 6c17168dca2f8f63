"""Conversations: which task a reply answers, which tasks it supersedes, and what came before a task."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

from pydantic_core import to_json

from shadow import limits
from shadow.records import Outcome, Task
from shadow.store.records import UNLINKED, erased_in, load_actions, load_outcomes, load_tasks
from shadow.store.sql import Connection
from shadow.times import format_time

_HISTORY_TASKS = 50


class ThreadMember(NamedTuple):
    """Sorts in the order of the conversation. Within one second, `9` comes before `10`."""

    at: float
    id_length: int
    id: str
    superseded: bool


def threads_of(db: Connection, rollout: int, ids: list[str]) -> set[str]:
    sql = "SELECT thread FROM tasks WHERE rollout = ? AND id IN ?"
    return {thread for (thread,) in db.rows(sql, rollout, ids) if thread is not None}


def all_threads(db: Connection, rollout: int, page: int) -> Iterator[list[str]]:
    sql = """SELECT DISTINCT thread FROM tasks
             WHERE rollout = ? AND thread IS NOT NULL AND thread > ? ORDER BY thread LIMIT ?"""
    after = ""
    while threads := [thread for (thread,) in db.rows(sql, rollout, after, page)]:
        yield threads
        after = threads[-1]


def load_members(db: Connection, rollout: int, threads: list[str]) -> defaultdict[str, list[ThreadMember]]:
    """The tasks of each thread, in the order of the conversation."""
    sql = f"SELECT thread, at, id, superseded FROM {_on_threads('tasks')}"
    members: defaultdict[str, list[ThreadMember]] = defaultdict(list)
    for thread, at, id, superseded in db.rows(sql, rollout, threads) if threads else ():
        members[thread].append(ThreadMember(at, len(id), id, bool(superseded)))
    for each in members.values():
        each.sort()
    return members


def link_threads(db: Connection, rollout: int, threads: list[str]) -> set[str]:
    """Work these threads out anew from all that is stored, and give the tasks for which that changed anything.

    So the order of arrival cannot matter: a reply moves on to the right task once that has come.
    """
    members = load_members(db, rollout, threads)
    changed: set[str] = set()
    for table in ("outcomes", "signals"):
        moves = []
        sql = f"SELECT thread, digest, at, task_id FROM {_on_threads(table)}"
        for thread, digest, at, linked_to in db.rows(sql, rollout, threads):
            earlier = bisect_right(members[thread], at, key=lambda member: member.at)
            if earlier and (task_id := members[thread][earlier - 1].id) != linked_to:
                moves.append((task_id, rollout, linked_to, digest))
                changed |= {task_id, linked_to}
        db.run_many(f"UPDATE {table} SET task_id = ? WHERE rollout = ? AND task_id = ? AND digest = ?", moves)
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
    sql = f"SELECT at, text, actions FROM {_on_threads('outcomes')} AND task_id = ? AND erased IS NULL ORDER BY digest"
    rows = db.rows(sql, rollout, [thread], UNLINKED)
    return [Outcome(at=at, text=text, actions=load_actions(actions)) for at, text, actions in rows]


def _as_entry(outcome: Outcome) -> dict[str, Any]:
    actions = [{"tool": each.tool, "arguments": each.arguments} for each in outcome.actions or ()]
    return {"kind": "outcome", "task_id": outcome.task_id, "text": outcome.text, "actions": actions or None}


def _on_threads(table: str) -> str:
    """SQLite takes a rollout for ten rows. Left to itself, it reads all of them sooner than look up some threads."""
    return f"{table} INDEXED BY {table}_by_thread WHERE rollout = ? AND thread IN ?"


def _supersede(db: Connection, rollout: int, threads: list[list[ThreadMember]]) -> set[str]:
    ids = [member.id for members in threads if len(members) > 1 for member in members]
    # Neither marking a message as spam nor merely closing its ticket answers it.
    answers = """SELECT task_id FROM outcomes WHERE rollout = ? AND task_id IN ?
                   AND coalesce(status, '') <> 'excluded'
                   AND (own OR coalesce(status, behaviour, text, actions) IS NOT NULL)
                 UNION SELECT task_id FROM receipts WHERE rollout = ? AND task_id IN ? AND status = 'done'"""
    answered = {task_id for (task_id,) in db.rows(answers, rollout, ids, rollout, ids)}
    changes = []
    for members in threads:
        answered_later = False
        for member in reversed(members):
            if (superseded := answered_later and member.id not in answered) != member.superseded:
                changes.append((superseded, rollout, member.id))
            answered_later |= member.id in answered
    db.run_many("UPDATE tasks SET superseded = ? WHERE rollout = ? AND id = ?", changes)
    return {task_id for _, _, task_id in changes}
