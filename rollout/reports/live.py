"""The parts of the report about live work: limits in force, budget use, grants and incidents."""

from collections import Counter

from sqlmodel import col, select

from rollout.grants.budgets import Spending
from rollout.grants.held import list_handed_back, list_held
from rollout.ladder.assessment import Assessment
from rollout.ladder.revisions import waiting_loosening
from rollout.policy.budgets import Ceiling
from rollout.policy.ladder import Rung
from rollout.reports.model import BudgetReport, GrantsReport, IncidentReport, StageReport
from rollout.state.tables import IncidentRow
from rollout.state.transaction import View
from shadow.redaction import Redactor
from shadow.times import format_time


def stages(view: View, assessment: Assessment) -> list[StageReport]:
    standing_on = Counter(attempt.stage for attempt in view.state.attempts_of(assessment.version))
    loosens = {each.stage: each.keys} if (each := waiting_loosening(view.state)) else {}
    return [
        StageReport(
            # Until a widening applies, the oldest revision that still binds the stage is the one to show.
            **rung.stages[-1].model_dump(include={"name", "mode", "languages", "cohorts"}),
            percent=min(stage.percent for stage in rung.stages),
            open=index <= view.state.rung(assessment.version.open_to),
            wants_approval=rung.name == assessment.step.wants_approval,
            wants_to_widen=len(rung.contracts) > 1 or rung.name in loosens,
            loosens=loosens.get(rung.name, []),
            segments=standing_on[rung.name],
            budget=_budget(view, rung),
        )
        for index, rung in enumerate(view.state.rungs)
    ]


def _budget(view: View, rung: Rung) -> BudgetReport | None:
    if not rung.budgets:
        return None
    budget = rung.budgets[-1]
    spent = Spending(view).spent(Ceiling(rung.name, budget))
    return BudgetReport(
        **budget.model_dump(mode="json", exclude={"per"}),
        per_seconds=budget.per,
        actions_spent=spent.actions,
        amount_spent=None if budget.amount is None else f"{spent.amount:f}",
        cost_spent=None if budget.cost is None else f"{spent.cost:f}",
    )


def grants(view: View) -> GrantsReport:
    count, rollout = "SELECT count(*) FROM grants WHERE rollout = ? AND", view.state.id
    return GrantsReport(
        open=view.db.value(f"{count} state = 'open' AND expires_at > ?", rollout, view.now),
        unknown=view.db.value(f"{count} state = 'redeemed' AND went IS NULL", rollout),
        held=len(list_held(view)),
        handed_back=len(list_handed_back(view)),
    )


def incidents(view: View, limit: int = 20, offset: int = 0) -> list[IncidentReport]:
    """The open ones first, and then the newest."""
    order = (col(IncidentRow.cleared_at).is_not(None), col(IncidentRow.id).desc())
    rows = select(IncidentRow).where(IncidentRow.rollout == view.state.id).order_by(*order).limit(limit).offset(offset)
    reason = "SELECT reason FROM vetoes WHERE rollout = ? AND task_id = ? AND kind = ? AND version = ?"
    note = "SELECT note FROM reviews WHERE rollout = ? AND task_id = ? AND veto = ? AND note IS NOT NULL ORDER BY at"
    hide = Redactor(view.state.contract.privacy).value
    return [
        IncidentReport(
            **row.model_dump(include={"id", "version", "kind", "task_id", "cleared_by"}),
            cleared_because=hide(row.cleared_because),
            reason=hide(view.db.value(reason, row.rollout, row.task_id, row.kind, row.version)),
            note=hide(view.db.value(note, row.rollout, row.task_id, row.kind)),
            vetoes=view.db.value("SELECT count(*) FROM vetoes WHERE incident = ?", row.id),
            opened_at=format_time(row.opened_at),
            cleared_at=None if row.cleared_at is None else format_time(row.cleared_at),
            seconds_to_detect=round(row.opened_at - row.happened_at, 3),
            seconds_to_contain=None if row.contained_at is None else round(row.contained_at - row.opened_at, 3),
        )
        for row in view.db.session.exec(rows).all()
    ]
