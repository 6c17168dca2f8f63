"""The contract's `value`: what people's work costs. Advice uses these figures, and never guesses one."""

from typing import Annotated

from pydantic import Field

from shadow.section import Duration, Money, Section


class ValueSettings(Section):
    #: How long a person works on a task, where outcomes do not say.
    handling_time: Duration | None = None
    #: How long a reading or an audit takes.
    reading_time: Duration | None = None
    #: What a person costs, for an hour or else for a task.
    per_hour: Money | None = None
    per_task: Money | None = None
    #: What a decision costs, where decisions do not say.
    agent_cost: Money | None = None
    #: Only shown. These amounts and the decisions' `cost` must be in the same one.
    currency: Annotated[str, Field(pattern="^[A-Z]{3}$")] | None = None
