"""What a run of a suite found."""

from typing import Literal

from pydantic import BaseModel

from comparators.exams import ExamResult
from comparators.judges.answers import Blame


class Figure(BaseModel):
    """A share on a fixed suite, with its Clopper–Pearson interval. The case is the unit, not its repeats."""

    count: float
    unknown: float
    of: int
    rate: float | None
    low: float | None
    high: float | None


class CaseResult(BaseModel):
    id: str
    type: str
    language: str
    #: In every repeat, and so did its pair.
    passed: bool
    passes: int
    repeats: int
    #: Why the repeats that failed did, each reason once. Empty for a case that is held out.
    reasons: list[str] = []
    blame: Blame | None = None
    #: The vetoes that it would have raised on real traffic. One fails the run, whatever the rest shows.
    vetoes: list[str] = []
    held_out: bool = False
    #: `contested` or `legal`: reported by itself, and left out of the figures.
    apart: str | None = None
    #: The fields of its reference that no code could check. Its passing says nothing about them.
    not_checked: list[str] = []


class RunChanges(BaseModel):
    """Against the last run, by the ids of the cases."""

    broken: list[str]
    mended: list[str]
    new: list[str]
    #: Gone with no reason given, which fails the run.
    lost: list[str]
    retired: dict[str, str]


class SuiteResult(ExamResult):
    kind: Literal["scenarios", "questions"]
    cases: list[CaseResult]
    #: The cases that passed: `all`, and by type, language and whether they are held out.
    passing: dict[str, Figure]
    #: By the names of the catalogue.
    metrics: dict[str, Figure]
    #: What the suite does not cover.
    gaps: list[str]
    changes: RunChanges | None
    notes: list[str]
    #: Why the run failed. Empty when it passed.
    objections: list[str] = []
