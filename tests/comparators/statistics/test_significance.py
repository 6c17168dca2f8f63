import numpy as np
import pytest
from scipy.stats import chi2_contingency

from comparators.statistics.significance import (
    Stratum,
    holm,
    mantel_haenszel,
    mcnemar,
    mixes_differ,
    signed_rank,
    smallest_change,
    smallest_paired_change,
)


@pytest.mark.parametrize(("pairs", "p"), [((41, 18), 0.003794), ((18, 41), 0.003794), ((6, 6), 1), ((0, 0), 1)])
def test_mcnemar_is_exact_and_two_sided(pairs, p):
    assert mcnemar(*pairs) == pytest.approx(p, abs=5e-7)


def test_holm_keeps_the_order_and_never_exceeds_one():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert (holm([0.7, 0.9]), holm([])) == ([1, 1], [])


def test_mantel_haenszel_gives_the_published_p_of_the_berkeley_admissions():
    """Men and women admitted, of those who applied. R's `mantelhaen.test(UCBAdmissions)` gives p = 0.2323."""
    departments = [
        (512, 825, 89, 108),
        (353, 560, 17, 25),
        (120, 325, 202, 593),
        (138, 417, 131, 375),
        (53, 191, 94, 393),
        (22, 373, 24, 341),
    ]
    p, difference = mantel_haenszel(Stratum(*each) for each in departments)
    assert p == pytest.approx(0.2323, abs=5e-5)
    assert difference > 0, "although women did 14 points worse in the plain totals"


@pytest.mark.parametrize("strata", [[], [Stratum(5, 5, 9, 9)], [Stratum(3, 9, 0, 0)]])
def test_strata_that_cannot_differ_show_nothing(strata):
    assert mantel_haenszel(strata) == (1, 0)


def test_the_test_of_mixes_is_pearsons():
    assert mixes_differ([50, 30, 20, 0], [40, 45, 9, 0]) == pytest.approx(
        chi2_contingency([[50, 30, 20], [40, 45, 9]])[1]
    )
    assert mixes_differ([5], [9]) == mixes_differ([0, 0], [1, 2]) == 1


def test_the_signed_rank_test_counts_the_ways_to_sign_the_ranks():
    assert (signed_rank([1, 2, 3, 4, 5, 6]), signed_rank([0, 0])) == (pytest.approx(2 / 2**6), 1)


@pytest.mark.parametrize("alpha", [0.05, 0.005])
@pytest.mark.parametrize(("tasks", "rate"), [(150, 0.6), (2000, 0.7), (1000, 0.9)])
def test_the_smallest_change_shows_about_four_times_in_five(tasks, rate, alpha):
    random, count = np.random.default_rng(1), round(tasks * rate)
    change = smallest_change([Stratum(count, tasks, count, tasks)], alpha)
    counts = random.binomial(tasks, [rate, rate - change], (1000, 2)).tolist()
    shown = [mantel_haenszel([Stratum(before, tasks, after, tasks)])[0] <= alpha for before, after in counts]
    assert 0.68 <= np.mean(shown) <= 0.9


@pytest.mark.parametrize("alpha", [0.05, 0.005])
@pytest.mark.parametrize(("pairs", "discordant"), [(100, 0), (200, 10), (2000, 300)])
def test_the_smallest_paired_change_shows_about_four_times_in_five(pairs, discordant, alpha):
    change, noise = smallest_paired_change(discordant, pairs, alpha), discordant / pairs / 2
    tables = np.random.default_rng(1).multinomial(pairs, [noise + change, noise, 1 - 2 * noise - change], 1000)
    # With next to no discordant pairs the estimate errs on the careful side.
    assert 0.7 <= np.mean([mcnemar(lost, won) <= alpha for lost, won, _ in tables.tolist()]) <= 0.95


def test_a_handful_of_tasks_would_have_shown_nothing():
    assert smallest_paired_change(0, 5, 0.05) is smallest_change([Stratum(3, 3, 3, 3)], 0.05) is None
