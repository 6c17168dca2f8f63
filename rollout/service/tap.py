"""A rollout's Kafka tap, on a thread of its own."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

from sqlalchemy import func, select

from comparators.evidence.counters import compare_between
from consumers.batches import Batch
from consumers.kafka.bookmarks import Bookmarks, CaughtUp, Found, Note, Partition, Start, where_to_start
from consumers.kafka.settings import KafkaSettings
from consumers.mapping.mapper import Mapper
from consumers.tables import OFFSETS
from rollout.contract.model import Contract
from rollout.grants.gaps import note_lost_records
from rollout.pipeline.ingest import ingest
from rollout.rollout import Rollout
from rollout.state.signal_stream import read_to
from rollout.state.transaction import Transaction, View
from shadow.errors import Unavailable
from shadow.store.gaps import Gap
from shadow.store.sql import ROLLOUT, Prepared, overwrite, rows_of
from shadow.store.tables import GAPS, SIGNAL_SPANS, TASKS

log = logging.getLogger(__name__)

LOOK_SECONDS = 2.0

_MARKS = Prepared(select(*OFFSETS.c["topic", "number", "next_offset", "read_to"]).where(rows_of(OFFSETS, ROLLOUT)))
_RESTORES = Prepared(select(func.count()).where(rows_of(GAPS, ROLLOUT), GAPS.c.is_restore))
_LAST_HEARD = Prepared(select(func.max(SIGNAL_SPANS.c.ended)).where(rows_of(SIGNAL_SPANS, ROLLOUT)))

#: The offset that comes after the last stored record, and the time up to which the partition has been read.
Mark = tuple[int, float]


class StoredBookmarks(Bookmarks):
    """Keeps the offsets in the database beside the records, which shows when either it or Kafka has lost some."""

    def __init__(self, rollout: Rollout) -> None:
        self._rollout = rollout
        self._stored: dict[Partition, int] = {}
        #: Below these offsets, a database that has been restored since had stored the messages.
        self._read_before: dict[Partition, int] = {}
        #: How many restores there had been when the partitions were placed.
        self._restores: int | None = None
        #: The last serial at which they were known to hold. A later one would pass lost offsets off as a new loss.
        self._serial = 0
        self._rollout_id = 0
        self._signal_topics: Collection[str] = ()
        self._look_at = 0.0

    def hear(self, notes: Collection[Note]) -> None:
        for note in notes:
            self._rollout.witness.hear(note.serial)

    def place(self, found: Mapping[Partition, Found]) -> dict[Partition, int]:
        with self._rollout.view() as view:
            stored = {partition: offset for partition, (offset, _) in _marks(view).items()}
        for partition, each in found.items():
            if each.note:
                self._rollout.witness.hear(each.note.serial, is_lost=each.is_ahead_of(stored.get(partition)))
            if each.is_ahead_of(stored.get(partition)):
                self._read_before[partition] = each.committed or 0
        with self._rollout.transaction() as tx:
            marks, seen = _marks(tx), self._rollout.witness.serial
            stored = {partition: offset for partition, (offset, _) in marks.items()}
            starts = {each: where_to_start(each, found[each], stored.get(each)) for each in found}
            for topic in sorted({topic for (topic, _), start in starts.items() if start.loss}):
                lossy = {each: start for each, start in starts.items() if each[0] == topic and start.loss}
                note_lost_records(tx, _gap(tx, topic, lossy, found, marks))
            _write(tx, {each: (start.stored, marks.get(each, (0, 0))[1]) for each, start in starts.items()})
        self._stored |= {partition: start.stored for partition, start in starts.items()}
        if self._restores is None:
            self._restores, self._serial = _count_restores(tx), seen
        self._rollout_id, self._signal_topics = tx.state.id, _signal_topics(tx)
        return {partition: start.offset for partition, start in starts.items()}

    def advance(self, tx: Transaction, batch: Batch) -> None:
        """Move the offsets past a batch. Call it in the batch's transaction, before the batch is stored."""
        self._signal_topics = _signal_topics(tx)
        if _count_restores(tx) != self._restores:
            # What lies between the restored offsets and this batch has yet to be read again.
            batch.is_read_again = True
            return
        marks, moved = _marks(tx), {}
        for partition, (first, following, at) in batch.offsets.items():
            batch.is_read_again |= first < self._read_before.get(partition, 0)
            stored, read = marks.get(partition, (0, 0))
            moved[partition] = (max(stored, following), max(read, min(at or 0, tx.now)))
        _write(tx, moved)
        tx.db.after_commit.append(lambda: self._stored.update({each: mark[0] for each, mark in moved.items()}))

    def note_for(self, partition: Partition) -> Note:
        return Note(self._stored[partition], self._serial)

    def still_hold(self, caught_up: CaughtUp) -> bool:
        serial, is_due = self._rollout.witness.serial, time.monotonic() >= self._look_at
        if self._restores is None or not (is_due or serial != self._serial):
            return True
        if is_due:
            self._look_at = time.monotonic() + LOOK_SECONDS
        with suppress(Unavailable):  # The next batch will say so.
            with self._rollout.database.read() as db:
                restores = db.value(_RESTORES, rollout=self._rollout_id)
                heard = db.value(_LAST_HEARD, rollout=self._rollout_id) or 0
                is_waited_for = read_to(db, self._rollout_id, self._signal_topics) < heard
            if restores != self._restores:
                self._restores = None
                return False
            self._serial = serial
            if is_due and is_waited_for:
                self._note_quiet(self._rollout.clock(), caught_up(self._signal_topics))
        return True

    def _note_quiet(self, at: float, partitions: list[Partition]) -> None:
        """A partition with nothing to read holds no signal back."""
        if partitions:
            with self._rollout.transaction() as tx:
                marks = _marks(tx)
                if _count_restores(tx) == self._restores:
                    _write(tx, {each: (marks[each][0], at) for each in partitions if each in marks})


