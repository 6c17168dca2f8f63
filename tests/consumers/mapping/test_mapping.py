import json

import pytest
from pydantic import TypeAdapter

from comparators.settings import OutcomeSettings
from consumers.batches import Batch
from consumers.mapping.mapper import Mapper
from consumers.mapping.rows import Row
from consumers.settings import Inputs
from shadow import limits
from shadow.records import Outcome, Task

HELP_DESK = {
    "tasks": {"topic": "desk", "where": "role == 'customer'", "fields": {"id": "message.id"}},
    "outcomes": {"topic": "desk", "where": "role == 'staff'", "fields": {"thread": "ticket", "text": "body"}},
}


def mapper(inputs):
    return Mapper(TypeAdapter(Inputs).validate_python(inputs))


def read(kind, settings, *events):
    batch, reader = Batch(), mapper({kind: settings})
    for event in events:
        reader.read(kind, event, "request[0]", batch)
    return [record for record, _ in batch.records], batch.rejections


def read_topic(inputs, *events):
    batch, reader = Batch(), mapper(inputs)
    for event in events:
        raw = event if isinstance(event, bytes) else json.dumps(event).encode()
        reader.read_topic("desk", raw, "desk[0]@1", batch, 5.0)
    return batch


@pytest.mark.parametrize("event", [b'{"id": 7}', {"id": 7}, Row({"id": "7"})])
@pytest.mark.parametrize("settings", [{}, {"where": "id"}])
def test_without_fields_a_record_is_read_as_it_is(settings, event):
    assert read("tasks", settings, event) == ([Task("7")], [])


def test_beside_fields_a_vendors_own_status_is_not_read():
    event = {"ticket": 1, "body": "hi", "status": "solved"}
    records, _ = read("outcomes", {"fields": {"task_id": "ticket", "text": "body"}}, event)
    assert records == [Outcome(task_id="1", text="hi")]


def test_where_tells_the_kinds_on_one_topic_apart_and_rejects_nothing_that_it_skips():
    batch = read_topic(
        HELP_DESK,
        {"role": "customer", "message": {"id": 1}},
        {"role": "staff", "ticket": 9, "body": "hi"},
        {"role": "robot"},
    )
    assert batch == Batch([(Task("1"), 5.0), (Outcome(thread="9", text="hi"), 5.0)])
    assert mapper(HELP_DESK).topics == {"desk"}


def test_a_message_that_is_not_json_is_one_dead_letter():
    [rejection] = read_topic(HELP_DESK, b"{oops").rejections
    assert (rejection.place, rejection.topic, rejection.payload) == ("desk[0]@1", "desk", b"{oops")


def test_a_kind_that_wanted_a_message_rejects_it_though_another_kind_took_it():
    batch = read_topic({"tasks": {"topic": "desk"}, "decisions": {"topic": "desk"}}, {"id": 1})
    assert batch.records == [(Task("1"), 5.0)]
    assert [rejection.kind for rejection in batch.rejections] == ["decisions"]


def test_an_event_is_rejected_only_when_none_of_its_kinds_inputs_maps_it():
    inputs = [{"fields": {"id": "a"}}, {"fields": {"id": "b"}}]
    records, [rejection] = read("tasks", inputs, {"b": 1}, {"a": 2, "b": 3}, {"a": 4, "b": 4}, {"c": 5})
    assert [task.id for task in records] == ["1", "2", "3", "4"]
    assert rejection.cause == "id is missing (nothing at a); id is missing (nothing at b)"


def test_a_list_of_paths_is_joined_and_only_a_cohort_may_lack_a_part():
    settings = {
        "fields": {"id": ["shop", "n"], "cohort": ["plan", "topic"]},
        "values": {"cohort": {2: "big"}},
    }
    records, rejections = read(
        "tasks",
        settings,
        {"shop": "a", "n": 1, "plan": "small", "topic": "refund"},
        {"shop": "a", "n": 2, "plan": 2},
        {"shop": "a", "n": 3},
        {"n": 4},
    )
    assert [(task.id, task.cohort) for task in records] == [
        ("a/1", "small/refund"),
        ("a/2", "big/default"),
        ("a/3", "default"),
    ]
    assert len(rejections) == 1


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [(True, "unchanged"), ("TRUE", "unchanged"), (1, "edited"), ("1.0", "edited"), ("excluded", "excluded")],
)
def test_values_match_their_json_and_csv_spellings(theirs, ours):
    settings = {"values": {"status": {"true": "unchanged", 1: "edited"}}}
    assert read("outcomes", settings, {"task_id": 1, "status": theirs})[0][0].status == ours


@pytest.mark.parametrize(
    ("where", "cells", "wanted"),
    [
        ("public", {"public": "false"}, False),
        ("public == `true`", {"public": "TRUE"}, True),
        ("public == 'true'", {"public": "true"}, True),
        ("total > `100`", {"total": "150.5"}, True),
        ("code == '200'", {"code": "200"}, True),
    ],
)
def test_where_reads_a_cell_as_the_kind_of_value_that_it_is_compared_with(where, cells, wanted):
    records, rejections = read("tasks", {"where": where}, Row({"id": "1", **cells}))
    assert (bool(records), rejections) == (wanted, [])


