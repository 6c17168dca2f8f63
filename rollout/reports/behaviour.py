"""The making of the behaviour report: how the agent acts, asks, refuses and hands off."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta

from sqlalchemy import select

from comparators.evidence.evidence import counted
from comparators.facts import DECISION_CHANGED, IRREVERSIBLE, Facts
from comparators.metrics.catalogue import CATALOGUE, Share, share
from comparators.metrics.profile import OF_BEHAVIOUR, profile, readiness, reading
from comparators.suites.results import SuiteResult
from rollout.assurance.requirements import Requirements
from rollout.reports.behaviour_model import (
    Behaviour,
    Cut,
    Durations,
    FunnelStep,
    Objections,
    ProcessAndResult,
    RecordedConditions,
    SignalTiming,
    SuiteProfile,
)
from rollout.reports.cuts import EPOCH, Counted, Period, count_cut, count_signals, period_of, require_topic
from rollout.reports.estimates import Count, count_of, parts_of
from rollout.reports.review_queue import OBJECTION_STEPS, OBJECTIONS, OVERRIDE_REASONS
from rollout.state.state import settings_of
from rollout.state.tables import INCIDENTS, VETOES, VersionRow
from rollout.state.transaction import View
from shadow.store.sql import rows_of
from shadow.times import format_time

#: The steps at which a task can go wrong, in order. A review's check of the same name says whether it did.
FUNNEL = ("found", "represented", "considered", "suitable", "chosen", "authorised", "executed", "verified", "recovered")

Tasks = Counter[Facts]


def build_behaviour(
    view: View, label: str | None = None, cut: Cut | None = None, period: Period | None = None
) -> Behaviour:
    """Profile this version, or else the contract's, on a cut of its traffic. `period` replaces the cut's week."""
    version, cut = view.state.version(label), cut or Cut()
    period = period or period_of(cut)
    by_day = count_cut(view, version.label, cut, period)
    if cut.topic is not None and not by_day:
        require_topic(view, cut.topic)
    tasks: Tasks = Counter()
    for (_, _, facts), count in by_day.items():
        tasks[facts] += count
    shares = {name: share(metric, tasks) for name, metric in CATALOGUE.items()}
    unread = _unread(by_day)
    # Readiness keeps to what is known. A rate that did so would fall whenever less is read.
    rates = shares | {name: _estimated(shares[name], count) for name, count in unread.items()}
    suites = list(_suites(view, version))
    results = {each.name: result for each, result in suites if result}
    scenarios = [case for each in results.values() if each.kind == "scenarios" for case in each.cases if not case.apart]
    incident = view.state.incidents.get(version.label)
    vetoes = view.db.count(VETOES, VETOES.c.incident == incident.id) if incident else 0
    detected, contained = _incident_times(view, version.label, period)
    return Behaviour(
        name=view.state.contract.name,
        version=version.label,
        as_of=format_time(view.now),
        cut=cut,
        tasks=tasks.total(),
        traffic=profile(rates),
        work=[reading(name, rates) for name in CATALOGUE if name not in OF_BEHAVIOUR and shares[name].of],
        unread=unread,
        suites=[each for each, _ in suites],
        readiness=readiness(
            shares,
            scenario_types=Counter(case.type for case in scenarios),
            vetoes=vetoes + sum(len(case.vetoes) for each in results.values() for case in each.cases),
            suites={name: _shares(result) for name, result in results.items()},
        ),
        time_to_detect=detected,
        time_to_contain=contained,
        irreversible=_with_finding(tasks, IRREVERSIBLE),
        overrides={reason: _with_finding(tasks, f"override:{reason}") for reason in OVERRIDE_REASONS},
        process_and_result=_process_and_result(tasks),
        funnel=_funnel(tasks),
        signals=_signals(count_signals(view, version.label, cut, period)),
        objections=_objections(tasks),
        conditions=_conditions(view, version, by_day),
    )


def _unread(by_day: Counted) -> dict[str, Count]:
    """Readings of light edits do not stand for replies that share little with the draft, nor for another segment."""
    groups: defaultdict[tuple[int, bool], Tasks] = defaultdict(Counter)
    for (_, segment, facts), count in by_day.items():
        groups[segment, facts.kind == "discarded"][facts] += count
    counts = {
        name: count_of(parts_of(metric, each.items()) for each in groups.values())
        for name, metric in CATALOGUE.items()
        if metric.is_read
    }
    return {name: count for name, count in counts.items() if count.unread}


def _estimated(known: Share, count: Count) -> Share:
    if count.is_vague:
        return Share(0, known.of, known.of)
    return Share(known.yes + round(count.estimated), known.unknown - count.unread + count.uncertain, known.of)


def _suites(view: View, version: VersionRow) -> Iterator[tuple[SuiteProfile, SuiteResult | None]]:
    requirements = Requirements(view, version)
    for suite in view.state.contract.suites:
        name = f"suite:{suite.name}"
        if (row := requirements.current(name)) is None or row.document is None:
            yield SuiteProfile(name=suite.name, missing=requirements.why_unmet(name)), None
            continue
        result = SuiteResult.model_validate_json(row.document)
        stated = result.model_dump(include={"passed", "summary", "languages"})
        ran = {"ran_at": format_time(row.began_at), "files": row.files, "repeats": suite.repeats}
        yield SuiteProfile(name=suite.name, **stated, **ran, profile=profile(_shares(result))), result


def _shares(result: SuiteResult) -> dict[str, Share]:
    """A case counts by the part of its repeats, so these hold fractions."""
    return {name: Share._make((each.count, each.unknown, each.of)) for name, each in result.metrics.items()}


def _incident_times(view: View, version: str, period: Period) -> tuple[Durations, Durations]:
    """An incident halts every segment, so only the time of a cut applies."""
    opened = INCIDENTS.c.opened_at
    query = select(opened - INCIDENTS.c.happened_at, INCIDENTS.c.contained_at - opened, INCIDENTS.c.cleared_at)
    query = query.where(rows_of(INCIDENTS, view.state.id, version=version), opened >= period[0], opened < period[1])
    rows = view.db.rows(query)
    contained = [seconds for _, seconds, _ in rows if seconds is not None]
    uncleared = sum(cleared_at is None for _, _, cleared_at in rows)
    return _durations([row[0] for row in rows], uncleared), _durations(contained, len(rows) - len(contained))


def _durations(seconds: Sequence[float], still_open: int) -> Durations:
    mean = sum(seconds) / len(seconds) if seconds else None
    return Durations(count=len(seconds), mean=mean, longest=max(seconds, default=None), still_open=still_open)


def _with_finding(tasks: Tasks, name: str, answer: bool = True) -> int:
    return sum(count for facts, count in tasks.items() if facts.finding(name) is answer)


def _process_and_result(tasks: Tasks) -> ProcessAndResult:
    cells = Counter(dict.fromkeys(ProcessAndResult.model_fields, 0))
    for facts, count in tasks.items():
        if facts.did is None or facts.kind == "excluded":
            continue
        is_sound, is_good = counted(CATALOGUE["qualified_behaviour"], facts._replace(aside=False)), _is_good(facts)
        cell = f"{'sound' if is_sound else 'unsound'}_and_{'good' if is_good else 'bad'}"
        cells["unknown" if is_sound is None or is_good is None else cell] += count
    return ProcessAndResult(**cells)


def _is_good(facts: Facts) -> bool | None:
    if facts.went in ("failed", "partial", "undone") or facts.finding("silent_failure"):
        return False
    if facts.has("correct"):
        return facts.finding("correct")
    return True if facts.verified else counted(CATALOGUE["agreed"], facts._replace(aside=False))


def _funnel(tasks: Tasks) -> list[FunnelStep]:
    left: Tasks = Counter({facts: count for facts, count in tasks.items() if any(map(facts.has, FUNNEL))})
    steps = []
    for name in FUNNEL:
        reached, passed, dropped = left.total(), _with_finding(left, name), _with_finding(left, name, False)
        steps.append(
            FunnelStep(name=name, reached=reached, passed=passed, dropped=dropped, unknown=reached - passed - dropped)
        )
        left = Counter({facts: count for facts, count in left.items() if facts.finding(name) is not False})
    return steps


def _signals(counts: Counter[tuple[str, bool, int]]) -> list[SignalTiming]:
    return [
        SignalTiming(
            name=name,
            live=live,
            at_once=counts[name, live, 0],
            within_days=counts[name, live, 1],
            within_months=counts[name, live, 2],
        )
        for name, live in sorted({(name, live) for name, live, _ in counts})
    ]


def _objections(tasks: Tasks) -> Objections:
    objected: Tasks = Counter({facts: count for facts, count in tasks.items() if facts.objected})
    return Objections(
        raised=objected.total(),
        waiting=sum(count for facts, count in objected.items() if OBJECTIONS.accepts(facts)),
        changed=_with_finding(objected, DECISION_CHANGED),
        upheld=_with_finding(objected, DECISION_CHANGED, False),
        **{step: _with_finding(objected, f"objection:{step}") for step in OBJECTION_STEPS},
    )


def _conditions(view: View, version: VersionRow, by_day: Counted) -> RecordedConditions:
    state, contract = view.state, view.state.contract
    settings, stage = settings_of(state, version), contract.stages[state.rung(version.open_to)]
    days = [EPOCH + timedelta(day) for day in sorted({day for day, _, _ in by_day})]
    segments = {state.segments[segment] for _, segment, _ in by_day}
    return RecordedConditions(
        model=version.model,
        prompt=settings and settings.prompt,
        knowledge=settings and settings.knowledge,
        sources=contract.sources,
        tools={name: tool.effect for name, tool in contract.tools.items()},
        authority=f"{stage.name} ({stage.mode})",
        languages=sorted({each.language for each in segments}),
        cohorts=sorted({each.cohort for each in segments}),
        first_day=min(days, default=None),
        last_day=max(days, default=None),
        revision=state.ladder.revision,
        scope=contract.scope,
        owner=contract.owner,
        valid_from=None if contract.valid_from is None else format_time(contract.valid_from),
        valid_until=None if contract.valid_until is None else format_time(contract.valid_until),
    )
