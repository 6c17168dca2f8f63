"""When the signals' stream was being heard. Only then does the lack of a signal say anything.

It goes by the signals' own times, so a backlog that is read late, or a day that is sent again, fills its silence in.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from sqlalchemy import func, select

from comparators.comparison import Rules
from comparators.evidence.counters import compare_again, compare_between
from comparators.signal_stream import Heard, Span, UnreadSignals
from consumers.batches import Batch, Rejection
from consumers.tables import DEAD_LETTERS, OFFSETS
from shadow.records import Signal
from shadow.store.records import Writer
from shadow.store.sql import Connection, greater, rows_of
from shadow.store.tables import SIGNAL_SPANS, SIGNALS, TASKS
from shadow.store.threads import load_members

#: In place of a topic. What comes over HTTP or in a file speaks for every topic, so that it can make up for one.
_ANY = ""
_COLUMNS = "rollout, topic, began, ended"
_SPANS = select(*SIGNAL_SPANS.c["topic", "began", "ended"])


def with_heard(db: Connection, rollout: int, rules: Rules) -> Rules:
    """The rules, with what is known of the stream by now."""
    if not rules.signal_windows:
        return rules
    rows = db.rows(_SPANS.where(rows_of(SIGNAL_SPANS, rollout)))
    oldest = db.value(select(func.min(TASKS.c.at)).where(rows_of(TASKS, rollout)))
    streams = []
    for topic in sorted(rules.signal_topics) if len(rules.signal_topics) > 1 else [None]:
        spans = [(began, ended) for whose, began, ended in rows if topic is None or whose in (topic, _ANY)]
        if spans and oldest is not None:
            # The wait for the very first signal is a silence like any other.
            spans.append((first := min(oldest, min(spans)[0]), first))
        streams.append(_joined(spans, rules.silent_after))
    unread = cache(partial(_load_unread, db, rollout))
    return replace(rules, heard=Heard(streams, read_to(db, rollout, rules.signal_topics), unread))


def hear_signals(writer: Writer, rules: Rules, batch: Batch) -> None:
    """Note when a stored batch's signals came, and have the windows that waited for them compared again."""
    db, rollout, times = writer.db, writer.rollout, dict[str, list[float]]()
    if rejected := [each for each in batch.rejections if each.kind == "signals"]:
        _doubt(writer, rejected)
    for record, time in batch.records:
        if isinstance(record, Signal):
            topic = batch.signal_topics.get(id(record), _ANY) if len(rules.signal_topics) > 1 else _ANY
            times.setdefault(topic, []).append(writer.time_of(record.at, time))
    if times and not db.exists(SIGNAL_SPANS, rows_of(SIGNAL_SPANS, rollout)):
        # Those that were stored before any gate asked for them.
        stored = set(db.column(select(SIGNALS.c.at).distinct().where(rows_of(SIGNALS, rollout))))
        times.setdefault(_ANY, []).extend(stored.difference(*times.values()))
    for topic, heard in times.items():
        # A time in the future must not pass for a stream that is heard until then.
        _extend(writer, rules, topic, [min(at, writer.now) for at in heard])


def note_covered(db: Connection, rollout: int, since: float, until: float) -> None:
    """A file of signals covers this time."""
    db.insert(SIGNAL_SPANS, _COLUMNS, [(rollout, _ANY, since, until)], _lengthen)


def read_to(db: Connection, rollout: int, topics: Collection[str]) -> float:
    """The time up to which every partition of these topics has been read."""
    query = select(func.min(OFFSETS.c.read_to)).where(rows_of(OFFSETS, rollout, topic=sorted(topics)))
    at: float | None = db.value(query) if topics else None
    return math.inf if at is None else at


def _extend(writer: Writer, rules: Rules, topic: str, heard: Sequence[float]) -> None:
    db, rollout = writer.db, writer.rollout
    of_topic = rows_of(SIGNAL_SPANS, rollout, topic=topic)
    before = [(began, ended) for _, began, ended in db.rows(_SPANS.where(of_topic))]
    after = _joined([*before, *((at, at) for at in heard)], rules.silent_after)
    gone, new = set(before) - set(after), set(after) - set(before)
    if not (new and heard):
        return
    for began, _ in gone:
        db.run(SIGNAL_SPANS.delete().where(of_topic, SIGNAL_SPANS.c.began == began))
    db.insert(SIGNAL_SPANS, _COLUMNS, [(rollout, topic, *span) for span in new])
    news = [at for at in heard if not any(began <= at <= ended for began, ended in gone)] or heard
    first, last = min(news), max(news)
    since = max((ended for _, ended in before if ended < first), default=0)
    # Only the windows that end in the new time have waited for it, unless it fills in an earlier silence.
    until = min((began for began, _ in before if began > last), default=None)
    if topic == _ANY and len(rules.signal_topics) > 1:
        until = last + rules.silent_after
    for window in rules.signal_windows:
        compare_between(db, rollout, since - window, last - window if until is None else until)


def _doubt(writer: Writer, rejected: Sequence[Rejection]) -> None:
    """Their tasks' windows may have closed as good."""
    ids = _tasks_of(writer.db, writer.rollout, [(each.task_id, each.thread) for each in rejected])
    compare_again(writer.db, writer.rollout, sorted(ids))


def _load_unread(db: Connection, rollout: int) -> UnreadSignals:
    waiting = rows_of(DEAD_LETTERS, rollout, kind="signals", dismissed=None)
    rows = db.rows(select(*DEAD_LETTERS.c["task_id", "thread", "at"]).where(waiting))
    nameless = sorted({at for task_id, thread, at in rows if not (task_id or thread)})
    return UnreadSignals(_tasks_of(db, rollout, [(task_id, thread) for task_id, thread, _ in rows]), nameless)


def _tasks_of(db: Connection, rollout: int, named: Sequence[tuple[str | None, str | None]]) -> set[str]:
    threads = load_members(db, rollout, list({thread for task_id, thread in named if thread and not task_id}))
    return {task_id for task_id, _ in named if task_id} | {each.id for tasks in threads.values() for each in tasks}


def _joined(spans: Iterable[Span], silent_after: float) -> list[Span]:
    joined: list[Span] = []
    for began, ended in sorted(spans):
        if joined and began - joined[-1][1] <= silent_after:
            joined[-1] = (joined[-1][0], max(joined[-1][1], ended))
        else:
            joined.append((began, ended))
    return joined


def _lengthen(stored: Any, new: Any) -> dict[str, Any]:
    return {"ended": greater(stored.ended, new["ended"])}
