"""The error rates of a gate against people's rate, over many runs of generated facts and without a store.

`pytest -m long -s` on this file prints the figures that docs/internals/statistics.md gives.
"""

import numpy as np
import pytest

from comparators.evidence.evidence import Evidence, Excerpt
from comparators.facts import Facts, SignalWindow
from rollout.contract.model import Gate
from rollout.policy.gates import Standard
from rollout.policy.people import judge_signal_gate
from tests.samples.reopens import PEOPLE, RATIO

pytestmark = pytest.mark.long

RUNS, TASKS = 1000, 50_000
STANDARD = Standard(0.05, 1_000_000, first_rung=False, mode="live")
#: Every 100 tasks at first, when luck counts most.
LOOKS = [*range(100, 2000, 100), *np.geomspace(2000, TASKS, 20).astype(int)]


def share_of_runs(gate, chance, times, verdict):
    gate, rng = Gate(**gate), np.random.default_rng(0)
    key = gate.measure.key
    palette = [
        Facts(kind, "act", findings=((key, came == "yes"),), picked=kind == "live", chance=chance)._replace(
            windows=(SignalWindow(key, came, "heard"),)
        )
        for kind in ("unchanged", "live")
        for came in ("no", "yes")
    ]

    def run():
        picked = rng.random(TASKS) < chance
        tasks = 2 * picked + (rng.random(TASKS) < np.where(picked, times * PEOPLE, PEOPLE))
        for size in LOOKS:
            tape = Excerpt(0, size, np.arange(size), np.arange(size), tasks[:size], palette)
            judged = judge_signal_gate(gate, Evidence([tape]), STANDARD)
            if judged.verdict == "fail" or judged.verdict == verdict:
                return judged.verdict == verdict
        return False

    share = sum(run() for _ in range(RUNS)) / RUNS
    print(f"chance {chance}, {times} times as bad: {verdict} in {share:.1%}")
    return share


@pytest.mark.parametrize("chance", [0.09, 0.45, 0.9])
def test_an_agent_as_good_as_people_is_rarely_moved_down(chance):
    assert share_of_runs(RATIO, chance, 1, "fail") <= 0.01


@pytest.mark.parametrize("chance", [0.09, 0.45, 0.9])
def test_an_agent_exactly_at_the_multiple_rarely_passes(chance):
    assert share_of_runs(RATIO, chance, 1.5, "pass") <= 0.05
