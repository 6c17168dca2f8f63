"""Publishing to the real broker, and reading it back with no mapping."""

import subprocess
import sys
import threading
from contextlib import closing

import pytest

from consumers.kafka import cluster, publisher
from consumers.kafka.consumer import KafkaGroup
from consumers.kafka.publisher import KafkaPublisher
from consumers.kafka.settings import KafkaSettings, Login, Sasl, Tls
from tests.servers.greenroom import eventually
from tests.servers.kafka import PASSWORD, USER

pytestmark = pytest.mark.usefixtures("patient_clients")


def secure(kafka, password=PASSWORD):
    sasl = Sasl("SCRAM-SHA-256", Login(USER, password))
    return KafkaSettings(kafka.secure_address, session_timeout=20, tls=Tls(kafka.ca), sasl=sasl)


def read(kafka, topic):
    messages, stop = [], threading.Event()
    group = KafkaGroup(secure(kafka), topic, [topic], messages.extend)
    thread = threading.Thread(target=group.run, args=[stop])
    thread.start()
    try:
        eventually(lambda: kafka.lag(group.id, topic) == 0)
    finally:
        stop.set()
        thread.join()
    return [(message.key, message.value) for message in messages]


@pytest.fixture
def outbox(kafka):
    with closing(KafkaPublisher(secure(kafka))) as outbox:
        yield outbox


def test_each_message_has_its_own_result_and_the_rest_arrive_in_order(kafka, outbox):
    topic, small = kafka.create_topic(), kafka.create_topic(configs={"max.message.bytes": "1000"})
    good = [(topic, b"key" if number % 2 else None, b"%d" % number) for number in range(200)]
    bad = [(small, None, b"x" * 2000), (topic, None, b"x" * 9_000_000)]

    errors = outbox.publish(good[:100] + bad + good[100:])

    assert errors[:100] + errors[-100:] == [None] * 200
    assert all("MessageSizeTooLarge" in error for error in errors[100:102])
    assert outbox.publish([(small, None, b"fits")]) == [None]
    assert list(dict.fromkeys(read(kafka, topic))) == [(key, value) for _, key, value in good]


def test_a_missing_topic_is_waited_for_once_and_not_created(kafka, outbox, monkeypatch):
    monkeypatch.setattr(publisher, "TOPIC_MS", 500)
    topic = kafka.create_topic()
    messages = [*[(f"{topic}s", None, b"")] * 500, (topic, None, b"")]

    # A broker that is slow to name the other topic fails it too, until a later try.
    errors = eventually(lambda: outbox.publish(messages), lambda errors: errors[-1] is None)

    assert all("does not exist" in error for error in errors[:-1])
    with kafka.admin() as admin:
        assert f"{topic}s" not in admin.list_topics()


def test_a_message_that_the_broker_refuses_does_not_block_its_own_topic(kafka, outbox):
    topic = kafka.create_topic(configs={"max.message.bytes": "30000"})
    values = [b"%d" % number * (40_000 if number == 1 else 1) for number in range(6)]

    errors = outbox.publish([(topic, b"key", value) for value in values])

    assert [bool(error) for error in errors] == [number == 1 for number in range(6)]
    assert list(dict.fromkeys(value for _, value in read(kafka, topic))) == [b"0", b"2", b"3", b"4", b"5"]


def test_a_refused_login_is_the_error_of_every_message(kafka):
    with closing(KafkaPublisher(secure(kafka, "hunter2"))) as outbox:
        errors = outbox.publish([("drafts", None, b"1")] * 2)
    assert ["refused the user" in error for error in errors] == [True, True]


def test_an_outage_fails_messages_for_good_and_publishing_resumes(kafka, outbox, monkeypatch):
    topic, threads = kafka.create_topic(), set(threading.enumerate())
    assert outbox.publish([(topic, None, b"before")]) == [None]
    kafka.stop()
    try:
        with monkeypatch.context() as patch:
            patch.setattr(publisher, "WAIT_SECONDS", 1)
            patch.setattr(cluster, "CONNECT_MS", 200)
            assert "no broker confirmed" in outbox.publish([(topic, None, b"during")])[0]
            assert "no Kafka broker answers" in outbox.publish([(topic, None, b"during")])[0]
        eventually(lambda: set(threading.enumerate()) <= threads)
    finally:
        kafka.start()
    assert outbox.publish([(topic, None, b"after")]) == [None]
    assert read(kafka, topic) == [(None, b"before"), (None, b"after")]


def test_a_process_that_only_reads_and_publishes_never_loads_the_store():
    script = "import sys, consumers.kafka.consumer, consumers.kafka.publisher; sys.exit('shadow.store' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
