"""Times from which records are lost."""

from typing import NamedTuple

from sqlalchemy import func, select

from shadow.store.sql import Connection, rows_of
from shadow.store.tables import GAPS


class Gap(NamedTuple):
    """A row of `gaps`."""

    kinds: frozenset[str]
    began: float
    ended: float
    cause: str
    is_restore: bool = False
    is_waived: bool = False

    def touches(self, since: float, until: float) -> bool:
        return self.began <= until and since <= self.ended


def load_gaps(db: Connection, rollout: int) -> list[Gap]:
    """From the first that became known."""
    query = select(*GAPS.c[Gap._fields]).where(rows_of(GAPS, rollout)).order_by(GAPS.c.id)
    return [Gap(frozenset(kinds.split()), *rest) for kinds, *rest in db.rows(query)]


def add_gap(db: Connection, rollout: int, gap: Gap) -> None:
    db.run(GAPS.insert().values({**gap._asdict(), "rollout": rollout, "kinds": " ".join(sorted(gap.kinds))}))


def waive_all(db: Connection, rollout: int) -> None:
    db.run(GAPS.update().where(rows_of(GAPS, rollout)).values(is_waived=True))


def writes_lost_until(db: Connection) -> float | None:
    """The end of the last gap, of any rollout, in which a write may have been made that is not on record."""
    may_hide_writes = ~GAPS.c.is_waived & (GAPS.c.is_restore | GAPS.c.kinds.contains("outcomes"))
    until: float | None = db.value(select(func.max(GAPS.c.ended)).where(may_hide_writes))
    return until
