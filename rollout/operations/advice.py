"""Advice on what to automate, and on what to fix."""

from typing import Annotated

from pydantic import BaseModel, Field

from rollout.advice.model import Advice
from rollout.advice.report import DAYS, build_advice
from rollout.operations.operation import Occasion, operation
from rollout.topics.finding import update_topics


class AdviceWanted(BaseModel):
    #: Left out, the contract's.
    version: str | None = None
    #: How many days of tasks to look at, up to the newest task.
    days: Annotated[int, Field(ge=1, le=36_500)] = DAYS


@operation("GET", "/rollouts/{name}/advice")
def advice(on: Occasion, asked: AdviceWanted) -> Advice:
    """Say what can be automated today, what to fix first, and what that is worth."""
    update_topics(on.rollout)
    with on.view() as view:
        return build_advice(view, asked.version, asked.days)
