"""What the calls of an agent or a judge have cost, and how many more its daily ceiling has room for."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple, Protocol

from shadow.store.bulk import insert
from shadow.store.sql import Connection
from shadow.times import DAY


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
    """Stands in for a version. No version is named so, since ids are stripped."""
    return f" judge {name}"


def add_to_bill(db: Connection, rollout: int, version: str, now: float, calls: Sequence[Priced]) -> None:
    row = (rollout, version, int(now // DAY), len(calls), float(sum(each.cost or 0 for each in calls)))
    more = (
        "(rollout, version, day) DO UPDATE SET calls = bills.calls + excluded.calls, cost = bills.cost + excluded.cost"
    )
    insert(db, "bills", "rollout, version, day, calls, cost", [row], more)


def load_bill(db: Connection, rollout: int, version: str, now: float) -> Bill:
    sql = "SELECT calls, cost FROM bills WHERE rollout = ? AND version = ? AND day = ?"
    return next(map(Bill._make, db.rows(sql, rollout, version, int(now // DAY))), Bill())
