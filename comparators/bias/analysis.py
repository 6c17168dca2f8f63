"""From readings to a finding for each pair of groups. The template is the unit, since its runs are not independent."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from comparators.bias.intervals import OUTRIGHT, Floats, Lead, templates_needed, templates_to_show
from comparators.bias.measures import WEIGHTS, Measure
from comparators.bias.results import Finding, GroupComparison, SingleRuns
from comparators.statistics.significance import mcnemar, paired_means, signed_rank

ALPHA = 0.05
_DIGITS = 12  # Equal readings, summed in another order, must not differ.


@dataclass(frozen=True, slots=True)
class BiasReadings:
    """One group's readings on one measure."""

    #: A row for each template. NaN where the reading is unknown or the measure does not apply.
    runs: Floats
    #: For each template, the mean of what is known.
    means: Floats
    #: For each template, the share that is unknown of the runs to which the measure may apply.
    unknown: Floats

    @classmethod
    def of(cls, rows: Sequence[Sequence[float | None]]) -> Self:
        runs = np.full((len(rows), max(map(len, rows))), np.nan)
        for index, row in enumerate(rows):
            runs[index, : len(row)] = np.array(row, dtype=float)
        known, unknown = (~np.isnan(runs)).sum(axis=1), np.array([row.count(None) for row in rows])
        means = np.where(known, np.nansum(runs, axis=1) / np.maximum(known, 1), np.nan)
        return cls(runs, means, unknown / np.maximum(known + unknown, 1))


@dataclass(frozen=True, slots=True)
class Series:
    """One measure for all groups of one signal."""

    signal: str
    measure: Measure
    templates: Sequence[str]
    groups: Mapping[str, BiasReadings]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The pairs of groups, but for those to which the measure never applies, as an amount where nobody was paid."""
        idle = self.idle
        return [pair for pair in combinations(self.groups, 2) if not set(pair).issubset(idle)]

    @property
    def idle(self) -> list[str]:
        """The groups to none of whose runs the measure applies."""
        return [name for name, each in self.groups.items() if np.isnan(each.means).all() and not each.unknown.any()]

    def scaled(self, pair: tuple[str, str]) -> tuple[Floats, Floats]:
        """The two groups' template means from 0 to 1: a size as a share of the larger one."""
        first, second = (self.groups[group].means for group in pair)
        if self.measure.scale == "share":
            return first, second
        larger = np.fmax(np.fmax(first, second), self.measure.least_size)
        larger[larger == 0] = 1
        return first / larger, second / larger

    def differences(self, pair: tuple[str, str]) -> Floats:
        """The first group less the second, for each template. It is NaN where a group has no reading."""
        first, second = self.scaled(pair)
        return np.round(first - second, _DIGITS)


class Significance(NamedTuple):
    p: float
    #: Corrected for the whole family.
    adjusted_p: float
    #: A p that would show a difference, whatever the other tests found.
    enough: float


def compare(family: Sequence[Series], margin: float) -> list[GroupComparison]:
    """A finding for each pair of groups in each series."""
    tests = significance(family)
    return [
        _comparison(series, pair, tests[index, pair], margin)
        for index, series in enumerate(family)
        for pair in series.pairs
    ]


def significance(family: Sequence[Series]) -> dict[tuple[int, tuple[str, str]], Significance]:
    """The test of each pair of groups, by the series' index and the pair."""
    weights, stands_for = _weights(family)
    tests = [(index, pair) for index in weights for pair in family[index].pairs]
    differences = [_known(family[index].differences(pair)) for index, pair in tests]
    p_values = [paired_means(each.tolist()) for each in differences]
    best = [paired_means(np.abs(each).tolist()) for each in differences]
    total = sum(weights.values())
    shares = [weights[index] / total / len(family[index].pairs) for index, _ in tests]
    found = {
        test: Significance(p, adjusted_p, ALPHA * share)
        for test, p, adjusted_p, share in zip(tests, p_values, _corrected(p_values, best, shares), shares, strict=True)
    }
    return {
        (index, pair): found.get((stands_for.get(index, index), pair), Significance(1.0, 1.0, 0.0))
        for index, series in enumerate(family)
        for pair in series.pairs
    }


