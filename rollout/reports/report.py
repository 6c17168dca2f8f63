"""Building the report from the counters. It reads no task, so its cost does not grow with them."""

from collections import Counter
from collections.abc import Collection

from comparators.evidence.counters import load_totals
from comparators.facts import CLASSES, Facts
from comparators.metrics import (
    CATALOGUE,
    CHECK,
    OF_BEHAVIOUR,
    SIGNAL,
    Metric,
    Share,
    count_unread,
    for_people,
    metric_named,
    share,
)
from comparators.statistics.sequential import interval
from consumers.dead_letters import count_rejected
from rollout.contract.model import Contract
from rollout.ladder.assessment import Assessment, Standing, assess
from rollout.ladder.versions import isolation_of
from rollout.policy.gates import GateVerdict
from rollout.policy.ladder import Segment
from rollout.reports import live
from rollout.reports.model import (
    GateReport,
    MetricReport,
    Report,
    SegmentReport,
    VersionReport,
    VetoReport,
)
from rollout.reports.notes import notes
from rollout.reports.signals import has_matched, why_unmatched
from rollout.state.state import State
from rollout.state.transaction import View
from shadow.redaction import Redactor
from shadow.store.records import count_unmatched
from shadow.times import format_time

_MOST_VETOES = 1000
_VERBS = {"pass": "passes", "hold": "holds", "fail": "fails"}


def build_report(view: View, label: str | None = None) -> Report:
    return report_on(view, assess(view, view.state.version(label)))


def report_on(view: View, assessment: Assessment, only: Collection[Segment] | None = None) -> Report:
    """`only` limits its `segments`, and none of its figures."""
    db, state, version = view.db, view.state, assessment.version
    totals = {state.segments[id]: tasks for id, tasks in load_totals(db, state.id, version.label).items()}
    standings = {standing.segment: standing for standing in assessment.standings}
    everything: Counter[Facts] = Counter()
    for tasks in totals.values():
        everything.update(tasks)
    copies = db.value("SELECT count(*) FROM conflicts WHERE rollout = ?", state.id)
    unmatched = _unmatched_signals(view, everything)
    return Report(
        name=state.contract.name,
        version=version.label,
        revision=state.ladder.revision,
        halted=state.why_halted(version) is not None,
        paused=state.ladder.stopped == "paused",
        isolation=isolation_of(state, version),
        as_of=format_time(view.now),
        counts={
            **_counts(everything),
            "rejected": count_rejected(db, state.id),
            "unmatched": count_unmatched(db, state.id),
        },
        conflicts=copies + sum(tasks for facts, tasks in everything.items() if facts.conflict),
        readings_wanted=assessment.readings_wanted,
        metrics=_metrics(state.contract, everything, unmatched),
        vetoes=_vetoes(view, version.label),
        segments=[
            _segment(state, assessment, segment, standings.get(segment), totals.get(segment, Counter()), unmatched)
            for segment in sorted(totals.keys() | standings.keys() if only is None else only)
        ],
        stages=live.stages(view, assessment),
        grants=live.grants(view),
        incidents=live.incidents(view),
        versions=[
            VersionReport(version=label, role=each.role, model=each.model, halted=state.why_halted(each) is not None)
            for label, each in state.versions.items()
        ],
        notes=[*notes(view, assessment, everything), *why_unmatched(view, unmatched)],
    )


list_incidents = live.incidents


def _counts(tasks: Counter[Facts]) -> dict[str, int]:
    counts = {"tasks": tasks.total()} | {str(kind): 0 for kind in CLASSES}
    for facts, count in tasks.items():
        counts[facts.kind] += count
    return counts


def gated_measures(contract: Contract) -> dict[str, Metric]:
    """By their names in the report."""
    measures = [gate.measure for stage in contract.stages for gate in contract.gates_of(stage)]
    return {_name_of(contract, each): each for each in measures}


def _name_of(contract: Contract, metric: Metric) -> str:
    """One that is gated with several limits is told apart by them."""
    return metric.key if sum(each.name == metric.name for each in contract.limits.values()) > 1 else metric.name


def _unmatched_signals(view: View, tasks: Counter[Facts]) -> set[str]:
    """The store is asked only where people's tasks would show a rate of none."""
    gated = [each for each in gated_measures(view.state.contract).values() if each.name.startswith(SIGNAL)]
    shares = [(each.name, share(for_people(each), tasks)) for each in gated]
    never = {name for name, each in shares if each.of > each.unknown} - {name for name, each in shares if each.yes}
    return {name for name in never if not has_matched(view, name)}


