"""Erasing one subject's text, and the text that has outlived the contract's retention.

What to erase is looked for without the rollout's lock, which is then taken for one page at a time.
"""

import json
import logging
import re
from collections.abc import Iterator
from typing import NamedTuple

from comparators.evidence.counters import load_comparisons
from consumers.dead_letters import Attribution, attribute_letters
from rollout.grants.grants import end_grants, load_grants
from rollout.pipeline.erasure import erase_openings, erase_records, erase_rows
from rollout.rollout import Rollout, heed_all_halts
from rollout.state.transaction import Transaction, View
from shadow.errors import InputError
from shadow.hashing import pseudonym
from shadow.json_values import dump_json
from shadow.records import parse_id
from shadow.store.bulk import insert
from shadow.store.records import UNLINKED, erased_in, has_erased
from shadow.store.sql import in_pages
from shadow.store.threads import threads_of
from shadow.times import DAY, format_time

log = logging.getLogger(__name__)

_PAGE = 200
#: An argument's key may be a customer's word, such as a name in a mapping of guests.
_ARGUMENT = re.compile(r"\Achanged the .* of ", re.DOTALL)


class Erased(NamedTuple):
    tasks: int
    dead_letters: int
    #: Dead letters that keep their text, and of which it is not known whose they are.
    unattributed: int


def erase_subject(rollout: Rollout, subject: str, actor: str, reason: str) -> Erased:
    """Safe to repeat, which also finishes one that was cut short."""
    try:
        subject = parse_id(subject)
    except ValueError:
        raise InputError("the subject is no id; give it as the tasks do") from None
    with rollout.transaction() as tx:
        id, hashed = tx.state.id, pseudonym(subject, tx.state.subject_key)
        _begin(tx)
        # From here on, the subject's tasks that are still on their way are stored without their text.
        later = "(rollout, subject) DO UPDATE SET at = excluded.at"
        insert(tx.db, "erasures", "rollout, subject, at", [(id, hashed, tx.now)], later)
        # Redacted first: without the subject in it, the rest of mia@example.com would pass for no address.
        named = rf"(?<![^\W_]){re.escape(subject)}(?![^\W_])"
        tx.record("erased", actor, reason=re.sub(named, "[subject]", tx.redacted(reason), flags=re.IGNORECASE))
    with rollout.view() as view:
        tasks = view.db.rows("SELECT id, thread FROM tasks WHERE rollout = ? AND subject = ?", id, hashed)
        ids, threads = {task for task, _ in tasks}, {thread for _, thread in tasks if thread}
        letters = attribute_letters(view.db, id, Attribution(subject, hashed, ids, threads))
    for page in in_pages(sorted(ids | letters.task_ids), _PAGE):
        with rollout.transaction() as tx:
            _erase_tasks(tx, page)
    for page in in_pages(letters.ids, _PAGE):
        with rollout.transaction() as tx:
            erase_rows(tx.writer, "dead_letters", "id IN ?", page)
    _erase_from_reports(rollout)
    _purge(rollout)
    return Erased(len(ids), len(letters.ids), letters.unattributed)


