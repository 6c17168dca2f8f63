"""Protobuf messages as plain JSON values, within the limits of a record.

The library parses them. Its own conversion to JSON does not suit a mapping: it writes 64-bit numbers as strings, so
that no amount would compare, fails on an `Any` that it does not know, and has no limit on what it writes.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from consumers.kafka.descriptors import is_built_in, link
from consumers.kafka.plain_values import JsonRoom, as_base64, finite, moment, shortest_float
from consumers.mapping.debezium import decimal
from shadow import limits
from shadow.errors import RecordError

#: The fields, set or not, of all messages in one record. The parser gives each up to 16 bytes, and has no limit:
#: two bytes make an empty message, which may have a thousand.
FIELDS = 4_000_000
_PARSER_DEPTH = 100
_VARINT, _FIXED_64, _DELIMITED, _GROUP, _FIXED_32 = 0, 1, 2, 3, 5
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")


class _Room(JsonRoom):
    __slots__ = ("fields",)

    def __init__(self) -> None:
        super().__init__()
        self.fields = FIELDS


_Convert = Callable[[Any, _Room, int], Any]


class _FieldReader(NamedTuple):
    name: str
    #: Whether unset differs from zero. Without that, a zero is not even sent, and has to be put back.
    has_presence: bool
    convert: _Convert


class ProtobufSchema:
    """A compiled schema. It and its `references`, by the names under which they are imported, are in base64."""

    def __init__(self, schema: str, references: Mapping[str, str]) -> None:
        files = link(schema, references)
        self._outermost = list(files[-1].message_types_by_name.values())
        self._types = {
            each.full_name: each for file in files for each in _with_nested(file.message_types_by_name.values())
        }
        self._widest = max((len(each.fields) for each in self._types.values()), default=0)
        self._fields: dict[Descriptor, list[_FieldReader]] = {}
        known, built_in = self._well_known(), set(filter(is_built_in, files))
        self._special = {name: known[name] for name in known.keys() & self._types if self._types[name].file in built_in}

    def decode(self, payload: bytes) -> Any:
        """Read a message after the indexes that say which of the schema's types it has."""
        kind, start = self._indexed(payload)
        room = _Room()
        return self._converter(kind)(self._parse(kind, payload[start:], room), room, 1)

    def _indexed(self, payload: bytes) -> tuple[Descriptor, int]:
        """A count, and then each type's place in the one around it, as zigzag varints. No count means the first."""
        count, position = _varint(payload, 0)
        if count % 2 or count > 2 * _PARSER_DEPTH:
            raise RecordError("the record does not begin with the indexes of a Protobuf message")
        choices = self._outermost
        for _ in range(count // 2 or 1):
            index, position = _varint(payload, position) if count else (0, position)
            if index % 2 or index // 2 >= len(choices) or choices[index // 2].GetOptions().map_entry:
                raise RecordError("the record's indexes name no message of this Protobuf schema")
            kind = choices[index // 2]
            choices = list(kind.nested_types)
        return kind, position

    def _parse(self, kind: Descriptor, payload: bytes, room: _Room, *, is_packed: bool = False) -> Message:
        # Most messages are too short to reach the limit, and are spared the count.
        if is_packed or len(payload) // 2 * self._widest > FIELDS:
            _count_fields(kind, memoryview(payload), 0, room, 1)
        try:
            message: Message = GetMessageClass(kind).FromString(payload)
        except (DecodeError, UnicodeDecodeError) as error:
            raise RecordError(f"it is not a valid {kind.full_name} ({str(error).rpartition(': ')[2]})") from None
        if not type(message).IsInitialized(message):
            raise RecordError(f"{kind.full_name} lacks a required field")
        return message

    def _converter(self, kind: Descriptor) -> _Convert:
        convert = self._special.get(kind.full_name, self._object)
        return lambda message, room, depth: convert(_fitting(message), room, depth)

    def _object(self, message: Any, room: _Room, depth: int) -> dict[str, Any]:
        # From the class, since on a message a field of the same name would hide them.
        kind, has_field = type(message).DESCRIPTOR, type(message).HasField
        room.charge(1, depth)
        if (fields := self._fields.get(kind)) is None:
            fields = self._fields[kind] = [
                _FieldReader(each.name, each.has_presence, self._of(each)) for each in kind.fields
            ]
        values = {}
        for name, has_presence, convert in fields:
            if not has_presence or has_field(message, name):
                room.charge(len(name) + 5)
                values[name] = convert(getattr(message, name), room, depth + 1)
        return values

    def _of(self, field: FieldDescriptor) -> _Convert:
        if (entry := field.message_type) and entry.GetOptions().map_entry:
            if not field.is_repeated or set(entry.fields_by_number) != {1, 2}:
                raise RecordError(f"it is not a valid Protobuf schema: the map {field.full_name} is malformed")
            return _map(self._of_one(entry.fields_by_number[2]))
        return _list(self._of_one(field)) if field.is_repeated else self._of_one(field)

    def _of_one(self, field: FieldDescriptor) -> _Convert:
        if field.message_type:
            return self._converter(field.message_type)
        if field.enum_type:
            if field.enum_type.full_name == "google.protobuf.NullValue":
                return lambda *_: None
            return _enum({each.number: each.name for each in reversed(field.enum_type.values)})
        spell = _SPELLINGS.get(field.type)
        return (lambda value, *_: spell(value)) if spell else lambda value, *_: value

    def _well_known(self) -> dict[str, _Convert]:
        def unwrap(message: Any, room: _Room, depth: int) -> Any:
            return self._of_one(message.DESCRIPTOR.fields[0])(message.value, room, depth)

        return {
            "google.protobuf.Any": self._any,
            "google.protobuf.Timestamp": lambda message, *_: moment(_nanoseconds(message), 10**9, "{}Z"),
            "google.protobuf.Duration": lambda message, *_: _nanoseconds(message) / 10**9,
            "google.protobuf.Struct": lambda message, room, depth: _map(_value)(message.fields, room, depth),
            "google.protobuf.ListValue": lambda message, room, depth: _list(_value)(message.values, room, depth),
            "google.protobuf.Value": _value,
            "confluent.type.Decimal": _decimal,
            **{f"google.protobuf.{name}Value": unwrap for name in _WRAPPED},
        }

    def _any(self, message: Any, room: _Room, depth: int) -> dict[str, Any]:
        room.charge(10, depth)
        if (kind := self._types.get(message.type_url.rpartition("/")[2])) is None:
            return {"@type": message.type_url, "value": as_base64(message.value)}
        packed = _fitting(self._parse(kind, message.value, room, is_packed=True))
        if special := self._special.get(kind.full_name):
            return {"@type": message.type_url, "value": special(packed, room, depth + 1)}
        return {"@type": message.type_url, **self._object(packed, room, depth)}


def _fitting(message: Any) -> Any:
    """The parser puts aside a value that does not fit its field, which would then read as zero."""
    for unknown in UnknownFieldSet(message):  # type: ignore[attr-defined]
        if field := type(message).DESCRIPTOR.fields_by_number.get(unknown.field_number):
            raise RecordError(f"{field.full_name} holds a value that is not of its type")
    return message


def _list(convert: _Convert) -> _Convert:
    def read(items: Any, room: _Room, depth: int) -> list[Any]:
        room.charge(len(items), depth)
        return [convert(each, room, depth + 1) for each in items]

    return read


def _map(convert: _Convert) -> _Convert:
    """Sorted, since the parser's order is by chance, and two copies of a message must give the same event."""

    def read(items: Any, room: _Room, depth: int) -> dict[str, Any]:
        room.charge(4 * len(items), depth)
        return {_key(key): convert(items[key], room, depth + 1) for key in sorted(items, key=_key)}

    return read


def _key(key: str | bytes | int) -> str:
    return str(key).lower() if isinstance(key, int) else _text(key)


def _enum(names: dict[int, str]) -> _Convert:
    def read(number: int, room: _Room, _: int) -> str | int:
        room.charge(len(name := names.get(number, "")))
        return name or number

    return read


def _text(value: str | bytes) -> str:
    if isinstance(value, bytes):  # The parser checks the strings of proto3 only.
        raise RecordError("a string is not UTF-8")
    return value


_SPELLINGS: dict[int, Callable[[Any], object]] = {
    FieldDescriptor.TYPE_STRING: _text,
    FieldDescriptor.TYPE_BYTES: as_base64,
    FieldDescriptor.TYPE_DOUBLE: finite,
    FieldDescriptor.TYPE_FLOAT: shortest_float,
}


def _nanoseconds(message: Any) -> int:
    return int(message.seconds * 10**9 + message.nanos)


def _decimal(message: Any, room: _Room, _: int) -> int | float | str:
    room.charge(len(str(number := decimal(message.value, message.scale))) - 1)
    return number


def _value(message: Any, room: _Room, depth: int) -> Any:
    match which := _fitting(message).WhichOneof("kind"):
        case None | "null_value":
            return None
        case "number_value":  # It has only doubles, and an id of 7 must not become "7.0".
            number = message.number_value
            return int(number) if number.is_integer() and abs(number) <= 2**53 else finite(number)
        case "struct_value":
            return _map(_value)(_fitting(message.struct_value).fields, room, depth)
        case "list_value":
            return _list(_value)(_fitting(message.list_value).values, room, depth)
    return getattr(message, which)


def _with_nested(types: Iterable[Descriptor]) -> Iterator[Descriptor]:
    for each in types:
        yield each
        yield from _with_nested(each.nested_types)


def _count_fields(kind: Descriptor | None, payload: memoryview, position: int, room: _Room, depth: int) -> int:
    """Charge for each message before the parser makes it. Gives where this message, or group, ends."""
    fields = kind.fields_by_number if kind else {}
    room.fields -= len(fields)
    if room.fields < 0:
        raise RecordError(f"its messages have more fields, set or not, than the limit of {FIELDS:,}")
    if depth > _PARSER_DEPTH:
        raise RecordError(limits.RECORD_TOO_DEEP)
    while position < len(payload):
        tag, position = _varint(payload, position)
        wire_type, inner = tag & 7, field.message_type if (field := fields.get(tag >> 3)) else None
        if wire_type == _VARINT:
            _, position = _varint(payload, position)
        elif wire_type == _DELIMITED:
            size, start = _varint(payload, position)
            position = start + size
            if inner:
                _count_fields(inner, payload[start:position], 0, room, depth + 1)
        elif wire_type == _GROUP:
            position = _count_fields(inner, payload, position, room, depth + 1)
        elif wire_type in (_FIXED_32, _FIXED_64):
            position += 4 if wire_type == _FIXED_32 else 8
        else:  # The group's end, or else a fault at which the parser stops too.
            break
    return position


def _varint(payload: bytes | memoryview, start: int) -> tuple[int, int]:
    """Gives the number, and where it ends."""
    number = 0
    for place, byte in enumerate(payload[start : start + 10]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, start + place + 1
    raise RecordError("the record is cut short, or a number is longer than 64 bits")
