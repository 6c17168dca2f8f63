"""Cells that a spreadsheet shows as the text that they are, and CSV made of them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from consumers.files.grids import Layout
from consumers.mapping.cells import readings_of_number, truth_of
from shadow.times import readings_of_date

#: What a spreadsheet would take for a formula, were there no `'` before it.
FORMULA = re.compile(r"[\s\x00-\x1f]*[=+\-@＝＋－＠]|[\t\r]")
LONGEST_CELL = 32_767

_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_SHORT_NUMBER = re.compile("[1-9][0-9]{0,8}")
_FIRST_WORD = re.compile(r"[^\W\d_]+")


def without_controls(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text)


def workbook_text(cell: str) -> str:
    """Make a text safe and short enough for a cell of a workbook."""
    text = without_controls(cell)[:LONGEST_CELL]
    # XlsxWriter would take it for its own markup, and write it into the workbook unescaped.
    return f" {text}"[:LONGEST_CELL] if text.startswith("<r>") and text.endswith("</r>") else text


def guarded(cell: str) -> str:
    """Keep a cell of CSV from being taken for a formula, with a `'` before it."""
    text = without_controls(cell)
    is_negative_number = text.startswith("-") and readings_of_number(text)
    return f"'{text}" if FORMULA.match(text) and not is_negative_number else text


def guarded_id(id: str) -> str:
    """Put a `'` before an id that a spreadsheet would change: `007`, `=1`, `1.10`, `MAR-12`, `true`."""
    word = _FIRST_WORD.match(id)
    is_a_name = word and truth_of(id) is None and not readings_of_date(f"1 {word[0]} 2000")
    return id if is_a_name or _SHORT_NUMBER.fullmatch(id) else f"'{id}"


def csv_text(rows: Iterable[Sequence[str]], layout: Layout) -> str:
    lines = [layout.hint] if layout.hint else []
    for row in rows:
        line = io.StringIO()
        csv.writer(line, delimiter=layout.separator).writerow(row)  # With CRLF, it quotes a cell that has either.
        lines.append(line.getvalue().removesuffix("\r\n"))
    return "".join(line + layout.line_end for line in lines)
