"""Frames, keys, headers and envelopes, and the mappings that docs/reference/kafka.md shows for them."""

import json
import re
from pathlib import Path

import pytest
import trustme
from pydantic import TypeAdapter
from ruamel.yaml import YAML

from consumers.batches import Batch
from consumers.kafka import registry
from consumers.kafka.consumer import KafkaMessage
from consumers.kafka.registry import Registry
from consumers.kafka.settings import Login, RegistrySettings
from consumers.kafka.tap import EventDecoder
from consumers.mapping.mapper import Mapper
from consumers.settings import Input, Inputs
from shadow.errors import InputError, RecordError, Unavailable
from tests.servers.schema_registry import GLOBAL, SchemaRegistry, avro, frame, record
from tests.servers.server import HOST, free_port

PAGE = Path(__file__).parents[3] / "docs/reference/kafka.md"
TICKET = record("Ticket", id="long")
ISO, SECONDS = "2026-12-01T09:30:00Z", 1_796_117_400


def message(value, key=None, headers=None, topic="tickets"):
    value = value if isinstance(value, bytes) else json.dumps(value).encode()
    pairs = [(name, text if isinstance(text, bytes) else text.encode()) for name, text in (headers or {}).items()]
    return KafkaMessage(topic, value, "here", None, key, pairs)


def mapped(heading, *messages, client=None):
    """The records that the example under this heading makes of the messages."""
    example = re.search(rf"## {heading}\n.*?```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    inputs = TypeAdapter(Inputs).validate_python(YAML(typ="safe").load(example)["inputs"])
    mapper, events, batch = Mapper(inputs), EventDecoder(inputs, client), Batch()
    [topic] = mapper.topics
    for each in messages:
        mapper.read_topic(topic, events.json_of(each._replace(topic=topic)), each.place, batch, None)
    assert batch.rejections == []
    return [record for record, _ in batch.records]


def test_a_schema_and_its_references_are_fetched_once(schemas, client):
    schemas.register({"type": "enum", "name": "desk.Plan", "symbols": ["free"]}, "types/plan")
    schemas.register(record("desk.User", plan="Plan"), "user", uses=("types/plan",))
    id = schemas.register(record("Ticket", by="desk.User", plan="desk.Plan"), uses=("user", "types/plan"))
    for _ in range(3):
        assert json.loads(client.to_json(frame(id, b"\0\0"))) == {"by": {"plan": "free"}, "plan": "free"}
    assert len(schemas.requests) == 3


@pytest.mark.parametrize(
    ("path", "prefix", "headers"),
    [
        ("", b"", {"__value_schema_id": b"\1" + (2).to_bytes(16)}),
        ("", b"", {"__value_schema_id": frame(2, b"")}),
        ("", b"\1" + (2).to_bytes(16), {}),
        ("/apis/ccompat/v7", frame(2, b""), {}),
        ("/apis/ccompat/v7", b"\0" + (GLOBAL + 2).to_bytes(8), {}),
        ("/apis/ccompat/v7", b"", {"apicurio.value.globalId": (GLOBAL + 2).to_bytes(8)}),
        ("/apis/registry/v2", b"", {"apicurio.value.contentId": (2).to_bytes(8)}),
        ("/apis/registry/v3", frame(2, b""), {}),
    ],
)
def test_a_schema_is_found_however_it_is_named_and_is_asked_for_once(schemas, path, prefix, headers):
    schemas.register({"type": "enum", "name": "Plan", "symbols": ["free"]}, "types/plan")
    schemas.register(record("Ticket", plan="Plan", text="string"), uses=("types/plan",))
    client = Registry(RegistrySettings(schemas.url + path))
    client.verify()
    events, asked = EventDecoder({}, client), set()
    for text in ("aaaa", "bbbb", "cccc"):
        # The payload begins with a zero, so it could pass for a frame with another id each time.
        event = events.json_of(message(prefix + b"\0\x08" + text.encode(), headers=headers))
        assert json.loads(event) == {"plan": "free", "text": text}
        asked.add(len(schemas.requests))
    assert len(asked) == 1


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({"apicurio.value.globalId": (7).to_bytes(8)}, "globalId 7: it is not in the schema registry"),
        ({"__value_schema_id": b"\1" + (7).to_bytes(16)}, "0007: it is not in the schema registry"),
        ({"__value_schema_id": b"\1\2"}, "the header __value_schema_id .* too short"),
        ({"apicurio.value.contentId": b"7"}, "holds no schema's id"),
        ({"apicurio.value.artifactId": b"tickets"}, "without an id"),
    ],
)
def test_a_header_that_names_no_known_schema_rejects_all_but_json(schemas, headers, cause):
    events = EventDecoder({}, Registry(RegistrySettings(f"{schemas.url}/apis/ccompat/v7")))
    for number in range(3):
        with pytest.raises(RecordError, match=cause):
            events.json_of(message(frame(number + 1, b""), headers=headers))
    assert events.json_of(message(b'{"id":1}', headers=headers)) == b'{"id":1}'
    assert len(schemas.requests) <= 1


