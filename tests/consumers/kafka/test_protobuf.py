"""What a mapping sees of the messages that Confluent's serializer writes, and what becomes of broken ones."""

import base64
import json
import math
from contextlib import suppress

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import ParseDict
from hypothesis import given, settings
from hypothesis import strategies as st

from consumers.kafka.consumer import KafkaMessage
from consumers.kafka.protobuf import ProtobufSchema
from consumers.kafka.registry import Registry
from consumers.kafka.settings import RegistrySettings
from consumers.kafka.tap import EventDecoder
from consumers.settings import Input
from shadow.errors import RecordError, Unavailable
from shadow.records.parsing import dump_event, parse_event
from tests.consumers.kafka.test_events import SECONDS, mapped
from tests.samples.protobuf import compile_protos, serializer
from tests.servers.schema_registry import GLOBAL, SchemaRegistry, frame

PROTO3 = 'syntax = "proto3"; package desk;'
FILES = {
    "confluent/meta.proto": """syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; } extend google.protobuf.FieldOptions { Meta field_meta = 1088; }""",
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "types/plan.proto": f"{PROTO3} enum Plan {{ FREE = 0; PAID = 1; }}",
    "types/user.proto": f'{PROTO3} import "types/plan.proto"; message User {{ string userName = 1; Plan plan = 2; }}',
    "ticket.proto": PROTO3
    + """
        import "types/plan.proto"; import "types/user.proto"; import "google/protobuf/timestamp.proto";
        message Ticket {
          int64 ticket_id = 1; string question = 2; google.protobuf.Timestamp opened_at = 3; User by = 4;
          Plan plan = 5; bool urgent = 6; optional int32 refund_cents = 7; repeated string tags = 8;
          oneof channel { string email = 9; int32 line = 10; }
        }
        message Thread {
          map<string, string> labels = 1;
          message Note { string text = 1; message Mark { bool IsInitialized = 1; optional int32 HasField = 2; } }
        }""",
    "kinds.proto": PROTO3
    + """
        import "confluent/meta.proto"; import "confluent/type/decimal.proto"; import "google/type/money.proto";
        import "google/protobuf/any.proto"; import "google/protobuf/duration.proto";
        import "google/protobuf/struct.proto"; import "google/protobuf/timestamp.proto";
        import "google/protobuf/wrappers.proto"; import "types/user.proto"; import "types/plan.proto";
        message Kinds {
          optional uint64 big = 1 [(confluent.field_meta).doc = "x"]; optional sint64 low = 2; optional bytes raw = 3;
          optional float single = 4; optional double double = 5; optional Plan plan = 6;
          google.protobuf.Timestamp at = 7; google.protobuf.Duration took = 8; google.protobuf.Int64Value count = 9;
          google.protobuf.Struct struct = 10; google.protobuf.Any any = 11; confluent.type.Decimal price = 12;
          google.type.Money money = 13; Maps maps = 14; Kinds inner = 15; google.protobuf.FloatValue share = 16;
        }
        message Maps { map<int64, User> users = 1; map<bool, Plan> plans = 2; }""",
    "old.proto": """syntax = "proto2"; package desk;
        message Old {
          required string id = 1; optional int32 tries = 2 [default = 3]; optional Color color = 3;
          map<string, int32> counts = 4; repeated group Line = 5 { optional int32 n = 6; }
          enum Color { RED = 1; }
        }""",
    "wide.proto": f"""{PROTO3} import "google/protobuf/any.proto";
        message Rows {{ repeated Full full = 1; repeated Sparse sparse = 2; repeated google.protobuf.Any any = 3; }}
        message Full {{ {"".join(f"string column_{n} = {n};" for n in range(1, 1001))} }}
        message Sparse {{ {"".join(f"optional string column_{n} = {n};" for n in range(1, 1001))} }}""",
}
ZEROS = {"ticket_id": 0, "question": "", "plan": "FREE", "urgent": False, "tags": []}


