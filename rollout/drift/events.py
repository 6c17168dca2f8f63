"""What happened in a report's period, beside the comparisons: vetoes, incidents and spending."""

from sqlalchemy import ColumnElement, Table, func, select

from rollout.contract.model import Budget
from rollout.drift.model import Spent
from rollout.grants.budgets import unscaled
from rollout.reports.model import IncidentReport
from rollout.reports.report import list_incidents
from rollout.state.tables import GRANTS, REFUSALS, UNAUTHORISED, VETOES
from rollout.state.transaction import View
from shadow.store.sql import rows_of
from shadow.times import format_duration, format_time


def vetoes(view: View, since: float, until: float) -> dict[str, int]:
    """Count the vetoes by their kind."""
    query = select(VETOES.c.kind, func.count()).where(_in_period(VETOES, view, since, until))
    return dict(view.db.rows(query.group_by(VETOES.c.kind).order_by(VETOES.c.kind)))


def unauthorised_actions(view: View, since: float, until: float) -> int:
    """Count the tasks on which a receipt shows an action that no redeemed grant covers."""
    return view.db.count(UNAUTHORISED, _in_period(UNAUTHORISED, view, since, until))


def incidents(view: View, since: float, until: float) -> list[IncidentReport]:
    """List the incidents that were open at some time in the period."""
    first, last = format_time(since), format_time(until)
    listed = (
        each for each in list_incidents(view, 100) if each.opened_at <= last and (each.cleared_at or last) >= first
    )
    # A note may quote a customer, and an erasure would not find it in a stored report.
    return [each.model_copy(update={"note": None}) for each in listed]


def spending(view: View, since: float, until: float) -> list[Spent]:
    """Give what each stage granted, and how many tasks its budget turned away."""
    granted = select(GRANTS.c.stage, func.count(), func.sum(GRANTS.c.amount), func.sum(GRANTS.c.cost))
    granted = granted.where(_in_period(GRANTS, view, since, until)).group_by(GRANTS.c.stage)
    refused = select(REFUSALS.c.budget, func.count()).where(REFUSALS.c.budget.is_not(None))
    refused = refused.where(_in_period(REFUSALS, view, since, until)).group_by(REFUSALS.c.budget)
    sums = {stage: rest for stage, *rest in view.db.rows(granted)}
    turned_away: dict[str, int] = dict(view.db.rows(refused))
    budgets = {rung.name: describe_budget(rung.budgets[-1]) for rung in view.state.rungs if rung.budgets}
    spent = []
    for stage in sorted(sums | turned_away):
        grants, *millionths = sums.get(stage, (0, 0, 0))
        amount, cost = (f"{unscaled(int(each)):f}" for each in millionths)
        away, budget = turned_away.get(stage, 0), budgets.get(stage)
        spent.append(Spent(stage=stage, grants=grants, amount=amount, cost=cost, turned_away=away, budget=budget))
    return spent


def describe_budget(budget: Budget) -> str:
    """Word a budget as `actions 50, cost 5 in 1 day`."""
    limits = budget.model_dump(exclude={"per"}, exclude_none=True)
    return f"{', '.join(f'{name} {limit}' for name, limit in limits.items())} in {format_duration(budget.per)}"


def _in_period(table: Table, view: View, since: float, until: float) -> ColumnElement[bool]:
    return rows_of(table, view.state.id) & (table.c.at >= since) & (table.c.at < until)
