"""CSV, whichever character separates its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import StringIO, TextIOWrapper
from itertools import islice

from consumers.files.columns import Columns
from consumers.files.content import Content, as_stream
from consumers.files.events import LONGEST_HELD, BrokenFile, Cells
from consumers.files.settings import Separator
from consumers.files.tables import MISQUOTED, OPENING_ROWS, find_header

_SEPARATORS: dict[Separator, str] = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}
_EXCELS_HINT = re.compile(r'"?sep=([^\w\r\n" ])"?[,;]*(?=[\r\n])', re.IGNORECASE)
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = (
    'this line is not UTF-8; save the file as "CSV UTF-8", or name its code page. '
    "Excel's plain CSV is cp1252 in Western Europe and the Americas: "
    "put `files: {encoding: cp1252}` in the contract, or give `init` the option `--files encoding=cp1252`"
)
_ENDLESS = "this row is larger than the limit of 4 MiB, or a quote in it is never closed; mend or delete it"


def separated_cells(content: Content, columns: Columns, declared: Separator | None) -> Iterator[Cells]:
    """Give the cells of each row. A wrong quote stops the file, since nobody can tell where its row ends."""
    opening = content.head.decode(errors="replace")
    separator, hint = separator_of(opening, columns, declared)
    rows = _opening_rows(opening.removeprefix(hint), separator)
    header = rows[find_header(rows, columns)[1]] if rows else []
    # Only where the header shows the habit is a space after the separator no part of a text.
    is_spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    text = TextIOWrapper(as_stream(content.chunks), "utf-8", errors="surrogateescape", newline="")
    began, size, quotes = 1, 0, 0

    def lines() -> Iterator[str]:
        nonlocal size, quotes
        for number, line in enumerate(iter(partial(text.readline, LONGEST_HELD + 1), ""), 1):
            if (size := size + len(line)) > LONGEST_HELD:
                raise BrokenFile(_ENDLESS, began)
            if not line.isascii() and _UNDECODED.search(line):
                raise BrokenFile(_NOT_UTF8, number)
            quotes += line.count('"')
            # Each of the exports that were joined may have its own byte-order mark.
            yield line.removeprefix("\ufeff") if number == began else line

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=is_spaced, strict=True)
    hint_cells = next(csv.reader([hint], delimiter=separator))
    try:
        for cells in reader:
            if quotes % 2 and any(map(_opens_after_space, cells)):
                raise BrokenFile(MISQUOTED, began)
            if not hint or cells != hint_cells:
                yield began, cells
            began, size, quotes = reader.line_num + 1, 0, 0
    except csv.Error:
        raise BrokenFile(MISQUOTED, began) from None


def separator_of(opening: str, columns: Columns, declared: Separator | None) -> tuple[str, str]:
    """Give the separator, and the first line if that only names the separator for Excel."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_HELD))
    if hint := _EXCELS_HINT.match(opening):
        return hint[1], hint[0]
    if declared:
        return _SEPARATORS[declared], ""
    return max(_SEPARATORS.values(), key=lambda each: _fit(_opening_rows(opening, each), columns)), ""


def _opening_rows(text: str, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        filled = (row for row in csv.reader(StringIO(text, newline=""), delimiter=separator) if any(row))
        rows.extend([cell.replace('"', "") for cell in row] for row in islice(filled, OPENING_ROWS))
    return rows


def _fit(rows: list[list[str]], columns: Columns) -> tuple[int, int, int]:
    """The right separator brings out the header. Failing that, it gives many rows of one width."""
    named, index = find_header(rows, columns)
    width = len(rows[index]) if rows else 0
    return named, Counter(map(len, rows))[width] if width > 1 and not named else 0, width


def _opens_after_space(cell: str) -> bool:
    """The parser takes such a quote for text, and so the cell's further lines for rows."""
    return cell.startswith(" ") and cell.lstrip().startswith('"') and cell.count('"') % 2 == 1
