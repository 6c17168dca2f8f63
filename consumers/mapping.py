"""From the team's own events to records, by the contract's `inputs`."""

import json
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from comparators.language import detect_language
from comparators.settings import OutcomeSettings
from consumers.batches import Batch, Rejection
from consumers.rows import ROW_PREFIX, Row
from consumers.settings import FIELDS, Input, Inputs
from shadow import limits
from shadow.errors import RecordError
from shadow.expressions import ExpressionError, Lookup, compile_expression, is_true
from shadow.fields import DEFAULT_COHORT, UNDETERMINED, parse_id
from shadow.json_values import storable
from shadow.parsing import is_plain, parse_event, parse_json, parse_value
from shadow.records import KINDS, SAME_MEANING, WITHDRAWN, Kind, Record, Task

_NESTED_FIELDS = {"input", "labels", "actions", "sources", "checks"}
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


class Mapper:
    """Appends a record or a rejection to a batch for each event. Bad data never makes it raise."""

    def __init__(self, inputs: Inputs, outcomes: OutcomeSettings | None = None) -> None:
        self.inputs, self.outcomes = inputs, outcomes
        self._by_kind = {
            kind: [_Mapping(kind, each, outcomes) for each in inputs.get(kind, [Input()])] for kind in KINDS
        }
        self._by_topic: dict[str, dict[Kind, list[_Mapping]]] = {}
        for kind, mappings in self._by_kind.items():
            for mapping in mappings:
                if mapping.topic:
                    self._by_topic.setdefault(mapping.topic, {}).setdefault(kind, []).append(mapping)
        self._verbatim = {kind for kind in KINDS if all(each.is_verbatim for each in self._by_kind[kind])}
        # A mapping that reads `checks` knows Greenroom's own reviews, and keeps its say over them.
        self._passes_readings = not any(each.reads("checks") for each in self._by_kind["reviews"])
        self.topics = set(self._by_topic)
        #: How many events of files and requests no `where` wanted.
        self.skipped: Counter[Kind] = Counter()

    def read_topic(self, topic: str, raw: bytes, place: str, batch: Batch, time: float | None) -> None:
        """Offer one Kafka message to every input on its topic. Each kind takes or rejects it by itself."""
        kinds = self._by_topic.get(topic, {})
        event = None
        for kind, mappings in kinds.items():
            try:
                if len(kinds) == 1 and kind in self._verbatim:
                    record = parse_json(kind, raw)
                    if type(record) is not Task or record.language != UNDETERMINED or not self._may_detect(record):
                        batch.records.append((record, time))
                        return
                event = event or _parse(raw)
                batch.records.extend((record, time) for record in _offer(event, mappings))
            except RecordError as error:
                batch.rejections.append(_rejection(kind, place, error, raw, mappings, topic))
                if event is None:
                    return  # What cannot be parsed is one dead letter, however many kinds share the topic.

    def read(self, kind: Kind, event: object, place: str, batch: Batch, line: int | None = None) -> None:
        """Offer one event (JSON bytes, a `Row` or plain values) to the inputs of its kind.

        A `line` is added to the place only on rejection, so that good rows do not pay for formatting it.
        """
        try:
            if not isinstance(event, (bytes, Row)):
                event = _serialise(event)
            if kind in self._verbatim and isinstance(event, bytes) and not event.startswith(ROW_PREFIX):
                record = parse_json(kind, event)
                if type(record) is not Task or record.language != UNDETERMINED or not self._may_detect(record):
                    batch.records.append((record, None))
                    return
            parsed = event if isinstance(event, Row) else _parse(event)
            if kind == "reviews" and self._passes_readings and _is_reading(parsed):
                records = [parse_value(kind, parsed)]
            else:
                records = _offer(parsed, self._by_kind[kind])
            for record in records:
                batch.records.append((record, None))
            if not records:
                self.skipped[kind] += 1
        except RecordError as error:
            payload = event.payload() if isinstance(event, Row) else event if isinstance(event, bytes) else b""
            place = f"{place}:{line}" if line else place
            batch.rejections.append(_rejection(kind, place, error, payload, self._by_kind[kind]))

    def _may_detect(self, task: Task) -> bool:
        """If so, the event is read again, since only it tells a stated `und` from a missing language."""
        return task.input is not None and any(each.detects for each in self._by_kind["tasks"])


