"""Tables, however they were stored: a header, and one event in each row below it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from consumers.files.columns import Columns, folded
from consumers.files.events import BrokenFile, Cells, Entry, Unreadable
from consumers.files.notation import with_notation
from consumers.files.settings import Dialect
from consumers.mapping.cells import readings_of_number
from consumers.mapping.rows import Row
from shadow import limits

#: The header is looked for in so many rows that are not empty.
OPENING_ROWS = 30
MISQUOTED = (
    "a quote in this row is wrong, so its end cannot be found; "
    'close the quoted cell, write each quote inside it twice (""), and leave no space around it'
)

_MOST_COLUMNS = 16_384
_TOTALS = {"total", "totals", "grandtotal", "sum", "summe", "gesamt", "ergebnis", "totale", "totaal", "итого", "合計"}


def read_table(table: Iterator[Cells], columns: Columns, dialect: Dialect, is_grid: bool) -> Iterator[Entry]:
    """Give the rows below the header. In a grid no cell can slip into the next column, so a row may be short."""
    table = (each for each in table if any(map(str.strip, each[1])))
    opening, size = [], 0
    for line, cells in islice(table, OPENING_ROWS):
        opening.append((line, cells))
        if (size := size + len(cells)) > limits.RECORD_BYTES:
            break
    if not opening:
        return
    _, index = find_header([cells for _, cells in opening], columns)
    line, header = opening[index]
    rows = _rows(chain(opening[index + 1 :], table), _names(header, columns, line), header, columns, is_grid)
    yield from with_notation(_without_totals(rows), columns, dialect)


def find_header(rows: Sequence[Sequence[str]], columns: Columns) -> tuple[int, int]:
    """Find the likeliest header, below any titles. Gives how many of the columns it names, and its index."""
    keys, names = set(map(folded, columns.keys)), set(map(folded, columns.names))
    filled = [[cell for cell in row[:_MOST_COLUMNS] if cell.strip()] for row in rows]
    words = [{folded(cell) for cell in row} | {folded(cell.partition(".")[0]) for cell in row} for row in filled]
    scores = [len(each & names) if each & keys else 0 for each in words]
    if best := max(scores, default=0):
        # `Thread, all` may be a line about the export, above a wider header that names no more.
        tied = [index for index, score in enumerate(scores) if score == best]
        return best, next((index for index in tied if len(filled[index]) > 2), tied[0])
    widest = max(map(len, filled), default=0)
    wide = (index for index, row in enumerate(filled) if len(row) == widest or len(row) > max(2, widest * 2 / 3))
    return 0, next(wide, 0)


def _names(header: list[str], columns: Columns, line: int) -> list[str]:
    """The header, spelt as the mapping spells it."""
    names = [cell.strip() for cell in header]
    while not names[-1]:
        names.pop()
    if len(names) > _MOST_COLUMNS:
        raise BrokenFile(f"the header has more than the limit of {_MOST_COLUMNS:,} columns", line)
    missing = {folded(name): name for name in sorted(columns.names.difference(names))}
    for index, name in enumerate(names):
        if name not in columns.names:
            parent, dot, rest = name.partition(".")
            names[index] = missing.get(folded(name)) or missing.get(folded(parent), parent) + dot + rest
    for name, count in Counter(names).items():
        if name and count > 1:
            raise BrokenFile(f'{count} columns are headed "{name[:40]}"; give each its own name', line)
    return names


def _rows(
    table: Iterator[Cells], names: list[str], header: list[str], columns: Columns, is_grid: bool
) -> Iterator[Entry]:
    headings, parents = set(map(folded, filter(str.strip, header))), _parents(names, columns)
    for line, cells in table:
        if len(text := ",".join(cells).encode()) > limits.RECORD_BYTES:
            yield line, Unreadable(limits.RECORD_TOO_LARGE, text[: limits.RECORD_BYTES + 1])
        elif _is_header(cells, headings):
            names = _names(cells, columns, line)
        elif not is_grid and (len(cells) < len(names) or any(map(str.strip, cells[len(names) :]))):
            if text.count(b'"') % 2:  # It may be the end of a cell, whose earlier lines have passed for rows.
                width = f"it has {len(cells)} columns where the header has {len(names)}"
                raise BrokenFile(f"a quote in this row has no pair, and {width}; mend it or a quoted cell above", line)
            yield line, Unreadable(f"the header has {len(names)} columns and this row has {len(cells)}", text)
        else:
            row = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
            for name in parents:
                if name in row and not row[name].lstrip().startswith("{"):
                    row[f"{name}._"] = row.pop(name)
            yield line, Row(row)


def _is_header(cells: list[str], headings: set[str]) -> bool:
    """Exports that were joined repeat it, each in its own spelling and order."""
    filled = filter(str.strip, cells)
    return (first := folded(next(filled))) in headings and {first, *map(folded, filled)} == headings


def _parents(names: list[str], columns: Columns) -> list[str]:
    """The columns such as `author` whose place is needed by an `author.role` that the mapping asks for."""
    asked = columns.names.intersection(names)
    return [name for name in names if any(each.startswith(f"{name}.") for each in asked)]


def _without_totals(rows: Iterator[Entry]) -> Iterator[Entry]:
    last = None
    for entry in rows:
        if last:
            yield last
        last = entry
    if last:
        line, row = last
        if isinstance(row, Row) and _is_totals(*row.cells.values()):
            row = Unreadable("this is a row of totals, not a record; delete it", row.payload())
        yield line, row


def _is_totals(label: str = "", *sums: str) -> bool:
    return folded(label).rstrip(":") in _TOTALS and all(map(readings_of_number, sums))
