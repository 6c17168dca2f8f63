"""From a rollout's topics, through its mapping, to its sink."""

from collections.abc import Callable, Iterator
from typing import Any

from consumers.batches import Batch
from consumers.kafka.bookmarks import Bookmarks
from consumers.kafka.consumer import BATCH_BYTES, Headers, KafkaGroup, KafkaMessage
from consumers.kafka.plain_values import as_base64
from consumers.kafka.registry import GUID_MAGIC, MAGIC, Part, Registry, frame_in_headers
from consumers.kafka.settings import KafkaSettings
from consumers.mapping.mapper import Mapper
from consumers.settings import Inputs
from consumers.traces.reader import SpanReader
from consumers.traces.settings import TraceSettings
from shadow import limits
from shadow.errors import RecordError
from shadow.json_values import load_plain_json
from shadow.records.parsing import dump_event, parse_event
from shadow.store.right_of_way import RightOfWay
from shadow.telemetry.conventions import TRACEPARENT, Origin, from_kafka
from shadow.telemetry.spans import is_tracing

KEY, HEADERS = "$key", "$headers"


class KafkaTap(KafkaGroup):
    """Reads the topics of the mapper and of `traces`, and hands what they hold to `sink` in batches."""

    def __init__(
        self,
        settings: KafkaSettings,
        rollout_name: str,
        mapper: Mapper,
        sink: Callable[[Batch], None],
        bookmarks: Bookmarks | None = None,
        traces: TraceSettings | None = None,
        right_of_way: RightOfWay | None = None,
    ) -> None:
        self._span_readers = {traces.topic: SpanReader(traces)} if traces and traces.topic else {}
        super().__init__(settings, rollout_name, {*mapper.topics, *self._span_readers}, self._store, bookmarks)
        self._registry = Registry(settings.registry) if settings.registry else None
        self._events = EventDecoder(mapper.inputs, self._registry)
        self._mapper = mapper
        self._sink = sink
        self._right_of_way = right_of_way or RightOfWay()
        self._signal_topics = {each.topic for each in mapper.inputs.get("signals", ())}

    def verify(self) -> None:
        super().verify()
        if self._registry:
            self._registry.verify()

    def _store(self, messages: list[KafkaMessage]) -> None:
        with self._right_of_way.in_background("intake"):
            self._map_and_store(messages)

    def _map_and_store(self, messages: list[KafkaMessage]) -> None:
        batch, size, is_traced = Batch(), 0, is_tracing()
        for message in messages:
            self._right_of_way.give_way()
            if size > BATCH_BYTES and batch:  # Small messages can decode to large events.
                self._sink(batch)
                batch, size = Batch(), 0
            first, _, _ = batch.offsets.get(partition := (message.topic, message.partition), (message.offset, 0, 0))
            batch.offsets[partition] = (first, message.offset + 1, message.time)
            if spans := self._span_readers.get(message.topic):
                spans.read(message.value, message.place, batch)
                continue
            try:
                event = self._events.json_of(message)
            except RecordError as error:
                self._mapper.reject_message(
                    message.topic, message.value, message.place, str(error), batch, message.time
                )
            else:
                before = len(batch.records)
                self._mapper.read_topic(message.topic, event, message.place, batch, message.time)
                if message.topic in self._signal_topics:
                    batch.signal_topics |= {id(record): message.topic for record, _ in batch.records[before:]}
                if is_traced:
                    batch.trace(self._origin(message), since=before)
                size += len(event)
        self._sink(batch)

    def _origin(self, message: KafkaMessage) -> Origin:
        header = next((value for name, value in message.headers if name in (TRACEPARENT, f"ce_{TRACEPARENT}")), None)
        step = from_kafka(self.id, message.topic, message.partition, message.offset)
        return Origin(step, header.decode(errors="replace") if header else None)


