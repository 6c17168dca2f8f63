"""The contract's `inputs`."""

import dataclasses
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field, PlainValidator

from shadow.expressions import compile_expression
from shadow.records import RECORD_TYPES, Behaviour, Kind, ReceiptStatus, Status, VetoKind
from shadow.records.parsing import BEHAVIOR
from shadow.section import Expression, Section

#: The fields of each kind of record that a mapping can fill.
FIELDS: dict[Kind, list[str]] = {
    kind: [field.name for field in dataclasses.fields(record) if field.init] for kind, record in RECORD_TYPES.items()
}
#: A record needs one field from each of its kind's groups.
REQUIRED: dict[Kind, list[tuple[str, ...]]] = {
    "tasks": [("id",)],
    "decisions": [("task_id",)],
    "outcomes": [("task_id", "thread"), ("text", "actions", "status", "behaviour")],
    "reviews": [("task_id",)],
    "signals": [("task_id", "thread"), ("name",)],
    "receipts": [("task_id",)],
}
#: The fields that hold one of a fixed set of words.
WORDS: dict[tuple[Kind, str], tuple[str, ...]] = {
    ("decisions", "behaviour"): get_args(Behaviour),
    ("outcomes", "behaviour"): get_args(Behaviour),
    ("outcomes", "status"): get_args(Status),
    ("reviews", "veto"): get_args(VetoKind),
    ("receipts", "status"): get_args(ReceiptStatus),
}
_SPELLINGS = {"behaviour": [f"behaviour || {BEHAVIOR}"]}


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _switch_or_path(value: object) -> bool | str:
    if not isinstance(value, bool | str):
        raise ValueError("must be true, false, or the JMESPath of the customer's words")
    if isinstance(value, str):
        compile_expression(value)
    return value


Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
Paths = Annotated[list[Expression], Field(min_length=1), BeforeValidator(_listed, str | list[str])]


class Input(Section):
    """Where one kind of record comes from, and how the team's own events map to it."""

    topic: Topic | None = None
    where: Expression | None = None
    fields: dict[str, Paths] = {}
    values: dict[str, dict[Any, Any]] = {}
    #: For tasks that name no language: `true` reads their `input`, and a path reads that part of the event.
    detect_language: Annotated[bool | str, PlainValidator(_switch_or_path, bool | str)] = True

    def paths_of(self, kind: Kind) -> dict[str, list[str]]:
        """Give the paths from which each field is read. With `fields`, no other is: a vendor's `status` is not ours."""
        names = {**self.fields, **self.values} if self.fields else FIELDS[kind]
        return {name: self.fields.get(name, _SPELLINGS.get(name, [name])) for name in names}


OneOrMore = Annotated[list[Input], Field(min_length=1), BeforeValidator(_listed, Input | list[Input])]
Inputs = dict[Kind, OneOrMore]
