"""A guess at the mapping, from what sample events call their values and what those look like."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from consumers.files import read_events
from consumers.files.settings import FileSettings
from consumers.mapping.cells import readings_of_number, readings_of_time, truth_of
from consumers.mapping.mapper import spelling
from consumers.mapping.oversights import Oversights
from consumers.mapping.rows import Row
from consumers.settings import FIELDS, REQUIRED, WORDS
from shadow.errors import InputError, RecordError
from shadow.json_values import opened, storable
from shadow.records import Kind, parse_id, parse_word
from shadow.records.messages import ModelMessage, holds_calls, is_message, read_calls, read_message
from shadow.records.parsing import STRICT, check_action_keys, check_keys, field_meant, parse_event, parse_value

_EVENTS_READ = 200
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")

_IDS = "task_id message_id comment_id request_id id ticket_id case_id uuid key number no ref"
#: Their ids may differ in every task of a small sample, and still name no task.
_PARTIES = {"customer", "account", "requester", "user", "contact", "client", "author", "assignee"}
#: What other systems call each field, best first. A path fits when its words end in one of these.
_ALIASES = {
    "id": _IDS,
    "task_id": "task_id reply_to message_id request_id ticket_id case_id id",
    "at": "at created_at sent_at timestamp created time ts date",
    "thread": "thread thread_id conversation_id ticket_id chat_id session_id",
    "language": "language lang locale language_code",
    "cohort": "cohort plan tier segment queue brand",
    "topic": "topic intent category contact_reason",
    "subject": "customer_id account_id requester_id user_id contact_id client_id customer_email",
    "text": "text reply response answer draft suggestion body content output completion message",
    "actions": "actions tool_calls",
    "status": "draft_state draft_status status state result",
    "behaviour": "behaviour behavior",
    "version": "agent_version version",
    "model": "model model_name",
    "cost": "cost cost_usd",
    "latency_ms": "latency_ms duration_ms",
    "confidence": "confidence",
    "handling_seconds": "handling_seconds handle_time_seconds",
}
_SYNONYMS = {
    "unchanged": "sent_as_is as_is accepted approved unedited",
    "edited": "modified changed revised",
    "discarded": "thrown_away rejected dismissed deleted",
    "excluded": "spam duplicate",
    "hand_off": "handoff escalate escalated",
}
_TRANSLATIONS = {theirs: ours for ours, words in _SYNONYMS.items() for theirs in words.split()}


@dataclass(slots=True)
class Guess:
    """The mapping for one kind. Without `fields`, the events are records already."""

    fields: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    #: The fields that a record needs and no path fitted. Each is in `fields` under its own name.
    not_found: list[str] = field(default_factory=list)
    #: Where the samples hold writes or a hand-off in a shape that no path alone can map, by field.
    not_understood: dict[str, str] = field(default_factory=dict)
    #: The sampled values of each field.
    seen: dict[str, list[Any]] = field(default_factory=dict)


def guess_mapping(kind: Kind, path: Path, files: FileSettings, tasks: Guess | None = None) -> Guess:
    """Guess from a file's first events. The ids of the sampled `tasks` show which value names an event's task."""
    events = _sample(kind, path, files)
    columns: dict[str, list[Any]] = {}
    for event in events:
        for leaf, value in _leaves(event):
            columns.setdefault(leaf, []).append(value)
    guess = Guess()
    for name in FIELDS[kind]:
        free = {each: values for each, values in columns.items() if each not in guess.fields.values()}
        if expression := _choose(kind, name, free, len(events), tasks):
            guess.fields[name] = expression
            guess.seen[name] = columns[expression]
            if (kind, name) in WORDS and (translations := _translations(guess.seen[name])):
                guess.values[name] = translations
    _read_messages(guess)
    _mend_oversights(kind, guess, events, columns)
    if kind == "tasks":
        guess.fields["input"] = "input" if all("input" in event for event in events) else "@"
    if _are_records(kind, guess, events):
        return Guess(seen=guess.seen)
    guess.not_found = [group[0] for group in REQUIRED[kind] if guess.fields.keys().isdisjoint(group)]
    guess.fields |= {name: name for name in guess.not_found}
    return guess


def _sample(kind: Kind, path: Path, files: FileSettings) -> list[dict[str, Any]]:
    events, cause = [], ""
    for _, event in islice(read_events(path, kind, files), _EVENTS_READ):
        try:
            value = parse_event(event) if isinstance(event, bytes) else event
            if isinstance(value := value.as_event() if isinstance(value, Row) else value, dict):
                events.append(storable(value))
        except (RecordError, ValueError) as error:
            cause = cause or f" ({error})"
    if not events:
        raise InputError(f"{path}: the file holds no events{cause}; samples are JSON objects, or rows below a header")
    return events


def _leaves(event: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in event.items():
        path = prefix + (key if _IDENTIFIER.fullmatch(key) else json.dumps(key, ensure_ascii=False))
        if not key or not key.isprintable() or value is None:
            continue
        with suppress(RecordError):
            value = value if path in ("input", "text") else opened(value)
        if is_branch := isinstance(value, dict) and path not in ("input", "labels"):
            yield from _leaves(value, f"{path}.")
        if not is_branch or is_message(value) or field_meant("decisions", key) == "actions":
            yield path, value


def _choose(kind: Kind, name: str, columns: dict[str, list[Any]], count: int, tasks: Guess | None) -> str | None:
    # An outcome needs no id of its own, and a wrong one would pass two outcomes off as copies.
    aliases = [] if name == "id" and kind != "tasks" else _ALIASES.get(name, "").split()
    named = [
        path
        for alias in aliases
        for path in sorted(columns, key=lambda path: (path != alias, path.count(".")))
        if f"_{'_'.join(_WORD.findall(path)).lower()}".endswith(f"_{alias}") and (alias != "at" or path == "at")
    ]
    if name in columns and name not in ("subject", "id"):
        named.insert(0, name)
    elif name == "subject" and name in columns and not any(" " in str(each) for each in columns[name]):
        named.append(name)  # With spaces it is a mail's subject, not a customer.
    if name in ("text", "actions", "behaviour"):
        named += [path for path in columns if field_meant(kind, path) == name]
    if name == "text":
        return _reply(columns, named)
    if name == "actions":
        return next((path for path in named if _calls(columns[path])), None)
    if name == "id" and kind == "tasks":
        own = [path for path in named if _PARTIES.isdisjoint(word.lower() for word in _WORD.findall(path))]
        complete = [path for path in ["id", *own] if len(columns.get(path, [])) > count / 2]
        return max(complete, key=lambda path: len(_ids(columns[path])), default=None)
    if name == "task_id" and tasks and "task_id" not in columns:
        return _link(columns, named, tasks)
    return next((path for path in named if _fits(kind, name, columns[path])), None)


def _link(columns: dict[str, list[Any]], named: list[str], tasks: Guess) -> str | None:
    """The path that holds the sampled tasks' ids, if one does. Failing that, a thread is the safer link."""
    ids, threads = _ids(tasks.seen.get("id", [])), _ids(tasks.seen.get("thread", []))
    best = max([*named, *columns], key=lambda path: len(_ids(columns[path]) & ids), default=None)
    if best and _ids(columns[best]) & ids:
        return best
    return None if any(_ids(values) & threads for values in columns.values()) else next(iter(named), None)


