"""Charging budgets. What has been spent is summed from the grants themselves, so no counter can drift from them."""

from decimal import ROUND_CEILING, Decimal

from sqlalchemy import func, literal, select

from rollout.policy.budgets import Ceiling, Charge
from rollout.state.tables import GRANTS
from rollout.state.transaction import View
from shadow.store.sql import among, rows_of

_SCALE = 10**6


def scaled(money: Decimal) -> int:
    """As a grant stores it: in millionths, rounded up."""
    return int((money * _SCALE).to_integral_value(ROUND_CEILING))


def unscaled(millionths: int) -> Decimal:
    return Decimal(millionths) / _SCALE


class Spending:
    """A batch's view of the budgets. Under the lock nobody else grants, so each window is summed only once."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._spent: dict[Ceiling, Charge] = {}

    def spent(self, ceiling: Ceiling) -> Charge:
        """What the grants within a budget's window add up to."""
        if ceiling not in self._spent:
            self._spent[ceiling] = self._sum(ceiling)
        return self._spent[ceiling]

    def charge(self, stage: str, charge: Charge) -> None:
        """Charge a new grant to the budget of its stage, and to that of each later one."""
        rung, rounded = self._view.state.rung, _charge(1, scaled(charge.amount), scaled(charge.cost))
        for ceiling, spent in self._spent.items():
            if rung(ceiling.stage) >= rung(stage):
                self._spent[ceiling] = spent.plus(rounded)

    def _sum(self, ceiling: Ceiling) -> Charge:
        view, budget = self._view, ceiling.budget
        # Naming the stages that do not count keeps what a renamed stage has spent in the sum.
        above = [stage.name for stage in view.state.contract.stages[view.state.rung(ceiling.stage) + 1 :]]
        sums = (
            literal(0) if getattr(budget, name) is None else func.sum(GRANTS.c[name]) for name in ("amount", "cost")
        )
        query = select(func.count(), *sums).where(rows_of(GRANTS, view.state.id), GRANTS.c.at > view.now - budget.per)
        [row] = view.db.rows(query.where(~among(GRANTS.c.stage, above)) if above else query)
        return _charge(*(int(each or 0) for each in row))


def _charge(actions: int, amount: int, cost: int) -> Charge:
    return Charge(actions, unscaled(amount), unscaled(cost))
