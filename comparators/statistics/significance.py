"""Tests for one look at two sets of tasks. A gate, which is looked at all the time, must not use them."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import NamedTuple

_NORMAL = NormalDist()
#: A change counts as one that would have shown if it shows four times in five.
_POWER = 0.8


class Stratum(NamedTuple):
    """Tasks that are alike but for the side they are on."""

    baseline_count: int
    baseline_of: int
    candidate_count: int
    candidate_of: int


def exact_lower_bound(count: float, of: int, alpha: float) -> float:
    """Clopper and Pearson's one-sided bound on a share, for a sample whose size was fixed beforehand."""
    from scipy.special import betaincinv

    # A count may be a sum of thirds and the like, and so miss 0 by a rounding error.
    return float(betaincinv(count, of - count + 1, alpha)) if count > 1e-9 else 0.0


def mcnemar(baseline_only: int, candidate_only: int) -> float:
    """The exact, two-sided p of these discordant pairs."""
    from scipy.special import bdtr

    pairs = baseline_only + candidate_only
    return min(1.0, 2 * float(bdtr(min(baseline_only, candidate_only), pairs, 0.5))) if pairs else 1.0


def mantel_haenszel(strata: Iterable[Stratum]) -> tuple[float, float]:
    """The two-sided p with continuity correction, and the candidate's difference in share within strata."""
    excess = variance = weight = 0.0
    for baseline_count, baseline_of, candidate_count, candidate_of in strata:
        if not baseline_of or not candidate_of:
            continue
        counted, of = baseline_count + candidate_count, baseline_of + candidate_of
        excess += candidate_count - counted * candidate_of / of
        variance += baseline_of * candidate_of * counted * (of - counted) / (of * of * (of - 1))
        weight += baseline_of * candidate_of / of
    if not variance:
        return 1.0, 0.0
    return math.erfc(max(abs(excess) - 0.5, 0) / math.sqrt(2 * variance)), excess / weight


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct the p-values for the whole family by Holm's method. They stay in the order given."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def paired_means(differences: Sequence[float]) -> float:
    """The two-sided p of Student's paired test, but never below the chance that all signs agree.

    Without that floor, two pairs that differ by the same would be proof.
    """
    from scipy.special import stdtr

    count, differing = len(differences), sum(map(bool, differences))
    if differing < 2:
        return 1.0
    mean = math.fsum(differences) / count
    error = math.sqrt(math.fsum((each - mean) ** 2 for each in differences) / (count - 1) / count)
    return max(2 * float(stdtr(count - 1, -abs(mean) / error)) if error else 0.0, 0.5 ** (differing - 1))


def smallest_paired_change(discordant: int, pairs: int, alpha: float) -> float | None:
    """About the smallest change in a share that these pairs would have shown. `None` if not even the largest."""
    # The pairs that a change turns are discordant too, so this solves turned = reach · √(discordant + turned).
    reach = _reach(alpha)
    turned = reach * (reach / 2 + math.sqrt(reach**2 / 4 + discordant))
    change = turned / pairs if pairs else math.inf
    return change if change <= 1 else None


def smallest_change(strata: Iterable[Stratum], alpha: float) -> float | None:
    """About the smallest change in a share that these unpaired tasks would have shown, or `None`."""
    variance = weight = 0.0
    for baseline_count, baseline_of, candidate_count, candidate_of in strata:
        if baseline_of and candidate_of:
            # Drawn towards a half, or a flawless handful would seem to show anything.
            share = (baseline_count + candidate_count + 2) / (baseline_of + candidate_of + 4)
            pairs = baseline_of * candidate_of / (baseline_of + candidate_of)
            variance, weight = variance + pairs * share * (1 - share), weight + pairs
    change = (_reach(alpha) * math.sqrt(variance) + 0.5) / weight if weight else math.inf
    return change if change <= 1 else None


def mixes_differ(baseline: Sequence[int], candidate: Sequence[int]) -> float:
    """The p of a chi-squared test that both were drawn from one mix."""
    from scipy.special import chdtrc

    totals = (sum(baseline), sum(candidate))
    cells = [pair for pair in zip(baseline, candidate, strict=True) if sum(pair)]
    if not all(totals) or len(cells) < 2:
        return 1.0
    expected = [[sum(pair) * total / sum(totals) for total in totals] for pair in cells]
    statistic = sum(
        (seen - due) ** 2 / due
        for pair, dues in zip(cells, expected, strict=True)
        for seen, due in zip(pair, dues, strict=True)
    )
    return float(chdtrc(len(cells) - 1, statistic))


def signed_rank(differences: Sequence[float]) -> float:
    """The two-sided p of Wilcoxon's test."""
    from scipy.stats import wilcoxon

    return float(wilcoxon(differences).pvalue) if any(differences) else 1.0


def _reach(alpha: float) -> float:
    return _NORMAL.inv_cdf(1 - alpha / 2) + _NORMAL.inv_cdf(_POWER)
