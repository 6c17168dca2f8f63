"""Seeded weeks of generated counts, through the code that tests a real week."""

import numpy as np

from comparators.facts import Facts
from comparators.metrics.catalogue import CATALOGUE
from rollout.drift.changes import conclude, mix_of, paired_tests, unpaired_tests
from rollout.policy.ladder import Segment

RUNS = 400
#: 5%, and two standard errors of it.
MOST_FALSE = 0.05 + 2 * (0.05 * 0.95 / RUNS) ** 0.5
METRICS = ("unchanged", "discarded")
KINDS = [Facts(kind, "reply") for kind in ("unchanged", "edited", "discarded")]
QUALITY = {"en": (0.85, 0.1, 0.05), "de": (0.7, 0.2, 0.1), "fr": (0.5, 0.3, 0.2), "nl": (0.7, 0.2, 0.1)}
USUAL, SHIFTED = (0.6, 0.25, 0.14, 0.01), (0.25, 0.25, 0.49, 0.01)


def week(random, mix=USUAL, **quality):
    return {
        (Segment(language, "web"), False, facts): tasks
        for (language, shares), size in zip((QUALITY | quality).items(), random.multinomial(3000, mix), strict=True)
        for facts, tasks in zip(KINDS, random.multinomial(size, shares).tolist(), strict=True)
    }


def findings(family):
    conclude(family, 0.05)
    changes = [test.change for test in family]
    return {(each.metric, each.language, each.finding) for each in changes if each.finding != "no_change_shown"}


def reports(**this_week):
    """Each report's findings against last week and a pinned one, and whether it says that the mix has shifted."""
    random = np.random.default_rng(5)
    for _ in range(RUNS):
        pinned, last, this = week(random), week(random), week(random, **this_week)
        family = [t for old in (last, pinned) for m in METRICS for t in unpaired_tests(m, CATALOGUE[m], old, this)]
        yield findings(family), mix_of(last, this).shifted


def test_with_no_change_at_most_one_report_in_twenty_claims_one():
    assert np.mean([bool(found) or shifted for found, shifted in reports()]) <= MOST_FALSE


def test_a_shift_of_the_mix_is_named_and_not_blamed_on_the_agent():
    found, shifted = zip(*reports(mix=SHIFTED), strict=True)
    assert all(shifted)
    assert np.mean([bool(each) for each in found]) <= MOST_FALSE


def test_a_language_that_got_worse_is_found_although_the_mix_flatters_the_whole():
    made = reports(mix=(0.72, 0.25, 0.02, 0.01), de=(0.58, 0.32, 0.1))
    assert np.mean([("unchanged", "de", "worse") in found for found, _ in made]) >= 0.95


def test_of_two_equal_versions_at_most_one_report_in_twenty_prefers_one():
    random = np.random.default_rng(5)

    def claims_a_change():
        pairs = {
            (Segment(language, "web"), KINDS[cell // 3], KINDS[cell % 3]): tasks
            for language, shares in QUALITY.items()
            for cell, tasks in enumerate(random.multinomial(500, np.outer(shares, shares).ravel()).tolist())
        }
        return bool(findings([test for name in METRICS for test in paired_tests(name, CATALOGUE[name], pairs)]))

    assert np.mean([claims_a_change() for _ in range(RUNS)]) <= MOST_FALSE
