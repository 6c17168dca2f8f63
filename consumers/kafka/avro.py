"""Avro's binary encoding, read straight into plain JSON values and within the limits of a record.

The libraries have no such limits: in fastavro, seven bytes can claim an array that fills the memory,
and a deeply nested record ends the process. The tests use it as the oracle for this reader.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from uuid import UUID

from consumers.kafka.plain_values import JsonRoom, as_base64, finite, moment, shortest_float
from consumers.mapping.debezium import DECIMAL_DIGITS, VARIABLE_SCALE, decimal, variable_scale
from shadow.errors import RecordError

_PER_SECOND = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}


class AvroSchema:
    """A compiled schema. `references` define the names that it uses, each after those that it uses itself."""

    def __init__(self, schema: Any, references: Sequence[Any] = ()) -> None:
        self._named: dict[str, _Reader] = {}
        try:
            for reference in references:
                self._compile(reference, "")
            self._read = self._compile(schema, "")
        except (LookupError, TypeError, AttributeError, RecursionError):
            raise RecordError("it is not a valid Avro schema") from None

    def decode(self, payload: bytes) -> Any:
        source = _Source(payload)
        value = self._read(source, 1)
        if source.position < len(payload):
            raise RecordError("bytes are left over after the record")
        return value

    def _compile(self, schema: Any, namespace: str) -> "_Reader":
        if isinstance(schema, list):
            if any(isinstance(branch, list) for branch in schema):
                raise TypeError("a union in a union")
            branches = [self._compile(branch, namespace) for branch in schema]
            return lambda source, depth: source.choice(branches)(source, depth)
        if isinstance(schema, str):
            full_name = schema if "." in schema else f"{namespace}.{schema}"
            reader = _PRIMITIVES.get(schema) or self._named.get(full_name) or self._named.get(schema)
            if reader is None:
                raise RecordError(f'it uses the type "{schema[:100]}", which nothing defines')
            return reader
        match schema["type"]:
            case "record" | "error" | "enum" | "fixed":
                return self._define(schema, namespace)
            case "array":
                item = self._compile(schema["items"], namespace)
                return lambda source, depth: [item(source, depth + 1) for _ in source.items(depth)]
            case "map":
                value = self._compile(schema["values"], namespace)
                return lambda source, depth: {source.text(): value(source, depth + 1) for _ in source.items(depth)}
            case "bytes":
                spell = _binary_spelling(schema)
                return lambda source, _: spell(source.take(source.long()))
            case "int" | "long":
                spell_count = _count_spelling(schema)
                return lambda source, _: spell_count(source.long())
            case other:
                return self._compile(other, namespace)

    def _define(self, schema: dict[str, Any], namespace: str) -> "_Reader":
        name = schema["name"]
        if "." not in name and (namespace := schema.get("namespace", namespace)):
            name = f"{namespace}.{name}"
        if schema["type"] == "enum":
            self._named[name] = _enum([str(symbol) for symbol in schema["symbols"]])
        elif schema["type"] == "fixed":
            self._named[name] = _fixed(schema)
        else:
            # Named before its fields are compiled, since they may refer to it.
            fields: dict[str, _Reader] = {}
            self._named[name] = read = _record(fields, sum(len(each["name"]) + 4 for each in schema["fields"]) + 1)
            if VARIABLE_SCALE in (name, schema.get("connect.name")):
                self._named[name] = lambda source, depth: variable_scale(read(source, depth))
            for each in schema["fields"]:
                fields[str(each["name"])] = self._compile(each["type"], name.rpartition(".")[0])
        return self._named[name]


class _Source(JsonRoom):
    """A payload, and what its JSON may still grow by."""

    __slots__ = ("_payload", "position")

    def __init__(self, payload: bytes) -> None:
        super().__init__()
        self._payload = payload
        self.position = 0

    def take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if size < 0 or self.position > len(self._payload):
            raise RecordError("the record is cut short, or holds a wrong length")
        return self._payload[start : self.position]

    def long(self) -> int:
        zigzag = shift = 0
        while shift < 70:
            try:
                byte = self._payload[self.position]
            except IndexError:
                raise RecordError("the record is cut short") from None
            self.position += 1
            zigzag |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (zigzag >> 1) ^ -(zigzag & 1)
            shift += 7
        raise RecordError("a number is longer than 64 bits")

    def text(self) -> str:
        try:
            return self.take(self.long()).decode()
        except UnicodeDecodeError:
            raise RecordError("a string is not UTF-8") from None

    def choice(self, options: Sequence[Any]) -> Any:
        if not 0 <= (index := self.long()) < len(options):
            raise RecordError(f"a union or enum of {len(options)} has no member {index}")
        return options[index]

    def items(self, depth: int) -> Iterator[int]:
        """Yield once for each item of an array or map. They come in blocks, each paid for before it is read."""
        self.charge(1, depth)
        while count := self.long():
            if count < 0:
                self.long()  # The block's size in bytes, for readers that skip it.
            self.charge(2 * abs(count) - 1)
            yield from range(abs(count))


_Reader = Callable[[_Source, int], Any]


def _record(fields: dict[str, _Reader], size: int) -> _Reader:
    def read(source: _Source, depth: int) -> dict[str, Any]:
        source.charge(size, depth)
        return {name: field(source, depth + 1) for name, field in fields.items()}

    return read


def _enum(symbols: list[str]) -> _Reader:
    def read(source: _Source, _: int) -> str:
        symbol: str = source.choice(symbols)
        source.charge(len(symbol))
        return symbol

    return read


def _fixed(schema: dict[str, Any]) -> _Reader:
    size, spell = schema["size"], _binary_spelling(schema)
    if not isinstance(size, int):
        raise TypeError("the size is not a number")
    return lambda source, _: spell(source.take(size))


def _boolean(source: _Source, _: int) -> bool:
    if (byte := source.take(1)[0]) > 1:
        raise RecordError("a boolean is neither true nor false")
    return byte == 1


_PRIMITIVES: dict[str, _Reader] = {
    "null": lambda source, _: None,
    "boolean": _boolean,
    "int": lambda source, _: source.long(),
    "long": lambda source, _: source.long(),
    "float": lambda source, _: shortest_float(*struct.unpack("<f", source.take(4))),
    "double": lambda source, _: finite(*struct.unpack("<d", source.take(8))),
    "bytes": lambda source, _: as_base64(source.take(source.long())),
    "string": lambda source, _: source.text(),
}


def _binary_spelling(schema: dict[str, Any]) -> Callable[[bytes], object]:
    """As the specification asks, a logical type that is unknown or invalid is read as the type beneath it."""
    logical, scale = schema.get("logicalType"), schema.get("scale", 0)
    if logical == "decimal" and isinstance(scale, int) and 0 <= scale <= DECIMAL_DIGITS:
        return lambda raw: decimal(raw, scale)
    if logical == "uuid" and schema.get("size") == 16:
        return lambda raw: str(UUID(bytes=raw))
    return as_base64


def _count_spelling(schema: dict[str, Any]) -> Callable[[int], object]:
    logical = "date" if schema.get("connect.name") == "io.debezium.time.Date" else str(schema.get("logicalType"))
    kind, _, unit = logical.rpartition("-")
    if logical == "date":
        return lambda days: moment(days * 86_400, 1, "{:.10}")
    if unit in _PER_SECOND and kind in ("timestamp", "local-timestamp"):
        return lambda count: moment(count, _PER_SECOND[unit], "{}Z" if kind == "timestamp" else "{}")
    if unit in _PER_SECOND and kind == "time":
        return lambda count: str(moment(count, _PER_SECOND[unit], "{}")).rpartition("T")[2]
    return int
