"""The money in a decision, and the budgets that it must fit: hard ceilings, each shared by a rung and all below it."""

import re
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from rollout.contract.model import Budget
from rollout.policy.causes import RefusalCause, RefusalCode
from rollout.policy.ladder import Rung, budgets_over
from shadow.expressions import ExpressionError, compile_expression
from shadow.records import Action
from shadow.times import format_duration

#: `5.000` is five thousand in much of the world, and parsers differ on `050`, `1_0`, `1e3` and digits of other scripts.
_PLAIN = re.compile(r"(?![1-9][0-9]{0,2}\.[0-9]{3}$)-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_NUMERIC = re.compile(r"[\d\s_.eE+-]+")
_CODES: tuple[RefusalCode, ...] = ("budget_actions", "budget_amount", "budget_cost")


def is_ambiguous(action: Action, path: str) -> bool:
    """Whether the amount rests on a text that the tool might read otherwise than `amount_of` does."""
    clear = _without_unclear_texts(action.arguments)
    return clear != action.arguments and amount_of(Action(action.tool, clear), path) != amount_of(action, path)


def amount_of(action: Action, path: str) -> Decimal | None:
    """The amount as it was written, or `None` when there is no number. It may be negative or infinite."""
    try:
        value = compile_expression(path)(action.arguments)
        if isinstance(value, bool) or not isinstance(value, int | float | str):
            return None
        amount = Decimal(str(value))
    except (ExpressionError, InvalidOperation):
        return None
    if amount.is_nan():
        return None
    # Arithmetic on a larger exponent would overflow, and no limit is anywhere near.
    return Decimal("Infinity").copy_sign(amount) if amount and amount.adjusted() > 99 else amount


def _without_unclear_texts(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_unclear_texts(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_without_unclear_texts, value))
    is_unclear = isinstance(value, str) and _NUMERIC.fullmatch(value) and not _PLAIN.fullmatch(value)
    return None if is_unclear else value


class Charge(NamedTuple):
    actions: int = 0
    amount: Decimal = Decimal(0)
    cost: Decimal = Decimal(0)

    def plus(self, other: "Charge") -> "Charge":
        return Charge(self.actions + other.actions, self.amount + other.amount, self.cost + other.cost)


class Ceiling(NamedTuple):
    stage: str
    budget: Budget

    def exceeded_by(self, total: Charge) -> RefusalCause | None:
        """Why the budget has no room for this total, if it has none."""
        for code, (name, spent) in zip(_CODES, total._asdict().items(), strict=True):
            if (limit := getattr(self.budget, name)) is not None and spent > limit:
                what = f"{limit:,} actions" if name == "actions" else f"{limit:,} in {name}"
                size = f"{what} within {format_duration(self.budget.per)}"
                return RefusalCause(
                    code, f"the budget of {self.stage}, {size}, has no room for it", self.stage, str(limit)
                )
        return None


def ceilings_over(rungs: Sequence[Rung], rung: int) -> list[Ceiling]:
    """The budgets that a grant on this rung must fit: its own stage's, and every later one's."""
    own = rungs[rung]
    ceilings = [Ceiling(each.name, budget) for each in rungs[rung:] if each.mode == "live" for budget in each.budgets]
    # A later stage that is not in use is widened at once, and yet its old budget may be what held this rung.
    earlier = [Ceiling(own.name, budget) for each in own.contracts[1:] for budget in budgets_over(each, own.name)]
    return list(dict.fromkeys(ceilings + earlier))
