"""Logins to the console. They are in the database, so every replica knows them and a logout really ends one."""

import hmac
import json
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from cryptography.fernet import Fernet
from sqlalchemy import select

from rollout.access.remits import Remit
from rollout.access.tokens import ADMIN, hash_token, holders
from rollout.state.tables import SESSIONS
from shadow.errors import Unavailable
from shadow.store.database import Database
from shadow.store.sql import Connection
from shadow.times import HOUR

LIFETIME = 12 * HOUR
#: How long the console's own single sign-on lets a person stay after the issuer last said who they are.
VOUCHED_FOR = HOUR

_PATIENCE = 0.5


class Renewal(NamedTuple):
    """What it takes to ask the issuer about a person again. It is stored under a key that only their cookie gives."""

    subject: str
    refresh_token: str
    vouched_at: float
    due_at: float
    #: Set while some replica is asking: until when its answer is worth waiting for.
    awaited_until: float = 0


class _Login(NamedTuple):
    name: str
    #: Ties it to the token that logged in. After single sign-on, which gives `roles`, it is a `Renewal` or empty.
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
    """Log in someone whom the OIDC issuer has vouched for, and cannot be asked about again."""
    secret = secrets.token_urlsafe(32)
    _store(db, now, secret, _Login(name, "", _written(remits), min(until, now + LIFETIME)))
    return secret


def open_renewed_session(db: Connection | None, name: str, remits: Sequence[Remit], renewal: Renewal) -> str:
    """Log in someone for as long as the issuer goes on vouching for them. One that is not stored is not renewed."""
    secret, now = secrets.token_urlsafe(32), renewal.vouched_at
    _store(db, now, secret, _Login(name, _seal(secret, renewal), _written(remits), now + LIFETIME))
    return secret


def renewal_of(db: Connection, secret: str, now: float) -> Renewal | None:
    login = _stored(db, secret)
    return _unseal(secret, login.proof) if login and login.roles and login.proof and now < login.expires_at else None


def claim_renewal(db: Connection, secret: str, seen: Renewal, claimed: Renewal) -> bool:
    """Whether this caller is the one to ask. An issuer takes a refresh token that comes twice for a stolen one."""
    login = _stored(db, secret)
    if login is None or _unseal(secret, login.proof) != seen:
        return False
    unchanged = SESSIONS.update().where(SESSIONS.c.hash == hash_token(secret), SESSIONS.c.proof == login.proof)
    return db.run(unchanged.values(proof=_seal(secret, claimed))) == 1


def settle_renewal(db: Connection, secret: str, renewal: Renewal, remits: Sequence[Remit] | None) -> None:
    """Keep what came of asking. With `None` the roles stay as they are."""
    changes = {"proof": _seal(secret, renewal)} | ({"roles": _written(remits)} if remits else {})
    db.run(SESSIONS.update().where(SESSIONS.c.hash == hash_token(secret)).values(**changes))


def session_holder(
    db: Connection, secret: str, admin_token: str | None, now: float
) -> tuple[str, tuple[Remit, ...]] | None:
    """The name and the remits behind a cookie, for as long as its token is valid or the issuer vouches."""
    login = _stored(db, secret) or _unsaved.get(hash_token(secret))
    if login is None or login.expires_at <= now:
        return None
    if login.roles:
        has_lapsed = login.proof and _unseal(secret, login.proof).vouched_at + VOUCHED_FOR <= now
        return None if has_lapsed else (login.name, tuple(map(Remit.parse, login.roles.split())))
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


def _stored(db: Connection, secret: str) -> _Login | None:
    rows = db.rows(select(*SESSIONS.c[_Login._fields]).where(SESSIONS.c.hash == hash_token(secret)))
    return _Login(*rows[0]) if rows else None


def _store(db: Connection | None, now: float, secret: str, login: _Login) -> None:
    if db is None:
        _unsaved[hash_token(secret)] = login
        return
    db.run(SESSIONS.delete().where(SESSIONS.c.expires_at <= now))
    db.run(SESSIONS.insert().values(hash=hash_token(secret), **login._asdict()))


def _proof(secret: str, token_hash: str) -> str:
    return hmac.new(secret.encode(), token_hash.encode(), "sha256").hexdigest()


def _written(remits: Sequence[Remit]) -> str:
    return " ".join(map(str, remits))


def _seal(secret: str, renewal: Renewal) -> str:
    return _cipher(secret).encrypt(json.dumps(renewal).encode()).decode()


def _unseal(secret: str, sealed: str) -> Renewal:
    return Renewal(*json.loads(_cipher(secret).decrypt(sealed)))


def _cipher(secret: str) -> Fernet:
    return Fernet(urlsafe_b64encode(hmac.digest(secret.encode(), b"renewal", "sha256")))
