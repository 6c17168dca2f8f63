"""The terms that stay as they were when a revision loosens them, until a person approves it.

Each key has a rule that gives the stricter of two values. A key without one counts as loosened by any change.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast, get_args

from comparators.judges.settings import JudgeSettings
from comparators.settings import CompareSettings, OutcomeSettings
from rollout.contract.model import Contract, DrillSettings, Gate, ImpliedGate, Mode, Stage, Upgrade
from rollout.policy.revisions import as_strict
from shadow.redaction import PrivacySettings
from shadow.section import Section
from shadow.settings import AgentSettings, Guardrails, ToolSettings, UpstreamSettings

S = TypeVar("S", bound=Section)
Rule = Callable[[Any, Any], Any]
_MODES = get_args(Mode)


def held(was: Contract, now: Contract) -> Contract:
    """The new contract, but for whatever it loosens of the one that was in force."""
    return amended(_section(_relied_on(was), now), stages=list(_ladder(was, now)))


def differences(in_force: Any, stated: Any, path: str = "") -> Iterator[str]:
    """The keys that are held back, such as `stages.canary.lasts`."""
    if in_force == stated:
        return
    one, other = _parts(in_force), _parts(stated)
    if not one or list(one) != list(other):
        yield path
        return
    for key in one:
        yield from differences(one[key], other[key], f"{path}.{key}".lstrip("."))


def amended(section: S, **values: Any) -> S:
    """A section with these keys changed. `model_copy` would carry its cached properties over."""
    if all(getattr(section, key) == value for key, value in values.items()):
        return section
    return cast(S, section.model_construct(**_parts(section) | values))


def _parts(value: Any) -> dict[str, Any]:
    if isinstance(value, Section):
        return {key: getattr(value, key) for key in type(value).model_fields}
    if isinstance(value, list) and all(hasattr(each, "name") for each in value):
        return {each.name: each for each in value}
    return value if isinstance(value, dict) else {}


def _section(was: S, now: S) -> S:
    rules = RULES[type(now)]
    return amended(now, **{key: rules.get(key, _old)(getattr(was, key), value) for key, value in _parts(now).items()})


def _old(was: Any, now: Any) -> Any:
    return was


def _new(was: Any, now: Any) -> Any:
    return now


def _lower(was: Any, now: Any) -> Any:
    """None is no limit."""
    return min((each for each in (now, was) if each is not None), default=None)


def _higher(was: Any, now: Any) -> Any:
    return max((each for each in (now, was) if each is not None), default=None)


def _no_more(was: Sequence[Any], now: Sequence[Any]) -> Sequence[Any]:
    return now if all(each in was for each in now) else was


def _no_fewer(was: list[Any], now: list[Any]) -> list[Any]:
    return [*now, *(each for each in was if each not in now)]


def _first_of(*strictest_first: str) -> Rule:
    return lambda was, now: min(now, was, key=strictest_first.index)


def _unchanged(was: list[Any], now: list[Any]) -> list[Any]:
    """Keep the old tests and checks, since nothing tells whether a changed one is easier to pass."""
    return list({each.name: each for each in (*now, *was)}.values())


def _judges(was: list[JudgeSettings], now: list[JudgeSettings]) -> list[JudgeSettings]:
    old = {each.name: each for each in was}
    judges = [_section(old.pop(each.name), each) if each.name in old else each for each in now]
    return [*judges, *(each for each in old.values() if each.checks)]


def _agent(was: AgentSettings, now: AgentSettings) -> AgentSettings:
    if was.call != now.call:  # What other code could see must not pass to this, for which it was never allowed.
        both = {key: [it for it in getattr(was, key) if it in getattr(now, key)] for key in ("may_see", "may_read")}
        was = amended(was, **both)
    return _section(was, now) if was.kind == now.kind else now


def _upstream(was: UpstreamSettings | None, now: UpstreamSettings | None) -> UpstreamSettings | None:
    return _section(was, now) if was and now else now


def _candidates(was: list[AgentSettings], now: list[AgentSettings]) -> list[AgentSettings]:
    old = {each.version: each for each in was}
    return [_agent(old.get(each.version, each), each) for each in now]


def _tools(was: dict[str, ToolSettings], now: dict[str, ToolSettings]) -> dict[str, ToolSettings]:
    """A read is carried out even in shadow, and is past every guardrail."""

    def tool(old: ToolSettings, new: ToolSettings) -> ToolSettings:
        return old if (old.effect, new.effect) == ("write", "read") else _section(old, new)

    # A tool that was not listed had all of its arguments compared, and no provider could run it.
    return {name: tool(was.get(name) or amended(new, ignore=[], hosted=None), new) for name, new in now.items()}


def _hosted(was: Any, now: Any) -> Any:
    """Left out, it lets the provider run a read that has no address, under any definition."""
    return now if now is False or (now is None and was is True) else was


def _relied_on(contract: Contract) -> Contract:
    """The contract without the tests and checks that decide nothing, which may change freely."""
    required = {*contract.upgrade.requires, *(each for stage in contract.stages for each in stage.requires)}
    suites = [each for each in contract.suites if f"suite:{each.name}" in required]
    bias = [each for each in contract.bias if f"bias:{each.name}" in required]
    used = {gate.check for stage in contract.stages for gate in contract.gates_of(stage)}
    used |= {check for name, test in contract.tests.items() if name in required for check in test.checks}
    judges = [
        amended(judge, checks=checks)
        for judge in contract.judges
        if (checks := [each for each in judge.checks if each.name in used]) or judge.reader
    ]
    drill = contract.drill if "drill" in required else DrillSettings(without_agent=True)
    return amended(contract, suites=suites, bias=bias, judges=judges, drill=drill)


def _ladder(was: Contract, now: Contract) -> Iterator[Stage]:
    old, new = ({stage.name: stage for stage in each.stages} for each in (was, now))
    if not _has_new_way_up(was.stages, now.stages):
        yield from (_stage(was, now, name) if name in old else stage for name, stage in new.items())
        return
    for name, stage in old.items():
        if name in new and _MODES.index(new[name].mode) < _MODES.index(stage.mode) and stage.mode == "live":
            return  # What the revision takes off live stops at once, and so does all that rests on it.
        is_kept = name in new and new[name].mode == stage.mode
        yield _stage(was, now, name) if is_kept else amended(stage, gates=was.gates_of(stage))


def _has_new_way_up(was: list[Stage], now: list[Stage]) -> bool:
    """Whether some live stage is new, or can be reached without a stage that used to come before it."""
    live = [stage.name for stage in now if stage.mode == "live"]
    if live != [stage.name for stage in was if stage.mode == "live"][: len(live)]:
        return True
    steps = iter((stage.name, stage.mode) for stage in now)
    return bool(live) and not all((stage.name, stage.mode) in steps for stage in was if stage.mode != "live")


def _stage(was: Contract, now: Contract, name: str) -> Stage:
    old, new = was.stage(name), now.stage(name)
    stage, gates = _section(old, new), now.gates_of(new)
    lost = [
        each
        for each in was.gates_of(old)
        if (new.mode == "live" or each.measure.evidence != "live") and not _is_covered(each, gates)
    ]
    kept = [*(each for each in gates if not _is_covered(each, lost)), *lost]
    return amended(stage, gates=sorted(kept, key=lambda each: isinstance(each, ImpliedGate))) if lost else stage


def _is_covered(gate: Gate, gates: list[Gate]) -> bool:
    return any(as_strict(each, gate) for each in gates)


def _at_once(*keys: str) -> dict[str, Rule]:
    return dict.fromkeys(keys, _new)


#: `revisions.widens` goes through these, and the old ones bind a stage in use until it is earned again or approved.
_limits = _at_once
#: These follow the shape of the records, and a change starts the evidence anew: see `revisions.why_anew`.
_mapping = _at_once
#: `_ladder` goes through these.
_shape = _at_once

RULES: dict[type[Section], dict[str, Rule]] = {
    Contract: {
        # `start_at` counts for the first version alone, and only when it is first served.
        **_at_once("name", "owner", "scope", "outputs", "notify", "drift", "value", "start_at"),
        **_limits("vetoes", "sources"),
        **_mapping("inputs", "traces", "files", "outcome_window"),
        **_shape("stages", "gates"),
        **dict.fromkeys(("outcomes", "compare", "upgrade", "drill", "privacy"), _section),
        **dict.fromkeys(("stale_after", "grant_ttl", "live_within", "silent_after"), _lower),
        "false_alarm_every": _lower,
        "confidence": _higher,
        "valid_from": _higher,
        "valid_until": _lower,
        "agent": _agent,
        "candidates": _candidates,
        "tools": _tools,
        "pools": _no_more,
        "judges": _judges,
        "suites": _unchanged,
        "bias": _unchanged,
    },
    Stage: {
        **_shape("name", "mode", "gates"),
        **_limits("languages", "cohorts", "percent", "pick_by", "review_percent", "audit_percent", "budget", "tools"),
        **_limits("min_confidence", "only"),
        **dict.fromkeys(("lasts", "min_live", "read_percent", "approval"), _higher),
        "requires": _no_fewer,
        "max_subject_share": _lower,
    },
    ToolSettings: {
        **_at_once("description", "parameters", "url", "headers", "call", "mcp", "stand_in", "fee"),
        **_limits("effect", "amount", "never_above", "target", "consent", *Guardrails.model_fields),
        "ignore": _no_more,
        "hosted": _hosted,
    },
    AgentSettings: {
        # What the agent is, and how it is called. The ladder judges that.
        **_at_once("kind", "version", "call", "url", "headers", "instructions", "instructions_file"),
        **_at_once("options", "max_turns", "may_hand_off", "model", "prompt", "knowledge", "succeeds"),
        **_at_once("timeout", "concurrency", "sample", "memory"),
        "upstream": _upstream,
        "max_cost": _lower,
        "confine": _first_of("required", "auto", "if_possible", "off"),
        "may_see": _no_more,
        "may_read": _no_more,
    },
    JudgeSettings: {
        # Another model, or other options, need a new certificate from people's labels.
        **_at_once("name", "options", "max_cost", "timeout", "concurrency"),
        "upstream": _upstream,
        "checks": _unchanged,
        "sample": _higher,
        "certify_at": _higher,
    },
    UpstreamSettings: {**_at_once("url", "api", "key", "headers", "model", "prices"), "may_send": _no_more},
    CompareSettings: {
        **_mapping("format"),
        "discard_below": _higher,
        "boilerplate": _no_more,
        "placeholders": _no_more,
    },
    OutcomeSettings: {
        **_mapping("keep", "settle", "closed_when", "own_when"),
        "on_silence": _first_of("unknown", "did_nothing"),
    },
    Upgrade: {"percent": _lower, "requires": _no_fewer},
    DrillSettings: {"pressures": lambda was, now: was or now, "reach_agent": _higher, "without_agent": _lower},
    # To hold back a longer retention would erase what somebody has just asked to keep.
    PrivacySettings: {**_at_once("retention"), "redact": _higher, "patterns": _no_fewer},
}
