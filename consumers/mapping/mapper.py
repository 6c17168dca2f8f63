"""From the team's own events to records, by the contract's `inputs`."""

import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from comparators.settings import OutcomeSettings
from comparators.text.language import detect_language
from consumers.batches import Batch, Rejection
from consumers.mapping.debezium import (
    MARKS,
    UNAVAILABLE,
    is_snapshot,
    may_lack_values,
    refuse_placeholders,
    with_plain_values,
)
from consumers.mapping.oversights import HOLDER, KEY, Oversights, is_stated_empty, refuse_lost_arguments
from consumers.mapping.rows import ROW_KEY, ROW_PREFIX, Row
from consumers.settings import FIELDS, Input, Inputs
from shadow import limits
from shadow.errors import RecordError
from shadow.expressions import ExpressionError, Lookup, compile_expression, is_true
from shadow.json_values import Pairs, load_json, opened, storable
from shadow.records import (
    DEFAULT_COHORT,
    KINDS,
    SAME_MEANING,
    WITHDRAWN,
    Decision,
    Kind,
    Record,
    parse_id,
)
from shadow.records.messages import read_calls
from shadow.records.parsing import BEHAVIOR, STRICT, check_keys, dump_event, parse_event, parse_value
from shadow.times import parse_time

_NESTED_FIELDS = {"input", "labels", "actions", "sources", "checks"}
_SALVAGED = {"id", "task_id", "thread", "subject", "at", "version", "by", "veto"}
#: An event with none of these keys is neither a table's row nor a change event of Debezium's.
_SPECIAL = MARKS | {ROW_KEY}
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


class Mapper:
    """Appends a record or a rejection to a batch for each event. Bad data never makes it raise.

    An event of a `strict` kind that is read without a mapping may have no key that is not understood.
    """

    def __init__(
        self, inputs: Inputs, outcomes: OutcomeSettings | None = None, strict: Collection[Kind] = STRICT
    ) -> None:
        self.inputs, self.outcomes = inputs, outcomes
        self._by_kind = {
            kind: [_Mapping(kind, each, outcomes, kind in strict) for each in inputs.get(kind, [Input()])]
            for kind in KINDS
        }
        self._by_topic: dict[str, dict[Kind, list[_Mapping]]] = {}
        for kind, mappings in self._by_kind.items():
            for mapping in mappings:
                if mapping.topic:
                    self._by_topic.setdefault(mapping.topic, {}).setdefault(kind, []).append(mapping)
        for mapping in self._by_kind["outcomes"]:
            mapping.partners = [each for each in self._by_kind["outcomes"] if each.topic == mapping.topic]
        #: The kinds whose events are records already, and whether those are strict.
        self._verbatim = {kind: kind in strict for kind, of in self._by_kind.items() if all(m.is_verbatim for m in of)}
        # A mapping that reads `checks` knows Greenroom's own reviews, and keeps its say over them.
        self._passes_readings = not any(each.reads("checks") for each in self._by_kind["reviews"])
        self.topics = set(self._by_topic)
        #: How many events of files and requests no `where` wanted.
        self.skipped: Counter[Kind] = Counter()

    def read_topic(self, topic: str, raw: bytes, place: str, batch: Batch, time: float | None) -> None:
        """Offer one Kafka message to every input on its topic. Each kind takes or rejects it by itself."""
        try:
            event = _unwrapped(parse_event(raw), raw)
        except RecordError as error:
            self.reject_message(topic, raw, place, str(error), batch, time)
            return
        for kind, mappings in self._by_topic.get(topic, {}).items():
            try:
                if not _is_old_work(kind, event):
                    for record in _offer(event, raw, mappings):
                        batch.records.append((record, time))
            except RecordError as error:
                _reject(Rejection(kind, place, str(error), raw, topic), mappings, batch, time)

    def reject_message(self, topic: str, raw: bytes, place: str, cause: str, batch: Batch, time: float | None) -> None:
        """Reject a message that cannot be parsed. It is one dead letter, however many kinds share its topic."""
        for kind, mappings in islice(self._by_topic.get(topic, {}).items(), 1):
            _reject(Rejection(kind, place, cause, raw, topic), mappings, batch, time)

    def read(self, kind: Kind, event: object, place: str, batch: Batch, line: int | None = None) -> None:
        """Offer one event (JSON bytes, a `Row` or plain values) to the inputs of its kind.

        Only an event of a file has a `line`. It joins the place only on rejection, to spare good rows the cost.
        """
        raw = b""
        try:
            if type(event) is Row:
                parsed, raw = event, " ".join(event.cells.values()).encode(errors="replace")
            else:
                parsed = parse_event(raw := event if type(event) is bytes else dump_event(event))
                if type(parsed) is not dict or not _SPECIAL.isdisjoint(parsed):
                    parsed = _unwrapped(parsed, raw)
                elif kind in self._verbatim and _is_complete(kind, parsed, raw):
                    record = parse_value(kind, parsed, is_storable=True, strict=self._verbatim[kind])
                    batch.records.append((record, None))
                    return
            if kind == "reviews" and self._passes_readings and _is_reading(parsed):
                records = [parse_value(kind, parsed)]
            elif line is None and _is_old_work(kind, parsed):
                records = []
            else:
                records = _offer(parsed, raw, self._by_kind[kind])
            for record in records:
                batch.records.append((record, None))
            if not records:
                self.skipped[kind] += 1
        except RecordError as error:
            payload = event.payload() if type(event) is Row else raw
            place = f"{place}:{line}" if line else place
            _reject(Rejection(kind, place, str(error), payload), self._by_kind[kind], batch, None)

    def is_blank(self, record: Record) -> bool:
        """Whether it is a decision that may be empty only because its draft was looked for in the wrong place."""
        if type(record) is not Decision or not record.is_empty:
            return False
        return record.actions is None or any(each.doubts_text for each in self._by_kind["decisions"])


