"""A mapping that loses a write, its arguments or a hand-off would fake agreement."""

import json

import pytest

from consumers.batches import Batch
from consumers.mapping.mapper import Mapper
from consumers.mapping.rows import Row
from consumers.settings import Input
from shadow.records import Action

CALL = {"type": "tool_use", "name": "refund", "input": {"amount": 5000}}
DEFINITION = {"name": "refund", "parameters": {"type": "object", "properties": {}}}


def read(kind, event, *inputs):
    """The records and the causes, which must be the same for JSON and for a table's row."""
    mapper = Mapper({kind: [Input(fields={"task_id": "id"} | fields) for fields in inputs]})
    cells = {key: each if isinstance(each, str) else json.dumps(each) for key, each in event.items()}
    results = []
    for each in (event | {"id": "1"}, Row(cells | {"id": "1"})):
        mapper.read(kind, each, "here", batch := Batch())
        results.append(([record for record, _ in batch.records], [each.cause for each in batch.rejections]))
    assert results[0] == results[1]
    return results[0]


@pytest.mark.parametrize("kind", ["decisions", "outcomes"])
@pytest.mark.parametrize(
    ("event", "text", "advice"),
    [
        ({"tool_calls": [CALL]}, "reply", "actions: tool_calls"),
        ({"actions": [{"type": "refund", "amount": 5}]}, "reply", "actions: actions"),
        ({"actions": "refund 5000"}, "reply", "actions: actions"),
        ({"steps": [CALL]}, "reply", "actions: steps"),
        ({"m": {"content": "Hi", "tool_calls": [CALL]}}, "m.content", "actions: m.tool_calls"),
        ({"m": [{"content": "Hi", "tool_calls": [CALL]}]}, "m[0].content", "actions: m[0].tool_calls"),
        ({"parts": [{"type": "text", "text": "Hi"}, CALL]}, "parts[0].text", "actions: parts"),
        ({"behaviour": "to_a_person"}, "reply", "behaviour: behaviour"),
        ({"hand_off": True}, "reply", "behaviour: hand_off"),
    ],
)
def test_writes_and_hand_offs_are_dropped_only_on_purpose(kind, event, text, advice):
    event = {"reply": "Hi"} | event
    records, [cause] = read(kind, event, {"text": text})
    assert not records
    assert f"add `{advice}`" in cause
    assert read(kind, event, {"text": text, advice.split(":")[0]: "`null`"})[1] == []


def test_keys_that_hold_no_write_or_hand_off_pass():
    event = {"reply": "Hi", "actions": [], "hand_off": False, "tool": "zendesk", "calls": 2, "tools": [DEFINITION]}
    assert read("outcomes", event | {"fields": [{"name": "plan", "value": "pro"}]}, {"text": "reply"})[1] == []


def test_one_input_may_take_an_outcomes_text_and_another_its_calls():
    records, _ = read("outcomes", {"reply": "Hi", "calls": [CALL]}, {"text": "reply"}, {"actions": "calls"})
    assert [(each.text, each.actions) for each in records] == [("Hi", None), (None, [Action("refund", CALL["input"])])]


@pytest.mark.parametrize("arguments", ["arguments", "{amount: amount}"])
def test_a_projection_that_misses_the_arguments_is_rejected_unless_there_are_none(arguments):
    fields = {"actions": f"calls[].{{tool: name, arguments: {arguments}}}"}
    bare = {"id": "c1", "name": "refund"}
    _, [cause] = read("outcomes", {"calls": [bare, bare | {"args": {"amount": 5000}}]}, fields)
    assert "finds no arguments" in cause
    assert read("outcomes", {"calls": [bare, bare | {"args": {}}]}, fields)[1] == []


@pytest.mark.parametrize(("path", "is_blank"), [("reply", False), ("rpely", True)])
def test_a_decision_that_states_no_reply_and_no_calls_is_no_fault_in_the_mapping(path, is_blank):
    mapper = Mapper({"decisions": [Input(fields={"task_id": "id", "text": path, "actions": "calls"})]})
    mapper.read("decisions", {"id": 1, "reply": None, "calls": []}, "here", batch := Batch())
    assert mapper.is_blank(batch.records[0][0]) == is_blank
