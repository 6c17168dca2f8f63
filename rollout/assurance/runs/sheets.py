"""Writing to a suite's spreadsheet: results into a copy, and a new question below the others."""

import codecs
import io
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path

from comparators.suites.question import COLUMNS, Question
from comparators.suites.results import CaseResult, SuiteResult
from consumers.files.grids import Grid, Layout
from consumers.files.spreadsheet_text import csv_text, guarded, workbook_text
from consumers.mapping.cells import Exact
from rollout.assurance.runs.files import replace_file
from rollout.assurance.runs.questions import Sheet, duplicates, heading, read_sheet
from shadow.errors import InputError

_WIDEST_COLUMN = 60


def check_copy(source: Path, copy: Path) -> None:
    """Raises `InputError` unless results can go to `copy`. It is for before a run, so that a typo costs none."""
    if copy.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"{copy}: results are written as CSV or xlsx; end the name with .csv or .xlsx")
    if copy.exists() and source.exists() and copy.samefile(source):
        raise InputError(f"{copy}: this is the suite's own sheet; results go into a copy, so give another name")


def write_results(source: Path, result: SuiteResult, copy: Path, today: date, encoding: str | None = None) -> None:
    """Copy the sheet, with each row's result. The copy has none of a workbook's formatting or other sheets."""
    check_copy(source, copy)
    sheet = _with_columns(read_sheet(source, encoding), ("last_result", "date"))
    cases, rows = {case.id: case for case in result.cases}, dict(sheet.grid.rows)
    for line, question in sheet.questions.items():
        case = cases.get(question.key)
        cells = {"last_result": _verdict(case), "date": today.isoformat() if case else ""}
        rows[line] = _filled(rows[line], sheet, cells)
    if copy.suffix.lower() == ".xlsx":
        replace_file(copy, _workbook(replace(sheet.grid, rows=rows)))
    else:
        text = csv_text(([*map(guarded, cells)] for cells in rows.values()), sheet.grid.layout or Layout())
        replace_file(copy, text.encode("utf-8-sig"))  # Or Excel guesses the encoding.


def append_question(path: Path, question: Question, encoding: str | None = None) -> None:
    """Add a row, and any column that it needs. A CSV file that is missing is made, and a workbook is refused."""
    if not path.exists() and path.suffix.lower() == ".csv":
        replace_file(path, csv_text([list(COLUMNS)], Layout()).encode("utf-8-sig"))
    fields = question.model_dump(exclude_defaults=True)
    cells = {name: "yes" if value is True else guarded(value) for name, value in fields.items()}
    found = read_sheet(path, encoding)
    sheet = _with_columns(found, cells)
    for _, cause in duplicates({**sheet.questions, max(sheet.grid.rows) + 1: question}):
        raise InputError(f"{path}: {cause}")
    row = _filled([], sheet, cells)
    if sheet.grid.layout is None:
        added = [f'"{heading(name)}"' for name in sheet.columns if name not in found.columns]
        first = f"add the columns {', '.join(added)} on the right and " if added else ""
        pasted = csv_text([row], Layout("\t", "\n")).removesuffix("\n")
        raise InputError(f"{path}: writing to a workbook would lose its formatting; {first}paste this row:\n{pasted}")
    text = csv_text([*sheet.grid.rows.values(), row], sheet.grid.layout)
    replace_file(path, text.encode("utf-8" if _is_plain_utf8(path.read_bytes()) else "utf-8-sig"))


def _verdict(case: CaseResult | None) -> str:
    if case is None:
        return "not run"
    if case.passed:
        return "pass"
    about = ", ".join(filter(None, (f"{case.passes} of {case.repeats} passed", case.blame)))
    return f"fail ({about}): {'; '.join(case.reasons)}" if case.reasons else f"fail ({about})"


def _with_columns(sheet: Sheet, names: Iterable[str]) -> Sheet:
    """New columns go beyond the widest row, so that they take no note that has no heading."""
    if not (missing := [name for name in names if name not in sheet.columns]):
        return sheet
    grid = sheet.grid
    table = {line: cells for line, cells in grid.rows.items() if line >= grid.header and cells}
    width, header = max(map(len, table.values())), grid.rows[grid.header]
    headings = [*_padded(header, width), *map(heading, missing)]
    wider = {line: headings if cells == header else _padded(cells, len(headings)) for line, cells in table.items()}
    columns = sheet.columns | {name: at for at, name in enumerate(missing, width)}
    return Sheet(replace(grid, rows=grid.rows | wider), columns, sheet.questions)


def _filled(row: list[str], sheet: Sheet, cells: Mapping[str, str]) -> list[str]:
    row = _padded(row, len(sheet.grid.rows[sheet.grid.header]))
    for name, cell in cells.items():
        row[sheet.columns[name]] = cell
    return row


def _padded(cells: list[str], width: int) -> list[str]:
    return [*cells, *[""] * (width - len(cells))]


def _workbook(grid: Grid) -> bytes:
    from xlsxwriter import Workbook

    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as workbook:
        sheet, bold = workbook.add_worksheet("questions"), workbook.add_format({"bold": True})
        for index, (line, cells) in enumerate(grid.rows.items()):
            for column, cell in enumerate(cells):
                if isinstance(cell, Exact):
                    sheet.write_number(index, column, float(cell))
                elif cell:
                    sheet.write_string(index, column, workbook_text(cell), bold if line == grid.header else None)
        for column in range(len(grid.rows[grid.header])):
            longest = max(len(cells[column]) for cells in grid.rows.values() if column < len(cells))
            sheet.set_column(column, column, min(longest + 2, _WIDEST_COLUMN))
    return file.getvalue()


def _is_plain_utf8(raw: bytes) -> bool:
    return not (raw.startswith(codecs.BOM_UTF8) or b"\0" in raw or "\ufffd" in raw.decode(errors="replace"))
