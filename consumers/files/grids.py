"""A small table that people keep by hand, whole and as it is laid out, so that it can be written again."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from consumers.files.columns import Columns
from consumers.files.content import open_content
from consumers.files.events import BrokenFile, Cells
from consumers.files.formats import format_of
from consumers.files.separated import separated_cells, separator_of
from consumers.files.settings import Dialect
from consumers.files.tables import OPENING_ROWS, find_header
from consumers.files.workbooks import workbook_cells

_MOST_CHARACTERS = 32 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Layout:
    """How a CSV file is written."""

    separator: str = ","
    line_end: str = "\r\n"
    #: Excel's `sep=;` above the rows.
    hint: str = ""


@dataclass(frozen=True, slots=True)
class Grid:
    """All rows of a table, and where its header is."""

    #: By the line on which each begins, titles and blank rows included.
    rows: dict[int, list[str]]
    #: The header's line.
    header: int
    #: A workbook has none.
    layout: Layout | None


def read_grid(path: Path, what: str, columns: Columns, encoding: str | None = None) -> Grid:
    """Read a whole table. Of a workbook, that is the sheet that is called `what`, or the one with these columns."""
    with open_content(path, encoding, None) as content:
        if content.is_workbook:
            layout, found = None, dict(_whole(workbook_cells(content.chunks, what, columns, None)))
            rows = {line: found.get(line, []) for line in range(1, max(found, default=0) + 1)}
        else:
            opening = content.head.decode(errors="replace")
            separator, hint = separator_of(opening, columns, None)
            line_end = re.search("\r\n|\n", opening)
            layout = Layout(separator, line_end[0] if line_end else "\r\n", hint)
            rows = dict(_whole(separated_cells(content, columns, None)))
        if not (filled := [line for line, cells in rows.items() if any(map(str.strip, cells))][:OPENING_ROWS]):
            raise BrokenFile(f"the file is empty; it needs a header, and the {what} below it")
    return Grid(rows, filled[find_header([rows[line] for line in filled], columns)[1]], layout)


def read_header(path: Path, what: str, columns: Columns, dialect: Dialect) -> list[str]:
    """Read only the header, however long the table is. A file that is no table has none."""
    with open_content(path, dialect.encoding, None) as content:
        if content.is_workbook:
            table = workbook_cells(content.chunks, what, columns, dialect.sheet)
        elif format_of(content.head, path) == "table":
            table = separated_cells(content, columns, dialect.separator)
        else:
            return []
        rows = list(islice((cells for _, cells in table if any(map(str.strip, cells))), OPENING_ROWS))
    return rows[find_header(rows, columns)[1]] if rows else []


def _whole(table: Iterator[Cells]) -> Iterator[tuple[int, list[str]]]:
    size = 0
    for line, cells in table:
        if (size := size + 64 + len(cells) + sum(map(len, cells))) > _MOST_CHARACTERS:
            raise BrokenFile("the table is larger than the limit of 32 MiB; split it", line)
        yield line, cells
