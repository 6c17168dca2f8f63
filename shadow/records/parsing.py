"""The border: bytes or plain values go in, and a valid record or a `RecordError` comes out."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

import jiter
from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from shadow import limits
from shadow.errors import RecordError
from shadow.json_values import load_json, storable
from shadow.records import RECORD_TYPES, Decision, Kind, Outcome, Record, Signal, parse_word
from shadow.records.keys import BEHAVIOR, KEYS, check_action_keys, check_keys
from shadow.records.messages import read_message, united

#: These kinds lead to a grant or a veto, or say that a grant went well. They may have no key that is not understood.
STRICT: frozenset[Kind] = frozenset(("decisions", "reviews", "receipts"))

_BACKSLASH, _BRACKET = b"\\["


def parse_event(raw: bytes) -> Any:
    """Read any JSON value that is within the limits of a record, and make it storable."""
    if len(raw) > limits.RECORD_BYTES:
        raise RecordError(limits.RECORD_TOO_LARGE)
    # Most events are shallow and hold no NUL. The bytes show that much sooner than a walk over the value would.
    is_flat = raw.rfind(b"{") == 0 and _BRACKET not in raw
    is_shallow = is_flat or raw.count(b"[") + raw.count(b"{") <= limits.RECORD_DEPTH
    if is_shallow and not (_BACKSLASH in raw and rb"\u0000" in raw):
        try:
            return jiter.from_json(raw, catch_duplicate_keys=True, cache_mode="keys")
        except ValueError:
            pass  # What follows can mend it, or name the cause.
    try:
        return storable(load_json(raw))
    except ValueError as error:
        raise RecordError(str(error)) from None


def dump_event(event: object) -> bytes:
    """Write plain values as the JSON that `parse_event` reads, with all that is wrong with them left in."""
    try:
        return json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogatepass")
    except RecursionError:
        raise RecordError(limits.RECORD_TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise RecordError(f"not JSON: {error}") from None


def parse_value(kind: Kind, value: object, *, is_storable: bool = False, strict: bool | None = None) -> Record:
    """Read one record from plain values. Those from `parse_event` are storable already.

    Unless `strict` is given, the kind decides whether every unknown key is refused.
    """
    if not isinstance(value, dict):
        raise RecordError("a record must be a JSON object")
    known = KEYS[kind]
    try:
        event: dict[str, Any] = value if is_storable else storable(value)
        if not known.issuperset(event):
            check_keys(kind, event, strict=kind in STRICT if strict is None else strict)
            event = _with_one_behaviour(event)
        if (text := event.get("text")) is not None and (type(text) is not str or "{" in text) and "text" in known:
            event = _with_message_read(event)
        if "actions" in event and "actions" in known:
            check_action_keys(event["actions"])
        record = _validator(kind)(event)
    except ValidationError as error:
        raise RecordError("; ".join(_describe(each) for each in error.errors()[:3])) from None
    except ValueError as error:
        raise RecordError(str(error)) from None
    if type(record) is Decision:
        if record.text is None and record.actions is None and not (record.error or parse_word(event.get("behaviour"))):
            raise RecordError("the decision has no behaviour, text or actions")
    elif type(record) is Outcome or type(record) is Signal:
        if record.task_id is None and record.thread is None:
            raise RecordError("task_id or thread is missing")
        if type(record) is Outcome and record.text is None and not (record.has_content or record.closes or record.own):
            raise RecordError("the outcome has no status, behaviour, text or actions")
    return record


@cache
def _validator(kind: Kind) -> Callable[[object], Record]:
    return TypeAdapter(RECORD_TYPES[kind]).validator.validate_python


def _with_one_behaviour(event: dict[str, Any]) -> dict[str, Any]:
    if not (other := event.get(BEHAVIOR)):
        return event
    if parse_word(event.get("behaviour") or other) != parse_word(other):
        raise RecordError(f"behaviour and {BEHAVIOR} differ; give one of them")
    return event | {"behaviour": other}


def _with_message_read(event: dict[str, Any]) -> dict[str, Any]:
    """The calls of a message count, also where only its text was asked for."""
    if (message := read_message(event["text"])) is None:
        return event
    event = event | {"text": message.text}
    if message.calls and isinstance(stated := event.get("actions") or [], list):
        event["actions"] = united(stated, message.calls)
    if message.refuses and not event.get("behaviour"):
        event["behaviour"] = "refuse"
    return event


def _describe(error: ErrorDetails) -> str:
    field = ".".join(str(part) for part in error["loc"])
    if error["type"] == "missing":
        return f"{field} is missing"
    if error["type"] == "value_error":
        return f"{field} {error['msg'].removeprefix('Value error, ')}"
    if error["type"] == "dataclass_type":
        return f"{field} should be an object"
    return f"{field} {error['msg'].removeprefix('Input ')}, not {repr(error['input'])[:40]}"