def test_a_keys_schema_may_be_in_a_header_too(schemas, client):
    headers = {"__key_schema_id": b"\1" + schemas.register(TICKET).to_bytes(16)}
    events = EventDecoder({"tasks": [Input(topic="tickets", fields={"id": '"$key".id'})]}, client)
    assert json.loads(events.json_of(message({}, b"\2", headers))) == {"$key": {"id": 1}}


def test_a_json_schema_frame_gives_its_payload(schemas, client):
    assert client.to_json(frame(schemas.register({"type": "object"}, type="JSON"), b'{"id":1}')) == b'{"id":1}'


@pytest.mark.parametrize(
    ("registered", "cause"),
    [
        ({"schema": "struct Ticket {}", "type": "THRIFT"}, "schema 1: it is Thrift"),
        ({"schema": "{"}, "not a valid Avro schema"),
        ({"schema": TICKET, "uses": ("gone",)}, "reference to version 1 of gone is not in the schema registry"),
        ({"schema": record("A", b="B"), "subject": "a", "uses": ("a",)}, '"B", which nothing defines'),
    ],
)
def test_a_schema_that_cannot_be_used_rejects_the_record(schemas, client, registered, cause):
    with pytest.raises(RecordError, match=cause):
        client.to_json(frame(schemas.register(**registered), b"\2"))


def test_an_unknown_id_is_asked_for_again_only_after_a_while(schemas, client, clock, monkeypatch):
    monkeypatch.setattr(registry.time, "monotonic", clock)
    for _ in range(3):
        with pytest.raises(RecordError, match="schema 1: it is not in the schema registry"):
            client.to_json(frame(1, b"\2"))
    assert len(schemas.requests) == 1
    schemas.register(TICKET)
    clock.advance(registry.FORGET_SECONDS)
    assert client.to_json(frame(1, b"\2")) == b'{"id":1}'


def test_an_id_that_no_registry_can_give_rejects_the_record_and_holds_up_no_other(schemas, client):
    schemas.fault = 404  # What Confluent's registry says to a path that holds no signed 32-bit number.
    with pytest.raises(RecordError, match="no schema's id"):
        client.to_json(frame(2**31, b"\2"))


@pytest.mark.parametrize("status", [200, 302, 401, 403, 404, 429, 500, 503])
def test_an_answer_that_is_not_about_the_schema_is_a_passing_fault(schemas, client, status):
    framed, schemas.fault = frame(schemas.register(TICKET), b"\2"), status
    with pytest.raises(Unavailable):
        client.to_json(framed)
    schemas.fault = None
    assert client.to_json(framed) == b'{"id":1}'


def test_a_registry_that_is_down_is_a_passing_fault_even_at_the_start():
    client = Registry(RegistrySettings(f"http://{HOST}:{free_port()}"))
    client.verify()
    with pytest.raises(Unavailable, match="cannot be reached"):
        client.to_json(frame(1, b""))


def test_a_wrong_login_path_or_ca_is_named_at_the_start():
    with SchemaRegistry("key:secret") as plain, SchemaRegistry(authority=trustme.CA()) as secure:
        for settings, said in [
            (RegistrySettings(plain.url, Login("key", "hunter2")), "401; check GREENROOM_SCHEMA_REGISTRY_USER"),
            (RegistrySettings(f"{plain.url}/api", Login("key", "secret")), "404; check the address"),
            (RegistrySettings(plain.url.replace("//", "//key:hunter2@")), "put a login into"),
            (RegistrySettings(plain.url.removeprefix("http://")), "https://host:port"),
            (RegistrySettings(secure.url), "--schema-registry-ca"),
        ]:
            with pytest.raises(InputError, match=said) as refusal:
                Registry(settings).verify()
            assert "hunter2" not in str(refusal.value)


def test_a_frame_without_a_registry_names_the_flag():
    with pytest.raises(RecordError, match="--schema-registry"):
        EventDecoder({}, None).json_of(message(frame(1, b"\2")))


