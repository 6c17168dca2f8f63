"""What is wrong with a contract, and under which key."""

import re
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rollout.contract.model import Contract
from shadow.wording import UnknownName, unknown_name

#: The way to a value of the document: `("stages", 2, "percent")`.
Keys = tuple[str | int, ...]

_NAME_RULE = "use up to 64 letters from a to z, digits, dots, hyphens and underscores"
_PATTERN_RULES = {
    "name": _NAME_RULE,
    "start_at": _NAME_RULE,
    "rollout": _NAME_RULE,
    "call": 'write it as module:function, such as "my_agent:reply"',
}
_TOPIC_RULE = "a topic's name has only letters, digits, dots, hyphens and underscores"
_SHAPES = {
    "model_type": "keys with values",
    "dict_type": "keys with values",
    "list_type": "a list",
    "string_type": "text",
    "float_type": "a number",
    "float_parsing": "a number",
    "decimal_type": "a number",
    "decimal_parsing": "a number",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


class Fault(Exception):
    """A fault in a document. Whoever has the document's text turns the keys into a line."""

    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys


def fault_of(error: ValidationError, document: object, root: type[BaseModel] = Contract) -> Fault:
    """Choose one error to show. A misspelt key comes first, since it also makes the right one go missing."""
    details = min(
        (each for each in error.errors() if each.get("ctx", {}).get("expected") != "'*'"),
        key=lambda each: {"extra_forbidden": 0, "missing": 2}.get(each["type"], 1),
    )
    if isinstance(cause := details.get("ctx", {}).get("error"), UnknownName):
        # A section's validator raises it for the whole section, in which the name stands under its own key.
        return Fault(_present((*details["loc"], cause.what), document), str(cause))
    keys = _present(details["loc"], document)
    return Fault(keys, _describe(details, keys, root))


def _describe(error: ErrorDetails, keys: Keys, root: type[BaseModel]) -> str:
    kind, found = error["type"], error["input"]
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
    place = place or ("the contract" if root is Contract else "this file")
    if kind == "extra_forbidden":
        return unknown_name("key", error["loc"][-1], _section_at(root, error["loc"][:-1]).model_fields)
    if kind == "missing":
        return f'{place} needs "{error["loc"][-1]}"'
    if kind == "literal_error" and isinstance(found, str | int | float):
        what = "kind of record" if error["loc"][-1] == "[key]" else str(keys[-1])
        return unknown_name(what, found, re.findall(r"'(.*?)'", error["ctx"]["expected"]))
    if kind == "value_error":
        return f"{place}: {error['ctx']['error']}"
    if kind == "string_pattern_mismatch":
        return f"{place} cannot be {_show(found)}; {_PATTERN_RULES.get(str(keys[-1]), _TOPIC_RULE)}"
    if kind == "too_short":
        return f"{place} is an empty list; it needs at least one entry"
    if kind in _SHAPES:
        return f"{place} should be {_SHAPES[kind]}, not {_show(found)}"
    return f"{place} {re.sub(r'^(Decimal i|I)nput ', '', error['msg'])}, not {_show(found)}"


def _show(value: object) -> str:
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "keys with values"
    if isinstance(value, str):
        return f'"{value[:80]}"'
    return "empty" if value is None else str(value).lower()


def _present(location: Keys, value: Any) -> Keys:
    """Pydantic's location without the steps that are not in the document, such as a union's member."""
    keys = []
    for key in location:
        in_list = isinstance(value, list) and isinstance(key, int)
        if in_list or (isinstance(value, dict) and key in value):
            keys.append(key)
            value = value[key]
    return tuple(keys)


def _section_at(root: type[BaseModel], location: Keys) -> type[BaseModel]:
    holder: Any = root
    for key in location:
        holder = get_args(holder)[-1] if get_origin(holder) else holder.model_fields[key].annotation
        while get_origin(holder) is Annotated or type(None) in get_args(holder):
            holder = get_args(holder)[0]
    section: type[BaseModel] = holder
    return section
