"""`greenroom queue`."""

from pathlib import Path
from typing import Annotated

import typer

from rollout.cli.next_steps import NextSteps
from rollout.cli.options import DEFAULT_DB, Db, Json, Limit, Which, print_json, stored_rollout


def queue(
    which: Which = None,
    db: Db = DEFAULT_DB,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Write a new .xlsx or .csv sheet to fill in.")
    ] = None,
    limit: Limit = 50,
    version: Annotated[
        str | None, typer.Option("--version", help="The agent version. By default, all that get tasks.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the drafts that a person has to read, or write them to a sheet."""
    from rollout.cli.local import LocalStore
    from rollout.cli.queue_text import print_queue, print_written
    from rollout.readings.queue import wanted_readings
    from rollout.readings.sheet import check_name, write_sheet
    from rollout.readings.texts import report_queue

    if out:
        check_name(out)
    with stored_rollout(db, which) as rollout, LocalStore(db) as store:
        steps = NextSteps.after(store, rollout.name, which, version)
        with rollout.view() as view:
            report = report_queue(view, wanted_readings(view, version, limit))
    if out and report.tasks:
        write_sheet(out, report.tasks)
    if as_json:
        print_json(report)
    elif out:
        print_written(report, out, steps)
    else:
        print_queue(report, steps)
