"""The tests of a drift report, as functions of counts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from comparators.facts import Facts
from comparators.metrics import Metric
from comparators.statistics.significance import holm, mantel_haenszel, mcnemar, mixes_differ, smallest_paired_change
from rollout.drift.model import COARSEST, Change, Mix, MixRow, Untested
from rollout.drift.strata import (
    AGAINST_CANDIDATE,
    EVEN,
    FOR_CANDIDATE,
    Alike,
    Discordant,
    Group,
    Guess,
    Paired,
    readings_to_show,
    smallest_unpaired_change,
    widened,
)
from rollout.drift.threads import Threads
from rollout.policy.ladder import Segment
from rollout.reports.estimates import Part, Parts, at_best, count_of, part_of, parts_of

#: Tasks by segment, by whether their drafts were shown, and by their facts.
Tasks = Mapping[tuple[Segment, bool, Facts], int]
#: Tasks by segment, and by their facts on each side.
Pairs = Mapping[tuple[Segment, Facts, Facts], int]
#: The baseline's and the candidate's. The tasks of a segment that is left out are independent.
BothThreads = tuple[Mapping[Segment, Threads], Mapping[Segment, Threads]]

_SHIFT_P, _SHIFT_SHARE = 0.001, 0.05
#: With a smaller share unread, testing a metric at its best would only repeat the test of the metric.
_MANY_UNREAD = 0.05
_NO_THREADS: BothThreads = ({}, {})


@dataclass(frozen=True, slots=True)
class Test:
    change: Change
    higher_is_better: bool
    #: From the α that one test of the family gets, the smallest change that it would have shown.
    sensitivity: Callable[[float], float | None]
    groups: Sequence[Alike]


def paired_tests(name: str, metric: Metric, pairs: Pairs, threads: BothThreads = _NO_THREADS) -> list[Test]:
    return _with_best_case(metric, lambda each: _paired_tests(name, each, pairs, threads))


def unpaired_tests(
    name: str, metric: Metric, baseline: Tasks, candidate: Tasks, threads: BothThreads = _NO_THREADS
) -> list[Test]:
    """Like is compared with like, so that neither the mix of traffic nor a change of stage is blamed on the agent."""
    return _with_best_case(metric, lambda each: _unpaired_tests(name, each, baseline, candidate, threads))


def _with_best_case(metric: Metric, tests_of: Callable[[Metric], Iterable[Test]]) -> list[Test]:
    """What the rules find wrong takes no reading, so a rise in that is looked for however little was read."""
    tests = list(tests_of(metric))
    changes = [test.change for test in tests]
    places = {c.where for c in changes if any(s.unread >= _MANY_UNREAD * s.of for s in (c.baseline, c.candidate))}
    for test in tests_of(at_best(metric)) if places else ():
        if test.change.where in places:
            test.change.at_best = True
            # Fewer plain mistakes are no good news while the rewordings that took their place are unread.
            if test.change.difference >= 0:
                test.change.p = 1
            tests.append(test)
    return tests


def _paired_tests(name: str, metric: Metric, pairs: Pairs, threads: BothThreads) -> Iterator[Test]:
    tables: defaultdict[Segment, Counter[tuple[Part, Part]]] = defaultdict(Counter)
    for (segment, before, after), tasks in pairs.items():
        if (was := part_of(metric, before)) and (now := part_of(metric, after)):
            tables[segment][was, now] += tasks
    scopes: defaultdict[Segment | None, list[Paired]] = defaultdict(list)
    for segment, table in tables.items():
        sides = (
            Parts(*(sum(tasks for pair, tasks in table.items() if pair[side] == part) for part in Parts._fields))
            for side in (0, 1)
        )
        paired = Paired(_alike(metric, segment, sides, threads), table)
        for scope in (segment, None):
            scopes[scope].append(paired)
    return (_paired_test(name, metric, scope, scopes[scope]) for scope in _in_order(scopes))


def _paired_test(name: str, metric: Metric, scope: Segment | None, segments: Sequence[Paired]) -> Test:
    groups, of = [each.sides for each in segments], sum(each.table.total() for each in segments)

    def discordant(guess: Guess) -> Discordant:
        return Discordant(*map(sum, zip(*(each.discordant(guess) for each in segments), strict=True)))

    def outcome(guess: Guess) -> tuple[float, float]:
        pairs = discordant(guess)
        return mcnemar(*pairs.independent()), (pairs.won - pairs.lost) / of

    def sensitivity(alpha: float) -> float | None:
        return widened(smallest_paired_change(sum(even.independent()), round(of / even.inflation), alpha), groups)

    even, change = discordant(EVEN), _change(name, scope, groups, outcome)
    if not (change.baseline.unread or change.candidate.unread):
        change.baseline_only, change.candidate_only = round(even.lost), round(even.won)
    return Test(change, metric.higher_is_better, sensitivity, groups)


def _unpaired_tests(
    name: str, metric: Metric, baseline: Tasks, candidate: Tasks, threads: BothThreads
) -> Iterator[Test]:
    before, after = cells_of(metric, baseline), cells_of(metric, candidate)
    scopes: defaultdict[Segment | None, list[Alike]] = defaultdict(list)
    for cell in filter(after.__contains__, before):
        alike = _alike(metric, cell[0], (before[cell], after[cell]), threads)
        for scope in (cell[0], None):
            scopes[scope].append(alike)
    return (_unpaired_test(name, metric, scope, scopes[scope]) for scope in _in_order(scopes))


def _unpaired_test(name: str, metric: Metric, scope: Segment | None, groups: Sequence[Alike]) -> Test:
    change = _change(name, scope, groups, lambda guess: mantel_haenszel(each.stratum(guess) for each in groups))
    return Test(change, metric.higher_is_better, partial(smallest_unpaired_change, groups), groups)


def _change(
    name: str, scope: Segment | None, groups: Sequence[Alike], outcome: Callable[[Guess], tuple[float, float]]
) -> Change:
    """`outcome` gives the p and the difference. A change has to show whichever way the uncertain tasks turn out."""
    before, after = (count_of(side.parts for side in sides) for sides in zip(*groups, strict=True))
    ends = [outcome(each) for each in (AGAINST_CANDIDATE, FOR_CANDIDATE)]
    (_, lowest), (_, highest) = ends
    p, difference = (1, 0) if lowest < 0 < highest else min(ends, key=lambda end: abs(end[1]))
    return Change(metric=name, **_named(scope), baseline=before, candidate=after, difference=difference, p=p)


def _alike(metric: Metric, segment: Segment, sides: Iterable[Parts], threads: BothThreads) -> Alike:
    def group(parts: Parts, own: Threads | None) -> Group:
        if own is None:
            return Group(parts)
        turns = own.turns(lambda facts: part_of(metric, facts) is not None)
        return Group(parts, turns, own.turns(lambda facts: part_of(metric, facts) in ("same", "different")))

    return Alike(*(group(parts, each.get(segment)) for parts, each in zip(sides, threads, strict=True)))


def cells_of(metric: Metric, side: Tasks) -> dict[tuple[Segment, bool], Parts]:
    """By segment and mode, where there is a task that is settled or unread."""
    tasks: defaultdict[tuple[Segment, bool], list[tuple[Facts, int]]] = defaultdict(list)
    for (segment, shown, facts), count in side.items():
        tasks[segment, shown].append((facts, count))
    return {cell: parts for cell, each in tasks.items() if (parts := parts_of(metric, each)).of}


def left_untested(
    name: str, metric: Metric, candidate: Tasks, compared: Container[tuple[Segment, bool]]
) -> list[Untested]:
    """What falls outside the tests. A version that fails stays in shadow, so this is where its failures gather."""
    left: defaultdict[Segment, list[Parts]] = defaultdict(list)
    for cell, parts in cells_of(metric, candidate).items():
        if cell not in compared:
            left[cell[0]].append(parts)
    counts = {segment: count_of(left[segment]) for segment in sorted(left)}
    return [
        Untested(
            metric=name,
            **segment._asdict(),
            candidate=each,
            bad=each.of - each.count - each.unread if metric.higher_is_better else each.count,
        )
        for segment, each in counts.items()
    ]


def paired_strata(metric: Metric, pairs: Pairs) -> set[tuple[Segment, bool]]:
    segments = {segment for segment, *sides in pairs if all(part_of(metric, each) for each in sides)}
    return {(segment, shown) for segment in segments for shown in (False, True)}


def conclude(family: Sequence[Test], alpha: float) -> None:
    """Fill in the findings. All tests of one report are one family."""
    for test, adjusted in zip(family, holm([each.change.p for each in family]), strict=True):
        change = test.change
        change.adjusted_p = adjusted
        if adjusted <= alpha:
            change.finding = "better" if (change.difference > 0) == test.higher_is_better else "worse"
            continue
        change.smallest_change = test.sensitivity(alpha / len(family))
        if not change.is_telling:
            change.more_readings = readings_to_show(COARSEST, test.groups, alpha / len(family))


def worth_listing(changes: Sequence[Change]) -> list[Change]:
    """A metric at its best is listed only where it shows a fall on which the metric's own test has nothing to say."""
    own = {(each.metric, each.where): each for each in changes if not each.at_best}

    def adds_a_fall(best: Change) -> bool:
        change = own[best.metric, best.where]
        # The readings may show that the rewordings have made up for it.
        is_made_up_for = change.is_telling and not change.is_bounded and change.difference > best.difference / 2
        return best.finding == "worse" and change.finding == "no_change_shown" and not is_made_up_for

    return [each for each in changes if not each.at_best or adds_a_fall(each)]


def mix_of(baseline: Tasks, candidate: Tasks, threads: BothThreads = _NO_THREADS) -> Mix:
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
    turns = [max((each.turns(lambda _: True) for each in side.values()), default=1) for side in threads]
    independent = ([round(size[each] / most) for each in segments] for size, most in zip(sizes, turns, strict=True))
    is_real = mixes_differ(*independent) < _SHIFT_P
    return Mix(shifted=is_real and moved >= _SHIFT_SHARE, moved=moved, segments=rows)


def _in_order(scopes: Mapping[Segment | None, object]) -> list[Segment | None]:
    return [*sorted(each for each in scopes if each), None] if scopes else []


def _named(scope: Segment | None) -> dict[str, Any]:
    return scope._asdict() if scope else {"language": None, "cohort": None}
