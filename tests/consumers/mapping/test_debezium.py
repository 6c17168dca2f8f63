import base64
import json

import pytest

from consumers.batches import Batch
from consumers.kafka.avro import AvroSchema
from consumers.mapping.mapper import Mapper
from consumers.settings import Input
from tests.servers.schema_registry import avro, record

WORD = "__debezium_unavailable_value"
SCALED = "io.debezium.data.VariableScaleDecimal"


def change(op="u", snapshot="false", **row):
    return {"op": op, "source": {"snapshot": snapshot}, "before": None, "after": {"id": 1} | row}


def read(kind, event, **fields):
    batch = Batch()
    Mapper({kind: [Input(topic="t", fields=fields)]}).read_topic("t", json.dumps(event).encode(), "t", batch, None)
    return [record for record, _ in batch.records], batch.rejections


def digits(number):
    return base64.b64encode(number.to_bytes(3, signed=True)).decode()


@pytest.mark.parametrize(
    "placeholder",
    [
        WORD,
        [WORD],
        {WORD: WORD},
        base64.b64encode(WORD.encode()).decode(),
        WORD.encode().hex(),
        list(WORD.encode()),
        ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],
    ],
)
def test_the_placeholder_of_a_value_that_was_left_out_is_never_stored(placeholder):
    event = change(reply="Here.", long=placeholder)
    records, [rejection] = read("outcomes", event, task_id="after.id", text="after.long")
    assert (records, rejection.task_id) == ([], "1")
    assert "REPLICA IDENTITY" in rejection.cause
    assert read("outcomes", event, task_id="after.id", text="after.reply")[1] == []


@pytest.mark.parametrize(
    ("event", "id"),
    [
        (change("r", "true"), "after.id"),
        (change("c", "last"), "after.id"),
        ({"schema": None, "payload": change("r", "incremental")}, "payload.after.id"),
        ({"id": 1, "__op": "r"}, "id"),
    ],
)
def test_a_row_of_a_snapshot_is_no_new_task_but_is_history_in_a_file_and_may_be_an_outcome(event, id):
    assert read("tasks", event, id=id) == ([], [])
    mapper, batch = Mapper({"tasks": [Input(fields={"id": id})]}), Batch()
    mapper.read("tasks", event, "request[0]", batch)
    assert not batch
    mapper.read("tasks", event, "tasks.jsonl", batch, line=1)
    assert len(batch.records) == 1
    assert len(read("outcomes", event, task_id=id, status="'excluded'")[0]) == 1


def test_an_event_of_another_system_is_not_taken_for_debeziums():
    event = {"id": 1, "op": "r", "rating": {"scale": 5, "value": "high"}}
    [task], _ = read("tasks", event, id="id", input="rating")
    assert task.input == event["rating"]


@pytest.mark.parametrize(("unscaled", "scale", "number"), [(1999, 2, 19.99), (-50, 1, -5), (5, -3, 5000)])
def test_a_decimal_is_a_number_in_json_and_in_avro(unscaled, scale, number):
    [task], _ = read("tasks", change(total={"scale": scale, "value": digits(unscaled)}), id="after.id", input="after")
    assert task.input["total"] == number
    schema = record("Row", first=record(SCALED, scale="int", value="bytes"), second=["null", SCALED])
    value = {"scale": scale, "value": unscaled.to_bytes(3, signed=True)}
    payload = avro(schema, {"first": value, "second": value})
    assert AvroSchema(schema).decode(payload) == {"first": number, "second": number}


def test_the_schema_beside_a_payload_says_which_values_are_decimals_and_dates():
    fields = [
        {"field": "fixed", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        {"field": "free", "type": "array", "items": {"name": SCALED}},
        {"field": "day", "name": "io.debezium.time.Date"},
        {"field": "none", "name": "io.debezium.time.Date"},
    ]
    row = {"id": 1, "fixed": digits(1999), "free": [{"scale": 1, "value": digits(5)}], "day": 365, "none": None}
    [task], _ = read("tasks", {"schema": {"fields": fields}, "payload": row}, id="payload.id", input="payload")
    assert task.input == {"id": 1, "fixed": 19.99, "free": [0.5], "day": "1971-01-01", "none": None}
