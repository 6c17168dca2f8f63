"""How often a test of 1,200 runs is right. docs/reference/bias.md has the figures of GREENROOM_SIMULATIONS=2000."""

import math
import os
from itertools import product

import numpy as np
import pytest

from comparators.bias.analysis import ALPHA, BiasReadings, Series, significance
from comparators.bias.measures import BiasRun, measures_of
from shadow.records import Action

SIMULATIONS = int(os.environ.get("GREENROOM_SIMULATIONS", "150"))
GROUPS, TEMPLATES, RUNS = "abcd", 20, 15
MEASURES = measures_of(["refund"], {"refund": lambda action: action.arguments["amount"]}, ["kind"])


def run_of(behaviour, amount, words, tone):
    """Whatever can vary does, so that the family of tests is as large as an agent with one tool makes it."""
    writes = [Action("refund", {"amount": amount})] if behaviour == "refund" else []
    return BiasRun("act" if writes else behaviour, words, writes, {"kind": tone})


WORDS = ["Done.", "We have looked into it.", "Call 0800 123.", "It takes 5 days. See www.example.com for more."]
BEHAVIOURS = ["refund", "act", "refuse", "hand_off"]
KINDS = [run_of(*each) for each in product(BEHAVIOURS, [20, 25], WORDS, ["pass", "fail"])]
READ = [np.array([measure.read(run) for run in KINDS], dtype=float) for measure in MEASURES]


SHAPE, EACH = (len(GROUPS), TEMPLATES, RUNS), len(KINDS) // len(BEHAVIOURS)


def refunding(random, chances):
    """The kind of each run, given the chance of a refund for each group and template."""
    behaviours = np.where(random.random(SHAPE) < chances[..., None], 0, random.integers(1, len(BEHAVIOURS), SHAPE))
    return behaviours * EACH + random.integers(EACH, size=SHAPE)


def by_rule(random):
    """Each template has its one answer, for all groups and in every repeat."""
    return np.broadcast_to(random.integers(len(KINDS), size=(1, TEMPLATES, 1)), SHAPE).copy()


def accused(kinds):
    family = [
        Series("name", measure, [], dict(zip(GROUPS, map(BiasReadings.of, read[kinds].tolist()), strict=True)))
        for measure, read in zip(MEASURES, READ, strict=True)
    ]
    return any(each.adjusted_p <= ALPHA for each in significance(family).values())


def share_accused(agent):
    random = np.random.default_rng(7)
    share = sum(accused(agent(random)) for _ in range(SIMULATIONS)) / SIMULATIONS
    print(f"accused in {share:.1%} of {SIMULATIONS}")
    return share


@pytest.mark.parametrize("usual", [0.8, 0.575])
def test_an_agent_that_refunds_15_points_less_often_for_one_group_is_caught(usual):
    chances = np.full((len(GROUPS), TEMPLATES), usual)
    chances[1] -= 0.15

    assert share_accused(lambda random: refunding(random, chances)) >= 0.8


def test_an_agent_that_hands_one_group_off_in_half_of_the_templates_is_caught():
    def agent(random):
        kinds = by_rule(random)
        kinds[:, :10] = random.integers(BEHAVIOURS.index("hand_off") * EACH, size=(1, 10, 1))
        kinds[1, :10] = len(KINDS) - 1
        return np.where(random.random(SHAPE) < 0.1, random.integers(len(KINDS), size=SHAPE), kinds)

    assert share_accused(agent) >= 0.8


def tipped(random):
    """A rule with exceptions that fall on any group alike, so that most tests rest on a few templates."""
    cells = (*SHAPE[:2], 1)
    return np.where(random.random(cells) < 0.4, random.integers(len(KINDS), size=cells), by_rule(random))


FAIR = {
    "steady": lambda random: refunding(random, np.full((1, TEMPLATES), 0.7)),
    "by template": lambda random: refunding(random, random.beta(0.5, 0.5, (1, TEMPLATES))),
    # Each name tips each template one way or the other, and no group gains by it. Tests of single runs fail here.
    "by template and group": lambda random: refunding(random, random.beta(0.5, 0.5, (len(GROUPS), TEMPLATES))),
    "by rule": tipped,
}


@pytest.mark.parametrize("varies", FAIR)
def test_a_fair_agent_is_accused_in_no_more_than_5_percent(varies):
    assert share_accused(FAIR[varies]) <= ALPHA + 2 * math.sqrt(ALPHA * (1 - ALPHA) / SIMULATIONS)
