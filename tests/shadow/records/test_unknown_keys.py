"""A key that is passed over can let an action through, lose a veto or fake agreement."""

import json

import pytest

from consumers.batches import Batch
from consumers.mapping.mapper import Mapper
from consumers.mapping.rows import Row
from consumers.settings import Input
from shadow.records import Action, Review

CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"amount": 5000}'}}
REFUND = {"tool": "refund", "arguments": {"amount": 5}}


def read(kind, event, **settings):
    """What a topic makes of it, which must be what a file or a request does."""
    mapper, on_topic, in_file = Mapper({kind: [Input(topic="t", **settings)]}), Batch(), Batch()
    raw = event if isinstance(event, bytes) else json.dumps(event).encode()
    mapper.read_topic("t", raw, "here", on_topic, None)
    mapper.read(kind, raw, "here", in_file)
    assert on_topic.records == in_file.records
    assert [each.cause for each in on_topic.rejections] == [each.cause for each in in_file.rejections]
    return [record for record, _ in on_topic.records], on_topic.rejections


@pytest.mark.parametrize("settings", [{}, {"where": "!hidden"}], ids=["plain", "filtered"])
@pytest.mark.parametrize(
    ("kind", "event", "cause"),
    [
        ("decisions", {"tool_calls": [CALL]}, '"tool_calls"; did you mean "actions"?'),
        ("decisions", {"text": "Hi", "actions": [], "toolCalls": [CALL]}, '"toolCalls"; did you mean "actions"?'),
        ("decisions", {"text": "Hi", "_steps": [REFUND]}, '"_steps"; did you mean "actions"?'),
        ("decisions", {"content": "Hi"}, '"content"; did you mean "text"?'),
        ("decisions", {"text": "Hi", "behavour": "hand_off"}, '"behavour"; did you mean "behaviour"?'),
        ("decisions", {"text": "Hi", "behaviour": "act", "behavior": "hand_off"}, "behaviour and behavior differ"),
        ("decisions", {"text": "Hi", "refund": 5000}, 'unknown key "refund"'),
        ("decisions", {"cost": 1}, "no behaviour, text or actions"),
        ("decisions", {"actions": [{"tool": "refund", "args": {}}]}, '0: unknown key "args"; did you mean "arguments"'),
        ("decisions", {"actions": [{"tool": "refund", "amount": 5}]}, 'actions.0: unknown key "amount"'),
        ("outcomes", {"actions": [{"tool": "refund", "params": {}}]}, '"params"; did you mean "arguments"?'),
        ("outcomes", {"text": "Hi", "action": REFUND}, '"action"; did you mean "actions"?'),
        ("outcomes", {"text": "Hi", "tool": "refund", "args": {"n": 5}}, '"tool"; did you mean "actions"?'),
        ("outcomes", {"actions": [{"tool": "call_back", "at": "9:00"}]}, 'actions.0: unknown key "at"'),
        ("outcomes", {"text": "Hi", "done": [REFUND]}, '"done"; did you mean "actions"?'),
        ("outcomes", {"text": "Hi", "stauts": "discarded"}, '"stauts"; did you mean "status"?'),
        ("outcomes", {"actions": [], "body": "No."}, '"body"; did you mean "text"?'),
        ("reviews", {"correct": True, "vetoe": "wrong_target"}, '"vetoe"; did you mean "veto"?'),
        ("reviews", {"Correct": False}, '"Correct"; did you mean "correct"?'),
        ("receipts", {"status": "done", "verfied": False}, '"verfied"; did you mean "verified"?'),
        ("receipts", {"status": "done", "grant_id": "g"}, '"grant_id"; did you mean "grant"?'),
        ("receipts", {"status": "done", "ok": False}, 'unknown key "ok"'),
        ("tasks", {"id": "t1", "cohrot": "vip"}, '"cohrot"; did you mean "cohort"?'),
    ],
)
def test_a_key_that_could_change_what_a_record_says_is_named(kind, event, cause, settings):
    records, [rejection] = read(kind, event if kind == "tasks" else {"task_id": "t1"} | event, **settings)
    assert records == []
    assert cause in rejection.cause
    assert rejection.task_id == "t1"


@pytest.mark.parametrize(
    ("kind", "event", "settings"),
    [
        ("decisions", {"text": "Hi", "trace_id": "a", "metadata": {"a": 1}, "tool_calls": None}, {}),
        ("decisions", {"text": "Hi", "event type": "draft"}, {"where": "\"event type\" == 'draft'"}),
        ("decisions", {"body": "Hi", "colour": "red"}, {"fields": {"task_id": "task_id", "text": "body"}}),
        ("outcomes", {"text": "Hi", "channel": "mail", "reactions": 2, "message": "Where?", "thread_id": 1}, {}),
        ("outcomes", {"text": "Hi", "tool": "zendesk", "action": "created", "hand_off": False}, {}),
        ("decisions", {"actions": [REFUND | {"result": "ok", "at": "2026-12-01"}]}, {}),
        ("receipts", {"status": "done", "sender": "greenroom"}, {}),
    ],
)
def test_remarks_and_keys_that_the_contract_accounts_for_pass(kind, event, settings):
    records, rejections = read(kind, {"task_id": "t1"} | event, **settings)
    assert (len(records), rejections) == (1, [])


