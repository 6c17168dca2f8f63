"""The tap against a real broker, with a sink that keeps its batches in memory."""

import json
import threading
import time
import uuid
from contextlib import ExitStack

import pytest
from kafka import KafkaConsumer
from kafka.errors import CommitFailedError
from kafka.record.default_records import DefaultRecordBatch
from kafka.structs import TopicPartition

from consumers.kafka import cluster, consumer
from consumers.kafka.consumer import BATCH_BYTES
from consumers.kafka.settings import KafkaSettings, RegistrySettings
from consumers.kafka.tap import KafkaTap
from consumers.mapping.mapper import Mapper
from consumers.settings import Input
from shadow.errors import InputError, Unavailable
from shadow.limits import RECORD_BYTES, RECORD_TOO_LARGE
from shadow.records import Outcome, Task
from tests.servers.schema_registry import avro, frame
from tests.servers.server import HOST, free_port

pytestmark = pytest.mark.usefixtures("patient_clients")

#: So long that no replica is taken for dead, and its records given out again, when the machine stalls.
SESSION_SECONDS = 20
CODECS = ["gzip", "snappy", "lz4", "zstd"]
TASK = {"type": "record", "name": "Task", "fields": [{"name": "id", "type": "string"}]}
START = 1_700_000_000


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def ids(start, end):
    return [f"t{number}" for number in range(start, end)]


def tasks(start, end, text="Where is my parcel?"):
    return [{"id": id, "input": text} for id in ids(start, end)]


class Sink:
    """Raises `fault` while there is one, and blocks while `open` is clear."""

    def __init__(self):
        self.batches = []
        self.attempts = []
        self.fault = None
        self.open = threading.Event()
        self.open.set()

    def __call__(self, batch):
        self.attempts.append(batch)
        self.open.wait()
        if fault := self.fault:
            raise fault
        self.batches.append(batch)

    @property
    def records(self):
        return [record for batch in self.batches for record, _ in batch.records]

    @property
    def ids(self):
        return [record.id for record in self.records if isinstance(record, Task)]

    @property
    def rejections(self):
        return [rejection for batch in self.batches for rejection in batch.rejections]


class Rollout:
    """Two topics, and any number of replicas that tap them in one group."""

    def __init__(self, kafka, cleanup, partitions):
        self.kafka = kafka
        self.cleanup = cleanup
        self.name = uuid.uuid4().hex
        self.group = f"greenroom.{self.name}"
        self.tasks = kafka.create_topic("tasks", partitions)
        self.outcomes = kafka.create_topic("outcomes", partitions)
        self.stops = {}

    def start(self, sink, fields=None, also=(), **options):
        settings = KafkaSettings(**{"brokers": self.kafka.address, "session_timeout": SESSION_SECONDS} | options)
        inputs = {"tasks": [Input(topic=self.tasks, fields=fields or {})], "outcomes": [Input(topic=self.outcomes)]}
        inputs["tasks"] += [Input(topic=topic) for topic in also]
        replica, stop = KafkaTap(settings, self.name, Mapper(inputs), sink), threading.Event()
        thread = threading.Thread(target=replica.run, args=[stop], daemon=True)
        thread.start()
        self.stops[replica] = stop, thread
        self.cleanup.callback(sink.open.set)
        self.cleanup.callback(self.stop, replica)
        return replica

    def stop(self, replica):
        stop, thread = self.stops[replica]
        stop.set()
        thread.join(60)
        assert not thread.is_alive()

    def lag(self):
        return self.kafka.lag(self.group, self.tasks, self.outcomes)

    def members(self):
        with self.kafka.admin() as admin:
            return {each["member_id"] for each in admin.describe_groups([self.group])[self.group]["members"]}


@pytest.fixture
def make_rollout(kafka):
    with ExitStack() as cleanup:
        cleanup.callback(kafka.start)
        yield lambda partitions: Rollout(kafka, cleanup, partitions)


@pytest.fixture
def rollout(make_rollout):
    return make_rollout(1)


@pytest.fixture
def sink():
    return Sink()


@pytest.fixture
def polls(monkeypatch):
    """For each poll that has ended, how many partitions its consumer then had."""
    poll, ended = KafkaConsumer.poll, []

    def counted(consumer, *arguments, **options):
        polled = poll(consumer, *arguments, **options)
        ended.append(len(consumer.assignment()))
        return polled

    monkeypatch.setattr(KafkaConsumer, "poll", counted)
    return ended


