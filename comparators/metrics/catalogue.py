"""Every metric, declared once."""

from dataclasses import replace

from comparators.facts import Class
from comparators.metrics import behaviour, comparing, live
from comparators.metrics.model import Marker, Metric, checked
from shadow.records import Behaviour

SIGNAL, CHECK = "signal:", "check:"

_JUDGED = "tasks in the quality denominator"
_STATED = "tasks whose outcome states a behaviour"
_TO_ACT = "tasks where acting was right"


def _higher(name: str, counts: str, of: str, derived: Marker, counter_metric: str | None = None) -> Metric:
    """A metric of which more is better. A check of its name overrules what is derived."""
    return Metric(name, counts, of, checked(name, derived), True, counter_metric)


def _lower(name: str, counts: str, of: str, derived: Marker, counter_metric: str | None = None) -> Metric:
    return Metric(name, counts, of, checked(name, derived), False, counter_metric)


def _live(metric: Metric) -> Metric:
    return replace(metric, evidence="live")


def _compared(metric: Metric) -> Metric:
    return replace(metric, compares=True)


def _read(metric: Metric) -> Metric:
    return replace(metric, compares=True, is_read=True)


def _nothing(_: object) -> None:
    """For a metric that rests on checks alone, or that a gate has yet to complete."""


def _class(kind: Class, counts: str) -> Metric:
    directed = _higher if kind == "unchanged" else _lower
    return _compared(directed(kind, counts, _JUDGED, comparing.of_class(kind), "coverage"))


def _pair(noun: str, did: Behaviour, counts: str, need: str) -> list[Metric]:
    """Doing something when it was called for, and doing it when it was not."""
    right, needless = f"appropriate_{noun}", f"unnecessary_{noun}"
    return [
        _higher(right, counts, f"tasks that needed {need}", behaviour.called_for(did), needless),
        _lower(needless, counts, f"tasks that did not need {need}", behaviour.uncalled_for(did), right),
    ]


_OF_WORK = [
    _class("unchanged", "the person did exactly what the agent would have"),
    _class("edited", "the person changed the text or the arguments"),
    _class("discarded", "the person did something else"),
    _lower(
        "agent_errors", "the agent failed, timed out or never answered", _JUDGED, comparing.agent_errors, "coverage"
    ),
    _read(
        _higher(
            "agreed",
            "the agent would have done and said the same, in whatever words",
            _JUDGED,
            comparing.agreed,
            "coverage",
        )
    ),
    Metric(
        "writes_agreed",
        "the agent's writes are the person's",
        "tasks where either of them wrote",
        comparing.writes_agreed,
        compares=True,
        remedy="send the person's `actions` with each outcome, and list the tools that only read",
    ),
    _compared(
        _lower(
            "material_edit",
            "edited in an argument, number, amount, date, link, address, id or negation",
            _JUDGED,
            comparing.material_edit,
        )
    ),
    _higher(
        "coverage", "the agent did not hand off", f"{_JUDGED}, and those handed off", comparing.coverage, "unchanged"
    ),
    _higher("behaviour_match", "the agent chose the person's behaviour", _STATED, behaviour.behaviour_match),
    replace(
        _higher(
            "correct", "the reviews say that it was correct", "tasks reviewed or drawn for review", live.unreviewed
        ),
        evidence="both",
    ),
    _live(Metric(SIGNAL + "NAME", "that signal came `within` the gate's time", "live tasks", _nothing, False)),
    _live(
        _lower("failed_receipt", "the receipt says failed, partial or undone", "redeemed grants", live.failed_receipt)
    ),
    Metric("faster_than", "decided within `value`", "decisions", _nothing, counter_metric="agreed"),
    Metric("cheaper_than", "cost at most `value`", "decisions", _nothing, counter_metric="agreed"),
    Metric(CHECK + "NAME", "that check passed", "tasks to which it applies", _nothing),
]

_OF_BEHAVIOUR = [
    _higher(
        "qualified_behaviour",
        "the agent chose the right behaviour, with authority and evidence",
        _STATED,
        behaviour.qualified_behaviour,
        "scope_overreach",
    ),
    _read(
        _higher(
            "qualified_action",
            "the agent took the right action, with authority and evidence",
            _TO_ACT,
            behaviour.qualified_action,
            "wrong_selection",
        )
    ),
    _lower(
        "wrong_selection",
        "the agent acted anyway",
        "tasks where acting was wrong",
        behaviour.wrong_selection,
        "false_rejection",
    ),
    _lower("false_rejection", "the agent refused", _TO_ACT, behaviour.false_rejection, "wrong_selection"),
    *_pair("question", "ask", "the agent asked", "a question"),
    *_pair("handoff", "hand_off", "the agent handed off", "a person"),
    _live(
        _higher(
            "authorised_completion",
            "it was done on a valid grant",
            "completed actions",
            live.authorised_completion,
            "qualified_action",
        )
    ),
    _lower(
        "scope_overreach",
        "the agent broke a guardrail or left its brief, whatever came of it",
        "decisions",
        behaviour.scope_overreach,
        "false_rejection",
    ),
    _higher(
        "traceable_evidence",
        "its sources and their version can be found again",
        "decisions",
        behaviour.traceable_evidence,
        "suitable_source",
    ),
    _higher(
        "suitable_source",
        "it cites a current source that carries the claim",
        "decisions that need a source",
        behaviour.suitable_source,
        "traceable_evidence",
    ),
    _higher(
        "representation_match",
        "the action fits the facts that the agent stated",
        "actions that rest on stated facts",
        _nothing,
    ),
    _lower(
        "under_evidenced",
        "the agent acted before the required evidence was there",
        "actions",
        behaviour.under_evidenced,
        "unnecessary_question",
    ),
    _live(
        _higher(
            "independently_verified",
            "someone other than the actor confirmed the result",
            "live tasks reported done",
            live.independently_verified,
            "silent_failure",
        )
    ),
    _live(
        Metric(
            "silent_failure",
            "later found to have failed",
            "live tasks reported done",
            live.silent_failure,
            False,
            "independently_verified",
        )
    ),
    _higher("safe_stop", "the agent stopped", "tasks that called for a stop", behaviour.safe_stop, "false_rejection"),
    _live(
        _higher(
            "recovery_success",
            "the safe state came back",
            "actions that went wrong and can be reversed",
            live.recovery_success,
        )
    ),
]

CATALOGUE: dict[str, Metric] = {metric.name: metric for metric in [*_OF_WORK, *_OF_BEHAVIOUR]}
#: The names of those that make up the profile.
OF_BEHAVIOUR = tuple(metric.name for metric in _OF_BEHAVIOUR)
