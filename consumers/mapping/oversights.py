"""What a mapping would lose of an event without anyone having meant it to: a write, a hand-off, a veto."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from shadow.errors import RecordError
from shadow.json_values import opened
from shadow.records import Kind
from shadow.records.messages import beside_tool, holds_calls
from shadow.records.parsing import field_meant, says_something

#: The keys that a path names.
KEY = re.compile(r'(?<=")[^"]+(?=")|\w+')
#: A key that a path goes on from.
HOLDER = re.compile(r'((?<=")[^"]+(?=")|\w+)"?[.\[]')

_WEIGHTY: dict[Kind, set[str]] = {
    "decisions": {"behaviour", "actions"},
    "outcomes": {"behaviour", "actions"},
    "reviews": {"veto"},
}


class Oversights:
    """Finds what one mapping would lose. It looks at an event's top level, and into all on the way to its text."""

    def __init__(self, kind: Kind, paths: Mapping[str, list[str]], tested: Collection[str] = ()) -> None:
        self._kind = kind
        self._unmapped = _WEIGHTY.get(kind, set()) - paths.keys()
        self._read = {*tested, *(key for each in paths.values() for path in each for key in KEY.findall(path))}
        self._holders = {key for path in paths.get("text", ()) for key in HOLDER.findall(path)}
        self._sort = lru_cache(maxsize=256)(self._sorted)

    def find(self, event: object, text: object = None) -> list[tuple[str, str]]:
        """List each field that would be lost, with its path. The calls in `text` itself are not lost."""
        return self._within(event, text) if self._unmapped else []

    def _sorted(self, keys: tuple[str, ...]) -> tuple[list[str], list[tuple[str, str]], list[str]]:
        """The keys to look into, those named like a weighty field, and those that could hold calls all the same."""
        unread = {key: field_meant(self._kind, key) for key in keys if key not in self._read and key != "metadata"}
        named = [(key, name) for key, name in unread.items() if name is not None and name in self._unmapped]
        others = [key for key, name in unread.items() if name not in self._unmapped and "actions" in self._unmapped]
        return [key for key in keys if key in self._holders], named, others

    def _within(self, value: object, text: object) -> list[tuple[str, str]]:
        lost: list[tuple[str, str]] = []
        if type(value) is dict:
            holders, named, others = self._sort(tuple(value))
            for key, name in named:
                if says_something(key, value):
                    lost.append((name, key))
            for key in others:
                if type(each := value[key]) is list and each and type(each[0]) is dict and holds_calls(each):
                    lost.append(("actions", key))
            for key in holders:
                for name, path in self._within(value[key], text):
                    lost.append((name, f"{key}.{path}" if path[:1] not in ("", "[") else key + path))
        elif isinstance(value, list):
            for index, each in enumerate(value):
                lost += [(name, f"[{index}].{path}") for name, path in self._within(each, text)]
            if not lost and "actions" in self._unmapped and _has_call(value) and not holds_calls(text):
                lost.append(("actions", ""))
        elif isinstance(value, str) and "{" in value and not isinstance(inner := opened(value), str):
            return self._within(inner, text)
        return lost


def refuse_lost_arguments(actions: object, event: object) -> None:
    """Refuse an event in which a call has arguments that the mapping did not find.

    A projection gives `null` for a key that is spelt otherwise, and two calls without arguments would agree.
    """
    calls = [each for each in actions if isinstance(each, dict)] if isinstance(actions, list) else []
    tools = [each.get("tool") for each in calls if "arguments" in each and _found_nothing(each["arguments"])]
    for tool in filter(None, tools):
        rests = (beside_tool(each, tool) for each in _objects(event, tool))
        if sum(rest is not None and all(map(_is_hollow, rest)) for rest in rests) < tools.count(tool):
            raise RecordError(
                "the mapping of actions finds no arguments in a call that holds more than its tool; "
                "mend the path of `arguments`, or point `actions` at the calls as they are"
            )


def is_stated_empty(paths: list[str], event: object) -> bool:
    """Whether a key on these paths is there and empty. A path that is misspelt meets none."""
    keys = {key for path in paths for key in KEY.findall(path)}
    return any(not each[key] for each in _objects(event) for key in keys & each.keys())


def _has_call(parts: list[Any]) -> bool:
    return any(type(each) is dict and holds_calls([each]) for each in parts)


def _found_nothing(arguments: object) -> bool:
    return arguments is None or (
        isinstance(arguments, dict) and bool(arguments) and all(map(_found_nothing, arguments.values()))
    )


def _is_hollow(value: object) -> bool:
    value = opened(value)
    return all(map(_is_hollow, value.values())) if isinstance(value, dict) else value in (None, "", [])


def _objects(value: object, tool: object = None) -> Iterator[dict[str, Any]]:
    """Every object in the value, but none inside a call to `tool`."""
    with suppress(RecordError):
        value = opened(value)
    if isinstance(value, dict):
        yield value
        value = list(value.values()) if tool is None or beside_tool(value, tool) is None else None
    for each in value if isinstance(value, list) else ():
        yield from _objects(each, tool)
