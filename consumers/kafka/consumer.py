"""The loop from a consumer group's topics to a callback."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from kafka.errors import AuthorizationError, KafkaError, KafkaTimeoutError, SaslAuthenticationFailedError
from kafka.structs import MemberState, OffsetAndMetadata, TopicPartition

from consumers.kafka.bookmarks import Bookmarks, Found, Note, Partition
from consumers.kafka.cluster import CONNECT_MS, connect, denial, verify_group, verify_topics
from consumers.kafka.patches import PatchedConsumer, TurnedAway
from consumers.kafka.settings import KafkaSettings
from shadow.errors import Unavailable
from shadow.network.backoff import back_off

log = logging.getLogger(__name__)

POLL_RECORDS = 500
POLL_MS = 300
HOLD_MS = 20
REPLY_MS = 2000
IDLE_COMMIT_SECONDS = 2
JOIN_SECONDS = 20
HOLD_AFTER_SECONDS = 0.5
RECONNECT_SECONDS = 1.0
STOP_SECONDS = 5.0
BATCH_BYTES = 4 * 1024 * 1024

CONSUMER_OPTIONS = {
    "enable_auto_commit": False,
    "auto_offset_reset": "earliest",
    "isolation_level": "read_committed",
    # Partitions take turns, one fetch each, so a small fetch keeps a backlog of tasks from holding up
    # the outcomes. Neither size is a limit on a record: the broker sends a larger one by itself.
    "max_partition_fetch_bytes": 512 * 1024,
    "fetch_max_bytes": 8 * 1024 * 1024,
    # A broker gets one fetch at a time, so a busy partition waits this long behind the quiet ones.
    "fetch_max_wait_ms": 100,
    "metadata_max_age_ms": 30_000,
    "metrics_enabled": False,
}

Headers = Sequence[tuple[str, bytes | None]]


class KafkaMessage(NamedTuple):
    """A message that has a value. `place` names it for a person, as in `tickets[2]@1731`."""

    topic: str
    value: bytes
    place: str
    time: float | None
    key: bytes | None = None
    headers: Headers = ()
    partition: int = 0
    offset: int = 0


class KafkaGroup:
    """Hands every message but tombstones to `handle` at least once, in batches and in each partition's order.

    One rule makes that so: nothing more is taken, and nothing is committed, until all that was taken
    has been handled. It is also the back-pressure, since a backlog stays on the broker.
    A batch on which `handle` raises is given to it again, with back-off, for as long as it takes.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        name: str,
        topics: Iterable[str],
        handle: Callable[[list[KafkaMessage]], None],
        bookmarks: Bookmarks | None = None,
    ) -> None:
        self.id = settings.group_of(name)
        #: The ACL for lack of which the last member ended, until another has got as far as a commit.
        self.denied: str | None = None
        self._bookmarks = bookmarks or Bookmarks()
        self._settings = settings
        self._topics = set(topics)
        self._handle = handle
        self._member: GroupMember | None = None
        self._delivery: _Delivery | None = None

    @property
    def ready(self) -> bool:
        """Whether this replica is reading its partitions, and the last call of `handle` did not fail."""
        member, delivery = self._member, self._delivery
        return member is not None and member.is_reading and not (self.denied or (delivery and delivery.failing))

    def verify(self) -> None:
        """Raise `InputError` if no broker answers, the brokers turn this client away, or a topic or ACL is missing."""
        verify_topics(self._settings, self._topics, "READ")
        self._bookmarks.hear(verify_group(self._settings, self.id, self._topics))

    def run(self, stop: threading.Event) -> None:
        """Consume until `stop` is set, then commit what has been handled and leave the group."""
        while not stop.is_set():
            try:
                with _membership(self._settings, self.id, self._topics, self._bookmarks) as self._member:
                    self._consume(self._member, stop)
            except Unavailable as error:
                log.warning("Intake waits for the places of %s: %s", self.id, error)
            except KafkaError as error:
                self.denied = denial(self._settings, error, self.id, self._topics)
                log.warning("%s starts again from its committed offsets: %s", self.id, self.denied or error)
            except Exception:
                log.exception("%s starts again from its committed offsets", self.id)
            self._member = None
            stop.wait(RECONNECT_SECONDS)
        self._delivery = None

    def _consume(self, member: "GroupMember", stop: threading.Event) -> None:
        while not stop.is_set():
            if not self._handled_within(0 if member.joining else HOLD_AFTER_SECONDS):
                member.hold()
                continue
            if member.commit_due:
                member.commit()
                self.denied = None if member.is_reading else self.denied
            if messages := member.take():
                self._delivery = _Delivery(messages, self._handle, stop)
        if self._handled_within(STOP_SECONDS):
            member.commit()

    def _handled_within(self, seconds: float) -> bool:
        return self._delivery is None or self._delivery.stored_within(seconds)


