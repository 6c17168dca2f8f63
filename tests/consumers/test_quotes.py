import json
import re

import pytest

from consumers.batches import Batch
from consumers.mapping.mapper import Mapper
from consumers.mapping.rows import Row
from consumers.quotes import MOST_SEARCHED, quote
from shadow.redaction import PrivacySettings

PRIVACY = PrivacySettings(patterns=[r"KD \d{6}"])
#: Each with the pieces of it that must not be seen.
PRIVATE = {
    "4111 1111 1111 1111": "4111|1111",
    "4111\xa01111\xa01111\xa01111": "4111|1111",
    "DE89 3704 0044 0532 0130 00": "de89|3704|0044|0532",
    "Mia+Lena.Berger@example.com": "lena|berger",
    "+49 30 9018 2024": "9018|2024",
    "KD 731904": "7319",
}
FIELDS = [("tasks", "at"), ("tasks", "language"), ("decisions", "behaviour"), ("decisions", "cost")]
FIELDS += [("outcomes", "status"), ("reviews", "veto"), ("reviews", "correct"), ("decisions", "actions")]


def shown(kind, event, privacy=PRIVACY):
    Mapper({}).read(kind, event, "here", batch := Batch())
    [rejection] = batch.rejections
    return quote(rejection.cause, rejection.payload, privacy)


@pytest.mark.parametrize(("private", "pieces"), PRIVATE.items())
@pytest.mark.parametrize("form", [dict, Row], ids=["json", "row"])
def test_nothing_is_left_of_a_private_value_wherever_the_cause_cuts_it(form, private, pieces):
    for kind, field in FIELDS:
        for lead in ("", "line\n", *("x" * length + " " for length in range(15, 64, 4))):
            event = form({"id" if kind == "tasks" else "task_id": "t1", field: f"{lead}{private} !"})
            cause, record = shown(kind, event)
            assert not re.search(pieces, cause + record, re.IGNORECASE), cause
            assert field in cause
            assert field in record


@pytest.mark.parametrize(
    "payload",
    [
        rb'{"id": "t1", "input": "card:\n4111\u00a01111\u00a01111\u00a01111',
        json.dumps({"input": json.dumps({"card": "\n4111111111111111"})}).encode(),
        b'{"input": [4111111111111111, 4111111111111111.0], "4111111111111111": 1}',
        b"\x00\x00\x00\x00\x01\x02t1D4111111111111111",
        json.dumps({"id": "t1", "input": "a " * MOST_SEARCHED, "at": "x" * 25 + " 4111111111111111"}).encode(),
    ],
    ids=["broken json", "json in a text", "numbers and keys", "avro", "too large to search"],
)
def test_a_card_is_not_shown_however_the_record_holds_it(payload):
    assert "1111" not in "".join(shown("tasks", payload))


def test_the_bad_value_and_the_words_of_the_cause_stay():
    cause, record = shown("outcomes", {"task_id": "t1", "status": "solved", "by": "status@example.com"})

    assert cause.startswith("status ")
    assert "solved" in cause
    assert record == '{"task_id": "t1", "status": "solved", "by": "[mail1]"}'


def test_a_contract_that_turns_redaction_off_gets_the_value():
    cause, record = shown("tasks", {"id": "t1", "at": "4111 1111 1111 1111"}, PrivacySettings(redact=False))

    assert all("4111 1111 1111 1111" in each for each in (cause, record))
