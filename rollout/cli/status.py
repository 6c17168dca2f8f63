"""`greenroom status`, `greenroom incidents` and `greenroom dead-letters`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.next_steps import NextSteps
from rollout.cli.options import DEFAULT_DB, Db, Json, Limit, Version, Which, print_json, stored_rollout
from rollout.cli.terminal import printable
from shadow.times import format_time

if TYPE_CHECKING:
    from rollout.reports.model import Report


def status(which: Which = None, db: Db = DEFAULT_DB, version: Version = None, as_json: Json = False) -> None:
    """Show where each segment stands, and why."""
    from rollout.reports.building import build_report

    with stored_rollout(db, which) as rollout:
        steps = NextSteps.after(rollout, db, which, version)
        with rollout.view() as view:
            report = build_report(view, version)
    show_report(report, as_json, steps)


def show_report(report: "Report", as_json: bool, steps: NextSteps | None) -> None:
    if as_json:
        print_json(report.model_dump())
    else:
        from rollout.cli.report import print_report

        print_report(report, steps)


def incidents(which: Which = None, limit: Limit = 100, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """List the incidents that vetoes opened, the open ones first."""
    from rollout.cli.report import print_incidents
    from rollout.reports import live

    with stored_rollout(db, which) as rollout, rollout.view() as view:
        found = live.incidents(view, limit)
    if as_json:
        print_json([each.model_dump() for each in found])
    else:
        print_incidents(found)


def dead_letters(
    which: Which = None,
    db: Db = DEFAULT_DB,
    retry: Annotated[bool, typer.Option("--retry", help="First try them again, under the stored contract.")] = False,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """List the rejected records, with their places and causes."""
    from consumers.dead_letters import count_rejected, list_dead_letters
    from rollout.control.retrying import retry_dead_letters

    with stored_rollout(db, which) as rollout:
        if retry:
            tried, rejected = retry_dead_letters(rollout)
            typer.echo(f"Tried {tried:,} again, and {rejected:,} are still rejected.", err=True)
        with rollout.view() as view:
            letters, total = (
                list_dead_letters(view.tx, view.state.id, limit, 0, view.state.contract.privacy),
                count_rejected(view.tx, view.state.id),
            )
    if as_json:
        print_json([asdict(letter) | {"at": format_time(letter.at)} for letter in letters])
        return
    for letter in letters:
        print(printable(f"{format_time(letter.at)}  {letter.kind}  {letter.place}: {letter.cause}"))
    if total > len(letters) or not total:
        print(f"{total - len(letters):,} more; raise --limit to see them." if total else "No dead letters.")