def _marks(view: View) -> dict[Partition, Mark]:
    rows = view.db.rows(_MARKS, rollout=view.state.id)
    return {(topic, number): (offset, at) for topic, number, offset, at in rows}


def _write(tx: Transaction, marks: Mapping[Partition, Mark]) -> None:
    db, rollout, topics = tx.db, tx.state.id, _signal_topics(tx)
    before = read_to(db, rollout, topics)
    rows = [(rollout, *partition, *mark) for partition, mark in marks.items()]
    db.insert(OFFSETS, "rollout, topic, number, next_offset, read_to", rows, overwrite)
    if (after := read_to(db, rollout, topics)) > before:
        for window in tx.state.rules.signal_windows:
            compare_between(db, rollout, before - window, after - window)


def _gap(
    view: View,
    topic: str,
    lossy: Mapping[Partition, Start],
    found: Mapping[Partition, Found],
    marks: Mapping[Partition, Mark],
) -> Gap:
    """From the last message that was read, to the first that is left."""
    oldest = view.db.value(select(func.min(TASKS.c.at)).where(rows_of(TASKS, view.state.id))) or view.now
    began = min(view.now, *(marks.get(each, (0, 0))[1] or oldest for each in lossy))
    times = [found[each].first_time if start.offset == found[each].first else None for each, start in lossy.items()]
    ended = max(at if at and began < at < view.now else view.now for at in times)
    cause = next(iter(lossy.values())).loss or ""
    cause += f", and the like on {len(lossy) - 1:,} more of its partitions" if len(lossy) > 1 else ""
    return Gap(view.state.contract.kinds_on(topic), began, ended, cause)


def _count_restores(view: View) -> int:
    return sum(gap.is_restore for gap in view.state.gaps)


def _signal_topics(view: View) -> Collection[str]:
    return view.state.rules.signal_topics if view.state.rules.signal_windows else ()


class Tap:
    """Stores what comes on a contract's topics. It does nothing without brokers, or if the contract names none."""

    def __init__(self, rollout: Rollout, contract: Contract, kafka: KafkaSettings | None) -> None:
        self._rollout, self._contract = rollout, contract
        self.topics = contract.topics
        self._bookmarks = StoredBookmarks(rollout)
        self._tap = None
        if kafka and self.topics:
            from consumers.kafka.tap import KafkaTap  # A service without brokers starts sooner without the library.

            mapper = Mapper(contract.inputs, contract.outcomes)
            self._tap = KafkaTap(
                kafka,
                rollout.name,
                mapper,
                self._store,
                self._bookmarks,
                contract.traces,
                rollout.database.right_of_way,
            )

    @property
    def ready(self) -> bool:
        return self._tap is None or self._tap.ready

    @property
    def denied(self) -> str | None:
        return self._tap.denied if self._tap else None

    def reads_as(self, contract: Contract) -> bool:
        """Whether this contract maps events as the tap does, so that the tap can go on under it."""
        return all(getattr(contract, key) == getattr(self._contract, key) for key in ("inputs", "outcomes", "traces"))

    async def verify(self) -> None:
        """Raise `InputError` for a wrong broker, topic or registry."""
        if self._tap:
            await asyncio.to_thread(self._tap.verify)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Read while the block runs. At its end, commit what is stored and leave the group."""
        stop = threading.Event()
        if self._tap:
            log.info("%s: reading %s from Kafka", self._rollout.name, ", ".join(sorted(self.topics)))
        with ThreadPoolExecutor(1, "kafka") as thread:
            jobs = [asyncio.wrap_future(thread.submit(self._tap.run, stop))] if self._tap else []
            try:
                yield
            finally:
                stop.set()
                await asyncio.gather(*jobs)

    def _store(self, batch: Batch) -> None:
        self._rollout.ingest_in_slices(batch, self._store_slice)

    def _store_slice(self, tx: Transaction, batch: Batch) -> None:
        if not self.reads_as(tx.state.contract):
            raise Unavailable("the contract's mapping has changed, so the batch will be read again")
        self._bookmarks.advance(tx, batch)
        ingest(tx, batch)
