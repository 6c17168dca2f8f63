"""`greenroom drift`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import Json, Which
from rollout.cli.stores import Store, request_of, with_store
from shadow.errors import InputError
from shadow.wording import counted

if TYPE_CHECKING:
    from rich.text import Text

    from rollout.drift.model import DriftReport
    from rollout.reports.estimates import Count

_SIDE = "A version, model:NAME, prompt:NAME, knowledge:NAME, or days such as 2026-12-01..2026-12-07."


@with_store
def drift(
    baseline: Annotated[str, typer.Option(metavar="SIDE", help=_SIDE)],
    candidate: Annotated[str, typer.Option(metavar="SIDE", help="What to compare with it, written the same way.")],
    which: Which = None,
    *,
    store: Store,
    metric: Annotated[
        list[str] | None, typer.Option(help="Test this metric, and not the gated ones. Repeatable.")
    ] = None,
    topic: Annotated[str | None, typer.Option(help="Compare only the tasks of this topic, given or found.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it as one HTML file.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it as Markdown.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if anything is worse, or there is too little data.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Compare two versions, models, prompts, knowledge bases or periods."""
    from rollout.drift.formats import drift_html, drift_markdown
    from rollout.operations.drift import TwoSides, compare_sides

    sides = request_of(TwoSides, baseline=baseline, candidate=candidate, metric=metric, topic=topic)
    report = store.ask(compare_sides, sides, store.rollout(which))
    for path, render in ((html, drift_html), (markdown, drift_markdown)):
        try:
            if path:
                path.write_text(render(report), encoding="utf-8")
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}") from None
    if as_json:
        print(report.model_dump_json(indent=2))
    else:
        _print(report)
    if check and report.finding in ("worse", "too_little_data"):
        raise typer.Exit(1)


def _print(report: "DriftReport") -> None:
    from rollout.cli.tables import Cell, show, styled, table_of
    from rollout.drift.summary import p_value

    rows: list[list[Cell]] = []
    for change in (*report.changes, *report.topics_changed):
        colour = {"better": "green", "worse": "red"}.get(change.finding, "dim")
        finding = styled(change.finding.replace("_", " "), colour)
        if change.more_readings:
            finding = styled(f"needs about {change.more_readings:,} readings", "yellow")
        counts = map(_counted, (change.baseline, change.candidate))
        place = f"topic {change.topic}" if change.topic else report.place_of(change)
        rows.append([change.label, place, *counts, p_value(change.adjusted_p), finding])
    for row in report.untested:
        rows.append([row.metric, row.where, "–", _counted(row.candidate), "–", styled("not compared", "yellow")])
    show(styled(f"{report.name}: {report.title}", "bold"), "", *report.summary, "")
    if rows:
        figures = ("Before", "Now", "Corr. p")
        show(
            table_of(
                ["Metric", "Segment or topic" if report.topics_changed else "Segment", *figures, "Finding"],
                rows,
                right=figures,
            ),
            "",
        )
    if unchanged := len(report.topics) - len(report.topics_changed):
        show(f"No change is shown by {counted(unchanged, 'test')} of topics.", "")
    show(styled("Add --html FILE for the whole report, with people's commonest edits and the method.", "dim"))


def _counted(count: "Count") -> "Text":
    from rich.text import Text

    if count.unread:
        return Text(f"{count.stated}\nof {count.of:,}\n{count.unread:,} unread")
    return Text(f"{count.count:,}/{count.of:,}")
