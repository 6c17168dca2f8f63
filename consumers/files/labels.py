"""A file of labels, in any format that records are read from."""

from pathlib import Path
from typing import Any

from comparators.judges.labels import Label, parse_labels
from consumers.files import read_events
from consumers.files.columns import folded
from consumers.files.events import Unreadable
from consumers.files.settings import FileSettings
from consumers.mapping.cells import truth_of
from consumers.mapping.rows import Row
from shadow.errors import RecordError
from shadow.json_values import load_json, storable

_WORDS = {"pass": True, "fail": False, "null": None, "none": None, "unscored": None, "n/a": None, "na": None}
#: A cell of these may hold JSON. A reply that looks like JSON is still a text.
_STRUCTURED = ("request", "sources", "documents")


def read_labels(path: Path, settings: FileSettings, can_ask: bool) -> list[Label]:
    """Read the labels by which a judge is checked. `can_ask` says that the judge can be asked for missing answers."""
    events = list(read_events(path, "tasks", settings))
    has_answers = any(isinstance(event, Row) and "judge" in map(folded, event.cells) for _, event in events)
    rows: list[tuple[int, dict[str, Any] | ValueError]] = []
    for line, event in events:
        try:
            row = _fields(event)
        except (ValueError, RecordError) as error:
            rows.append((line, ValueError(error)))
            continue
        # A table cannot tell `null` from a key that is absent. An empty cell is asked about where it can be.
        if has_answers and not (can_ask and "request" in row):
            row.setdefault("judge", None)
        rows.append((line, row))
    return parse_labels(path.name, rows, can_ask)


def _fields(event: bytes | Row | Unreadable) -> dict[str, Any]:
    if isinstance(event, Unreadable):
        raise ValueError(event.cause)
    value = _cells(event) if isinstance(event, Row) else load_json(event)
    if not isinstance(value, dict):
        raise ValueError("a label is an object with id, human and judge")
    row = {folded(key): each for key, each in storable(value).items()}
    return row | {key: _truth(row[key]) for key in ("human", "judge") if key in row}


def _cells(row: Row) -> dict[str, Any]:
    opened = row.as_event()
    return {
        name: opened[name] if folded(name) in _STRUCTURED else row.read("id" if name == "id" else "", cell)
        for name, cell in row.as_text().items()
        if not isinstance(cell, str) or cell.strip()
    }


def _truth(value: object) -> object:
    if not isinstance(value, str | int | float):
        return value
    truth = truth_of(word := str(value).strip().lower())
    return _WORDS.get(word, value) if truth is None else truth
