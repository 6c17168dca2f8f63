"""The chance that is stored with a task is the one that the hashes really give it."""

from collections import Counter

import pytest

from rollout.contract.loader import parse_contract
from rollout.policy.ladder import Rung
from rollout.policy.routing import Contender, route, side_for
from shadow.records import Task

CONTRACT = """
name: chances
agent: {kind: recorded, version: v1}
gates: [{metric: unchanged, at_least: 0.8}]
stages:
  - {name: drafts, mode: draft}
  - {name: small, mode: live, budget: unlimited, percent: %s, pick_by: %s, review_percent: %s}
  - {name: large, mode: live, budget: unlimited, percent: 60, review_percent: 5}
"""
NOW = parse_contract(CONTRACT % (30, "subject", 20)).contract
BY_TASK = parse_contract(CONTRACT % (50, "task", 10)).contract


def on(stage, version="v1", *contracts, **more):
    return Contender(version, version, Rung(stage, contracts or [NOW]), **more)


@pytest.mark.parametrize("has_subjects", [True, False])
@pytest.mark.parametrize(
    "contenders",
    [
        pytest.param([on("small")], id="alone"),
        pytest.param([on("small", "v1", NOW, BY_TASK)], id="under a widening"),
        pytest.param([on("small", "v2"), on("large")], id="two live versions"),
        pytest.param([on("small", "v2", BY_TASK), on("large")], id="two that pick differently"),
        pytest.param([on("drafts", "v2", on_trial=True), on("large")], id="beside a trial"),
    ],
)
def test_tasks_are_picked_as_often_as_their_chances_say(contenders, has_subjects):
    for me in (each for each in contenders if each.rung.mode == "live"):
        tasks, picked = Counter(), Counter()
        for number in range(3000):
            task = Task(f"t{number}", subject=f"c{number}" if has_subjects else None)
            side = side_for(NOW, task, me, contenders)
            assert bool(side and side.picked) == (route(NOW, task, me, contenders).mode == "live")
            for key in [("overall", side.chance), ("within", side.within_subject)] if side else []:
                tasks[key] += 1
                picked[key] += side.picked
        for (kind, chance), count in tasks.items():
            assert abs(picked[kind, chance] - chance * count) <= 4 * (count * chance * (1 - chance)) ** 0.5


def test_one_live_version_has_the_chance_of_its_percent_less_its_reviews():
    me = on("small")
    sides = {side_for(NOW, Task(f"t{n}", subject=f"c{n}"), me, [me]) for n in range(200)}
    assert sides == {(True, 0.24, 0.8), (False, 0.24, 0.8), (False, 0.24, 0)}


@pytest.mark.parametrize("limits", [(0, "task", 10), (50, "task", 100), (100, "task", 1e-9)])
def test_a_stage_with_one_side_only_puts_no_task_on_a_side(limits):
    me = on(
        "small",
        "v1",
        parse_contract(CONTRACT % tuple(f"{each:.9f}" if each != "task" else each for each in limits)).contract,
    )
    assert side_for(NOW, Task("t1"), me, [me]) is None


def test_a_stage_that_is_not_live_puts_no_task_on_a_side():
    me = on("drafts")
    assert side_for(NOW, Task("t1"), me, [me]) is None
