"""Keys that a record does not have. One that may stand for a field is refused, or what it says would be lost."""

import re
from collections.abc import Collection, Mapping
from dataclasses import fields
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from shadow.errors import RecordError
from shadow.json_values import opened
from shadow.records import RECORD_TYPES, Action, Kind
from shadow.records.messages import ARGUMENT_KEYS, holds_calls

KEYS = {kind: frozenset(each.name for each in fields(record)) for kind, record in RECORD_TYPES.items()}
#: The American spelling, which is read too.
BEHAVIOR = "behavior"

_NOTHING: tuple[object, ...] = (None, False, [], {}, "", "act", "false", "no", "none", "null", "0", "[]", "{}")
#: With a word or a number for a value, these are as likely to be a help desk's own: `"tool": "zendesk"`.
_LOOSE = ("tool", "tools", "calls", "action")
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
    known = KEYS[kind]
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
    """Refuse a key of an action that is neither a field nor a known remark, since it may hold the arguments."""
    for index, action in enumerate(actions if isinstance(actions, list | tuple) else ()):
        if isinstance(action, dict) and not action.keys() <= _ACTION_FIELDS:
            for key, value in action.items():
                is_remark = key in _ACTION_REMARKS or (key in _BESIDE_ARGUMENTS and action.get("arguments") is not None)
                if not (key in _ACTION_FIELDS or is_remark or value is None):
                    cause = _unknown(key, _meant(key, _ACTION_FIELDS), 'an action is {"tool": …, "arguments": {…}}')
                    raise RecordError(f"actions.{index}: {cause}")


def field_meant(kind: Kind, key: str) -> str | None:
    """Name the field of which the key is a misspelling or another system's name, if there is one."""
    return _meant(key, KEYS[kind])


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
