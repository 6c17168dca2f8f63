"""Connections and transactions, the same on SQLite and PostgreSQL."""

import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy
from sqlalchemy import URL, Engine, create_engine, exc, make_url, text

from shadow.errors import InputError, Unavailable
from shadow.store.right_of_way import RightOfWay
from shadow.store.sql import Connection, Row, Statement, with_hints

if TYPE_CHECKING:
    from sqlmodel import Session

# FULL, because offsets are committed and grants are handed out on the strength of a commit.
SQLITE_PRAGMAS: tuple[str, ...] = (
    "page_size = 8192",
    "journal_mode = WAL",
    "synchronous = FULL",
    "cache_size = -16000",
    # Commits rewrite the same pages again and again, and a longer log copies each back only once.
    "wal_autocheckpoint = 8000",
)
# Or erased text would stay in the file's free space.
SQLITE_PRAGMAS += ("secure_delete = ON",)
_SQLITE_WAIT = 30
_OLDEST_SQLITE = (3, 35)
_PURGE_TRIES = 50
_SECONDS_BETWEEN_CHECKPOINTS = 0.25

_BAD_URL = "the database URL cannot be read; write postgresql://user@host:5432/name"
_KEYWORDS = re.compile(r"\s*(host|hostaddr|port|dbname|user|password|service)\s*=")
_NOT_PERMITTED = "42501"
_PAST_A_LIMIT = "54"

_SQLITE_OPTIONS = {"timeout": _SQLITE_WAIT, "isolation_level": None}
# The connection that was used last has its pages and statements at hand.
_POOLING: dict[str, Any] = {"pool_size": 8, "max_overflow": 32, "pool_use_lifo": True, "hide_parameters": True}


class Database:
    """A SQLite file, or PostgreSQL by its URL."""

    def __init__(self, location: str | Path) -> None:
        try:
            self._engine, self._name = _engine(str(location))
        except (exc.ArgumentError, ValueError):
            raise InputError(_BAD_URL) from None
        self.is_sqlite = self._engine.dialect.name == "sqlite"
        # SQLite has one writer. Queueing here is fair, which its own busy handler is not.
        self._writer = threading.Lock()
        #: Whether the last transaction could begin, for those who may not wait to find out.
        self.is_reachable = True
        self.right_of_way = RightOfWay(has_one_writer=self.is_sqlite)
        self._checkpoint_due = 0.0

    def __str__(self) -> str:
        """The location, without its password."""
        return self._name

    @contextmanager
    def write(self, patience: float | None = None) -> Iterator[Connection]:
        """With `patience`, a lock that is not free within so many seconds is `Unavailable`."""
        queue = holding(self._writer, patience) if self.is_sqlite else nullcontext()
        with self.right_of_way.writing(), queue, self._transaction() as db:
            if self.is_sqlite:
                _prepare_sqlite(db)
                with _waiting_at_most(db, patience) if patience else nullcontext():
                    db.run(text("BEGIN IMMEDIATE"))
            elif patience:
                db.run(text(f"SET LOCAL lock_timeout = {patience * 1000:.0f}"))
            yield db
        if self.is_sqlite and self.right_of_way.is_in_background and self.right_of_way.expected():
            self._checkpoint_if_due()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees one moment throughout, and blocks nobody."""
        with self._transaction() as db:
            db.run(text("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"))
            yield db

    def purge(self) -> bool:
        """Leave no old copy of a row in SQLite's files. False if a reader kept the log from being emptied."""
        if not self.is_sqlite:
            return True
        # A page that was split keeps traces of the rows that it gave away, even under secure_delete.
        with self._writer, self._transaction() as db:
            db.run(text("VACUUM"))
        for _ in range(_PURGE_TRIES):
            # Writers wait while it waits for readers, so it gives up soon, and tries again.
            with self._writer, self._transaction() as db, _waiting_at_most(db, 0.1):
                if not _pragma(db, "wal_checkpoint(TRUNCATE)"):
                    return True
            time.sleep(0.2)
        return False

    def close(self) -> None:
        self._engine.dispose()

    def _checkpoint_if_due(self) -> None:
        """Copy SQLite's log back while others may write. Left to a commit, that would hold up a request."""
        if time.monotonic() >= self._checkpoint_due:
            self._checkpoint_due = time.monotonic() + _SECONDS_BETWEEN_CHECKPOINTS
            with suppress(Unavailable), self._transaction() as db:
                _pragma(db, "wal_checkpoint(PASSIVE)")

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._connect() as connection, connection.begin():
                is_patient = self.right_of_way.is_in_background
                db = _PatientConnection(connection, self.right_of_way) if is_patient else Connection(connection)
                try:
                    yield db
                    db.flush()
                finally:
                    db.close()
        except Exception as error:
            cause = error.orig if isinstance(error, exc.DBAPIError) else error
            if not self._is_outage(cause):
                raise
            raise self._unavailable(cause) from error
        for callback in db.after_commit:
            callback()

    def _connect(self) -> sqlalchemy.Connection:
        try:
            connection = self._engine.connect()
        except (exc.DBAPIError, exc.InvalidRequestError, UnicodeError) as error:
            self.is_reachable = False
            raise self._unavailable(getattr(error, "orig", error)) from error
        self.is_reachable = True
        return connection

    def _unavailable(self, cause: BaseException | None) -> Unavailable:
        first_line = str(cause).partition("\n")[0]
        return Unavailable(f"the database {self} cannot be used: {first_line}")

    def _is_outage(self, error: BaseException | None) -> bool:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR:
            return False  # A faulty statement, which SQLite's driver also calls operational. Waiting will not mend it.
        if (getattr(error, "sqlstate", None) or "").startswith(_PAST_A_LIMIT):
            return False  # Likewise.
        driver: Any = self._engine.dialect.loaded_dbapi
        outages = (driver.OperationalError, driver.InterfaceError, driver.InternalError, exc.TimeoutError)
        is_shut = type(error) is sqlite3.DatabaseError or getattr(error, "sqlstate", None) == _NOT_PERMITTED
        return isinstance(error, outages) or is_shut


