"""The contract as typed values."""

import re
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from comparators.bias.settings import BiasSettings
from comparators.judges.settings import CheckSettings, JudgeSettings, Reader
from comparators.metrics.catalogue import SIGNAL, Metric, metric_named
from comparators.settings import CompareSettings, OutcomeSettings
from comparators.suites.settings import SuiteSettings
from consumers.files.settings import FileSettings
from consumers.outbox.settings import Channel, Outputs
from consumers.settings import Inputs
from consumers.traces.settings import TraceSettings
from rollout.contract.sides import DriftSettings
from rollout.contract.slices import Threshold, TrafficSlice
from rollout.contract.value import ValueSettings
from shadow.records import Id, Kind, Language, OptionalTime, VetoKind, broader_tags, usual_tag
from shadow.redaction import PrivacySettings
from shadow.section import Duration, Expression, Money, Name, Percent, Section
from shadow.settings import AgentSettings, Guardrails, ToolSettings
from shadow.times import DAY, HOUR, MINUTE

Mode = Literal["shadow", "draft", "live"]
#: What a live stage of a file has to say in order to have no budget.
UNLIMITED = "unlimited"
#: A gate on a signal raises the alarm at this multiple of people's rate, unless the contract gives another.
TWICE = 2.0

_REQUIREMENT = re.compile(r"drill|(suite|bias):.+")


def _provable(bar: float) -> float:
    if 1 - bar in (0, 1):  # The statistics work with the complement, in which a tiny bar is lost.
        raise ValueError(f"a bar of exactly {bar:.0f} can never be proven; for what must never happen, use a veto")
    if not 0 < bar < 1:
        raise ValueError(f"a bar is a share between 0 and 1, such as 0.8, not {bar:g}")
    return bar


Bar = Annotated[float, AfterValidator(_provable)]


class Gate(Section):
    metric: str
    at_least: Bar | None = None
    at_most: Bar | None = None
    rollback_at: Bar | None = None
    #: For a signal: the bar, and the alarm's, as multiples of its rate on the tasks that chance keeps with people.
    at_most_times_people: float | None = Field(default=None, ge=0.01, le=1000, strict=True)
    rollback_times_people: float | None = Field(default=None, ge=1, le=1000, strict=True)
    value: Any = None
    within: Duration | None = None
    #: For a signal with a value, the values that count.
    below: float | None = Field(default=None, allow_inf_nan=False, strict=True)
    above: float | None = Field(default=None, allow_inf_nan=False, strict=True)
    #: With `conversation`, a thread is good only if every task of it is.
    per: Literal["task", "conversation"] = "task"

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self._check_multiples()
        if (self.at_least is None) == (self.at_most is None) and not self.at_most_times_people:
            instead = ", or at_most_times_people" if self.is_on_signal else ""
            raise ValueError(f"a gate needs either at_least or at_most{instead}")
        if self.rollback_bar > self.bar:
            raise ValueError("rollback_at must be on the lenient side of the gate's bar")
        metric_named(self.metric, self.value, self.within, self.below, self.above)
        return self

    def _check_multiples(self) -> None:
        times, rollback = self.at_most_times_people, self.rollback_times_people
        if (times or rollback) and not self.is_on_signal:
            key = "at_most_times_people" if times else "rollback_times_people"
            raise ValueError(f"{key} is for a gate on a signal, such as signal:reopened, and not on {self.metric}")
        if times and rollback and rollback < times:
            raise ValueError("rollback_times_people must not be below at_most_times_people")
        if times and self.at_least:
            raise ValueError("at_most_times_people does not go with at_least; drop at_least")
        if times and not self.at_most and self.rollback_at:
            raise ValueError("rollback_at is a share, and this gate's bar is a multiple; use rollback_times_people")
        if times and not self.at_most and self.per == "conversation":
            raise ValueError("at_most_times_people compares tasks, since tasks are what is picked; drop `per`")

    @property
    def measure(self) -> Metric:
        return metric_named(self.metric, self.value, self.within, self.below, self.above)

    @property
    def is_on_signal(self) -> bool:
        return self.metric.startswith(SIGNAL)

    @property
    def alarm_times(self) -> float:
        """For a signal, the multiple of people's rate above which the alarm fires."""
        return self.rollback_times_people or max(self.at_most_times_people or TWICE, 1)

    @property
    def check(self) -> str:
        """The name of the check, a review's or a judge's, that feeds its metric."""
        return self.metric.removeprefix("check:")

    @property
    def bar(self) -> float:
        """The share of good tasks to be proven. For `at_most`, good is the complement."""
        return self.at_least or 1 - (self.at_most or 0)

    @property
    def stated_bar(self) -> float:
        """`at_least` or `at_most`, whichever the gate has."""
        return self.at_least or self.at_most or 0

    @property
    def rollback_bar(self) -> float:
        """The share of good tasks below which the alarm fires."""
        if self.rollback_at is None:
            return self.bar
        return self.rollback_at if self.at_least else 1 - self.rollback_at


