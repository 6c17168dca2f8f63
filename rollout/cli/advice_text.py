"""Advice in a terminal."""

from collections.abc import Iterator

import numpy as np

from rollout.advice.model import Advice
from rollout.advice.plot import PlotBox
from rollout.cli.tables import labelled, show, styled, table_of
from rollout.cli.terminal import printable, say

_ROWS, _COLUMNS = 11, 61


def print_advice(advice: Advice) -> None:
    show(styled(f"{advice.name}  version {advice.version}, {advice.period}".removesuffix(", "), "bold"))
    say(advice.summary)
    for note in advice.notes:
        say(f"- {note}", indent=2)
    if advice.automate:
        _print_slices(advice)
    if advice.worth:
        show("", styled("What that would have saved", "bold"), labelled(advice.worth.figures.items()))
        say(" ".join(advice.worth.basis))
    if advice.fix_first:
        _print_spots(advice)
    if advice.curves:
        show("", styled("Agreement against coverage", "bold"))
        print(*_plot(advice), sep="\n")
        say(advice.about_curves)
    if advice.tasks:
        print()
        say(advice.method)


def _print_slices(advice: Advice) -> None:
    headings = ["Slice", "Confidence", "Of the traffic", f"Good by {advice.metric}"]
    rows = [
        (
            each.where,
            f"≥ {each.min_confidence}" if each.min_confidence else "any",
            f"{each.share:.1%}",
            f"{each.count:,} of {each.of:,}",
        )
        for each in advice.automate
    ]
    show("", styled("What to automate", "bold"), table_of(headings, rows, right=headings[1:]), "")
    say(advice.where_to_put)
    # Never wrapped, since they are to be pasted.
    for line in (advice.contract_lines or "").splitlines():
        print(f"    {printable(line)}")


def _print_spots(advice: Advice) -> None:
    show("", styled("What to fix first", "bold"))
    for rank, spot in enumerate(advice.fix_first, 1):
        say(f"{rank}. {spot.where}: {spot.finding}")
        for change in spot.changes:
            examples = ", ".join(each.task_id for each in change.examples)
            say(f"- {change.description}: {change.tasks:,} of {spot.changes_read:,}, such as {examples}", indent=3)
        for example in spot.examples[:2]:
            say(f"> {example.request} ({example.task_id})", indent=3)


def _plot(advice: Advice) -> Iterator[str]:
    box = PlotBox.of(advice)

    def row(agreement: float) -> int:
        return round(box.y(agreement) / 100 * (_ROWS - 1))

    cells = [["─" if at == row(advice.bar) else " "] * _COLUMNS for at in range(_ROWS)]
    for number, curve in reversed(list(enumerate(advice.curves, 1))):
        xs, ys = zip(*((each.coverage * (_COLUMNS - 1), each.agreement) for each in curve.points), strict=True)
        for column in range(round(xs[0]), round(xs[-1]) + 1):
            cells[row(float(np.interp(column, xs, ys)))][column] = str(number)
    advised = [point for curve in advice.curves for point in curve.points if point.is_advised]
    for point in advised:
        cells[row(point.agreement)][round(point.coverage * (_COLUMNS - 1))] = "●"
    labels = {0: 1, _ROWS - 1: box.floor, row(advice.bar): advice.bar}
    for at, line in enumerate(cells):
        yield f"{format(labels[at], '.0%') if at in labels else '':>5} │{''.join(line)}".rstrip()
    yield f"      └{'─' * _COLUMNS}"
    yield f"       0%{'of the tasks taken on':^{_COLUMNS - 6}}100%"
    yield from (f"    {number}  {printable(curve.name)}" for number, curve in enumerate(advice.curves, 1))
    yield from ["    ●  advised"] if advised else []
