"""The advised slices as a report shows them, and as the lines that limit a stage to them."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from comparators.evidence.evidence import Grade
from rollout.advice.automation import Chosen
from rollout.advice.bars import GateBar
from rollout.advice.model import ProvenSlice
from rollout.policy.ladder import Scope, Segment


def limits_of(segment: Segment | Scope | None, seen: Collection[Segment]) -> dict[str, Any]:
    """A segment's language and cohort. One that all of the traffic has is no limit."""
    return {
        key: getattr(segment, key) if segment and len({getattr(each, key) for each in seen}) > 1 else None
        for key in Segment._fields
    }


def proven_slice(chosen: Chosen, lead: GateBar, seen: Collection[Segment]) -> ProvenSlice:
    slice, threshold = chosen.slice, chosen.threshold or None
    limits, tally = limits_of(slice.segment, seen), lead.tally(slice.tasks, chosen.threshold)
    words = list(slice.words) or None
    keys = limits | ({"words": words} if words else {"topic": slice.topic})
    return ProvenSlice(
        **limits,
        topic=slice.topic,
        min_confidence=threshold,
        share=len(chosen.taken) / len(lead.columns),
        count=tally[Grade.GOOD],
        of=tally.sum(),
        words=words,
        line=_flow(keys | {"min_confidence": threshold}) if any(keys.values()) else None,
    )


def contract_lines(slices: Sequence[ProvenSlice], seen: Collection[Segment]) -> str | None:
    """What to add to a stage. There is nothing to add if the slices are all of the traffic, or none."""
    whole = [each for each in slices if not (each.topic or each.min_confidence)]
    if not slices or len(whole) == len(seen):
        return None
    if len(slices) == 1 and not slices[0].line:
        return f"min_confidence: {_value(slices[0].min_confidence)}"
    lines = [
        each.line or _flow({"cohort": next(iter(seen)).cohort, "min_confidence": each.min_confidence})
        for each in slices
    ]
    return "\n".join(["only:", *(f"  - {line}" for line in lines)])


def _flow(keys: dict[str, Any]) -> str:
    return "{" + ", ".join(f"{key}: {_value(value)}" for key, value in keys.items() if value) + "}"


def _value(value: object) -> str:
    """JSON is YAML too, and keeps any name a text. What a terminal would not show is written as its code."""
    written = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in written)