def tap_of(brokers, topic):
    return KafkaTap(KafkaSettings(brokers), "support", Mapper({"tasks": [Input(topic=topic)]}), Sink())


def test_a_missing_topic_is_named_without_any_other_and_is_not_created(kafka):
    topic = kafka.create_topic("tickets")
    tap_of(kafka.address, topic).verify()
    for missing in (topic.replace("tickets", "tikets"), "zzz"):
        with pytest.raises(InputError, match=f'unknown topic "{missing}"') as fault:
            tap_of(kafka.address, missing).verify()
        assert topic not in str(fault.value)
        with kafka.admin() as admin:
            assert missing not in admin.list_topics()


def test_a_topic_that_goes_missing_is_not_created_by_reading_it(kafka, rollout, sink):
    missing = f"{rollout.tasks}s"
    kafka.produce(rollout.tasks, tasks(0, 1))
    rollout.start(sink, also=[missing])
    until(lambda: sink.records)
    with kafka.admin() as admin:
        assert missing not in admin.list_topics()


def test_an_unreachable_broker_is_named_and_leaves_no_thread_behind(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_MS", 200)
    address, before = f"{HOST}:{free_port()}", set(threading.enumerate())
    with pytest.raises(InputError, match=f"no Kafka broker answers at {address}"):
        tap_of(address, "tickets").verify()
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("brokers", ["", HOST, f"{HOST}:port", f"{HOST}:99999", f"kafka://{HOST}:1"])
def test_a_malformed_address_is_refused_with_the_form_to_use(brokers):
    with pytest.raises(InputError, match="write it as host:port"):
        tap_of(brokers, "tickets").verify()


def test_a_backlog_arrives_in_order_in_bounded_batches(kafka, rollout, sink):
    kafka.produce(rollout.tasks, tasks(0, 1203))
    rollout.start(sink)
    until(lambda: rollout.lag() == 0)
    assert sink.ids == ids(0, 1203)
    assert max(map(len, sink.batches)) == 500


def test_a_lone_record_is_stored_with_the_time_of_its_message(kafka, rollout, sink):
    replica = rollout.start(sink)
    until(lambda: replica.ready)
    kafka.produce(rollout.tasks, tasks(0, 1), timestamps=[1_700_000_000.25])
    until(lambda: sink.batches)
    assert [(record.id, at) for record, at in sink.batches[0].records] == [("t0", 1_700_000_000.25)]


def test_stopping_commits_and_leaves_so_that_a_restart_repeats_nothing(kafka, rollout, sink):
    kafka.produce(rollout.tasks, tasks(0, 10))
    sink.open.clear()
    replica = rollout.start(sink)
    until(lambda: sink.attempts)
    threading.Timer(0.8, sink.open.set).start()  # Only after the replica has been told to stop.
    rollout.stop(replica)
    assert (rollout.lag(), rollout.members(), replica.ready) == (0, set(), False)

    kafka.produce(rollout.tasks, tasks(10, 20))
    rollout.start(sink)
    until(lambda: "t19" in sink.ids)
    assert sink.ids == ids(0, 20)


@pytest.mark.parametrize(("oldest", "is_named"), [(10, False), (15, True)])
def test_messages_deleted_before_they_were_read_are_named(kafka, rollout, sink, caplog, oldest, is_named):
    kafka.produce(rollout.tasks, tasks(0, 10))
    replica = rollout.start(sink)
    until(lambda: "t9" in sink.ids and rollout.lag() == 0)
    rollout.stop(replica)
    kafka.produce(rollout.tasks, tasks(10, 20))
    with kafka.admin() as admin:
        admin.delete_records({TopicPartition(rollout.tasks, 0): oldest})

    rollout.start(sink)
    until(lambda: "t19" in sink.ids)

    assert sink.ids == ids(0, 10) + ids(oldest, 20)
    named = [message.partition(",")[0] for message in caplog.messages if "no longer has offset" in message]
    assert named == [f"{rollout.tasks}[0] no longer has offset 10"] * is_named


def test_bad_records_are_rejected_with_their_place_and_tombstones_are_skipped(kafka, rollout, sink):
    huge = json.dumps({"id": "huge", "input": "x" * 3 * RECORD_BYTES}).encode()
    kafka.produce(rollout.tasks, [*tasks(0, 1), b"{not json", None, huge, b"", *tasks(1, 2), None])
    rollout.start(sink)
    until(lambda: rollout.lag() == 0)
    assert sink.ids == ids(0, 2)
    assert [each.place for each in sink.rejections] == [f"{rollout.tasks}[0]@{n}" for n in (1, 3, 4)]
    assert RECORD_TOO_LARGE in sink.rejections[1].cause


def test_batches_are_bounded_in_bytes_even_when_the_topic_is_compressed(kafka, rollout, sink):
    with kafka.producer(compression_type="zstd") as producer:
        for task in tasks(0, 12, "x" * 1_000_000):
            producer.send(rollout.tasks, json.dumps(task).encode()).get()
    rollout.start(sink)
    until(lambda: rollout.lag() == 0)
    assert sink.ids == ids(0, 12)
    assert max(map(len, sink.batches)) == BATCH_BYTES // 1_000_000


def test_every_codec_is_read_as_python_and_as_java_write_it(kafka, rollout, sink):
    text = "Where is my parcel? " * 60_000
    for number, codec in enumerate(CODECS):
        with kafka.producer(compression_type=codec) as producer:
            producer.send(rollout.tasks, json.dumps({"id": f"t{number}", "input": text}).encode()).get()
    by_broker = [kafka.create_topic(codec, configs={"compression.type": codec}) for codec in CODECS]
    for number, topic in enumerate(by_broker, 4):
        kafka.produce(topic, tasks(number, number + 1, text))
    rollout.start(sink, also=by_broker)
    until(lambda: len(sink.records) == 8)
    assert sorted((task.id, task.input == text) for task in sink.records) == [(id, True) for id in ids(0, 8)]


def test_a_mapping_reaches_the_key_and_the_headers(kafka, rollout, sink):
    with kafka.producer() as producer:
        producer.send(rollout.tasks, b"{}", b"t0", [("plan", b"free")]).get()
    rollout.start(sink, {"id": '"$key"', "cohort": '"$headers".plan'})
    until(lambda: sink.records)
    assert [(task.id, task.cohort) for task in sink.records] == [("t0", "free")]


def test_a_header_whose_name_is_not_utf8_holds_up_nothing(kafka, rollout, sink):
    class Latin(str):
        def encode(self, *_):
            return super().encode("latin-1")

    headers = [("plan", "ü".encode()), (Latin("größe"), b"XL")]
    kafka.produce(rollout.tasks, tasks(0, 2, "Grüße"), headers=headers)
    rollout.start(sink, {"id": "id", "input": '[input, "$headers"]'})
    until(lambda: rollout.lag() == 0)
    assert [task.input for task in sink.records] == [["Grüße", {"plan": "ü", "gr??e": "XL"}]] * 2


def test_a_failing_registry_holds_the_batch_and_bad_frames_keep_their_bytes(kafka, rollout, sink, schemas):
    id, schemas.fault = schemas.register(TASK), 503
    bad = [frame(99, b"\0"), frame(schemas.register("", type="PROTOBUF"), b"\0"), frame(id, b"\xff"), b"\0"]
    unmapped = frame(id, avro(TASK, {"id": ""}))
    kafka.produce(rollout.tasks, [*tasks(0, 1), *bad, unmapped, frame(id, avro(TASK, {"id": "t1"}))])
    replica = rollout.start(sink, registry=RegistrySettings(schemas.url))
    until(lambda: len(schemas.requests) >= 3)
    assert (sink.attempts, rollout.lag(), replica.ready) == ([], 7, False)

    schemas.fault = None
    until(lambda: rollout.lag() == 0)
    assert sink.ids == ids(0, 2)
    assert [each.payload for each in sink.rejections] == [*bad, b'{"id":""}']
    for each, cause in zip(sink.rejections, ["not in the", "Protobuf", "cut short", "too short", "id"], strict=True):
        assert (each.kind, each.topic, cause in each.cause) == ("tasks", rollout.tasks, True)


def test_batches_are_bounded_in_bytes_even_when_avro_swells(kafka, rollout, sink, schemas):
    word = {"type": "enum", "name": "Word", "symbols": ["x" * 1_100_000]}
    schema = TASK | {"fields": [*TASK["fields"], {"name": "input", "type": word}]}
    id = schemas.register(schema)
    kafka.produce(rollout.tasks, [frame(id, avro("string", each) + b"\0") for each in ids(0, 12)])
    rollout.start(sink, registry=RegistrySettings(schemas.url))
    until(lambda: rollout.lag() == 0)
    assert (sink.ids, max(map(len, sink.batches))) == (ids(0, 12), 4)


def test_a_start_time_applies_once_so_that_a_restart_neither_rewinds_nor_skips(kafka, make_rollout, sink):
    rollout = make_rollout(2)
    kafka.produce(rollout.tasks, tasks(0, 10), timestamps=range(START, START + 10))
    kafka.produce(rollout.outcomes, [{"task_id": "t0", "status": "unchanged"}], timestamps=[START])
    for done, start_time in [(10, START + 5), (12, START + 1000), (14, 0)]:
        replicas = [rollout.start(sink, start_time=start_time) for _ in range(2 if done == 10 else 1)]
        until(lambda: rollout.lag() == 0)
        for replica in replicas:
            rollout.stop(replica)
        assert set(sink.ids) == set(ids(5, done))
        assert not any(isinstance(record, Outcome) for record in sink.records)
        kafka.produce(rollout.tasks, tasks(done, done + 2), timestamps=[START + 20] * 2)


def test_the_starting_point_is_kept_even_if_nothing_was_stored(kafka, rollout, sink):
    kafka.produce(rollout.tasks, tasks(0, 10), timestamps=range(START, START + 10))
    sink.fault = Unavailable("the database is away")
    rollout.start(sink, start_time=START + 7)
    until(lambda: sink.attempts)
    assert rollout.lag() == 3


def test_aborted_transactions_are_never_seen_and_leave_no_lag(kafka, rollout, sink):
    with kafka.producer(transactional_id=rollout.name) as producer:
        producer.init_transactions()
        for number, task in enumerate(tasks(0, 5)):
            producer.begin_transaction()
            producer.send(rollout.tasks, json.dumps(task).encode()).get()
            producer.commit_transaction() if number % 2 else producer.abort_transaction()
    rollout.start(sink)
    until(lambda: rollout.lag() == 0)
    assert sink.ids == ["t1", "t3"]


def test_a_backlog_of_one_topic_does_not_hold_up_the_other(kafka, rollout, sink):
    text = "x" * 1000
    kafka.produce(rollout.tasks, tasks(0, 4000, text))
    kafka.produce(rollout.outcomes, [{"task_id": id, "text": text} for id in ids(0, 4000)])
    rollout.start(sink)
    until(lambda: len(sink.records) == 8000)
    assert 1000 < sum(isinstance(record, Outcome) for record in sink.records[:4000]) < 3000


@pytest.mark.parametrize("fault", [Unavailable("the database is away"), ZeroDivisionError()], ids=repr)
def test_a_failing_sink_gets_the_same_batch_until_it_takes_it(kafka, rollout, sink, fault):
    kafka.produce(rollout.tasks, tasks(0, 1200))
    sink.fault = fault
    replica = rollout.start(sink)
    until(lambda: len(sink.attempts) >= 5)
    assert not replica.ready
    assert rollout.lag() == 1200
    assert all(attempt == sink.attempts[0] for attempt in sink.attempts)

    sink.fault = None
    until(lambda: rollout.lag() == 0 and replica.ready)
    assert sink.ids == ids(0, 1200)


def test_a_slow_sink_keeps_its_partitions_and_is_given_nothing_more(kafka, rollout, sink, polls):
    kafka.produce(rollout.tasks, tasks(0, 1200))
    sink.open.clear()
    replica = rollout.start(sink)
    until(lambda: sink.attempts)
    members = rollout.members()
    polls.clear()
    until(lambda: len(polls) >= 3)  # A member that stops polling loses its partitions.
    assert (rollout.members(), rollout.lag(), len(sink.attempts), replica.ready) == (members, 1200, 1, True)

    sink.open.set()
    until(lambda: rollout.lag() == 0)
    assert sink.ids == ids(0, 1200)


@pytest.mark.parametrize("trouble", ["fails", "hangs"])
def test_stopping_commits_nothing_that_was_not_stored(kafka, rollout, sink, monkeypatch, trouble):
    monkeypatch.setattr(consumer, "STOP_SECONDS", 0.1)
    kafka.produce(rollout.tasks, tasks(0, 10))
    if trouble == "fails":
        sink.fault = Unavailable("the database is away")
    else:
        sink.open.clear()
    replica = rollout.start(sink)
    until(lambda: sink.attempts)
    rollout.stop(replica)
    assert (rollout.lag(), rollout.members()) == (10, set())


def test_partitions_that_move_while_a_sink_is_stuck_lose_nothing(kafka, make_rollout, monkeypatch, polls):
    monkeypatch.setattr(consumer, "HOLD_MS", 1500)  # So that one poll both gains a partition and reads it.
    rollout, stuck, other = make_rollout(4), Sink(), Sink()
    kafka.produce(rollout.outcomes, [{"task_id": "t0", "status": "unchanged"}])
    stuck.open.clear()
    other.fault = Unavailable("the database is away")
    rollout.start(stuck)
    until(lambda: stuck.attempts)
    kafka.produce(rollout.tasks, tasks(0, 4000))
    second = rollout.start(other)
    until(lambda: other.attempts)

    # Half of the partitions come back, unread, to a replica that cannot take anything yet.
    rollout.stop(second)
    polls.clear()
    until(lambda: 8 in polls)
    assert rollout.lag() == 4001
    stuck.open.set()
    until(lambda: rollout.lag() == 0)
    assert set(stuck.ids) == set(ids(0, 4000))


def test_replicas_share_the_partitions_and_take_over_from_each_other(kafka, make_rollout):
    rollout, one, other = make_rollout(2), Sink(), Sink()
    first, second = rollout.start(one), rollout.start(other)
    until(lambda: first.ready and second.ready and len(rollout.members()) == 2)
    kafka.produce(rollout.tasks, tasks(0, 100))
    until(lambda: rollout.lag() == 0)
    assert len(one.ids) == len(other.ids) == 50

    rollout.stop(first)
    kafka.produce(rollout.tasks, tasks(100, 200))
    until(lambda: rollout.lag() == 0)
    assert sorted(one.ids + other.ids) == sorted(ids(0, 200))


def test_a_failed_commit_is_made_good_without_more_traffic(kafka, rollout, sink, monkeypatch):
    commit, faults = KafkaConsumer.commit, [CommitFailedError(), CommitFailedError()]

    def flaky_commit(consumer, **options):
        if sink.batches and faults:
            raise faults.pop()
        commit(consumer, **options)

    monkeypatch.setattr(KafkaConsumer, "commit", flaky_commit)
    kafka.produce(rollout.tasks, tasks(0, 10))
    rollout.start(sink)
    until(lambda: rollout.lag() == 0)
    assert (sink.ids, faults) == (ids(0, 10), [])


def test_records_that_a_failing_poll_swallowed_are_read_again(kafka, rollout, sink, monkeypatch):
    poll, faults = KafkaConsumer.poll, [RuntimeError()]

    def lossy_poll(consumer, *arguments, **options):
        polled = poll(consumer, *arguments, **options)
        if polled and faults:
            raise faults.pop()
        return polled

    monkeypatch.setattr(KafkaConsumer, "poll", lossy_poll)
    kafka.produce(rollout.tasks, tasks(0, 10))
    rollout.start(sink)
    until(lambda: rollout.lag() == 0)
    assert (sink.ids, faults) == (ids(0, 10), [])


def test_a_damaged_fetch_behind_a_slow_sink_is_named_and_read_again(kafka, rollout, sink, monkeypatch, caplog):
    for number in range(2):
        kafka.produce(rollout.tasks, tasks(number, number + 1))
    checks = iter([True, False])
    monkeypatch.setattr(DefaultRecordBatch, "validate_crc", lambda _: next(checks, True))
    sink.open.clear()
    rollout.start(sink)
    until(lambda: "failed crc check" in caplog.text)

    sink.open.set()
    until(lambda: rollout.lag() == 0)
    assert set(sink.ids) == set(ids(0, 2))


def test_work_resumes_unaided_after_the_broker_restarts(kafka, rollout, sink, monkeypatch):
    monkeypatch.setattr(consumer, "REPLY_MS", 2000)
    kafka.produce(rollout.tasks, tasks(0, 1200))
    sink.open.clear()
    replica = rollout.start(sink)
    until(lambda: sink.attempts)
    kafka.stop()
    sink.open.set()
    until(lambda: not replica.ready)

    kafka.start()
    kafka.produce(rollout.tasks, tasks(1200, 1300))
    until(lambda: rollout.lag() == 0 and replica.ready)
    assert set(sink.ids) == set(ids(0, 1300))
