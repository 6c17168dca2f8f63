"""A rejected record and its cause, as they may be shown: short, and with nothing in them that redaction hides."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from shadow.json_values import load_json, storable
from shadow.redaction import PrivacySettings, Redactor

#: Bytes of a record. Of a larger one no value is quoted, or a page of such records would take minutes.
MOST_SEARCHED = 100_000

_LONGEST_RECORD = 2000
_LONGEST_CAUSE = 2000
#: Fewer characters than this give nothing away.
_TELLING = 4
_JSON_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}|\\[nrt/]")
_LETTER_OR_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|[nrt])|([^\W_])")
_QUOTATION = re.compile(r"""['"].*""", re.DOTALL)
#: What follows a value that was cut short.
_CUT = re.compile(r"""[^\w\s]*(?:['"…;]|\.\.\.|\Z| \()""")


class Quoted(NamedTuple):
    cause: str
    record: str


def quote(cause: str, payload: bytes, privacy: PrivacySettings) -> Quoted:
    """Redact a record, and take what was hidden in it out of the cause too, even where the cause cuts it short."""
    redactor = Redactor(privacy)
    record = _redacted(payload[:MOST_SEARCHED], redactor)
    if len(payload) > MOST_SEARCHED:
        cause = _QUOTATION.sub("'…'", cause)
    if b"\x00" in payload:
        # In Avro or UTF-16, nothing tells where a value begins, so it could be shown without being recognised.
        record = f"{len(payload):,} bytes that are not text"
    cause = _without_remains(cause[: 2 * _LONGEST_CAUSE], redactor.hidden())
    return Quoted(_clipped(redactor.text(cause), _LONGEST_CAUSE), _clipped(storable(record), _LONGEST_RECORD))


def _redacted(payload: bytes, redactor: Redactor) -> str:
    with suppress(ValueError, RecursionError):
        event = load_json(payload)
        cells = event.get("$row", event) if isinstance(event, dict) else event
        return json.dumps(redactor.value(storable(cells)), ensure_ascii=False)
    text = payload.decode(errors="replace")
    return redactor.text(_JSON_ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text))


def _without_remains(cause: str, hidden: dict[str, str]) -> str:
    """Only letters and digits are compared, whatever their case and whatever stands between them."""
    found = [each for each in _LETTER_OR_ESCAPE.finditer(cause) if each[1]]
    letters = "".join(each[1].lower()[0] for each in found)
    remains = []
    for value, stand_in in hidden.items():
        key = "".join(each.lower()[0] for each in value if each.isalnum())
        start = letters.find(key[:_TELLING]) if len(key) >= _TELLING else -1
        while start >= 0:
            common = Prefix.similarity(key, letters[start : start + len(key)])
            end = found[start + common - 1].end()
            # The word "status" is no remains of status@example.com.
            if common == len(key) or _CUT.match(cause, end) or not cause[found[start].start() : end].isalpha():
                remains.append((found[start].start(), end, stand_in))
            start = letters.find(key[:_TELLING], start + 1)
    pieces, at = [], 0
    for start, end, stand_in in sorted(remains, key=lambda each: (each[0], -each[1])):
        if start >= at:
            pieces += [cause[at:start], stand_in]
        at = max(at, end)
    return "".join([*pieces, cause[at:]])


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