class _PatientConnection(Connection):
    """Each query is a place at which work in the background can stop."""

    def __init__(self, connection: sqlalchemy.Connection, right_of_way: RightOfWay) -> None:
        super().__init__(connection)
        self._give_way = right_of_way.give_way

    @property
    def session(self) -> "Session":
        self._give_way()
        return super().session

    def rows(self, statement: Statement, **values: object) -> list[Row]:
        self._give_way()
        return super().rows(statement, **values)


@contextmanager
def holding(lock: "threading.Lock", patience: float | None) -> Iterator[None]:
    """Hold a lock. With `patience`, one that is not free within so many seconds raises `Unavailable`."""
    if not lock.acquire(timeout=patience or -1):
        raise Unavailable("a long write holds the database")
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _waiting_at_most(db: Connection, seconds: float) -> Iterator[None]:
    _pragma(db, f"busy_timeout = {seconds * 1000:.0f}")
    try:
        yield
    finally:
        _pragma(db, f"busy_timeout = {_SQLITE_WAIT * 1000}")


def _pragma(db: Connection, pragma: str) -> object:
    result = db.connection.exec_driver_sql(f"PRAGMA {pragma}")
    return result.scalar() if result.returns_rows else None


def _prepare_sqlite(db: Connection) -> None:
    """Left until a connection first writes, since WAL changes the file, which may turn out not to be ours."""
    deadline = time.monotonic() + _SQLITE_WAIT
    while "prepared" not in db.connection.info:
        try:
            for pragma in SQLITE_PRAGMAS:
                _pragma(db, pragma)
            db.connection.info["prepared"] = True
        except exc.OperationalError as error:
            # Of two processes that switch to WAL at once, one is refused without the usual wait.
            if getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _engine(location: str) -> tuple[Engine, str]:
    """And its name. Raises `ValueError` or `ArgumentError` if the URL cannot be read."""
    if re.match(r"postgres(ql)?(\+\w+)?://", location):
        try:
            from shadow.store.postgres import Cluster
        except ImportError:
            raise InputError("PostgreSQL needs its driver: install Greenroom with the extra [postgres]") from None
        cluster = Cluster(location, **_POOLING)
        return cluster.engine, str(cluster)
    if _KEYWORDS.match(location):
        raise ValueError("libpq's other form, which would be taken for a file's name, password and all")
    url = make_url(location) if "://" in location else URL.create("sqlite", database=location)
    if url.get_backend_name() != "sqlite":
        raise InputError(f"{url.get_backend_name()} is not supported; give a SQLite file or a postgresql:// URL")
    if url.database in (None, "", ":memory:") or url != URL.create("sqlite", database=url.database):
        raise InputError("SQLite needs a file and nothing else; give --db a path")
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise InputError(f"this Python has SQLite {sqlite3.sqlite_version}; use one with 3.35 or later, or PostgreSQL")
    engine = create_engine(url, connect_args=_SQLITE_OPTIONS, **_POOLING)
    with_hints(engine.dialect)
    return engine, str(url.database)
