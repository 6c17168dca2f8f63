"""The object behind `plan --json`. Days count from now."""

from pydantic import BaseModel


class Stay(BaseModel):
    """One segment on one stage. Its cost is `None` where it never passes, and on the last stage."""

    stage: str
    from_day: float
    #: All of the segment's tasks until it passes, evidence or not. Half of all runs need no more.
    tasks: int | None = None
    days: float | None = None
    #: Nine runs in ten need no more.
    slow_days: float | None = None
    #: What takes longest: a gate's metric, or a key of the contract.
    set_by: str | None = None
    #: What people read to prove its gates, in half of all runs. In a pool, this segment's part of that.
    readings: int | None = None
    #: What they read of the sample, for as long as it stays here.
    sample_per_day: float = 0
    #: What a gate against people's rate takes, on both sides together, in half of all runs. A pool shares them.
    signals: int | None = None


class SegmentPlan(BaseModel):
    language: str
    cohort: str
    pool: str | None
    per_day: float
    stages: list[Stay]
    #: The stages that it never reaches, and why.
    never: list[str]
    reason: str | None
    #: It would get further but for a blocker, its own or another segment's.
    blocked: bool = False
    #: Its own, as in the report.
    blockers: list[dict[str, object]] = []


class SignalPlan(BaseModel):
    """What one gate against people's rate takes in a segment, if every picked task goes live and no subject returns."""

    metric: str
    at_most_times_people: float
    #: On both sides together. They are enough in half of all runs, and `slow_signals` in nine of ten.
    signals: int
    slow_signals: int
    tasks: int
    #: Where whole subjects are picked: the tasks that it takes if all of those have come before.
    tasks_if_returning: int | None


class StagePlan(BaseModel):
    name: str
    #: When the first segment comes to it. `None` if none ever does, and then `reason` says why.
    opens_on_day: float | None
    reason: str | None
    #: It would open but for a blocker.
    blocked: bool = False
    against_people: list[SignalPlan] = []


class Plan(BaseModel):
    name: str
    segments: list[SegmentPlan]
    stages: list[StagePlan]
    assumptions: list[str]
