"""What a change event of Debezium's means, where that is not what its JSON seems to say."""

import base64
import hashlib
import math
import re
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from shadow.errors import RecordError
from shadow.json_values import dump_json

DECIMAL_DIGITS = 1000
VARIABLE_SCALE = "io.debezium.data.VariableScaleDecimal"
UNAVAILABLE = b"__debezium_unavailable_value"
#: The envelope's keys, those that flattening adds to a row, and the attribute of a CloudEvent.
MARKS = frozenset(("op", "payload", "__op", "__deleted", "__source_snapshot", "iodebeziumop"))

#: In a column of text, of bytes (base64 or hex), of integers, and of UUIDs.
_PLACEHOLDERS = (
    UNAVAILABLE,
    base64.b64encode(UNAVAILABLE).rstrip(b"="),
    UNAVAILABLE.hex().encode(),
    ",".join(map(str, UNAVAILABLE)).encode(),
    str(UUID(bytes=hashlib.md5(UNAVAILABLE, usedforsecurity=False).digest(), version=3)).encode(),
)
_SIGN = re.compile(b"|".join(each[:12].replace(b",", rb",\s*") for each in _PLACEHOLDERS))


def may_lack_values(raw: bytes) -> bool:
    """Whether an event may hold a placeholder. This quick look spares most events `refuse_placeholders`."""
    return _SIGN.search(raw) is not None


def refuse_placeholders(found: dict[str, Any]) -> None:
    """Refuse the word that Debezium writes where PostgreSQL has left a long, unchanged value out of an update."""
    for name, value in found.items():
        if any(map(dump_json(value).encode().__contains__, _PLACEHOLDERS)):
            raise RecordError(
                f"{name} holds Debezium's placeholder for a value that the database left out; "
                "set the table's REPLICA IDENTITY to FULL"
            )


def is_snapshot(event: object) -> bool:
    """Whether it is a row as it stood when the connector read the table, and no news of a change."""
    if not isinstance(event, dict) or MARKS.isdisjoint(event):
        return False
    change = event["payload"] if isinstance(event.get("payload"), dict) else event
    if _is_envelope(change):
        operation, snapshot = change["op"], change["source"].get("snapshot")
    else:
        operation, snapshot = change.get("__op", change.get("iodebeziumop")), change.get("__source_snapshot")
    return operation == "r" or snapshot not in (None, False, "false")


def with_plain_values(event: Any) -> Any:
    """Give the event with decimals as numbers and dates as dates, as far as the event says which they are."""
    if not isinstance(event, dict) or MARKS.isdisjoint(event):
        return event
    if event.keys() >= {"schema", "payload"} and isinstance(event["schema"], dict):
        event = event | {"payload": _typed(event["payload"], event["schema"])}
    change = event["payload"] if isinstance(event.get("payload"), dict) else event
    is_change = _is_envelope(change) or not change.keys().isdisjoint(MARKS - {"op", "payload"})
    return _without_scales(event) if is_change else event


def decimal(unscaled: bytes, scale: int) -> int | float | str:
    """Read a decimal as a number, which compares with an agent's, or as text if a JSON number would lose digits."""
    digits = int.from_bytes(unscaled, signed=True)
    if digits.bit_length() > DECIMAL_DIGITS * math.log2(10) or abs(scale) > DECIMAL_DIGITS:
        raise RecordError(f"a decimal has more digits than the limit of {DECIMAL_DIGITS:,}")
    if scale <= 0:
        return int(digits * 10**-scale)
    exact = Decimal(f"{digits}e-{scale}")
    return float(exact) if Decimal(repr(float(exact))) == exact else str(exact)


def variable_scale(value: Any) -> Any:
    """Give the number that a scale and its digits in base64 stand for. Anything else stays as it is."""
    if isinstance(value, dict) and value.keys() == {"scale", "value"} and type(value["scale"]) is int:
        with suppress(TypeError, ValueError):
            return decimal(base64.b64decode(value["value"], validate=True), value["scale"])
    return value


def _is_envelope(change: dict[str, Any]) -> bool:
    return "op" in change and "after" in change and isinstance(change.get("source"), dict)


def _without_scales(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_scales(each) for each in value]
    if isinstance(value, dict) and isinstance(value := variable_scale(value), dict):
        return {key: _without_scales(each) for key, each in value.items()}
    return value


def _typed(value: Any, schema: Any) -> Any:
    """By the schema that Kafka Connect's JSON converter writes beside it."""
    with suppress(TypeError, ValueError, LookupError, AttributeError, OverflowError):
        name = schema.get("name")
        if name == VARIABLE_SCALE:
            return variable_scale(value)
        if name == "org.apache.kafka.connect.data.Decimal" and isinstance(value, str):
            return decimal(base64.b64decode(value, validate=True), int(schema["parameters"]["scale"]))
        if name in ("io.debezium.time.Date", "org.apache.kafka.connect.data.Date"):
            return (date(1970, 1, 1) + timedelta(value)).isoformat()
        if isinstance(value, list):
            return [_typed(each, schema["items"]) for each in value]
        if isinstance(value, dict):
            fields = {each["field"]: each for each in schema["fields"]}
            return {key: _typed(each, fields[key]) if key in fields else each for key, each in value.items()}
    return value
