"""A suite's file of scenarios: reading it, and adding one without disturbing what people wrote and commented."""

import io
from functools import partial
from itertools import count
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, SequenceNode

from comparators.actions import Tools
from comparators.suites.scenario import Scenario, ScenarioFile
from comparators.suites.scenario_faults import faults_in
from rollout.assurance.runs.files import replace_file
from rollout.contract.document import CONTRACT_BYTES, read_text
from rollout.contract.typed_files import parse_typed
from shadow.errors import InputError, Refused


def parse_scenarios(text: str, name: str, tools: Tools) -> ScenarioFile:
    """Raises `InputError`, with the line, for the first fault."""
    return parse_typed(text, name, ScenarioFile, partial(faults_in, tools=tools), "scenarios")


def append_scenario(path: Path, scenario: Scenario, tools: Tools) -> None:
    """Add a scenario after the last, if the file is then still valid. A file that is missing is made."""
    text = as_yaml(scenario)
    if path.exists():
        before = read_text(path)
        if any(
            each.scenario_id == scenario.scenario_id for each in parse_scenarios(before, str(path), tools).scenarios
        ):
            raise Refused(f"{path} has the case {scenario.scenario_id} already")
        text = _with_item(before, text, path)
    if len(text.encode()) > CONTRACT_BYTES:
        raise Refused(f"{path} is unchanged, since the case would take it past {CONTRACT_BYTES // 1024} KiB; split it")
    try:
        parse_scenarios(text, path.name, tools)
    except InputError as error:
        raise Refused(f"{path} is unchanged, since the case would spoil it; --print shows it\n{error}") from None
    replace_file(path, text.encode())


def as_yaml(scenario: Scenario) -> str:
    """The scenario as one item of a list, to go under `scenarios:`."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**20
    yaml.dump([scenario.model_dump(mode="json", exclude_unset=True)], text)
    return text.getvalue()


def _with_item(text: str, item: str, path: Path) -> str:
    """Lines are put in after the last scenario, and no other is touched."""
    node = YAML(typ="safe", pure=True).compose(text)
    if isinstance(node, MappingNode):
        node = next((value for key, value in node.value if key.value == "scenarios"), None)
    if not isinstance(node, SequenceNode) or node.flow_style:
        raise Refused(f"{path}: its scenarios are not a list of `- ` items; use --print, and put the case in yourself")
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = (text if text.endswith("\n") else text + newline).split("\n")
    end = len(lines) - 1 if node.end_mark.index == len(text) else node.end_mark.line
    # A comment at the margin belongs to what follows it.
    end = next(line for line in count(end, -1) if lines[line - 1].strip() and not lines[line - 1].startswith("#"))
    first = lines[node.value[0].start_mark.line]
    margin = " " * (len(first) - len(first.lstrip()))
    added = ["", *(margin + each for each in item.split("\n")[:-1])]
    return "\n".join([*lines[:end], *(each + newline[:-1] for each in added), *lines[end:]])
