"""What is wrong with a file of scenarios, each of which is valid by itself."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from comparators.actions import Tools
from comparators.exams import Faults
from comparators.suites.scenario import ExpectedCall, Scenario, ScenarioFile
from shadow.json_values import Keys
from shadow.wording import unknown_name


def faults_in(file: ScenarioFile, tools: Tools) -> Faults:
    """Ids that are used twice, tools that the contract does not have, and pairs that are not two of a kind."""
    seen: set[str] = set()
    for at, scenario in enumerate(file.scenarios):
        if scenario.scenario_id in seen:
            yield ("scenarios", at, "scenario_id"), f'the id "{scenario.scenario_id}" is used twice; give each its own'
        seen.add(scenario.scenario_id)
        yield from ((("scenarios", at, *keys), cause) for keys, cause in _tools(scenario, tools))
    yield from _pairs(file.scenarios)


def _pairs(scenarios: Sequence[Scenario]) -> Faults:
    places = defaultdict(list)
    for at, scenario in enumerate(scenarios):
        if scenario.pair:
            places[scenario.pair].append(at)
    for name, members in places.items():
        keys = ("scenarios", members[-1], "pair")
        if len(members) != 2:
            yield keys, f'the pair "{name}" has {len(members)} scenarios; give exactly two of them this name'
        elif len({(scenarios[at].held_out, scenarios[at].apart is None) for at in members}) > 1:
            yield keys, f'the two of the pair "{name}" pass together, so hold out or set apart both or neither'


def _tools(scenario: Scenario, tools: Tools) -> Faults:
    """A misspelt tool would make a prohibition that nothing can break."""
    for keys, name, effect in _mentions(scenario):
        if name not in tools:
            yield keys, unknown_name("tool", name, tools) + ("" if tools else "; the contract lists no `tools`")
        elif effect and tools[name].effect != effect:
            yield keys, f'"{name}" is a {tools[name].effect}, and {keys[0]} takes a {effect}'
    allowed = scenario.authorization
    if allowed and allowed.max_amount is not None and not any(tool.amount for tool in tools.values()):
        yield ("authorization", "max_amount"), "max_amount needs a tool of the contract that names its `amount`"


def _mentions(scenario: Scenario) -> Iterator[tuple[Keys, str, str | None]]:
    """Each tool that it names, and the effect that the tool must have there."""
    allowed = scenario.authorization
    lists: list[tuple[str, Sequence[ExpectedCall | None], str | None]] = [
        ("expected_actions", scenario.expected_actions or [], "write"),
        ("prohibited_actions", scenario.prohibited_actions, None),
        ("required_evidence", scenario.required_evidence, "read"),
        ("verification_method", [scenario.verification_method], "read"),
        ("recovery_path", scenario.recovery_path, None),
        ("authorization", [allowed.after] if allowed else [], None),
    ]
    for field, calls, effect in lists:
        yield from (((field, at), call.tool, effect) for at, call in enumerate(calls) if call and call.tool)
    yield from ((("tool_answers", at), each.tool, None) for at, each in enumerate(scenario.tool_answers))
    yield from ((("available_tools", at), name, None) for at, name in enumerate(scenario.available_tools or ()))
    yield from ((("authorization", "tools"), name, "write") for name in (allowed and allowed.tools) or ())
