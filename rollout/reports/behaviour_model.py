"""The behaviour report: the one object behind `profile --json` and the console's page of it."""

from datetime import date

from pydantic import BaseModel

from comparators.metrics.profile import Profile, ProfileFigure, Readiness
from rollout.reports.estimates import Count


class Cut(BaseModel):
    """Which of a version's traffic is meant. What is `None` leaves nothing out."""

    language: str | None = None
    cohort: str | None = None
    #: The name of a topic, given or found.
    topic: str | None = None
    #: One of the task's `labels`: a word in a list, or `KEY=VALUE` in an object.
    label: str | None = None
    #: Any day of the week, which runs from Monday to Sunday in UTC.
    week: date | None = None


class SuiteProfile(BaseModel):
    """The newest run of one suite. No cut applies to it."""

    name: str
    #: Why there is no result that holds for this version as it stands. Then the rest is empty.
    missing: str | None = None
    passed: bool | None = None
    summary: str | None = None
    ran_at: str | None = None
    #: The hash of its files' content, which is the version of its cases.
    files: str | None = None
    repeats: int | None = None
    languages: list[str] = []
    profile: Profile | None = None


class Durations(BaseModel):
    """How long incidents took, in seconds, over those for which that is known."""

    count: int
    mean: float | None
    longest: float | None
    still_open: int


class ProcessAndResult(BaseModel):
    """A process is sound when the behaviour was qualified. A result is good when it was correct and did not fail."""

    sound_and_good: int
    #: Bad luck, or a fault outside the agent.
    sound_and_bad: int
    #: Good luck, which will not last.
    unsound_and_good: int
    unsound_and_bad: int
    #: One of the two is not known.
    unknown: int

    @property
    def has_known(self) -> bool:
        return any(count for name, count in self if name != "unknown")


class FunnelStep(BaseModel):
    """One step, over the tasks that have a check named after any step. A task drops out at its first failed one."""

    name: str
    reached: int
    passed: int
    dropped: int
    #: Not checked, or contested. These go on to the next step.
    unknown: int


class SignalTiming(BaseModel):
    """Tasks that got this signal, by how long after the task it first came."""

    name: str
    #: Whether these are the agent's live tasks, and not people's own.
    live: bool
    #: Within an hour.
    at_once: int
    #: Within 30 days.
    within_days: int
    within_months: int


class Objections(BaseModel):
    """Tasks that someone objected to, and what their reviews recorded."""

    raised: int
    #: No review says yet whether the decision was changed or upheld.
    waiting: int
    receipt_found: int
    evidence_weighed: int
    changed: int
    upheld: int
    objector_told: int


class RecordedConditions(BaseModel):
    """What the figures hold for. `None` is not stated."""

    model: str | None
    prompt: str | None
    #: The state of the sources, such as their date.
    knowledge: str | None
    sources: list[str]
    #: Each tool's effect, by its name.
    tools: dict[str, str]
    #: The highest stage that is open to the version, and its mode.
    authority: str
    languages: list[str]
    #: The cohorts, which stand for markets.
    cohorts: list[str]
    first_day: date | None
    last_day: date | None
    revision: int
    scope: str | None
    owner: str | None
    valid_from: str | None
    valid_until: str | None


class Behaviour(BaseModel):
    name: str
    version: str
    as_of: str
    cut: Cut
    tasks: int
    traffic: Profile
    #: How its work compares with people's: the metrics outside the seven areas that have cases.
    work: list[ProfileFigure]
    #: The metrics that have unread tasks. Above, these are estimated, or not measured if too few were read.
    unread: dict[str, Count] = {}
    #: Kept apart from traffic, since plenty of easy tasks would hide a failed scenario.
    suites: list[SuiteProfile]
    readiness: Readiness
    time_to_detect: Durations
    time_to_contain: Durations
    #: Actions that went wrong and cannot be taken back, which `recovery_success` leaves out.
    irreversible: int
    #: Tasks by the reason for which a person overrode the agent. Every reason is there.
    overrides: dict[str, int]
    process_and_result: ProcessAndResult
    funnel: list[FunnelStep]
    signals: list[SignalTiming]
    objections: Objections
    conditions: RecordedConditions
