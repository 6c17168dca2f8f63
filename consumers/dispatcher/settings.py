"""The dispatcher's own file."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from consumers.settings import Topic
from shadow.section import Duration, Expression, Section

Wait = Annotated[Duration, Field(gt=0, le=3600)]


class ToolEndpoint(Section):
    url: str
    headers: dict[str, str] = {}
    timeout: Wait = 20.0
    #: What the body of a 2xx answer must satisfy. Without it, the body must not look like an error.
    done_when: Expression | None = None


class DispatchSettings(Section):
    #: Greenroom's URL.
    greenroom: str
    token: str = "${GREENROOM_TOKEN}"
    rollouts: list[str] = Field(min_length=1)
    #: How many grants of each rollout are carried out at once.
    concurrency: int = Field(default=8, ge=1, le=256, strict=True)
    poll_every: Wait = 1.0
    #: The contract's `outputs.actions`. With it, a new grant need not wait for the next poll.
    topic: Topic | None = None
    tools: dict[str, ToolEndpoint] = {}
    reply: ToolEndpoint | None = None

    @model_validator(mode="after")
    def _can_do_something(self) -> Self:
        if not self.tools and not self.reply:
            raise ValueError("it names neither `tools` nor `reply`, so no grant could be carried out")
        return self
