"""What a judge is shown, and what it says."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from pydantic import BaseModel

from shadow.records import Decision, Task

Finding = Literal["pass", "fail", "not_applicable", "unscored"]
Blame = Literal["knowledge", "prompt"]

#: The most characters of a reason that are kept.
REASON_LENGTH = 1000


@dataclass(frozen=True, slots=True)
class Exchange:
    """A request and the agent's reply."""

    #: A task's input: any JSON.
    request: Any
    reply: str
    language: str = "und"
    behaviour: str = "act"
    #: What the reply cites.
    sources: Sequence[Any] = ()
    #: What the agent's read tools answered.
    documents: Sequence[Any] = ()
    #: The right answer, where a suite has one.
    reference: str | None = None

    @classmethod
    def of(cls, task: Task, decision: Decision, documents: Sequence[Any] = (), reference: str | None = None) -> Self:
        cited = decision.sources or ()
        return cls(task.input, decision.text or "", task.language, decision.behaviour, cited, documents, reference)

    def as_json(self) -> dict[str, Any]:
        """What a condition is evaluated on, and what a function is given."""
        lists = {"sources": list(self.sources), "documents": list(self.documents)}
        return {each.name: getattr(self, each.name) for each in fields(self)} | lists


class JudgeAnswer(BaseModel, frozen=True):
    finding: Finding
    reason: str
    #: The likely cause of a failure.
    blame: Blame | None = None
    cost: float | None = None
    #: The model that really answered.
    model: str | None = None
    #: The check's scope settled it, and nothing was asked.
    is_by_scope: bool = False


def unscored(reason: str) -> JudgeAnswer:
    return JudgeAnswer(finding="unscored", reason=reason)


def judged(passes: bool, reason: str, blame: Blame = "prompt") -> JudgeAnswer:
    return (
        JudgeAnswer(finding="pass", reason=reason)
        if passes
        else JudgeAnswer(finding="fail", reason=reason, blame=blame)
    )
