"""A rollout's tap on a real broker, when the database goes back or the broker deletes what was not read."""

import asyncio
import threading
import time
import uuid
from contextlib import contextmanager

import pytest
from kafka.structs import OffsetAndMetadata, TopicPartition

from consumers.kafka import consumer
from consumers.kafka.settings import KafkaSettings
from rollout.service import tap as bookmarks
from rollout.service.tap import Tap
from rollout.state.restores import FolderSeals
from shadow.times import HOUR, MINUTE
from tests.consumers.conftest import patient_clients  # noqa: F401 (a fixture)
from tests.consumers.kafka.test_consumer import until
from tests.driver import DRAFT, LIVE, Driver, live_stages
from tests.servers.backups import back_up, restore
from tests.sql import sql_value

pytestmark = pytest.mark.usefixtures("patient_clients")


class Stream:
    """A live rollout whose records of some kinds come on topics."""

    def __init__(self, kafka, file, clock, kinds, partitions=1, configs=None, **changes):
        self.kafka, self.file, self.clock = kafka, file, clock
        self.topics = {kind: kafka.create_topic(kind, partitions, configs) for kind in kinds}
        name = f"r{uuid.uuid4().hex[:8]}"
        self.group = f"greenroom.{name}"
        self.changes = {"name": name, "inputs": {kind: {"topic": each} for kind, each in self.topics.items()}} | changes

    @contextmanager
    def process(self):
        with Driver(self.file, self.clock) as driver:
            driver.serve(LIVE, **self.changes)
            yield driver

    @contextmanager
    def tapping(self, driver):
        tap, stop = Tap(driver.rollout, driver.file.contract, KafkaSettings(self.kafka.address)), threading.Event()

        async def run():
            async with tap.running():
                await asyncio.to_thread(stop.wait)

        (thread := threading.Thread(target=asyncio.run, args=[run()])).start()
        try:
            yield tap
        finally:
            stop.set()
            thread.join()

    def read(self, driver):
        with self.tapping(driver) as tap:
            until(lambda: tap.ready and self.is_read())
        driver.step()

    def is_read(self):
        return self.kafka.lag(self.group, *self.topics.values()) == 0

    def send(self, kind, *events, ahead=0):
        self.kafka.produce(self.topics[kind], events, timestamps=[self.clock.now + ahead] * len(events))

    def propose(self, *ids, ahead=0):
        self.send("tasks", *({"id": id} for id in ids), ahead=ahead)
        self.send("decisions", *({"task_id": id, "text": DRAFT} for id in ids))

    def delete(self, kind):
        with self.kafka.admin() as admin:
            admin.delete_records({TopicPartition(self.topics[kind], 0): -1})


@pytest.fixture
def stream(kafka, tmp_path, clock, monkeypatch):
    monkeypatch.setattr(bookmarks, "LOOK_SECONDS", 0)
    monkeypatch.setattr(consumer, "IDLE_COMMIT_SECONDS", 0.1)
    monkeypatch.setattr(consumer, "RECONNECT_SECONDS", 0.05)
    clock.now = time.time()
    return lambda *kinds, **changes: Stream(kafka, str(tmp_path / "greenroom.db"), clock, kinds, **changes)


@pytest.fixture
def only_kafka_knows(monkeypatch):
    """As when a whole disk is put back."""
    monkeypatch.setattr(FolderSeals, "note", lambda *_: None)


def granted(driver):
    return [each["task_id"] for each in driver.events("granted")]


@pytest.mark.usefixtures("only_kafka_knows")
def test_the_groups_commits_show_a_restore_and_the_gap_is_read_again_and_not_granted(stream, clock):
    stream = stream("tasks", "decisions")
    with stream.process() as driver:
        stream.propose("before")
        stream.read(driver)
        backup = back_up(stream.file)
        stream.propose("gap")
        stream.propose("ahead", ahead=10 * MINUTE)
        stream.read(driver)
        assert sorted(granted(driver)) == ["ahead", "before", "gap"]
    restore(stream.file, backup)
    clock.advance(MINUTE)
    with stream.process() as driver:
        for _ in range(30):  # Other replicas have used the lost serials again before any worker looks.
            driver.feed()
        with stream.tapping(driver):
            until(lambda: len(driver.events("refused")) == 2)
            assert driver.report().halted
            assert all("may have been done already" in each["reason"] for each in driver.events("refused"))
            driver.command("resume")
            clock.advance(MINUTE)
            stream.propose("new")
            until(lambda: granted(driver) == ["before", "new"])
        stream.read(driver)
        assert (len(driver.events("restored")), driver.report().halted) == (1, False)


@pytest.mark.usefixtures("only_kafka_knows")
def test_a_halt_that_came_with_no_message_is_missed_before_anything_is_read(stream):
    stream = stream("tasks")
    with stream.process() as driver:
        stream.send("tasks", {"id": "t1"})
        stream.read(driver)
        backup = back_up(stream.file)
        for _ in range(3):
            driver.command("halt")
        stream.read(driver)
    restore(stream.file, backup)
    with stream.process() as driver:
        asyncio.run(Tap(driver.rollout, driver.file.contract, KafkaSettings(stream.kafka.address)).verify())
        assert not driver.admit().grant
        assert driver.report().halted


def test_a_running_tap_goes_back_with_its_database(stream):
    stream = stream("tasks")
    with stream.process() as driver, stream.tapping(driver) as tap:
        stream.send("tasks", {"id": "before"})
        until(lambda: tap.ready and stream.is_read())
        backup = back_up(stream.file)
        stream.send("tasks", {"id": "gap"})
        until(stream.is_read)
        restore(stream.file, backup)
        driver.step()
        until(lambda: driver.counts() == {"tasks": 2, "pending": 2})
        assert [each["event"] for each in driver.events("restored", "records_lost")] == ["restored"]


