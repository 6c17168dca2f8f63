"""How good the agent is taken to be, and how many of its tasks are reworded or have a write."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from rollout.contract.model import Contract, Gate, ImpliedGate
from rollout.policy.people import USUAL_RATE
from shadow.errors import InputError
from shadow.wording import percent, unknown_name

_COVERAGE, _WRITES, _PEOPLE = "coverage", "writes_agreed", "people:"
_DEFAULT_REWORDED, _DEFAULT_WRITES = 0.5, 0.2


@dataclass(frozen=True)
class Rates:
    """The shares that a plan assumes, from the flags of `greenroom plan`."""

    gates: Sequence[Gate]
    #: Each metric's own rate, so 0.05 for `discarded` is a good agent.
    by_metric: Mapping[str, float]
    #: The share of good tasks in every other gate.
    overall: float | None
    #: The share of shown drafts that take a reading, and that of tasks with a write. `None` is not stated.
    reworded: float | None = None
    writes: float | None = None

    @classmethod
    def parse(
        cls, contract: Contract, given: Sequence[str], reworded: float | None = None, writes: float | None = None
    ) -> Self:
        """Read the flags, or raise `InputError`. Each of `given` is a share, or `METRIC=SHARE`."""
        for flag, stated in (("--reworded", reworded), ("--writes", writes)):
            if stated is not None and not 0 <= stated <= 1:
                raise InputError(f"{flag} {stated:g}: give a share from 0 to 1, such as 0.3")
        gates = [gate for stage in contract.stages for gate in contract.gates_of(stage)]
        of_people = [_PEOPLE + gate.metric for gate in gates if gate.is_on_signal]
        names = list(dict.fromkeys([*(gate.metric for gate in gates), *of_people, _COVERAGE]))
        shares: dict[str, float] = {}
        for each in given:
            metric, _, share = map(str.strip, each.rpartition("="))
            if metric and metric not in names:
                raise InputError(f"--rate {each}: {unknown_name('gated metric', metric, names)}")
            if metric in shares:
                raise InputError(f"--rate {each}: {metric or 'the rate for all gates'} is given twice")
            shares[metric] = _share(share, each)
        overall = shares.pop("", None)
        has_writes = any(tool.effect == "write" for tool in contract.tools.values()) if writes is None else writes > 0
        asking = [gate for gate in gates if has_writes or not isinstance(gate, ImpliedGate)]
        return cls(asking, shares, overall, reworded, writes)

    def asks(self, gate: Gate) -> bool:
        """An implied gate on writes asks nothing where there are none."""
        return not isinstance(gate, ImpliedGate) or gate in self.gates

    def applies_to(self, gate: Gate) -> float:
        """The share of the compared tasks that count for the gate."""
        if gate.metric != _WRITES:
            return 1
        return _DEFAULT_WRITES if self.writes is None else self.writes

    def to_read(self, *, are_seen: bool) -> float:
        """The share of the compared tasks that only a reading can settle."""
        if not are_seen:
            return 1
        return _DEFAULT_REWORDED if self.reworded is None else self.reworded

    def good(self, gate: Gate) -> float:
        """The share of tasks that speak for the gate."""
        if gate.metric in self.by_metric:
            return self.by_metric[gate.metric] if gate.at_least else 1 - self.by_metric[gate.metric]
        if _PEOPLE + gate.metric in self.by_metric:
            return 1 - self.by_metric[_PEOPLE + gate.metric]
        if self.overall is not None:
            return self.overall
        # No one number suits a bar of 0.5 and one of 0.999 alike.
        alike = [each for each in self.gates if (each.metric, not each.at_least) == (gate.metric, not gate.at_least)]
        bars = [each.bar for each in alike if not each.at_most_times_people]
        return (1 + max(bars)) / 2 if bars else 1 - USUAL_RATE

    def rate(self, gate: Gate) -> float:
        """The share of tasks that the gate's metric counts."""
        return self.good(gate) if gate.at_least else 1 - self.good(gate)

    def of_people(self, gate: Gate) -> float:
        """The share of people's tasks that the gate's signal follows."""
        return self.by_metric.get(_PEOPLE + gate.metric, self.rate(gate))

    def times(self, gate: Gate) -> float:
        """The agent's rate of a signal, as a multiple of people's."""
        own, theirs = self.rate(gate), self.of_people(gate)
        return round(own / theirs, 9) if theirs else math.inf if own else 1

    @cached_property
    def coverage(self) -> float:
        """The share that the agent takes on. What it hands off neither goes live nor is compared."""
        gated = next((gate for gate in self.gates if gate.metric == _COVERAGE), None)
        return self.rate(gated) if gated else self.by_metric.get(_COVERAGE, 1.0)

    def assumptions(self) -> Iterator[str]:
        rates = {gate.metric: self.rate(gate) for gate in self.gates} | {_COVERAGE: self.coverage}
        listed = ", ".join(f"{metric} {percent(rate)}" for metric, rate in rates.items())
        yield f"The agent has these rates everywhere: {listed}."
        stated = {name.removeprefix(_PEOPLE) for name in self.by_metric}
        with_bars = dict.fromkeys(gate.metric for gate in self.gates if not gate.at_most_times_people)
        unstated = [name for name in with_bars if name not in stated]
        if unstated and self.overall is None:
            which = f"for {', '.join(unstated)}" if self.by_metric else "for any gate"
            yield f"No --rate is given {which}, so the agent errs half as often as the strictest gate allows."
        for name, gate in {gate.metric: gate for gate in self.gates if gate.is_on_signal}.items():
            default = (
                ""
                if _PEOPLE + name in self.by_metric
                else f", as the agent has (change it with --rate {_PEOPLE}{name}=SHARE)"
            )
            yield f"People have {name} on {percent(self.of_people(gate))} of their tasks{default}."
        if on_writes := [gate for gate in self.gates if gate.metric == _WRITES]:
            default = " (change it with --writes)" if self.writes is None else ""
            is_implied = any(isinstance(gate, ImpliedGate) for gate in on_writes)
            implied = ", a gate that comes with every gate on agreed or unchanged" if is_implied else ""
            yield (
                f"{percent(self.applies_to(on_writes[0]))} of the tasks have a write{default}."
                f" Only those count for {_WRITES}{implied}."
            )


def _share(text: str, given: str) -> float:
    try:
        if 0 <= (share := float(text)) <= 1:
            return share
    except ValueError:
        pass
    raise InputError(f"--rate {given}: a rate is a share from 0 to 1, as in 0.9 or discarded=0.05")
