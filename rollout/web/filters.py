"""Filters that turn values into what a page says."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from comparators.facts import Facts
from comparators.metrics.catalogue import Metric
from comparators.suites.results import Figure
from rollout.drift import formats
from rollout.drift.events import describe_budget
from rollout.reports.model import GateReport, MetricReport
from rollout.reports.task import clipped_for_reading
from shadow.json_values import dump_json, leaves
from shadow.wording import counted, language_name, percent


def sentence(text: str) -> str:
    """Give a text a capital and a full stop. A name such as `wrong_target` keeps its spelling."""
    first = text.partition(" ")[0]
    opened = text[:1].upper() + text[1:] if first.isalpha() else text
    return opened if opened.endswith((".", "?", "!")) else f"{opened}."


def interval(metric: MetricReport | Figure) -> str:
    """Show the bounds as percentages, rounded outwards."""
    if metric.low is None or metric.high is None:
        return "–"
    return f"{math.floor(metric.low * 100)}–{math.ceil(metric.high * 100)}%"


def against(figures: MetricReport, metric: Metric, gate: GateReport | None) -> int:
    """Count the tasks that are known to stand against the agent. A gate may go against its metric's direction."""
    wants_many = metric.higher_is_better
    if gate and (gate.at_least, gate.at_most) != (None, None):
        wants_many = gate.at_least is not None
    return figures.of - figures.count - figures.unknown if wants_many else figures.count


def request_fields(request: object) -> Iterator[tuple[str, str]]:
    """Lay a task's input out as texts, each labelled with the keys that lead to it."""
    for keys, value in leaves(request):
        if value not in (None, ""):
            label = " › ".join(key if isinstance(key, str) else str(key + 1) for key in keys)
            yield label, clipped_for_reading(value if isinstance(value, str) else dump_json(value))


def reading_of(facts: Facts) -> str | None:
    """Give `unread`, or what people found, or `None` if the task neither needs a reading nor has one."""
    return "unread" if facts.is_unread else facts.reading


FILTERS: dict[str, Callable[..., Any]] = {
    **formats.FILTERS,
    "sentence": sentence,
    "counted": counted,
    "interval": interval,
    "against": against,
    "proven": lambda bound: percent(bound, "down"),
    "request_fields": request_fields,
    "by_name": partial(sorted, key=language_name),
    "reading_of": reading_of,
    "budget": describe_budget,
    "json": dump_json,
    "first_key": lambda path: path.partition(".")[0],
}
