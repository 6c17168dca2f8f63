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

    @property
    def cases(self) -> str:
        """Such as `2.33 of 4, 1 unknown`. A case counts by the share of its repeats."""
        unknown = f", {round(self.unknown, 2):g} unknown" if self.unknown else ""
        return f"{round(self.count, 2):g} of {self.of}{unknown}"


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

    @property
    def vetoes_and_reasons(self) -> list[str]:
        return [*(f"veto {each}" for each in self.vetoes), *self.reasons]


class RunChanges(BaseModel):
    """How the cases differ from those of the last run, by their ids."""

    broken: list[str]
    mended: list[str]
    new: list[str]
    #: Gone with no reason given, which fails the run.
    lost: list[str]
    retired: dict[str, str]

    @property
    def lines(self) -> list[tuple[str, str]]:
        """A label and its cases, for each kind of change that there is."""
        named = {
            "broken": self.broken,
            "lost (put it back, or list it under `retired` with a reason)": self.lost,
            "mended": self.mended,
            "new": self.new,
            "retired": [f"{id} ({reason})" for id, reason in self.retired.items()],
        }
        return [(label, ", ".join(ids)) for label, ids in named.items() if ids]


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
