"""The report on a version, built from the counters. It reads no task, so its cost does not grow with them."""

from collections import Counter
from collections.abc import Collection

from sqlalchemy import exists, func, select

from comparators.evidence.counters import load_totals
from comparators.facts import CLASSES, Facts
from comparators.metrics.catalogue import (
    CATALOGUE,
    CHECK,
    SIGNAL,
    Metric,
    Share,
    count_unread,
    for_people,
    metric_named,
    share,
)
from comparators.metrics.profile import OF_BEHAVIOUR
from comparators.statistics.ratios import times_at_least, times_at_most
from comparators.statistics.sequential import interval
from consumers.dead_letters import count_rejected
from rollout.contract.model import Contract
from rollout.grants.budgets import Spending
from rollout.grants.grants import AWAITS_RECEIPT, IS_OPEN
from rollout.grants.held import list_handed_back, list_held
from rollout.ladder.assessment import Assessment, Standing, assess
from rollout.ladder.prospects import Prospects
from rollout.ladder.revisions import waiting_loosening
from rollout.ladder.versions import isolation_of
from rollout.policy.budgets import Ceiling
from rollout.policy.forecasts import Prospect
from rollout.policy.gates import GateVerdict
from rollout.policy.grounds import Why, explain, headline, verdict_sentence
from rollout.policy.ladder import Rung, Segment
from rollout.policy.versus import Versus
from rollout.reports.model import (
    BudgetReport,
    GateReport,
    GrantsReport,
    IncidentReport,
    MetricReport,
    PeopleReport,
    Report,
    SegmentReport,
    SideReport,
    StageReport,
    VersionReport,
    VetoReport,
)
from rollout.reports.notes import notes
from rollout.state.state import State
from rollout.state.tables import GRANTS, INCIDENTS, VETOES
from rollout.state.transaction import View
from shadow.redaction import Redactor
from shadow.store.records import count_unmatched
from shadow.store.sql import rows_of
from shadow.store.tables import CONFLICTS, REVIEWS, SIGNALS, TASKS
from shadow.times import format_time

_MOST_VETOES = 1000

#: Each with the number of its vetoes, and with the reason and the reviewer's note of the one that opened it.
_INCIDENTS = select(
    INCIDENTS,
    select(func.count()).where(VETOES.c.incident == INCIDENTS.c.id).label("vetoes"),
    select(VETOES.c.reason)
    .where(*(VETOES.c[key] == INCIDENTS.c[key] for key in ("rollout", "version", "task_id", "kind")))
    .label("reason"),
    select(REVIEWS.c.note)
    .where(*(REVIEWS.c[key] == INCIDENTS.c[key] for key in ("rollout", "task_id")))
    .where(REVIEWS.c.veto == INCIDENTS.c.kind, REVIEWS.c.note.is_not(None))
    .order_by(REVIEWS.c.at)
    .limit(1)
    .label("note"),
).order_by(INCIDENTS.c.cleared_at.is_not(None), INCIDENTS.c.id.desc())


def build_report(view: View, label: str | None = None) -> Report:
    """Judge every segment of this version, or else of the contract's, and report on it."""
    assessment = assess(view, view.state.version(label))
    return report_on(view, assessment, Prospects(view, assessment))


def report_on(
    view: View, assessment: Assessment, prospects: Prospects, only: Collection[Segment] | None = None
) -> Report:
    """Report on a version that has been judged. `only` limits the report's `segments`, and none of its figures."""
    db, state, version = view.db, view.state, assessment.version
    totals = {state.segments[id]: tasks for id, tasks in load_totals(db, state.id, version.label).items()}
    standings = {standing.segment: standing for standing in assessment.standings}
    everything: Counter[Facts] = Counter()
    for tasks in totals.values():
        everything.update(tasks)
    copies = db.count(CONFLICTS, rows_of(CONFLICTS, state.id))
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
            _segment(state, each, standings.get(each), prospects.of(each), totals.get(each, Counter()), unmatched)
            for each in sorted(totals.keys() | standings.keys() if only is None else only)
        ],
        stages=_stages(view, assessment),
        grants=_grants(view),
        incidents=list_incidents(view),
        versions=[
            VersionReport(version=label, role=each.role, model=each.model, halted=state.why_halted(each) is not None)
            for label, each in state.versions.items()
        ],
        notes=notes(view, assessment, everything, unmatched),
    )


