"""How often, and how soon, gates against people's rate decide. Generated traffic, through a real rollout.

`pytest -m long -s` on this file prints the figures that docs/internals/statistics.md gives.
"""

from statistics import median

import pytest

from rollout.planning.rates import Rates
from rollout.planning.signals import signals_to_prove
from tests.driver import Driver
from tests.samples.reopens import FIXED, FOUR_TIMES, RATIO, Desk

pytestmark = pytest.mark.long


def desks(path, clock, runs, *gates, **canary):
    for seed in range(runs):
        with Driver(str(path / f"{seed}.db"), clock) as driver:
            yield Desk(driver, seed, *gates, **canary)


@pytest.mark.parametrize(("percent", "step", "most"), [(50, 100, 2000), (10, 200, 3000)])
def test_four_times_as_many_reopens_move_an_agent_down(tmp_path, clock, percent, step, most):
    seen = []
    for desk in desks(tmp_path, clock, 15, FIXED, percent=percent):
        while not desk.is_moved_down:
            assert desk.tasks < 5 * most
            desk.work(step, FOUR_TIMES)
        seen.append((desk.tasks, desk.live, desk.signals))
    print(f"{percent}%: tasks, live, signals", [*map(median, zip(*seen, strict=True))], "at most", max(seen))
    assert median(tasks for tasks, *_ in seen) <= most


def test_four_times_as_many_reopens_show_among_500_regular_customers(tmp_path, clock):
    seen = []
    for desk in desks(tmp_path, clock, 9, FIXED, percent=10):
        while not desk.is_moved_down:
            assert desk.tasks < 40_000
            desk.work(500, FOUR_TIMES, fields=lambda d=desk: {"subject": f"c{d.seed}-{d.chance.randrange(500)}"})
        seen.append((desk.tasks, desk.live, desk.signals))
    print("regulars: tasks, live, signals", [*map(median, zip(*seen, strict=True))], "at most", max(seen))
    assert median(tasks for tasks, *_ in seen) <= 6000


def test_an_agent_as_good_as_people_passes_after_about_the_planned_signals(tmp_path, clock):
    """Signals are frequent here, which saves tasks. The test does not depend on their rate."""
    signals = []
    for desk in desks(tmp_path, clock, 61, FIXED | {"at_most": 0.9}, RATIO, percent=10):
        while not desk.tasks or desk.gate.verdict != "pass":
            desk.work(150, 0.3, 0.3)
            assert not desk.is_moved_down
        signals.append(desk.signals)
    contract = desk.driver.file.contract
    stage = contract.stages[1]
    planned = signals_to_prove(stage.gates[1], stage, Rates.parse(contract, []), 0.05, 1)
    print("signals", median(signals), sorted(signals), planned)
    assert planned.signals / 1.5 < median(signals) < planned.signals * 1.5


def test_an_agent_exactly_at_the_multiple_passes_in_at_most_one_run_of_twenty(tmp_path, clock):
    passed = []
    for desk in desks(tmp_path, clock, 60, RATIO):
        verdicts = set()
        while desk.tasks < 1000 and not desk.is_moved_down:
            desk.work(100, 0.6, 0.4)
            verdicts.add(desk.gate.verdict)
        passed.append("pass" in verdicts)
    print("passed", sum(passed), "of", len(passed))
    assert sum(passed) <= 0.05 * len(passed)
