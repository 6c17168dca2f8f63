"""Workbooks: which sheet holds the records, and its cells."""

import json
import subprocess
import sys
from collections.abc import Iterator
from tempfile import NamedTemporaryFile

from consumers.files import sheets
from consumers.files.columns import Columns, folded
from consumers.files.events import BrokenFile, Cells
from consumers.files.tables import OPENING_ROWS, find_header
from consumers.mapping.cells import Exact
from shadow.records import KINDS

_LARGEST = 256 * 1024 * 1024


def workbook_cells(chunks: Iterator[bytes], kind: str, columns: Columns, sheet: str | None) -> Iterator[Cells]:
    """Give the cells of each row of the sheet that holds `kind`. A process of its own parses the workbook."""
    # A zip archive is read from its end, which a pipe does not allow.
    with NamedTemporaryFile(prefix="greenroom-", suffix=".xlsx") as copy:
        for chunk in chunks:
            copy.write(chunk)
            if copy.tell() > _LARGEST:
                raise BrokenFile("the workbook is larger than the limit of 256 MiB; save the sheet as CSV")
        copy.flush()
        command = [sys.executable, "-P", sheets.__file__, copy.name, str(OPENING_ROWS)]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as parser:
            try:
                yield from _converse(parser, kind, columns, sheet)
            finally:
                parser.kill()


def _converse(parser: "subprocess.Popen[bytes]", kind: str, columns: Columns, sheet: str | None) -> Iterator[Cells]:
    assert parser.stdin and parser.stdout
    for raw in parser.stdout:
        if not raw.endswith(b"\n"):
            break
        match json.loads(raw):
            case {"refused": cause}:
                raise BrokenFile(cause)
            case {"sheets": openings}:
                parser.stdin.write(json.dumps(_choose(openings, kind, columns, sheet)).encode() + b"\n")
                parser.stdin.flush()
            case [line, *values]:
                yield line, [value if isinstance(value, str) else Exact(value) for value in values]
    if status := parser.wait():
        raise BrokenFile(sheets.TOO_LARGE if status < 0 else "the workbook is damaged; open it and save it again")


def _choose(openings: dict[str, list[list[str]]], kind: str, columns: Columns, wanted: str | None) -> str:
    """The sheet that the contract names, else the one named after the kind, else the only one that fits."""
    filled = [name for name, rows in openings.items() if rows]
    if wanted:
        candidates = [name for name in openings if name.strip().casefold() == wanted.strip().casefold()]
        if not candidates:
            raise BrokenFile(f'there is no sheet "{wanted}"; set `files.sheet` to one of {_listed(list(openings))}')
    else:
        named = [name for name in filled if folded(name) == kind]
        candidates = named or [name for name in filled if find_header(openings[name], columns)[0]] or filled
    if not candidates:
        raise BrokenFile("the workbook has no visible sheet with anything on it")
    if len(candidates) > 1:
        fix = (
            f"name one in the contract: `files: {{{kind}: {{sheet: {json.dumps(candidates[0], ensure_ascii=False)}}}}}`"
        )
        fix = fix if kind in KINDS else f'call the right one "{kind}"'
        raise BrokenFile(f"the {kind} may be on any of the sheets {_listed(candidates)}; {fix}")
    return candidates[0]


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name[:40]}"' for name in names[:20])
