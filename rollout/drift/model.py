"""A drift report, as it is stored and as `drift --json` prints it."""

from typing import Literal

from pydantic import BaseModel

from rollout.advice.model import Advice
from rollout.assurance.standings import Assurance
from rollout.reports.behaviour_model import Behaviour
from rollout.reports.edits import EditGroup
from rollout.reports.estimates import Count
from rollout.reports.model import IncidentReport
from shadow.times import format_time, parse_time
from shadow.wording import segment_name

Finding = Literal["better", "worse", "no_change_shown"]

#: Data that could miss a larger change than this is too little to say that none is shown.
COARSEST = 0.25
_MOST_TOOLS = 15


class _Located(BaseModel):
    """A row about one segment, or about all tasks if `language` and `cohort` are empty."""

    language: str | None
    cohort: str | None

    @property
    def where(self) -> str:
        return "all tasks" if self.language is None else segment_name(self.language, self.cohort or "")


class Change(_Located):
    """One test of one metric."""

    metric: str
    #: A test of a topic covers all its segments.
    topic: str | None = None
    baseline: Count
    candidate: Count
    baseline_only: int | None = None
    candidate_only: int | None = None
    #: The candidate's share less the baseline's, among tasks that are alike.
    #: With uncertain tasks, it is the smallest that they leave possible.
    difference: float
    p: float
    adjusted_p: float = 1
    finding: Finding = "no_change_shown"
    smallest_change: float | None = None
    #: Where there is too little data and readings alone would mend that: about how many, on both sides together.
    more_readings: int | None = None
    #: Every rewording is taken to mean the same, on both sides.
    at_best: bool = False

    @property
    def where(self) -> str:
        return super().where if self.topic is None else self.topic

    @property
    def label(self) -> str:
        return f"{self.metric} at best" if self.at_best else self.metric

    @property
    def subject(self) -> str:
        """The metric and where it was tested, as in `agreed in “Dutch, web”`."""
        if self.topic:
            return f"{self.metric} in the topic “{self.topic}”"
        return f"{self.metric} in “{self.where}”" if self.language else self.metric

    @property
    def is_telling(self) -> bool:
        """Whether there was data enough for a change of ordinary size to show."""
        return self.smallest_change is not None and self.smallest_change <= COARSEST

    @property
    def is_bounded(self) -> bool:
        """Whether uncertain tasks leave the difference open, so that it is the least that there can be."""
        return bool(self.baseline.uncertain or self.candidate.uncertain)

    @property
    def in_points(self) -> str:
        """The difference as a table shows it."""
        return "not known" if self.is_bounded and not self.difference else f"{self.difference * 100:+z.1f}"

    @property
    def is_confounded(self) -> bool:
        """Whether the plain rates tell another story than the tasks that are alike."""
        left_open = sum(side.uncertain / side.of / 2 for side in (self.baseline, self.candidate) if side.of)
        return abs((self.candidate.rate or 0) - (self.baseline.rate or 0) - self.difference) >= 0.02 + left_open


class Untested(_Located):
    """The candidate's settled tasks in one segment for which the baseline has nothing alike."""

    metric: str
    candidate: Count
    #: How many of them a gate would hold against the agent.
    bad: int


class MixRow(_Located):
    """A segment's share of each side's tasks."""

    baseline: float
    candidate: float


class Mix(BaseModel):
    shifted: bool
    #: The share of the traffic that would have to change segments to undo the shift.
    moved: float
    segments: list[MixRow]


class TopicShare(BaseModel):
    """A topic's share of each side's tasks."""

    #: `None` has the tasks without a topic, and those of topics that are too rare to name.
    topic: str | None
    baseline: float
    candidate: float

    @property
    def where(self) -> str:
        return self.topic or "no topic, or a rare one"


class TopicMix(BaseModel):
    shifted: bool
    #: The share of the traffic that would have to change topics to undo the shift.
    moved: float
    #: Those whose share has changed most first.
    topics: list[TopicShare]
    #: After a shift, each metric's difference among tasks that also have the same topic. It is not tested.
    within: dict[str, float] = {}


class Spread(BaseModel):
    median: float
    p95: float


class DriftProfile(BaseModel):
    """One side, described and not tested."""

    name: str
    tasks: int
    #: Tasks of both sides on which people could see only this side's draft.
    shown_alone: int = 0
    counts: dict[str, int]
    metrics: dict[str, Count]
    behaviours: dict[str, float]
    #: Calls for each decision.
    tools: dict[str, float]
    length: Spread | None
    cost: Spread | None
    latency_ms: Spread | None
    versions: list[str]
    models: list[str]
    prompts: list[str]
    knowledge: list[str]
    first_task_at: str | None
    last_task_at: str | None

    @property
    def period(self) -> dict[str, str]:
        """Its time, as the `since` and `until` of the list of tasks."""
        if self.first_task_at is None or self.last_task_at is None:
            return {}
        return {"since": self.first_task_at, "until": format_time(parse_time(self.last_task_at) + 1)}


class Contrast(BaseModel):
    """The candidate against one baseline."""

    baseline: DriftProfile
    paired: bool
    changes: list[Change]
    #: Those with the most bad tasks first.
    untested: list[Untested] = []
    mix: Mix
    #: The tests of topics, by metric.
    topics: list[Change] = []
    #: `None` if the sides are paired, or have no topics.
    topic_mix: TopicMix | None = None
    #: Wilcoxon's test on the lengths of paired drafts. It is not corrected, and makes no finding.
    length_p: float | None

    @property
    def topics_changed(self) -> list[Change]:
        return [each for each in self.topics if each.finding != "no_change_shown"]

    def place_of(self, change: Change) -> str:
        is_overall = change.language is None and change.topic is None
        return "all compared tasks" if is_overall and self.untested else change.where


class Spent(BaseModel):
    stage: str
    grants: int
    amount: str
    cost: str
    #: Tasks that went to a person because this stage's budget had no room.
    turned_away: int
    budget: str | None


class DriftReport(Contrast):
    name: str
    title: str
    made_at: str
    #: The only one whose tasks were compared.
    topic: str | None = None
    finding: Finding | Literal["too_little_data"]
    #: What changed, where, and how sure that is.
    summary: list[str]
    candidate: DriftProfile
    pinned: Contrast | None
    edits: list[EditGroup]
    edits_read: int
    #: The time that the vetoes, incidents and spending are of. These need not wait for a window to close.
    events_since: str | None = None
    events_until: str | None = None
    vetoes: dict[str, int]
    incidents: list[IncidentReport]
    spending: list[Spent]
    unauthorised_actions: int
    #: Of the version that decided the candidate's newest task.
    behaviour: Behaviour | None
    assurance: Assurance | None
    #: In a weekly report: for the contract's version, as of when the report was made.
    advice: Advice | None = None
    conditions: dict[str, str]

    @property
    def telling_tools(self) -> list[str]:
        """The tools whose use has changed most."""
        before, after = self.baseline.tools, self.candidate.tools
        return sorted(after | before, key=lambda name: -abs(after.get(name, 0) - before.get(name, 0)))[:_MOST_TOOLS]
