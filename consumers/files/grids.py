"""A small table that people keep by hand, whole and as it is laid out, so that it can be written again."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from consumers.files.columns import Columns
from consumers.files.content import ZIP, as_stream, open_content
from consumers.files.events import BrokenFile, Cells, Unreadable
from consumers.files.formats import format_of
from consumers.files.separated import separated_cells, separator_of
from consumers.files.settings import Dialect
from consumers.files.tables import OPENING_ROWS, find_header
from consumers.files.workbooks import workbook_cells

_MOST_CHARACTERS = 32 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Layout:
    """Of a CSV file."""

    separator: str = ","
    line_end: str = "\r\n"
    #: Excel's `sep=;` above the rows.
    hint: str = ""


@dataclass(frozen=True, slots=True)
class Grid:
    #: By the line on which each begins, titles and blank rows included.
    rows: dict[int, list[str]]
    #: The header's line.
    header: int
    #: A workbook has none.
    layout: Layout | None


def read_grid(path: Path, what: str, columns: Columns, encoding: str | None = None) -> Grid:
    """Of a workbook, the sheet that is called `what`, or else the only one with these columns."""
    with open_content(path, encoding, None) as content:
        if content.head.startswith(ZIP):
            layout, found = None, dict(_whole(workbook_cells(content.chunks, what, columns, None)))
            rows = {line: found.get(line, []) for line in range(1, max(found, default=0) + 1)}
        else:
            opening = content.head.decode(errors="replace")
            separator, hint = separator_of(opening, columns, None)
            line_end = re.search("\r\n|\n", opening)
            layout = Layout(separator, line_end[0] if line_end else "\r\n", hint)
            rows = dict(_whole(separated_cells(as_stream(content.chunks), content.head, columns, None)))
        if not (filled := [line for line, cells in rows.items() if any(map(str.strip, cells))][:OPENING_ROWS]):
            raise BrokenFile(f"the file is empty; it needs a header, and the {what} below it")
    return Grid(rows, filled[find_header([rows[line] for line in filled], columns)[1]], layout)


def read_header(path: Path, what: str, columns: Columns, dialect: Dialect) -> list[str]:
    """Only the header, however long the table is. A file that is no table has none."""
    with open_content(path, dialect.encoding, None) as content:
        if content.head.startswith(ZIP):
            table = workbook_cells(content.chunks, what, columns, dialect.sheet)
        elif format_of(content.head, path) == "table":
            table = separated_cells(as_stream(content.chunks), content.head, columns, dialect.separator)
        else:
            return []
        filled = (cells for _, cells in table if not isinstance(cells, Unreadable) and any(map(str.strip, cells)))
        rows = list(islice(filled, OPENING_ROWS))
    return rows[find_header(rows, columns)[1]] if rows else []


def _whole(table: Iterator[Cells]) -> Iterator[tuple[int, list[str]]]:
    size = 0
    for line, cells in table:
        if isinstance(cells, Unreadable):
            raise BrokenFile(cells.cause, line)
        if (size := size + 64 + len(cells) + sum(map(len, cells))) > _MOST_CHARACTERS:
            raise BrokenFile("the table is larger than the limit of 32 MiB; split it", line)
        yield line, cells
