"""The tests of a drift report, as functions of counts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from comparators.facts import Facts
from comparators.metrics.catalogue import Metric
from comparators.statistics.significance import holm, mantel_haenszel, mcnemar, mixes_differ, smallest_paired_change
from rollout.drift.dependence import Threads
from rollout.drift.model import COARSEST, Change, Mix, MixRow, Untested
from rollout.drift.strata import (
    EVEN,
    EXTREMES,
    Alike,
    Discordant,
    Group,
    Guess,
    Paired,
    readings_to_show,
    smallest_unpaired_change,
    widened,
)
from rollout.policy.ladder import Segment
from rollout.reports.estimates import Part, Parts, at_best, count_of, part_of, parts_of

T = TypeVar("T")
#: Tasks by segment, by whether their drafts were shown, and by their facts.
Tasks = Mapping[tuple[Segment, bool, Facts], int]
#: Tasks by segment, and by their facts on each side.
Pairs = Mapping[tuple[Segment, Facts, Facts], int]
#: The baseline's and the candidate's. The tasks of a segment that is left out are independent.
BothThreads = tuple[Mapping[Segment, Threads], Mapping[Segment, Threads]]

#: The part of α that the tests of topics get, if there are any.
FOR_TOPICS = 0.2
_SHIFT_P, _SHIFT_SHARE, _FEWEST_EXPECTED = 0.001, 0.05, 5
#: With a smaller share unread, testing a metric at its best would only repeat the test of the metric.
_MANY_UNREAD = 0.05
_NO_THREADS: BothThreads = ({}, {})


@dataclass(frozen=True, slots=True)
class ChangeTest:
    """One test, with what `conclude` needs to fill in its finding."""

    change: Change
    higher_is_better: bool
    #: From the α that one test of the family gets, the smallest change that it would have shown.
    sensitivity: Callable[[float], float | None]
    groups: Sequence[Alike]


def paired_tests(name: str, metric: Metric, pairs: Pairs, threads: BothThreads = _NO_THREADS) -> list[ChangeTest]:
    """Test a metric in each segment and overall, on tasks that both sides have decided."""
    return _with_best_case(metric, lambda each: _paired_tests(name, each, pairs, threads))


def unpaired_tests(
    name: str, metric: Metric, baseline: Tasks, candidate: Tasks, threads: BothThreads = _NO_THREADS
) -> list[ChangeTest]:
    """Test a metric in each segment and overall, on different tasks.

    Like is compared with like, so that neither the mix of traffic nor a change of stage is blamed on the agent.
    """
    return _with_best_case(metric, lambda each: _unpaired_tests(name, each, baseline, candidate, threads))


def strata_of(metric: Metric, side: Tasks) -> dict[tuple[Segment, bool], Parts]:
    """Sort a side's settled and unread tasks by segment, and by whether their drafts were shown."""
    tasks: defaultdict[tuple[Segment, bool], list[tuple[Facts, int]]] = defaultdict(list)
    for (segment, shown, facts), count in side.items():
        tasks[segment, shown].append((facts, count))
    return {stratum: parts for stratum, each in tasks.items() if (parts := parts_of(metric, each)).of}


def left_untested(
    name: str, metric: Metric, candidate: Tasks, compared: Container[tuple[Segment, bool]]
) -> list[Untested]:
    """List what falls outside the tests. A version that fails stays in shadow, so its failures gather there."""
    left: defaultdict[Segment, list[Parts]] = defaultdict(list)
    for stratum, parts in strata_of(metric, candidate).items():
        if stratum not in compared:
            left[stratum[0]].append(parts)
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
    """Give the strata that the paired tests cover."""
    segments = {segment for segment, *sides in pairs if all(part_of(metric, each) for each in sides)}
    return {(segment, shown) for segment in segments for shown in (False, True)}


def conclude(family: Sequence[ChangeTest], alpha: float) -> None:
    """Fill in the findings. All tests of one report share α.

    Those of topics get a fixed part of it, so that the segments' are no weaker for a hundred topics than for two.
    """
    of_topics = [each for each in family if each.change.topic is not None]
    _conclude([each for each in family if each.change.topic is None], alpha, 1 - FOR_TOPICS * bool(of_topics))
    _conclude(of_topics, alpha, FOR_TOPICS)


def worth_listing(changes: Sequence[Change]) -> list[Change]:
    """Leave out each test of a metric at its best, unless it shows a fall that the metric's own test does not."""
    own = {(each.metric, each.where): each for each in changes if not each.at_best}

    def adds_a_fall(best: Change) -> bool:
        change = own[best.metric, best.where]
        # The readings may show that the rewordings have made up for it.
        is_made_up_for = change.is_telling and not change.is_bounded and change.difference > best.difference / 2
        return best.finding == "worse" and change.finding == "no_change_shown" and not is_made_up_for

    return [each for each in changes if not each.at_best or adds_a_fall(each)]


def mix_of(baseline: Tasks, candidate: Tasks, threads: BothThreads = _NO_THREADS) -> Mix:
    """Give each segment's share of the tasks on both sides, and say whether the shares have shifted."""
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
    shifted, moved = shift_between(before, after, threads)
    return Mix(shifted=shifted, moved=moved, segments=rows)


