"""JSON as Greenroom reads and writes it: within the limits, and storable on every database."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import jiter
import pydantic_core

from shadow import limits
from shadow.errors import RecordError

Pairs = list[tuple[str, Any]]
#: The way to a value inside another: `("stages", 2, "percent")`.
Keys = tuple[str | int, ...]

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))
_FINITE = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False)


class RepeatedKey(ValueError):
    """Parsers differ in which of the two values they keep, so what was checked may not be what is done."""


def load_plain_json(raw: bytes) -> Any:
    """Parse JSON quickly, or give `None`. That is also the answer to repeated keys, lone surrogates and a BOM."""
    try:
        return jiter.from_json(raw, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError:
        return None


def load_json(text: str | bytes, as_object: Callable[[Pairs], object] | None = None) -> Any:
    """Parse JSON. The `ValueError` for bad input names the cause. Only `as_object` can let a key be repeated."""
    if (value := load_plain_json(text.encode(errors="surrogatepass") if isinstance(text, str) else text)) is not None:
        return value
    try:
        return json.loads(text, object_pairs_hook=as_object or _object)
    except RepeatedKey:
        raise
    except RecursionError:
        raise ValueError(limits.RECORD_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"not JSON: byte {error.start + 1} is not UTF-8; save or send the text as UTF-8") from None
    except ValueError:
        raise ValueError("a number has more digits than the limit of 4,300") from None


def _object(pairs: Pairs) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise RepeatedKey(f'the key "{storable(key)}" is given twice')
    return members


def opened(value: object) -> Any:
    """Give the object or list that a string holds as JSON, as exports have them. Anything else stays as it is."""
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        return value
    try:
        return storable(load_json(value))
    except ValueError as error:
        if isinstance(error, RepeatedKey) or str(error) == limits.RECORD_TOO_DEEP:
            raise RecordError(str(error)) from None
        return value


def dump_json(value: object) -> str:
    """Write plain values and dataclasses as compact JSON."""
    return pydantic_core.to_json(value).decode()


def leaves(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Everything in a value that is neither an object nor a list, each with the way to it."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*keys, key))
    else:
        yield keys, value


def map_texts(value: Any, change: Callable[[str], object]) -> Any:
    """A copy of a value in which each text, other than a key, is replaced by what `change` makes of it."""
    if isinstance(value, dict):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def storable(value: Any, depth: int = 1) -> Any:
    """Copy a value, with U+FFFD for NUL and lone surrogates, which PostgreSQL refuses. Too deep, it is an error."""
    if isinstance(value, str):
        return _UNSTORABLE.sub("\ufffd", value)
    if not isinstance(value, dict | list | tuple):
        return value
    if depth > limits.RECORD_DEPTH:
        raise ValueError(limits.RECORD_TOO_DEEP)
    if isinstance(value, dict):
        return {storable(key): storable(item, depth + 1) for key, item in value.items()}
    return [storable(item, depth + 1) for item in value]


def canonical_json(value: object, *, allow_nan: bool = True) -> str:
    """Give one ASCII text for all spellings of a JSON value: `5` is `5.0`, and the order of keys does not matter.

    Stored digests depend on it, so it never changes.
    """
    return (_CANONICAL if allow_nan else _FINITE).encode(_whole_numbers(value))


def _whole_numbers(value: object) -> object:
    """A copy in which `5.0` is `5`. The other way round, long integers would lose digits."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
