"""A drift report on demand."""

from typing import Annotated

from pydantic import BaseModel, Field

from rollout.contract.sides import Side, parse_side
from rollout.drift.model import DriftReport
from rollout.drift.report import build_drift
from rollout.operations.operation import Occasion, Storable, operation
from rollout.state.transaction import View
from rollout.topics.finding import update_topics
from shadow.errors import InputError


class TwoSides(BaseModel):
    #: A version, model:NAME, prompt:NAME, knowledge:NAME, or days such as 2026-12-01..2026-12-07.
    baseline: Storable
    candidate: Storable
    #: Left out, the gated metrics are tested.
    metric: Annotated[list[str], Field(max_length=100)] = []
    #: Compare only the tasks of this topic, given or found.
    topic: Storable | None = None


@operation("GET", "/rollouts/{name}/drift/compare")
def compare_sides(on: Occasion, asked: TwoSides) -> DriftReport:
    """Compare two versions, models, prompts, knowledge bases or periods. The report is not stored."""
    update_topics(on.rollout)
    with on.view() as view:
        sides = _side(view, "baseline", asked.baseline), _side(view, "candidate", asked.candidate)
        if sides[0] == sides[1]:
            raise InputError("the baseline and the candidate are the same; name two that differ")
        return build_drift(view, *sides, metrics=asked.metric, topic=asked.topic or None)


def _side(view: View, which: str, text: str) -> Side:
    try:
        side = Side(version=text) if text in view.state.versions else parse_side(text)
    except ValueError as error:
        raise InputError(f"the {which}: {error}") from None
    if side.version is not None:
        view.state.version(side.version)  # Raises if there is no such version.
    return side
