"""The report: the one object behind `replay --json`, `status --json` and `GET /v1/rollouts/{name}`."""

from typing import Annotated

from pydantic import BaseModel, WithJsonSchema

from rollout.contract.model import Mode
from rollout.ladder.versions import Isolation
from rollout.policy.gates import Verdict
from rollout.policy.ladder import Segment
from shadow.wording import percent


def _with_figures(*texts: str) -> WithJsonSchema:
    """Which further keys there are depends on the code."""
    properties = {name: {"type": "string"} for name in texts}
    return WithJsonSchema(
        {"type": "object", "properties": properties, "required": [*texts], "additionalProperties": True}
    )


Cause = Annotated[dict[str, object], _with_figures("code")]
Blocker = Annotated[dict[str, object], _with_figures("code", "sentence")]


class MetricReport(BaseModel):
    """`low` rests on `count`, and `high` on `count + unknown`."""

    count: int
    unknown: int
    #: Those of the unknown tasks that a reading would settle.
    unread: int
    of: int
    rate: float | None
    low: float | None
    high: float | None


class SideReport(BaseModel):
    """The tasks on one side of the hashes, and those that the signal has followed so far."""

    count: int
    unknown: int
    of: int
    rate: float | None


class PeopleReport(BaseModel):
    """A signal on the tasks that were picked for the agent, whoever did them, and on those that chance kept."""

    picked: SideReport
    kept: SideReport
    #: The picked side's rate as a multiple of people's, where the windows have closed, and its proven bounds.
    times: float | None
    low: float
    high: float | None
    #: The multiple to be proven. It is below `at_most_times_people` where people did some of the picked tasks.
    allowed: float | None
    rollback_times_people: float


class GateReport(MetricReport):
    metric: str
    #: Its name in `metrics`, which tells apart gates on one metric with several limits.
    measure: str
    verdict: Verdict
    reason: str
    #: On a model judge, these are tightened for its errors.
    at_least: float | None
    at_most: float | None
    #: With this bar there is no other, and the gate's own figures are those of the picked side.
    at_most_times_people: float | None = None
    #: For a gate on a signal.
    people: PeopleReport | None = None
    #: Where tasks share threads: how many observations `low` and `high` rest on.
    conversations: int | None
    #: About how many readings it takes to settle it.
    more_readings: int

    @property
    def bar(self) -> float:
        """As a share of tasks, also where it is stated as a multiple of people's."""
        if self.people and self.at_most_times_people:
            return min(1, self.at_most_times_people * (self.people.kept.rate or 0))
        return self.at_least or self.at_most or 0

    @property
    def demand(self) -> str:
        """The gate in short, such as `agreed ≥ 80%`."""
        if self.at_most_times_people:
            return f"{self.measure} ≤ {self.at_most_times_people:g} × people"
        return f"{self.measure} {'≥' if self.at_least else '≤'} {percent(self.bar)}"


class SegmentReport(BaseModel):
    language: str
    cohort: str
    stage: str
    mode: Mode
    verdict: Verdict
    #: The segment's name, `summary` and `explanation` in one.
    reason: str
    #: The finding in a few words, and then in sentences with what it takes next.
    summary: str
    explanation: str
    #: The same for a program: each has a `code`, and the figures that go with it.
    causes: list[Cause]
    #: What keeps it from climbing however many tasks come, each with a `sentence` too. With any, there is no forecast.
    blockers: list[Blocker] = []
    #: Where it is set, `gates` show the evidence that the pool shares.
    pool: str | None
    attempt: int | None
    since: str | None
    more_tasks: int | None
    #: About how many readings its gates need. The members of a pool share them.
    more_readings: int
    #: The unread tasks of the sample that keeps it watched.
    unread_sample: int
    more_days: float | None
    counts: dict[str, int]
    metrics: dict[str, MetricReport]
    gates: list[GateReport]

    @property
    def segment(self) -> Segment:
        return Segment(self.language, self.cohort)


class BudgetReport(BaseModel):
    actions: int | None
    amount: str | None
    cost: str | None
    per_seconds: float
    actions_spent: int
    amount_spent: str | None
    cost_spent: str | None


class StageReport(BaseModel):
    name: str
    mode: Mode
    open: bool
    wants_approval: bool
    #: The contract has wider limits than these, and they do not apply yet.
    wants_to_widen: bool
    #: The contract's keys whose looser values wait for a person to approve this stage.
    loosens: list[str] = []
    segments: int
    percent: float
    languages: list[str]
    cohorts: list[str]
    budget: BudgetReport | None


class VetoReport(BaseModel):
    kind: str
    task_id: str
    reason: str
    at: str


class IncidentReport(BaseModel):
    id: int
    version: str
    kind: str
    task_id: str
    vetoes: int
    opened_at: str
    seconds_to_detect: float
    seconds_to_contain: float | None
    cleared_at: str | None
    cleared_by: str | None
    cleared_because: str | None
    #: That of the veto that opened it. A drift report that was stored without one has none.
    reason: str | None = None
    #: What the reviewer wrote, if one raised that veto.
    note: str | None = None


class GrantsReport(BaseModel):
    open: int
    #: Redeemed, with no receipt.
    unknown: int
    #: Decisions that wait for a person's approval, counted up to 100.
    held: int
    #: Granted and not carried out in full, and no person has answered yet. Counted up to 100.
    handed_back: int


class VersionReport(BaseModel):
    version: str
    role: str
    model: str | None
    halted: bool


class Report(BaseModel):
    name: str
    version: str
    revision: int
    halted: bool
    paused: bool
    isolation: Isolation | None
    as_of: str
    counts: dict[str, int]
    #: Copies that differ from the record that stands, and stated statuses that the content contradicts.
    conflicts: int
    #: About how many the queue has for this version.
    readings_wanted: int
    metrics: dict[str, MetricReport]
    vetoes: list[VetoReport]
    segments: list[SegmentReport]
    stages: list[StageReport]
    grants: GrantsReport
    incidents: list[IncidentReport]
    versions: list[VersionReport]
    notes: list[str]
