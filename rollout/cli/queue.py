"""`greenroom queue`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.next_steps import NextSteps
from rollout.cli.options import Json, Limit, Which, print_json
from rollout.cli.stores import Store, request_of, with_store
from rollout.cli.terminal import printable

if TYPE_CHECKING:
    from rollout.readings.texts import QueueReport


@with_store
def queue(
    which: Which = None,
    *,
    store: Store,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Write a new .xlsx or .csv sheet to fill in.")
    ] = None,
    answers: Annotated[
        Path | None,
        typer.Option("--answers", metavar="FILE", help="Store the answers on a filled-in sheet, or in JSON Lines."),
    ] = None,
    limit: Limit = 50,
    version: Annotated[
        str | None, typer.Option("--version", help="The agent version. By default, all that get tasks.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the drafts that a person has to read, write them to a sheet, or take the answers back."""
    from rollout.cli.queue_text import print_queue, print_taken, print_written
    from rollout.readings.sheet import check_name, write_sheet

    if out:
        check_name(out)
    name = store.rollout(which)
    if answers:
        _take_answers(store, name, answers)
    report, steps = _wanted(store, name, version, limit), NextSteps.after(store, name, version)
    if out and report.tasks:
        write_sheet(out, report.tasks)
    if as_json:
        print_json(report)
    elif out:
        print_written(report, out, steps)
    elif answers:
        print_taken(report, steps)
    else:
        print_queue(report, steps)


def _take_answers(store: Store, name: str, path: Path) -> None:
    from rollout.cli.answers import read_filled_sheet
    from rollout.operations.readings import take_answers

    taken = store.ask(take_answers, read_filled_sheet(path), name)
    for line in (*taken.warnings, *taken.summary):
        typer.echo(printable(line), err=True)


def _wanted(store: Store, name: str, version: str | None, limit: int) -> "QueueReport":
    from rollout.operations.readings import QueuePart, list_queue

    reports = store.pages(list_queue, request_of(QueuePart, version=version), name, limit, lambda each: len(each.tasks))
    tasks = {(each.task_id, each.version): each for report in reports for each in report.tasks}
    return reports[0].model_copy(update={"tasks": list(tasks.values())})
