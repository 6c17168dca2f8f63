"""The grounds of a verdict, each a code with its figures, and the one place in which they are put into words."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from functools import partial
from string import Formatter
from typing import Any, NamedTuple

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
}


class Why(Enum):
    """Each kind of ground, with its headline and its sentences. One without a headline only adds to another."""

    # What one gate finds.
    PROVEN = "proven", "{gate.found}; {gate.enough} to prove {gate.demand}."
    TOO_FEW = "too few tasks", "{gate.found}; about {more:,} more will show whether that is {gate.demand}."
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

    # What else holds a segment.
    HALTED = "halted", "Nothing goes live, because {cause}."
    NOT_ON_LADDER = "not in use", "This version is not on the ladder here."
    NO_TASKS = "too few tasks", "No task has come since it reached this stage."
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
    REJECTED = (
        "records rejected",
        "{rejected:,} of the last {of:,} {kind} were rejected, so the mapping looks wrong. "
        "`greenroom dead-letters` shows why.",
    )
    REQUIREMENT = "a required test is not met", "It cannot go on, because {cause}."
    NO_SIGNAL = "no signals", "No signal named {names} has ever come. Check the name and the input, or send one."
    SILENT_SIGNALS = "no signals", "No signals have come since {at:time}, and silent_after is {limit:duration}."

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
    STAYS = "", "It stays at {stage}: {cause}."

    def __init__(self, headline: str, template: str) -> None:
        self.headline, self.template = headline, template

    def __call__(self, gate: "GateCounts | None" = None, /, **figures: object) -> "Ground":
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
    gate: GateCounts | None = None

    @property
    def text(self) -> str:
        return _Figures().format(self.code.template, gate=self.gate, **self.figures)

    def as_json(self) -> dict[str, object]:
        """The code in lower case, with the figures. A gate's counts are in the report already."""
        return {"code": self.code.name.lower(), **({"metric": self.gate.metric} if self.gate else {}), **self.figures}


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