class _OutOfPlace(KafkaError):  # type: ignore[misc]
    """The member's positions no longer hold, and the next one has to find its own."""


class GroupMember:
    """One membership of a group. After any exception it is replaced: its positions may be past what it handed out."""

    def __init__(
        self, consumer: PatchedConsumer, join_seconds: float, start_time: float | None, bookmarks: Bookmarks
    ) -> None:
        self._consumer = consumer
        self._join_seconds = join_seconds
        self._start_time = start_time
        self._bookmarks = bookmarks
        #: The tenure of each partition that has been placed. One that comes back to us has a new one.
        self._placed: dict[TopicPartition, object] = {}
        self._overrun: TopicPartition | None = None
        consumer.report_lost_offsets(self._note_overrun)
        self._joined_at = time.monotonic()
        self._commit_at = 0.0
        self._broker_answers = True

    @property
    def joining(self) -> bool:
        """Whether a join is under way. Poll back to back meanwhile: one that ends between polls is started again."""
        return bool(self._consumer.group_metadata().state != MemberState.STABLE)

    @property
    def is_reading(self) -> bool:
        """Whether it has joined, and the brokers have taken its commits on all of its partitions."""
        return self._broker_answers and not self.joining and self._consumer.assignment() <= self._still_placed()

    @property
    def commit_due(self) -> bool:
        """Whether to commit. Quiet partitions do too, since that passes transaction markers and shows an outage."""
        return time.monotonic() >= self._commit_at

    def take(self) -> list[KafkaMessage]:
        """Take the next messages, without tombstones."""
        self._consumer.resume(*self._consumer.paused())
        polled = self._poll(POLL_MS)
        for partition in self._place_new_partitions():
            polled.pop(partition, None)
        if polled:
            self._commit_at = 0.0
        return [
            KafkaMessage(
                record.topic,
                record.value,
                f"{record.topic}[{record.partition}]@{record.offset}",
                record.timestamp / 1000 if record.timestamp >= 0 else None,
                record.key,
                record.headers,
                record.partition,
                record.offset,
            )
            for records in polled.values()
            for record in records
            if record.value is not None
        ]

    def hold(self) -> None:
        """Stay in the group and take part in its rebalances, but take nothing."""
        self._consumer.pause(*self._consumer.assignment())
        # A partition that is assigned during this poll is not paused yet.
        for partition, records in self._poll(POLL_MS if self.joining else HOLD_MS).items():
            self._consumer.seek(partition, records[0].offset)

    def commit(self) -> None:
        """Mark all that was taken as done. A failure costs at most a second delivery."""
        if self.joining:
            return
        if not self._bookmarks.still_hold(self._caught_up):
            raise _OutOfPlace("the database has been restored")
        positions = self._positions()
        self._check_overrun()
        try:
            self._commit(positions, REPLY_MS)
        except (AuthorizationError, SaslAuthenticationFailedError, TurnedAway):
            raise  # It reads nothing either. The next member's first contact names the cause.
        except KafkaError as error:
            self._broker_answers = not isinstance(error, KafkaTimeoutError)
            log.warning("Offsets were not committed, and will be tried again: %s", error)
        else:
            self._broker_answers = True
            self._commit_at = time.monotonic() + IDLE_COMMIT_SECONDS

    def _poll(self, timeout_ms: int) -> dict[Any, list[Any]]:
        polled: dict[Any, list[Any]] = self._consumer.poll(timeout_ms, max_records=POLL_RECORDS)
        if not self.joining:
            self._joined_at = time.monotonic()
        elif time.monotonic() - self._joined_at > self._join_seconds:
            # The library forgets a join that new partitions caused, if a poll times out halfway through.
            raise KafkaTimeoutError(f"the group was not joined within {self._join_seconds:.0f} seconds")
        self._check_overrun()
        return polled

    def _place_new_partitions(self) -> list[TopicPartition]:
        """Move each to where its bookmark says, and commit that at once.

        Only a partition's owner does this, so that no replica can undo the progress of another. And once it is
        committed, a restart goes on from there, although "30 days ago" is later by then.
        """
        tenures = self._consumer.tenures()
        if new := [each for each, tenure in tenures.items() if self._placed.get(each) is not tenure]:
            found = self._find(new)
            starts = {TopicPartition(*each): offset for each, offset in self._bookmarks.place(found).items()}
            self._commit({each: OffsetAndMetadata(offset) for each, offset in starts.items()}, CONNECT_MS)
            for partition, offset in starts.items():
                self._consumer.seek(partition, offset)
            self._placed = tenures
        return new

    def _find(self, partitions: list[TopicPartition]) -> dict[Partition, Found]:
        consumer = self._consumer
        commits = consumer.commits(partitions, CONNECT_MS)
        # The ends come before the times, so that a message that arrives between the two is not passed over.
        firsts, ends = consumer.beginning_offsets(partitions, CONNECT_MS), consumer.end_offsets(partitions, CONNECT_MS)
        since = round((self._start_time or 0) * 1000)
        timed = {ms: consumer.offsets_for_times(dict.fromkeys(partitions, ms), CONNECT_MS) for ms in {0, since}}
        found: dict[Partition, Found] = {}
        for each in partitions:
            commit, oldest, first_since = commits.get(each), timed[0][each], timed[since][each]
            fresh = firsts[each] if not since else min(first_since.offset, ends[each]) if first_since else ends[each]
            committed, note = (commit.offset, Note.read(commit.metadata)) if commit else (None, None)
            found[each] = Found(firsts[each], ends[each], fresh, committed, note, oldest and oldest.timestamp / 1000)
        return found

    def _positions(self) -> dict[TopicPartition, OffsetAndMetadata]:
        """The library gives a partition a position by itself, which says nothing of what has been handled."""
        positions, placed = self._consumer.positions(), self._still_placed()
        return {each: position for each, position in positions.items() if each in placed}

    def _commit(self, positions: dict[TopicPartition, OffsetAndMetadata], timeout_ms: int) -> None:
        note_for = self._bookmarks.note_for
        noted = {each: position._replace(metadata=str(note_for(each) or "")) for each, position in positions.items()}
        self._consumer.commit(offsets=noted, timeout_ms=timeout_ms)

    def _caught_up(self, topics: Collection[str]) -> list[Partition]:
        positions = {each: position.offset for each, position in self._positions().items() if each.topic in topics}
        ends = self._consumer.end_offsets(list(positions), REPLY_MS) if positions else {}
        return [each for each, offset in positions.items() if offset >= ends[each]]

    def _still_placed(self) -> set[TopicPartition]:
        return {each for each, tenure in self._consumer.tenures().items() if self._placed.get(each) is tenure}

    def _note_overrun(self, partition: TopicPartition) -> None:
        self._overrun = partition if partition in self._still_placed() else self._overrun

    def _check_overrun(self) -> None:
        if self._overrun:
            raise _OutOfPlace("{}[{}] has lost the next message".format(*self._overrun))


