"""Whether a table writes the day or the month first, and a decimal point or comma. Its own values tell."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from consumers.files.columns import Columns
from consumers.files.events import BrokenFile, Entry
from consumers.files.settings import Dialect
from consumers.mapping.cells import Exact, Notation, read_number, readings_of_number, readings_of_time, truth_of
from consumers.mapping.rows import Row
from shadow.times import ORDERS

_HELD_IN_MEMORY = 8 * 1024 * 1024


def with_notation(entries: Iterator[Entry], columns: Columns, dialect: Dialect) -> Iterator[Entry]:
    """Give each row its table's notation. From a doubtful value on, rows wait on disk until a later one settles it."""
    dates = _Question("dates", ORDERS, dialect.dates, columns.times, readings_of_time)
    numbers = columns.numbers | columns.operands
    decimal = _Question("decimal", ("point", "comma"), dialect.decimal, numbers, readings_of_number)
    with SpooledTemporaryFile(_HELD_IN_MEMORY) as held:
        waiting = 0
        for entry in entries:
            if isinstance(entry[1], Row):
                dates.consider(entry[0], entry[1])
                decimal.consider(entry[0], entry[1])
            if dates.doubt or decimal.doubt:
                pickle.dump(entry, held)
                waiting += 1
                continue
            notation = Notation(dates.answer, decimal.answer, dialect.timezone)
            for line, row in [entry] if not waiting else _released(held, waiting, entry):
                yield line, _noted(row, notation, columns) if isinstance(row, Row) else row
            waiting = 0
    dates.insist()
    decimal.insist()


def _released(held: IO[bytes], count: int, last: Entry) -> Iterator[Entry]:
    held.seek(0)
    for _ in range(count):
        yield pickle.load(held)
    held.seek(0)
    yield last


def _noted(row: Row, notation: Notation, columns: Columns) -> Row:
    cells = row.cells
    for name in columns.flags & cells.keys():
        if (truth := truth_of(cells[name])) is not None:
            cells[name] = str(truth).lower()
    for name in columns.operands & cells.keys():
        number = read_number(cells[name], notation)
        if not isinstance(number, str) and not cells[name].isdecimal():  # The zeros of `007` may be an id's.
            cells[name] = Exact(number)
    return Row(cells, notation)


@dataclass(frozen=True, slots=True)
class _Value:
    line: int
    column: str
    cell: str
    readings: Mapping[Any, object]

    def __str__(self) -> str:
        return f'{self.column} "{self.cell.strip()[:40]}"'


class _Question:
    """One key of `files`, and the answers that the values so far leave possible."""

    def __init__(
        self,
        key: str,
        answers: tuple[str, ...],
        declared: str | None,
        columns: set[str],
        readings_of: Callable[[str], Mapping[Any, object]],
    ) -> None:
        self._key, self._columns, self._readings_of = key, sorted(columns), readings_of
        self._possible = [declared] if declared else list(answers)
        self._witness = f"`files.{key}`"
        #: The first value that the possible answers read differently.
        self.doubt: _Value | None = None

    @property
    def answer(self) -> Any:
        return self._possible[0] if len(self._possible) == 1 else None

    def consider(self, line: int, row: Row) -> None:
        for column in self._columns:
            if (cell := row.cells.get(column)) and (readings := self._readings_of(cell)):
                self._narrow(_Value(line, column, cell, readings))

    def insist(self) -> None:
        if value := self.doubt:
            meanings = " or ".join(str(value.readings[each]).removesuffix(" 00:00:00") for each in self._possible)
            choices = " or ".join(f"`files: {{{self._key}: {each}}}`" for each in self._possible)
            cause = f"{value} may mean {meanings}, and no other value settles it; add {choices} to the contract"
            raise BrokenFile(cause, value.line)

    def _narrow(self, value: _Value) -> None:
        possible = [each for each in self._possible if each in value.readings]
        if not possible:
            cause = f"{value} needs {self._key}: {' or '.join(value.readings)}, but {self._witness} says"
            raise BrokenFile(f"{cause} {' or '.join(self._possible)}; write them all one way", value.line)
        if possible != self._possible:
            self._possible, self._witness = possible, f"{value} on line {value.line}"
        if len(possible) == 1:
            self.doubt = None
        elif not self.doubt and len({value.readings[each] for each in possible}) > 1:
            self.doubt = value
