"""What a segment, or a pool, needs to pass a rung, and how long each need takes."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from comparators.facts import Facts
from rollout.contract.model import Contract, Gate, Stage
from rollout.planning.proof import tasks_to_prove
from rollout.planning.rates import Rates
from rollout.planning.signals import signals_to_prove
from rollout.planning.supply import Supply, share_kept, shows_drafts
from rollout.planning.traffic import Flow
from rollout.policy.live_limits import is_on_live_tasks, share_picked
from rollout.policy.verdicts import is_dominated
from shadow.times import DAY
from shadow.wording import percent

_HANDED_OFF = Facts(kind="handed_off", did="hand_off")


class Need(NamedTuple):
    """One thing that a stage asks for, and the days that it takes in half of all runs and in nine of ten."""

    name: str
    days: float
    slow_days: float
    #: Why it is never met.
    obstacle: str | None = None
    #: What a segment reads for it, for each task a day that it has. So a pool's members share them by their size.
    readings: float = 0
    #: For a gate against people's rate, the signals that it takes on both sides together.
    signals: int = 0


@dataclass(frozen=True, slots=True)
class Demands:
    """What one stage asks of a segment or a pool that has this supply of tasks."""

    contract: Contract
    stage: Stage
    rates: Rates
    supply: Supply

    def of_evidence(self, flows: Sequence[Flow]) -> Iterator[Need]:
        """Give the needs that the members of a pool meet together."""
        yield from (self._gate(gate, flows) for gate in self.contract.gates_of(self.stage) if self.rates.asks(gate))
        if self.stage.mode == "live" and self.stage.min_live:
            yield self._live("min_live", self.stage.min_live, self.stage.min_live)
        yield self._subjects(flows)
        if not self.contract.stale_after:
            yield _never("stale_after", "no outcome is fresh enough, since stale_after is 0")

    @property
    def need_live_tasks(self) -> bool:
        stage = self.stage
        by_gates = any(is_on_live_tasks(gate, stage) for gate in self.contract.gates_of(stage))
        return by_gates or (stage.mode == "live" and bool(stage.min_live))

    def of_time(self) -> Need:
        """Give the wait that each segment sits out by itself."""
        if not (days := self.stage.lasts / DAY):
            return Need("lasts", 0, 0)
        wait, slow_wait = self._until_fresh(0.5), self._until_fresh(0.1)
        return Need("stale_after" if wait else "lasts", days + wait, days + slow_wait)

    def _gate(self, gate: Gate, flows: Sequence[Flow]) -> Need:
        stage, good, metric = self.stage, self.rates.good(gate), gate.measure
        if gate.is_on_signal and self.rates.times(gate) > gate.alarm_times:
            worse = f"is assumed to be over {gate.alarm_times:g} times people's rate"
            return _never(gate.metric, f"{gate.metric} {worse}, so the segment will be moved down again")
        if gate.at_most_times_people:
            return self._against_people(gate, flows)
        if not (applies := self.rates.applies_to(gate)):
            return _never(gate.metric, f"{gate.metric} needs tasks with a write, and --writes is 0")
        is_unseen = self.contract.agent.kind != "recorded" and not self.contract.outputs.drafts
        if is_unseen and stage.mode == "draft" and metric.compares:
            return _never(gate.metric, "nobody can see the drafts, since the contract has no outputs.drafts")
        if (threads := tasks_to_prove(round(good, 12), round(gate.bar, 12), 1 - self.contract.confidence)) is None:
            return _never(gate.metric, self._out_of_reach(gate))

        def tasks(share: float) -> list[float]:
            return [each * _tasks_per_thread(flows, share) for each in threads]

        # A subject that is picked brings all of its conversation, but for the turns that are kept for review.
        live = 1 - (stage.review_percent / 100 if stage.pick_by == "subject" else share_kept(stage))
        if metric.evidence == "live":
            return self._after_window(gate, self._live(gate.metric, *tasks(live)))
        if metric.evidence == "both" and stage.mode == "live" and stage.audit_percent:
            audited = tasks(live * stage.audit_percent / 100)
            return self._live(gate.metric, *(each * 100 / stage.audit_percent for each in audited))
        counts_hand_offs = metric.mark(_HANDED_OFF) is not None
        typical, slow = tasks(share_kept(stage) * applies * (1 if counts_hand_offs else self.rates.coverage))
        need = self._kept(gate.metric, typical / applies, slow / applies, counts_hand_offs=counts_hand_offs)
        readings = typical * self.rates.to_read(are_seen=shows_drafts(self.contract, stage)) if metric.is_read else 0
        return need._replace(readings=readings / sum(flow.per_day for flow in flows))

    def _against_people(self, gate: Gate, flows: Sequence[Flow]) -> Need:
        name, supply, rates = gate.metric, self.supply, self.rates
        if supply.why_none_live:
            return _never(name, f"{name} needs live tasks, and {supply.why_none_live}")
        per_day = sum(flow.per_day for flow in flows)
        live_share = min(1, supply.live / (per_day * share_picked(self.stage)))
        returning = sum(flow.per_day * flow.returning for flow in flows) / per_day
        proof = signals_to_prove(gate, self.stage, rates, 1 - self.contract.confidence, live_share, returning)
        if proof is None:
            assumed = f"{percent(rates.rate(gate))} against people's {percent(rates.of_people(gate))}"
            few = f", with {percent(live_share, 'down')} of the picked tasks going live" if live_share < 0.995 else ""
            demand = f"at most {gate.at_most_times_people:g} times people's rate"
            return _never(name, f"{name} is assumed to be {assumed}{few}, which cannot prove {demand}")
        name = f"{name}, budget" if supply.live < supply.wanted else name
        need = Need(name, proof.tasks / per_day, proof.slow_tasks / per_day, signals=proof.signals)
        return self._after_window(gate, need)

    def _after_window(self, gate: Gate, need: Need) -> Need:
        """A task counts for a gate on a signal only once its time has passed."""
        within = gate.within / DAY if gate.within else 0
        wait, slow_wait = (within and within + self._until_fresh(chance) for chance in (0.5, 0.1))
        return need._replace(days=need.days + wait, slow_days=need.slow_days + slow_wait)

    def _out_of_reach(self, gate: Gate) -> str:
        good, bar = round(self.rates.good(gate), 12), percent(gate.at_least or gate.at_most or 0)
        assumed = f"{gate.metric} is assumed to be {percent(self.rates.rate(gate))}"
        claim = f"{'at least' if gate.at_least else 'at most'} {bar}"
        if good > round(gate.bar, 12):
            return f"{assumed}, and it would take over ten million tasks to prove {claim}"
        falls = good < round(gate.rollback_bar, 12) and self.stage is not self.contract.stages[0]
        return f"{assumed}, which cannot prove {claim}{', so the segment will be moved down again' if falls else ''}"

    def _subjects(self, flows: Sequence[Flow]) -> Need:
        name, limit = "max_subject_share", self.stage.max_subject_share
        sampled = sum(flow.sampled for flow in flows)
        most = max(sum((flow.subjects for flow in flows), Counter[str]()).values(), default=0)
        if is_dominated(most, sampled, limit, self.contract.confidence):
            share = f"one customer has {most:,} of the {sampled:,} tasks sampled"
            return _never(name, f"{share}, and max_subject_share allows {percent(limit)}")
        tasks = math.ceil(1 / limit)
        return self._kept(name, tasks, tasks, counts_hand_offs=False)

    def _kept(self, name: str, tasks: float, slow_tasks: float, *, counts_hand_offs: bool) -> Need:
        if not (per_day := self.supply.kept * (1 if counts_hand_offs else self.rates.coverage)):
            return _never(name, "the agent hands every task off")
        return Need(name, tasks / per_day, slow_tasks / per_day)

    def _live(self, name: str, tasks: float, slow_tasks: float) -> Need:
        supply = self.supply
        if supply.why_none_live:
            return _never(name, f"{name} needs live tasks, and {supply.why_none_live}")
        days = supply.days_until_live(tasks)
        is_held_back = days > tasks / supply.wanted
        return Need(f"{name}, budget" if is_held_back else name, days, supply.days_until_live(slow_tasks))

    def _until_fresh(self, chance: float) -> float:
        """A wait may end between two rare outcomes. Give the days to the next that are exceeded with this chance."""
        return max(0, -math.log(chance) / self.supply.kept - self.contract.stale_after / DAY)


def _tasks_per_thread(flows: Sequence[Flow], share: float) -> float:
    """How many tasks that count make one observation, where this share of a thread's turns counts."""
    if share <= 0 or all(flow.turns == 1 for flow in flows):
        return 1
    threads = sum(flow.per_day / flow.turns * (1 - (1 - share) ** flow.turns) for flow in flows)
    return sum(flow.per_day for flow in flows) * share / threads if threads else 1


def _never(name: str, obstacle: str) -> Need:
    return Need(name, math.inf, math.inf, obstacle)