class EventDecoder:
    """Turns messages into the JSON events that a mapping reads. A plain JSON value is handed on unparsed."""

    def __init__(self, inputs: Inputs, registry: Registry | None) -> None:
        self._registry = registry
        # Only on request: otherwise `input: "@"` would show trace headers to the agent, and two copies
        # of one task would conflict over them.
        self._with_key, self._with_headers = (set(_topics_that_name(name, inputs)) for name in (KEY, HEADERS))

    def json_of(self, message: KafkaMessage) -> bytes:
        """Give its event. Raises `RecordError` if the message is at fault, and `Unavailable` if the registry is."""
        event = self._decoded(message.value, message.headers, "value")
        if message.headers and any(name == "ce_specversion" for name, _ in message.headers):
            event = _structured_cloud_event(event, message.headers)
        if message.topic in self._with_key:
            event = _with_member(event, KEY, self._key(message.key, message.headers))
        if message.topic in self._with_headers:
            event = _with_member(event, HEADERS, {name: _text(value) for name, value in message.headers})
        return event

    def _decoded(self, raw: bytes, headers: Headers, part: Part) -> bytes:
        """JSON needs no schema, whatever a header says."""
        if raw.startswith(b"{") and (not headers or load_plain_json(raw) is not None):
            return raw
        frame = frame_in_headers(headers, part)
        # Many a binary key begins with a one, and the registry would be asked about each.
        if frame is None and not raw.startswith((MAGIC, GUID_MAGIC) if part == "value" else MAGIC):
            return raw
        if len(raw) > limits.RECORD_BYTES:
            raise RecordError(limits.RECORD_TOO_LARGE)
        if self._registry is None:
            sign = "a header names its schema" if frame else "it begins like a schema registry's frame"
            raise RecordError(f"not JSON: {sign}; give {'a registry' if frame else 'one'} with --schema-registry")
        return self._registry.to_json(raw, frame)

    def _key(self, key: bytes | None, headers: Headers) -> Any:
        if not key:
            return None
        try:
            decoded = self._decoded(key, headers, "key")
            return parse_event(decoded) if decoded is not key or key.startswith((b"{", b'"')) else _text(key)
        except RecordError:
            # A key is any bytes, and a binary number begins with a zero just as a frame does.
            return as_base64(key) if key.startswith(MAGIC) else _text(key)


def _topics_that_name(name: str, inputs: Inputs) -> Iterator[str]:
    for of_kind in inputs.values():
        for each in of_kind:
            expressions = [each.where or "", *(path for paths in each.fields.values() for path in paths)]
            if each.topic and any(f'"{name}"' in expression for expression in expressions):
                yield each.topic


def _structured_cloud_event(data: bytes, headers: Headers) -> bytes:
    """A CloudEvent in binary mode, written in structured mode, so that one mapping reads both."""
    event: dict[str, Any] = {}
    for name, value in headers:
        if name.startswith("ce_"):
            event[name.removeprefix("ce_")] = _text(value)
        elif name.lower() == "content-type":
            event["datacontenttype"] = _text(value)
    content_type = (event.get("datacontenttype") or "").lower()
    if content_type.startswith("application/cloudevents"):
        return data  # Structured already. Its producer has repeated attributes in the headers.
    if data:
        is_text = content_type.startswith("text/") and "json" not in content_type
        event["data"] = _text(data) if is_text else parse_event(data)
    return dump_event(event)


def _with_member(event: bytes, name: str, value: object) -> bytes:
    """It replaces a member of that name in the value. What is no object stays as it is."""
    whole = event.rstrip()
    if not whole.endswith(b"}"):
        return event
    if name.encode() in whole and isinstance(parsed := load_plain_json(whole), dict):
        return dump_event(parsed | {name: value})
    members = whole[:-1].rstrip()
    return members + (b"" if members.endswith(b"{") else b",") + dump_event({name: value})[1:]


def _text(raw: bytes | None) -> str | None:
    if raw is None:
        return None
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return as_base64(raw)