@contextmanager
def _membership(settings: KafkaSettings, group: str, topics: set[str], bookmarks: Bookmarks) -> Iterator[GroupMember]:
    """Subscribe to the topics, and at the end leave the group without committing."""
    session_ms = round(settings.session_timeout * 1000)
    with connect(
        PatchedConsumer,
        settings,
        group_id=group,
        session_timeout_ms=session_ms,
        heartbeat_interval_ms=min(session_ms // 4, 1000),
        **CONSUMER_OPTIONS,
    ) as consumer:
        try:
            consumer.subscribe(sorted(topics))
            # Learn the partitions first. Otherwise the first join shares out nothing, and is repeated.
            consumer.bootstrap(CONNECT_MS, refresh=True)
            yield GroupMember(consumer, JOIN_SECONDS + settings.session_timeout, settings.start_time, bookmarks)
        finally:
            consumer.close(autocommit=False, timeout_ms=REPLY_MS)


class _Delivery:
    """Stores the messages of one poll on a thread of its own, so that polling can go on."""

    def __init__(
        self, messages: list[KafkaMessage], store: Callable[[list[KafkaMessage]], None], stop: threading.Event
    ) -> None:
        self.failing = False
        self._stored = False
        self._store = store
        self._stop = stop
        # A daemon, so that a database that hangs cannot keep the process from ending.
        self._thread = threading.Thread(target=self._run, args=[messages], name="delivery", daemon=True)
        self._thread.start()

    def stored_within(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return self._stored

    def _run(self, messages: list[KafkaMessage]) -> None:
        self._stored = all(self._insist(batch) for batch in _batches(messages))

    def _insist(self, batch: list[KafkaMessage]) -> bool:
        """Try until the batch is stored, or the loop is stopped."""
        for failures in itertools.count(1):
            try:
                self._store(batch)
            except Unavailable as error:
                log.warning("Intake waits at %s: %s", batch[0].place, error)
            except Exception:
                log.exception("Intake waits at %s: the batch could not be stored", batch[0].place)
            else:
                self.failing = False
                return True
            self.failing = True
            if self._stop.wait(back_off(failures, first=0.1, longest=5)):
                break
        return False


def _batches(messages: list[KafkaMessage]) -> Iterator[list[KafkaMessage]]:
    batch: list[KafkaMessage] = []
    size = 0
    for message in messages:
        if batch and size + len(message.value) > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(message)
        size += len(message.value)
    yield batch