def test_a_condition_that_cannot_be_evaluated_rejects():
    _, [rejection] = read("tasks", {"where": "contains(tags, 'x')"}, {"id": 1})
    assert "cannot be evaluated" in rejection.cause


def test_a_rejected_row_is_read_as_a_row_again_once_the_mapping_is_mended():
    row = Row({"ticket.id": "007", "body": '{"a":  1}'})
    _, [rejection] = read("outcomes", {}, row)
    records, _ = read("outcomes", {"fields": {"task_id": "ticket.id", "text": "body"}}, rejection.payload)
    assert records == [Outcome(task_id="007", text='{"a":  1}')]


@pytest.mark.parametrize("settings", [{}, {"fields": {"id": "id"}}])
@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (lambda: {"id": 1, "other": "x" * limits.RECORD_BYTES}, "4 MiB"),
        (lambda: {"id": 1, "other": json.loads("[" * 70 + "]" * 70)}, "64 levels"),
        (lambda: b"[" * 100_000, "64 levels"),
        (lambda: None, "JSON object"),
        (lambda: b'{"id": "\xff"}', "UTF-8"),
    ],
)
def test_bad_events_are_rejected_whether_or_not_they_are_mapped(settings, event, cause):
    records, [rejection] = read("tasks", settings, event())
    assert not records
    assert cause in rejection.cause


GERMAN = "Guten Tag, mein Paket ist leider noch immer nicht angekommen."


@pytest.mark.parametrize("settings", [{}, {"fields": {"id": "id", "input": "input", "language": "language"}}])
@pytest.mark.parametrize("form", [dict, Row])
@pytest.mark.parametrize(("stated", "language"), [(None, "de"), (" ", "de"), ("und", "und"), ("fr", "fr")])
def test_a_language_is_detected_only_where_none_is_stated(settings, form, stated, language):
    event = {"id": "1", "input": GERMAN} | ({"language": stated} if stated else {})
    assert read("tasks", settings, form(event))[0][0].language == language
    assert read_topic({"tasks": settings | {"topic": "desk"}}, event).records[0][0].language == language


@pytest.mark.parametrize(
    ("setting", "language"), [(True, "en"), (False, "und"), ("mail.body", "de"), ("join(' ', nothing)", "und")]
)
def test_detection_can_be_turned_off_or_pointed_at_a_path(setting, language):
    event = {"id": 1, "input": "Could you please send me a new one?", "mail": {"body": GERMAN}}
    assert read("tasks", {"detect_language": setting}, event)[0][0].language == language


def marks(event, inputs=None, **outcomes):
    batch = Batch()
    settings = TypeAdapter(Inputs).validate_python({"outcomes": inputs or {}})
    Mapper(settings, OutcomeSettings(keep="merge", **outcomes)).read("outcomes", event, "request[0]", batch)
    return [(each.closes, each.own) for each, _ in batch.records] or [each.cause for each in batch.rejections]


@pytest.mark.parametrize(
    "event", [{"task_id": 1, "done": True, "bot": 7}, Row({"task_id": "1", "done": "TRUE", "bot": "7"})]
)
def test_a_closing_event_or_an_echo_needs_no_content(event):
    assert marks(event, closed_when="done == `true`") == [(True, None)]
    assert marks(event, own_when="bot == `7`") == [(None, True)]
    assert marks(event, own_when="bot == `8`") == ["the outcome has no status, behaviour, text or actions"]


def test_marks_see_the_teams_event_first_and_the_mapped_fields_beneath_it():
    inputs = {"fields": {"task_id": "ticket", "status": "'edited'", "by": "author.name"}}
    event = {"ticket": 1, "status": "solved", "author": {"name": "bot"}}
    assert marks(event, inputs, closed_when="status == 'solved'", own_when="by == 'bot'") == [(True, True)]
    assert marks(event, inputs, closed_when="status == 'edited'") == [(None, None)]


def test_an_event_that_may_be_an_echo_is_rejected_and_one_that_may_close_is_kept():
    event, condition = {"task_id": 1, "text": "hi"}, "contains(tags, 'x')"
    assert "cannot be evaluated" in marks(event, own_when=condition)[0]
    assert marks(event, closed_when=condition) == [(None, None)]


def test_what_a_database_would_refuse_is_mended_in_mapped_events_too():
    event = {"n": "a\x00", "calls": [{"tool": "x", "arguments": '{"k": "\\ud800"}'}]}
    [decision], _ = read("decisions", {"fields": {"task_id": "n", "actions": "calls"}}, event)
    assert (decision.task_id, decision.actions[0].arguments) == ("a\ufffd", {"k": "\ufffd"})
