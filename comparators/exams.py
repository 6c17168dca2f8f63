"""What suites and bias tests have in common: an `Exam` puts known tasks to a `Bench`, and grades the replies."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from comparators.judges.answers import Exchange, JudgeAnswer
from shadow.gateway.reads import Reads
from shadow.json_values import Keys
from shadow.records import Action, Decision, Task
from shadow.section import Section

#: For each write tool that has an amount, how to read it from a call.
Amounts = Mapping[str, Callable[[Action], Decimal | None]]
#: What is wrong with a test's file, each with the way to its value.
Faults = Iterator[tuple[Keys, str]]


class CannedRead(Section):
    """What a read tool answers in a bias test or a drill."""

    tool: str
    #: The answer is for calls that have these arguments, among any others. Without any, it is for every call.
    arguments: dict[str, Any] = {}
    answer: Any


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
    #: The languages that it has cases in. It holds for no other.
    languages: list[str]


class Exam(Protocol):
    """A suite or a bias test, read from its files and found valid."""

    @property
    def files(self) -> Sequence[Path]: ...

    @property
    def probes(self) -> int:
        """How often it will call the agent."""

    async def run(self, bench: Bench) -> ExamResult: ...