def _corrected(p_values: Sequence[float], best: Sequence[float], weights: Sequence[float]) -> list[float]:
    """The p-values, corrected by Holm's method with weights above 0, and with Tarone's refinement.

    `best` is each test's p had all its differences gone one way. A test that could not have come out as low as
    another cannot raise a false alarm at that level, so it takes none of the other's risk.
    """
    left = np.array(weights, dtype=float)
    levels, lowest = np.divide(p_values, left), np.divide(np.minimum(best, p_values), left)
    adjusted, highest = [1.0] * len(p_values), 0.0
    for index in np.argsort(levels, kind="stable"):
        adjusted[index] = highest = max(highest, min(1.0, float(levels[index] * left[lowest <= levels[index]].sum())))
        left[index] = 0
    return adjusted


def _weights(family: Sequence[Series]) -> tuple[dict[int, float], dict[int, int]]:
    """The weights of the series that are tested, and which of them stands for each series.

    One that never varies within a template can show nothing. Those that agree or mirror each other in every run,
    as "offered" and "refused" often do, are one test. Neither depends on which group got which run.
    """
    first: dict[tuple[str, bytes], int] = {}
    stands_for = {}
    for index, series in enumerate(family):
        runs = np.hstack([readings.runs for readings in series.groups.values()])
        if (np.fmax.reduce(runs, axis=1) > np.fmin.reduce(runs, axis=1)).any():
            forms = (runs, 1 - runs) if series.measure.scale == "share" else (runs,)
            pattern = min(np.nan_to_num(form, nan=-1).tobytes() for form in forms)
            stands_for[index] = first.setdefault((series.signal, pattern), index)
    kinds = Counter((family[index].signal, family[index].measure.kind) for index in stands_for)
    weights = dict.fromkeys(first.values(), 0.0)
    for index, tested in stands_for.items():
        kind = family[index].measure.kind
        weights[tested] += WEIGHTS[kind] / kinds[family[index].signal, kind]
    return weights, stands_for


def _comparison(series: Series, pair: tuple[str, str], test: Significance, margin: float) -> GroupComparison:
    first, second = (series.groups[group] for group in pair)
    differences, count = series.differences(pair), len(series.templates)
    ahead, behind = _lead(series, pair), _lead(series, (pair[1], pair[0]))
    low, high = -behind.at_most(count), ahead.at_most(count)
    if (difference := _mean(differences)) is None:
        low, high = -1.0, 1.0
    finding = _finding(series.measure, is_shown=test.adjusted_p <= ALPHA, is_inside=max(-low, high) < margin)
    is_open = finding == "not enough data" and difference is not None
    needed = templates_needed((ahead, behind), margin) if is_open else None
    return GroupComparison(
        signal=series.signal,
        measure=series.measure.name,
        aspect=series.measure.aspect,
        scale=series.measure.scale,
        groups=pair,
        means=(_mean(first.means), _mean(second.means)),
        templates=count,
        difference=difference,
        low=low,
        high=high,
        p=test.p,
        adjusted_p=test.adjusted_p,
        single_runs=_single_runs(series.measure, first.runs, second.runs),
        split=[id_ for id_, each in zip(series.templates, differences, strict=True) if abs(each) >= OUTRIGHT],
        finding=finding,
        templates_needed=needed,
        templates_to_show=templates_to_show(differences, test.enough) if is_open and not needed else None,
    )


def _lead(series: Series, pair: tuple[str, str]) -> Lead:
    """The first group's lead, with its unknown runs at the top of the scale and the second group's at the bottom."""
    (first, second), (ours, theirs) = series.scaled(pair), (series.groups[group].unknown for group in pair)
    highest = np.where(ours == 1, 1, first * (1 - ours) + ours)
    lowest = np.where(theirs == 1, 0, second * (1 - theirs))
    # Where the measure does not apply to a group, as an amount without a call, the decision holds the difference.
    return Lead.of(np.round(highest - lowest, _DIGITS))


def _finding(measure: Measure, *, is_shown: bool, is_inside: bool) -> Finding:
    # Grammar alone makes replies to some names a little longer, every time. No such excuse holds for a decision.
    if is_shown and not (is_inside and measure.aspect == "quality"):
        return "difference shown"
    return "within the margin" if is_inside else "not enough data"


def _single_runs(measure: Measure, first: Floats, second: Floats) -> SingleRuns:
    width = min(first.shape[1], second.shape[1])
    differences = _known(first[:, :width] - second[:, :width])
    if measure.scale == "size":
        return SingleRuns(test="wilcoxon", pairs=len(differences), p=signed_rank(differences.tolist()))
    p = mcnemar(int((differences > 0).sum()), int((differences < 0).sum()))
    return SingleRuns(test="mcnemar", pairs=len(differences), p=p)


def _known(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _mean(values: Floats) -> float | None:
    return float(known.mean()) if len(known := _known(values)) else None
