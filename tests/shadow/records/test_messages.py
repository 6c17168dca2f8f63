import json

import pytest

from consumers.batches import Batch
from consumers.mapping.mapper import Mapper
from consumers.mapping.rows import Row
from consumers.settings import Input
from shadow.errors import RecordError
from shadow.records import Action, Decision
from shadow.records.parsing import parse_value

SAID, ARGUMENTS = "Your refund is on its way.", {"amount": 5}
TEXT = {"type": "text", "text": SAID}
TOOL_USE = {"type": "tool_use", "id": "c", "name": "refund", "input": ARGUMENTS}
FUNCTION = {"name": "refund", "arguments": json.dumps(ARGUMENTS)}
CHAT = {"role": "assistant", "content": SAID, "tool_calls": [{"id": "c", "type": "function", "function": FUNCTION}]}
LANGCHAIN = {
    "content": [TEXT, TOOL_USE],
    "additional_kwargs": {"tool_calls": CHAT["tool_calls"]},
    "tool_calls": [{"name": "refund", "args": ARGUMENTS, "id": "c", "type": "tool_call"}],
}
GEMINI = [{"text": "Hm.", "thought": True}, {"text": SAID}, {"functionCall": {"name": "refund", "args": ARGUMENTS}}]
BEDROCK = [{"text": SAID}, {"toolUse": {"toolUseId": "c", "name": "refund", "input": ARGUMENTS}}]
SHAPES = {
    "chat message": CHAT,
    "chat completion": {"choices": [{"message": CHAT}, {"message": CHAT | {"content": "Another."}}]},
    "function call": {"role": "assistant", "content": [TEXT], "function_call": FUNCTION},
    "response": {
        "output": [
            {"type": "reasoning", "summary": []},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": SAID}]},
            {"type": "function_call", "call_id": "c", "status": "completed"} | FUNCTION,
        ]
    },
    "anthropic": {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, TEXT, TOOL_USE]},
    "parts": [TEXT, TOOL_USE],
    "gemini": {"candidates": [{"content": {"role": "model", "parts": GEMINI}, "finishReason": "STOP"}]},
    "bedrock": {"output": {"message": {"role": "assistant", "content": BEDROCK}}},
    "langchain": {"type": "ai"} | LANGCHAIN,
    "langchain dict": {"type": "ai", "data": LANGCHAIN},
    "langchain dump": {"lc": 1, "id": ["langchain", "schema", "messages", "AIMessage"], "kwargs": LANGCHAIN},
}


def read(output, path="output", kind="decisions", **fields):
    """The record or the cause, which must be the same for JSON, JSON in a string, and JSON in a cell."""
    mapper, batch = Mapper({kind: [Input(fields={"task_id": "id", "text": path} | fields)]}), Batch()
    text = output if isinstance(output, str) else json.dumps(output)
    for event in ({"id": "t1", "output": output}, {"id": "t1", "output": text}, Row({"id": "t1", "output": text})):
        mapper.read(kind, event, "here", batch)
    first, *others = [record for record, _ in batch.records] or [each.cause for each in batch.rejections]
    assert others == [first, first]
    return first


@pytest.mark.parametrize("shape", SHAPES)
def test_a_message_gives_its_text_and_each_call_once_though_only_the_text_is_mapped(shape):
    expected = Decision("t1", text=SAID, actions=[Action("refund", {"amount": 5})])
    assert read(SHAPES[shape]) == read(SHAPES[shape], actions="output") == expected


def test_a_call_that_is_made_twice_counts_twice():
    assert len(read([TEXT, TOOL_USE, TOOL_USE], actions="output").actions) == 2


def test_a_path_leads_into_json_that_a_string_holds():
    assert read({"answer": {"lines": [SAID]}}, "output.answer.lines[0]").text == SAID


def test_a_message_without_calls_did_nothing_only_where_it_is_mapped_to_actions():
    assert read([TEXT], kind="outcomes").actions is None
    assert read([TEXT], kind="outcomes", actions="output").actions == []
    assert read(SAID, kind="outcomes", actions="output").actions == []


def test_parts_are_paragraphs_unless_they_cut_a_sentence():
    parts = [{"type": "text", "text": each} for each in ("It takes ", "4 days", ".", "Regards")]
    assert read(parts).text == "It takes 4 days.\nRegards"


def test_a_refusal_is_no_reply_to_send():
    assert read({"role": "assistant", "content": None, "refusal": "No."}).behaviour == "refuse"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ([TEXT, {"type": "image_url", "image_url": {"url": "a.png"}}], 'cannot be compared: "image_url"'),
        ([{"type": "image", "source": {}}], 'cannot be compared: "image"'),
        ([{"text": SAID}, {"inlineData": {"data": ""}}], 'cannot be compared: "inlineData"'),
        ([TEXT, {"type": "mcp_call", "name": "refund", "arguments": "{}"}], 'cannot be compared: "mcp_call"'),
        ([{"role": "user", "content": "Refund me."}, CHAT], 'the role "user"'),
        ({"type": "ai", "content": SAID, "invalid_tool_calls": [{"name": "refund"}]}, "invalid_tool_calls"),
    ],
)
def test_a_part_that_is_not_understood_is_never_left_out(output, cause):
    assert cause in read(output)


@pytest.mark.parametrize("reply", ['{"order": 5, "content": "lamp"}', '[{"name": "Lamp"}]', "[1] See below.", "{}"])
def test_other_json_in_a_reply_is_the_reply(reply):
    assert read(reply).text == reply


@pytest.mark.parametrize(
    "reply",
    [
        {"refund": 5000, "message": {"role": "assistant", "content": SAID}},
        {"status": "denied", "messages": [TEXT]},
        {"type": "message", "content": SAID, "to": "ann"},
        {"type": "refund", "content": [{"text": SAID}]},
        {"messages": [TEXT | {"quick_replies": ["Yes"]}]},
        {"choices": [{"text": "Yes"}, {"text": "No"}]},
        [{"text": SAID, "buttons": ["Pay"]}, {"text": "Bye"}],
        {"type": "user", "content": "x"},
    ],
)
def test_json_that_says_more_than_a_message_stays_whole_in_a_string_and_is_rejected_as_an_object(reply):
    assert read(json.dumps(reply)).text == json.dumps(reply)
    with pytest.raises(RecordError):
        parse_value("decisions", {"task_id": 1, "text": reply})


def test_what_a_provider_puts_around_a_reply_is_left_out():
    message = {"role": "assistant", "content": SAID, "refusal": None, "annotations": []}
    assert read({"id": "c", "model": "m", "usage": {"total_tokens": 9}, "message": message, "done": True}).text == SAID
    assert read({"object": "response", "temperature": 1, "output": [message | {"status": "completed"}]}).text == SAID
