"""The contract's `suites`."""

from typing import Self

from pydantic import Field, model_validator

from shadow.records import DEFAULT_COHORT, UNDETERMINED, Cohort, Id, Language
from shadow.section import Name, Section


class SuiteGate(Section):
    """A bar for one of the suite's metrics. The suite is fixed, so it is the share itself that must clear it."""

    metric: str
    at_least: float | None = Field(default=None, gt=0, le=1)
    at_most: float | None = Field(default=None, ge=0, lt=1)

    @model_validator(mode="after")
    def _has_one_bar(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("a gate needs either at_least or at_most")
        return self


class SuiteSettings(Section):
    name: Name
    #: One of the two, as a path from the contract's folder.
    scenarios: str | None = None
    questions: str | None = None
    repeats: int = Field(default=3, ge=1, le=100)
    #: The share of the cases that must pass, in each language.
    at_least: float = Field(default=1, gt=0, le=1)
    gates: list[SuiteGate] = []
    #: Checks of the contract's judges, which every answer must pass too.
    checks: list[Name] = []
    #: For the cases that name none.
    language: Language = UNDETERMINED
    cohort: Cohort = DEFAULT_COHORT
    #: The often-cited articles, each of which should have a question.
    articles: list[Id] = []
    #: The reason for each case that was taken out, by its id.
    retired: dict[str, str] = {}

    @property
    def path(self) -> str:
        return self.scenarios or self.questions or ""

    @model_validator(mode="after")
    def _has_one_file(self) -> Self:
        if (self.scenarios is None) == (self.questions is None):
            raise ValueError("a suite needs either `scenarios`, a YAML file, or `questions`, a spreadsheet")
        return self
