"""The Avro reader, against what fastavro writes, and against payloads that nobody should write."""

import json
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumers.kafka.avro import AvroSchema
from shadow.errors import RecordError
from tests.servers.schema_registry import avro, record


def logical(type, name, /, **more):
    return {"type": type, "logicalType": name, **more}


TREE = record(
    "desk.Tree",
    text="string",
    count="long",
    ratio=["null", "double"],
    open="boolean",
    state={"type": "enum", "name": "State", "symbols": ["new", "done"]},
    states={"type": "map", "values": "State"},
    children={"type": "array", "items": "desk.Tree"},
)
CHAIN = record("Link", next=["null", "Link"])
MOMENT = datetime(2026, 12, 1, 9, 30, 0, 250000, tzinfo=UTC)
ID = UUID(int=2**100 + 7)


def trees(children):
    states = st.sampled_from(["new", "done"])
    return st.fixed_dictionaries(
        {
            "text": st.text(),
            "count": st.integers(-(2**63), 2**63 - 1),
            "ratio": st.none() | st.floats(allow_nan=False, allow_infinity=False),
            "open": st.booleans(),
            "state": states,
            "states": st.dictionaries(st.text(), states, max_size=3),
            "children": children,
        }
    )


TREES = st.recursive(trees(st.just([])), lambda inner: trees(st.lists(inner, max_size=3)), max_leaves=5)


@given(TREES)
def test_what_fastavro_writes_is_read_back(tree):
    assert AvroSchema(TREE).decode(avro(TREE, tree)) == tree


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        (logical("long", "timestamp-millis"), MOMENT, "2026-12-01T09:30:00.250000Z"),
        (logical("long", "timestamp-micros"), MOMENT, "2026-12-01T09:30:00.250000Z"),
        (logical("long", "timestamp-nanos"), -(10**9), "1969-12-31T23:59:59Z"),
        (logical("long", "timestamp-micros"), 2**63 - 1, 2**63 - 1),
        (logical("long", "local-timestamp-millis"), MOMENT.replace(tzinfo=None), "2026-12-01T09:30:00.250000"),
        (logical("int", "date"), date(2026, 12, 1), "2026-12-01"),
        ({"type": "int", "connect.name": "io.debezium.time.Date"}, 365, "1971-01-01"),
        (logical("int", "time-millis"), time(9, 30), "09:30:00"),
        (logical("bytes", "decimal", precision=9, scale=2), Decimal("-19.99"), -19.99),
        (logical("bytes", "decimal", precision=30), Decimal(10**25 + 1), 10**25 + 1),
        (logical("bytes", "decimal", precision=30, scale=20), Decimal("1." + "1" * 20), "1." + "1" * 20),
        (logical("fixed", "decimal", name="Sum", size=8, precision=9, scale=2), Decimal("200.00"), 200),
        (logical("string", "uuid"), ID, str(ID)),
        (logical("fixed", "uuid", name="Id", size=16), ID.bytes, str(ID)),
        (logical("long", "furlongs"), 3, 3),
        ("bytes", b"\xff\0", "/wA="),
        ("float", 19.99, 19.99),
        ("float", 16_777_215, 16_777_215),
        ("float", 3.4028235e38, 3.4028235e38),
        ("float", float("inf"), None),
        ("double", 0.1 + 0.2, 0.1 + 0.2),
        ("double", float("nan"), None),
    ],
)
def test_logical_types_and_bytes_become_plain_json(schema, value, expected):
    assert AvroSchema(schema).decode(avro(schema, value)) == expected


def test_a_name_with_a_dot_is_not_looked_for_in_the_enclosing_namespace():
    schema = record("desk.Ticket", a=record("x.Id", n="long"), b=record("desk.x.Id", n="boolean"), c="x.Id")
    assert AvroSchema(schema).decode(bytes([2, 1, 4])) == {"a": {"n": 1}, "b": {"n": True}, "c": {"n": 2}}


def test_blocks_that_give_their_size_are_read():
    assert AvroSchema({"type": "array", "items": "int"}).decode(bytes([3, 4, 2, 4, 2, 6, 0])) == [1, 2, 3]


def doubling(times):
    schema = record("R0")
    for level in range(times):
        schema = record(f"R{level + 1}", a=schema, b=f"R{level}")
    return schema


@pytest.mark.parametrize(
    ("schema", "payload", "cause"),
    [
        ({"type": "array", "items": "null"}, avro("long", 2**40) + b"\0", "4 MiB"),
        ({"type": "array", "items": record("R", **{"n" * 10_000: "null"})}, avro("long", 1000) + b"\0", "4 MiB"),
        (doubling(50), b"", "4 MiB"),
        (CHAIN, b"\2" * 300_000 + b"\0", "64 levels"),
        (record("Endless", again="Endless"), b"", "64 levels"),
        (logical("bytes", "decimal", scale=2), avro("bytes", b"\1" * 100_000), "more digits"),
        ("string", avro("long", 2**60), "cut short"),
        ("string", avro("long", -1), "wrong length"),
        ("string", avro("bytes", b"\xff"), "not UTF-8"),
        ("long", b"\xff" * 100, "64 bits"),
        ("long", b"\2\2", "left over"),
        ("boolean", b"\2", "neither true nor false"),
        (["null", "int"], avro("long", -1), "no member -1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_corrupt_and_exploding_payloads_are_refused_with_the_cause(schema, payload, cause):
    with pytest.raises(RecordError, match=cause):
        AvroSchema(schema).decode(payload)


@settings(max_examples=150)
@given(TREES, st.integers(0, 60), st.integers(0, 3), st.binary(max_size=6))
def test_a_damaged_payload_is_json_or_a_rejection(tree, at, cut, added):
    payload = avro(TREE, tree)
    with suppress(RecordError):
        json.dumps(AvroSchema(TREE).decode(payload[:at] + added + payload[at + cut :]), allow_nan=False)


WORDS = st.sampled_from(
    ["record", "enum", "fixed", "array", "map", "bytes", "long", "null", "decimal", "uuid", "date", "R", -1, 16, None]
)
KEYS = st.sampled_from(["name", "namespace", "fields", "symbols", "size", "items", "values", "logicalType", "scale"])
SCHEMAS = st.recursive(
    WORDS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.builds(lambda type, more: {"type": type, "name": "R"} | more, inner, st.dictionaries(KEYS, inner))
    ),
    max_leaves=8,
)


@settings(max_examples=300)
@given(SCHEMAS, st.binary(max_size=20))
def test_a_damaged_schema_gives_json_or_a_rejection(schema, payload):
    with suppress(RecordError):
        json.dumps(AvroSchema(schema).decode(payload), allow_nan=False)
