"""Building a drift report."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from heapq import merge
from itertools import groupby, repeat

import numpy as np

from comparators.facts import Facts
from comparators.metrics import CATALOGUE, Metric, metric_named
from comparators.statistics.significance import signed_rank
from rollout.contract.model import Contract
from rollout.contract.sides import Side
from rollout.drift import events
from rollout.drift.changes import (
    BothThreads,
    Pairs,
    Tasks,
    Test,
    cells_of,
    conclude,
    left_untested,
    mix_of,
    paired_strata,
    paired_tests,
    unpaired_tests,
    worth_listing,
)
from rollout.drift.edits import commonest_edits
from rollout.drift.model import Contrast, DriftProfile, DriftReport, Spread
from rollout.drift.sides import Decided, Observed, Seen, read_decisions, read_side
from rollout.drift.summary import summarise
from rollout.policy.ladder import Segment
from rollout.reports.assurance import Assurance, build_assurance
from rollout.reports.behaviour import build_behaviour
from rollout.reports.behaviour_model import Behaviour
from rollout.reports.estimates import count_of
from rollout.reports.report import gated_measures
from rollout.state.transaction import View
from shadow.errors import InputError
from shadow.times import format_duration, format_time


def build_drift(
    view: View,
    baseline: Side,
    candidate: Side,
    *,
    pinned: Side | None = None,
    metrics: Sequence[str] = (),
    title: str | None = None,
    period: tuple[float, float] | None = None,
) -> DriftReport:
    """`period` is the time whose vetoes and spending are listed. Left out, it is the candidate's."""
    tested = _tested(view.state.contract, metrics)
    contrast, tests, observed = _contrast(view, baseline, candidate, tested)
    against_pinned, more_tests, _ = _contrast(view, pinned, candidate, tested) if pinned else (None, [], None)
    conclude(tests + more_tests, 1 - view.state.contract.confidence)
    for each in filter(None, (contrast, against_pinned)):
        each.changes = worth_listing(each.changes)
    edits, edits_read = commonest_edits(view, observed.sample)
    since, until = period or (observed.first_at or candidate.since, candidate.until)
    behaviour, assurance = _conduct(view, observed)
    report = DriftReport(
        **dict(contrast),
        name=view.state.contract.name,
        title=title or f"{candidate} against {baseline}",
        made_at=format_time(view.now),
        finding="no_change_shown",
        summary=[],
        candidate=_profile(view, observed)[0],
        pinned=against_pinned,
        edits=edits,
        edits_read=edits_read,
        events_since=format_time(since),
        events_until=format_time(min(until, view.now)),
        vetoes=events.vetoes(view, since, until),
        incidents=events.incidents(view, since, until),
        spending=events.spending(view, since, until),
        unauthorised_actions=events.unauthorised_actions(view, since, until),
        behaviour=behaviour,
        assurance=assurance,
        conditions=_conditions(view, contrast, len(tests) + len(more_tests)),
    )
    summarise(report)
    return report


def _conduct(view: View, observed: Observed) -> tuple[Behaviour | None, Assurance | None]:
    if observed.last_version is None or observed.first_at is None or observed.last_at is None:
        return None, None
    version, period = observed.last_version, (observed.first_at, math.nextafter(observed.last_at, math.inf))
    assurance = build_assurance(view, version, period)
    for check in assurance.checks:
        if check.calibration:  # A judge's reasons quote people, and the report is stored and sent.
            check.calibration.disagreements = []
    return build_behaviour(view, version, period=period), assurance


def _tested(contract: Contract, names: Sequence[str]) -> dict[str, Metric]:
    gated = gated_measures(contract)

    def meant_by(name: str) -> dict[str, Metric]:
        return {key: each for key, each in gated.items() if name in (key, each.name)} or {name: metric_named(name)}

    try:
        return {key: metric for name in names for key, metric in meant_by(name).items()} or gated
    except ValueError as error:
        raise InputError(str(error)) from None


def _contrast(
    view: View, baseline: Side, candidate: Side, tested: dict[str, Metric]
) -> tuple[Contrast, list[Test], Observed]:
    before, after, pairs = _observe(view, baseline, candidate)
    # A few tasks in common, as when one version follows another, are not worth the rest.
    paired = sum(pairs.values()) >= max(1, min(before.tasks.total(), after.tasks.total()) / 2)
    if paired:
        threads = _threads(view, before, after)
        tests = [test for name, metric in tested.items() for test in paired_tests(name, metric, pairs, threads)]
        compared = {name: paired_strata(metric, pairs) for name, metric in tested.items()}
    else:
        # Untouched drafts are reported first, so an open window would flatter the newer side.
        closed = math.nextafter(view.now - view.state.contract.outcome_window, math.inf)
        if max(before.last_at or 0, after.last_at or 0) >= closed:
            sides = (replace(side, until=min(side.until, closed)) for side in (baseline, candidate))
            before, after, _ = _observe(view, *sides)
            before.side, after.side = baseline, candidate
        sizes, threads = (_by_segment(view, before), _by_segment(view, after)), _threads(view, before, after)
        tests = [test for name, metric in tested.items() for test in unpaired_tests(name, metric, *sizes, threads)]
        compared = {name: set(cells_of(metric, sizes[0])) for name, metric in tested.items()}
    untested = [
        row
        for name, metric in tested.items()
        for row in left_untested(name, metric, _by_segment(view, after), compared[name])
    ]
    profile, decided = _profile(view, before)
    contrast = Contrast(
        baseline=profile,
        paired=paired,
        changes=[test.change for test in tests],
        untested=sorted(untested, key=lambda row: -row.bad),
        mix=mix_of({}, {}) if paired else mix_of(_by_segment(view, before), _by_segment(view, after), threads),
        length_p=_length_p(decided, read_decisions(view, after.sample)[0]) if paired else None,
    )
    return contrast, tests, after


