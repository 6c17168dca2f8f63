"""The answers on a sheet of readings. The sheet is Greenroom's own, so the contract's mapping does not apply to it."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from consumers.files import read_entries
from consumers.files.columns import Columns, folded
from consumers.files.events import Unreadable
from consumers.files.grids import read_header
from consumers.files.settings import Dialect
from consumers.mapping.cells import Notation, read_id, truth_of
from consumers.mapping.rows import Row
from shadow.errors import InputError
from shadow.json_values import storable
from shadow.records import SAME_MEANING

COLUMNS = ("task_id", "version", "language", "request", "draft", "reply", "ask", SAME_MEANING, "your_name", "note")
#: Who gave an answer that nobody has signed. Without a name, a correction would count as another person's answer.
UNSIGNED = "spreadsheet"

_NEEDED = ("task_id", SAME_MEANING)
_HEADERS = Columns(names={*COLUMNS, "by"}, keys=set(_NEEDED))


@dataclass(frozen=True, slots=True)
class SheetAnswer:
    line: int
    #: What the cell may stand for, the likeliest first.
    task_ids: list[str]
    #: The same. Empty if the row names none.
    versions: list[str]
    is_same: bool
    by: str
    note: str | None


@dataclass(slots=True)
class AnswerSheet:
    answers: list[SheetAnswer] = field(default_factory=list)
    blank: int = 0
    #: The rows that cannot be used, each as its line and the cause.
    faults: list[tuple[int, str]] = field(default_factory=list)


def read_answers(path: Path, mapped: Columns, of_reviews: Dialect) -> AnswerSheet | None:
    """Read a sheet of readings, or give `None` for any other file of reviews. `mapped` are the columns of those."""
    # The contract's separator and sheet describe the team's own exports, so they are only the second choice.
    own = Dialect.model_construct(encoding=of_reviews.encoding)
    for dialect in [own] if own == of_reviews else [own, of_reviews]:
        try:
            header = read_header(path, "reviews", _HEADERS, dialect)
        except InputError:
            continue  # The reader of other reviews names the same fault.
        if _is_sheet(names := set(map(folded, header)), mapped):
            for name in _NEEDED:
                if folded(name) not in names:
                    raise InputError(f'{path}: the sheet of readings has no column "{name}"; put that heading back')
            return _read(path, dialect)
    return None


def _is_sheet(header: set[str], mapped: Columns) -> bool:
    """People may delete the texts before they send it back. What is left must then hold nothing for the mapping."""
    needed = set(map(folded, _NEEDED))
    if {"draft", "ask"} <= header and needed & header:
        return True
    shared = set(map(folded, _HEADERS.names - {SAME_MEANING}))
    return needed <= header and not header & (set(map(folded, mapped.names)) - shared)


def _read(path: Path, dialect: Dialect) -> AnswerSheet:
    sheet, by = AnswerSheet(), UNSIGNED
    for line, row in read_entries(path, "reviews", _HEADERS, dialect):
        if isinstance(row, Unreadable):
            sheet.faults.append((line, row.cause))
        elif isinstance(row, Row):
            cells = {name: storable(str(cell).strip()) for name, cell in row.cells.items()}
            # People sign the first row, and mean those below it too.
            by = cells.get("your_name") or cells.get("by") or by
            said, ids = cells.get(SAME_MEANING), _spellings(cells.get("task_id"))
            if not said:
                sheet.blank += 1
            elif not ids:
                sheet.faults.append((line, f'the answer "{said[:40]}" has no task_id beside it'))
            elif (is_same := truth_of(said.rstrip(".!"))) is None:
                sheet.faults.append((line, f'{SAME_MEANING} is "{said[:40]}" for task {ids[0]}; write yes or no'))
            else:
                versions = _spellings(cells.get("version"))
                sheet.answers.append(SheetAnswer(line, ids, versions, is_same, by, cells.get("note") or None))
    return sheet


def _spellings(cell: str | None) -> list[str]:
    """Without the `'` that kept it text, as it stands, and without what a spreadsheet adds to a number."""
    if not cell:
        return []
    spellings = [cell.removeprefix("'"), cell]
    with suppress(ValueError):
        spellings.append(str(read_id(cell, Notation())))
    return list(dict.fromkeys(spellings))
