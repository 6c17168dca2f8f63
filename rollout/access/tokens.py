"""Named tokens. Only the hash of one is stored, so it can be shown only when it is made."""

import secrets
from hashlib import sha256
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints

from rollout.rollout import Rollout, rollout_names
from rollout.state.audit import GREENROOM
from rollout.state.transaction import Transaction
from shadow.errors import NotFound, Refused
from shadow.records import Review
from shadow.store.database import Database
from shadow.store.sql import Connection
from shadow.times import format_time
from shadow.wording import unknown_name

Role = Literal["viewer", "ingest", "reviewer", "dispatcher", "operator"]

#: Who holds `GREENROOM_ADMIN_TOKEN`.
ADMIN = "admin"
#: It lets a secret scanner know a token that has leaked.
PREFIX = "grt_"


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
    """A token is 256 random bits, so neither a salt nor a slow hash would add anything."""
    return sha256(token.encode()).hexdigest()


def add_token(db: Connection, holder: Holder, actor: str, now: float) -> Issued:
    if holder.name.lower() in (ADMIN, GREENROOM):
        raise Refused(f'the audit log has its own use for the name "{holder.name}"; choose another')
    for other in holders(db).values():
        if other.name != holder.name and Review("", by=other.name).reviewer == Review("", by=holder.name).reviewer:
            raise Refused(f'the reviews of "{holder.name}" would pass for those of "{other.name}"; choose another name')
    token = PREFIX + secrets.token_urlsafe(32)
    sql = "INSERT INTO tokens (hash, name, role, added_at, added_by) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    if not db.run(sql, hash_token(token), holder.name, holder.role, now, actor):
        raise Refused(f'a token is already named "{holder.name}"; revoke it, or choose another name')
    return Issued(name=holder.name, role=holder.role, token=token)


def revoke_token(db: Connection, name: str, actor: str, now: float) -> str:
    """Its row stays, to say who held the name when. The name is free again."""
    if name not in (names := [holder.name for holder in holders(db).values()]):
        raise NotFound(unknown_name("token", name, names))
    db.run("UPDATE tokens SET revoked_at = ?, revoked_by = ? WHERE name = ? AND revoked_at IS NULL", now, actor, name)
    return f"The token {name} is revoked."


def list_tokens(db: Connection) -> list[Listed]:
    sql = "SELECT name, role, added_at, added_by, revoked_at, revoked_by FROM tokens ORDER BY name, added_at"
    return [
        Listed(
            name=name,
            role=role,
            added_at=format_time(added_at),
            added_by=added_by,
            revoked_at=None if revoked_at is None else format_time(revoked_at),
            revoked_by=revoked_by,
        )
        for name, role, added_at, added_by, revoked_at, revoked_by in db.rows(sql)
    ]


def holders(db: Connection) -> dict[str, Holder]:
    """Of the tokens that are not revoked, by their hashes."""
    rows = db.rows("SELECT hash, name, role FROM tokens WHERE revoked_at IS NULL")
    return {hash: Holder(name=name, role=role) for hash, name, role in rows}


#: Of a token's hash: enough to tell apart the tokens that have had one name.
_MARK = 16


def log_tokens(database: Database) -> None:
    """Add to each chain what it lacks: the change just made, or the tokens from before its rollout began.

    It follows the change's own commit, so that a token is revoked without waiting for any rollout's lock.
    """
    with database.read() as db:
        names = rollout_names(db) if db.value("SELECT count(*) FROM tokens") else []
    for name in names:
        with Rollout(database, name).transaction() as tx:
            _catch_up(tx)


def _catch_up(tx: Transaction) -> None:
    sql = "SELECT details FROM audit WHERE rollout = ? AND event = ?"
    logged = {
        event: "".join(details for (details,) in tx.db.rows(sql, tx.state.id, event))
        for event in ("token_added", "token_revoked")
    }
    changes = tx.db.rows(
        """SELECT added_at, 'token_added', added_by, hash, name, role FROM tokens UNION ALL
           SELECT revoked_at, 'token_revoked', revoked_by, hash, name, role FROM tokens WHERE revoked_at IS NOT NULL"""
    )
    for at, event, actor, hash, name, role in sorted(changes):
        if (mark := hash[:_MARK]) not in logged[event]:
            tx.record(event, actor, name=name, role=role, hash=mark, since=format_time(at))
