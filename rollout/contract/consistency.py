"""The rules that span several parts of a contract, each of which is valid by itself."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import get_args

from comparators.bias.settings import BiasSettings
from comparators.comparison import NO_VETO
from comparators.suites.settings import SuiteSettings
from consumers.settings import FIELDS, REQUIRED, WORDS, Input
from rollout.contract.faults import Fault, Keys
from rollout.contract.model import Contract, Listing, Mode, Stage
from shadow.records import SAME_MEANING, Kind, parse_word
from shadow.wording import unknown_name

_MODES = get_args(Mode)
_ONLY_FOR_PEOPLE = ("correct", NO_VETO)


def inconsistencies(contract: Contract) -> Iterator[Fault]:
    """Each place at which the contract contradicts itself, or names something that it does not have."""
    yield from _versions(contract)
    for kind, inputs in contract.inputs.items():
        for index, each in enumerate(inputs):
            yield from _mapping(contract, kind, each, ("inputs", kind, index))
    yield from _traces(contract)
    yield from _ladder(contract)
    yield from _terms(contract)
    yield from _names(contract)
    yield from _references(contract)
    for rung, stage in enumerate(contract.stages):
        yield from _limits(contract, stage, ("stages", rung))


def _versions(contract: Contract) -> Iterator[Fault]:
    seen = {contract.agent.version}
    for index, candidate in enumerate(contract.candidates):
        if candidate.version in seen:
            message = f'version "{candidate.version}" is used twice; give each agent its own'
            yield Fault(("candidates", index, "version"), message)
        seen.add(candidate.version)


def _mapping(contract: Contract, kind: Kind, settings: Input, keys: Keys) -> Iterator[Fault]:
    if kind != "tasks" and "detect_language" in settings.model_fields_set:
        yield Fault((*keys, "detect_language"), f"only tasks have a language; remove detect_language from {kind}")
    for section, names in (("fields", settings.fields), ("values", settings.values)):
        for name in names:
            if name not in FIELDS[kind]:
                yield Fault((*keys, section, name), unknown_name(f"{kind[:-1]} field", name, FIELDS[kind]))
    for name, translations in settings.values.items():
        words = WORDS.get((kind, name), ())
        for theirs, ours in translations.items():
            if words and ours is not None and parse_word(ours) not in words:
                yield Fault((*keys, "values", name, theirs), unknown_name(name, ours, words))
    # An event that closes a task, or is an echo, needs no content.
    is_marked = contract.outcomes.closed_when or contract.outcomes.own_when or {"closes", "own"} & set(settings.fields)
    required = REQUIRED[kind][:1] if kind == "outcomes" and is_marked else REQUIRED[kind]
    for choices in required if settings.fields else []:
        if not any(name in settings.fields or name in settings.values for name in choices):
            message = f"the fields of {kind} need {' or '.join(choices)}; only the named fields are read"
            yield Fault((*keys, "fields"), message)


def _traces(contract: Contract) -> Iterator[Fault]:
    traces = contract.traces
    if traces.model_fields_set - {"link"} and not contract.takes_traces:
        message = (
            f"Greenroom calls this {contract.agent.kind} agent itself, so its traces would be second decisions; "
            "make it `recorded`, or name the attribute with a recorded candidate's version as traces.version"
        )
        yield Fault(("traces",), message)
    if traces.topic and any(each.topic == traces.topic for inputs in contract.inputs.values() for each in inputs):
        yield Fault(("traces", "topic"), f"{traces.topic} is also a topic of `inputs`; give the spans one of their own")


def _ladder(contract: Contract) -> Iterator[Fault]:
    names = [stage.name for stage in contract.stages]
    if contract.stages[0].mode == "live":
        yield Fault(
            ("stages", 0, "mode"),
            "the first stage cannot be live, since a rollback needs somewhere to go; "
            "put a shadow or draft stage below it, and use start_at for an agent that is live already",
        )
    for rung, (below, stage) in enumerate(pairwise(contract.stages), 1):
        if stage.name in names[:rung]:
            yield Fault(("stages", rung, "name"), f'two stages are named "{stage.name}"; rename one')
        if _MODES.index(stage.mode) < _MODES.index(below.mode):
            yield Fault(
                ("stages", rung, "mode"),
                f'stage "{stage.name}" steps back from {below.mode} to {stage.mode}; '
                f"order the stages {', '.join(_MODES)}",
            )
        if apart := _kept_apart_by(below, stage):
            yield Fault(
                ("stages", rung, apart),
                f'stage "{stage.name}" shares no segment with "{below.name}" below it, so it could never '
                f"open; list one of that stage's {apart} ({', '.join(getattr(below, apart))})",
            )
    if contract.start_at is not None and contract.start_at not in names:
        yield Fault(("start_at",), unknown_name("stage", contract.start_at, names))


def _terms(contract: Contract) -> Iterator[Fault]:
    if contract.valid_from and contract.valid_until and contract.valid_from >= contract.valid_until:
        yield Fault(("valid_until",), "valid_until must come after valid_from")
    if contract.agent.succeeds == contract.agent.version:
        yield Fault(("agent", "succeeds"), "a version cannot succeed itself; give the new prompt a new version")
    if contract.drill.without_agent and contract.agent.kind != "recorded":
        yield Fault(("drill", "without_agent"), "this agent can be called, so the drill tests it; drop without_agent")
    for index, pool in enumerate(contract.pools):
        for earlier in contract.pools[:index]:
            if earlier.name == pool.name or not _kept_apart_by(earlier, pool):
                yield Fault(
                    ("pools", index), f'"{pool.name}" shares its name or a segment with the pool "{earlier.name}"'
                )
    for rung, stage in enumerate(contract.stages):
        gates = contract.gates_of(stage)
        if stage.mode != "live" and (not gates or any(gate.measure.evidence == "live" for gate in gates)):
            message = (
                f'stage "{stage.name}" has no live tasks, so a gate on them can never be proven; gate it otherwise'
            )
            yield Fault(("stages", rung, "gates") if stage.gates else ("stages", rung), message)


def _names(contract: Contract) -> Iterator[Fault]:
    named: list[tuple[str, str, Keys]] = [
        *(("judges", each.name, ("judges", at)) for at, each in enumerate(contract.judges)),
        *(("suites", each.name, ("suites", at)) for at, each in enumerate(contract.suites)),
        *(("bias tests", each.name, ("bias", at)) for at, each in enumerate(contract.bias)),
        *(
            ("checks", check.name, ("judges", at, "checks", index))
            for at, judge in enumerate(contract.judges)
            for index, check in enumerate(judge.checks)
        ),
    ]
    seen = set()
    for what, name, keys in named:
        if (what, name) in seen:
            yield Fault((*keys, "name"), f'two {what} are named "{name}"; rename one')
        if what == "checks" and name in _ONLY_FOR_PEOPLE:
            yield Fault((*keys, "name"), f'only a person answers "{name}"; give the check another name')
        seen.add((what, name))
    readers = [
        keys for what, name, keys in named if what == "checks" and contract.checks[name][1].starter == SAME_MEANING
    ]
    for keys in readers[1:]:
        yield Fault(keys, f"only one model can read for a rollout; keep one {SAME_MEANING} check")


def _references(contract: Contract) -> Iterator[Fault]:
    requiring: list[tuple[Keys, list[str]]] = [(("upgrade",), contract.upgrade.requires)]
    requiring += [(("stages", rung), stage.requires) for rung, stage in enumerate(contract.stages)]
    known = ["drill", *contract.tests]
    for keys, names in requiring:
        for index, name in enumerate(names):
            if name not in known:
                hint = f"; the contract's `{'bias' if name.startswith('bias:') else 'suites'}` must list it"
                yield Fault((*keys, "requires", index), unknown_name("requirement", name, known) + hint)
    sections: dict[str, Sequence[SuiteSettings | BiasSettings]] = {"suites": contract.suites, "bias": contract.bias}
    for section, tests in sections.items():
        for at, test in enumerate(tests):
            if contract.agent.kind == "recorded":
                yield Fault((section, at), f"{test.name} has to call the agent, and a recorded one cannot be called")
            for index, name in enumerate(test.checks):
                if name not in contract.checks:
                    yield Fault((section, at, "checks", index), unknown_name("check", name, contract.checks))


def _kept_apart_by(one: Listing, other: Listing) -> str | None:
    if not any(map(one.lists_language, other.languages)) and not any(map(other.lists_language, one.languages)):
        return "languages"
    if any(map(one.lists_cohort, other.cohorts)) or any(map(other.lists_cohort, one.cohorts)):
        return None
    return None if any(_wildcards_meet(*pair) for pair in product(one.cohorts, other.cohorts)) else "cohorts"


def _wildcards_meet(one: str, other: str) -> bool:
    """Two patterns with a `*` match a common cohort when their beginnings agree and their ends do."""
    if "*" not in one or "*" not in other:
        return False
    (head, *_, tail), (other_head, *_, other_tail) = one.split("*"), other.split("*")
    heads_agree = head.startswith(other_head) or other_head.startswith(head)
    return heads_agree and (tail.endswith(other_tail) or other_tail.endswith(tail))


def _limits(contract: Contract, stage: Stage, keys: Keys) -> Iterator[Fault]:
    below = contract.last_before_live
    if stage.mode == "live" and (stage.min_confidence or 1) < (below.min_confidence or 0):
        message = (
            f'"{below.name}" proves nothing of decisions below {below.min_confidence}, so they cannot go live; '
            "lower its min_confidence too"
        )
        yield Fault((*keys, "min_confidence"), message)
    if budget := stage.budget:
        if budget.actions is None and budget.amount is None and budget.cost is None:
            yield Fault((*keys, "budget"), "this budget limits nothing; give it actions, amount or cost")
        if budget.per <= 0:
            yield Fault((*keys, "budget", "per"), "a budget's `per` must be above 0, such as 1d")
    for name, tightened in stage.tools.items():
        at, tool, limit = (*keys, "tools", name), contract.tools.get(name), tightened.max_amount
        if tool is None:
            hint = "" if contract.tools else "; list it under the contract's `tools` first"
            yield Fault(at, unknown_name("tool", name, contract.tools) + hint)
        elif tool.effect != "write":
            yield Fault(at, f'"{name}" is a read, and a stage can only tighten a write')
        elif limit is not None and tool.amount is None:
            yield Fault(at, f'max_amount needs the tool "{name}" to name its `amount` argument')
        elif limit is not None:
            for key, ceiling in (("max_amount", tool.max_amount), ("never_above", tool.never_above)):
                if ceiling is not None and limit > ceiling:
                    message = f'a stage can only tighten "{name}": {limit} is above its {key} of {ceiling}'
                    yield Fault((*at, "max_amount"), message)
