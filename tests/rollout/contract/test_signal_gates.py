"""What a gate on a signal may say."""

import json

import pytest

from rollout.contract.loader import parse_contract
from shadow.errors import InputError
from tests.driver import live_stages
from tests.samples.reopens import FIXED, RATIO


def contract(*gates, stage=1):
    stages = live_stages()
    stages[stage]["gates"] = gates
    document = {"name": "desk", "agent": {"kind": "recorded", "version": "v1"}, "stages": stages}
    return parse_contract(json.dumps(document | {"gates": [{"metric": "unchanged", "at_least": 0.8}]})).contract


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ({"metric": "signal:reopened", "within": "1d"}, "or at_most_times_people"),
        ({"metric": "discarded", "at_most_times_people": 1.5}, "is for a gate on a signal"),
        ({"metric": "discarded", "at_most": 0.1, "rollback_times_people": 3}, "is for a gate on a signal"),
        ({"metric": "discarded", "at_most": 0.1, "below": 3}, "for a signal's value"),
        ({"metric": "signal:reopened", "at_most_times_people": 1.5}, "needs `within`"),
        (RATIO | {"at_most_times_people": 0}, "at_most_times_people"),
        (RATIO | {"at_most_times_people": True}, "at_most_times_people"),
        (RATIO | {"rollback_times_people": 1.2}, "must not be below"),
        (FIXED | {"rollback_times_people": 0.5}, "rollback_times_people"),
        (RATIO | {"rollback_at": 0.3}, "use rollback_times_people"),
        (RATIO | {"at_least": 0.3}, "drop at_least"),
        (RATIO | {"per": "conversation"}, "drop `per`"),
        (FIXED | {"below": 2, "above": 4}, "not both"),
        (FIXED | {"value": 3}, "with `below` or `above`"),
    ],
)
def test_a_gate_that_cannot_be_meant_is_refused_with_its_cause(gate, message):
    with pytest.raises(InputError, match=message):
        contract(gate)


def test_a_stage_that_is_not_live_has_nothing_to_compare():
    with pytest.raises(InputError, match="has no live tasks"):
        contract(RATIO, stage=0)


@pytest.mark.parametrize(
    ("gates", "alarms"),
    [
        ([FIXED], [2]),
        ([RATIO], [1.5]),
        ([RATIO | {"at_most_times_people": 0.8}], [1]),
        ([RATIO | {"rollback_times_people": 3}], [3]),
        ([FIXED | RATIO], [1.5, 1.5]),
        ([FIXED, RATIO | {"at_most_times_people": 5}], [5, 5]),
        ([FIXED | {"within": "2h"}, RATIO], [2, 1.5]),
    ],
)
def test_the_alarm_is_at_twice_peoples_rate_unless_the_stage_states_a_multiple_for_that_signal(gates, alarms):
    terms = contract(*gates)
    assert [gate.alarm_times for gate in terms.gates_of(terms.stages[1])] == alarms
