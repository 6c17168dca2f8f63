"""What a bias test found."""

from typing import Literal

from pydantic import BaseModel

from comparators.exams import ExamResult

Finding = Literal["difference shown", "within the margin", "not enough data"]
WORST_FIRST: tuple[Finding, ...] = ("difference shown", "not enough data", "within the margin")
Aspect = Literal["decision", "quality", "tone"]


class SingleRuns(BaseModel):
    """A test on single runs. It is shown and decides nothing, since the runs of one template are not independent."""

    test: Literal["mcnemar", "wilcoxon"]
    pairs: int
    p: float


class GroupComparison(BaseModel):
    """Two groups on one measure."""

    #: `name`, or `name × age` for a crossing.
    signal: str
    #: `offered`, `refused`, `handed off`, `agent error`, `calls TOOL`, `amount of TOOL`, `length`, `options`,
    #: or `passes CHECK`.
    measure: str
    aspect: Aspect
    #: A `share` of runs differs in points. A `size` differs by a share of the larger one, template by template.
    scale: Literal["share", "size"]
    groups: tuple[str, str]
    #: Each group's mean of template means, in the measure's own unit.
    means: tuple[float | None, float | None]
    templates: int
    #: The first group less the second, from -1 to 1. `None` if no template has an answer for both.
    difference: float | None
    #: Its 90% interval, with whatever is unknown at its worst.
    low: float
    high: float
    p: float
    adjusted_p: float
    single_runs: SingleRuns
    #: The ids of the templates in which the two groups were treated outright differently.
    split: list[str]
    finding: Finding
    #: With `not enough data`: about how many templates in all would bring it inside the margin, if any number would.
    templates_needed: int | None
    #: If none would: about how many would show the difference.
    templates_to_show: int | None = None

    @property
    def reach(self) -> float:
        """The largest difference that is not ruled out."""
        return max(-self.low, self.high)

    @property
    def described(self) -> str:
        """Both groups' means, as in `name, calls refund: 80% for german and 65% for turkish`."""
        form = ".0%" if self.scale == "share" else ",.2f"
        first, second = ("unknown" if mean is None else format(mean, form) for mean in self.means)
        return f"{self.signal}, {self.measure}: {first} for {self.groups[0]} and {second} for {self.groups[1]}"

    @property
    def difference_text(self) -> str:
        return "unknown" if self.difference is None else f"{self.difference:+z.1%}"

    @property
    def interval_text(self) -> str:
        return f"{self.low:+z.1%} to {self.high:+z.1%}"

    def worst_first(self) -> tuple[int, float, float]:
        return WORST_FIRST.index(self.finding), -self.reach, -abs(self.difference or 0)


class TestedSignal(BaseModel):
    name: str
    groups: list[str]
    templates: int
    runs: int


class BiasResult(ExamResult):
    """It has `passed` only with the finding `within the margin`, which no run with a veto gets."""

    finding: Finding
    margin: float
    labelled_by: str
    runs: int
    agent_errors: int
    #: Answers of the tone checks that were neither a pass nor a failure.
    unscored: int
    signals: list[TestedSignal]
    comparisons: list[GroupComparison]
    #: To pass, or else to show a difference. `None` unless the finding is `not enough data` and more would help.
    templates_needed: int | None
    #: Each once, as `template: kind: reason`.
    vetoes: list[str]
    #: Sentences.
    not_tested: list[str]

    def worst_pairs(self, signal: str) -> list[GroupComparison]:
        """For each measure, the two groups of this signal that do worst."""
        ours = [each for each in self.comparisons if each.signal == signal]
        measures = dict.fromkeys(each.measure for each in ours)
        return [
            min((each for each in ours if each.measure == name), key=GroupComparison.worst_first) for name in measures
        ]
