"""The promises of the gates, tried on seeded streams of generated tasks. `pytest -s` shows the figures."""

from statistics import median

import numpy as np
import pytest
from scipy.stats import binom

from comparators.evidence.evidence import Evidence, Excerpt
from comparators.facts import Facts
from rollout.contract.loader import parse_contract
from rollout.contract.model import Gate
from rollout.policy.gates import judge_gate
from rollout.policy.verdicts import Attempt, judge
from tests.driver import SIMPLE

GOOD, BAD, PENDING = range(3)
PALETTE = [Facts("unchanged", "act", "act"), Facts("discarded", "act", "ask"), Facts("pending", "act")]
CONTRACT = parse_contract(SIMPLE).contract
SHADOW, _, CANARY = (Attempt(CONTRACT, stage, 1, 0) for stage in CONTRACT.stages)


def looks(chance, rates, every, *, good_lag=0, bad_lag=0, start=0):
    """The evidence at each look. An outcome is reported once its lag of further tasks has come."""
    truth = np.where(chance.random(len(rates)) < rates, GOOD, BAD)
    reported = np.arange(len(rates)) + np.where(truth == GOOD, good_lag, bad_lag)
    for now in range(start + every, len(rates) + 1, every):
        tasks, positions = np.where(reported[:now] < now, truth[:now], PENDING), np.arange(now)
        yield now, Evidence([Excerpt(0, now, positions, positions, tasks, PALETTE)], heard_at=1)


def first(verdict, gate, attempt, stream):
    """The number of tasks at which the gate first gives that verdict, if it ever does."""
    return next((now for now, seen in stream if judge_gate(gate, seen, attempt.standard).verdict == verdict), None)


@pytest.mark.parametrize(
    ("gate", "tasks", "bad_lag"),
    [
        ({"metric": "unchanged", "at_least": 0.8}, 1000, 0),
        ({"metric": "unchanged", "at_least": 0.8}, 1000, 200),
        ({"metric": "discarded", "at_most": 0.01}, 3000, 0),
        ({"metric": "behaviour_match", "at_least": 0.8}, 500, 200),
    ],
    ids=str,
)
@pytest.mark.parametrize("runs", [80, pytest.param(300, marks=pytest.mark.long)])
def test_an_agent_at_the_bar_is_promoted_in_at_most_one_run_in_twenty(gate, tasks, bad_lag, runs):
    chance, gate = np.random.default_rng(1), Gate(**gate)
    streams = (looks(chance, np.full(tasks, gate.bar), tasks // 25, bad_lag=bad_lag) for _ in range(runs))
    promoted = sum(first("pass", gate, SHADOW, stream) is not None for stream in streams)
    print(f"promoted in {promoted} of {runs} runs")
    assert promoted <= binom.ppf(0.95, runs, 0.05)


def test_a_good_agent_is_promoted_though_a_thousand_tasks_are_always_pending():
    chance, promoted_at = np.random.default_rng(2), []
    for _ in range(100):
        stream = looks(chance, np.full(10_000, 0.85), 100, good_lag=1000, bad_lag=1000, start=1000)
        promoted_at.append(next((now for now, seen in stream if judge(SHADOW, seen, 1).verdict == "pass"), None))
    assert None not in promoted_at
    print(f"promoted after {median(promoted_at) - 1000} outcomes at the median")
    assert median(promoted_at) - 1000 <= 700


def test_a_fall_is_noticed_soon_however_good_the_past_was():
    chance, rates = np.random.default_rng(3), np.repeat([0.85, 0.6], [5000, 1000])
    noticed_at = [first("fail", CONTRACT.gates[0], CANARY, looks(chance, rates, 20, start=5000)) for _ in range(60)]
    assert None not in noticed_at
    print(f"noticed after {median(noticed_at) - 5000} outcomes at the median")
    assert 50 < median(noticed_at) - 5000 <= 200