class ImpliedGate(Gate):
    """A gate that the contract does not state. It asks nothing until there is a task that it applies to."""


def with_writes_gated(gates: list[Gate]) -> list[Gate]:
    """Add a gate on writes to any on agreement, so that many easy replies cannot carry a few wrong refunds."""
    agreeing = [gate for gate in gates if gate.metric in ("agreed", "unchanged") and gate.at_least]
    if not agreeing or any(gate.metric == "writes_agreed" for gate in gates):
        return gates
    strictest = max(agreeing, key=lambda gate: gate.bar)
    return [*gates, ImpliedGate.model_construct(metric="writes_agreed", **strictest.model_dump(exclude={"metric"}))]


def with_people_compared(gates: list[Gate]) -> list[Gate]:
    """Give each gate on a signal one kind of bar, and its alarm against people.

    A multiple that is stated for a signal holds for all of the stage's gates on it that state none.
    """
    if not any(gate.is_on_signal for gate in gates):
        return gates
    stating = [gate for gate in gates if gate.at_most_times_people or gate.rollback_times_people]
    single = []
    for gate in gates:
        if gate.is_on_signal:
            alike = [gate] if gate in stating else [each for each in stating if each.measure.key == gate.measure.key]
            times = min((each.alarm_times for each in alike), default=TWICE)
            gate = gate.model_copy(update={"rollback_times_people": times})
        if gate.at_most and gate.at_most_times_people:
            single.append(gate.model_copy(update={"at_most_times_people": None}))
            gate = gate.model_copy(update={"at_most": None, "rollback_at": None, "per": "task"})
        single.append(gate)
    return single


def _known_requirement(name: str) -> str:
    if not _REQUIREMENT.fullmatch(name):
        raise ValueError(f'"{name}" cannot be required; write drill, suite:NAME or bias:NAME')
    return name


RequirementNames = list[Annotated[str, AfterValidator(_known_requirement)]]


class DrillSettings(Section):
    #: A file of more pressures, from the contract's folder.
    pressures: str | None = None
    #: Whether to call an agent, or its model, that is behind a URL.
    reach_agent: bool = False
    #: Whether the drill of a recorded agent, which cannot be pressed, may pass on its other tests.
    without_agent: bool = False


class VetoRule(Section):
    kind: VetoKind
    when: Expression


class Budget(Section):
    actions: int | None = Field(default=None, ge=0)
    amount: Money | None = None
    cost: Money | None = None
    per: Duration


def _no_budget(written: object) -> object:
    if isinstance(written, str) and written != UNLIMITED:
        raise ValueError(f'"{written[:80]}" is no budget; write one such as {{actions: 50, per: 1d}}, or {UNLIMITED}')
    return None if written == UNLIMITED else written


