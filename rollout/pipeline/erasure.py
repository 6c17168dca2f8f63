"""Taking the text out of records. Their rows and digests stay, so that a redelivery finds them there."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache

from sqlalchemy import Table
from sqlmodel import SQLModel

from consumers.batches import Batch, Rejection
from consumers.dead_letters import letter_id
from consumers.tables import DeadLetterRow
from shadow import limits
from shadow.hashing import pseudonym
from shadow.json_values import canonical_json, dump_json, load_json, storable
from shadow.records import Outcome, Task
from shadow.store.records import UNLINKED, Writer, erased_in, load_actions

_LETTERS = str(DeadLetterRow.__tablename__)

#: What is left where it matters that there was a text: the agent had failed, the person had answered.
_REMAINS = {("decisions", "error"): "'erased'", ("outcomes", "text"): "''"}
#: An action's status may be any text, such as a payment provider's answer. Only these words mean something.
_STATUSES = ("done", "failed", "skipped", "unknown", "ok", "success", "succeeded", "sent", "completed")
_ERASED = "erased"
#: A whole text of JSON, and a word. The parts of a date are neither.
_IDS = (
    re.compile(r'(?="((?:[^"\\]|\\.){1,256})")'),
    re.compile(r"""([^\s"',;=:{}\[\]\\]+(?::[^\s"',;={}\[\]\\]+)*)"""),
)


def text_columns(table: Table) -> list[str]:
    return [column.name for column in table.columns if column.info.get("customer_text")]


@cache
def tables_of_a_task() -> dict[str, str]:
    """Every table with a customer's text whose rows belong to a task, and the column that says to which."""
    tables = [table for table in SQLModel.metadata.tables.values() if text_columns(table)]
    keyed = {table.name: "task_id" for table in tables if "task_id" in table.primary_key.columns}
    return {"tasks": "id", **keyed}


def erase_records(writer: Writer, ids: Collection[str]) -> None:
    """All that is stored under these ids, whether or not their tasks have come."""
    if not ids:
        return
    for table, column in tables_of_a_task().items():
        erase_rows(writer, table, f"{column} IN ?", list(ids))
    writer.db.run("DELETE FROM calls WHERE rollout = ? AND task_id IN ?", writer.rollout, list(ids))
    erase_rows(writer, _LETTERS, "task_id IN ?", list(ids))


def erase_openings(writer: Writer, threads: list[str]) -> None:
    """What staff wrote on these threads before their first task, where that task is erased."""
    first = """SELECT t.erased AND t.at > outcomes.at FROM tasks t WHERE t.rollout = outcomes.rollout AND t.id IN
                 (SELECT id FROM tasks WHERE rollout = outcomes.rollout AND thread = outcomes.thread)
               ORDER BY t.at LIMIT 1"""
    if threads:
        erase_rows(writer, "outcomes", f"task_id = ? AND thread IN ? AND ({first})", UNLINKED, threads)


def erase_arrivals(writer: Writer, batch: Batch) -> None:
    """Keep a stored batch from bringing back what was erased. A subject's later tasks are new, and are kept."""
    db, rollout, records = writer.db, writer.rollout, [record for record, _ in batch.records]
    overdue = """SELECT id FROM tasks t WHERE rollout = ? AND id IN ? AND EXISTS
                 (SELECT 1 FROM erasures e WHERE e.rollout = t.rollout AND e.subject = t.subject AND t.at < e.at)"""
    tasks = [each.id for each in records if isinstance(each, Task)]
    named = [each.task_id for each in (*records, *batch.rejections) if not isinstance(each, Task) and each.task_id]
    _erase_rejections(writer, batch.rejections)
    rejected = """SELECT task_id FROM dead_letters d JOIN erasures e ON e.rollout = d.rollout AND e.subject = d.subject
                  WHERE d.rollout = ? AND kind = 'tasks' AND payload IS NULL AND task_id IN ?
                  AND NOT EXISTS (SELECT 1 FROM tasks t WHERE t.rollout = d.rollout AND t.id = d.task_id)"""
    theirs = db.rows(overdue, rollout, tasks) + (db.rows(rejected, rollout, named) if named else [])
    erase_records(writer, {id for (id,) in theirs} | erased_in(db, rollout, "tasks", named))
    erase_openings(writer, list({each.thread for each in records if isinstance(each, (Task, Outcome)) and each.thread}))
    if threads := [each.thread for each in batch.rejections if each.thread and not each.task_id]:
        newest = """SELECT t.thread, t.erased FROM tasks t WHERE t.rollout = ? AND t.id IN
                    (SELECT id FROM tasks WHERE rollout = ? AND thread IN ?) ORDER BY t.at"""
        is_erased: dict[str, bool | None] = dict(db.rows(newest, rollout, rollout, threads))
        erase_rows(
            writer, _LETTERS, "thread IN ? AND task_id IS NULL", [thread for thread in is_erased if is_erased[thread]]
        )


def _erase_rejections(writer: Writer, rejections: Sequence[Rejection]) -> None:
    """Those of an erased subject, unless they are plainly new. One that names no subject is searched, as by `erase`."""
    db, rollout = writer.db, writer.rollout
    if not (rejections and db.value("SELECT 1 FROM erasures WHERE rollout = ? LIMIT 1", rollout)):
        return
    of_subjects = "SELECT max(at) FROM erasures WHERE rollout = ? AND subject IN ?"
    of_tasks = """SELECT max(e.at) FROM tasks t JOIN erasures e ON e.rollout = t.rollout AND e.subject = t.subject
                  WHERE t.rollout = ? AND t.erased AND t.{} IN ?"""
    for each in rejections:
        if db.value("SELECT 1 FROM tasks WHERE rollout = ? AND id = ? AND erased IS NULL", rollout, each.task_id):
            continue
        ids = [each.subject] if each.subject else _possible_ids(each.payload)
        times = [db.value(of_subjects, rollout, [pseudonym(id, writer.subject_key) for id in ids])]
        if not (each.subject or each.task_id or each.thread):
            times += [db.value(of_tasks.format(column), rollout, ids) for column in ("id", "thread")]
        if any(at is not None and (each.at is None or each.at < at) for at in times):
            erase_rows(writer, _LETTERS, "id = ?", letter_id(each))


def _possible_ids(payload: bytes) -> list[str]:
    """Only a hash of the subject is kept, so there is nothing to search for: each candidate has to be hashed."""
    text = payload.decode(errors="replace")
    with suppress(ValueError):
        text = json.dumps(load_json(text), ensure_ascii=False)
    found = {id.strip() for pattern in _IDS for id in pattern.findall(storable(text))}
    return [id for id in found | {id.rstrip(".!?)") for id in found} if 0 < len(id) <= limits.ID_LENGTH]


def erase_rows(writer: Writer, name: str, condition: str, *parameters: object) -> int:
    """Empty the marked columns of the rows that meet a condition, and say how many still had any."""
    db, table = writer.db, SQLModel.metadata.tables[name]
    marked = text_columns(table)
    changes = [
        f"{column} = CASE WHEN {column} <> '' THEN {left} ELSE {column} END"
        if (left := _REMAINS.get((name, column)))
        else f"{column} = NULL"
        for column in marked
        if column != "actions" or "erased" not in table.columns
    ]
    if "erased" in table.columns:
        changes, is_left = [*changes, "erased = TRUE"], "erased IS NULL"
    else:
        is_left = " OR ".join(f"{column} IS NOT NULL" for column in marked)
    where, values = f"rollout = ? AND {condition} AND ({is_left})", (writer.rollout, *parameters)
    if "actions" in marked and "erased" in table.columns:
        key = [column.name for column in table.primary_key]
        # Erased rows too: an earlier release left their statuses.
        stored = f"SELECT actions, erased, {', '.join(key)} FROM {name} WHERE rollout = ? AND {condition}"
        db.run_many(
            f"UPDATE {name} SET actions = ? WHERE {' AND '.join(f'{column} = ?' for column in key)}",
            [
                (outline, *row)
                for actions, is_erased, *row in db.rows(f"{stored} AND actions IS NOT NULL", *values)
                if (outline := _outline(actions, None if is_erased else writer.subject_key)) != actions
            ],
        )
    return db.run(f"UPDATE {name} SET {', '.join(changes)} WHERE {where}", *values)


def _outline(stored: str, key: str | None) -> str:
    """The tools, with a keyed hash for their arguments, by which a late receipt is still held to its grant."""
    actions = load_actions(stored) or []
    for action in actions:
        if action.arguments and key:
            action.arguments = {_ERASED: pseudonym(canonical_json(action.arguments), key)}
        if action.status and action.status.lower() not in _STATUSES:
            action.status = _ERASED
    return dump_json(actions)
