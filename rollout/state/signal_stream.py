"""When the signals' stream was being heard. Only then does the lack of a signal say anything.

It goes by the signals' own times, so a backlog that is read late, or a day that is sent again, fills its silence in.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial

from comparators.comparison import Rules
from comparators.signal_stream import Heard, Span, UnreadSignals
from consumers.batches import Batch, Rejection
from shadow.records import Signal
from shadow.store.bulk import insert
from shadow.store.gaps import compare_again
from shadow.store.records import Writer
from shadow.store.sql import Connection
from shadow.store.threads import load_members

#: In place of a topic. What comes over HTTP or in a file speaks for every topic, so that it can make up for one.
_ANY = ""
_COLUMNS = "rollout, topic, began, ended"


def with_heard(db: Connection, rollout: int, rules: Rules) -> Rules:
    """The rules, with what is known of the stream by now."""
    if not rules.signal_windows:
        return rules
    rows = db.rows("SELECT topic, began, ended FROM signal_spans WHERE rollout = ?", rollout)
    oldest = db.value("SELECT min(at) FROM tasks WHERE rollout = ?", rollout)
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
    """Call it once the batch is stored."""
    if not rules.signal_windows:
        return
    db, rollout, times = writer.db, writer.rollout, dict[str, list[float]]()
    if rejected := [each for each in batch.rejections if each.kind == "signals"]:
        _doubt(writer, rejected)
    for record, time in batch.records:
        if isinstance(record, Signal):
            topic = batch.signal_topics.get(id(record), _ANY) if len(rules.signal_topics) > 1 else _ANY
            times.setdefault(topic, []).append(writer.time_of(record.at, time))
    if times and not db.value("SELECT 1 FROM signal_spans WHERE rollout = ? LIMIT 1", rollout):
        # Those that were stored before any gate asked for them.
        stored = {at for (at,) in db.rows("SELECT DISTINCT at FROM signals WHERE rollout = ?", rollout)}
        times.setdefault(_ANY, []).extend(stored.difference(*times.values()))
    for topic, heard in times.items():
        # A time in the future must not pass for a stream that is heard until then.
        _extend(writer, rules, topic, [min(at, writer.now) for at in heard])


def note_heard(db: Connection, rollout: int, since: float, until: float) -> None:
    longer = "(rollout, topic, began) DO UPDATE SET ended = excluded.ended WHERE excluded.ended > signal_spans.ended"
    insert(db, "signal_spans", _COLUMNS, [(rollout, _ANY, since, until)], longer)


def read_to(db: Connection, rollout: int, topics: Collection[str]) -> float:
    """The time up to which every partition of these topics has been read."""
    sql = "SELECT min(read_to) FROM offsets WHERE rollout = ? AND topic IN ?"
    at: float | None = db.value(sql, rollout, sorted(topics)) if topics else None
    return math.inf if at is None else at


def _extend(writer: Writer, rules: Rules, topic: str, heard: Sequence[float]) -> None:
    db, rollout = writer.db, writer.rollout
    before = db.rows("SELECT began, ended FROM signal_spans WHERE rollout = ? AND topic = ?", rollout, topic)
    after = _joined([*before, *((at, at) for at in heard)], rules.silent_after)
    gone, new = set(before) - set(after), set(after) - set(before)
    if not (new and heard):
        return
    sql = "DELETE FROM signal_spans WHERE rollout = ? AND topic = ? AND began = ?"
    db.run_many(sql, [(rollout, topic, began) for began, _ in gone])
    insert(db, "signal_spans", _COLUMNS, [(rollout, topic, *span) for span in new])
    news = [at for at in heard if not any(began <= at <= ended for began, ended in gone)] or heard
    first, last = min(news), max(news)
    since = max((ended for _, ended in before if ended < first), default=0)
    # Only the windows that end in the new time have waited for it, unless it fills in an earlier silence.
    until = min((began for began, _ in before if began > last), default=None)
    if topic == _ANY and len(rules.signal_topics) > 1:
        until = last + rules.silent_after
    for window in rules.signal_windows:
        compare_again(db, rollout, since - window, last - window if until is None else until)


def _doubt(writer: Writer, rejected: Sequence[Rejection]) -> None:
    """Their tasks' windows may have closed as good."""
    ids = _tasks_of(writer.db, writer.rollout, [(each.task_id, each.thread) for each in rejected])
    writer.db.run("UPDATE comparisons SET due = 0 WHERE rollout = ? AND task_id IN ?", writer.rollout, sorted(ids))


def _load_unread(db: Connection, rollout: int) -> UnreadSignals:
    sql = "SELECT task_id, thread, at FROM dead_letters WHERE rollout = ? AND kind = 'signals' AND dismissed IS NULL"
    rows = db.rows(sql, rollout)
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
