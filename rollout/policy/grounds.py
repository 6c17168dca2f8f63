"""The grounds of a verdict, each a code with its figures, and the one place in which they are put into words."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from functools import partial
from string import Formatter
from typing import Any, NamedTuple

from rollout.policy.versus import Versus
from shadow.times import format_duration, format_time
from shadow.wording import counted, percent

_DOUBTS = {
    "unread": "unread",
    "lost": "lost in a gap or erased unread",
    "pending": "pending",
    "unknown": "unknown",
    "errors": "lost to agent errors",
    "unseen": "left out, since nobody could see the draft",
}
#: What may follow the colon of a figure in `Why`, beside Python's own formats.
_FORMATS: dict[str, Callable[[Any], str]] = {
    "percent": percent,
    "down": partial(percent, rounding="down"),
    "up": partial(percent, rounding="up"),
    "time": format_time,
    "day": lambda at: format_time(at)[:10],
    "duration": format_duration,
    "readings": partial(counted, noun="reading"),
    "more tasks": partial(counted, noun="more task"),
    "more signals": partial(counted, noun="more signal"),
    "actions": partial(counted, noun="action"),
}


class Why(Enum):
    """Each kind of ground, with its headline and its sentences. One without a headline only adds to another."""

    # What one gate finds.
    PROVEN = "proven", "{gate.found}; {gate.enough} to prove {gate.demand}."
    TOO_FEW = "too few tasks", "{gate.found}; about {more:,} more will show whether that is {gate.demand}."
    UNPROVEN = "", "{gate.found}; that does not yet prove {gate.demand}."
    UNREAD = "readings needed", "{gate.found}; readings will show whether that is {gate.demand}."
    PENDING = "waiting for outcomes", "{gate.found}; the pending tasks may be enough to prove {gate.demand}."
    OUT_OF_REACH = "not proven so far", "{gate.found}. At this rate, more tasks will not prove {gate.demand}."
    BEGAN_WELL = "not proven so far", "{gate.found}. It began well, but no longer meets the bar of {gate.demand}."
    MISSED = "not good enough", "{gate.found}; {gate.enough} to rule out {gate.demand}."
    FALLEN = (
        "getting worse",
        "{gate.found}. Lately that share has run {side} {bar:percent} for longer than chance explains.",
    )
    UNCERTIFIED = "judge not certified", "The gate on {metric} cannot pass, because {cause}."
    IN_SAMPLE = "", "It shows in the sample that people read."
    NEEDS_RETRY = "", "No more of its tasks are read until there is a new version, or a person runs `greenroom retry`."
    REMEDY = "", "To settle the unknown tasks, {remedy}."
    JUDGE_MARGIN = "", "The contract's {stated:percent} is tightened to allow for the judge's errors."
    READER_MARGIN = "", "This counts the model's readings, so the contract's {stated:percent} is tightened."
    READER_UNUSED = "", "The model's readings do not count yet: {cause}."
    AT_LEAST = "", "The true rate is proven to be at least {rate:down}."
    AT_MOST = "", "The true rate is proven to be at most {rate:up}."

    # What a gate on a signal finds against people.
    TOO_FEW_SIGNALS = (
        "too few tasks",
        "{gate.found}; about {signals:more signals}, on both sides together, will show whether that is {gate.demand}.",
    )
    NO_SIDES = "too few tasks", "{gate.found}. Proving {gate.demand} takes picked tasks, and others kept by chance."
    BEYOND_PEOPLE = (
        "not proven so far",
        "{gate.found}. An agent that is as good as people will not prove {gate.demand}.",
    )
    WORSE_THAN_PEOPLE = (
        "worse than people",
        "{gate.found}. The agent's rate has run above {times:g} times people's for longer than chance explains.",
    )
    UNEVEN_SIDES = (
        "records missing",
        "Of {of:,} tasks, {picked:,} were picked for the agent, where the hashes should have picked about "
        "{expected:,}. So one side's tasks are not all reaching Greenroom, and the two cannot be compared on the "
        "signal {gate.signal}. Send every task, whoever does it, or run `greenroom retry` once that is mended.",
    )
    UNEVEN_OUTCOMES = (
        "records missing",
        "Of {of:,} tasks that somebody is known to have done, {picked:,} were picked for the agent, where the hashes "
        "should have picked about {expected:,}. So one side's records are missing, and the two cannot be compared on "
        "the signal {gate.signal}. Send the outcomes and signals of all the tasks that people do, or run "
        "`greenroom retry` once that is mended.",
    )
    BESIDE_PEOPLE = "", "That signal followed {gate.on_people}."
    DILUTED = (
        "",
        "The agent did {share:down} of the picked tasks and people the rest, so the contract's {stated:g} is "
        "tightened to {allowed:g}.",
    )
    PARTLY_LIVE = "", "The agent did only {share:down} of the picked tasks, so its own rate is higher than theirs."
    NEVER_ON_PEOPLE = (
        "records missing",
        "The signal {gate.signal} follows the agent's tasks, and has never followed one that a person did, so the two "
        "cannot be compared. Send it for people's tasks too, and run `greenroom retry`. If it cannot follow theirs, "
        "give the gate `rollback_times_people: 1000`.",
    )
    UNVALUED = "", "On {tasks:,} of the picked tasks the signal has no value, which counts against the agent."
    RETURNING_SUBJECTS = (
        "",
        "Most tasks are from returning customers who are never picked, and prove nothing. "
        "`pick_by: task`, or a higher `review_percent`, is quicker.",
    )

    # What else holds a segment.
    HALTED = "halted", "Nothing goes live, because {cause}."
    NOT_ON_LADDER = "not in use", "This version is not on the ladder here."
    NO_TASKS = "too few tasks", "No task has come since it reached this stage."
    NOT_SELECTED = "left out", "None of its tasks can fit the `only` of {stage}, so they all stay with people."
    NO_FRESH_TASKS = "too few tasks", "No task has come since then."
    NO_OUTCOMES = "waiting for outcomes", "No outcome or review has come yet."
    TOO_SOON = "too soon", "The stage {stage} lasts {lasts:duration}, with {left:duration} to go."
    TOO_FEW_LIVE = "too few live tasks", "{done:,} of its grants have come back done, and {stage} asks for {wanted:,}."
    ONE_SUBJECT = (
        "too few customers",
        "One customer accounts for {tasks:,} of the {of:,} tasks with a result, and the limit is {limit:percent}.",
    )
    STALE = "evidence too old", "The newest outcome is from {at:time}, and evidence goes stale after {limit:duration}."
    OLD_NEWS = (
        "evidence too old",
        "The latest outcomes and reviews are all of old tasks, and evidence goes stale after {limit:duration}.",
    )
    UNWATCHED = "sample not read", "The sample that people read has gone unread for more than {limit:duration}."
    TRIAL_SAMPLE = "readings needed", "People have still to read {wanted:,} of the tasks in its sample."
    UNCHECKED = (
        "a veto rule is broken",
        "The veto rule {rule} cannot be evaluated on {tasks:,} of its tasks. "
        "Mend the rule, or review them with the check {check}.",
    )
    UNCHECKED_REFERENCE = (
        "a veto rule depends on a reference",
        "The veto rule {rule} cannot be checked on {tasks:,} of its tasks, because it looks at a value that only a "
        "write's real answer will give. Point it at another argument, or have it search for two words or more.",
    )
    REJECTED = (
        "records rejected",
        "{rejected:,} of the last {of:,} {kind} were rejected, so the mapping looks wrong. "
        "`greenroom dead-letters` shows why.",
    )
    REQUIREMENT = "a required test is not met", "It cannot go on, because {cause}."
    NO_SIGNAL = "no signals", "No signal named {names} has ever come. Check the name and the input, or send one."
    SILENT_SIGNALS = "no signals", "No signals have come since {at:time}, and silent_after is {limit:duration}."

    # Why its latest tasks bring it no closer to passing.
    AGENT_FAILS = (
        "the agent is failing",
        "The agent failed on {tasks:,} of the latest {of:,} tasks. Each task's page in the console shows the error.",
    )
    NO_DECISIONS = (
        "the agent is not answering",
        "No decision has come for {tasks:,} of the latest {of:,} tasks. "
        "Check that the agent runs, and that its decisions name this version and the task's id.",
    )
    UNKNOWN_DECISIONS = (
        "decisions incomplete",
        "The decision is unknown on {tasks:,} of the latest {of:,} tasks: {cause}. Record the agent's runs in full.",
    )
    OUTCOMES_MISSING = (
        "outcomes missing",
        "No outcome has come for {tasks:,} of the latest {of:,} tasks. "
        "Check that people's replies reach Greenroom, with the task's id and within `outcome_window`.",
    )
    UNLINKED = (
        "references unchecked",
        "On {tasks:,} of the latest {of:,} tasks, the outcome does not show what the agent's references stand for. "
        "Send each write's `result` with the outcome, and give its tool a `stand_in` of the same shape. "
        "Each task's page in the console says what it lacks.",
    )
    UNSEEN = (
        "drafts not seen",
        "Nobody could see the draft on {tasks:,} of the latest {of:,} tasks. "
        "Show people each draft before they answer, as `outputs.drafts` does.",
    )
    HANDS_OFF = (
        "the agent hands off",
        "The agent handed off {tasks:,} of the latest {of:,} tasks. Only the tasks that it takes on can prove it.",
    )
    LEFT_OUT = (
        "tasks left out",
        "Of the latest {of:,} tasks, {tasks:,} are no evidence, most often because they are {kind}. "
        "Check how the tasks' `thread` and the outcomes' `status` are mapped.",
    )
    NO_RESULTS = (
        "results missing",
        "There is no result for {metric} on {tasks:,} of the latest {of:,} tasks. "
        "Each task's page in the console shows what it lacks.",
    )
    NONE_COUNTS = (
        "nothing to count",
        "None of the latest {tasks:,} tasks counts for {metric}, which is measured on {counts}. "
        "Send the records or reviews that it needs, or change the gate.",
    )
    NO_REVIEWS = (
        "reviews not done",
        "Nobody has reviewed {tasks:,} of the latest {of:,} tasks that were drawn for it. "
        "Review new ones in the console, within `outcome_window`.",
    )
    NO_READINGS = (
        "readings not done",
        "It waits for about {wanted:readings}, the oldest since {at:day}. "
        "Open Readings in the console, or run `greenroom queue`.",
    )
    SAME_SUBJECT = (
        "too few customers",
        "One customer sent {tasks:,} of the latest {of:,} tasks, so more of the same will not meet the limit of "
        "{limit:percent}. Check how `subject` is mapped, put the segment in a pool, or raise `max_subject_share`.",
    )
    NONE_LIVE = "nothing can go live", "It needs live tasks on {stage}, but {cause}. Change that in the contract."
    NONE_PICKED = (
        "nothing can go live",
        "None of its {tasks:,} tasks was picked to go live on {stage}. "
        "If it has few customers, raise `percent`, or set `pick_by: task`.",
    )
    REFUSED = (
        "decisions refused",
        "Of the latest {of:,} tasks picked to go live, {tasks:,} were refused, most often because {cause}. {remedy}.",
    )
    HELD = (
        "decisions held",
        "Of the latest {of:,} tasks picked to go live, {tasks:,} were held and not approved, most often because "
        "{cause}. Decide them with `greenroom held`, or change the guardrail.",
    )
    NOT_REDEEMED = (
        "grants not used",
        "Of the latest {of:,} tasks picked to go live, {tasks:,} got a grant that nobody redeemed in time. "
        "Check that `greenroom dispatch`, or your own dispatcher, is running.",
    )
    NOT_FILLED = (
        "the dispatcher takes no references",
        "Of the latest {of:,} tasks picked to go live, {tasks:,} had references, which the dispatcher cannot take. "
        "Use this release's `greenroom dispatch`, or have your own fill them in and redeem with `?references=true`.",
    )
    NO_RECEIPTS = (
        "receipts missing",
        "Of the latest {of:,} tasks picked to go live, {tasks:,} had their grant redeemed and got no receipt. "
        "Have the dispatcher send one for each grant that `greenroom grants --state unknown` lists.",
    )
    NOT_DONE = (
        "live tasks failing",
        "Of the latest {of:,} tasks picked to go live, {tasks:,} came back failed, partial or undone. "
        "`greenroom grants --state handed_back` lists those that wait for a person.",
    )
    NOT_LIVE = (
        "live tasks failing",
        "Of the latest {of:,} tasks picked to go live, {tasks:,} were refused or not carried out. "
        "Each task's page in the console says why.",
    )

    # What would keep it on its stage even if it passed.
    PAUSED = "paused", "Nothing climbs until a person runs `greenroom resume`, because {by} has paused the rollout."
    EARLIER_VETO = (
        "a veto is open",
        "It cannot go live until a person ends the veto on {version} with `greenroom clear`.",
    )
    UNAPPROVED = "waiting for approval", "The stage {stage} opens only when a person runs `greenroom approve`."
    DEAD_END = "no stage to climb to", "It cannot leave {stage} under this contract: {cause}."

    # Whose evidence it is, and what comes next.
    IN_POOL = "", "It shares its evidence with the pool {pool}."
    ON_TRIAL = "", "On a trial, all segments share their evidence."
    STALE_PROOF = "", "Tasks up to {at:day} no longer count, since evidence goes stale after {limit:duration}."
    LATER_ATTEMPT = "", "This is attempt {number} at {stage}, and each attempt needs more proof than the last."
    READINGS = "", "It needs about {wanted:readings}."
    FIRST_READINGS = "", "It needs {wanted:readings} to begin with."
    NO_MORE_TASKS = "", "It may need no more tasks."
    MORE_TASKS = "", "It needs about {more:more tasks}."
    MORE_TRAFFIC = "", "At the present traffic, it takes about {seconds:duration} to get {more:more tasks}."
    SOME_LOST = (
        "",
        "Of the latest {of:,} tasks picked to go live, {tasks:,} did not count. The forecast allows for that.",
    )
    BUDGET_PACE = (
        "waiting for the budget",
        "The budget of {stage} allows {actions:actions} within {per:duration}, "
        "so the live tasks take about {seconds:duration}, however many tasks come.",
    )
    NONE_LIVE_AHEAD = "", "Once it reaches {stage}, nothing will go live, because {cause}."
    REFUSED_AHEAD = (
        "",
        "The stage {stage} would refuse {tasks:,} of its latest {of:,} decisions, most often because {cause}. "
        "{remedy}.",
    )
    STAYS = "", "It stays at {stage}: {cause}."

    def __init__(self, headline: str, template: str) -> None:
        self.headline, self.template = headline, template

    def __call__(self, gate: "GateCounts | Versus | None" = None, /, **figures: object) -> "Ground":
        return Ground(self, figures, gate)


class GateCounts(NamedTuple):
    """What one gate has counted, in tasks, and what it asks for."""

    metric: str
    at_least: float | None
    at_most: float | None
    yes: int
    of: int
    #: Whether any task has a result.
    is_known: bool
    #: The tasks that stand between the count and a proof, by the keys of `_DOUBTS`.
    doubts: Mapping[str, int]
    #: Where tasks share threads: how many there are and, if the gate asks that, how many are good throughout.
    conversations: int | None = None
    flawless: int | None = None
    #: Set if only so many of the oldest observations settle the gate.
    first: int | None = None
    says: str = "{count}"

    @property
    def found(self) -> str:
        kind, _, name = self.metric.partition(":")
        found = self.says.format(count=f"{self.yes:,} of {self.of:,}", name=name, metric=kind)
        if not self.is_known:
            found = f"No task has a result for {self.metric} yet"
        elif self.conversations is not None:
            found += f", in {counted(self.conversations, 'conversation')}"
            found += "" if self.flawless is None else f", of which {self.flawless:,} went well throughout"
        doubts = ", ".join(f"{count:,} {_DOUBTS[name]}" for name, count in self.doubts.items())
        return f"{found} ({doubts})" if doubts else found

    @property
    def enough(self) -> str:
        return "that is enough" if self.first is None else f"the first {self.first:,} are enough"

    @property
    def demand(self) -> str:
        return f"{percent(self.at_least)} or better" if self.at_least else f"{percent(self.at_most or 0)} or less"


class Ground(NamedTuple):
    """One thing that a verdict rests on. Make one by calling its code: `Why.IN_POOL(pool="nordic")`."""

    code: Why
    figures: Mapping[str, object]
    gate: GateCounts | Versus | None = None

    @property
    def text(self) -> str:
        return _Figures().format(self.code.template, gate=self.gate, **self.figures)

    def as_json(self) -> dict[str, object]:
        """The code in lower case, with the figures. A gate's counts are in the report already."""
        return {"code": self.code.name.lower(), **({"metric": self.gate.metric} if self.gate else {}), **self.figures}

    def as_blocker(self) -> dict[str, object]:
        """As JSON, with its sentence."""
        return self.as_json() | {"sentence": self.text}


def headline(grounds: Iterable[Ground]) -> str:
    """The first finding in a few words, such as `too few tasks`."""
    return next(each.code.headline for each in grounds if each.code.headline)


def explain(grounds: Iterable[Ground]) -> str:
    """The sentences of all grounds, each said once."""
    return " ".join(dict.fromkeys(each.text for each in grounds))


def verdict_sentence(name: str, grounds: Sequence[Ground]) -> str:
    """`Dutch, web: too few tasks. The agent took on 13 of 14; about 46 more will show whether that is...`"""
    return f"{name}: {headline(grounds)}. {explain(grounds)}"


class _Figures(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return _FORMATS[format_spec](value) if format_spec in _FORMATS else format(value, format_spec)
