"""`greenroom status` and `greenroom incidents`."""

from typing import TYPE_CHECKING

from rollout.cli.next_steps import NextSteps
from rollout.cli.options import DEFAULT_DB, Db, Json, Limit, Version, Which, print_json, stored_rollout, stored_view

if TYPE_CHECKING:
    from rollout.reports.model import Report


def status(which: Which = None, db: Db = DEFAULT_DB, version: Version = None, as_json: Json = False) -> None:
    """Show where each segment stands, and why."""
    from rollout.reports.report import build_report

    with stored_rollout(db, which) as rollout:
        steps = NextSteps.after(rollout, db, which, version)
        with rollout.view() as view:
            report = build_report(view, version)
    show_report(report, as_json, steps)


def show_report(report: "Report", as_json: bool, steps: NextSteps | None) -> None:
    """Print a report as JSON or as tables. Only the tables need Rich, which is slow to import."""
    if as_json:
        print_json(report)
    else:
        from rollout.cli.report import print_report

        print_report(report, steps)


def incidents(which: Which = None, limit: Limit = 100, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """List the incidents that vetoes opened, the open ones first."""
    from rollout.cli.report import print_incidents
    from rollout.reports.report import list_incidents

    with stored_view(db, which) as view:
        found = list_incidents(view, limit)
    if as_json:
        print_json(found)
    else:
        print_incidents(found)
