"""Named tokens. Only the hash of one is stored, so it can be shown only when it is made."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints
from sqlalchemy import select

from rollout.rollout import Rollout
from rollout.state.actors import GREENROOM
from rollout.state.tables import AUDIT, TOKENS
from rollout.state.transaction import Transaction, rollout_names
from shadow.errors import NotFound, Refused
from shadow.records import Review
from shadow.store.database import Database
from shadow.store.sql import Connection, Prepared, rows_of
from shadow.times import format_time
from shadow.wording import unknown_name

Role = Literal["viewer", "ingest", "reviewer", "dispatcher", "operator"]

#: Who holds `GREENROOM_ADMIN_TOKEN`.
ADMIN = "admin"
#: It lets a secret scanner know a token that has leaked.
PREFIX = "grt_"

#: Characters of a token's hash in the audit log: enough to tell apart the tokens that have had one name.
_MARK = 16
_IS_VALID = TOKENS.c.revoked_at.is_(None)
_HOLDERS = Prepared(select(*TOKENS.c["hash", "name", "role"]).where(_IS_VALID))


class Holder(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Annotated[str, StringConstraints(max_length=100, pattern=r"^\w[\w.@+-]*$")]
    role: Role


class Issued(Holder):
    token: str


class Listed(Holder):
    added_at: str
    added_by: str
    revoked_at: str | None
    revoked_by: str | None


def hash_token(token: str) -> str:
    """What is stored of a token. That is 256 random bits, so neither a salt nor a slow hash would add anything."""
    return sha256(token.encode()).hexdigest()


@contextmanager
def changing_tokens(database: Database) -> Iterator[Connection]:
    """A transaction for `add_token` or `revoke_token`.

    The audit logs follow after its commit, so that a token is revoked without waiting for any rollout's lock.
    """
    with database.write() as db:
        yield db
    log_tokens(database)


def add_token(db: Connection, holder: Holder, actor: str, now: float) -> Issued:
    """Make a token. Raises `Refused` for a name that is taken, or could be mistaken for another."""
    if holder.name.lower() in (ADMIN, GREENROOM):
        raise Refused(f'the audit log has its own use for the name "{holder.name}"; choose another')
    for other in holders(db).values():
        if other.name != holder.name and Review("", by=other.name).reviewer == Review("", by=holder.name).reviewer:
            raise Refused(f'the reviews of "{holder.name}" would pass for those of "{other.name}"; choose another name')
    token = PREFIX + secrets.token_urlsafe(32)
    row = (hash_token(token), holder.name, holder.role, now, actor)
    if not db.insert(TOKENS, "hash, name, role, added_at, added_by", [row]):
        raise Refused(f'a token is already named "{holder.name}"; revoke it, or choose another name')
    return Issued(name=holder.name, role=holder.role, token=token)


def revoke_token(db: Connection, name: str, actor: str, now: float) -> str:
    """End a token and free its name. Its row stays, to say who held the name when."""
    if name not in (names := [holder.name for holder in holders(db).values()]):
        raise NotFound(unknown_name("token", name, names))
    db.run(TOKENS.update().where(TOKENS.c.name == name, _IS_VALID).values(revoked_at=now, revoked_by=actor))
    return f"The token {name} is revoked."


def list_tokens(db: Connection) -> list[Listed]:
    """Every token there has been, by name and then by age."""
    rows = db.rows(select(*TOKENS.c[tuple(Listed.model_fields)]).order_by(TOKENS.c.name, TOKENS.c.added_at))
    return [
        Listed(
            name=name,
            role=role,
            added_at=format_time(added_at),
            added_by=added_by,
            revoked_at=None if revoked_at is None else format_time(revoked_at),
            revoked_by=revoked_by,
        )
        for name, role, added_at, added_by, revoked_at, revoked_by in rows
    ]


def holders(db: Connection) -> dict[str, Holder]:
    """The holders of the tokens that are not revoked, by the tokens' hashes."""
    return {hash: Holder(name=name, role=role) for hash, name, role in db.rows(_HOLDERS)}


def log_tokens(database: Database) -> None:
    """Add to each audit log what it lacks: the change just made, or the tokens from before its rollout began."""
    with database.read() as db:
        names = rollout_names(db) if db.value(select(TOKENS.c.hash).limit(1)) else []
    for name in names:
        with Rollout(database, name).transaction() as tx:
            _catch_up(tx)


def _catch_up(tx: Transaction) -> None:
    changes = []
    for event, when in ("token_added", ("added_at", "added_by")), ("token_revoked", ("revoked_at", "revoked_by")):
        logged = "".join(tx.db.column(select(AUDIT.c.details).where(rows_of(AUDIT, tx.state.id, event=event))))
        for at, actor, hash, name, role in tx.db.rows(select(*TOKENS.c[*when, "hash", "name", "role"])):
            if at is not None and hash[:_MARK] not in logged:
                changes.append((at, event, actor, hash[:_MARK], name, role))
    for at, event, actor, mark, name, role in sorted(changes):
        tx.record(event, actor, name=name, role=role, hash=mark, since=format_time(at))
