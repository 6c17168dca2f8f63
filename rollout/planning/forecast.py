"""The plan: where the climb took each segment, and all that it took for granted."""

from collections.abc import Iterator, Sequence

from comparators.metrics import SIGNAL
from rollout.contract.model import Contract
from rollout.planning.climb import Climb, Climber
from rollout.planning.model import Plan, SegmentPlan, StagePlan, Stay
from rollout.planning.rates import Rates
from rollout.planning.readings import about_readings
from rollout.planning.traffic import Traffic
from rollout.policy.admission import why_invalid
from rollout.policy.gates import percent
from shadow.times import format_time

#: Metrics that apply only to the tasks whose outcome states some behaviour.
_ON_BEHAVIOUR = ("behaviour_match", "appropriate_", "unnecessary_")


def make_plan(contract: Contract, traffic: Traffic, rates: Rates, now: float) -> Plan:
    """For a version that starts now, with no evidence."""
    climbers = Climb(contract, traffic.flows, rates, now).run()
    return Plan(
        name=contract.name,
        segments=[_segment(contract, climber) for climber in climbers],
        stages=[_stage(contract, rung, climbers) for rung in range(len(contract.stages))],
        assumptions=[
            *rates.assumptions(),
            *traffic.assumptions,
            *_doubts_about_subjects(contract, climbers),
            *about_readings(contract, rates),
            *_about_people(contract),
            *_about_limits(contract, now),
        ],
    )


def _segment(contract: Contract, climber: Climber) -> SegmentPlan:
    return SegmentPlan(
        **climber.flow.segment._asdict(),
        pool=climber.pool,
        per_day=round(climber.flow.per_day, 4),
        stages=list(map(_rounded, climber.stays)),
        never=[stage.name for stage in contract.stages[climber.rung + 1 :]],
        reason=climber.reason,
    )


def _rounded(stay: Stay) -> Stay:
    return stay.model_copy(update={name: round(value, 3) for name, value in stay if isinstance(value, float)})


def _stage(contract: Contract, rung: int, climbers: Sequence[Climber]) -> StagePlan:
    stage = contract.stages[rung]
    days = [stay.from_day for climber in climbers for stay in climber.stays if stay.stage == stage.name]
    if rung <= contract.rung_of(contract.start_at or contract.stages[0].name):
        days.append(0)
    if days:
        return StagePlan(name=stage.name, opens_on_day=round(min(days), 3), reason=None)
    reason = "it lists no segment of the traffic"
    if listed := [each for each in climbers if stage.lists(*each.flow.segment)]:
        furthest = max(listed, key=lambda each: each.rung)
        reason = f"{furthest.flow.segment} comes closest: {furthest.reason}"
    return StagePlan(name=stage.name, opens_on_day=None, reason=reason)


def _doubts_about_subjects(contract: Contract, climbers: Sequence[Climber]) -> Iterator[str]:
    limit = min(stage.max_subject_share for stage in contract.stages)
    flows = [each.flow for each in climbers if not each.pool and any(stay.days for stay in each.stays)]
    over = [
        str(flow.segment) for flow in flows if max(flow.subjects.values(), default=0) > max(1, limit * flow.sampled)
    ]
    if over:
        which = ", ".join(over[:5]) + (f" and {len(over) - 5:,} more" if over[5:] else "")
        yield f"One subject has over {percent(limit)} of the sample in {which}. That is taken to be chance."


def _about_people(contract: Contract) -> Iterator[str]:
    yield "Tasks come evenly, and every outcome and receipt comes at once. Add their usual delay to each stage."
    yield "No veto, alarm, agent error or revision gets in the way. Of several gates, the slowest sets the pace."
    if approvals := [stage.name for stage in contract.stages[1:] if stage.approval]:
        yield f"A person approves {' and '.join(approvals)} as soon as asked."
    for requirement in dict.fromkeys(each for stage in contract.stages for each in stage.requires):
        stages = " and ".join(stage.name for stage in contract.stages if requirement in stage.requires)
        yield f"A passing {requirement} is stored in time for {stages}. Without one, nothing climbs there."
    metrics = dict.fromkeys(gate.metric for stage in contract.stages for gate in contract.gates_of(stage))
    if "correct" in metrics:
        yield "For correct, people review the audit sample where a stage has one, and elsewhere all that they do."
    if any(metric.startswith(SIGNAL) for metric in metrics):
        yield "Signals keep coming, and each gated one has come once. Otherwise a gate on them holds its segment."
    if rare := [metric for metric in metrics if metric.startswith(_ON_BEHAVIOUR)]:
        yield f"Every task counts for {', '.join(rare)}. If one in ten does, it takes ten times as long."


def _about_limits(contract: Contract, now: float) -> Iterator[str]:
    live = [stage for stage in contract.stages if stage.mode == "live"]
    if live:
        has_money = any(each.budget and (each.budget.amount, each.budget.cost) != (None, None) for each in live)
        yield f"No guardrail{', and no budget on amount or cost,' if has_money else ''} sends a task to a person."
    if contract.start_at:
        yield f"This is the first version, which start_at puts on {contract.start_at}."
    if contract.valid_from or contract.valid_until:
        invalid = why_invalid(contract, now)
        yield f"Day 0 is {format_time(now)}{f', and {invalid}' if invalid else ''}."