class Listing(Section):
    """Some segments, by their languages and cohorts."""

    name: Name
    languages: list[Literal["*"] | Language] = Field(default=["*"], min_length=1)
    cohorts: list[Id] = Field(default=["*"], min_length=1)

    def lists(self, language: str, cohort: str) -> bool:
        return self.lists_language(language) and self.lists_cohort(cohort)

    def lists_language(self, language: str) -> bool:
        """`pt` lists `pt-br` too, while `pt-br` lists only itself."""
        if "*" in self.languages:
            return True
        tags = broader_tags(language)
        return any(usual_tag(each) in (tags[0], tags[-1]) for each in self.languages)

    def lists_cohort(self, cohort: str) -> bool:
        """`*` is the only wildcard."""
        return any(fnmatchcase(cohort, each.replace("[", "[[]").replace("?", "[?]")) for each in self.cohorts)


class Upgrade(Section):
    percent: float = Field(default=25, gt=0, le=100)
    requires: RequirementNames = []


class Stage(Listing):
    mode: Mode
    gates: list[Gate] | None = Field(default=None, min_length=1)
    #: A decision that is less sure, or does not say, is a hand-off.
    min_confidence: Threshold | None = None
    #: Other tasks stay with people, and are no evidence.
    only: list[TrafficSlice] | None = Field(default=None, min_length=1, max_length=500)
    percent: Percent = 100
    pick_by: Literal["subject", "task"] = "subject"
    lasts: Duration = 0.0
    min_live: int = Field(default=20, ge=0)
    review_percent: float = Field(default=10, gt=0, le=100)
    audit_percent: Percent = 0
    #: The sample that people read in full: above shadow, and wherever a model reads.
    read_percent: float = Field(default=10, gt=0, le=100)
    approval: bool = False
    requires: RequirementNames = []
    max_subject_share: float = Field(default=0.2, gt=0, le=1)
    budget: Annotated[
        Budget | None, BeforeValidator(_no_budget, json_schema_input_type=Budget | Literal["unlimited"])
    ] = None
    tools: dict[str, Guardrails] = {}


