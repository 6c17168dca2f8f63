"""Logins to the console. They are in the database, so every replica knows them and a logout really ends one."""

import hmac
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from rollout.access.tokens import ADMIN, hash_token
from shadow.errors import Unavailable
from shadow.store.database import Database
from shadow.store.sql import Connection
from shadow.times import HOUR

LIFETIME = 12 * HOUR

_PATIENCE = 0.5
#: By their hashes, the logins that only this process knows: a name, a proof, roles, and when it ends.
_unsaved: dict[str, tuple[Any, ...]] = {}


@contextmanager
def for_a_login(database: Database) -> Iterator[Connection | None]:
    """`None` while a long write holds all of SQLite. Whoever comes to halt must get in, so they are only remembered."""
    with ExitStack() as stack:
        try:
            db = stack.enter_context(database.write(_PATIENCE if database.is_sqlite else None))
        except Unavailable:
            if not database.is_sqlite:
                raise
            db = None
        yield db


def open_session(db: Connection | None, name: str, token: str, now: float) -> str:
    """Gives the secret for the cookie. Neither it nor the token can be worked out from what is stored."""
    secret = secrets.token_urlsafe(32)
    _store(db, now, hash_token(secret), name, _proof(secret, hash_token(token)), None, now + LIFETIME)
    return secret


def open_vouched_session(db: Connection | None, name: str, roles: Sequence[str], until: float, now: float) -> str:
    """For someone whom the OIDC issuer has vouched for. It ends when their token does."""
    secret = secrets.token_urlsafe(32)
    _store(db, now, hash_token(secret), name, "", " ".join(roles), min(until, now + LIFETIME))
    return secret


def session_holder(
    db: Connection, secret: str, admin_token: str | None, now: float
) -> tuple[str, tuple[Any, ...]] | None:
    """The name and the roles, for as long as the token that logged in is valid."""
    stored = db.rows("SELECT name, proof, roles, expires_at FROM sessions WHERE hash = ?", hash := hash_token(secret))
    for name, proof, vouched_roles, expires_at in filter(None, [*stored, _unsaved.get(hash)]):
        if expires_at <= now:
            return None
        if vouched_roles:
            return name, tuple(vouched_roles.split())
        tokens = db.rows("SELECT hash, role FROM tokens WHERE name = ? AND revoked_at IS NULL", name)
        [(token_hash, role)] = tokens or [(None, None)]
        token_hash = hash_token(admin_token) if name == ADMIN and admin_token else token_hash
        if token_hash and hmac.compare_digest(proof, _proof(secret, token_hash)):
            return name, (role or "admin",)
    return None


def close_session(db: Connection, secret: str) -> None:
    _unsaved.pop(hash_token(secret), None)
    db.run("DELETE FROM sessions WHERE hash = ?", hash_token(secret))


def _store(db: Connection | None, now: float, hash: str, *row: object) -> None:
    if db is None:
        _unsaved[hash] = row
        return
    db.run("DELETE FROM sessions WHERE expires_at <= ?", now)
    db.run("INSERT INTO sessions (hash, name, proof, roles, expires_at) VALUES (?, ?, ?, ?, ?)", hash, *row)


def _proof(secret: str, token_hash: str) -> str:
    return hmac.new(secret.encode(), token_hash.encode(), "sha256").hexdigest()
