"""The plan: where the climb took each segment, and all that it took for granted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import get_args

from comparators.facts import Facts
from comparators.metrics.catalogue import SIGNAL, Metric
from rollout.contract.model import Contract, Stage
from rollout.planning.climb import Climb, Climber
from rollout.planning.model import Plan, SegmentPlan, SignalPlan, StagePlan, Stay
from rollout.planning.rates import Rates
from rollout.planning.signals import picks_whole_subjects, signals_to_prove
from rollout.planning.supply import shows_drafts
from rollout.planning.traffic import Traffic
from rollout.planning.under_way import StartingPoint, UnderWay
from rollout.policy.admission import why_invalid
from shadow.records import Behaviour
from shadow.times import format_time
from shadow.wording import percent


def make_plan(
    contract: Contract, traffic: Traffic, rates: Rates, now: float, under_way: UnderWay | None = None
) -> Plan:
    """Forecast the climb of a version with no evidence, from the start or from where it is `under_way`."""
    climbers = unblocked = Climb(contract, traffic.flows, rates, now, under_way).run()
    if under_way and any(each.blockers for each in climbers):
        # What only this second climb reaches depends on a blocker, and so is not out of reach for good.
        starts = {segment: StartingPoint(each.stage, each.tasks) for segment, each in under_way.starts.items()}
        unblocked = Climb(contract, traffic.flows, rates, now, replace(under_way, starts=starts)).run()
    open_to = contract.rung_of((under_way.open_to if under_way else contract.start_at) or contract.stages[0].name)
    reached = max(each.rung for each in unblocked)
    stages = [_stage(contract, rung, climbers, open_to, reached) for rung in range(len(contract.stages))]
    for planned, stage in zip(stages, contract.stages, strict=True):
        planned.against_people = list(_against_people(contract, stage, rates))
    return Plan(
        name=contract.name,
        segments=[_segment(contract, *pair) for pair in zip(climbers, unblocked, strict=True)],
        stages=stages,
        assumptions=[
            *_about_the_start(contract, under_way),
            *rates.assumptions(),
            *traffic.assumptions,
            *_doubts_about_subjects(contract, climbers),
            *_about_readings(contract, rates),
            *_about_people(contract),
            *_about_limits(contract, now),
        ],
    )


def _segment(contract: Contract, climber: Climber, unblocked: Climber) -> SegmentPlan:
    return SegmentPlan(
        **climber.flow.segment._asdict(),
        pool=climber.pool,
        per_day=round(climber.flow.per_day, 4),
        stages=list(map(_rounded, climber.stays)),
        never=[stage.name for stage in contract.stages[climber.rung + 1 :]],
        reason=climber.reason,
        blocked=bool(climber.blockers) or climber.rung < unblocked.rung,
        blockers=[each.as_blocker() for each in climber.blockers],
    )


def _rounded(stay: Stay) -> Stay:
    return stay.model_copy(update={name: round(value, 3) for name, value in stay if isinstance(value, float)})


def _stage(contract: Contract, rung: int, climbers: Sequence[Climber], open_to: int, reached: int) -> StagePlan:
    """`open_to` is the highest rung that is open on day 0, and `reached` the highest if nothing were blocked."""
    stage = contract.stages[rung]
    days = [stay.from_day for climber in climbers for stay in climber.stays if stay.stage == stage.name]
    if rung <= open_to:
        days.append(0)
    if days:
        return StagePlan(name=stage.name, opens_on_day=round(min(days), 3), reason=None)
    reason = "none of the traffic is in a language and cohort that it lists"
    if listed := [each for each in climbers if stage.lists(*each.flow.segment)]:
        furthest = max(listed, key=lambda each: each.rung)
        reason = f"even the segment that comes closest ({furthest.flow.segment}) stops on the way: {furthest.reason}"
    return StagePlan(name=stage.name, opens_on_day=None, reason=reason, blocked=rung <= reached)


def _against_people(contract: Contract, stage: Stage, rates: Rates) -> Iterator[SignalPlan]:
    alpha = 1 - contract.confidence
    for gate in contract.gates_of(stage):
        if gate.at_most_times_people and (proof := signals_to_prove(gate, stage, rates, alpha, 1)):
            slower = (
                signals_to_prove(gate, stage, rates, alpha, 1, returning=1) if picks_whole_subjects(stage) else None
            )
            yield SignalPlan(
                metric=gate.metric,
                at_most_times_people=gate.at_most_times_people,
                signals=proof.signals,
                slow_signals=proof.slow_signals,
                tasks=round(proof.tasks),
                tasks_if_returning=round(slower.tasks) if slower else None,
            )


def _about_the_start(contract: Contract, under_way: UnderWay | None) -> Iterator[str]:
    if under_way:
        yield (
            f"Version {under_way.version} is under way, so each segment starts on its present stage, as if it had no"
            " evidence there yet. `greenroom status` says what it still needs, and --fresh plans from the start."
        )
        if any(each.goes_live < 1 for each in under_way.starts.values()):
            yield "Where some of a segment's latest picked tasks were refused or not done, that share stays the same."
        if not under_way.has_same_contract:
            yield "The rollout runs under other stages, gates or tools than this file has. Its blockers are from those."
    elif contract.start_at:
        yield f"This is the first version, so it starts on {contract.start_at}, as start_at says."


def _doubts_about_subjects(contract: Contract, climbers: Sequence[Climber]) -> Iterator[str]:
    limit = min(stage.max_subject_share for stage in contract.stages)
    flows = [each.flow for each in climbers if not each.pool and any(stay.days for stay in each.stays)]
    over = [
        str(flow.segment) for flow in flows if max(flow.subjects.values(), default=0) > max(1, limit * flow.sampled)
    ]
    if over:
        which = "; ".join(over[:5]) + (f"; and {len(over) - 5:,} more" if over[5:] else "")
        yield f"It is only by chance that one customer has over {percent(limit)} of the sample in: {which}."


def _about_readings(contract: Contract, rates: Rates) -> Iterator[str]:
    stages = [stage for stage in contract.stages if any(gate.measure.is_read for gate in contract.gates_of(stage))]
    if hidden := [stage.name for stage in stages if not shows_drafts(contract, stage)]:
        yield f"On {' and '.join(hidden)}, people see no draft and use their own words, so each reply needs a reading."
    if len(hidden) < len(stages):
        default = " (change it with --reworded)" if rates.reworded is None else ""
        yield f"Where people see the drafts, they reword {percent(rates.to_read(are_seen=True))} of them{default}."
    if stages:
        yield "People do the readings in `greenroom queue` at once. Any delay there delays the stage."
    if stages and contract.reader:
        yield "People do every reading. Once the model that reads is certified, they need only read the sample."


def _about_people(contract: Contract) -> Iterator[str]:
    yield "Tasks come at an even pace, and outcomes and receipts come at once. Add their usual delay to each stage."
    yield "Nothing goes wrong: there is no veto, no drop in quality, no agent error and no change to the contract."
    if approvals := [stage.name for stage in contract.stages[1:] if stage.approval]:
        yield f"A person approves {' and '.join(approvals)} as soon as asked."
    for requirement in dict.fromkeys(each for stage in contract.stages for each in stage.requires):
        stages = " and ".join(stage.name for stage in contract.stages if requirement in stage.requires)
        yield f"A passing result of {requirement} is stored in time for {stages}. Without one, nothing moves up there."
    metrics = {gate.metric: gate.measure for stage in contract.stages for gate in contract.gates_of(stage)}
    if "correct" in metrics:
        yield "For the gate on correct, people review the audit sample, or every task on a stage that draws none."
    if any(name.startswith(SIGNAL) for name in metrics):
        yield "Signals keep coming, and each one that a gate names has come at least once. Otherwise that gate waits."
    if rare := [name for name, metric in metrics.items() if _needs_a_stated_behaviour(metric)]:
        yield f"Every task counts for {', '.join(rare)}. If only one in ten does, the gate takes ten times as long."


def _needs_a_stated_behaviour(metric: Metric) -> bool:
    unstated, *stated = (metric.mark(Facts("unchanged", "act", each)) for each in (None, *get_args(Behaviour)))
    return unstated is None and any(stated)


def _about_limits(contract: Contract, now: float) -> Iterator[str]:
    live = [stage for stage in contract.stages if stage.mode == "live"]
    if live:
        has_money = any(each.budget and (each.budget.amount, each.budget.cost) != (None, None) for each in live)
        yield f"No guardrail{', and no budget on amount or cost,' if has_money else ''} sends a task to a person."
    if contract.valid_from or contract.valid_until:
        invalid = why_invalid(contract, now)
        yield f"Day 0 is {format_time(now)}{f', and {invalid}' if invalid else ''}."
