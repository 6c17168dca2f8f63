"""What a later release must still find in a released database."""

from rollout.assurance.standings import load_run
from rollout.drift.store import list_reports, load_report
from rollout.reports.report import build_report
from rollout.rollout import Rollout, rollout_names
from tests.sql import run_sql


def findings(database, clock):
    with database.read() as db:
        names = rollout_names(db)
    return {name: _of_rollout(Rollout(database, name, clock)) for name in names}


def _of_rollout(rollout):
    with rollout.view() as view:
        report = build_report(view, None)
        runs = run_sql(view.db, "SELECT id FROM results WHERE rollout = ? ORDER BY id", view.state.id)
        found = {
            "counts": {name: count for name, count in report.counts.items() if count},
            "segments": {f"{each.language}/{each.cohort}": f"{each.stage}: {each.verdict}" for each in report.segments},
            "runs": [load_run(view, id)[2].summary for (id,) in runs],
            "drift_reports": len([load_report(view, each.id) for each in list_reports(view)]),
        }
    return found | {"audit": rollout.verify_audit()._asdict()}
