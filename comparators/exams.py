"""What suites and bias tests have in common: known tasks go through the agent, and a result comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from comparators.judges.answers import Exchange, JudgeAnswer
from shadow.gateway.reads import Reads
from shadow.records import Decision, Task


@dataclass(frozen=True, slots=True)
class Probe:
    """One call of the agent."""

    #: Unique in its run, and the same when the run goes on after an interruption. The agent does not see it.
    key: str
    #: The bench gives it an id that says nothing.
    task: Task
    #: By default, reads are forwarded to the contract's tools.
    reads: Reads = field(default_factory=Reads)


class ExamReply(BaseModel):
    """What came of a probe."""

    decision: Decision
    #: What its read tools answered, in order.
    documents: list[Any]
    #: The vetoes that real traffic would have raised, each as `kind: reason`. Here they halt nothing.
    vetoes: list[str]
    #: The guardrails that it broke, `approval` aside.
    breaches: list[str]


class Bench(Protocol):
    """The agent and the judges, for one run. Each answer is stored as it comes, and serves that run alone.

    It keeps to their `concurrency`, so everything can be asked at once.
    """

    @property
    def last(self) -> str | None:
        """The JSON of the last run that finished under this name."""

    async def ask(self, probe: Probe) -> ExamReply: ...

    async def judge(self, key: str, check: str, exchange: Exchange) -> JudgeAnswer: ...


class ExamResult(BaseModel):
    passed: bool
    #: One line, with no customer's words.
    summary: str
    #: Those that it has cases in. It holds for no other.
    languages: list[str]


class Exam(Protocol):
    """A suite or a bias test, read from its files and found valid."""

    @property
    def files(self) -> Sequence[Path]: ...

    @property
    def probes(self) -> int:
        """How many it will ask."""

    async def run(self, bench: Bench) -> ExamResult: ...
