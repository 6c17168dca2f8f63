"""A spreadsheet of knowledge questions, read as people save it."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from pydantic import ValidationError

from comparators.suites.question import COLUMNS, Question
from consumers.files.columns import Columns, folded
from consumers.files.grids import Grid, read_grid
from consumers.files.spreadsheet_text import FORMULA
from consumers.mapping.cells import Notation, is_error, read_id, truth_of
from shadow.errors import InputError

_GERMAN = {
    "question": ("Frage", "Testfrage"),
    "type": ("Typ", "Fragetyp"),
    "expected_answer": ("erwartete Antwort",),
    "expected_source": ("erwartete Quelle",),
    "last_result": ("letztes Ergebnis",),
    "date": ("Datum",),
    "topic": ("Thema",),
    "old_answer": ("alte Antwort",),
    "id": (),
    "language": ("Sprache",),
    "held_out": ("zurückgehalten",),
}
_FIELD_OF = {folded(header): name for name, headers in _GERMAN.items() for header in (name, *headers)}
_HEADERS = Columns(names=set(_FIELD_OF), keys=set(_FIELD_OF))
_REQUIRED = ("question", "type", "expected_answer", "expected_source")
_MOST_FAULTS = 20


@dataclass(frozen=True, slots=True)
class Sheet:
    grid: Grid
    #: The index of each column that is Greenroom's, by its name.
    columns: dict[str, int]
    #: By their lines.
    questions: dict[int, Question]


def read_sheet(path: Path, encoding: str | None = None) -> Sheet:
    """Read a sheet. One bad row refuses all of it, since a suite that skipped the row would pass more easily."""
    grid = read_grid(path, "questions", _HEADERS, encoding)
    header = grid.rows[grid.header]
    try:
        columns = _columns(header)
    except ValueError as error:
        raise InputError(f"{path}:{grid.header}: {error}") from None
    questions: dict[int, Question] = {}
    faults: list[tuple[int, str]] = []
    for line, cells in grid.rows.items():
        if line > grid.header and any(map(str.strip, cells)) and cells != header:
            try:
                _refuse_slipped(cells, grid)
                questions[line] = _question({name: cells[at] for name, at in columns.items() if at < len(cells)})
            except ValueError as error:
                faults.append((line, _cause(error)))
    if faults := sorted([*faults, *duplicates(questions)]):
        more = [f"and {len(faults) - _MOST_FAULTS} more rows"] if len(faults) > _MOST_FAULTS else []
        raise InputError("\n".join([*(f"{path}:{line}: {cause}" for line, cause in faults[:_MOST_FAULTS]), *more]))
    return Sheet(grid, columns, questions)


def duplicates(questions: dict[int, Question]) -> Iterator[tuple[int, str]]:
    """The line and the fault of each row that repeats an earlier one's question or id."""
    wordings: dict[tuple[str, str], int] = {}
    keys: dict[str, int] = {}
    for line, question in questions.items():
        if (first := wordings.setdefault((question.wording, question.language), line)) != line:
            yield line, f"this question is in row {first} already; keep one of them"
        elif (first := keys.setdefault(question.key, line)) != line:
            yield line, f'the id "{question.key}" is that of row {first} too; give each row its own under `id`'


def _columns(header: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, cell in enumerate(header):
        if (name := _FIELD_OF.get(folded(cell))) and columns.setdefault(name, index) != index:
            raise ValueError(f'"{header[columns[name]]}" and "{cell}" head the same column; rename one of them')
    # A misspelt `old answer` would pass for a column of the team's, and its check would silently be gone.
    absent = [spelling for spelling, name in _FIELD_OF.items() if name not in columns]
    for cell in header:
        if folded(cell) not in _FIELD_OF and (near := get_close_matches(folded(cell), absent, n=1, cutoff=0.85)):
            raise ValueError(f'unknown column "{cell[:40]}"; did you mean "{heading(_FIELD_OF[near[0]])}"?')
    if missing := [f'"{heading(name)}"' for name in _REQUIRED if name not in columns]:
        raise ValueError(f"the header has no column {' or '.join(missing)}; the columns are {', '.join(COLUMNS)}")
    return columns


def heading(name: str) -> str:
    return name.replace("_", " ")


def _refuse_slipped(cells: list[str], grid: Grid) -> None:
    width = len(grid.rows[grid.header])
    if grid.layout and any(map(str.strip, cells[width:])):
        fix = f"put quotes around a cell that holds {grid.layout.separator!r}"
        raise ValueError(f"the header has {width} columns and this row has {len(cells)}; {fix}")


def _question(row: dict[str, str]) -> Question:
    cells = {name: _text(cell) for name, cell in row.items() if name in Question.model_fields and cell.strip()}
    for name, cell in cells.items():
        if is_error(cell):
            raise ValueError(f"{heading(name)} {cell} is a formula without a result; mend it and save the sheet again")
    fields: dict[str, object] = {"question": "", "type": "", **cells}
    for name in {"id", "expected_source"} & cells.keys():
        try:
            fields[name] = read_id(cells[name], Notation())
        except ValueError as error:
            raise ValueError(f"{heading(name)} {error}") from None
    if mark := cells.get("held_out"):
        fields["held_out"] = mark.lower() == "x" or truth_of(mark)
        if fields["held_out"] is None:
            raise ValueError(f'held out is "{mark[:40]}"; write yes or no')
    return Question.model_validate(fields)


def _text(cell: str) -> str:
    is_guarded = cell.startswith("'") and FORMULA.match(cell, 1)
    return cell[1 if is_guarded else 0 :].replace("\r\n", "\n").strip()


def _cause(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    cause = first["msg"].removeprefix("Value error, ")
    return f"id {cause}" if first["loc"] == ("id",) else cause