def _ids(values: list[Any]) -> set[str]:
    ids = set()
    for value in values:
        with suppress(ValueError):
            ids.add(parse_id(value))
    return ids


def _fits(kind: Kind, name: str, values: list[Any]) -> bool:
    """Whether nearly all the values would be accepted in that field. A sample may hold a bad row."""
    spelt = {"at": readings_of_time, "cost": readings_of_number, "latency_ms": readings_of_number}.get(name)
    if spelt and all(isinstance(value, str) and spelt(value) for value in values):
        return True  # Which of its readings is meant is settled once the column is mapped.
    least = {"id": "1", "task_id": "1", "text": ""}
    accepted = 0
    for value in values:
        with suppress(RecordError):
            word = _TRANSLATIONS.get(str(parse_word(value))) if (kind, name) in WORDS else None
            parse_value(kind, least | {name: word or value})
            accepted += 1
    return accepted >= 0.9 * len(values)


def _translations(values: list[Any]) -> dict[str, str]:
    return {value: ours for value in values if (ours := _TRANSLATIONS.get(str(parse_word(value))))}


def _reply(columns: dict[str, list[Any]], named: list[str]) -> str | None:
    """The path of the text, or of the whole message around it, so that no call in that message is lost."""
    messages = sorted((path for path, values in columns.items() if any(map(_message, values))), key=len)
    texts = [path for path in named if path in messages or any(isinstance(each, str) for each in columns[path])]
    unreadable = [path for path in named if any(map(is_message, columns[path]))]
    if (best := next(iter([*texts, *messages, *unreadable]), None)) is None:
        return None
    return next((path for path in messages if best.startswith(f"{path}.")), best)