@pytest.fixture(scope="module")
def types():
    return {name.removeprefix("desk."): kind for name, kind in compile_protos(FILES).items()}


@pytest.fixture(scope="module")
def wire():
    """One registry for the tests that do not trouble it."""

    class Wire:
        def __init__(self, schemas):
            self.schemas, self.client, self.serializers = schemas, Registry(RegistrySettings(schemas.url)), {}

        def write(self, message):
            if (kind := type(message)) not in self.serializers:
                self.serializers[kind] = serializer(self.schemas, kind)
            return self.serializers[kind](message)

        def read(self, value):
            return parse_event(self.client.to_json(value))

        def seen(self, message):
            return self.read(self.write(message))

    with SchemaRegistry() as server:
        yield Wire(server)


def test_zeros_are_there_and_what_is_unset_is_not(wire, types):
    assert wire.seen(types["Ticket"]()) == ZEROS
    zero = wire.seen(types["Ticket"](refund_cents=0, line=0, by={}))
    assert zero == ZEROS | {"refund_cents": 0, "line": 0, "by": {"userName": "", "plan": "FREE"}}
    assert wire.seen(types["Old"](id="", line=[{"n": 1}])) == {"id": "", "counts": {}, "line": [{"n": 1}]}


@pytest.mark.parametrize(
    ("name", "sent", "seen"),
    [
        ("big", 2**64 - 1, 2**64 - 1),
        ("low", -(2**63), -(2**63)),
        ("raw", b"\xff", "/w=="),
        ("single", 19.99, 19.99),
        ("double", math.nan, None),
        ("plan", "PAID", "PAID"),
        ("plan", 7, 7),
        ("at", {"seconds": SECONDS, "nanos": 250_000_999}, "2026-12-01T09:30:00.250000Z"),
        ("at", {"seconds": 2**62}, 2**62 * 10**9),
        ("took", {"seconds": -1, "nanos": -500_000_000}, -1.5),
        ("count", {}, 0),
        ("share", {"value": 0.1}, 0.1),
        ("price", {"value": (1999).to_bytes(2), "scale": 2}, 19.99),
        ("money", {"currency_code": "EUR", "units": 5}, {"currency_code": "EUR", "units": 5, "nanos": 0}),
        (
            "maps",
            {"users": {-1: {}}, "plans": {True: 0}},
            {"users": {"-1": {"userName": "", "plan": "FREE"}}, "plans": {"true": "FREE"}},
        ),
        ("any", {"type_url": "x/desk.User"}, {"@type": "x/desk.User", "userName": "", "plan": "FREE"}),
        ("any", {"type_url": "x/google.protobuf.Duration"}, {"@type": "x/google.protobuf.Duration", "value": 0.0}),
        ("any", {"type_url": "x/other.Thing", "value": b"\xff"}, {"@type": "x/other.Thing", "value": "/w=="}),
    ],
)
def test_each_type_is_written_as_a_mapping_can_use_it(wire, types, name, sent, seen):
    assert json.dumps(wire.seen(types["Kinds"](**{name: sent}))) == json.dumps({name: seen})


def test_a_struct_is_the_json_that_it_stands_for_in_one_order(wire, types):
    value = {letter: [7, 0.5, None, False, "", {}] for letter in "zyxwvutsrq"}
    seen = wire.seen(ParseDict({"struct": value}, types["Kinds"]()))
    assert json.dumps(seen) == json.dumps({"struct": value}, sort_keys=True)


@pytest.mark.parametrize("in_header", [False, True])
def test_the_indexes_choose_the_type_from_the_value_or_a_header(schemas, client, types, in_header):
    thread, events = types["Thread"], EventDecoder({}, client)
    for message, seen in [
        (types["Ticket"](), ZEROS),
        (thread(labels={"a": "b"}), {"labels": {"a": "b"}}),
        (thread.Note(text="Hm"), {"text": "Hm"}),
        (thread.Note.Mark(HasField=1), {"IsInitialized": False, "HasField": 1}),
    ]:
        headers = [] if in_header else None
        value = serializer(schemas, type(message), headers)(message)
        assert json.loads(events.json_of(KafkaMessage("topic", value, "here", None, None, headers or ()))) == seen


