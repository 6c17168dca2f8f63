"""A table's row as an event. Every cell is text, so what a cell means depends on who reads it."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import jmespath
from pydantic import TypeAdapter

from consumers.mapping.cells import Exact, Notation, is_error, read_id, read_number, read_time, read_truth
from shadow import limits
from shadow.errors import RecordError
from shadow.json_values import load_json, opened

#: How a row's payload begins, so that a dead letter is read as a row again when it is retried.
ROW_KEY = "$row"
ROW_PREFIX = b'{"$row":'

_DOTTED = re.compile(rf"[\w-]+(\.[\w-]+){{1,{limits.RECORD_DEPTH}}}")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,30})(\.\d+)?", re.ASCII)
_NUMBER_LITERAL = re.compile(r"`[\s\[]*-?\d")
_UNKNOWN = Notation()
_BOOLEANS = {"true": True, "false": False}

#: The fields whose cells are not taken as they are written.
READERS: dict[str, Callable[[str, Notation], object]] = {
    "at": read_time,
    **dict.fromkeys(("cost", "latency_ms", "confidence", "value", "handling_seconds"), read_number),
    **dict.fromkeys(("correct", "verified", "checks", "closes", "own"), read_truth),
    **dict.fromkeys(("id", "task_id", "thread", "subject", "grant"), read_id),
}


@dataclass(frozen=True, slots=True)
class Row:
    """The cells that are not empty, by their column's header."""

    cells: dict[str, str]
    notation: Notation = _UNKNOWN

    def __len__(self) -> int:
        """The characters in its cells."""
        return sum(map(len, self.cells.values()))

    @staticmethod
    def from_payload(event: Any) -> "Row | None":
        """Read what `payload` wrote, or give `None` for an event that only looks like it."""
        cells = event[ROW_KEY]
        if not (isinstance(cells, dict) and all(map(_is_cell, cells.values()))):
            return None
        try:
            notation = TypeAdapter(Notation).validate_python(event["$as"]) if "$as" in event else _UNKNOWN
        except ValueError:
            return None
        return Row({name: each if isinstance(each, str) else Exact(each) for name, each in cells.items()}, notation)

    def payload(self) -> bytes:
        """Write the row as the JSON of a dead letter, with the notation that its table had."""
        cells = {name: json.loads(cell) if isinstance(cell, Exact) else cell for name, cell in self.cells.items()}
        notation = {key: value for key, value in asdict(self.notation).items() if value}
        event = {ROW_KEY: cells, "$as": notation} if notation else {ROW_KEY: cells}
        return json.dumps(event, ensure_ascii=False).encode(errors="surrogatepass")

    def read(self, field: str, value: object) -> object:
        """Say what a value that was found in this row means as that field."""
        if field == "checks" and isinstance(value, dict):
            return {name: self.read("correct", each) for name, each in value.items()}
        if not isinstance(value, str):
            return value
        try:
            if is_error(value):
                raise ValueError("is a formula without a result; mend it and save the workbook again")
            meaning = READERS[field](value, self.notation) if field in READERS else value
        except ValueError as error:
            raise RecordError(f"{field} {value[:40]!r} {error}") from None
        return str(meaning) if isinstance(meaning, Exact) else meaning

    def as_text(self) -> dict[str, Any]:
        """Give the row as an event, with every cell as it is written."""
        return self._event(lambda cell: cell)

    def as_event(self) -> dict[str, Any]:
        """Give the row as an event, with the cells that hold a JSON object or list opened up."""
        return self._event(opened)

    def as_tested_by(self, condition: str) -> dict[str, Any]:
        """Give the event with the booleans and numbers that `condition` expects, so that it fits an export too."""
        numbers = _NUMBER_LITERAL.search(condition)

        def typed(cell: str) -> Any:
            if cell.lower() in _BOOLEANS:
                return _BOOLEANS[cell.lower()]
            return load_json(cell) if numbers and (isinstance(cell, Exact) or _NUMBER.fullmatch(cell)) else opened(cell)

        return self._event(typed, _compared_with_text(condition))

    def _event(self, read: Callable[[str], Any], texts: Collection[str] = ()) -> dict[str, Any]:
        """The header `ticket.id` is the key `id` inside `ticket`, unless that place is taken."""
        event: dict[str, Any] = {}
        for header, cell in self.cells.items():
            holder, key = event, header
            if "." in header and _DOTTED.fullmatch(header):
                *parents, key = header.split(".")
                for parent in parents:
                    holder = holder.setdefault(parent, {})
                    if not isinstance(holder, dict):
                        holder, key = event, header
                        break
            value = opened(cell) if header in texts else read(cell)
            if key in holder and isinstance(value, dict) and isinstance(holder[key], dict):
                value |= holder[key]
            holder[key] = value
        return event


def path_of(node: Any) -> str | None:
    """Give the dotted path, if this node of a parsed expression is no more than one."""
    if node["type"] == "field":
        return str(node["value"])
    if node["type"] == "subexpression" and all(child["type"] == "field" for child in node["children"]):
        return ".".join(child["value"] for child in node["children"])
    return None


@lru_cache(maxsize=1024)
def _compared_with_text(condition: str) -> frozenset[str]:
    """The paths that the condition compares with text, and nowhere with a number or a boolean."""
    uses = list(_uses(jmespath.compile(condition).parsed))
    return frozenset(path for path, kind in uses if kind is str) - {
        path for path, kind in uses if kind in (bool, int, float)
    }


def _uses(node: Any) -> Iterator[tuple[str, type]]:
    children = [child for child in node["children"] if isinstance(child, dict)]
    if node["type"] in ("comparator", "function_expression"):
        kinds = {type(value) for child in children for value in _literals(child)}
        yield from ((path, kind) for path in filter(None, map(path_of, children)) for kind in kinds)
    for child in children:
        yield from _uses(child)


def _literals(node: Any) -> list[Any]:
    if node["type"] == "multi_select_list":
        return [value for child in node["children"] for value in _literals(child)]
    if node["type"] != "literal":
        return []
    return node["value"] if isinstance(node["value"], list) else [node["value"]]


def _is_cell(value: object) -> bool:
    return type(value) in (str, int) or (isinstance(value, float) and math.isfinite(value))