def test_an_outcome_that_retention_deleted_lets_no_grant_through_and_no_window_close_as_good(stream, clock):
    short = {"retention.ms": str(round(HOUR * 1000)), "file.delete.delay.ms": "0"}
    clock.advance(-2 * HOUR)
    stream = stream("outcomes", configs=short, outcomes={"on_silence": "did_nothing"}, grant_ttl="1d", live_within="1d")
    with stream.process() as driver:
        stream.read(driver)
        driver.admit({"id": "answered"})
        driver.admit({"id": "silent"}, behaviour="ask", text="")
        driver.feed(tasks=[{"id": "waiting"}])
        stream.send("outcomes", *({"task_id": id, "text": "Done."} for id in ("answered", "silent", "waiting")))
        with stream.kafka.admin() as admin:
            first = {TopicPartition(stream.topics["outcomes"], 0): -2}
            until(lambda: [each.offset for each in admin.list_partition_offsets(first).values()] == [3])
        clock.advance(2 * HOUR)
        stream.read(driver)

        [notice], [event] = driver.messages("records_lost"), driver.events("records_lost")
        assert "no longer has offset 0, since Kafka deleted up to 3" in notice["text"]
        assert event["kinds"] == ["outcomes"]
        assert any(note.startswith("Outcomes from") for note in driver.report().notes)
        assert [each["task_id"] for each in driver.events("revoked")] == ["answered"]
        assert "outcomes of its time were lost" in driver.admit({"id": "waiting"}).reason
        for _ in range(2):  # Outcomes flow again, in those windows and after them.
            driver.traffic(1)
            driver.wait("30d")
        driver.traffic(1)
        driver.step()
        assert driver.counts()["no_outcome"] == 3
        stream.read(driver)
        assert len(driver.events("records_lost")) == 1


def test_messages_that_go_while_the_tap_is_held_up_are_a_gap_and_lost_reviews_pause(stream, monkeypatch):
    stream = stream("reviews")
    with stream.process() as driver, stream.tapping(driver) as tap:
        until(lambda: tap.ready)
        stream.send("reviews", {"task_id": "t0", "correct": True})
        until(stream.is_read)
        held = threading.Event()
        with monkeypatch.context() as stall:
            stall.setattr(consumer.GroupMember, "take", lambda it: it.hold() or held.set() or [])
            held.wait()
            time.sleep(0.3)  # The fetch that is under way waits for 0.1 s.
            stream.send("reviews", {"task_id": "t1", "veto": "wrong_target"})
            stream.delete("reviews")
        until(lambda: driver.events("records_lost"))
        assert "paused" in driver.admit({"id": "new", "at": driver.clock.now + 1}).reason


def test_offsets_that_a_person_moves_forward_leave_a_gap_and_those_moved_back_leave_none(stream):
    stream = stream("tasks")
    with stream.process() as driver:
        stream.send("tasks", {"id": "t0"}, {"id": "t1"})
        for offset, gaps in [(None, 0), (0, 0), (4, 1)]:
            if offset is not None:
                stream.send("tasks", {"id": f"before {offset}"})
                with stream.kafka.admin() as admin:
                    partition = TopicPartition(stream.topics["tasks"], 0)
                    admin.alter_group_offsets(stream.group, {partition: OffsetAndMetadata(offset)})
            stream.read(driver)
            until(lambda gaps=gaps: len(driver.events("records_lost", "restored")) == gaps)
        assert driver.events("records_lost")[0]["cause"].endswith("was moved from 3 to 4")


def test_a_partition_that_lags_keeps_windows_open_and_a_quiet_one_does_not(stream, clock):
    gates = [{"metric": "signal:reopened", "within": "1h", "at_most": 0.2}]
    stream = stream("signals", partitions=2, stages=live_stages(gates=gates))
    with stream.process() as driver:
        driver.admit_all([({"id": "harmed"}, {}), ({"id": "fine"}, {})])
        driver.carry_out()
        stream.read(driver)
        stream.send("signals", {"task_id": "harmed", "name": "reopened"})
        clock.advance(2 * HOUR)
        driver.feed(signals=[{"task_id": "other", "name": "reopened"}])  # As from a partition that is ahead.

        def harm():
            driver.step()
            [gate] = [each for each in driver.segment().gates if each.metric == "signal:reopened"]
            return gate.count, gate.unknown, gate.of

        assert harm() == (0, 2, 2)
        with stream.tapping(driver):
            until(lambda: harm() == (1, 0, 2))


def test_each_topic_of_signals_is_heard_by_itself(stream, clock):
    gates = [{"metric": "signal:reopened", "within": "1h", "at_most": 0.2}]
    stream = stream("a", "b", stages=live_stages(gates=gates))
    stream.changes["inputs"] = {"signals": [{"topic": each} for each in stream.topics.values()]}
    with stream.process() as driver:
        driver.admit()
        driver.carry_out()
        clock.advance(2 * HOUR)
        stream.send("a", {"task_id": "theirs", "name": "reopened"})
        with stream.tapping(driver):

            def unknown():
                driver.step()
                return next(each.unknown for each in driver.segment().gates if each.metric == "signal:reopened")

            def read_to():
                with driver.database.read() as db:
                    return sql_value(db, "SELECT min(read_to) FROM offsets") or 0

            until(lambda: read_to() > clock.now - 1)
            assert unknown() == 1
            stream.send("b", {"task_id": "theirs", "name": "solved"})
            until(lambda: unknown() == 0)
