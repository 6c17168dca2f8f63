"""Keeping credentials out of what an agent gets back, and out of what is stored."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from shadow.section import REFERENCE, SECRET_NAME, SHORTEST_SECRET, Section, variables_of
from shadow.settings import ToolSettings


def masked_error(message: str, sections: Iterable[Section]) -> str:
    """The message with `${NAME}` for each variable of these sections, and for each that is named like a secret.

    A server's complaint may quote what it was sent, and the team's code whatever it found in the environment.
    """
    likely = _values(filter(SECRET_NAME.search, os.environ), SHORTEST_SECRET)
    return str(_masked(message, _values({*variables_of(sections), *likely})))


def masked_answer(answer: Any, tools: Collection[ToolSettings]) -> Any:
    """The answer with `${NAME}` for each credential of the tools. A host is left alone, since answers link to it."""
    places = " ".join(text for tool in tools for text in _places_of_credentials(tool))
    secrets = _values(REFERENCE.findall(places), SHORTEST_SECRET)
    return _masked(answer, secrets) if secrets else answer


def _places_of_credentials(tool: ToolSettings) -> list[str]:
    url = (tool.mcp.url if tool.mcp else tool.url) or ""
    started_with = [*tool.mcp.env.values(), *tool.mcp.command[1:]] if tool.mcp else []
    return [*tool.headers.values(), *started_with, url.partition("?")[2], url.rpartition("@")[0]]


def _values(names: Iterable[str], shortest: int = 1) -> dict[str, str]:
    """The longest first, as one may be part of another. The line break that a secret's file leaves is cut."""
    found = [(name, value) for name in names if len(value := os.environ.get(name, "").strip()) >= shortest]
    return dict(sorted(found, key=lambda each: -len(each[1])))


def _masked(value: Any, secrets: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {_masked(key, secrets): _masked(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, secrets) for item in value]
    if isinstance(value, str):
        for name, secret in secrets.items():
            value = value.replace(secret, f"${{{name}}}")
    return value