def _message(value: object) -> ModelMessage | None:
    with suppress(RecordError):
        return read_message(value)
    return None


def _calls(values: list[Any]) -> list[list[Any]]:
    """Those of the values that are lists of calls, as actions."""
    lists = []
    for value in values:
        with suppress(RecordError):
            calls = read_calls(value)
            if isinstance(calls, list) and all(isinstance(each, dict) and "tool" in each for each in calls):
                lists.append(calls)
    return lists


def _read_messages(guess: Guess) -> None:
    """Where some messages have calls, one without any says that nothing was done."""
    values = guess.seen.get("text", [])
    messages = [_message(each) for each in values]
    if any(each and each.calls for each in messages):
        inside = f"{guess.fields['text']}."
        if guess.fields.get("actions", inside).startswith(inside):
            guess.fields["actions"], guess.seen["actions"] = guess.fields["text"], values
    if "actions" in guess.seen:
        guess.seen["actions"] = _calls(guess.seen["actions"])
    if values:
        texts = (message.text if message else value for message, value in zip(messages, values, strict=True))
        guess.seen["text"] = [each for each in texts if isinstance(each, str)]


def _mend_oversights(kind: Kind, guess: Guess, events: list[dict[str, Any]], columns: dict[str, list[Any]]) -> None:
    """Map what the guess would drop, or say that it cannot be."""
    oversights = Oversights(kind, {name: [path] for name, path in guess.fields.items()})
    lost: dict[str, str] = {}
    for event in events:
        with suppress(RecordError):
            lost |= dict(oversights.find(event))
    for name, path in lost.items():
        values = columns.get(path, [])
        if name == "actions" and any(map(holds_calls, values)):
            guess.fields[name], guess.seen[name] = path, _calls(values)
        elif name == "behaviour" and values and all(truth_of(spelling(each)) is not None for each in values):
            raised = "refuse" if "refus" in path.lower() else "hand_off"
            words = sorted({"true", "false", *map(spelling, values)})
            guess.fields[name] = path
            guess.values[name] = {word: raised if truth_of(word) else "act" for word in words}
        else:
            guess.not_understood[name] = path


def _are_records(kind: Kind, guess: Guess, events: list[dict[str, Any]]) -> bool:
    keys = {key for event in events for key in event}
    unread = keys - set(FIELDS[kind])
    moved = any(path != name and (path != "@" or unread) for name, path in guess.fields.items())
    misread = keys - unread - guess.fields.keys() - {"id"}
    complete = not any(guess.fields.keys().isdisjoint(group) for group in REQUIRED[kind])
    return complete and not (moved or misread or guess.values) and all(_has_our_keys(kind, each) for each in events)


def _has_our_keys(kind: Kind, event: dict[str, Any]) -> bool:
    try:
        check_keys(kind, event, strict=kind in STRICT)
        check_action_keys(event.get("actions"))
    except RecordError:
        return False
    return True