def spelling(value: object) -> str:
    """Spell a value of YAML, JSON or CSV in the one way by which `values` finds it: `true`, `1`, `null`."""
    if not isinstance(value, str):
        value = json.dumps(value)
    text = value.strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


class _Field:
    """How one field of a record is found in an event."""

    def __init__(self, name: str, paths: list[str], values: dict[Any, Any]) -> None:
        self.name = name
        self.paths = paths
        self._lookups = [compile_expression(path) for path in paths]
        self._values = {spelling(theirs): storable(ours) for theirs, ours in values.items()}
        self._holders = {key for path in paths for key in HOLDER.findall(path)}
        self.find: Lookup = self._lookups[0] if len(paths) == 1 and not values else self._compose

    def find_within(self, event: object) -> Any:
        """A path also leads into JSON that a string holds, as it does into a table's cell."""
        if (value := self.find(event)) is None and self._holders:
            return self.find(_opened_along(event, self._holders))
        return value

    def _compose(self, event: object) -> Any:
        if len(self._lookups) == 1:
            value = self._lookups[0](event)
        else:
            value = self._join([self._translate(lookup(event)) for lookup in self._lookups])
        return self._translate(value) if self._values else value

    def _translate(self, value: object) -> Any:
        return value if isinstance(value, dict | list) else self._values.get(spelling(value), value)

    def _join(self, parts: list[Any]) -> str | None:
        """A cohort keeps its known parts. Anything else needs them all: half an id is another task's."""
        absent = [part is None or part == "" for part in parts]
        if all(absent) or (any(absent) and self.name != "cohort"):
            return None
        try:
            return "/".join(
                DEFAULT_COHORT if is_absent else spelling(part) if isinstance(part, bool) else parse_id(part)
                for part, is_absent in zip(parts, absent, strict=True)
            )
        except ValueError as error:
            raise RecordError(f"a part of {self.name} {error}") from None


