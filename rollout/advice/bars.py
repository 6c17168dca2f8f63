"""What a slice has to meet: each gate on people's work that stands before going live, or on the first live stage."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from comparators.evidence.evidence import Grade, Watch
from comparators.facts import Facts
from comparators.metrics.catalogue import CHECK
from rollout.advice.traffic import Places, TaskColumns, can_be_unsure
from rollout.contract.model import Contract, Gate, ImpliedGate, Stage
from rollout.policy.gates import Standard, Trust, raised

#: An agent that is always wrong can meet these.
_NOT_ON_QUALITY = ("coverage", "agent_errors", "faster_than", "cheaper_than")


@dataclass(frozen=True)
class GateBar:
    """One gate, and the grade that it gives to each task."""

    #: With its bar raised for a judge's errors, if it has one.
    gate: Gate
    columns: TaskColumns
    #: By the task: as it was decided, and as it would be below a threshold.
    sure: NDArray[np.int8]
    unsure: NDArray[np.int8]

    @property
    def bar(self) -> float:
        return self.gate.bar

    @property
    def is_implied(self) -> bool:
        return isinstance(self.gate, ImpliedGate)

    @property
    def is_on_quality(self) -> bool:
        return self.gate.metric not in _NOT_ON_QUALITY

    def applies_to(self, tasks: Places, threshold: float) -> bool:
        """The implied gate on writes asks nothing of tasks in which nobody has written."""
        if not self.is_implied:
            return True
        wrote = self.columns.where([each.writes is not None for each in self.columns.palette], tasks)
        return bool((wrote & (self.grades(tasks, threshold) != Grade.OUTSIDE)).any())

    def grades(self, tasks: Places, threshold: float) -> NDArray[np.int8]:
        if not threshold:
            return self.sure[tasks]
        return np.where(self.columns.confidence[tasks] >= threshold, self.sure[tasks], self.unsure[tasks])

    def tally(self, tasks: Places, threshold: float) -> NDArray[np.intp]:
        """How many tasks have each grade. Those to which the gate does not apply are left out."""
        return np.bincount(self.grades(tasks, threshold), minlength=len(Grade))[: Grade.OUTSIDE]


def stages_to_pass(contract: Contract) -> list[Stage]:
    return contract.stages[: contract.rung_of(contract.last_before_live.name) + 2]


def bars_for(contract: Contract, columns: TaskColumns, trust: Trust) -> list[GateBar]:
    """The one that advice leads with comes first: the strictest on agreement, if there is one."""
    bars = []
    for gate, watch in dict(_watches(contract)).values():
        if (certificate := trust.get(gate.check)) and not isinstance(certificate, str):
            gate = raised(gate, certificate)
        is_reviewed = gate.check not in contract.checks and (gate.metric.startswith(CHECK) or gate.metric == "correct")
        sure = [_grade(watch, each, is_reviewed) for each in columns.palette]
        unsure = [watch.grade(_handed_off(each, contract)) for each in columns.palette]
        bars.append(GateBar(gate, columns, *(np.array(each, np.int8)[columns.facts] for each in (sure, unsure))))
    return sorted(bars, key=_precedence)


def _watches(contract: Contract) -> Iterator[tuple[object, tuple[Gate, Watch]]]:
    for stage in stages_to_pass(contract):
        standard = Standard(1 - contract.confidence, contract.false_alarm_every, first_rung=False, mode=stage.mode)
        for gate in contract.gates_of(stage):
            if gate.measure.evidence != "live":
                watch = standard.watch(gate)
                yield (repr(gate), watch.only_seen), (gate, watch)


def _precedence(bar: GateBar) -> tuple[float, ...]:
    compares = bar.gate.measure.compares
    is_on_agreement = compares and bar.gate.at_least is not None
    return bar.is_implied, not is_on_agreement, not compares, not bar.is_on_quality, -bar.bar


def _grade(watch: Watch, facts: Facts, is_reviewed: bool) -> Grade:
    """Reviewers are not asked about what a stage's limits keep back, so their answers say nothing of those tasks."""
    grade = watch.grade(facts._replace(unsure=False) if can_be_unsure(facts) else facts)
    is_kept_back = facts.unsure or (facts.outside and can_be_unsure(facts))
    return Grade.UNKNOWN if is_reviewed and is_kept_back and grade == Grade.OUTSIDE else grade


def _handed_off(facts: Facts, contract: Contract) -> Facts:
    if not can_be_unsure(facts):
        return facts
    measured = tuple(each for each in facts.findings if each[0] in contract.limits)
    kept = {name: getattr(facts, name) for name in ("expected", "aside", "overreach", "unchecked")}
    return Facts("handed_off", "hand_off", findings=measured, waiting=facts.kind == "pending", **kept)
