"""Which format a file is in. Its content decides, and its suffix only settles a doubt."""

import re
from pathlib import Path
from typing import Literal

Format = Literal["lines", "documents", "table"]

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_LIST_OF_OBJECTS = re.compile(rb"\s*\[\s*(\{|\]\s*$|$)")
_OBJECT_LINE = re.compile(rb'\{\s*".*\}\s*')
_SEPARATOR = re.compile(rb"[,;\t|]")
_NOTE = re.compile(rb"\s*(//|/\*|#|```|~~~)")
_OPENING = re.compile(rb"^[ \t]*+[{\[]", re.M)
_GOES_ON = re.compile(rb'\s*["}\]]|\s+[{\[]')


def format_of(head: bytes, path: Path) -> Format:
    """Tell JSON Lines, other JSON and CSV apart by the beginning of the text."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    opening = _OPENING.search(head)
    if opening and _may_introduce_json(head[: opening.start()], suffix):
        return "documents" if _format(head[opening.start() :], suffix) == "documents" else _format(head, suffix)
    return _format(head, suffix)


def _may_introduce_json(text: bytes, suffix: str) -> bool:
    """Comments, a Markdown fence or a sentence may. Rows of CSV whose last cell is still open may not."""
    if not text.strip() or suffix == ".csv" or text.count(b'"') % 2:
        return False
    return suffix in _JSON_SUFFIXES or any(map(_NOTE.match, text.splitlines()))


def _format(head: bytes, suffix: str) -> Format:
    """The first row may be the bad one, so the lines after it have a say too."""
    first, *others = [line for line in head.splitlines() if line.strip()] or [b"{}"]
    first = first.strip()
    objects = sum(1 for line in others if _OBJECT_LINE.fullmatch(line))
    if _LIST_OF_OBJECTS.match(head):
        return "documents"
    if first.startswith(b"{"):
        spans_lines = first == b"{" or (
            others and not objects and (_GOES_ON.match(others[0]) or _NOTE.match(others[0]))
        )
        return "documents" if spans_lines and not _is_closed(first) else "lines"
    if first.startswith(b"[") and suffix != ".csv":
        return "lines" if objects > 1 or (objects and _is_closed(first)) else "documents"
    if suffix in _JSON_SUFFIXES:
        return "lines" if objects or not others or not _SEPARATOR.search(first) else "table"
    return "lines" if suffix != ".csv" and objects > len(others) / 2 else "table"


def _is_closed(line: bytes) -> bool:
    return line.count(b"{") + line.count(b"[") <= line.count(b"}") + line.count(b"]")