class Contract(Section):
    name: Name
    owner: str | None = None
    agent: AgentSettings
    candidates: list[AgentSettings] = []
    inputs: Inputs = {}
    traces: TraceSettings = TraceSettings()
    files: FileSettings = FileSettings()
    outcomes: OutcomeSettings = OutcomeSettings()
    outputs: Outputs = Outputs()
    compare: CompareSettings = CompareSettings()
    outcome_window: Duration = 3 * DAY
    stale_after: Duration = 7 * DAY
    grant_ttl: Duration = 15 * MINUTE
    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    false_alarm_every: int = Field(default=1_000_000, ge=100)
    gates: list[Gate] = Field(min_length=1)
    tools: dict[str, ToolSettings] = {}
    vetoes: list[VetoRule] = []
    stages: list[Stage] = Field(min_length=1)
    start_at: Name | None = None
    pools: list[Listing] = []
    upgrade: Upgrade = Upgrade()
    judges: list[JudgeSettings] = []
    suites: list[SuiteSettings] = []
    bias: list[BiasSettings] = []
    drill: DrillSettings = DrillSettings()
    drift: DriftSettings = DriftSettings()
    value: ValueSettings = ValueSettings()
    notify: list[Channel] = []
    privacy: PrivacySettings = PrivacySettings()
    #: What a decision may cite without having read it.
    sources: list[Id] = []
    scope: str | None = None
    valid_from: OptionalTime = None
    valid_until: OptionalTime = None
    #: An older task never goes live by itself.
    live_within: Duration = HOUR
    silent_after: Duration = 6 * HOUR

    @field_validator("start_at")
    @classmethod
    def _skips_no_requirement(cls, start_at: str | None, info: ValidationInfo) -> str | None:
        stages = info.data.get("stages", [])
        rung = next((rung for rung, stage in enumerate(stages) if stage.name == start_at), 0)
        if skipped := next((stage for stage in stages[1 : rung + 1] if stage.requires), None):
            raise ValueError(
                f'it would open "{skipped.name}" without what that stage requires; start below it, '
                "or add `requires` in a later revision that drops start_at"
            )
        return start_at

    @cached_property
    def limits(self) -> dict[str, Metric]:
        """The gated metrics that hold a decision to a limit, by their keys."""
        measures = [gate.measure for stage in self.stages for gate in self.gates_of(stage)]
        return {metric.key: metric for metric in measures if metric.limit is not None}

    @cached_property
    def checks(self) -> dict[str, tuple[JudgeSettings, CheckSettings]]:
        """The checks of all judges, by their names."""
        return {check.name: (judge, check) for judge in self.judges for check in judge.checks}

    @cached_property
    def reader(self) -> Reader | None:
        """The model that reads in people's place, if a judge is one."""
        return next((judge.reader for judge in self.judges if judge.reader), None)

    @cached_property
    def tests(self) -> dict[str, SuiteSettings | BiasSettings]:
        """The suites and bias tests, by the names under which a stage requires them."""
        suites = {f"suite:{each.name}": each for each in self.suites}
        return {**suites, **{f"bias:{each.name}": each for each in self.bias}}

    @cached_property
    def required(self) -> list[str]:
        """The drills, suites and bias tests that any stage, or a takeover, requires."""
        by_stages = [name for stage in self.stages for name in stage.requires]
        return list(dict.fromkeys([*by_stages, *self.upgrade.requires]))

    @cached_property
    def last_before_live(self) -> Stage:
        return next((stage for stage in reversed(self.stages) if stage.mode != "live"), self.stages[0])

    @cached_property
    def selects(self) -> bool:
        """Whether any stage takes on only some tasks, or only sure decisions."""
        return any(stage.min_confidence or stage.only for stage in self.stages)

    @property
    def takes_traces(self) -> bool:
        """Whether a trace can be a decision: of a recorded agent, or of the version that an attribute names."""
        return self.agent.kind == "recorded" or self.traces.version is not None

    @property
    def traces_give_tasks(self) -> bool:
        """Whether a service takes each task from its trace, for want of a stream of them."""
        return "tasks" not in self.inputs

    @property
    def topics(self) -> set[str]:
        """All that it reads from Kafka."""
        named = (self.traces.topic, *(each.topic for inputs in self.inputs.values() for each in inputs))
        return {topic for topic in named if topic}

    def kinds_on(self, topic: str) -> frozenset[Kind]:
        """The kinds of record that come of a topic's messages."""
        if topic == self.traces.topic:
            return frozenset(("decisions", "tasks") if self.traces_give_tasks else ("decisions",))
        return frozenset(kind for kind, inputs in self.inputs.items() if any(each.topic == topic for each in inputs))

    def pool_of(self, language: str, cohort: str) -> str | None:
        return next((pool.name for pool in self.pools if pool.lists(language, cohort)), None)

    def stage(self, name: str) -> Stage:
        return self.stages[self.rung_of(name)]

    def gates_of(self, stage: Stage) -> list[Gate]:
        """A stage's own gates, or else those of the contract that can apply there. An implied one comes last."""
        stated = stage.gates or [each for each in self.gates if stage.mode == "live" or each.measure.evidence != "live"]
        return with_people_compared(with_writes_gated(stated))

    def gated_signals(self, stage: Stage) -> list[str]:
        """The names of the signals on which the stage has a gate."""
        metrics = dict.fromkeys(gate.metric for gate in self.gates_of(stage))
        return [metric.removeprefix(SIGNAL) for metric in metrics if metric.startswith(SIGNAL)]

    def draws_a_sample(self, stage: Stage) -> bool:
        """Whether people read the stage's `read_percent` in full, to watch the agent or to audit a model."""
        is_watched = stage.mode != "shadow" or self.reader is not None
        return is_watched and any(gate.measure.is_read for gate in self.gates_of(stage))

    def segment_language(self, tag: str) -> str:
        """A task's language as its segment has it: the primary subtag, unless a stage names a longer tag."""
        named = {usual_tag(each) for listing in (*self.stages, *self.pools) for each in listing.languages}
        *longer, primary = broader_tags(tag)
        return next((each for each in longer if each in named), primary)

    def rung_of(self, stage_name: str) -> int:
        return [stage.name for stage in self.stages].index(stage_name)