def _observe(view: View, baseline: Side, candidate: Side) -> tuple[Observed, Observed, Pairs]:
    sides = (Observed(baseline), Observed(candidate))
    pairs: Counter[tuple[Segment, Facts, Facts]] = Counter()

    # Both sides come in the order of time and then of lot, so a task that they share comes twice in a row.
    numbered = [zip(read_side(view, each.side), repeat(index)) for index, each in enumerate(sides)]
    merged = merge(*numbered, key=lambda each: (each[0].at, each[0].lot))
    for _, group in groupby(merged, key=lambda each: each[0].task_id):
        found = {index: seen for seen, index in group}
        if len(found) == 2:
            before, after = found[0], found[1]
            # Compared with itself, a decision would pass for proof that nothing has changed.
            if before.version == after.version or _was_switched_off(view, before):
                del found[0]
            else:
                pairs[view.state.segments[after.segment], before.facts, after.facts] += 1
                for side, seen, other in ((sides[0], before, after), (sides[1], after, before)):
                    side.shown_alone += seen.shown and not other.shown
        for index, seen in found.items():
            sides[index].add(seen)
    return *sides, pairs


def _was_switched_off(view: View, seen: Seen) -> bool:
    """The silence of a version that has been replaced must not make any successor look better."""
    is_silent = seen.facts.did is None and seen.facts.kind in ("agent_errors", "pending")
    return is_silent and view.state.versions[seen.version].role in ("former", "idle")


def _by_segment(view: View, observed: Observed) -> Tasks:
    return {(view.state.segments[id], shown, facts): tasks for (id, shown, facts), tasks in observed.tasks.items()}


def _threads(view: View, *sides: Observed) -> BothThreads:
    before, after = ({view.state.segments[id]: each for id, each in side.threads.items()} for side in sides)
    return before, after


def _profile(view: View, observed: Observed) -> tuple[DriftProfile, list[Decided]]:
    facts: Counter[Facts] = Counter()
    for (_, _, each), tasks in observed.tasks.items():
        facts[each] += tasks
    kinds: Counter[str] = Counter()
    behaviours: Counter[str] = Counter()
    for each, tasks in facts.items():
        kinds[each.kind] += tasks
        behaviours.update({each.did: tasks} if each.did else {})
    decided, named = read_decisions(view, observed.sample)
    tools = Counter(tool for each in decided for tool in each.tools)
    described, by_segment = CATALOGUE | _tested(view.state.contract, ()), _by_segment(view, observed)
    metrics = {name: count_of(cells_of(metric, by_segment).values()) for name, metric in described.items()}
    profile = DriftProfile(
        name=str(observed.side),
        tasks=facts.total(),
        shown_alone=observed.shown_alone,
        counts=dict(kinds.most_common()),
        metrics={name: count for name, count in metrics.items() if count.of},
        behaviours={name: tasks / behaviours.total() for name, tasks in behaviours.most_common()},
        tools={name: calls / len(decided) for name, calls in tools.most_common()},
        length=_spread([each.length for each in decided]),
        cost=_spread([each.cost for each in decided]),
        latency_ms=_spread([each.latency_ms for each in decided]),
        versions=list(observed.versions),
        **named,
        first_task_at=None if observed.first_at is None else format_time(observed.first_at),
        last_task_at=None if observed.last_at is None else format_time(observed.last_at),
    )
    return profile, decided


def _spread(values: Sequence[float | None]) -> Spread | None:
    if not (known := [each for each in values if each is not None]):
        return None
    median, p95 = np.percentile(known, [50, 95], method="nearest").tolist()
    return Spread(median=median, p95=p95)


def _length_p(before: list[Decided], after: list[Decided]) -> float | None:
    lengths = {each.task_id: each.length for each in before if each.length is not None}
    differences = [
        each.length - lengths[each.task_id] for each in after if each.length is not None and each.task_id in lengths
    ]
    return signed_rank(differences) if differences else None


def _conditions(view: View, contrast: Contrast, tests: int) -> dict[str, str]:
    contract = view.state.contract
    method = (
        "exact McNemar test, on the tasks that are settled for both"
        if contrast.paired
        else "Cochran–Mantel–Haenszel test within segments and modes, on settled tasks whose window has closed"
    )
    conditions = {
        "method": method,
        "correction": f"Holm's, over {tests} tests, at {1 - contract.confidence:.3g}",
        "assumes": "threads that are independent of each other, and readings that were not picked by their content",
        "revision": str(view.state.ladder.revision),
        "outcome window": format_duration(contract.outcome_window),
        "text compared as": contract.compare.format,
        "write tools": ", ".join(name for name, tool in contract.tools.items() if tool.effect == "write"),
        "owner": contract.owner,
        "scope": contract.scope,
        "valid from": format_time(contract.valid_from) if contract.valid_from else None,
        "valid until": format_time(contract.valid_until) if contract.valid_until else None,
    }
    return {name: value for name, value in conditions.items() if value}
