"""`greenroom status` and `greenroom incidents`."""

from typing import TYPE_CHECKING

from rollout.cli.next_steps import NextSteps
from rollout.cli.options import Json, Limit, Version, Which, print_json
from rollout.cli.stores import Store, request_of, with_store

if TYPE_CHECKING:
    from rollout.reports.model import Report


@with_store
def status(which: Which = None, *, store: Store, version: Version = None, as_json: Json = False) -> None:
    """Show where each segment stands, and why."""
    from rollout.operations.status import OfVersion, report

    name = store.rollout(which)
    found = store.ask(report, request_of(OfVersion, version=version), name)
    show_report(found, as_json, NextSteps.after(store, name, version))


def show_report(report: "Report", as_json: bool, steps: NextSteps | None) -> None:
    """Print a report as JSON or as tables. Only the tables need Rich, which is slow to import."""
    if as_json:
        print_json(report)
    else:
        from rollout.cli.report import print_report

        print_report(report, steps)


@with_store
def incidents(which: Which = None, limit: Limit = 100, *, store: Store, as_json: Json = False) -> None:
    """List the incidents that vetoes opened, the open ones first."""
    from rollout.cli.report import print_incidents
    from rollout.operations.operation import Paging
    from rollout.operations.status import incidents

    found = store.listing(incidents, Paging(), store.rollout(which), limit, key=lambda each: each.id)
    if as_json:
        print_json(found)
    else:
        print_incidents(found)
