"""Marks from comparing the agent's work with people's, and from what the work cost."""

from collections.abc import Callable

from comparators.facts import Class, Facts, Reading
from comparators.metrics.model import Mark, Marker, said

_QUALITY: set[Class] = {"unchanged", "edited", "discarded", "pending", "no_outcome", "agent_errors"}
_UNKNOWN: dict[Class, Mark] = {"pending": "pending", "no_outcome": "missing"}
_READ: dict[Reading | None, Mark] = {
    "same": "yes",
    "different": "no",
    "unknown": "unsettled",
    "lost": "lost",
    None: "unread",
}


def of_class(kind: Class) -> Marker:
    return lambda facts: _quality(facts, facts.kind == kind)


def agreed(facts: Facts) -> Mark:
    if facts.reading or facts.needs_reading:
        return _READ[facts.reading]
    if facts.edit == "form" or facts.kind == "unchanged":
        return "yes"
    return _quality(facts, None if facts.kind == "edited" and facts.edit != "material" else False)


def writes_agreed(facts: Facts) -> Mark:
    if facts.kind not in _QUALITY:
        return None
    if facts.writes is None:
        return "awaited" if facts.kind == "pending" else None
    return _quality(facts, None if facts.writes == "unknown" else facts.writes == "same")


def material_edit(facts: Facts) -> Mark:
    return _quality(facts, _edited(facts, "material"))


def _quality(facts: Facts, answer: bool | None) -> Mark:
    return (_UNKNOWN.get(facts.kind) or said(answer)) if facts.kind in _QUALITY else None


def _edited(facts: Facts, how: str) -> bool | None:
    if facts.kind != "edited":
        return False
    return None if facts.edit is None else facts.edit == how


def _decided(test: Callable[[Facts], bool | None], among: set[Class]) -> Marker:
    """A metric that needs the decision and no outcome."""

    def mark(facts: Facts) -> Mark:
        if facts.kind not in among:
            return None
        return "pending" if facts.kind == "pending" and facts.did is None else said(test(facts))

    return mark


agent_errors = _decided(lambda facts: facts.kind == "agent_errors", _QUALITY)
coverage = _decided(lambda facts: facts.kind != "handed_off", _QUALITY | {"handed_off"})


def within(key: str) -> Marker:
    def mark(facts: Facts) -> Mark:
        if facts.kind == "agent_errors" or facts.did == "error":
            return "no"
        if facts.did is None:
            return "pending" if facts.kind == "pending" else None
        return said(facts.finding(key))

    return mark
