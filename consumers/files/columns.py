"""Which columns a mapping asks of a table, and what it takes them for."""

import re
from dataclasses import dataclass, field
from typing import Any

import jmespath

from comparators.settings import OutcomeSettings
from consumers.mapping.cells import read_number, read_time, read_truth
from consumers.mapping.rows import READERS, path_of
from consumers.settings import REQUIRED, Input, Inputs
from shadow.records import Kind

_JOINTS = re.compile(r"[\s_.\-\u200b\ufeff]+")
_LOGIC = ("and_expression", "or_expression", "not_expression")


def folded(header: str) -> str:
    """Give one spelling to `Task ID`, `taskId` and `task_id`."""
    return _JOINTS.sub("", header).casefold()


@dataclass(slots=True)
class Columns:
    """The names of the columns that a mapping reads, sorted by what it takes them for."""

    names: set[str] = field(default_factory=set)
    #: Those that say which task a row is about. A header has one of them.
    keys: set[str] = field(default_factory=set)
    times: set[str] = field(default_factory=set)
    numbers: set[str] = field(default_factory=set)
    #: Those that an expression computes with, and that it must therefore find spelt as in JSON.
    operands: set[str] = field(default_factory=set)
    flags: set[str] = field(default_factory=set)
    #: Those that are taken as they are written, which are never respelt for another use.
    texts: set[str] = field(default_factory=set)

    @classmethod
    def asked_by(cls, kind: Kind, all_inputs: Inputs, outcomes: OutcomeSettings | None = None) -> "Columns":
        columns, inputs = cls(), all_inputs.get(kind, [Input()])
        conditions = [each.where for each in inputs]
        if outcomes and kind == "outcomes":
            conditions += [outcomes.closed_when, outcomes.own_when]
        for each in inputs:
            if isinstance(each.detect_language, str):
                columns._visit(jmespath.compile(each.detect_language).parsed)
            for name, expressions in each.paths_of(kind).items():
                for expression in expressions:
                    columns._add_field(kind, name, expression, each.values.get(name, {}))
        for condition in filter(None, conditions):
            columns._visit(jmespath.compile(condition).parsed, is_tested=True)
        columns.flags -= columns.texts
        columns.operands -= columns.texts
        return columns

    def _add_field(self, kind: Kind, name: str, expression: str, values: dict[Any, Any]) -> None:
        tree = jmespath.compile(expression).parsed
        paths = self._visit(tree)
        if name in REQUIRED[kind][0]:
            self.keys |= paths | {path.partition(".")[0] for path in paths}
        reader, translated = READERS.get(name), {str(theirs).lower() for theirs in values}
        if reader is read_time:
            self.times |= paths
        elif reader is read_number:
            self.numbers |= paths
        elif translated and translated <= {"true", "false", "null"}:
            self.flags |= paths
        elif reader is not read_truth and path_of(tree):
            self.texts |= paths

    def _visit(self, node: Any, is_tested: bool = False) -> set[str]:
        """Note the columns that an expression names, and return them."""
        if path := path_of(node):
            self.names |= {path, path.partition(".")[0]}
            if is_tested:
                self.flags.add(path)
            return {path}
        children = [child for child in node["children"] if isinstance(child, dict)]
        if node["type"] == "comparator" or (node["type"], node.get("value")) == ("function_expression", "to_number"):
            compared = set(filter(None, map(path_of, children)))
            literals = {type(child["value"]) for child in children if child["type"] == "literal"}
            if bool in literals:
                self.flags |= compared
            elif literals & {int, float} or node["value"] == "to_number":
                self.operands |= compared
            elif str in literals:
                self.texts |= compared
        return {path for child in children for path in self._visit(child, is_tested and node["type"] in _LOGIC)}
