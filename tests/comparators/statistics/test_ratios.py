"""The test of a rate against a multiple of people's."""

import math
from itertools import product

import numpy as np
import pytest

from comparators.statistics.ratios import (
    Split,
    estimate_times,
    evidence_of_less,
    evidence_of_more,
    share_on_picked,
    signals_needed,
    times_at_least,
    times_at_most,
)
from comparators.statistics.sequential import CALM, detector_levels


@pytest.mark.parametrize("test", [evidence_of_more, evidence_of_less])
@pytest.mark.parametrize("chances", [(0.09, 0.9), (0.45, 0.45), (0.0001, 0.9999)])
def test_at_the_bar_the_evidence_is_a_fair_bet_whatever_the_chances(test, chances):
    """An expected value of 1 at every look is what bounds the risk of a false proof."""
    expected = 0
    for picked in product(range(7), repeat=2):
        splits = [Split(chance, count, 6 - count) for chance, count in zip(chances, picked, strict=True)]
        shares = [share_on_picked(chance, 1.5) for chance in chances]
        likelihood = math.prod(math.comb(6, n) * p**n * (1 - p) ** (6 - n) for n, p in zip(picked, shares, strict=True))
        expected += likelihood * math.exp(test(splits, 1.5))
    assert expected == pytest.approx(1)


def test_the_bounds_enclose_the_estimate_and_are_where_the_proofs_end():
    splits = [Split(0.09, 36, 182), Split(0.9, 180, 10)]
    low, high = times_at_least(splits, 0.05), times_at_most(splits, 0.05)
    assert low < estimate_times(splits) == pytest.approx(2)
    assert high > 2
    assert evidence_of_more(splits, low) >= math.log(20) > evidence_of_more(splits, low * 1.01)
    assert evidence_of_less(splits, high) >= math.log(20) > evidence_of_less(splits, high / 1.01)


def test_no_signals_prove_nothing():
    assert (times_at_least([], 0.05), times_at_most([], 0.05), estimate_times([])) == (0, None, None)


def test_an_agent_as_good_as_people_needs_some_600_signals_on_a_small_canary():
    assert 500 < signals_needed([], {0.09: 1}, 1.5, 0.05, 1) < 700
    assert signals_needed([], {0.09: 1}, 1.5, 0.05, 1.5) is None


def test_the_detector_is_the_same_with_one_bar_and_with_that_bar_for_each_outcome():
    bad = np.random.default_rng(0).random(200) < 0.4
    assert detector_levels(CALM, bad, np.full(200, 0.7)) == pytest.approx(detector_levels(CALM, bad, 0.7))
