"""Which revisions came of `greenroom apply`, and not of a replica's file."""

from sqlalchemy import bindparam, select

from rollout.state.tables import REVISIONS
from shadow.store.sql import Connection, Prepared
from shadow.store.tables import ROLLOUTS

_NAMES = Prepared(
    select(ROLLOUTS.c.name)
    .where(ROLLOUTS.c.id.in_(select(REVISIONS.c.rollout).where(REVISIONS.c.applied_by.is_not(None))))
    .order_by(ROLLOUTS.c.name)
)
_DOCUMENT = Prepared(
    select(REVISIONS.c.document)
    .join_from(ROLLOUTS, REVISIONS, REVISIONS.c.rollout == ROLLOUTS.c.id)
    .where(ROLLOUTS.c.name == bindparam("name"), REVISIONS.c.number == bindparam("revision"))
    .where(REVISIONS.c.applied_by.is_not(None))
)


def applied_document(db: Connection, name: str, revision: int) -> str | None:
    """That revision's document, if it was applied."""
    document: str | None = db.value(_DOCUMENT, name=name, revision=revision)
    return document


def applied_names(db: Connection) -> list[str]:
    """The rollouts to which a contract has ever been applied. Every replica serves them."""
    return db.column(_NAMES)
