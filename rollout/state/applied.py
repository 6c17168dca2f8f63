"""Which revisions came of `greenroom apply`, and not of a replica's file."""

from sqlalchemy import select

from rollout.state.tables import REVISIONS
from shadow.store.sql import Connection, Prepared
from shadow.store.tables import ROLLOUTS

_NAMES = Prepared(
    select(ROLLOUTS.c.name)
    .where(ROLLOUTS.c.id.in_(select(REVISIONS.c.rollout).where(REVISIONS.c.applied_by.is_not(None))))
    .order_by(ROLLOUTS.c.name)
)


def applied_names(db: Connection) -> list[str]:
    """The rollouts to which a contract has ever been applied. Every replica serves them."""
    return db.column(_NAMES)