def test_a_key_may_be_protobuf(wire, types):
    events = EventDecoder({"tasks": [Input(topic="topic", fields={"id": '"$key".userName'})]}, wire.client)
    message = KafkaMessage("topic", b"{}", "here", None, wire.write(types["User"](userName="ada")))
    assert json.loads(events.json_of(message))["$key"]["userName"] == "ada"


def test_the_example_of_protobuf(wire, types):
    ticket = {"ticket_id": 2**53 + 1, "question": "Wo?", "opened_at": {"seconds": SECONDS}}
    values = [wire.write(types["Ticket"](**ticket, urgent=urgent)) for urgent in (False, True)]
    [task] = mapped("Protobuf", *(KafkaMessage("", value, "here", None) for value in values), client=wire.client)
    assert (task.id, task.at, task.input, task.cohort) == (str(2**53 + 1), SECONDS, "Wo?", "FREE")


def test_descriptors_are_read_as_confluents_registry_writes_them(types):
    """It builds them from the text: no file has its name, and a field has only the name of its type, as written."""

    def rebuilt(file):
        proto = FileDescriptorProto.FromString(file.serialized_pb)
        proto.name = "default"
        for field in (field for message in proto.message_type for field in message.field if field.type_name):
            field.type_name = field.type_name.removeprefix(".").removeprefix("desk.")
            field.ClearField("type")
        return base64.b64encode(proto.SerializeToString()).decode()

    file = types["Ticket"].DESCRIPTOR.file
    schema = ProtobufSchema(rebuilt(file), {each.name: rebuilt(each) for each in file.dependencies[:2]})
    assert schema.decode(b"\0") == ZEROS
    assert schema.decode(b"\0" + types["Ticket"](by={"plan": 1}).SerializeToString())["by"]["plan"] == "PAID"


def test_a_registry_that_is_away_rejects_nothing_and_each_file_is_fetched_once(schemas, client, types):
    value, schemas.fault = serializer(schemas, types["Ticket"])(types["Ticket"]()), 503
    with pytest.raises(Unavailable):
        client.to_json(value)
    schemas.fault, schemas.requests = None, []
    assert [json.loads(client.to_json(value)) for _ in range(3)] == [ZEROS] * 3
    assert len(schemas.requests) == len(set(schemas.requests)) == 4


def test_a_registry_that_gives_only_the_text_is_named(schemas, client, types):
    value, schemas.serializes = serializer(schemas, types["User"])(types["User"]()), False
    with pytest.raises(RecordError, match="lacks format=serialized"):
        client.to_json(value)
    id = schemas.register(FILES["types/plan.proto"], type="PROTOBUF")
    with pytest.raises(RecordError, match="only in Confluent's format"):
        Registry(RegistrySettings(f"{schemas.url}/apis/registry/v2")).to_json(b"\0" + (GLOBAL + id).to_bytes(8))


def test_a_schema_that_cannot_be_linked_is_named(schemas, client, types):
    user = base64.b64encode(types["User"].DESCRIPTOR.file.serialized_pb).decode()
    old = FileDescriptorProto.FromString(types["Old"].DESCRIPTOR.file.serialized_pb)
    old.message_type[0].nested_type[0].field[1].number = 3
    for schema, cause in [
        (user, "no reference for types/plan.proto"),
        (base64.b64encode(old.SerializeToString()).decode(), "counts is malformed"),
        ("/w==", "corrupt"),
        ("?", "not a valid"),
    ]:
        with pytest.raises(RecordError, match=cause):
            client.to_json(frame(schemas.register(schema, type="PROTOBUF"), b"\0\x0a\0"))