def shift_between(before: Counter[T], after: Counter[T], threads: BothThreads = _NO_THREADS) -> tuple[bool, float]:
    """Say whether the tasks are spread otherwise over these groups, and what share of them has moved."""
    groups, totals = list(before | after), (before.total(), after.total())
    moved = sum(abs(after[each] / totals[1] - before[each] / totals[0]) for each in groups) / 2
    turns = [max((each.turns(lambda _: True) for each in side.values()), default=1) for side in threads]
    # Chi-squared finds shifts that are not there in groups of which a side can expect next to no tasks.
    smaller = min(total / most for total, most in zip(totals, turns, strict=True)) / sum(totals)
    large = [each for each in groups if (before[each] + after[each]) * smaller >= _FEWEST_EXPECTED]
    cells = [
        [*(side[each] for each in large), side.total() - sum(side[each] for each in large)] for side in (before, after)
    ]
    independent = ([round(tasks / most) for tasks in side] for side, most in zip(cells, turns, strict=True))
    return mixes_differ(*independent) < _SHIFT_P and moved >= _SHIFT_SHARE, moved


def _conclude(tests: Sequence[ChangeTest], alpha: float, part: float) -> None:
    """The corrected p allows for the `part` of α that these tests have, so every one is held against the whole."""
    for test, adjusted in zip(tests, holm([each.change.p for each in tests]), strict=True):
        change, for_one = test.change, alpha * part / len(tests)
        change.adjusted_p = min(1.0, adjusted / part)
        if change.adjusted_p <= alpha:
            change.finding = "better" if (change.difference > 0) == test.higher_is_better else "worse"
            continue
        change.smallest_change = test.sensitivity(for_one)
        if not change.is_telling:
            change.more_readings = readings_to_show(COARSEST, test.groups, for_one)


def _with_best_case(metric: Metric, tests_of: Callable[[Metric], Iterable[ChangeTest]]) -> list[ChangeTest]:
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


def _paired_tests(name: str, metric: Metric, pairs: Pairs, threads: BothThreads) -> Iterator[ChangeTest]:
    tables: defaultdict[Segment, Counter[tuple[Part, Part]]] = defaultdict(Counter)
    for (segment, before, after), tasks in pairs.items():
        if (was := part_of(metric, before)) and (now := part_of(metric, after)):
            tables[segment][was, now] += tasks
    paired = []
    for segment, table in tables.items():
        sides = (
            Parts(*(sum(tasks for pair, tasks in table.items() if pair[side] == part) for part in Parts._fields))
            for side in (0, 1)
        )
        paired.append((segment, Paired(_alike(metric, segment, sides, threads), table)))
    return (_paired_test(name, metric, scope, segments) for scope, segments in _by_scope(paired))


def _paired_test(name: str, metric: Metric, scope: Segment | None, segments: Sequence[Paired]) -> ChangeTest:
    groups, of = [each.sides for each in segments], sum(each.table.total() for each in segments)

    def discordant(guess: Guess) -> Discordant:
        return Discordant(*map(sum, zip(*(each.discordant(guess) for each in segments), strict=True)))

    def sensitivity(alpha: float) -> float | None:
        return widened(smallest_paired_change(sum(even.independent()), round(of / even.inflation), alpha), groups)

    ends = [(mcnemar(*pairs.independent()), (pairs.won - pairs.lost) / of) for pairs in map(discordant, EXTREMES)]
    even, change = discordant(EVEN), _change(name, scope, groups, ends)
    if not (change.baseline.unread or change.candidate.unread):
        change.baseline_only, change.candidate_only = round(even.lost), round(even.won)
    return ChangeTest(change, metric.higher_is_better, sensitivity, groups)


def _unpaired_tests(
    name: str, metric: Metric, baseline: Tasks, candidate: Tasks, threads: BothThreads
) -> Iterator[ChangeTest]:
    before, after = strata_of(metric, baseline), strata_of(metric, candidate)
    shared = [(key[0], _alike(metric, key[0], (before[key], after[key]), threads)) for key in before if key in after]
    for scope, groups in _by_scope(shared):
        ends = [mantel_haenszel(each.stratum(guess) for each in groups) for guess in EXTREMES]
        change = _change(name, scope, groups, ends)
        yield ChangeTest(change, metric.higher_is_better, partial(smallest_unpaired_change, groups), groups)


def _by_scope(groups: list[tuple[Segment, T]]) -> list[tuple[Segment | None, list[T]]]:
    """Each segment in order with its own groups, and then `None` with all of them."""
    own: defaultdict[Segment, list[T]] = defaultdict(list)
    for segment, group in groups:
        own[segment].append(group)
    return [*sorted(own.items()), (None, [group for _, group in groups])] if groups else []


def _change(name: str, scope: Segment | None, groups: Sequence[Alike], ends: list[tuple[float, float]]) -> Change:
    """`ends` has the p and the difference at both extremes. A change must show however the uncertain turn out."""
    before, after = (count_of(side.parts for side in sides) for sides in zip(*groups, strict=True))
    (_, lowest), (_, highest) = ends
    p, difference = (1, 0) if lowest < 0 < highest else min(ends, key=lambda end: abs(end[1]))
    language, cohort = scope or (None, None)
    return Change(
        metric=name, language=language, cohort=cohort, baseline=before, candidate=after, difference=difference, p=p
    )


def _alike(metric: Metric, segment: Segment, sides: Iterable[Parts], threads: BothThreads) -> Alike:
    def group(parts: Parts, own: Threads | None) -> Group:
        if own is None:
            return Group(parts)
        turns = own.turns(lambda facts: part_of(metric, facts) is not None)
        return Group(parts, turns, own.turns(lambda facts: part_of(metric, facts) in ("same", "different")))

    return Alike(*(group(parts, each.get(segment)) for parts, each in zip(sides, threads, strict=True)))
