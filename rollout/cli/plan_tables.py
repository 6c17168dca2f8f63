"""A plan in a terminal."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rollout.cli.terminal import printable
from rollout.planning.model import Plan, SegmentPlan, Stay

_Rows = Iterator[tuple[str, ...]]

_NAMES_SHOWN = 6
_NUMBERS = ("From day", "Tasks", "Days", "If slow")
_READINGS = ("To pass", "Sample a day")
_LEGEND = "Half of all runs pass a stage within its Tasks and Days, and nine in ten within the days under If slow."
_READINGS_LEGEND = (
    "To pass is read once, to prove the stage. The sample is read for as long as the segment stays there."
)


def print_plan(plan: Plan) -> None:
    console = Console(highlight=False)
    console.print(Text(f"A plan for {plan.name}\n", "bold"))
    console.print(_table(plan.segments, (*_NUMBERS, "Set by"), _stays), Text(f"\n{_LEGEND}", "dim"), sep="")
    if any(stay.readings or stay.sample_per_day for segment in plan.segments for stay in segment.stages):
        console.print(Text("\nReadings", "bold"))
        console.print(_table(plan.segments, _READINGS, _readings), Text(f"\n{_READINGS_LEGEND}", "dim"), sep="")
    if never := list(_never(plan)):
        console.print(Text("\nNever reached", "bold red"), _bullets(never))
    console.print(Text("\nIt assumes", "bold"), _bullets(plan.assumptions))


def _table(segments: Sequence[SegmentPlan], headings: Sequence[str], rows_of: Callable[[SegmentPlan], _Rows]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in ("Segment", "Stage", *headings):
        is_number = heading in _NUMBERS + _READINGS
        table.add_column(heading, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    alike = defaultdict(list)
    for segment in segments:
        alike[segment.per_day, segment.pool, tuple(rows_of(segment))].append(segment)
    for (per_day, pool, rows), members in alike.items():
        volume = f"{_figure(per_day)} a day{' each' if members[1:] else ''}"
        labels = [*_names(members), volume, *([f"pool {pool}"] if pool else [])]
        for line in range(max(len(rows), len(labels))):
            label = Text(printable(labels[line])) if line < len(labels) else Text()
            table.add_row(label, *(Text(printable(cell)) for cell in (rows[line] if line < len(rows) else ())))
        table.add_section()
    return table


def _readings(segment: SegmentPlan) -> _Rows:
    for stay in segment.stages:
        yield stay.stage, "" if stay.readings is None else f"{stay.readings:,}", _figure(stay.sample_per_day)


def _stays(segment: SegmentPlan) -> _Rows:
    for stay in segment.stages:
        yield stay.stage, _figure(stay.from_day), *_cost(stay, is_stuck=bool(segment.never))
    for stage in segment.never:
        yield stage, "never"


def _cost(stay: Stay, *, is_stuck: bool) -> tuple[str, ...]:
    if stay.days is None or stay.slow_days is None:
        return ("", "never") if is_stuck else ()
    return f"{stay.tasks:,}", _figure(stay.days), _figure(stay.slow_days), stay.set_by or ""


def _never(plan: Plan) -> Iterator[str]:
    alike = defaultdict(list)
    for segment in plan.segments:
        if segment.never:
            alike[segment.never[0], segment.reason].append(segment)
    for (stage, reason), members in alike.items():
        yield f"{stage}, by {', '.join(_names(members))}: {reason}."
    closed = defaultdict(list)
    for each in plan.stages:
        if each.reason:
            closed[each.reason].append(each.name)
    for reason, names in closed.items():
        yield f"{', '.join(names)}, by any segment: {reason}."


def _names(segments: Sequence[SegmentPlan]) -> list[str]:
    names = [f"{each.language} × {each.cohort}" for each in segments]
    return (
        names
        if len(names) <= _NAMES_SHOWN
        else [*names[: _NAMES_SHOWN - 1], f"{len(names[_NAMES_SHOWN - 1 :]):,} more"]
    )


def _figure(number: float) -> str:
    if 0 < number < 0.05:
        return "<0.1"
    return f"{number:,.0f}" if number >= 100 else f"{number:.1f}".removesuffix(".0")


def _bullets(sentences: Iterable[str]) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for sentence in sentences:
        grid.add_row("•", Text(printable(sentence)))
    return grid
