"""References: how a later write, or the reply, uses a value from an earlier write's answer."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

Value = str | int | float
Keys = list[str | int]

_PLACEHOLDER = re.compile(r"\{\{([\w.]{1,100})(\|text)?\}\}", re.ASCII)
_STEP = re.compile(r'([A-Za-z_]\w*)|("(?:[^"\\]|\\.)*")|\[([0-9]+)\]', re.ASCII)
_LONGEST, _LARGEST = 1000, 10**40


def read_answer(provides: Mapping[str, str], answer: Any) -> tuple[dict[str, Value], Any]:
    """The usable values in a write's answer, and as much of it as holds them. The rest may be a customer's data."""
    if isinstance(answer, str) and answer.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            answer = json.loads(answer)
    values: dict[str, Value] = {}
    excerpt = None
    for name, path in provides.items():
        keys: Keys = [key or (json.loads(quoted) if quoted else int(at)) for key, quoted, at in _STEP.findall(path)]
        if _is_usable(value := _found_at(answer, keys)):
            values[name], excerpt = value, _with_value(excerpt, keys, value)
    return values, {} if excerpt is None else excerpt


def fill(part: Any, values: Mapping[str, Value]) -> Any:
    """A copy of a JSON value with the placeholders replaced. One that is a whole text takes its value's type."""
    if isinstance(part, dict):
        return {key: fill(each, values) for key, each in part.items()}
    if isinstance(part, list):
        return [fill(each, values) for each in part]
    if not isinstance(part, str):
        return part
    whole = _PLACEHOLDER.fullmatch(part)
    return values[whole[1]] if whole and whole[1] in values and not whole[2] else fill_text(part, values)


def fill_text(text: str, values: Mapping[str, Value]) -> str:
    return _PLACEHOLDER.sub(lambda found: _spelt(values[found[1]]) if found[1] in values else found[0], text)


def _spelt(value: Value) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _is_usable(found: object) -> bool:
    if isinstance(found, str):
        return 0 < len(found) <= _LONGEST and found.isprintable() and " " not in found and "{{" not in found
    return isinstance(found, int | float) and not isinstance(found, bool) and abs(found) < _LARGEST


def _found_at(value: Any, keys: Keys) -> Any:
    for key in keys:
        if isinstance(key, int):
            value = value[key] if isinstance(value, list) and key < len(value) else None
        else:
            value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _with_value(holder: Any, keys: Keys, value: Value) -> Any:
    if not keys:
        return value
    key, *rest = keys
    if isinstance(key, str):
        holder = holder or {}
        holder.setdefault(key, None)
    else:
        holder = holder or []
        holder += [None] * (key + 1 - len(holder))
    holder[key] = _with_value(holder[key], rest, value)
    return holder
