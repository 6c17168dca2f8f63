"""What a change to the contract means for a stage: whether its evidence starts anew, and whether it is wider."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from consumers.traces.settings import LABELS
from rollout.contract.model import Budget, Contract, Gate, ImpliedGate, Stage
from rollout.policy.ladder import budgets_over, guardrails_of
from rollout.policy.selection import selection_of, wider_selection
from shadow.records import Kind
from shadow.settings import Guardrails
from shadow.wording import language_name

_VETOING_KEYS = ("never_above", "target", "consent")


def why_anew(old: Contract, new: Contract, stage: Stage) -> str | None:
    """Why the evidence on this stage of the new contract has to start anew, if it does."""
    if (_mappings(old), old.files) != (_mappings(new), new.files):
        return "records are mapped differently"
    if _comparison(old) != _comparison(new):
        return "records are compared differently"
    if old.pools != new.pools:
        return "the pools are different"
    before = next((each for each in old.stages if each.name == stage.name), None)
    if before is None or before.mode != stage.mode:
        return f"{stage.name} is another stage now"
    if _selected(old, before) != _selected(new, stage):
        return "its min_confidence or its `only` is different"
    gates = new.gates_of(stage)
    if (
        new.confidence < old.confidence
        or new.false_alarm_every > old.false_alarm_every
        or stage.max_subject_share > before.max_subject_share
        or not all(any(as_strict(gate, was) for gate in gates) for was in old.gates_of(before))
    ):
        return "a gate is looser"
    if not {gate.measure.key for gate in gates if gate.measure.limit is not None} <= set(old.limits):
        return "a gate has a limit that was not measured"
    if any(_judging(old, gate) != _judging(new, gate) for gate in gates):
        return "a gated check is judged differently"
    return None


def as_strict(gate: Gate, was: Gate) -> bool:
    """Whether a gate asks for at least as much of the same metric as an earlier one did."""
    same = gate.measure.key == was.measure.key and (gate.at_least is None) == (was.at_least is None)
    is_now_implied = isinstance(gate, ImpliedGate) and not isinstance(was, ImpliedGate)
    if is_now_implied or (was.per, gate.per) == ("conversation", "task"):
        return False
    if (gate.at_most_times_people is None) != (was.at_most_times_people is None) or gate.alarm_times > was.alarm_times:
        return False
    if (gate.at_most_times_people or 0) > (was.at_most_times_people or 0):
        return False
    return same and gate.bar >= was.bar and gate.rollback_bar >= was.rollback_bar


def widens(old: Contract, new: Contract, name: str) -> bool:
    return any(wider(old, new, name))


def wider(old: Contract, new: Contract, name: str) -> Iterator[str]:
    """Each way in which the stage allows what it did not. What cannot be told to be narrower counts as wider."""
    was, now = old.stage(name), new.stage(name)
    if languages := [each for each in now.languages if not was.lists_language(each)]:
        yield "it takes every language" if "*" in languages else f"it adds {', '.join(map(language_name, languages))}"
    if cohorts := [each for each in now.cohorts if not was.lists_cohort(each)]:
        yield "it takes every cohort" if "*" in cohorts else f"it adds the cohorts {', '.join(cohorts)}"
    if now.mode != "live":
        return
    yield from wider_selection(selection_of(old, was), selection_of(new, now))
    if now.percent > was.percent:
        yield f"{now.percent:g}% of its tasks go live, up from {was.percent:g}%"
    if now.review_percent < was.review_percent:
        yield f"{now.review_percent:g}% are kept for people, down from {was.review_percent:g}%"
    if now.audit_percent < was.audit_percent:
        yield f"{now.audit_percent:g}% are audited, down from {was.audit_percent:g}%"
    if now.pick_by != was.pick_by and was.percent < 100:
        yield f"it picks by {now.pick_by}, so other tasks go live"
    if any(_raises_budget(budget, budgets_over(new, name)) for budget in budgets_over(old, name)):
        yield "its budget lets more be spent"
    if any(rule not in new.vetoes for rule in old.vetoes):
        yield "a veto rule is changed or gone"
    if old.sources and not new.sources:
        yield "a decision may cite any source"
    yield from (f"the tool {tool} may do more" for tool in new.tools if _loosens_tool(old, new, name, tool))


def _raises_budget(was: Budget, present: Sequence[Budget]) -> bool:
    """Whether the present budgets let more be spent within its window, which may span several of theirs."""
    return any(
        all((most := getattr(each, name)) is None or most * math.ceil(was.per / each.per) > limit for each in present)
        for name in ("actions", "amount", "cost")
        if (limit := getattr(was, name)) is not None
    )


def _loosens_tool(old: Contract, new: Contract, stage: str, tool: str) -> bool:
    was, now = old.tools.get(tool), new.tools[tool]
    if was is None:
        return now.effect == "write"
    # A write that is called a read from now on is past every guardrail.
    if was.effect != now.effect or was.amount not in (None, now.amount):
        return True
    if not all(_keeps(name, getattr(was, name), getattr(now, name)) for name in _VETOING_KEYS):
        return True
    present = guardrails_of(new, new.stage(stage), tool)
    return not all(
        any(_keeps(name, getattr(rails, name), getattr(each, name)) for each in present)
        for rails in guardrails_of(old, old.stage(stage), tool)
        for name in Guardrails.model_fields
    )


def _keeps(name: str, was: Any, now: Any) -> bool:
    is_lower = name in ("max_amount", "never_above") and None not in (was, now) and now < was
    return bool(was is None or was == now or is_lower)


def _selected(contract: Contract, stage: Stage) -> object:
    """The order of the slices, and of their words, means nothing."""
    threshold, only = selection_of(contract, stage)
    return threshold, {
        frozenset((s.language, s.cohort, s.topic, frozenset(s.words or ()), s.min_confidence) for s in slices)
        for slices in only
    }


def _mappings(contract: Contract) -> Mapping[str, object]:
    """How records get mapped. Where they come from does not matter."""
    traces = contract.traces.model_dump(include={"service", "agent", "reply", *LABELS})
    return {"traces": traces} | {
        kind: [each.model_dump(exclude={"topic"}, exclude_defaults=True) for each in contract.inputs.get(kind, [])]
        or [{}]
        for kind in get_args(Kind)
    }


def _comparison(contract: Contract) -> object:
    # A tool that is not listed is a write, so listing one as such changes nothing.
    tools = {name: (t.effect, t.ignore) for name, t in contract.tools.items() if t.effect == "read" or t.ignore}
    return contract.compare, contract.outcomes, contract.outcome_window, tools


def _judging(contract: Contract, gate: Gate) -> object:
    judge, check = contract.checks.get(gate.check, (None, None))
    return (judge.fingerprint(check), judge.sample) if judge and check and check in judge.sampled_checks else None