def spelling(value: object) -> str:
    """One spelling for a value of YAML, JSON or CSV, by which `values` finds it: `true`, `1`, `null`."""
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
        self.find: Lookup = self._lookups[0] if len(paths) == 1 and not values else self._compose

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

    def __init__(self, kind: Kind, settings: Input, outcomes: OutcomeSettings | None) -> None:
        self._closed_when = outcomes.closed_when if outcomes and kind == "outcomes" else None
        self._own_when = outcomes.own_when if outcomes and kind == "outcomes" else None
        self.topic = settings.topic
        self.detects = kind == "tasks" and settings.detect_language is not False
        path = settings.detect_language
        self._prose = compile_expression(path) if isinstance(path, str) else None
        asks = (settings.where, settings.fields, settings.values, self._closed_when, self._own_when, self._prose)
        self.is_verbatim = not any(asks)
        self._kind = kind
        self._where = settings.where
        self._named = settings.fields
        self._fields = [
            _Field(name, paths, settings.values.get(name, {})) for name, paths in settings.paths_of(kind).items()
        ]

    def reads(self, key: str) -> bool:
        return any(key in re.findall(r"\w+", path) for field in self._fields for path in field.paths)

    def wants(self, event: object) -> bool:
        return self._where is None or _holds(self._where, event)

    def record(self, event: object) -> Record:
        if isinstance(event, Row):
            found = self._find_in_row(event)
        elif isinstance(event, dict) or self._named:
            found = {each.name: value for each in self._fields if (value := each.find(event)) is not None}
        else:
            return parse_value(self._kind, event)
        if self._closed_when or self._own_when:
            found |= self._marks(event, found)
        if self.detects and ((stated := found.get("language")) is None or not str(stated).strip()):
            found["language"] = detect_language(self._words(event, found))
        try:
            return parse_value(self._kind, found, is_storable=not isinstance(event, Row))
        except RecordError as error:
            raise RecordError(self._with_paths(str(error), found)) from None

    def owners(self, event: object) -> dict[str, str]:
        """The subject, task and thread that a rejected event names."""
        names, found = (
            {"subject": "subject", "thread": "thread", "id" if self._kind == "tasks" else "task_id": "task_id"},
            {},
        )
        for field in self._fields:
            if field.name in names:
                with suppress(RecordError, ValueError):
                    value = (
                        event.read(field.name, field.find(event.as_event()))
                        if isinstance(event, Row)
                        else field.find(event)
                    )
                    found[names[field.name]] = parse_id(value)
        return found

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

    def _find_in_row(self, row: Row) -> dict[str, Any]:
        event, found = row.as_event(), {}
        for field in self._fields:
            value = field.find(event)
            if isinstance(value, dict | list) and field.name not in _NESTED_FIELDS:
                value = field.find(row.as_text()) or value  # A reply that looks like JSON is still a reply.
            if value is not None:
                found[field.name] = row.read(field.name, value)
        return found

    def _with_paths(self, cause: str, found: dict[str, Any]) -> str:
        words = set(re.findall(r"\w+", cause))
        empty = [", ".join(paths) for name, paths in self._named.items() if name in words - found.keys()]
        return f"{cause} (nothing at {', '.join(empty)})" if empty else cause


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


def _offer(event: object, mappings: list[_Mapping]) -> list[Record]:
    """What the inputs make of an event. It is an error if some wanted it and none could map it."""
    records: list[Record] = []
    causes: list[str] = []
    for mapping in mappings:
        try:
            if mapping.wants(event) and (record := mapping.record(event)) not in records:
                records.append(record)
        except (RecordError, ExpressionError) as error:
            causes.append(str(error))
    if causes and not records:
        raise RecordError("; ".join(dict.fromkeys(causes)))
    return records


def _parse(raw: bytes) -> Any:
    """A row, or an event that is storable as it is."""
    event = _storable_event(raw)
    if raw.startswith(ROW_PREFIX) and (row := Row.from_payload(event)):
        return row
    if not isinstance(event, dict | list):
        raise RecordError("a record must be a JSON object")
    return event


def _storable_event(raw: bytes) -> Any:
    if is_plain(raw):
        try:
            return from_json(raw, cache_strings="keys")
        except ValueError:
            pass  # The slower way mends what can be mended, and names the cause of the rest.
    try:
        return storable(parse_event(raw))
    except ValueError as error:
        raise RecordError(str(error)) from None


def _serialise(event: object) -> bytes:
    try:
        return json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogatepass")
    except RecursionError:
        raise RecordError(limits.RECORD_TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise RecordError(f"not JSON: {error}") from None


def _rejection(
    kind: Kind, place: str, error: RecordError, raw: bytes, mappings: list[_Mapping], topic: str | None = None
) -> Rejection:
    owners: dict[str, str] = {}
    with suppress(RecordError):
        event = _parse(raw)
        for mapping in reversed(mappings):
            owners |= mapping.owners(event)
    # One byte past the limit is enough for a retry to be refused for the same cause.
    return Rejection(kind, place, storable(str(error)), raw[: limits.RECORD_BYTES + 1], topic, **owners)