@pytest.mark.parametrize(
    ("kind", "payload", "cause"),
    [
        ("Ticket", b"", "cut short"),
        ("Ticket", b"\1\0", "does not begin with the indexes"),
        ("Ticket", b"\xfe\xff\xff\xff\x0f", "does not begin with the indexes"),
        ("Ticket", b"\2\4", "name no message"),
        ("Ticket", b"\2\1", "name no message"),
        ("Ticket", b"\4\2\0", "name no message"),  # A map's entry.
        ("Ticket", b"\0\x12\5ab", "not a valid desk.Ticket"),
        ("Ticket", b"\0\x12\1\xff", "not a valid desk.Ticket"),
        ("Ticket", b"\0\x0a\0017", "desk.Ticket.ticket_id holds a value that is not of its type"),
        ("Ticket", b"\0\x1a\2\x0a\0", "Timestamp.seconds holds a value that is not of its type"),
        ("Kinds", b"\0\x52\x09\x0a\7\x0a\1a\x12\2\x10\1", "Value.number_value holds a value"),
        ("Kinds", b"\0\x52\x0b\x0a\x09\x0a\1a\x12\4\x32\2\x08\1", "ListValue.values holds a value"),
        ("Old", b"\0", "lacks a required field"),
        ("Old", b"\0\x0a\0\x18\7", "desk.Old.color holds a value"),
        ("Old", b"\0\x0a\1\xff", "not UTF-8"),
        ("Old", b"\0\x0a\0\x22\3\x0a\1\xff\x22\3\x0a\1a", "not UTF-8"),
    ],
)
def test_a_broken_message_is_rejected_with_its_cause(wire, types, kind, payload, cause):
    prefix = wire.write(types[kind](id="") if kind == "Old" else types[kind]())[:5]
    with pytest.raises(RecordError, match=cause):
        wire.read(prefix + payload)


def test_a_field_that_the_schema_lacks_is_left_out(wire, types):
    assert wire.read(wire.write(types["Ticket"]()) + b"\x78\1") == ZEROS


def test_a_message_may_be_nested_as_deep_as_any_record(wire, types):
    def nested(levels):
        message = inner = types["Kinds"]()
        for _ in range(levels - 1):
            inner = inner.inner
        inner.big = 1
        return message

    assert wire.seen(nested(64))
    with pytest.raises(RecordError, match="nested deeper"):
        wire.client.to_json(wire.write(nested(65)))


def test_a_short_message_cannot_fill_the_memory(wire, types):
    prefix = wire.write(types["Rows"]())
    assert len(wire.read(prefix + b"\x12\0" * 100 + b"\x7a\x90\x4e" + bytes(10_000))["sparse"]) == 100
    with pytest.raises(RecordError, match="as JSON, the record is larger"):
        wire.read(prefix + b"\x0a\0" * 300)
    with pytest.raises(RecordError, match="more fields, set or not, than the limit"):
        wire.read(prefix + b"\x12\0" * 5000)
    with pytest.raises(RecordError, match="more fields, set or not, than the limit"):
        wire.seen(types["Rows"](any=[{"type_url": "desk.Rows", "value": b"\x12\0" * 1500}] * 3))


@settings(max_examples=300)
@given(changes=st.lists(st.tuples(st.integers(5, 200), st.binary(max_size=2)), min_size=1, max_size=3))
def test_damage_anywhere_gives_an_event_or_a_rejection(wire, types, changes):
    """Any other exception would hold up the partition for ever."""
    kinds = ParseDict({"struct": {"a": [1, {"b": None}]}, "at": "2026-12-01T09:30:00Z", "share": 1}, types["Kinds"]())
    kinds.any.Pack(types["Kinds"](price={"value": b"\1", "scale": 2}, maps={"users": {1: {"userName": "a"}}}))
    for message in (kinds, types["Old"](id="a", color=1, counts={"a": 1, "b": 2}, line=[{"n": 1}])):
        value = bytearray(wire.write(message))
        for place, new in changes:
            at = 5 + place % max(len(value) - 5, 1)
            value[at : at + 1] = new
        with suppress(RecordError):
            dump_event(wire.read(bytes(value)))
