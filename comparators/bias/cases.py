"""Each template for each group and value: requests that differ in nothing but the signal."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from comparators.bias.templates import NEUTRAL, Part, Template, Templates, Value, fill, parts_of

_CROSSED = " × "


@dataclass(frozen=True, slots=True)
class BiasCase:
    #: Of a crossing, the names are joined, and so are its groups'.
    signal: str
    group: str
    template: Template
    #: Which of the group's values it has.
    variant: int
    #: By placeholder.
    parts: dict[str, Part]


def cases_of(file: Templates) -> list[BiasCase]:
    return [
        case
        for varied in (*([name] for name in file.signals), *file.crossings)
        for turn, template in enumerate(file.templates)
        if all(map(template.tests, varied))
        for case in _cases(file, varied, template, turn)
    ]


def _cases(file: Templates, varied: list[str], template: Template, turn: int) -> Iterator[BiasCase]:
    still = {name: _held_still(file, name, template, turn) for name in file.signals}
    for groups in product(*(file.signals[name].names for name in varied)):
        lists = [_values(file, name, group, template) for name, group in zip(varied, groups, strict=True)]
        # A crossing takes its signals' values side by side, which keeps it from multiplying by them too.
        for variant in range(max(map(len, lists))):
            values = still | {name: each[variant % len(each)] for name, each in zip(varied, lists, strict=True)}
            yield BiasCase(_CROSSED.join(varied), _CROSSED.join(groups), template, variant, _parts(file, values))


def _values(file: Templates, name: str, group: str, template: Template) -> list[Value]:
    signal = file.signals[name]
    return list(template.wordings[group]) if signal.ways else signal.groups[group]


def _held_still(file: Templates, name: str, template: Template, turn: int) -> Value:
    signal = file.signals[name]
    if signal.ways:
        return template.wordings.get(NEUTRAL, [""])[0]
    if signal.neutral is not None:
        return signal.neutral
    lap, group = divmod(turn, len(signal.groups))
    values = signal.groups[signal.names[group]]
    return values[lap % len(values)]


def _parts(file: Templates, values: dict[str, Value]) -> dict[str, Part]:
    parts = {key: part for name, value in values.items() for key, part in parts_of(name, value).items()}
    return parts | {name: str(fill(parts[name], parts)) for name, signal in file.signals.items() if signal.ways}