def list_incidents(view: View, limit: int = 20, offset: int = 0) -> list[IncidentReport]:
    """List the incidents, redacted: the open ones first, and then the newest."""
    hide = Redactor(view.state.contract.privacy).value
    return [
        IncidentReport(
            id=row.id,
            version=row.version,
            kind=row.kind,
            task_id=row.task_id,
            vetoes=row.vetoes,
            opened_at=format_time(row.opened_at),
            seconds_to_detect=round(row.opened_at - row.happened_at, 3),
            seconds_to_contain=None if row.contained_at is None else round(row.contained_at - row.opened_at, 3),
            cleared_at=None if row.cleared_at is None else format_time(row.cleared_at),
            cleared_by=row.cleared_by,
            cleared_because=hide(row.cleared_because),
            reason=hide(row.reason),
            note=hide(row.note),
        )
        for row in view.db.session.execute(
            _INCIDENTS.where(rows_of(INCIDENTS, view.state.id)).limit(limit).offset(offset)
        )
    ]


def gated_measures(contract: Contract) -> dict[str, Metric]:
    """Give the metrics that any stage gates, by their names in the report."""
    measures = [gate.measure for stage in contract.stages for gate in contract.gates_of(stage)]
    return {_name_of(contract, each): each for each in measures}


def _counts(tasks: Counter[Facts]) -> dict[str, int]:
    counts = {"tasks": tasks.total()} | {str(kind): 0 for kind in CLASSES}
    for facts, count in tasks.items():
        counts[facts.kind] += count
    return counts


def _name_of(contract: Contract, metric: Metric) -> str:
    """One that is gated with several limits is told apart by them."""
    return metric.key if sum(each.name == metric.name for each in contract.limits.values()) > 1 else metric.name


