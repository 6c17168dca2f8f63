"""The tests of a drift report, as functions of counts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from comparators.facts import Facts
from comparators.grades import counted
from comparators.metrics import Metric
from comparators.significance import (
    Stratum,
    holm,
    mantel_haenszel,
    mcnemar,
    mixes_differ,
    smallest_change,
    smallest_paired_change,
)
from rollout.policy.ladder import Segment
from rollout.reports.drift.model import Change, Count, Mix, MixRow, Untested

#: Tasks by segment, by whether their drafts were shown, and by their facts.
Tasks = Mapping[tuple[Segment, bool, Facts], int]
#: Tasks by segment, and by their facts on each side.
Pairs = Mapping[tuple[Segment, Facts, Facts], int]

_SHIFT_P, _SHIFT_SHARE = 0.001, 0.05


@dataclass(frozen=True, slots=True)
class Test:
    change: Change
    higher_is_better: bool
    #: From the α that one test of the family gets, the smallest change that it would have shown.
    sensitivity: Callable[[float], float | None]


def paired_tests(name: str, metric: Metric, pairs: Pairs) -> list[Test]:
    tables: defaultdict[Segment | None, Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for (segment, before, after), tasks in pairs.items():
        was, now = counted(metric, before), counted(metric, after)
        if was is not None and now is not None:
            for scope in (segment, None):
                tables[scope][was, now] += tasks
    tests = []
    for scope in _in_order(tables):
        table = tables[scope]
        both, lost, won, of = table[True, True], table[True, False], table[False, True], table.total()
        change = Change(
            metric=name,
            **_named(scope),
            baseline=Count(count=both + lost, of=of),
            candidate=Count(count=both + won, of=of),
            baseline_only=lost,
            candidate_only=won,
            difference=(won - lost) / of,
            p=mcnemar(lost, won),
        )
        tests.append(Test(change, metric.higher_is_better, partial(smallest_paired_change, lost + won, of)))
    return tests


def unpaired_tests(name: str, metric: Metric, baseline: Tasks, candidate: Tasks) -> list[Test]:
    """Like is compared with like, so that neither the mix of traffic nor a change of stage is blamed on the agent."""
    cells: defaultdict[tuple[Segment, bool], list[int]] = defaultdict(lambda: [0, 0, 0, 0])
    for offset, side in ((0, baseline), (2, candidate)):
        for (segment, shown, facts), tasks in side.items():
            if (is_counted := counted(metric, facts)) is not None:
                cells[segment, shown][offset] += tasks * is_counted
                cells[segment, shown][offset + 1] += tasks
    scopes: defaultdict[Segment | None, list[Stratum]] = defaultdict(list)
    for (segment, _), cell in cells.items():
        if cell[1] and cell[3]:
            for scope in (segment, None):
                scopes[scope].append(Stratum(*cell))
    tests = []
    for scope in _in_order(scopes):
        strata = scopes[scope]
        sums, (p, difference) = [sum(column) for column in zip(*strata, strict=True)], mantel_haenszel(strata)
        before, after = Count(count=sums[0], of=sums[1]), Count(count=sums[2], of=sums[3])
        change = Change(metric=name, **_named(scope), baseline=before, candidate=after, difference=difference, p=p)
        tests.append(Test(change, metric.higher_is_better, partial(smallest_change, strata)))
    return tests


def left_untested(
    name: str, metric: Metric, candidate: Tasks, compared: Container[tuple[Segment, bool]]
) -> list[Untested]:
    """What falls outside the tests. A version that fails stays in shadow, so this is where its failures gather."""
    tables: defaultdict[Segment, Counter[bool]] = defaultdict(Counter)
    for (segment, shown, facts), tasks in candidate.items():
        if (segment, shown) not in compared and (is_counted := counted(metric, facts)) is not None:
            tables[segment][is_counted] += tasks
    return [
        Untested(
            metric=name,
            **segment._asdict(),
            candidate=Count(count=table[True], of=table.total()),
            bad=table[not metric.higher_is_better],
        )
        for segment, table in sorted(tables.items())
    ]


def settled_strata(metric: Metric, side: Tasks) -> set[tuple[Segment, bool]]:
    return {(segment, shown) for segment, shown, facts in side if counted(metric, facts) is not None}


def paired_strata(metric: Metric, pairs: Pairs) -> set[tuple[Segment, bool]]:
    segments = {segment for segment, *sides in pairs if all(counted(metric, each) is not None for each in sides)}
    return {(segment, shown) for segment in segments for shown in (False, True)}


def conclude(family: Sequence[Test], alpha: float) -> None:
    """Fill in the findings. All tests of one report are one family."""
    for test, adjusted in zip(family, holm([each.change.p for each in family]), strict=True):
        change = test.change
        change.adjusted_p = adjusted
        if adjusted <= alpha:
            change.finding = "better" if (change.difference > 0) == test.higher_is_better else "worse"
        else:
            change.smallest_change = test.sensitivity(alpha / len(family))


def mix_of(baseline: Tasks, candidate: Tasks) -> Mix:
    sizes: list[Counter[Segment]] = [Counter(), Counter()]
    for size, side in zip(sizes, (baseline, candidate), strict=True):
        for (segment, _, _), tasks in side.items():
            size[segment] += tasks
    before, after = sizes
    if not before or not after:
        return Mix(shifted=False, moved=0, segments=[])
    segments = sorted(before | after)
    rows = [
        MixRow(**s._asdict(), baseline=before[s] / before.total(), candidate=after[s] / after.total()) for s in segments
    ]
    moved = sum(abs(row.candidate - row.baseline) for row in rows) / 2
    is_real = mixes_differ([before[each] for each in segments], [after[each] for each in segments]) < _SHIFT_P
    return Mix(shifted=is_real and moved >= _SHIFT_SHARE, moved=moved, segments=rows)


def _in_order(scopes: Mapping[Segment | None, object]) -> list[Segment | None]:
    return [*sorted(each for each in scopes if each), None] if scopes else []


def _named(scope: Segment | None) -> dict[str, Any]:
    return scope._asdict() if scope else {"language": None, "cohort": None}
