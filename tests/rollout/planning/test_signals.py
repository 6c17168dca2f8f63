"""What a plan says of a gate against people's rate."""

import json

import pytest

from rollout.cli.plan_tables import print_plan
from rollout.contract.loader import parse_contract
from rollout.planning.forecast import make_plan
from rollout.planning.rates import Rates
from rollout.planning.traffic import assumed_traffic, sampled_traffic
from shadow.records import Task
from tests.driver import live_stages
from tests.samples.reopens import FIXED, RATIO


def plan(gate, *rates, tasks=None, **canary):
    stages = live_stages(**{"percent": 10, "review_percent": 10, "gates": [gate]} | canary)
    stages.append({"name": "everyone", "mode": "live", "budget": "unlimited"})
    document = {"name": "desk", "agent": {"kind": "recorded", "version": "v1"}, "stages": stages}
    contract = parse_contract(json.dumps(document | {"gates": [{"metric": "unchanged", "at_least": 0.8}]})).contract
    traffic = sampled_traffic(contract, tasks, 1000) if tasks else assumed_traffic(contract, 1000)
    return make_plan(contract, traffic, Rates.parse(contract, rates), 0)


def test_it_says_how_many_signals_and_tasks_the_gate_takes(capsys):
    planned = plan(RATIO, "people:signal:reopened=0.034")
    [gate], stay = planned.stages[1].against_people, planned.segments[0].stages[1]
    assert 300 < gate.signals == stay.signals < 600 < gate.slow_signals
    assert gate.tasks == round(gate.signals / 0.034) == pytest.approx(stay.tasks, rel=0.01)
    print_plan(planned)
    assert f"needs about {gate.signals} signals" in capsys.readouterr().out


def test_a_budget_and_returning_customers_each_make_it_take_longer():
    def tasks(**more):
        return plan(RATIO, **more).segments[0].stages[1].tasks

    regulars = [Task(f"t{n}", subject=f"c{n % 50}") for n in range(2000)]
    assert tasks(budget={"actions": 45, "per": "1d"}) > 3 * tasks()
    assert tasks(tasks=regulars) > 10 * tasks()
    assert tasks(tasks=regulars, pick_by="task") == tasks()


@pytest.mark.parametrize(
    ("gate", "rates", "reason"),
    [
        (FIXED, ["signal:reopened=0.144", "people:signal:reopened=0.034"], "will be moved down"),
        (RATIO, ["signal:reopened=0.06", "people:signal:reopened=0.04"], "cannot prove at most 1.5 times"),
        (RATIO, ["signal:reopened=0"], "cannot prove at most 1.5 times"),
        (RATIO | {"at_most_times_people": 1}, [], "cannot prove at most 1 times"),
    ],
)
def test_it_says_why_the_gate_is_never_passed(gate, rates, reason):
    assert reason in plan(gate, *rates).segments[0].reason
