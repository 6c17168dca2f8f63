"""The real ladder, stepped through a future in which tasks come evenly."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

from rollout.contract.model import Contract
from rollout.planning.model import Stay
from rollout.planning.needs import Demands, Need
from rollout.planning.rates import Rates
from rollout.planning.supply import Supply, share_kept, shows_drafts, supplies
from rollout.planning.traffic import Flow
from rollout.planning.under_way import UnderWay
from rollout.policy.admission import why_invalid
from rollout.policy.grounds import Ground, headline
from rollout.policy.ladder import Ladder, Place, Segment
from shadow.times import DAY

#: A step waits for others that pass soon after, so that a thousand segments do not take thousands of steps.
#: For each segment it waits up to this share of the days gone by, which for a thousand is 5%.
_PATIENCE = 5e-5
_ROUNDING = 1e-9

#: A pool's name or a lone segment, and a rung: who shares one attempt's evidence.
_Party = tuple[str | Segment, int]


@dataclass(slots=True)
class _Progress:
    """How much of one need is left. Its pace changes as other segments come to share a budget or a pool."""

    need: Need
    left: float = 1

    @property
    def days_left(self) -> float:
        return self.left * self.need.days if self.left > _ROUNDING else 0

    def advance(self, days: float) -> None:
        self.left = max(0, self.left - days / self.need.days) if self.need.days else 0


@dataclass(slots=True)
class Climber:
    """One segment on its way up, with the stages that it has been on."""

    flow: Flow
    pool: str | None
    rung: int
    stays: list[Stay] = field(default_factory=list)
    #: Why it goes no higher.
    reason: str | None = None
    #: What is known to keep it on its rung.
    blockers: Sequence[Ground] = ()

    @property
    def party(self) -> _Party:
        return self.pool or self.flow.segment, self.rung

    @property
    def passes(self) -> bool:
        return self.stays[-1].days is not None


class Climb:
    """All segments on their way up. Time jumps from one event to the next."""

    def __init__(
        self, contract: Contract, flows: Sequence[Flow], rates: Rates, now: float, under_way: UnderWay | None = None
    ) -> None:
        self._contract, self._rates, self._now = contract, rates, now
        self._day = 0.0
        self._entry = contract.rung_of(contract.start_at) if contract.start_at else 0
        self._starts = under_way.starts if under_way else {}
        opened = contract.rung_of(under_way.open_to) if under_way and under_way.open_to else 0
        self._ladder = Ladder(contract.stages, opened if under_way else self._entry)
        self._entry = min(self._entry, self._ladder.open_to)
        self._evidence: dict[_Party, list[_Progress]] = {}
        self._climbers = {flow.segment: Climber(flow, contract.pool_of(*flow.segment), 0) for flow in flows}
        for segment, climber in self._climbers.items():
            start = self._starts.get(segment)
            self._arrive(
                climber, self._ladder.highest(segment, contract.rung_of(start.stage) if start else self._entry)
            )
            climber.blockers = start.blockers if start else ()

    def run(self) -> list[Climber]:
        """Step the ladder until nothing more can happen, and give where each segment got to."""
        while (days := self._pass_until_next_event()) < math.inf:
            self._day += days
            self._step()
        return list(self._climbers.values())

    def _pass_until_next_event(self) -> float:
        needs = self._needs()
        waits = {segment: max(each.days_left for each in needs[segment]) for segment in needs}
        soonest = min(waits.values(), default=math.inf)
        latest = soonest + (self._day + soonest) * _PATIENCE * len(self._climbers)
        together = max((wait for wait in waits.values() if wait <= latest), default=math.inf)
        days = min([together, *self._days_to_validity_dates()])
        for segment, wait in waits.items():
            climber, last = self._climbers[segment], max(needs[segment], key=lambda each: each.days_left)
            if wait == math.inf:
                climber.reason = f"at {climber.stays[-1].stage}, {last.need.obstacle}"
            elif wait <= days:
                self._pass(climber, self._day + wait, last.need, needs[segment])
        if days < math.inf:
            for progress in (each for party in self._evidence.values() for each in party):
                progress.advance(days)
        return days

    def _needs(self) -> dict[Segment, list[_Progress]]:
        """Give the needs of each segment that has yet to pass its rung."""
        contract, climbers = self._contract, self._climbers
        per_day = {segment: each.flow.per_day for segment, each in climbers.items()}
        rungs = {segment: each.rung for segment, each in climbers.items()}
        goes_live = {segment: each.goes_live for segment, each in self._starts.items()}
        supply = supplies(contract, per_day, rungs, self._rates.coverage, self._time, goes_live)
        parties: defaultdict[_Party, list[Climber]] = defaultdict(list)
        for climber in climbers.values():
            if climber.rung < len(contract.stages) - 1:
                parties[climber.party].append(climber)
        before, self._evidence = self._evidence, {}
        needs = {}
        for party, members in parties.items():
            if all(each.passes for each in members) and party in before:
                self._evidence[party] = before[party]
                continue
            shared = reduce(Supply.plus, (supply[each.flow.segment] for each in members))
            demands = Demands(contract, contract.stages[party[1]], self._rates, shared)
            evidence = self._evidence[party] = list(map(_Progress, demands.of_evidence([m.flow for m in members])))
            for progress, earlier in zip(evidence, before.get(party, ()), strict=False):
                progress.left = earlier.left
            for member in (each for each in members if not each.passes):
                standing = _Progress(demands.of_time())
                standing.advance(self._day - member.stays[-1].from_day)
                needs[member.flow.segment] = [*self._blocks(member, demands), standing, *evidence]
        return needs

    def _blocks(self, climber: Climber, demands: Demands) -> list[_Progress]:
        """A need that is never met, if the segment is blocked now or would be refused on the stage it has reached."""
        ahead = start.refusal_ahead if (start := self._starts.get(climber.flow.segment)) else None
        if ahead and not climber.blockers and demands.need_live_tasks:
            climber.blockers = [ahead]
        if not climber.blockers:
            return []
        finding = "its decisions would be refused" if climber.blockers == [ahead] else headline(climber.blockers)
        return [_Progress(Need("blocked", math.inf, math.inf, f"it is blocked ({finding})"))]

    def _pass(self, climber: Climber, day: float, last: Need, needs: Sequence[_Progress]) -> None:
        stay = climber.stays[-1]
        stay.days = day - stay.from_day
        stay.tasks = round(stay.days * climber.flow.per_day)
        slowest = max((each.need.slow_days for each in needs if not each.need.obstacle), default=0)
        stay.slow_days = stay.days + max(0, slowest - last.days)
        readings = max(each.need.readings for each in needs) * climber.flow.per_day
        stay.readings = math.ceil(round(readings, 6)) if stay.days else 0
        stay.signals = max(each.need.signals for each in needs) or None
        stay.set_by = last.name if stay.days else "its pool"

    def _step(self) -> None:
        contract = self._contract
        has_ended = contract.valid_until is not None and self._time >= contract.valid_until
        step = self._ladder.step(
            [Place(segment, each.rung, each.passes) for segment, each in self._climbers.items()],
            approved=[stage.name for stage in contract.stages],
            keep_open=self._entry,
            no_live=why_invalid(contract, self._time) if has_ended else None,
        )
        self._ladder = Ladder(contract.stages, step.open_to)
        for segment, obstacle in step.waiting.items():
            climber = self._climbers[segment]
            climber.reason = f"it passes {climber.stays[-1].stage} and then waits for good, because {obstacle}"
        for segment, rung in step.moves.items():
            self._arrive(self._climbers[segment], rung)

    def _arrive(self, climber: Climber, rung: int) -> None:
        climber.rung, climber.reason = rung, None
        contract, stage, sample = self._contract, self._contract.stages[rung], 0.0
        if contract.draws_a_sample(stage):
            # Only a task that a person did has a reply to compare.
            drawn = climber.flow.per_day * share_kept(stage) * self._rates.coverage * stage.read_percent / 100
            sample = drawn * self._rates.to_read(are_seen=shows_drafts(contract, stage))
        climber.stays.append(Stay(stage=stage.name, from_day=self._day, sample_per_day=sample))

    def _days_to_validity_dates(self) -> list[float]:
        dates = (self._contract.valid_from, self._contract.valid_until)
        # A second past it, so that rounding cannot leave the clock just short.
        return [(date + 1 - self._time) / DAY for date in dates if date is not None and date > self._time]

    @property
    def _time(self) -> float:
        return self._now + self._day * DAY
