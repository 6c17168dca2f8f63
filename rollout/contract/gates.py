"""A gate: one metric and the bar that it must be proven to clear."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from comparators.metrics import Metric, metric_named
from shadow.section import Duration, Section


def _provable(bar: float) -> float:
    if bar in (0, 1):
        raise ValueError(f"a bar of exactly {bar:g} can never be proven; for what must never happen, use a veto")
    if not 0 < bar < 1:
        raise ValueError(f"a bar is a share between 0 and 1, such as 0.8, not {bar:g}")
    return bar


Bar = Annotated[float, AfterValidator(_provable)]


class Gate(Section):
    metric: str
    at_least: Bar | None = None
    at_most: Bar | None = None
    rollback_at: Bar | None = None
    value: Any = None
    within: Duration | None = None
    #: With `conversation`, a thread is good only if every task of it is.
    per: Literal["task", "conversation"] = "task"

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("a gate needs either at_least or at_most")
        if self.rollback_bar > self.bar:
            raise ValueError("rollback_at must be on the lenient side of the gate's bar")
        metric_named(self.metric, self.value, self.within)
        return self

    @property
    def measure(self) -> Metric:
        return metric_named(self.metric, self.value, self.within)

    @property
    def check(self) -> str:
        """The name of the check, a review's or a judge's, that feeds its metric."""
        return self.metric.removeprefix("check:")

    @property
    def bar(self) -> float:
        """The share of good tasks to be proven. For `at_most`, good is the complement."""
        return self.at_least or 1 - (self.at_most or 0)

    @property
    def rollback_bar(self) -> float:
        if self.rollback_at is None:
            return self.bar
        return self.rollback_at if self.at_least else 1 - self.rollback_at


class ImpliedGate(Gate):
    """One that the contract does not state. It asks nothing until there is a task that it applies to."""


def with_writes_gated(gates: list[Gate]) -> list[Gate]:
    """Whatever gates agreement gates the writes too, so that many easy replies cannot carry a few wrong refunds."""
    agreeing = [gate for gate in gates if gate.metric in ("agreed", "unchanged") and gate.at_least]
    if not agreeing or any(gate.metric == "writes_agreed" for gate in gates):
        return gates
    strictest = max(agreeing, key=lambda gate: gate.bar)
    return [*gates, ImpliedGate.model_construct(metric="writes_agreed", **strictest.model_dump(exclude={"metric"}))]