class _Mapping:
    """One input, compiled."""

    def __init__(self, kind: Kind, settings: Input, outcomes: OutcomeSettings | None, strict: bool) -> None:
        self._closed_when = outcomes.closed_when if outcomes and kind == "outcomes" else None
        self._own_when = outcomes.own_when if outcomes and kind == "outcomes" else None
        self.topic = settings.topic
        self._detects = kind == "tasks" and settings.detect_language is not False
        path = settings.detect_language
        self._prose = compile_expression(path) if isinstance(path, str) else None
        conditions = (settings.where, self._closed_when, self._own_when, path)
        self._tested = {word for each in conditions if isinstance(each, str) for word in KEY.findall(each)}
        self._strict = strict
        self.is_verbatim = not (settings.fields or settings.values or self._tested)
        self._kind = kind
        self.where = settings.where
        self._named = settings.fields
        self._fields = [
            _Field(name, paths, settings.values.get(name, {})) for name, paths in settings.paths_of(kind).items()
        ]
        self._oversights = Oversights(kind, settings.paths_of(kind), self._tested)
        self._projects = any("{" in path for path in settings.fields.get("actions", ()))
        #: Inputs whose records are merged with this one's, so that one may take the text and another the calls.
        self.partners: list[_Mapping] = []
        #: Until an event says outright that it has no text, the path to it may be wrong.
        self.doubts_text = "text" in settings.fields

    def reads(self, key: str) -> bool:
        return any(key in re.findall(r"\w+", path) for field in self._fields for path in field.paths)

    def wants(self, event: object) -> bool:
        return self.where is None or _holds(self.where, event)

    def record(self, event: object, raw: bytes) -> Record:
        """Map an event that this input wants. `raw` is its text, which is searched for Debezium's placeholders."""
        plain = event
        if isinstance(event, Row):
            found = self._find_in_row(event, plain := event.as_event())
        elif self._named:
            found = self._find(event)
        elif not isinstance(event, dict):
            raise RecordError("a record must be a JSON object")
        elif self.is_verbatim:
            found = event
        else:
            check_keys(self._kind, event, strict=self._strict, used=self._tested)
            found = self._find(event)
            if event.get("behaviour") and event.get(BEHAVIOR) not in (None, event["behaviour"]):
                found[BEHAVIOR] = event[BEHAVIOR]  # Parsing refuses the two if they differ.
        if may_lack_values(raw):
            refuse_placeholders(found)
        if "actions" in self._named and "actions" in found:
            if self._projects:
                refuse_lost_arguments(found["actions"], plain)
            is_plain_reply = isinstance(found["actions"], str) and found["actions"] == found.get("text")
            calls = read_calls(found["actions"])
            found["actions"] = [] if is_plain_reply and isinstance(calls, str) else calls
        if self._closed_when or self._own_when:
            found |= self._marks(event, found)
        if self._named and (lost := self._oversights.find(plain, found.get("text"))):
            self._refuse(lost, event, found)
        if self._detects and not _has_language(found):
            found = found | {"language": detect_language(self._words(event, found))}
        try:
            record = parse_value(self._kind, found, is_storable=not isinstance(event, Row), strict=self._strict)
            if type(record) is Decision and not record.text and "text" in self._named and record.is_empty:
                if record.actions is not None:
                    self.doubts_text = self.doubts_text and not is_stated_empty(self._named["text"], plain)
                elif record.text is None and not isinstance(event, Row):
                    raise RecordError("the decision is to act, and has no text or actions")
        except RecordError as error:
            raise RecordError(self._with_paths(str(error), found)) from None
        return record

    def _refuse(self, lost: list[tuple[str, str]], event: object, found: dict[str, Any]) -> None:
        if found.get("own") or found.get("status") == "excluded":
            return  # Nothing of it is compared.
        for name, path in lost:
            if not any(name in each._named and each.wants(event) for each in self.partners):
                advice = f"add `{name}: {path}` to inputs.{self._kind}.fields"
                raise RecordError(f'the mapping would drop "{path}"; {advice}')

    def readable(self, event: object) -> dict[str, Any]:
        """What a rejected event says of whose it is, of its time, and of a veto."""
        found = {}
        for field in self._fields:
            if field.name in _SALVAGED:
                with suppress(RecordError, ValueError):
                    if isinstance(event, Row):
                        value = event.read(field.name, field.find(event.as_event()))
                    else:
                        value = field.find_within(event)
                    name = "task_id" if (self._kind, field.name) == ("tasks", "id") else field.name
                    found[name] = parse_time(value) if name == "at" else parse_id(value)
        return found

    def _find(self, event: object) -> dict[str, Any]:
        return {
            each.name: value
            for each in self._fields
            if (value := each.find(event)) is not None or (value := each.find_within(event)) is not None
        }

    def _marks(self, event: object, found: dict[str, Any]) -> dict[str, bool]:
        """An event that may be an echo is rejected. One that may close its task still counts, and the task waits."""
        marks = {}
        if self._own_when and _holds(self._own_when, event, found):
            marks["own"] = True
        with suppress(ExpressionError):
            if self._closed_when and _holds(self._closed_when, event, found):
                marks["closes"] = True
        return marks

    def _words(self, event: object, found: dict[str, Any]) -> Any:
        if self._prose is None:
            return found.get("input")
        try:
            return self._prose(event.as_event() if isinstance(event, Row) else event)
        except ExpressionError:
            return None  # A task is worth more than its language.

    def _find_in_row(self, row: Row, event: dict[str, Any]) -> dict[str, Any]:
        found = {}
        if not self._named:
            # No grant comes of a file, and people add columns of their own to a table.
            check_keys(self._kind, event, strict=False, used=self._tested)
        for field in self._fields:
            value = field.find_within(event)
            if isinstance(value, dict | list) and field.name not in _NESTED_FIELDS:
                cell = field.find(row.as_text())
                value = cell if isinstance(cell, str) else value  # A reply that looks like JSON is still a reply.
            if value is not None:
                found[field.name] = row.read(field.name, value)
        if self._kind == "decisions" and "text" not in found:
            found.setdefault("behaviour", "act")  # An empty cell is how a table spells an empty draft.
        return found

    def _with_paths(self, cause: str, found: dict[str, Any]) -> str:
        words = set(re.findall(r"\w+", cause))
        empty = [", ".join(paths) for name, paths in self._named.items() if name in words - found.keys()]
        return f"{cause} (nothing at {', '.join(empty)})" if empty else cause


