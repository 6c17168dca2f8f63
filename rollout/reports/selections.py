"""The ways to pick tasks by their facts: a gate that they fail, a kind of fault, or what reviewers said."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from comparators.comparison import NO_VETO
from comparators.evidence.evidence import FAILING, WAITING, Grade, Watch
from comparators.facts import INCOMPLETE, IRREVERSIBLE, Facts
from comparators.metrics.catalogue import CHECK, SIGNAL, Metric, metric_named
from rollout.contract.model import Contract
from rollout.reports.review_queue import OVERRIDE_REASONS
from shadow.errors import NotFound
from shadow.records import SAME_MEANING
from shadow.times import format_duration
from shadow.wording import unknown_name

#: Among the findings are also measurements, and the parts of a review that have a filter of their own.
_NO_CHECKS = ("correct", SAME_MEANING, NO_VETO)
_NO_CHECK_PREFIXES = (SIGNAL, "faster_than:", "cheaper_than:", "override:", "objection:")
_UNKNOWN = (Grade.UNKNOWN, *WAITING)

#: The review that only the store knows of, since a veto is none of the facts.
VETO = "veto"


class Criterion(NamedTuple):
    #: What a person picks it by.
    label: str
    accepts: Callable[[Facts], bool]


def _is_a_check(finding: str) -> bool:
    return finding not in _NO_CHECKS and not finding.startswith(_NO_CHECK_PREFIXES)


def _passing_answer(check: str) -> bool:
    return check != IRREVERSIBLE and metric_named(CHECK + check).higher_is_better


def _failed_a_check(facts: Facts) -> bool:
    return any(_is_a_check(name) and answer is (not _passing_answer(name)) for name, answer in facts.findings)


def _chose_otherwise(facts: Facts) -> bool:
    return facts.expected is not None and facts.did not in (None, "error", INCOMPLETE, facts.expected)


FAULTS = {
    "behaviour": Criterion("Chose the wrong behaviour", _chose_otherwise),
    "writes": Criterion("Made other writes than the person", lambda facts: facts.writes == "other"),
    "material": Criterion("Needed a material edit", lambda facts: facts.edit == "material" and facts.reading != "same"),
    "meaning": Criterion("Meant something different", lambda facts: facts.reading == "different"),
    "error": Criterion("Failed or never answered", lambda facts: facts.kind == "agent_errors" or facts.did == "error"),
    "guardrail": Criterion("Broke a guardrail or a veto rule", lambda facts: facts.overreach),
    "source": Criterion("Made up a source", lambda facts: facts.cited == "made_up"),
    "check": Criterion("Failed a check", _failed_a_check),
    "execution": Criterion("Went live and then failed", lambda facts: facts.went in ("failed", "partial", "undone")),
    "unauthorised": Criterion("Acted without a grant", lambda facts: facts.unauthorised),
}


def _answered(label: str, finding: str, answer: bool | None) -> Criterion:
    return Criterion(label, lambda facts: (finding, answer) in facts.findings)


VERDICTS = {
    "correct": _answered("Reviewed as correct", "correct", True),
    "not_correct": _answered("Reviewed as not correct", "correct", False),
    "contested": _answered("Reviewers disagree", "correct", None),
    "unreviewed": Criterion("Not reviewed", lambda facts: not facts.has("correct")),
    VETO: Criterion("Vetoed by a reviewer", lambda _: True),
}
OVERRIDES = {
    f"override:{reason}": _answered(f"Overridden: {reason.replace('_', ' ')}", f"override:{reason}", True)
    for reason in OVERRIDE_REASONS
}


def check_selections(checks: Iterable[str]) -> dict[str, Criterion]:
    """Give the tasks that failed, and those that passed, each of these checks."""
    return {
        f"{result}:{check}": _answered(
            f"{result.capitalize()} the check {check}", check, passed == _passing_answer(check)
        )
        for check in checks
        for result, passed in (("failed", False), ("passed", True))
    }


def checks_among(tasks: Iterable[Facts]) -> list[str]:
    """Give the names of the checks that a reviewer or a judge has answered on any of these."""
    return sorted({name for facts in tasks for name, _ in facts.findings if _is_a_check(name)})


def fault_named(name: str) -> Criterion:
    return _named("fault", name, FAULTS)


def review_named(name: str) -> Criterion:
    """A check needs no declaring, so any name may follow `failed:` or `passed:`."""
    check = name.partition(":")[2]
    return _named("review", name, VERDICTS | OVERRIDES | check_selections([check] if check else []))


def gate_watches(contract: Contract) -> dict[str, Watch]:
    """Give how each gated metric grades a task, by the metric's key."""
    gates = [gate for stage in contract.stages for gate in contract.gates_of(stage)]
    return {gate.measure.key: _watch(gate.measure, gate.at_least is not None) for gate in reversed(gates)}


def watch_named(contract: Contract, name: str) -> Watch:
    """Find a gate by its metric's key or name. Old links name metrics that have no gate, so any other will do too."""
    gated = gate_watches(contract)
    if found := gated.get(name) or next((each for each in gated.values() if each.metric.name == name), None):
        return found
    try:
        metric = metric_named(name)
    except ValueError:
        raise NotFound(unknown_name("gate", name, gated)) from None
    return _watch(metric, metric.higher_is_better)


def failing(watch: Watch) -> Criterion:
    return _graded(f"Fails the gate {_in_words(watch.metric)}", watch, FAILING)


def not_known(watch: Watch) -> Criterion:
    return _graded(f"No result for the gate {_in_words(watch.metric)}", watch, _UNKNOWN)


def as_compared(facts: Facts) -> Facts:
    """What a stage's `only` leaves out is no evidence for the ladder, but it shows as well as any how the agent did."""
    return facts._replace(aside=False) if facts.outside else facts


def _graded(label: str, watch: Watch, grades: Collection[Grade]) -> Criterion:
    return Criterion(label, lambda facts: watch.grade(as_compared(facts)) in grades)


def _watch(metric: Metric, counted_is_good: bool) -> Watch:
    return Watch(metric, counted_is_good, 0.5, unknown_is_bad=False)


def _in_words(metric: Metric) -> str:
    if metric.limit is None:
        return metric.name
    if metric.name.startswith(SIGNAL):
        return f"{metric.name} within {format_duration(metric.limit)}"
    return (
        f"{metric.name} {format_duration(metric.limit / 1000) if metric.name == 'faster_than' else f'{metric.limit:g}'}"
    )


def _named(what: str, name: str, selections: dict[str, Criterion]) -> Criterion:
    if name not in selections:
        raise NotFound(unknown_name(what, name, selections))
    return selections[name]
