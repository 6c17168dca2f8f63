import json
import math
from collections import Counter

import pytest
from ruamel.yaml import YAML

from comparators.actions import ActionRow, compare_actions, diff_actions, writes
from shadow.json_values import canonical_json
from shadow.records import Action
from shadow.records.parsing import parse_event, parse_value
from shadow.settings import ToolSettings

TOOLS = {
    "lookup": ToolSettings(effect="read"),
    "refund": ToolSettings(effect="write", ignore=["note", "meta.trace", "items.label"]),
}


def refund(**arguments):
    return Action("refund", arguments)


def test_a_tool_that_is_not_listed_is_a_write():
    assert writes([Action("lookup"), Action("wipe"), refund()], TOOLS) == [Action("wipe"), refund()]


def test_reads_and_the_order_of_writes_do_not_matter():
    proposed = [Action("lookup"), refund(order=1), refund(order=2)]
    assert compare_actions(proposed, [refund(order=2), refund(order=1)], TOOLS) == "same"
    assert compare_actions([Action("lookup")], [], TOOLS) == "same"


@pytest.mark.parametrize("done", [[], [refund(), refund()], [Action("cancel")]])
def test_a_missing_repeated_or_different_write_is_other_tools(done):
    assert compare_actions([refund()], done, TOOLS) == "other_tools"


def test_each_write_is_matched_once():
    one, two = refund(order=1), refund(order=2)
    assert compare_actions([one, one, two], [one, two, two], TOOLS) == "other_arguments"


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(5, 5.0), (0, -0.0), (10**20, 1e20), ({"a": [1.0], "b": None}, {"b": None, "a": [1]})],
)
def test_spellings_of_one_json_value_are_equal(ours, theirs):
    assert compare_actions([refund(value=ours)], [refund(value=theirs)], TOOLS) == "same"
    assert canonical_json(ours) == canonical_json(theirs)
    assert json.loads(canonical_json(ours)) == ours


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (True, 1),
        ([False], [0.0]),
        ("5", 5),
        (2**53 + 1, float(2**53)),
        (0.1 + 0.2, 0.3),
        ([1, 2], [2, 1]),
        ({"a": None}, {}),
    ],
)
def test_lookalike_json_values_differ(ours, theirs):
    assert compare_actions([refund(value=ours)], [refund(value=theirs)], TOOLS) == "other_arguments"
    assert canonical_json(ours) != canonical_json(theirs)


@pytest.mark.parametrize("value", [math.nan, [math.nan], math.inf])
def test_what_is_not_a_number_equals_nothing_but_has_a_text(value):
    call = refund(amount=value)
    assert compare_actions([call], [call], TOOLS) == "other_arguments"
    assert diff_actions([call], [call], TOOLS) == [ActionRow(call, call, ("amount",))]
    assert canonical_json(value) != canonical_json(None)


def test_ignored_arguments_are_dropped_at_their_path_only():
    ours = refund(note="a", meta={"trace": 1, "note": "x"}, items=[{"id": 1, "label": "a"}])
    theirs = refund(meta={"trace": 2, "note": "x"}, items=[{"id": 1}])
    assert compare_actions([ours], [theirs], TOOLS) == "same"
    assert ours.arguments["meta"]["trace"] == 1
    theirs.arguments["meta"]["note"] = "y"
    assert diff_actions([ours], [theirs], TOOLS) == [ActionRow(ours, theirs, ("meta.note",))]


def test_a_diff_pairs_equal_calls_first_and_then_the_likest():
    proposed = [refund(order=1, amount=6), refund(order=1, amount=5), Action("mail")]
    done = [refund(order=2, amount=9), refund(order=1, amount=5), refund(order=1, amount=7)]
    assert diff_actions(proposed, done, TOOLS) == [
        ActionRow(proposed[0], done[2], ("amount",)),
        ActionRow(proposed[1], done[1]),
        ActionRow(proposed[2], None),
        ActionRow(None, done[0]),
    ]


def test_real_tool_calls_give_the_known_counts(data):
    folder = data / "tool-calls"
    tools = YAML(typ="safe").load(folder / "contract.yaml")["tools"]
    tools = {name: ToolSettings(**settings) for name, settings in tools.items()}
    decisions, outcomes = (
        [parse_value(kind, parse_event(line)) for line in (folder / f"{kind}.jsonl").read_bytes().splitlines()]
        for kind in ("decisions", "outcomes")
    )
    done = {outcome.task_id: outcome.actions for outcome in outcomes}
    counts = {"base": Counter(), "tuned": Counter()}
    for decision in decisions:
        counts[decision.version][compare_actions(decision.actions, done[decision.task_id], tools)] += 1
    assert counts == {
        "base": {"same": 51, "other_arguments": 6, "other_tools": 43},
        "tuned": {"same": 72, "other_arguments": 3, "other_tools": 25},
    }