def _is_complete(kind: Kind, event: dict[str, Any], raw: bytes) -> bool:
    """Whether an event that needs no mapping can take the short way: it lacks neither a value nor its language."""
    return raw.find(UNAVAILABLE) < 0 and (kind != "tasks" or _has_language(event))


def _has_language(task: dict[str, Any]) -> bool:
    return (stated := task.get("language")) is not None and str(stated).strip() != ""


def _is_reading(event: object) -> bool:
    """An answer to the queue in Greenroom's own fields. It is no event of the team's, so it needs no mapping."""
    if not (isinstance(event, dict) and "task_id" in event and event.keys() <= set(FIELDS["reviews"])):
        return False
    return isinstance(checks := event.get("checks"), dict) and bool(checks.keys() & {SAME_MEANING, WITHDRAWN})


def _holds(condition: str, event: object, beneath: dict[str, Any] | None = None) -> bool:
    if isinstance(event, Row):
        event = event.as_tested_by(condition)
    if beneath and isinstance(event, dict):
        event = beneath | event
    return is_true(compile_expression(condition)(event))


def _is_old_work(kind: Kind, event: object) -> bool:
    """A table's old rows are history for a replay. Taken as new, customers who were served long ago would be again."""
    return kind in ("tasks", "decisions") and is_snapshot(event)


def _offer(event: object, raw: bytes, mappings: list[_Mapping]) -> list[Record]:
    """What the inputs make of an event. It is an error if some wanted it and none could map it."""
    records: list[Record] = []
    causes: list[str] = []
    for mapping in mappings:
        try:
            if mapping.where and not mapping.wants(event):
                continue
            if (record := mapping.record(event, raw)) not in records:
                records.append(record)
        except (RecordError, ExpressionError) as error:
            causes.append(str(error))
    if causes and not records:
        raise RecordError("; ".join(dict.fromkeys(causes)))
    return records


def _unwrapped(event: object, raw: bytes) -> Any:
    """The row that a dead letter holds, or else the event with Debezium's encoded values made plain."""
    if raw.startswith(ROW_PREFIX) and (row := Row.from_payload(event)):
        return row
    if not isinstance(event, dict | list):
        raise RecordError("a record must be a JSON object")
    return with_plain_values(event)


def _opened_along(value: Any, holders: set[str]) -> Any:
    if isinstance(value, list):
        return [_opened_along(each, holders) for each in value]
    if not isinstance(value, dict):
        return value
    return value | {key: _opened_along(opened(value[key]), holders - {key}) for key in holders & value.keys()}


def _reject(rejection: Rejection, mappings: list[_Mapping], batch: Batch, time: float | None) -> None:
    """Say whose the event is, as far as that can be read. A reviewer's veto stands, whatever is wrong beside it."""
    raw, cause = rejection.payload, storable(rejection.cause)
    found: dict[str, Any] = {}
    with suppress(RecordError, ValueError):
        is_row = raw.startswith(ROW_PREFIX)
        event = _unwrapped(parse_event(raw), raw) if is_row else storable(load_json(raw, _first_given))
        for mapping in reversed(mappings):
            said = mapping.readable(event)
            found |= said
            with suppress(RecordError, ExpressionError):
                if "veto" in said and mapping.wants(event):
                    batch.records.append((parse_value("reviews", said), time))
    owners: dict[str, Any] = {name: found.get(name) for name in ("subject", "task_id", "thread", "at")}
    # One byte past the limit is enough for a retry to be refused for the same cause.
    batch.rejections.append(replace(rejection, cause=cause, payload=raw[: limits.RECORD_BYTES + 1], **owners))


def _first_given(pairs: Pairs) -> dict[str, Any]:
    return {key: value for key, value in reversed(pairs) if value is not None}
