"""Filters that turn values into what a page says."""

import math
from collections.abc import Callable
from typing import Any

from comparators.facts import Facts
from comparators.suites.results import Figure, RunChanges
from rollout.drift import formats
from rollout.drift.events import describe_budget
from rollout.policy.gates import percent
from rollout.reports.model import MetricReport, SegmentReport
from shadow.json_values import dump_json
from shadow.wording import counted


def sentence(text: str) -> str:
    """With a capital and a full stop. A name such as `wrong_target` keeps its spelling."""
    first = text.partition(" ")[0]
    opened = text[:1].upper() + text[1:] if first.isalpha() else text
    return opened if opened.endswith((".", "?", "!")) else f"{opened}."


def interval(metric: MetricReport | Figure) -> str:
    if metric.low is None or metric.high is None:
        return "–"
    return f"{math.floor(metric.low * 100)}–{math.ceil(metric.high * 100)}%"


def without_queue(reason: str) -> str:
    """A page has a link where a terminal needs a command."""
    return reason.replace(", which `greenroom queue` hands out", "")


def why(segment: SegmentReport, is_halted: bool) -> str:
    """The verdict's reason without what the page already shows."""
    if is_halted:
        unproven = [gate.reason for gate in segment.gates if gate.verdict != "pass"]
        return sentence("; ".join(unproven) or ("every gate is proven" if segment.gates else "it is not on the ladder"))
    if segment.verdict == "pass":
        _, stays, because = segment.reason.rpartition(" It stays at ")
        return f"Every gate is proven.{stays}{because}" if stays else "Every gate is proven."
    reason = segment.reason.removeprefix(f"{segment.language} × {segment.cohort} ").partition(": ")[2]
    return sentence(without_queue(reason))


def reading_of(facts: Facts) -> str | None:
    """`unread`, or what people found. `None` if the task neither needs a reading nor has one."""
    return "unread" if facts.is_unread else facts.reading


def changed(changes: RunChanges) -> list[tuple[str, str]]:
    """How a suite's cases differ from its last run, as labelled lines."""
    named = dict(changes) | {"retired": [f"{id} ({reason})" for id, reason in changes.retired.items()]}
    return [(how, ", ".join(cases)) for how, cases in named.items() if cases]


FILTERS: dict[str, Callable[..., Any]] = {
    **formats.FILTERS,
    "sentence": sentence,
    "counted": counted,
    "interval": interval,
    "proven": lambda bound: percent(bound, "down"),
    "why": why,
    "without_queue": without_queue,
    "reading_of": reading_of,
    "changed": changed,
    "budget": describe_budget,
    "json": dump_json,
    "first_key": lambda path: path.partition(".")[0],
}
