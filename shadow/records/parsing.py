"""The border: bytes or plain values go in, and a valid record or a `RecordError` comes out."""

import re
from collections.abc import Collection, Mapping
from dataclasses import MISSING, Field, fields
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import astuple
from pydantic import PlainValidator, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from shadow import limits
from shadow.errors import RecordError
from shadow.json_values import load_json, load_plain_json, opened, storable
from shadow.records import RECORD_TYPES, Action, Decision, Kind, Outcome, Record, Signal, parse_word
from shadow.records.messages import ARGUMENT_KEYS, holds_calls, read_message, united

BEHAVIOR = "behavior"
#: These lead to a grant or a veto, or say that a grant went well.
STRICT: frozenset[Kind] = frozenset(("decisions", "reviews", "receipts"))
_NOTHING: tuple[object, ...] = (None, False, [], {}, "", "act", "false", "no", "none", "null", "0", "[]", "{}")
#: With a word or a number for a value, these are as likely to be a help desk's own: `"tool": "zendesk"`.
_LOOSE = ("tool", "tools", "calls", "action")

FIELDS = {kind: frozenset(each.name for each in fields(record)) for kind, record in RECORD_TYPES.items()}
_ACTION_FIELDS = frozenset(each.name for each in fields(Action))
_ACTION_REMARKS = {"id", "call_id", "tool_call_id", "metadata", "result", "output"}
#: In an action without `arguments`, these could be its arguments.
_BESIDE_ARGUMENTS = {"at", "timestamp", "created_at", "started_at", "finished_at", "duration_ms", "latency_ms", "index"}
#: Where other keys may pass, those that stand for one of these still do not.
_DECISIVE = frozenset(("task_id", "thread", "input", "language", "cohort", "subject"))
_DECISIVE |= {"text", "actions", "status", "error", "version", "veto", "grant", "verified"}
_OTHER_NAMES = {
    "actions": "tool_calls tool_call tool_use tool_uses function_call function_calls calls tools tool writes",
    "text": "content body reply message messages output output_text response answer parts choices",
    "behaviour": f"{BEHAVIOR} hand_off handed_off hand_over escalate escalated needs_human refusal",
    "arguments": "args input params parameters kwargs",
    "tool": "name tool_name function",
    "by": "reviewer author",
}
_JOINTS = re.compile(r"[\W_]+")
#: They describe a record, and change nothing that it says.
_REMARK = re.compile(
    r"[$_].*|x[_-].*|id|.*(_id|Id)|meta(data)?|sender|traceparent|tags|(note|comment|remark)s?|confidence|reason(ing)?|usage"
)


def check_keys(kind: Kind, event: Mapping[str, Any], *, strict: bool, used: Collection[str] = ()) -> None:
    """Refuse a key that may stand for a field. If `strict`, refuse all that are no remark and are not `used`."""
    known = FIELDS[kind]
    for key, value in event.items():
        if key in known or key in used or value is None or (key == BEHAVIOR and "behaviour" in known):
            continue
        meant = _meant(key, known)
        if "actions" in known and key != "metadata" and holds_calls(value):
            meant, is_missed = "actions", True
        elif meant == "behaviour" or (kind == "outcomes" and key.lower() in _LOOSE):
            is_missed = says_something(key, event) and (meant == "behaviour" or not event.get("actions"))
        else:
            # Beside a text, a `message` may be the customer's. Beside a task's id, nothing needs its thread.
            stated = event.get(meant or "") or (meant == "thread" and event.get("task_id"))
            is_missed = meant in _DECISIVE and not stated
        if is_missed or (strict and not _REMARK.fullmatch(key)):
            advice = "leave it out, put it under `metadata`, or name your fields in the contract's `inputs`"
            raise RecordError(_unknown(key, meant, advice))


def says_something(key: str, event: Mapping[str, Any]) -> bool:
    """Whether a key that may stand for a behaviour, actions or a veto holds one, in whatever shape."""
    value = event[key]
    if (value.strip().lower() if isinstance(value, str) else value) in _NOTHING:
        return False
    if key.lower() not in _LOOSE or isinstance(value := opened(value), dict):
        return True
    if isinstance(value, list):
        return holds_calls(value) if key.lower() == "tools" else any(isinstance(each, dict) for each in value)
    return any(event.get(each) for each in ARGUMENT_KEYS if each != "input")


def check_action_keys(actions: object) -> None:
    for index, action in enumerate(actions if isinstance(actions, list | tuple) else ()):
        if isinstance(action, dict) and not action.keys() <= _ACTION_FIELDS:
            for key, value in action.items():
                is_remark = key in _ACTION_REMARKS or (key in _BESIDE_ARGUMENTS and action.get("arguments") is not None)
                if not (key in _ACTION_FIELDS or is_remark or value is None):
                    cause = _unknown(key, _meant(key, _ACTION_FIELDS), 'an action is {"tool": …, "arguments": {…}}')
                    raise RecordError(f"actions.{index}: {cause}")


def field_meant(kind: Kind, key: str) -> str | None:
    return _meant(key, FIELDS[kind])


def _unknown(key: str, meant: str | None, advice: str) -> str:
    return f'unknown key "{key}"; ' + (f'did you mean "{meant}"?' if meant else advice)


def _meant(key: str, known: frozenset[str]) -> str | None:
    return _nearest(_folded(key), known) if len(key) <= 40 else None


@lru_cache(maxsize=4096)
def _nearest(folded: str, known: frozenset[str]) -> str | None:
    for field in sorted(known, key=lambda field: (_folded(field) != folded, field)):
        name, others = _folded(field), map(_folded, _OTHER_NAMES.get(field, "").split())
        if folded == f"{name}id" or folded in others or _is_slip(folded, name):
            return field
    return "actions" if "actions" in known and _is_slip(folded, "toolcalls") else None