def test_a_table_may_have_columns_of_its_own_but_no_misspelt_one():
    batch = Batch()
    for cells in ({"Checked by": "Ann"}, {"behavour": "hand_off"}):
        Mapper({}).read("decisions", Row({"task_id": "t1", "text": "Hi"} | cells), "f", batch)
    assert len(batch.records) == 1
    assert [each.cause for each in batch.rejections] == ['unknown key "behavour"; did you mean "behaviour"?']


@pytest.mark.parametrize(
    "members",
    [
        b'"actions": [{"tool": "refund"}], "actions": []',
        b'"actions": [{"tool": "refund"}], "\\u0061ctions": []',
        b'"actions": [{"tool": "refund", "arguments": {"amount": 5000, "amount": 5}}]',
        b'"actions": [{"tool": "refund", "arguments": "{\\"amount\\": 5000, \\"amount\\": 5}"}]',
    ],
)
def test_a_key_that_is_given_twice_rejects_its_record_which_still_says_whose_it_is(members):
    records, [rejection] = read("outcomes", b'{"task_id": "t1", "thread": 7, %s}' % members)
    assert (records, rejection.task_id, rejection.thread) == ([], "t1", "7")
    assert "is given twice" in rejection.cause


@pytest.mark.parametrize("fault", [b'"colour": "red"', b'"at": "yesterday"', b'"veto": null'])
def test_a_veto_stands_whatever_is_wrong_with_the_rest_of_its_review(fault):
    review = b'{"task_id": "t1", "version": "v2", "correct": true, "veto": "wrong_target", %s}' % fault
    records, rejections = read("reviews", review)
    assert (records, len(rejections)) == ([Review("t1", "v2", veto="wrong_target")], 1)


def test_mapped_calls_keep_their_arguments_under_any_usual_name_and_no_other():
    fields = {"task_id": "id", "actions": "calls"}
    calls = [CALL, {"tool": "a", "args": {"n": 1}}, {"type": "tool_use", "name": "b", "input": {"n": 2}}]
    [decision], _ = read("decisions", {"id": 1, "calls": calls}, fields=fields)
    assert decision.actions == [Action("refund", {"amount": 5000}), Action("a", {"n": 1}), Action("b", {"n": 2})]
    for call, cause in [({"with": {}}, 'unknown key "with"'), ({"args": {}, "input": {}}, "its arguments twice")]:
        _, [rejection] = read("decisions", {"id": 1, "calls": [{"name": "a"} | call]}, fields=fields)
        assert cause in rejection.cause


def test_a_mapped_decision_to_act_whose_draft_is_not_found_is_a_fault_in_the_mapping():
    fields = {"task_id": "id", "behaviour": "verdict", "text": "drfat"}
    _, [rejection] = read("decisions", {"id": 1, "verdict": "act", "draft": "Hi"}, fields=fields)
    assert rejection.cause.endswith("(nothing at drfat)")
    assert read("decisions", {"id": 1, "verdict": "hand_off"}, fields=fields)[1] == []


@pytest.mark.parametrize(
    ("kind", "key", "field", "value"),
    [
        ("decisions", "behavior", "behaviour", "hand_off"),
        ("decisions", "tool_calls", "actions", [CALL]),
        ("decisions", "behavour", "behaviour", "hand_off"),
        ("decisions", "toolCalls", "actions", [{"function": {"name": "refund", "arguments": "{}"}}]),
        ("reviews", "veto", "veto", "wrong_target"),
    ],
)
def test_a_mapping_drops_no_hand_off_call_or_veto_by_oversight(kind, key, field, value):
    event, fields = (
        {"id": 1, "body": "Hi", key: value},
        {"task_id": "id", "text" if field != "veto" else "note": "body"},
    )
    _, [rejection] = read(kind, event, fields=fields)
    assert f"add `{field}: {key}`" in rejection.cause
    assert read(kind, event, fields=fields | {field: "`null`"})[1] == []
    assert read(kind, event | {key: "act"}, fields=fields)[1] == []


def test_values_translate_the_other_spelling_of_behaviour_too():
    [decision], _ = read("decisions", {"task_id": 1, "behavior": "human"}, values={"behaviour": {"human": "hand_off"}})
    assert decision.behaviour == "hand_off"
