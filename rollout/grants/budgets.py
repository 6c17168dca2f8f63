"""What has been spent. It is summed from the grants themselves, so no counter can drift from them."""

from decimal import ROUND_CEILING, Decimal

from rollout.policy.budgets import Ceiling, Charge
from rollout.state.transaction import View

_SCALE = 10**6


def scaled(money: Decimal) -> int:
    return int((money * _SCALE).to_integral_value(ROUND_CEILING))


def unscaled(millionths: int) -> Decimal:
    return Decimal(millionths) / _SCALE


class Spending:
    """Under the rollout's lock nobody else grants, so each window is summed once and then added to."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._spent: dict[Ceiling, Charge] = {}

    def spent(self, ceiling: Ceiling) -> Charge:
        if ceiling not in self._spent:
            self._spent[ceiling] = self._sum(ceiling)
        return self._spent[ceiling]

    def add(self, stage: str, charge: Charge) -> None:
        rung, rounded = self._view.state.rung, _charge(1, scaled(charge.amount), scaled(charge.cost))
        for ceiling, spent in self._spent.items():
            if rung(ceiling.stage) >= rung(stage):
                self._spent[ceiling] = spent.plus(rounded)

    def _sum(self, ceiling: Ceiling) -> Charge:
        view, budget = self._view, ceiling.budget
        # Naming the stages that do not count keeps what a renamed stage has spent in the sum.
        above = [stage.name for stage in view.state.contract.stages[view.state.rung(ceiling.stage) + 1 :]]
        amount, cost = ("0" if getattr(budget, name) is None else f"sum({name})" for name in ("amount", "cost"))
        sql = f"SELECT count(*), {amount}, {cost} FROM grants WHERE rollout = ? AND at > ?"
        if above:
            [row] = view.db.rows(f"{sql} AND NOT (stage IN ?)", view.state.id, view.now - budget.per, above)
        else:
            [row] = view.db.rows(sql, view.state.id, view.now - budget.per)
        return _charge(*(int(each or 0) for each in row))


def _charge(actions: int, amount: int, cost: int) -> Charge:
    return Charge(actions, unscaled(amount), unscaled(cost))
