"""What happened in a report's period, beside the comparisons: vetoes, incidents and spending."""

from rollout.contract.model import Budget
from rollout.drift.model import Spent
from rollout.grants.budgets import unscaled
from rollout.reports import live
from rollout.reports.model import IncidentReport
from rollout.state.transaction import View
from shadow.times import LATEST, format_duration, format_time

_IN_PERIOD = "rollout = ? AND at >= ? AND at < ?"


def vetoes(view: View, since: float, until: float) -> dict[str, int]:
    sql = f"SELECT kind, count(*) FROM vetoes WHERE {_IN_PERIOD} GROUP BY kind ORDER BY kind"
    return dict(view.db.rows(sql, view.state.id, since, min(until, LATEST)))


def unauthorised_actions(view: View, since: float, until: float) -> int:
    """Tasks on which a receipt shows an action that no redeemed grant covers."""
    sql = f"SELECT count(*) FROM unauthorised WHERE {_IN_PERIOD}"
    return int(view.db.value(sql, view.state.id, since, min(until, LATEST)))


def incidents(view: View, since: float, until: float) -> list[IncidentReport]:
    """Those that were open at some time in the period."""
    first, last = format_time(since), format_time(min(until, LATEST))
    listed = (
        each for each in live.incidents(view, 100) if each.opened_at <= last and (each.cleared_at or last) >= first
    )
    # A note may quote a customer, and an erasure would not find it in a stored report.
    return [each.model_copy(update={"note": None}) for each in listed]


def spending(view: View, since: float, until: float) -> list[Spent]:
    period = (view.state.id, since, min(until, LATEST))
    granted = f"SELECT stage, count(*), sum(amount), sum(cost) FROM grants WHERE {_IN_PERIOD} GROUP BY stage"
    refused = f"SELECT budget, count(*) FROM refusals WHERE {_IN_PERIOD} AND budget IS NOT NULL GROUP BY budget"
    sums = {stage: rest for stage, *rest in view.db.rows(granted, *period)}
    turned_away: dict[str, int] = dict(view.db.rows(refused, *period))
    budgets = {rung.name: describe_budget(rung.budgets[-1]) for rung in view.state.rungs if rung.budgets}
    spent = []
    for stage in sorted(sums | turned_away):
        grants, *millionths = sums.get(stage, (0, 0, 0))
        amount, cost = (f"{unscaled(int(each)):f}" for each in millionths)
        spent.append(
            Spent(
                stage=stage,
                grants=grants,
                amount=amount,
                cost=cost,
                turned_away=turned_away.get(stage, 0),
                budget=budgets.get(stage),
            )
        )
    return spent


def describe_budget(budget: Budget) -> str:
    limits = budget.model_dump(exclude={"per"}, exclude_none=True)
    return f"{', '.join(f'{name} {limit}' for name, limit in limits.items())} in {format_duration(budget.per)}"