def apply_retention(rollout: Rollout) -> None:
    """Any replica may call this at any time."""
    with rollout.view() as view:
        retention, now = view.state.contract.privacy.retention, view.now
    erased = 0
    if retention is not None:
        # In strides, since SQLite's file is rewritten after each.
        stride = min(DAY, max(1, retention / 10))
        erased = _erase_before(rollout, (now - retention) // stride * stride)
    # Also without a retention: a report that was being made during an erasure may quote what that erased.
    if _erase_from_reports(rollout) or erased:
        _purge(rollout)


def _erase_before(rollout: Rollout, limit: float) -> int:
    tasks = others = 0
    after = (-1.0, 0)
    old = """SELECT at, lot, id FROM tasks WHERE rollout = ? AND (at, lot) > (?, ?) AND at < ? AND erased IS NULL
             ORDER BY at, lot LIMIT ?"""
    while True:
        with rollout.view() as view:
            rows = view.db.rows(old, view.state.id, *after, limit, _PAGE)
        if not rows:
            break
        with rollout.transaction() as tx:
            _erase_tasks(tx, [id for _, _, id in rows])
        after, tasks = rows[-1][:2], tasks + len(rows)
    with rollout.view() as view:
        taskless = list(_taskless(view, limit))
    for table, column, keys in taskless:
        for page in in_pages(keys, _PAGE):
            with rollout.transaction() as tx:
                _begin(tx)
                unlinked = f" AND task_id = '{UNLINKED}'" if column == "thread" else ""
                others += erase_rows(tx.writer, table, f"{column} IN ? AND at < ?{unlinked}", page, limit)
    if tasks or others:
        with rollout.transaction() as tx:
            tx.record("retention_applied", before=format_time(limit), tasks=tasks, other_records=others)
    return tasks + others


def _taskless(view: View, limit: float) -> Iterator[tuple[str, str, list[str]]]:
    """Old records that no task takes with it: their table, a column to find them by, and its values."""
    rollout = view.state.id

    def find(table: str, column: str, condition: str, *parameters: object) -> tuple[str, str, list[str]]:
        sql = f"SELECT DISTINCT {column} FROM {table} WHERE rollout = ? AND at < ? AND {condition}"
        return table, column, [key for (key,) in view.db.rows(sql, rollout, limit, *parameters)]

    stray = "erased IS NULL AND task_id IN (SELECT task_id FROM strays WHERE rollout = ?)"
    for table in ("decisions", "outcomes", "reviews", "receipts"):
        yield find(table, "task_id", stray, rollout)
    yield find("outcomes", "thread", "erased IS NULL AND task_id = ?", UNLINKED)
    yield find("dead_letters", "id", "payload IS NOT NULL")


def _erase_tasks(tx: Transaction, ids: list[str]) -> None:
    db, rollout, writer = tx.db, tx.state.id, tx.writer
    _begin(tx)
    end_grants(
        tx,
        load_grants(tx, "state = 'open' AND task_id IN ?", ids),
        "revoked",
        "its task was erased",
        hand_back=False,
    )
    unheld = "held_at = NULL, declined_because = CASE WHEN declined_because IS NOT NULL THEN 'erased' END"
    db.run(f"UPDATE refusals SET {unheld} WHERE rollout = ? AND task_id IN ?", rollout, ids)
    threads = list(threads_of(db, rollout, ids))
    erase_records(writer, ids)
    tx.unsettled.update(each.task_id for each in load_comparisons(db, rollout, ids) if each.known.is_unread)
    erase_openings(writer, threads)
    waiting = db.rows("SELECT id, body FROM outbox WHERE rollout = ? AND key IN ?", rollout, ids + threads)
    drafts = [id for id, body in waiting if "actions" in (said := json.loads(body)) and said["task_id"] in ids]
    db.run("DELETE FROM outbox WHERE id IN ?", drafts)


def _erase_from_reports(rollout: Rollout) -> int:
    """An edit keeps its count. Its words go with its examples, as they may be found in no other task."""
    changed = []
    with rollout.view() as view:
        if not has_erased(view.db, view.state.id):
            return 0
        for (id,) in view.db.rows("SELECT id FROM drift_reports WHERE rollout = ?", view.state.id):
            if _cleaned_report(view, id):
                changed.append(id)
    for id in changed:
        with rollout.transaction() as tx:
            if body := _cleaned_report(tx, id):
                tx.db.run("UPDATE drift_reports SET body = ? WHERE id = ?", body, id)
    return len(changed)


def _cleaned_report(view: View, id: int) -> str | None:
    report = json.loads(stored := view.db.value("SELECT body FROM drift_reports WHERE id = ?", id))
    quoted = [(group, {each["task_id"] for each in group["examples"]}) for group in report["edits"]]
    erased = erased_in(view.db, view.state.id, "tasks", [id for _, ids in quoted for id in ids])
    for group, ids in quoted:
        if ids & erased or not ids:
            group["examples"] = []
            unnamed = _ARGUMENT.sub("changed an argument of ", group["description"])
            group["description"] = "an edit whose text is erased" if group["kind"] == "text" else unnamed
    return dump_json(report) if report != json.loads(stored) else None


def _begin(tx: Transaction) -> None:
    tx.db.run("UPDATE rollouts SET has_erased = TRUE WHERE id = ?", tx.state.id)


def _purge(rollout: Rollout) -> None:
    if not rollout.database.purge():
        log.warning("%s: a long read keeps erased text in SQLite's log, until later writes replace it", rollout.name)
    heed_all_halts(rollout.database, rollout.clock)
