import json
import math
from dataclasses import fields

import pytest
from pydantic import TypeAdapter

from shadow.errors import RecordError
from shadow.records import KINDS, RECORD_TYPES, Decision
from shadow.records.parsing import Decoder, parse_json, parse_value

IDS = ["a", " a", "a\n", "a\nb", "a\u00a0", "", "a" * 256, "a" * 257]
VALUES = [
    *IDS,
    *[
        None,
        True,
        0,
        -1,
        5.0,
        -0.5,
        10**30,
        math.inf,
        "Edited",
        "edited",
        "act",
        "done",
        "pt_BR",
        "2026-12-01T09:30:00+01:00",
    ],
    *[[], {}, [1.0, 10**30], [{"tool": "t", "arguments": '{"a": 1}'}], [{"tool": "t", "arguments": None}]],
    *[[{"tool": id, "arguments": {"a": [1]}}] for id in IDS],
    *[{id: True} for id in IDS],
]


@pytest.mark.parametrize("kind", KINDS)
def test_whatever_is_decoded_is_what_validation_gives(kind):
    decoder, decoded = Decoder(RECORD_TYPES[kind]), 0
    validator = TypeAdapter(RECORD_TYPES[kind])
    for field in fields(RECORD_TYPES[kind]):
        for value in VALUES:
            event = {"id": 1, "task_id": 1, "thread": 1, "name": "n", "text": "t", "actions": [], field.name: value}
            if record := decoder.decode(event):
                decoded += 1
                assert repr(record) == repr(validator.validate_python(event))
    assert decoded


def test_a_decision_with_actions_and_a_cost_takes_the_quick_way():
    raw = b'{"task_id": 7, "actions": [{"tool": "refund", "arguments": {"amount": 5}}], "cost": 0.01}'
    assert Decoder(Decision).decode(json.loads(raw)) == parse_value("decisions", json.loads(raw))


def test_bytes_that_are_not_utf8_are_refused_in_an_unknown_field_too():
    with pytest.raises(RecordError, match="not UTF-8"):
        parse_json("tasks", b'{"id": 1, "other": "\xff"}')
