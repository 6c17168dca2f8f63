"""Named tokens. Only the hash of one is stored, so it can be shown only when it is made."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, StringConstraints
from sqlalchemy import select

from rollout.access.remits import Remit, Role
from rollout.ladder.revisions import mistaken_for
from rollout.rollout import Rollout
from rollout.state.actors import GREENROOM
from rollout.state.tables import AUDIT, TOKENS
from rollout.state.transaction import Transaction, rollout_names
from shadow.errors import InputError, NotFound, Refused
from shadow.records import Review
from shadow.section import Duration, Name
from shadow.store.database import Database
from shadow.store.sql import Connection, Prepared, rows_of
from shadow.times import LATEST, format_time, parse_time
from shadow.wording import unknown_name

#: Who holds `GREENROOM_ADMIN_TOKEN`.
ADMIN = "admin"
#: It lets a secret scanner know a token that has leaked.
PREFIX = "grt_"

#: Characters of a token's hash in the audit log: enough to tell apart the tokens that have had one name.
_MARK = 16
_IS_VALID = TOKENS.c.revoked_at.is_(None)
_HOLDERS = Prepared(select(*TOKENS.c["hash", "name", "role", "rollouts", "expires_at"]).where(_IS_VALID))


class Holder(BaseModel):
    """Whom a token is asked for."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Annotated[str, StringConstraints(max_length=100, pattern=r"^\w[\w.@+-]*$")]
    role: Role
    #: Left out, every rollout. One that is named need not exist yet.
    rollouts: Annotated[list[Name], Field(min_length=1, max_length=1000)] | None = None
    #: With neither of these, it lasts until it is revoked.
    expires_in: Duration | None = None
    expires_at: Annotated[float, PlainValidator(parse_time, str | float)] | None = None


class NamedToken(BaseModel):
    name: str
    role: Role
    rollouts: list[str] | None
    expires_at: str | None


class Issued(NamedToken):
    token: str


class Listed(NamedToken):
    added_at: str
    added_by: str
    revoked_at: str | None
    revoked_by: str | None


class Holding(NamedTuple):
    """What a token that is not revoked stands for."""

    name: str
    remit: Remit
    expires_at: float | None

    def has_expired(self, now: float) -> bool:
        return self.expires_at is not None and self.expires_at <= now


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
    """Make a token. Raises `Refused` for a name that is in use, or could be mistaken for another."""
    if holder.name.lower() in (ADMIN, GREENROOM):
        raise Refused(f'the audit log has its own use for the name "{holder.name}"; choose another')
    expires_at, rollouts = _expiry(holder, now), holder.rollouts and sorted(set(holder.rollouts))
    known = rollout_names(db)
    for name in rollouts or ():
        if twin := mistaken_for(name, known):
            raise InputError(f'a token for "{name}" would not reach the rollout "{twin}"; write its name exactly')
    for other in holders(db).values():
        if other.name != holder.name and Review("", by=other.name).reviewer == Review("", by=holder.name).reviewer:
            raise Refused(f'the reviews of "{holder.name}" would pass for those of "{other.name}"; choose another name')
        if other.name == holder.name and other.has_expired(now):
            revoke_token(db, other.name, actor, now)
    token = PREFIX + secrets.token_urlsafe(32)
    row = (hash_token(token), holder.name, holder.role, rollouts and " ".join(rollouts), expires_at, now, actor)
    if not db.insert(TOKENS, "hash, name, role, rollouts, expires_at, added_at, added_by", [row]):
        raise Refused(f'a token is already named "{holder.name}"; revoke it, or choose another name')
    return Issued(name=holder.name, role=holder.role, rollouts=rollouts, expires_at=_time(expires_at), token=token)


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
            rollouts=rollouts and rollouts.split(),
            expires_at=_time(expires_at),
            added_at=format_time(added_at),
            added_by=added_by,
            revoked_at=_time(revoked_at),
            revoked_by=revoked_by,
        )
        for name, role, rollouts, expires_at, added_at, added_by, revoked_at, revoked_by in rows
    ]


def holders(db: Connection) -> dict[str, Holding]:
    """The tokens that are not revoked, by their hashes. Some may have expired."""
    return {
        hash: Holding(name, _remit(role, rollouts), expires_at)
        for hash, name, role, rollouts, expires_at in db.rows(_HOLDERS)
    }


def log_tokens(database: Database) -> None:
    """Add to each audit log what it lacks: the change just made, or the tokens from before its rollout began."""
    with database.read() as db:
        names = rollout_names(db) if db.value(select(TOKENS.c.hash).limit(1)) else []
    for name in names:
        with Rollout(database, name).transaction() as tx:
            log_tokens_of(tx, name)


def log_tokens_of(tx: Transaction, rollout: str) -> None:
    """A log names only the tokens that reach its rollout, and not what else they reach."""
    changes, columns = [], ("hash", "name", "role", "rollouts", "expires_at")
    for event, when in ("token_added", ("added_at", "added_by")), ("token_revoked", ("revoked_at", "revoked_by")):
        logged = "".join(tx.db.column(select(AUDIT.c.details).where(rows_of(AUDIT, tx.state.id, event=event))))
        for at, actor, hash, name, role, rollouts, expires_at in tx.db.rows(select(*TOKENS.c[*when, *columns])):
            if at is not None and hash[:_MARK] not in logged and _remit(role, rollouts).reaches(rollout):
                changes.append((at, event, actor, hash[:_MARK], name, role, _time(expires_at)))
    for at, event, actor, mark, name, role, until in sorted(changes):
        expiry = {"until": until} if until else {}
        tx.record(event, actor, name=name, role=role, hash=mark, since=format_time(at), **expiry)


def _expiry(holder: Holder, now: float) -> float | None:
    if holder.expires_in is not None and holder.expires_at is not None:
        raise InputError("say either when the token expires or how long it lasts, and not both")
    expires_at = holder.expires_at if holder.expires_in is None else now + holder.expires_in
    if expires_at is not None and expires_at <= now:
        raise InputError(f"the token would have expired already, at {format_time(expires_at)}")
    if expires_at is not None and expires_at >= LATEST:
        raise InputError("that is after the year 3000; for a token that never expires, leave the expiry out")
    return expires_at


def _remit(role: Role, rollouts: str | None) -> Remit:
    return Remit(role, None if rollouts is None else frozenset(rollouts.split()))


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else format_time(seconds)
