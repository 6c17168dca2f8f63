"""The queue of readings as a spreadsheet, for a person to fill in."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from comparators.text.diff import SpanKind, diff_words
from consumers.files.answers import COLUMNS
from consumers.files.grids import Layout
from consumers.files.spreadsheet_text import (
    LONGEST_CELL,
    csv_text,
    guarded,
    guarded_id,
    without_controls,
    workbook_text,
)
from rollout.readings.texts import QueuedTask
from shadow.errors import InputError
from shadow.records import SAME_MEANING

_IDS = ("task_id", "version")
_TO_FILL = (SAME_MEANING, "your_name", "note")
_WIDTHS = {"request": 36, "draft": 44, "reply": 44, "ask": 22, SAME_MEANING: 15, "your_name": 13, "note": 28}
_NARROW = 10
_LONGEST_TEXT = LONGEST_CELL - 100
_YES_OR_NO = {
    "validate": "list",
    "source": ["yes", "no"],
    "input_message": "yes: the same meaning. no: not the same. Leave it empty if you cannot tell.",
    # It only warns, since y, n and the words of other languages are understood too.
    "error_type": "warning",
    "error_message": "Write yes or no.",
}


def check_name(path: Path) -> None:
    """Raise `InputError` unless the name ends in a format that a sheet can have."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"{path}: the sheet is written as xlsx or CSV; end the name with .xlsx or .csv")


def write_sheet(path: Path, tasks: Sequence[QueuedTask]) -> None:
    """Write a new file. One that exists is never replaced, since it may hold answers."""
    content = _workbook(tasks) if path.suffix.lower() == ".xlsx" else _csv(tasks)
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        raise InputError(f"{path}: this file exists and may hold answers; give another name, or delete it") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def _cells(task: QueuedTask) -> dict[str, str]:
    texts = {"request": task.question, "draft": task.draft, "reply": task.reply_or_deeds}
    cells = {"task_id": task.task_id, "version": task.version, "language": task.language, "ask": task.ask}
    return dict.fromkeys(COLUMNS, "") | cells | {name: _clipped(text) for name, text in texts.items()}


def _clipped(text: str) -> str:
    more = len(text) - _LONGEST_TEXT
    return without_controls(text if more <= 0 else f"{text[:_LONGEST_TEXT]}\n… and more, which no cell can hold")


def _csv(tasks: Sequence[QueuedTask]) -> bytes:
    rows = [[(guarded_id if name in _IDS else guarded)(cell) for name, cell in _cells(each).items()] for each in tasks]
    return csv_text([COLUMNS, *rows], Layout()).encode("utf-8-sig")  # Or Excel guesses the encoding.


def _workbook(tasks: Sequence[QueuedTask]) -> bytes:
    from xlsxwriter import Workbook

    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet("reviews")
        # As text, so that a note which begins with a dash is no formula either.
        cell = {"text_wrap": True, "valign": "top", "num_format": "@", "border": 1, "border_color": "#D0D0D0"}
        heading, to_fill, plain = (
            workbook.add_format(cell | more)
            for more in ({"bold": True, "bg_color": "#E8E8E8"}, {"bg_color": "#FFF8DC"}, {"num_format": "General"})
        )
        marks = {
            "removed": workbook.add_format({"font_color": "#B00020", "bold": True}),
            "added": workbook.add_format({"font_color": "#00701A", "bold": True}),
        }
        for column, name in enumerate(COLUMNS):
            sheet.set_column(column, column, _WIDTHS.get(name, _NARROW))
            sheet.write_string(0, column, name, heading)
        for row, task in enumerate(tasks, 1):
            cells = _cells(task)
            for column, (name, text) in enumerate(cells.items()):
                # The reader takes one `'` off an id, whichever format it comes back in.
                text = f"'{text}" if name in _IDS and text.startswith("'") else text
                sheet.write_string(row, column, workbook_text(text), to_fill if name in _TO_FILL else plain)
            if task.sent is not None:
                _mark_changes(sheet, row, cells, marks, plain)
        answers = COLUMNS.index(SAME_MEANING)
        sheet.data_validation(1, answers, len(tasks), answers, _YES_OR_NO)
        sheet.freeze_panes(1, 0)
        sheet.set_selection(1, answers, 1, answers)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
    return file.getvalue()


def _mark_changes(sheet: Any, row: int, cells: dict[str, str], marks: dict[str, Any], plain: Any) -> None:
    spans = diff_words(cells["draft"], cells["reply"])
    sides: dict[str, SpanKind] = {"draft": "removed", "reply": "added"}
    for name, changed in sides.items():
        own = [span for span in spans if span.kind in ("same", changed)]
        parts = [part for span in own for part in ([span.text] if span.kind == "same" else [marks[changed], span.text])]
        if len(parts) > 2:  # XlsxWriter takes no fewer. A text that is all one or the other stays plain.
            sheet.write_rich_string(row, COLUMNS.index(name), *parts, plain)
