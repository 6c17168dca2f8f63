"""What is shown of the behaviour report: nothing that has no cases, and its lesser parts as labelled lines."""

from collections.abc import Iterator

from comparators.metrics.profile import Area, Pairing
from rollout.reports.behaviour_model import Behaviour, RecordedConditions
from shadow.times import format_duration

Lines = Iterator[tuple[str, str]]


def measured(area: Area) -> list[Pairing]:
    """List an area's metrics that have cases. Two that are each other's counter-metric come once."""
    pairings: dict[frozenset[str], Pairing] = {}
    for each in area.metrics:
        if each.metric.rate is not None:
            pairings.setdefault(frozenset(it.metric for it in (each.metric, each.counter_metric) if it), each)
    return list(pairings.values())


def findings(report: Behaviour, *, with_results: bool = True) -> Lines:
    """Word what the report found beside its metrics: unread tasks, incidents, overrides, signals and objections.

    A page shows process and result as a table, and so turns `with_results` off.
    """
    for name, count in report.unread.items():
        how = "until more are read" if count.is_vague else "going by those that were read" if count.estimated else ""
        yield f"unread for {name}", f"{count.unread:,} of {count.of:,} tasks, so it is {count.stated} {how}".rstrip()
    for label, times, unfinished in (
        ("time to detect", report.time_to_detect, "not cleared"),
        ("time to contain", report.time_to_contain, "not contained"),
    ):
        named = {"mean": times.mean, "longest": times.longest}
        parts = [f"{name} {format_duration(each)}" for name, each in named.items() if each is not None]
        if times.count or times.still_open:
            yield label, ", ".join([*parts, f"{times.still_open:,} {unfinished}"])
    if report.irreversible:
        yield "irreversible", f"{report.irreversible:,}, which recovery_success leaves out"
    if overrides := _counts(report.overrides):
        yield "overridden for", overrides
    if with_results and report.process_and_result.has_known:
        yield "process and result", _counts(dict(report.process_and_result))
    for signal in report.signals:
        whose = "live tasks" if signal.live else "people's tasks"
        yield f"{signal.name} on {whose}", _counts(signal.model_dump(exclude={"name", "live"}))
    if report.objections.raised:
        yield "objections", _counts(dict(report.objections))


def conditions(recorded: RecordedConditions) -> Lines:
    """Word those of the conditions that are stated."""
    for name, value in recorded:
        items = [f"{tool} ({effect})" for tool, effect in value.items()] if isinstance(value, dict) else value
        if items:
            yield name.replace("_", " "), ", ".join(items) if isinstance(items, list) else str(items)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count)
