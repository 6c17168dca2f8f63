"""A program that prints a workbook's sheet as JSON lines, or else `{"refused": cause}`.

A small workbook can ask its parser for gigabytes in many ways, so the parser runs here, in a process of its own
and under limits. It imports nothing of Greenroom's, and so starts quickly.
"""

import json
import re
import resource
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time
from itertools import islice
from typing import Any
from xml.etree import ElementTree

MEMORY = 1536 * 1024 * 1024
SECONDS = 120
TOO_LARGE = f"the workbook needs more than the limit of 1.5 GiB or {SECONDS} seconds; save the sheet as CSV"

_UNPACKED = 512 * 1024 * 1024
_ALWAYS_UNPACKED = 32 * 1024 * 1024
_MOST_GROWTH = 100
_EXACT_DIGITS = 15
_MAY_HAVE_ERRORS = re.compile(rb"""t=["']e["']|[<:]f[ />]""")
_PLACE = re.compile(r"([A-Z]+)(\d+)")


class SheetRefused(Exception):
    pass


def _lines(path: str, opening_rows: int) -> Iterator[object]:
    """The first rows of every sheet; then, once standard input has named one, all of its rows."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum, load_workbook

    with zipfile.ZipFile(path) as archive:
        _check(archive)
        workbook, openings, sheets = load_workbook(path), {}, {}
        for each in workbook.sheets_metadata:
            if each.typ == SheetTypeEnum.WorkSheet:
                sheets[each.name] = workbook.get_sheet_by_name(each.name)
                rows = ([str(cell)[:200] for cell in row] for row in sheets[each.name].iter_rows() if any(row))
                is_shown = each.visible == SheetVisibleEnum.Visible
                openings[each.name] = list(islice(rows, opening_rows)) if is_shown else []
        yield {"sheets": openings}
        name = json.loads(input())
        yield from _rows(sheets[name], _errors(archive, name))


def _check(archive: zipfile.ZipFile) -> None:
    if "xl/workbook.xml" not in archive.namelist():
        raise SheetRefused("this is a zip archive, but no xlsx workbook; unpack it, or save it as xlsx or CSV")
    size = sum(each.file_size for each in archive.infolist())
    if size > _UNPACKED:
        raise SheetRefused("the workbook unpacks to more than the limit of 512 MiB; save the sheet as CSV")
    if size > max(_ALWAYS_UNPACKED, _MOST_GROWTH * sum(each.compress_size for each in archive.infolist())):
        raise SheetRefused(f"the workbook unpacks to more than the limit of {_MOST_GROWTH} times its size")


def _rows(sheet: Any, errors: dict[int, dict[int, str]]) -> Iterator[object]:
    left = (sheet.start or (0, 0))[1]
    merged = {(top, column): bottom for (top, column), (bottom, _) in sheet.merged_cell_ranges or () if bottom > top}
    carried: dict[int, tuple[int, object]] = {}
    for index, row in enumerate(sheet.iter_rows()):
        for column, error in errors.get(index, {}).items():
            if 0 <= column - left < len(row):
                row[column - left] = error
        if merged:  # A cell that spans rows is stored in the first, and meant for all.
            carried = {at: each for at, each in carried.items() if each[0] >= index}
            carried |= {at: (end, cell) for at, cell in enumerate(row) if (end := merged.get((index, at + left)))}
            row = [carried[at][1] if at in carried else cell for at, cell in enumerate(row)]
        if row.count("") < len(row):
            yield [index + 1, *map(_plain, row)]


def _plain(cell: object) -> object:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, int | float):
        if abs(cell) < 10**_EXACT_DIGITS:
            return int(cell) if cell == int(cell) else float(f"{cell:.{_EXACT_DIGITS}g}")
        # Written with an exponent, since a spreadsheet has not kept all of its digits.
        return f"{cell:.{_EXACT_DIGITS - 1}E}" if abs(cell) < float("inf") else "#NUM!"
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)


def _errors(archive: zipfile.ZipFile, name: str) -> dict[int, dict[int, str]]:
    """The formulas without a result, by row and column. The library gives them as empty, which would mean absent."""
    part = _part(archive, name)
    errors: dict[int, dict[int, str]] = {}
    if not _MAY_HAVE_ERRORS.search(archive.read(part)):
        return errors
    for _, element in ElementTree.iterparse(archive.open(part)):
        if element.tag.endswith("}c") and (place := _PLACE.fullmatch(element.get("r", ""))):
            value, kind = element.findtext("{*}v"), element.get("t")
            is_uncalculated = element.find("{*}f") is not None and (value is None or (not value and kind != "str"))
            if kind == "e" or (is_uncalculated and kind != "inlineStr"):
                column = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(place[1])))
                errors.setdefault(int(place[2]) - 1, {})[column - 1] = "#ERROR!" if value else "#UNCALCULATED!"
        elif element.tag.endswith("}row"):
            element.clear()
    return errors


def _part(archive: zipfile.ZipFile, name: str) -> str:
    sheets = ElementTree.parse(archive.open("xl/workbook.xml")).iterfind(".//{*}sheet")
    sheet = next(each for each in sheets if each.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _main() -> None:
    for limit, most in ((resource.RLIMIT_AS, MEMORY), (resource.RLIMIT_CPU, SECONDS), (resource.RLIMIT_CORE, 0)):
        with suppress(ValueError):  # A lower limit is in force already.
            resource.setrlimit(limit, (most, most))
    try:
        for line in _lines(sys.argv[1], int(sys.argv[2])):
            print(json.dumps(line), flush=isinstance(line, dict))
    except SheetRefused as error:
        print(json.dumps({"refused": str(error)}))
    except Exception as error:
        is_too_large = isinstance(error, MemoryError) or "limit exceeded" in str(error)
        cause = "the workbook is damaged or cut short; open it and save it again"
        print(json.dumps({"refused": TOO_LARGE if is_too_large else cause}))


if __name__ == "__main__":
    _main()
