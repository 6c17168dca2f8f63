"""Seeded weeks in which more or less is read, or whose tasks come in threads."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pytest

from comparators.facts import Facts
from comparators.metrics.catalogue import CATALOGUE
from rollout.drift.changes import conclude, mix_of, paired_tests, unpaired_tests, worth_listing
from rollout.drift.dependence import Threads
from rollout.policy.ladder import Segment

RUNS = 200
#: 5%, and two standard errors of it.
MOST_FALSE = 0.05 + 2 * (0.05 * 0.95 / RUNS) ** 0.5
AGREED = CATALOGUE["agreed"]
UNREAD = Facts("edited", "reply", edit="wording", needs_reading=True)
KINDS = [
    Facts("unchanged", "reply"),
    Facts("edited", "reply", edit="material"),
    UNREAD._replace(reading="same"),
    UNREAD._replace(reading="different"),
    UNREAD,
]


class Week(NamedTuple):
    read: float
    #: Of the rewordings, those that mean the same.
    same: float = 0.8
    reworded: float = 0.5
    wrong: float = 0.1

    @property
    def shares(self):
        read = self.reworded * self.read
        settled = [1 - self.reworded - self.wrong, self.wrong, read * self.same, read * (1 - self.same)]
        return np.array([*settled, self.reworded - read])


def segments(sizes):
    return [(Segment("de", str(number)), size) for number, size in enumerate(sizes)]


def periods(random, weeks, sizes):
    sides = (
        {
            (segment, True, facts): tasks
            for segment, size in segments(sizes)
            for facts, tasks in zip(KINDS, random.multinomial(size, week.shares).tolist(), strict=True)
        }
        for week in weeks
    )
    return unpaired_tests("agreed", AGREED, *sides)


def versions(random, weeks, sizes):
    shares = np.outer(*(week.shares for week in weeks)).ravel()
    pairs = {
        (segment, KINDS[cell // 5], KINDS[cell % 5]): tasks
        for segment, size in segments(sizes)
        for cell, tasks in enumerate(random.multinomial(size, shares).tolist())
    }
    return paired_tests("agreed", AGREED, pairs)


def findings(family):
    conclude(family, 0.05)
    return {each.finding for each in worth_listing([test.change for test in family])} - {"no_change_shown"}


def share_of_reports(compare, *weeks, sizes=(1000, 200), finding=None, runs=RUNS):
    """Those that make this finding, or else any."""
    random = np.random.default_rng(5)
    found = (findings(compare(random, weeks, sizes)) for _ in range(runs))
    return np.mean([finding in each if finding else bool(each) for each in found])


@pytest.mark.parametrize("compare", [periods, versions])
@pytest.mark.parametrize(
    "weeks",
    [
        pytest.param((Week(0), Week(1)), id="none and then all"),
        pytest.param((Week(1), Week(0.1)), id="all and then a tenth"),
        pytest.param((Week(0.1), Week(0)), id="a tenth and then none"),
        pytest.param((Week(1, 0.95, 1, 0), Week(0.02, 0.95, 1, 0)), id="a handful in pure shadow"),
        pytest.param((Week(0.1, 1, 0.2), Week(0.5, 1, 0.8)), id="more rewordings that mean the same"),
    ],
)
def test_a_change_in_how_much_was_read_is_no_finding(compare, weeks):
    assert share_of_reports(compare, *weeks) <= MOST_FALSE


def test_many_small_segments_do_not_add_up_to_a_finding():
    assert share_of_reports(periods, Week(1), Week(0), sizes=[4] * 40, runs=40) <= MOST_FALSE


@pytest.mark.parametrize("compare", [periods, versions])
@pytest.mark.parametrize(
    "weeks",
    [
        pytest.param((Week(1), Week(0.1, same=0.5)), id="rewordings begin to differ"),
        pytest.param((Week(0.3, 0.5, 0.2), Week(0.3, 0.5, 0.6)), id="more drafts are reworded and half differ"),
        pytest.param((Week(1), Week(0, wrong=0.2)), id="the rules find more and nothing is read"),
    ],
)
def test_a_real_fall_is_found(compare, weeks):
    assert share_of_reports(compare, *weeks, finding="worse", runs=40) >= 0.85


def test_more_mistakes_are_no_fall_where_readings_show_that_the_rewordings_make_up_for_them():
    assert share_of_reports(periods, Week(1, 0.6, wrong=0), Week(0.5, 1, wrong=0.2), runs=100) <= MOST_FALSE


def test_mistakes_that_give_way_to_unread_rewordings_are_no_good_news():
    weeks = Week(1, reworded=0.2, wrong=0.4), Week(0, same=0, reworded=0.6, wrong=0)
    assert share_of_reports(periods, *weeks, finding="better", runs=20) == 0


def conversations(random, week, size=60, turns=5):
    """In two segments. Each is good or bad, and read or not, as a whole."""
    tasks, threads = Counter(), defaultdict(Threads)
    for number, kind in enumerate(random.choice(len(KINDS), size, p=week.shares).tolist()):
        segment = Segment("de", str(random.integers(2)))
        tasks[segment, True, KINDS[kind]] += turns
        for _ in range(turns):
            threads[segment].add(str(number), KINDS[kind])
    return tasks, threads


def test_turns_that_go_well_or_badly_together_make_no_false_finding():
    random, heeded, ignored = np.random.default_rng(5), [], []
    for _ in range(RUNS):
        sides, threads = zip(*(conversations(random, Week(read)) for read in (1, 0.7)), strict=True)
        shifted = mix_of(*sides, threads).shifted
        heeded.append(bool(findings(unpaired_tests("agreed", AGREED, *sides, threads))) or shifted)
        ignored.append(bool(findings(unpaired_tests("agreed", AGREED, *sides))))
    assert np.mean(heeded) <= MOST_FALSE < np.mean(ignored)


def test_the_size_of_threads_is_kept_when_only_a_sample_of_them_is():
    threads = Threads()
    for number in range(9000):
        threads.add(str(number % 3000), KINDS[0])
        threads.add(None, KINDS[number % 2])
    assert threads.turns(lambda _: True) == 2
    assert threads.turns(lambda facts: facts == KINDS[1]) == 1
