"""The erasure of one subject's text, and of the text that has outlived the contract's retention.

What to erase is looked for without the rollout's lock, which is then taken for one page at a time.
"""

import logging
import re
from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Column, ColumnElement, select, tuple_

from comparators.evidence.counters import load_comparisons
from consumers.dead_letters import Attribution, attribute_letters
from consumers.outbox.queue import drop_drafts
from consumers.tables import DEAD_LETTERS
from consumers.traces.spool import drop_read_spans
from rollout.drift.store import erase_quotes
from rollout.grants.admission import release_erased
from rollout.grants.grants import end_grants, grants_of
from rollout.pipeline.erasure import erase_openings, erase_records, erase_rows, note_subject
from rollout.rollout import Rollout, heed_all_halts
from rollout.state.transaction import Transaction, View
from rollout.topics.store import erase_task_topics
from shadow.errors import InputError
from shadow.hashing import pseudonym
from shadow.records import parse_id
from shadow.store.records import UNLINKED
from shadow.store.sql import among, in_pages, rows_of
from shadow.store.tables import DECISIONS, OUTCOMES, RECEIPTS, REVIEWS, TASKS, UNMATCHED
from shadow.store.threads import threads_of
from shadow.times import DAY, format_time

log = logging.getLogger(__name__)

_PAGE = 200


class Erased(NamedTuple):
    tasks: int
    dead_letters: int
    #: Dead letters that keep their text, and of which it is not known whose they are.
    unattributed: int


def erase_subject(rollout: Rollout, subject: str, actor: str, reason: str) -> Erased:
    """Erase all that a subject wrote or was told. It is safe to repeat, which also finishes one that was cut short."""
    try:
        subject = parse_id(subject)
    except ValueError:
        raise InputError("the subject is no id; give it as the tasks do") from None
    with rollout.transaction() as tx:
        id, hashed = tx.state.id, pseudonym(subject, tx.state.subject_key)
        tx.note_erasure()
        note_subject(tx.writer, hashed)
        # Redacted first: without the subject in it, the rest of mia@example.com would pass for no address.
        named = rf"(?<![^\W_]){re.escape(subject)}(?![^\W_])"
        tx.record("erased", actor, reason=re.sub(named, "[subject]", tx.redacted(reason), flags=re.IGNORECASE))
    with rollout.view() as view:
        tasks = view.db.rows(select(*TASKS.c["id", "thread"]).where(rows_of(TASKS, id, subject=hashed)))
        ids, threads = {task for task, _ in tasks}, {thread for _, thread in tasks if thread}
        letters = attribute_letters(view.db, id, Attribution(subject, hashed, ids, threads))
    for page in in_pages(sorted(ids | letters.task_ids), _PAGE):
        with rollout.transaction() as tx:
            _erase_tasks(tx, page)
    for page in in_pages(letters.ids, _PAGE):
        with rollout.transaction() as tx:
            erase_rows(tx.writer, DEAD_LETTERS, among(DEAD_LETTERS.c.id, page))
    with rollout.transaction() as tx:
        drop_read_spans(tx.db, id)
    erase_quotes(rollout)
    _purge(rollout)
    return Erased(len(ids), len(letters.ids), letters.unattributed)


def apply_retention(rollout: Rollout) -> None:
    """Erase the text that is older than the contract keeps it. Any replica may call this at any time."""
    with rollout.view() as view:
        retention, now = view.state.contract.privacy.retention, view.now
    erased = 0
    if retention is not None:
        # In strides, since SQLite's file is rewritten after each.
        stride = min(DAY, max(1, retention / 10))
        erased = _erase_before(rollout, (now - retention) // stride * stride)
    # Also without a retention: a report that was being made during an erasure may quote what that erased.
    if erase_quotes(rollout) or erased:
        _purge(rollout)


def _erase_before(rollout: Rollout, limit: float) -> int:
    tasks = others = 0
    after = (-1.0, 0)
    order = TASKS.c["at", "lot"]
    old = select(*order, TASKS.c.id).where(TASKS.c.at < limit).order_by(*order).limit(_PAGE)
    while True:
        with rollout.view() as view:
            rows = view.db.rows(old.where(rows_of(TASKS, view.state.id, erased=None), tuple_(*order) > after))
        if not rows:
            break
        with rollout.transaction() as tx:
            _erase_tasks(tx, [id for _, _, id in rows])
        after, tasks = rows[-1][:2], tasks + len(rows)
    with rollout.view() as view:
        taskless = list(_taskless(view, limit))
    for column, is_old, keys in taskless:
        for page in in_pages(keys, _PAGE):
            with rollout.transaction() as tx:
                tx.note_erasure()
                others += erase_rows(tx.writer, column.table, among(column, page) & is_old)
    if tasks or others:
        with rollout.transaction() as tx:
            tx.record("retention_applied", before=format_time(limit), tasks=tasks, other_records=others)
    return tasks + others


def _taskless(view: View, limit: float) -> Iterator[tuple[Column[str], ColumnElement[bool], list[str]]]:
    """Old records that no task takes with it: a column to find them by, what makes them old, and its values."""
    unmatched = select(UNMATCHED.c.task_id).where(rows_of(UNMATCHED, view.state.id))
    ways = [
        *(
            (t.c.task_id, t.c.erased.is_(None) & t.c.task_id.in_(unmatched))
            for t in (DECISIONS, OUTCOMES, REVIEWS, RECEIPTS)
        ),
        (OUTCOMES.c.thread, OUTCOMES.c.erased.is_(None) & (OUTCOMES.c.task_id == UNLINKED)),
        (DEAD_LETTERS.c.id, DEAD_LETTERS.c.payload.is_not(None)),
    ]
    for column, condition in ways:
        is_old = condition & (column.table.c.at < limit)
        yield (
            column,
            is_old,
            view.db.column(select(column).distinct().where(rows_of(column.table, view.state.id), is_old)),
        )


def _erase_tasks(tx: Transaction, ids: list[str]) -> None:
    db, rollout, writer = tx.db, tx.state.id, tx.writer
    tx.note_erasure()
    unused = [each for each in grants_of(tx, ids) if each.state == "open"]
    end_grants(tx, unused, "revoked", "its task was erased", hand_back=False)
    release_erased(tx, ids)
    threads = list(threads_of(db, rollout, ids))
    erase_records(writer, ids)
    erase_task_topics(tx, ids)
    tx.unsettled.update(each.task_id for each in load_comparisons(db, rollout, ids) if each.known.is_unread)
    erase_openings(writer, threads)
    drop_drafts(db, rollout, ids, threads)


def _purge(rollout: Rollout) -> None:
    if not rollout.database.purge():
        log.warning("%s: a long read keeps erased text in SQLite's log, until later writes replace it", rollout.name)
    heed_all_halts(rollout.database, rollout.clock)
