"""What the calls of an agent or a judge have cost, and how many more its daily ceiling has room for."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple, Protocol

from sqlalchemy import bindparam, select

from shadow.store.sql import ROLLOUT, Connection, Prepared, add_up, rows_of
from shadow.store.tables import BILLS
from shadow.times import DAY

_OF_A_DAY = Prepared(
    select(*BILLS.c["calls", "cost"]).where(rows_of(BILLS, ROLLOUT, version=bindparam("account"), day=bindparam("day")))
)


class Priced(Protocol):
    @property
    def cost(self) -> float | None: ...


class Bill(NamedTuple):
    """One version's calls on one day, in UTC, or in one run of a suite."""

    calls: int = 0
    cost: float = 0

    def room(self, ceiling: Decimal) -> int:
        """How many calls may be under way at once. A call's cost is known only afterwards, so the mean stands in."""
        # The last digits of a sum of floats depend on the order of adding, and must not decide on one more call.
        spent = Decimal(f"{self.cost:.9g}")
        if spent >= ceiling:
            return 0
        return max(1, int((ceiling - spent) * self.calls / spent) if spent else self.calls)

    def plus(self, call: Priced) -> "Bill":
        return Bill(self.calls + 1, self.cost + (call.cost or 0))


def judge_account(name: str) -> str:
    """The name under which a judge's calls are billed. No version is named so, since ids are stripped."""
    return f" judge {name}"


def add_to_bill(db: Connection, rollout: int, account: str, now: float, calls: Sequence[Priced]) -> None:
    """Add calls to today's bill of an account, which is a version or a `judge_account`."""
    row = (rollout, account, int(now // DAY), len(calls), float(sum(each.cost or 0 for each in calls)))
    db.insert(BILLS, "rollout, version, day, calls, cost", [row], add_up)


def load_bill(db: Connection, rollout: int, account: str, now: float) -> Bill:
    """Today's bill of an account."""
    return next(map(Bill._make, db.rows(_OF_A_DAY, rollout=rollout, account=account, day=int(now // DAY))), Bill())