def _is_slip(typed: str, name: str) -> bool:
    """`reactions` and `test` are words of their own."""
    if sorted(typed) == sorted(name):
        return True
    return len(typed) <= len(name) + 2 - (typed[:1] != name[:1]) and SequenceMatcher(None, typed, name).ratio() > 0.82


def _folded(key: str) -> str:
    return _JOINTS.sub("", key).casefold()


class Decoder:
    """Made from the record's own fields: one with a parser goes through it, and any other must be exactly its type."""

    def __init__(self, record: type[Record]) -> None:
        self._record = record
        self._parsers = []
        layout: list[tuple[str, Any, Any]] = []
        for index, field in enumerate(each for each in fields(record) if each.init):
            default = msgspec.NODEFAULT if field.default is MISSING else field.default
            if parser := _parser_of(field):
                self._parsers.append((index, default, parser))
            layout.append((field.name, Any if parser else field.type, default))
        self._struct = msgspec.defstruct(record.__name__, layout, gc=False)

    def decode(self, event: dict[str, Any]) -> Record | None:
        """`None` leaves the verdict to validation."""
        try:
            values = [*astuple(msgspec.convert(event, self._struct))]
            for index, default, parse in self._parsers:
                if values[index] is not default:
                    values[index] = parse(values[index])
        except (ValueError, msgspec.DecodeError):
            return None
        return self._record(*values)


def _parser_of(field: Field[Any]) -> Any:
    notes = getattr(field.type, "__metadata__", ())
    return next((note.func for note in notes if isinstance(note, PlainValidator)), None)


ARGUMENTS_DEPTH = 4  # In a record, its actions, and one action.

_DECODERS = {kind: Decoder(record) for kind, record in RECORD_TYPES.items()}
_VALIDATORS = {kind: TypeAdapter(record).validator for kind, record in RECORD_TYPES.items()}
_BACKSLASH, _BRACKET = b"\\["


def parse_json(kind: Kind, raw: bytes, *, strict: bool | None = None) -> Record:
    """Read one record from its JSON."""
    return parse_value(kind, parse_event(raw), is_storable=True, strict=strict)


def parse_event(raw: bytes) -> Any:
    """Read any JSON value that is within the limits of a record, and make it storable."""
    if len(raw) > limits.RECORD_BYTES:
        raise RecordError(limits.RECORD_TOO_LARGE)
    try:
        if _is_plain(raw) and (event := load_plain_json(raw)) is not None:
            return event
        return storable(load_json(raw))
    except ValueError as error:
        raise RecordError(str(error)) from None


def parse_value(kind: Kind, value: object, *, is_storable: bool = False, strict: bool | None = None) -> Record:
    """Read one record from plain values. Whether it is `strict` about unknown keys depends on its kind."""
    if not isinstance(value, dict):
        raise RecordError("a record must be a JSON object")
    try:
        event: dict[str, Any] = value if is_storable else storable(value)
        if not event.keys() <= FIELDS[kind]:
            check_keys(kind, event, strict=kind in STRICT if strict is None else strict)
            event = _with_one_behaviour(event)
        if (text := event.get("text")) is not None and (type(text) is not str or text.lstrip()[:1] in ("{", "[")):
            event = _with_message_read(event) if "text" in FIELDS[kind] else event
        if (actions := event.get("actions")) and "actions" in FIELDS[kind]:
            check_action_keys(actions)
        return _complete(_DECODERS[kind].decode(event) or _validated(kind, event), event)
    except ValidationError as error:
        raise RecordError("; ".join(_describe(each) for each in error.errors()[:3])) from None
    except ValueError as error:
        raise RecordError(str(error)) from None


def _validated(kind: Kind, event: dict[str, Any]) -> Record:
    record: Record = _VALIDATORS[kind].validate_python(event)
    for action in getattr(record, "actions", None) or ():
        # Arguments that came as a JSON string were still closed when the rest was made storable.
        action.arguments = storable(action.arguments, depth=ARGUMENTS_DEPTH)
    return record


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


def _is_plain(raw: bytes) -> bool:
    """Whether the bytes are surely within the limits and storable, so that they need no mending."""
    return (
        len(raw) <= limits.RECORD_BYTES
        and ((raw.rfind(b"{") == 0 and _BRACKET not in raw) or raw.count(b"[") + raw.count(b"{") <= limits.RECORD_DEPTH)
        and not (_BACKSLASH in raw and rb"\u0000" in raw)
    )


def _complete(record: Record, event: dict[str, Any]) -> Record:
    if type(record) is Decision:
        if record.text is None and record.actions is None and not (record.error or parse_word(event.get("behaviour"))):
            raise RecordError("the decision has no behaviour, text or actions")
    elif type(record) is Outcome or type(record) is Signal:
        if record.task_id is None and record.thread is None:
            raise RecordError("task_id or thread is missing")
        if type(record) is Outcome and not (record.has_content or record.closes or record.own):
            raise RecordError("the outcome has no status, behaviour, text or actions")
    return record


def _describe(error: ErrorDetails) -> str:
    field = ".".join(str(part) for part in error["loc"])
    if error["type"] == "missing":
        return f"{field} is missing"
    if error["type"] == "value_error":
        return f"{field} {error['msg'].removeprefix('Value error, ')}"
    if error["type"] == "dataclass_type":
        return f"{field} should be an object"
    return f"{field} {error['msg'].removeprefix('Input ')}, not {repr(error['input'])[:40]}"
