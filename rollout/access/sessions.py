"""Logins to the console. They are in the database, so every replica knows them and a logout really ends one."""

import hmac
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from sqlalchemy import select

from rollout.access.remits import Remit
from rollout.access.tokens import ADMIN, hash_token, holders
from rollout.state.tables import SESSIONS
from shadow.errors import Unavailable
from shadow.store.database import Database
from shadow.store.sql import Connection
from shadow.times import HOUR

LIFETIME = 12 * HOUR

_PATIENCE = 0.5


class _Login(NamedTuple):
    name: str
    #: Ties it to the token that logged in. Empty after single sign-on, which gives `roles` instead.
    proof: str
    roles: str | None
    expires_at: float


#: By their hashes, the logins that only this process knows.
_unsaved: dict[str, _Login] = {}


@contextmanager
def for_a_login(database: Database) -> Iterator[Connection | None]:
    """A transaction in which to open a session, or `None` while a long write holds all of SQLite.

    Whoever comes to halt must get in, so their session is then kept in memory.
    """
    with ExitStack() as stack:
        try:
            db = stack.enter_context(database.write(_PATIENCE if database.is_sqlite else None))
        except Unavailable:
            if not database.is_sqlite:
                raise
            db = None
        yield db


def open_session(db: Connection | None, name: str, token: str, now: float) -> str:
    """Log in a token's holder, and give the cookie's secret. What is stored reveals neither that nor the token."""
    secret = secrets.token_urlsafe(32)
    _store(db, now, secret, _Login(name, _proof(secret, hash_token(token)), None, now + LIFETIME))
    return secret


def open_vouched_session(db: Connection | None, name: str, remits: Sequence[Remit], until: float, now: float) -> str:
    """Log in someone whom the OIDC issuer has vouched for. The session ends when their token does."""
    secret = secrets.token_urlsafe(32)
    _store(db, now, secret, _Login(name, "", " ".join(map(str, remits)), min(until, now + LIFETIME)))
    return secret


def session_holder(
    db: Connection, secret: str, admin_token: str | None, now: float
) -> tuple[str, tuple[Remit, ...]] | None:
    """The name and the remits behind a cookie, for as long as the token that logged in is valid."""
    stored = db.rows(select(*SESSIONS.c[_Login._fields]).where(SESSIONS.c.hash == hash_token(secret)))
    login = _Login(*stored[0]) if stored else _unsaved.get(hash_token(secret))
    if login is None or login.expires_at <= now:
        return None
    if login.roles:
        return login.name, tuple(map(Remit.parse, login.roles.split()))
    remits = {hash: it.remit for hash, it in holders(db).items() if it.name == login.name and not it.has_expired(now)}
    if login.name == ADMIN and admin_token:
        remits = {hash_token(admin_token): Remit("admin")}
    for token_hash, remit in remits.items():
        if hmac.compare_digest(login.proof, _proof(secret, token_hash)):
            return login.name, (remit,)
    return None


def close_session(db: Connection, secret: str) -> None:
    _unsaved.pop(hash_token(secret), None)
    db.run(SESSIONS.delete().where(SESSIONS.c.hash == hash_token(secret)))


def _store(db: Connection | None, now: float, secret: str, login: _Login) -> None:
    if db is None:
        _unsaved[hash_token(secret)] = login
        return
    db.run(SESSIONS.delete().where(SESSIONS.c.expires_at <= now))
    db.run(SESSIONS.insert().values(hash=hash_token(secret), **login._asdict()))


def _proof(secret: str, token_hash: str) -> str:
    return hmac.new(secret.encode(), token_hash.encode(), "sha256").hexdigest()
