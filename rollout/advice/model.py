"""Advice, as `advise --json` prints it."""

from collections.abc import Sequence

from pydantic import BaseModel

from rollout.reports.edits import EditGroup
from shadow.wording import counted, language_name, percent


def in_a_row(names: Sequence[str]) -> str:
    """Such as `shadow, drafts and canary`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


class TrafficPart(BaseModel):
    """A part of the traffic. A limit that it does not have is null."""

    language: str | None
    cohort: str | None
    topic: str | None

    @property
    def where(self) -> str:
        """Such as `“refund” in Dutch, web`."""
        segment = ", ".join(filter(None, [self.language and language_name(self.language), self.cohort]))
        return " in ".join(filter(None, [self.topic and f"“{self.topic}”", segment])) or "all tasks"


class ProvenSlice(TrafficPart):
    """A slice that meets every gate."""

    min_confidence: float | None
    #: Of all tasks, those that the agent would take on. Slices may overlap.
    share: float
    #: The tasks that were good by the advice's `metric`, of those that it applies to.
    count: int
    of: int
    #: For a found topic, the words by which a stage knows it. The figures are of the requests that have them.
    words: list[str] | None
    #: Its entry in a stage's `only`, as YAML, unless it has no limit but a threshold.
    line: str | None

    @property
    def condition(self) -> str | None:
        """What else a task or its decision needs in order to be in the slice."""
        words = self.words and "the request has the words " + " or ".join(f"“{each}”" for each in self.words)
        sure = self.min_confidence and f"the agent's confidence is {self.min_confidence} or more"
        return ", and ".join(each for each in (words, sure) if each) or None


class RequestExample(BaseModel):
    task_id: str
    #: The start of the request, redacted.
    request: str


class WeakSpot(TrafficPart):
    """A place where more tasks fail than should."""

    #: The key of the gate's metric that they fail.
    metric: str
    #: The tasks that fail, of those that have a result.
    count: int
    of: int
    #: Its other tasks with a result, which are counted in another weak spot.
    elsewhere: int = 0
    #: How many fewer would fail if it met the bar, and did as well as the other tasks.
    to_win: int
    #: Chance does not explain it, even among all the places that were looked at.
    is_proven: bool
    #: What people changed again and again, among `changes_read` of the failing tasks.
    changes: list[EditGroup]
    changes_read: int
    examples: list[RequestExample]

    @property
    def finding(self) -> str:
        failing = f"{self.count:,} of {counted(self.of, 'task')} fail the gate on {self.metric}"
        found = f"{failing}, and {self.to_win:,} can be won."
        if self.elsewhere:
            found += f" Another place in this list counts its other {counted(self.elsewhere, 'task')}."
        return found if self.is_proven else f"{found} Chance could explain these failures."


class LowHigh(BaseModel):
    low: float
    high: float

    def __str__(self) -> str:
        digits = 0 if max(abs(self.low), abs(self.high)) >= 100 else 2
        low, high = (f"{round(each, digits):,.15g}" for each in (self.low, self.high))
        return low if low == high else f"{low} to {high}"


class Worth(BaseModel):
    """What the slices would have saved on the tasks that were looked at. What would take a guess is null."""

    tasks: LowHigh
    #: After people's readings and audits.
    hours: LowHigh | None
    #: After those, and after the agent's cost.
    money: LowHigh | None
    currency: str | None
    #: Where each figure comes from, or what it lacks.
    basis: list[str]

    @property
    def figures(self) -> dict[str, str]:
        money = self.money and f"{self.money} {self.currency or ''}".rstrip()
        return {"Tasks": str(self.tasks), "Hours": str(self.hours or "not known"), "Money": money or "not known"}


class CurvePoint(BaseModel):
    coverage: float
    agreement: float
    min_confidence: float | None = None
    is_advised: bool = False


class Curve(BaseModel):
    """How the share of good tasks falls as the agent takes on more of them."""

    name: str
    points: list[CurvePoint]


class Advice(BaseModel):
    name: str
    version: str
    #: The tasks that were looked at, and the times of the first and the last.
    tasks: int
    since: str | None
    until: str | None
    #: The gate that `count`, `of` and the curves are about, and the share of good tasks that it asks for.
    metric: str
    bar: float
    #: The finding, in a sentence.
    summary: str
    automate: list[ProvenSlice]
    #: Of all tasks, those that the slices take on together.
    share: float
    #: The YAML that limits a stage to the slices, and the stages that need it.
    contract_lines: str | None
    stages: list[str]
    fix_first: list[WeakSpot]
    worth: Worth | None
    curves: list[Curve]
    #: What keeps more from being advised.
    notes: list[str]
    #: Slices that more readings may prove.
    to_read: list[TrafficPart]
    method: str

    def to_keep(self) -> "Advice":
        """For a report that is stored and sent: it quotes no request, and names no place on a few tasks' say."""
        spots = [each.model_copy(update={"examples": []}) for each in self.fix_first if each.is_proven]
        return self.model_copy(update={"fix_first": spots})

    @property
    def period(self) -> str:
        """Such as `2026-12-01 to 2026-12-07`. It is empty without tasks."""
        return " to ".join(dict.fromkeys(each[:10] for each in (self.since, self.until) if each))

    @property
    def where_to_put(self) -> str:
        """What to do with `contract_lines`."""
        if not self.contract_lines:
            return "That is all of the traffic, so the contract needs no limit."
        stages = f"the stage{'s' * (len(self.stages) > 1)} {in_a_row(self.stages)}"
        return (
            f"Put these lines on {stages}, in place of any `only` or `min_confidence`. Live stages then keep to them."
        )

    @property
    def about_curves(self) -> str:
        return (
            f"How many tasks are good by {self.metric}, as the agent takes on more of them. The bar is "
            f"{percent(self.bar)}. The lines show what was seen, and only an advised slice is proven."
        )