def test_plain_json_is_handed_on_untouched_unless_its_topic_names_the_key():
    inputs = {"tasks": [Input(topic="other", fields={"id": '"$key"'}), Input(topic="tickets")]}
    plain = message({"id": 1}, b"key", {"traceparent": "00-1"})
    assert EventDecoder(inputs, None).json_of(plain) is plain.value


def test_the_example_of_keys_and_headers():
    [task] = mapped(
        "Keys and headers",
        message({"text": "Wo?", "$key": "forged"}, b"007", {"kind": "question", "content-language": "de-DE"}),
        message({"text": "Hier."}, b"007", {"kind": "answer"}),
        message(b"{ }\n"),
    )
    assert (task.id, task.language[:2], task.input) == ("007", "de", "Wo?")


@pytest.mark.parametrize(
    ("key", "seen"),
    [
        (None, None),
        (b"12.0", "12.0"),
        (b'"a"', "a"),
        (b'{"id": 7}', {"id": 7}),
        (b"{tenant}:7", "{tenant}:7"),
        (frame(1, avro(TICKET, {"id": 7})), {"id": 7}),
        ((7).to_bytes(8), "AAAAAAAAAAc="),
        (b"\xff", "/w=="),
    ],
)
def test_any_key_can_be_reached(schemas, client, key, seen):
    schemas.register(TICKET)
    events = EventDecoder({"tasks": [Input(topic="tickets", fields={"id": '"$key"'})]}, client)
    assert json.loads(events.json_of(message({}, key))) == {"$key": seen}


@pytest.mark.parametrize("mode", ["structured", "structured with headers", "binary", "binary avro"])
def test_the_example_of_cloud_events_reads_every_mode(schemas, client, mode):
    def event(type, data):
        attributes = {"specversion": "1.0", "id": type, "source": "/desk", "subject": "t1", "time": ISO}
        attributes["type"] = f"com.example.ticket.{type}"
        headers = {f"ce_{name}": value for name, value in attributes.items()}
        structured = {"content-type": "application/cloudevents+json; charset=UTF-8"}
        schema = record("Data", **dict.fromkeys(data, "string"))
        return {
            "structured": message(attributes | {"data": data}, headers=structured),
            "structured with headers": message(attributes | {"data": data}, headers=headers | structured),
            "binary": message(data, headers=headers | {"content-type": "application/json"}),
            "binary avro": message(frame(schemas.register(schema), avro(schema, data)), headers=headers),
        }[mode]

    task, outcome = mapped(
        "CloudEvents",
        event("opened", {"question": "Wo?", "locale": "de"}),
        event("tagged", {"tag": "late"}),
        event("answered", {"answer": "Hier."}),
        client=client,
    )
    assert (task.id, task.at, task.input, task.language) == ("t1", SECONDS, "Wo?", "de")
    assert (outcome.task_id, outcome.text) == ("t1", "Hier.")


def test_a_cloud_event_may_carry_text():
    event = message(b"Where?", headers={"ce_specversion": "1.0", "content-type": "text/plain"})
    assert json.loads(EventDecoder({}, None).json_of(event))["data"] == "Where?"


@pytest.mark.parametrize("created_at", [SECONDS * 10**3, SECONDS * 10**6, SECONDS * 10**9, ISO])
@pytest.mark.parametrize("form", ["bare", "wrapped", "avro"])
def test_the_example_of_debezium_reads_every_form_and_epoch(schemas, client, form, created_at):
    row_type = record("Value", id="long", created_at=["long", "string"], question="string", reply=["null", "string"])
    schema = record(
        "Envelope", before=["null", row_type], after=["null", "Value"], source=record("S", ts_ms="long"), op="string"
    )
    id = schemas.register(schema)

    def change(op, before, after):
        envelope = {"before": before, "after": after, "source": {"ts_ms": (SECONDS + 60) * 1000}, "op": op}
        wrapped = {"schema": {"type": "struct", "name": "desk.public.tickets.Envelope"}, "payload": envelope}
        return message({"bare": envelope, "wrapped": wrapped, "avro": frame(id, avro(schema, envelope))}[form])

    row = {"id": 1, "created_at": created_at, "question": "Where?", "reply": None}
    created, answered, deleted = mapped(
        "Debezium",
        change("r", None, row),
        change("c", None, row | {"id": 2}),
        change("u", None, row),
        change("u", None, row | {"reply": "Here."}),
        change("d", row | {"id": 2}, None),
        change("t", None, None),
        client=client,
    )
    assert (created.id, created.at) == ("2", SECONDS)
    assert (answered.task_id, answered.text, answered.at) == ("1", "Here.", SECONDS + 60)
    assert (deleted.task_id, deleted.status) == ("2", "excluded")
