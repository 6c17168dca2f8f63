import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comparators.statistics.sequential import (
    alarm_threshold,
    detector_levels,
    interval,
    log_evidence,
    log_evidence_many,
    tasks_needed,
)

CALM = (0.0, 0.0, 0.0, 0.0)
PROVEN = -math.log(0.05)
ALARM = alarm_threshold(1_000_000)


@pytest.mark.parametrize(
    ("good", "total", "bar", "evidence", "low", "high"),
    [
        (10, 10, 0.8, 1.353164, 0.646483, 1),
        (20, 20, 0.8, 3.018520, 0.801127, 1),
        (80, 100, 0.8, -1.471738, 0.669575, 0.906457),
        (90, 100, 0.8, 2.684256, 0.794710, 0.971043),
        (92, 100, 0.8, 4.448802, 0.822047, 0.981213),
        (539, 1000, 0.45, 13.262369, 0.486283, 0.591792),
        (448, 448, 0.99, 2.989667, 0.989983, 1),
        (820_000, 1_000_000, 0.8, 1277.713502, 0.818437, 0.821692),
    ],
)
def test_evidence_and_interval_match_the_reference_values(good, total, bar, evidence, low, high):
    assert log_evidence(good, total, bar) == pytest.approx(evidence, abs=1e-6)
    assert interval(good, 0, total, 0.05) == pytest.approx((low, high), abs=1e-6)


def test_no_tasks_are_no_evidence_and_hopeless_ones_are_nil():
    assert log_evidence(0, 0, 0.8) == 0
    assert log_evidence(0, 100_000, 0.8) == -math.inf


def test_many_counts_give_what_each_gives_alone():
    counts = [(0, 0), (0, 100_000), (0, 1), (90, 100), (448, 448)]
    good, total = np.array(counts).T
    assert list(log_evidence_many(good, total, 0.8)) == pytest.approx([log_evidence(*c, 0.8) for c in counts])


@pytest.mark.parametrize(("good", "total", "bar"), [(1, 2, 0), (1, 2, 1), (3, 2, 0.5), (-1, 2, 0.5)])
def test_impossible_input_is_refused(good, total, bar):
    with pytest.raises(ValueError):
        log_evidence(good, total, bar)
    with pytest.raises(ValueError):
        log_evidence_many(np.array([good]), np.array([total]), bar)


def test_unknown_tasks_widen_the_interval_upwards_only():
    assert interval(80, 12, 100, 0.05) == pytest.approx((0.669575, 0.981213), abs=1e-6)
    assert interval(0, 10, 10, 0.05) == (0, 1)


@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-9])
@pytest.mark.parametrize("total", [1, 2, 7, 100, 5000, 10**7])
def test_the_low_end_is_the_highest_bar_that_is_proven(total, alpha):
    for good in {1, total // 3 + 1, max(total - 1, 1), total}:
        low, _ = interval(good, 0, total, alpha)
        below, above = (log_evidence(good, total, low * nudge) for nudge in (1 - 1e-8, 1 + 1e-8))
        assert below > -math.log(alpha) > above


@pytest.mark.parametrize(("bar", "needed"), [(0.5, 7), (0.8, 20), (0.9, 43), (0.95, 88), (0.99, 449), (0.999, 4512)])
def test_a_higher_bar_takes_a_longer_flawless_run(bar, needed):
    assert tasks_needed(0, 0, bar, 0.05, rate=1) == needed


def test_tasks_needed_counts_from_the_evidence_so_far():
    assert tasks_needed(90, 100, 0.8, 0.05, rate=0.9) == 10
    assert tasks_needed(92, 100, 0.8, 0.05, rate=0.92) == 0


@pytest.mark.parametrize("rate", [0.5, 0.8, 0.80001])
def test_no_number_of_tasks_helps_an_agent_too_near_the_bar(rate):
    assert tasks_needed(0, 0, 0.8, 0.05, rate) is None


def tasks_until_promoted(rate, bar, runs):
    """With a look after every 25 of 10,000 outcomes. Infinite for a run that is never promoted."""
    good = np.random.default_rng(1).binomial(25, rate, (runs, 400)).cumsum(axis=1)
    total = np.arange(25, 10_001, 25)
    return np.where(log_evidence_many(good, total, bar) >= PROVEN, total, np.inf).min(axis=1)


@pytest.mark.parametrize(("rate", "bar", "share"), [(0.78, 0.8, 0.005), (0.8, 0.8, 0.025), (0.99, 0.99, 0.041)])
def test_looking_often_rarely_promotes_an_agent_that_is_not_above_the_bar(rate, bar, share):
    promoted = np.isfinite(tasks_until_promoted(rate, bar, 2000)).mean()
    assert promoted == pytest.approx(share, abs=3 * math.sqrt(share / 2000))


def test_a_good_agent_is_promoted_after_some_hundred_tasks():
    assert np.median(tasks_until_promoted(0.85, 0.8, 500)) == pytest.approx(450, abs=50)


@given(st.lists(st.booleans()), st.floats(0.01, 0.999), st.tuples(*[st.floats(0, 20)] * 4))
def test_the_detector_equals_a_plain_loop(bad, bar, start):
    rates = [1 / (1 + times * (1 - bar) / bar) for times in (1.25, 2, 4, 16)]
    levels, expected = start, []
    for failed in bad:
        steps = [math.log((1 - rate) / (1 - bar) if failed else rate / bar) for rate in rates]
        levels = [max(0, level + step) for level, step in zip(levels, steps, strict=True)]
        expected.append(levels)
    found = detector_levels(start, np.array(bad, dtype=bool), bar)
    assert found.shape == (len(bad), 4)
    np.testing.assert_allclose(found, np.reshape(expected, (-1, 4)), atol=1e-9)


def test_eleven_failures_in_a_row_raise_the_alarm_however_good_the_past():
    highest = detector_levels(CALM, np.array([False] * 5000 + [True] * 11), 0.8).max(axis=1)
    assert highest[-2] < ALARM <= highest[-1]


@pytest.mark.parametrize(("rate", "delay"), [(0.7, 475), (0.6, 135), (0.4, 38)])
def test_a_deeper_drop_is_noticed_sooner(rate, delay):
    random = np.random.default_rng(2)
    rates = np.repeat([0.85, rate], [5000, 3000])
    delays = [
        np.argmax(detector_levels(CALM, random.random(8000) > rates, 0.8).max(axis=1) >= ALARM) - 4999
        for _ in range(300)
    ]
    assert np.median(delays) == pytest.approx(delay, rel=0.1)


def test_false_alarms_at_the_bar_are_rare():
    random = np.random.default_rng(3)
    alarms = [detector_levels(CALM, random.random(1_000_000) > 0.8, 0.8).max() >= ALARM for _ in range(35)]
    assert 1 <= sum(alarms) <= 11  # One run in seven is expected.
