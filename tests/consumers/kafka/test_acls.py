"""What is said when a broker's authorizer refuses something."""

import threading
import uuid
from contextlib import closing

import pytest
from kafka.admin import ACL, ACLFilter, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from consumers.kafka.cluster import verify_topics
from consumers.kafka.consumer import KafkaGroup
from consumers.kafka.publisher import KafkaPublisher
from consumers.kafka.settings import KafkaSettings, Login, Sasl
from shadow.errors import InputError
from tests.consumers.kafka.test_consumer import until
from tests.servers.kafka import PASSWORD, USER

pytestmark = pytest.mark.usefixtures("patient_clients")


@pytest.fixture
def settings(kafka):
    return KafkaSettings(kafka.login_address, session_timeout=3, sasl=Sasl("SCRAM-SHA-512", Login(USER, PASSWORD)))


def allow(kafka, resource, name, operation):
    """With its first ACL, a topic or group is closed to all else."""
    terms = f"User:{USER}", "*", ACLOperation[operation], ACLPermissionType.ALLOW
    pattern = ResourcePattern(ResourceType[resource.upper()], name)
    with kafka.admin() as admin:
        admin.create_acls([ACL(*terms, pattern)])
        until(lambda: admin.describe_acls(ACLFilter(*terms, pattern))[0])


def reader(kafka, settings, handle=list):
    topic = kafka.create_topic()
    group = KafkaGroup(settings, uuid.uuid4().hex, [topic], handle)
    return group, {"topic": topic, "group": group.id}


@pytest.mark.parametrize("resource", ["topic", "group"])
@pytest.mark.parametrize("only", ["DESCRIBE_CONFIGS", "DESCRIBE"], ids=["hidden", "visible"])
def test_the_start_names_what_may_not_be_read(kafka, settings, resource, only):
    group, names = reader(kafka, settings)
    allow(kafka, resource, names[resource], only)
    with pytest.raises(InputError, match=f'ACL is missing.* "{USER}" to READ the {resource} "{names[resource]}"$'):
        group.verify()
    allow(kafka, resource, names[resource], "READ")
    group.verify()
    with kafka.admin() as admin:
        assert not admin.list_group_offsets(group.id)[group.id]


@pytest.mark.parametrize(
    ("resource", "only"), [("topic", "DESCRIBE"), ("topic", "DESCRIBE_CONFIGS"), ("group", "DESCRIBE")]
)
def test_a_running_reader_names_what_it_has_lost_and_goes_on_once_that_is_allowed(kafka, settings, resource, only):
    messages, stop = [], threading.Event()
    group, names = reader(kafka, settings, messages.extend)
    (thread := threading.Thread(target=group.run, args=[stop])).start()
    try:
        until(lambda: group.ready)
        allow(kafka, resource, names[resource], only)
        until(lambda: group.denied)
        assert group.denied.endswith(f'READ the {resource} "{names[resource]}"')
        assert not group.ready
        kafka.produce(names["topic"], [b"1"])
        allow(kafka, resource, names[resource], "READ")
        until(lambda: messages and group.ready)
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("only", ["DESCRIBE_CONFIGS", "READ"], ids=["hidden", "visible"])
def test_a_topic_that_may_not_be_written_is_named_at_the_start_and_on_each_message(kafka, settings, only):
    closed, free = kafka.create_topic(), kafka.create_topic()
    allow(kafka, "topic", closed, only)
    with pytest.raises(InputError, match=f'to WRITE the topic "{closed}"$') as fault:
        verify_topics(settings, [closed, free])
    with closing(KafkaPublisher(settings)) as publisher:
        assert publisher.publish([(closed, None, b"1"), (free, None, b"2")]) == [str(fault.value), None]
