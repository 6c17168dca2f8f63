"""Greenroom's own fields, as `admit` takes them, and how a record is written as JSON."""

import json
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any, Literal, Required, TypedDict
from uuid import UUID

Kind = Literal["tasks", "decisions", "outcomes", "reviews", "signals", "receipts"]
Id = str | int | UUID
Time = datetime | str | float


class Task(TypedDict, total=False):
    """A piece of real work."""

    id: Required[Id]
    at: Time | None
    thread: Id | None
    input: Any
    language: str | None
    cohort: str | None
    subject: Id | None
    labels: Any
    topic: str | None


class Action(TypedDict, total=False):
    """One tool call that the agent would make."""

    tool: Required[str]
    arguments: Mapping[str, Any]
    #: The names of the references to its answer, each with its path there.
    provides: Mapping[str, str] | None


class Decision(TypedDict, total=False):
    """What the agent would do about a task."""

    task_id: Id
    version: str | None
    at: Time | None
    behaviour: Literal["act", "ask", "refuse", "wait", "hand_off", "undo"]
    text: str | None
    actions: Sequence[Action] | None
    sources: Sequence[Any] | None
    model: str | None
    prompt: str | None
    knowledge: str | None
    cost: float | None
    latency_ms: float | None
    error: str | None
    read: Sequence[Any] | None
    input_tokens: int | None
    output_tokens: int | None
    trace_id: str | None
    unknown: bool | None
    confidence: float | None


class NotJson(ValueError):
    """Its message quotes nothing of the value."""


def encode(value: object) -> bytes:
    """Raises `NotJson`. A `Decimal` is refused, since neither a float nor a text is surely what was meant."""
    try:
        return json.dumps(value, separators=(",", ":"), allow_nan=False, default=_plain).encode()
    except NotJson:
        raise
    except Exception:  # Also what a caller's own mapping raises.
        raise NotJson("it has NaN or infinity, a key that is no text, or no end to its nesting") from None


def _plain(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise NotJson(f"it has a {type(value).__name__}, which JSON cannot hold")