def _metrics(contract: Contract, tasks: Counter[Facts], unmatched: set[str]) -> dict[str, MetricReport]:
    """Every metric that has data."""
    gated = gated_measures(contract)
    checks = {CHECK + name: metric_named(CHECK + name) for name in sorted(contract.checks)}
    named = CATALOGUE | checks | gated
    named |= {
        f"people:{name}": for_people(each)
        for name, each in named.items()
        if name.startswith(SIGNAL) and each.limit and each.name not in unmatched
    }
    shares = {name: share(metric, tasks) for name, metric in named.items()}
    # Where nobody checks a behaviour, a row that is all unknown would say nothing. The profile has it.
    quiet = set(OF_BEHAVIOUR) - gated.keys()
    # Nor would one on people's tasks that came without their signals.
    quiet |= {name for name in named if name.startswith("people:")}
    return {
        name: _metric(value, count_unread(named[name], tasks), 1 - contract.confidence)
        for name, value in shares.items()
        if value.of > (value.unknown if name in quiet else 0)
    }


def _metric(value: Share, unread: int, alpha: float) -> MetricReport:
    low, high = interval(*value, alpha) if value.of else (None, None)
    rate = value.yes / value.of if value.of else None
    return MetricReport(
        count=value.yes, unknown=value.unknown, unread=unread, of=value.of, rate=rate, low=low, high=high
    )


def _segment(
    state: State,
    assessment: Assessment,
    segment: Segment,
    standing: Standing | None,
    tasks: Counter[Facts],
    unmatched: set[str],
) -> SegmentReport:
    stage = state.contract.stage(standing.own.row.stage) if standing else state.contract.stages[0]
    halted = state.why_halted(assessment.version)
    report = SegmentReport(
        **segment._asdict(),
        stage=stage.name,
        mode=stage.mode,
        verdict="fail" if halted else "hold",
        reason=f"{segment} fails: {halted}." if halted else f"{segment} holds: this version is not on the ladder here.",
        pool=None,
        attempt=None,
        since=None,
        more_tasks=None,
        more_readings=0,
        unread_sample=0,
        more_days=None,
        counts=_counts(tasks),
        metrics=_metrics(state.contract, tasks, unmatched),
        gates=[],
    )
    if standing is None:
        return report
    judgement = standing.judgement
    report.verdict = judgement.verdict
    report.more_tasks, report.more_days = judgement.more_tasks, judgement.more_days
    report.more_readings, report.unread_sample = judgement.readings.wanted, standing.sample.wanted
    report.reason = f"{segment} {_VERBS[judgement.verdict]}: {judgement.reason}"
    if waiting := assessment.step.waiting.get(segment):
        report.reason += f" It stays at {stage.name}: {waiting}."
    report.attempt, report.since = standing.own.row.number, format_time(standing.own.row.began_at)
    report.pool = standing.pooled.row.pool if standing.pooled else None
    report.gates = [
        GateReport(
            **_measured(each, standing.deciding.attempt.standard.alpha).model_dump(),
            conversations=round(each.conversations[2]) if each.conversations else None,
            more_readings=0 if judgement.gate_failed else each.readings.wanted,
            **each.gate.model_dump(include={"metric", "at_least", "at_most"}),
            measure=_name_of(state.contract, each.gate.measure),
            verdict="fail" if halted else each.verdict,
            reason=f"the version is halted; {each.reason}" if halted else each.reason,
        )
        for each in judgement.gates
    ]
    return report


def _measured(gate: GateVerdict, alpha: float) -> MetricReport:
    """It counts tasks, and its bounds rest on conversations."""
    report = _metric(gate.share, gate.unread, alpha)
    if gate.conversations:
        low, high = interval(*gate.conversations, alpha)
        report.low, report.high = (low, high) if gate.gate.at_least else (1 - high, 1 - low)
    return report


def _vetoes(view: View, version: str) -> list[VetoReport]:
    if (incident := view.state.incidents.get(version)) is None:
        return []
    sql = "SELECT kind, task_id, reason, at FROM vetoes WHERE incident = ? ORDER BY at, task_id, kind LIMIT ?"
    hide = Redactor(view.state.contract.privacy).text
    return [
        VetoReport(kind=kind, task_id=task_id, reason=hide(reason), at=format_time(at))
        for kind, task_id, reason, at in view.db.rows(sql, incident.id, _MOST_VETOES)
    ]
