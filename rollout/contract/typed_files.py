"""A YAML file beside the contract, as a typed value. Every fault names its line."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from rollout.contract.document import Document, is_blank, read_document, typing_slip
from rollout.contract.faults import Keys, fault_of
from shadow.errors import InputError
from shadow.json_values import leaves

M = TypeVar("M", bound=BaseModel)
Faults = Iterator[tuple[Keys, str]]

_LEADING_ZERO = re.compile(r"""(?<![\w"'.:-])0\d+(?![\w"'.:-])""")


def parse_typed(
    text: str,
    name: str,
    model: type[M],
    faults: Callable[[M], Iterable[tuple[Keys, str]]] = lambda _: (),
    list_of: str | None = None,
) -> M:
    """Read YAML as a `model`, or raise an `InputError` that names the line of the first fault.

    `faults` finds those that span several values. With `list_of`, a file that is a bare list stands for that key.
    """
    if is_blank(text):
        raise InputError(f"{name}:1: the file is empty; its keys are {', '.join(model.model_fields)}")
    document = read_document(text, name, has_names=False)
    if list_of and isinstance(document.values, list):
        lines = {(list_of, *keys): line for keys, line in document.lines.items()}
        document = Document({list_of: document.values}, {(): document.lines[()], **lines})
    try:
        value = model.model_validate(document.values)
    except ValidationError as error:
        fault = fault_of(error, document.values, model)
        keys, cause = fault.keys, str(fault)
    else:
        if not (found := next(_lost_zeros(document, text), None) or next(iter(faults(value)), None)):
            return value
        keys, cause = found
    line = document.line_of(keys)
    raise InputError(f"{name}:{line}: {cause}{typing_slip(text, line)}")


def _lost_zeros(document: Document, text: str) -> Faults:
    """YAML reads the postcode 01067 as a number, and the agent would be asked about another place."""
    lines = text.split("\n")
    for keys, value in leaves(document.values):
        if not isinstance(value, int):
            continue
        for written in _LEADING_ZERO.findall("".join(lines[document.line_of(keys) - 1 :][:1])):
            if written.lstrip("0") == str(value):
                yield keys, f'{written} would be read as the number {value}; write "{written}" in quotes'
