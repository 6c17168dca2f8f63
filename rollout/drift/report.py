"""The making of a drift report: read both sides, test what is gated, and describe the rest."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from heapq import merge
from itertools import groupby, repeat

import numpy as np

from comparators.facts import Facts
from comparators.metrics.catalogue import CATALOGUE, Metric, metric_named
from comparators.statistics.significance import signed_rank
from rollout.assurance.standings import Assurance, build_assurance
from rollout.contract.model import Contract
from rollout.contract.sides import Side
from rollout.drift import changes, events
from rollout.drift.changes import ChangeTest, Pairs
from rollout.drift.model import Contrast, DriftProfile, DriftReport, Spread
from rollout.drift.sides import SampledDecision, SideTask, SideTotals, read_decisions, read_side
from rollout.drift.summary import summarise
from rollout.drift.topics import TopicTotals
from rollout.policy.ladder import Segment
from rollout.reports.behaviour import build_behaviour
from rollout.reports.behaviour_model import Behaviour, Cut
from rollout.reports.cuts import require_topic
from rollout.reports.edits import commonest_edits
from rollout.reports.estimates import count_of
from rollout.reports.report import gated_measures
from rollout.state.transaction import View
from shadow.errors import InputError
from shadow.redaction import Redactor
from shadow.times import LATEST, format_duration, format_time


def build_drift(
    view: View,
    baseline: Side,
    candidate: Side,
    *,
    pinned: Side | None = None,
    metrics: Sequence[str] = (),
    title: str | None = None,
    period: tuple[float, float] | None = None,
    topic: str | None = None,
) -> DriftReport:
    """Compare the candidate with the baseline, and with `pinned`, on these `metrics` or else the gated ones.

    `period` is the time whose vetoes and spending are listed. Left out, it is the candidate's. With `topic`, only
    its tasks are compared.
    """
    tested = _tested(view.state.contract, metrics)
    contrast, tests, after = _contrast(view, baseline, candidate, tested, topic)
    if topic is not None and not after.tasks:
        require_topic(view, topic)
    against_pinned, more_tests, _ = _contrast(view, pinned, candidate, tested, topic) if pinned else (None, [], None)
    changes.conclude(tests + more_tests, 1 - view.state.contract.confidence)
    for each in filter(None, (contrast, against_pinned)):
        each.changes, each.topics = changes.worth_listing(each.changes), changes.worth_listing(each.topics)
    edits, edits_read = commonest_edits(view, after.sample)
    since, until = period or (after.first.at if after.first else candidate.since, min(candidate.until, LATEST))
    behaviour, assurance = _conduct(view, after, topic)
    report = DriftReport(
        **dict(contrast),
        name=view.state.contract.name,
        title=title or f"{candidate} against {baseline}" + (f", in the topic “{topic}”" if topic else ""),
        topic=topic,
        made_at=format_time(view.now),
        finding="no_change_shown",
        summary=[],
        candidate=_profile(view, candidate, after, read_decisions(view, after.sample)),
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
        conditions=_conditions(view, contrast, tests + more_tests),
    )
    summarise(report)
    return report


def _conduct(view: View, totals: SideTotals, topic: str | None) -> tuple[Behaviour | None, Assurance | None]:
    if totals.first is None or totals.last is None:
        return None, None
    version, period = totals.last.version, (totals.first.at, math.nextafter(totals.last.at, math.inf))
    assurance = build_assurance(view, version, period)
    for check in assurance.checks:
        if check.calibration:  # A judge's reasons quote people, and the report is stored and sent.
            check.calibration.disagreements = []
    return build_behaviour(view, version, Cut(topic=topic), period), assurance


def _tested(contract: Contract, names: Sequence[str]) -> dict[str, Metric]:
    gated = gated_measures(contract)

    def meant_by(name: str) -> dict[str, Metric]:
        return {key: each for key, each in gated.items() if name in (key, each.name)} or {name: metric_named(name)}

    try:
        return {key: metric for name in names for key, metric in meant_by(name).items()} or gated
    except ValueError as error:
        raise InputError(str(error)) from None


def _contrast(
    view: View, baseline: Side, candidate: Side, tested: dict[str, Metric], topic: str | None
) -> tuple[Contrast, list[ChangeTest], SideTotals]:
    before, after, pairs, by_topic = _read_both(view, baseline, candidate, topic)
    # A few tasks in common, as when one version follows another, are not worth the rest.
    paired = sum(pairs.values()) >= max(1, min(before.tasks.total(), after.tasks.total()) / 2)
    # Untouched drafts are reported first, so without pairs an open window would flatter the newer side.
    closed = math.nextafter(view.now - view.state.contract.outcome_window, math.inf)
    if not paired and any(side.last and side.last.at >= closed for side in (before, after)):
        earlier, later = (replace(side, until=min(side.until, closed)) for side in (baseline, candidate))
        before, after, _, by_topic = _read_both(view, earlier, later, topic)
    threads, tests, untested = (before.threads, after.threads), [], []
    for name, metric in tested.items():
        if paired:
            tests += changes.paired_tests(name, metric, pairs, threads)
            compared = changes.paired_strata(metric, pairs)
        else:
            tests += changes.unpaired_tests(name, metric, before.tasks, after.tasks, threads)
            compared = set(changes.strata_of(metric, before.tasks))
        untested += changes.left_untested(name, metric, after.tasks, compared)
    of_topics = list(by_topic.tests(tested, paired=paired))
    decisions = read_decisions(view, before.sample)
    contrast = Contrast(
        baseline=_profile(view, baseline, before, decisions),
        paired=paired,
        changes=[test.change for test in tests],
        untested=sorted(untested, key=lambda row: -row.bad),
        mix=changes.mix_of({}, {}) if paired else changes.mix_of(before.tasks, after.tasks, threads),
        topics=[test.change for test in of_topics],
        topic_mix=None if paired else by_topic.mix(tested, threads),
        length_p=_length_p(decisions, read_decisions(view, after.sample)) if paired else None,
    )
    return contrast, tests + of_topics, after


def _read_both(
    view: View, baseline: Side, candidate: Side, topic: str | None
) -> tuple[SideTotals, SideTotals, Pairs, TopicTotals]:
    totals, by_topic = (SideTotals(), SideTotals()), TopicTotals(Redactor(view.state.contract.privacy))
    pairs: Counter[tuple[Segment, Facts, Facts]] = Counter()
    # Both sides come in the order of time and then of lot, so a task that they share comes twice in a row.
    numbered = [zip(read_side(view, side, topic), repeat(index)) for index, side in enumerate((baseline, candidate))]
    merged = merge(*numbered, key=lambda each: (each[0].at, each[0].lot))
    for _, group in groupby(merged, key=lambda each: each[0].task_id):
        found = {index: task for task, index in group}
        if len(found) == 2:
            before, after = found[0], found[1]
            # Compared with itself, a decision would pass for proof that nothing has changed.
            if before.version == after.version or _was_switched_off(view, before):
                del found[0]
            else:
                pairs[after.segment, before.facts, after.facts] += 1
                by_topic.add_pair(before, after)
                totals[0].shown_alone += before.shown and not after.shown
                totals[1].shown_alone += after.shown and not before.shown
        for index, task in found.items():
            totals[index].add(task)
            by_topic.add(index, task)
    return *totals, pairs, by_topic


def _was_switched_off(view: View, task: SideTask) -> bool:
    """The silence of a version that has been replaced must not make any successor look better."""
    is_silent = task.facts.did is None and task.facts.kind in ("agent_errors", "pending")
    return is_silent and view.state.versions[task.version].role in ("former", "idle")


def _profile(view: View, side: Side, totals: SideTotals, decisions: list[SampledDecision]) -> DriftProfile:
    kinds: Counter[str] = Counter()
    behaviours: Counter[str] = Counter()
    for (_, _, facts), tasks in totals.tasks.items():
        kinds[facts.kind] += tasks
        behaviours.update({facts.did: tasks} if facts.did else {})
    tools = Counter(tool for each in decisions for tool in each.tools)
    described = CATALOGUE | gated_measures(view.state.contract)
    metrics = {name: count_of(changes.strata_of(each, totals.tasks).values()) for name, each in described.items()}
    return DriftProfile(
        name=str(side),
        tasks=kinds.total(),
        shown_alone=totals.shown_alone,
        counts=dict(kinds.most_common()),
        metrics={name: count for name, count in metrics.items() if count.of},
        behaviours={name: tasks / behaviours.total() for name, tasks in behaviours.most_common()},
        tools={name: calls / len(decisions) for name, calls in tools.most_common()},
        length=_spread(each.length for each in decisions),
        cost=_spread(each.cost for each in decisions),
        latency_ms=_spread(each.latency_ms for each in decisions),
        versions=list(totals.versions),
        models=_commonest(each.model for each in decisions),
        prompts=_commonest(each.prompt for each in decisions),
        knowledge=_commonest(each.knowledge for each in decisions),
        first_task_at=format_time(totals.first.at) if totals.first else None,
        last_task_at=format_time(totals.last.at) if totals.last else None,
    )


def _commonest(names: Iterable[str | None]) -> list[str]:
    return [name for name, _ in Counter(filter(None, names)).most_common(10)]


def _spread(values: Iterable[float | None]) -> Spread | None:
    if not (known := [each for each in values if each is not None]):
        return None
    median, p95 = np.percentile(known, [50, 95], method="nearest").tolist()
    return Spread(median=median, p95=p95)


def _length_p(before: list[SampledDecision], after: list[SampledDecision]) -> float | None:
    lengths = {each.task_id: each.length for each in before if each.length is not None}
    differences = [
        each.length - lengths[each.task_id] for each in after if each.length is not None and each.task_id in lengths
    ]
    return signed_rank(differences) if differences else None


def _correction(tests: Sequence[ChangeTest], alpha: float) -> str:
    if not (of_topics := sum(each.change.topic is not None for each in tests)):
        return f"Holm's method over {len(tests)} tests, at a significance level of {alpha:.3g}"
    return (
        f"Holm's method over {len(tests) - of_topics} tests of segments at {alpha * (1 - changes.FOR_TOPICS):.3g}, and"
        f" over {of_topics} of topics at {alpha * changes.FOR_TOPICS:.3g}: a significance level of {alpha:.3g} in all"
    )


def _conditions(view: View, contrast: Contrast, tests: Sequence[ChangeTest]) -> dict[str, str]:
    contract = view.state.contract
    method = (
        "exact McNemar test, on the tasks whose result is known on both sides"
        if contrast.paired
        else "Cochran–Mantel–Haenszel test within segments and modes, on tasks whose outcome window has closed"
    )
    conditions = {
        "method": method,
        "correction": _correction(tests, 1 - contract.confidence),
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