def _unmatched_signals(view: View, tasks: Counter[Facts]) -> set[str]:
    """The gated signals that have matched no task. A rate of none would measure the input, and not people's work."""
    gated = [each for each in gated_measures(view.state.contract).values() if each.name.startswith(SIGNAL)]
    shares = [(each.name, share(for_people(each), tasks)) for each in gated]
    never = {name for name, each in shares if each.of > each.unknown} - {name for name, each in shares if each.yes}
    has_task = exists().where(TASKS.c.rollout == SIGNALS.c.rollout, TASKS.c.id == SIGNALS.c.task_id)
    return {
        name
        for name in never
        if not view.db.exists(SIGNALS, rows_of(SIGNALS, view.state.id, name=name.removeprefix(SIGNAL)) & has_task)
    }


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
    segment: Segment,
    standing: Standing | None,
    prospect: Prospect,
    tasks: Counter[Facts],
    unmatched: set[str],
) -> SegmentReport:
    stage = state.contract.stage(standing.own.row.stage) if standing else state.contract.stages[0]
    grounds = prospect.grounds
    halted = grounds[0].code is Why.HALTED
    report = SegmentReport(
        **segment._asdict(),
        stage=stage.name,
        mode=stage.mode,
        verdict="fail" if halted else "hold",
        reason=verdict_sentence(str(segment), grounds),
        summary=headline(grounds),
        explanation=explain(grounds),
        causes=[each.as_json() for each in grounds],
        blockers=[each.as_blocker() for each in prospect.blockers],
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
    report.more_tasks, report.more_days = prospect.more_tasks, prospect.more_days
    report.more_readings, report.unread_sample = judgement.readings.wanted, standing.sample.wanted
    report.attempt, report.since = standing.own.row.number, format_time(standing.own.row.began_at)
    report.pool = standing.pooled.row.pool if standing.pooled else None
    report.gates = [
        GateReport(
            **_measured(each, standing.deciding.attempt.standard.alpha).model_dump(),
            conversations=round(each.conversations[2]) if each.conversations else None,
            more_readings=0 if judgement.gate_failed else each.readings.wanted,
            **each.gate.model_dump(include={"metric", "at_least", "at_most", "at_most_times_people"}),
            people=each.people and _people(each.people, standing.deciding.attempt.standard.alpha),
            measure=_name_of(state.contract, each.gate.measure),
            verdict="fail" if halted else each.verdict,
            reason=f"The version is halted. {each.reason}" if halted else each.reason,
        )
        for each in prospect.gates
    ]
    return report


def _measured(gate: GateVerdict, alpha: float) -> MetricReport:
    """It counts tasks, and its bounds rest on conversations."""
    report = _metric(gate.share, gate.unread, alpha)
    if gate.conversations:
        low, high = interval(*gate.conversations, alpha)
        report.low, report.high = (low, high) if gate.gate.at_least else (1 - high, 1 - low)
    return report


def _people(versus: Versus, alpha: float) -> PeopleReport:
    picked, kept = (
        SideReport(count=yes, unknown=unknown, of=of, rate=yes / of if of else None)
        for yes, unknown, of in (versus.picked, versus.kept)
    )
    return PeopleReport(
        picked=picked,
        kept=kept,
        times=versus.times,
        low=times_at_least(versus.against_agent, alpha),
        high=times_at_most(versus.for_agent, alpha),
        allowed=versus.allowed,
        rollback_times_people=versus.alarm_times,
    )


def _vetoes(view: View, version: str) -> list[VetoReport]:
    if (incident := view.state.incidents.get(version)) is None:
        return []
    query = select(*VETOES.c["kind", "task_id", "reason", "at"]).where(VETOES.c.incident == incident.id)
    rows = view.db.rows(query.order_by(*VETOES.c["at", "task_id", "kind"]).limit(_MOST_VETOES))
    hide = Redactor(view.state.contract.privacy).text
    return [VetoReport(kind=kind, task_id=id, reason=hide(why), at=format_time(at)) for kind, id, why, at in rows]


def _stages(view: View, assessment: Assessment) -> list[StageReport]:
    standing_on = Counter(attempt.stage for attempt in view.state.attempts_of(assessment.version))
    loosens = {each.stage: each.keys} if (each := waiting_loosening(view.state)) else {}
    return [
        StageReport(
            # Until a widening applies, the oldest revision that still binds the stage is the one to show.
            **rung.stages[-1].model_dump(include={"name", "mode", "languages", "cohorts"}),
            percent=min(stage.percent for stage in rung.stages),
            open=index <= view.state.rung(assessment.version.open_to),
            wants_approval=rung.name == assessment.step.wants_approval,
            wants_to_widen=len(rung.contracts) > 1 or rung.name in loosens,
            loosens=loosens.get(rung.name, []),
            segments=standing_on[rung.name],
            budget=_budget(view, rung),
        )
        for index, rung in enumerate(view.state.rungs)
    ]


def _budget(view: View, rung: Rung) -> BudgetReport | None:
    if not rung.budgets:
        return None
    budget = rung.budgets[-1]
    spent = Spending(view).spent(Ceiling(rung.name, budget))
    return BudgetReport(
        **budget.model_dump(mode="json", exclude={"per"}),
        per_seconds=budget.per,
        actions_spent=spent.actions,
        amount_spent=None if budget.amount is None else f"{spent.amount:f}",
        cost_spent=None if budget.cost is None else f"{spent.cost:f}",
    )


def _grants(view: View) -> GrantsReport:
    own = rows_of(GRANTS, view.state.id)
    return GrantsReport(
        open=view.db.count(GRANTS, own & IS_OPEN & (GRANTS.c.expires_at > view.now)),
        unknown=view.db.count(GRANTS, own & AWAITS_RECEIPT),
        held=len(list_held(view)),
        handed_back=len(list_handed_back(view)),
    )
