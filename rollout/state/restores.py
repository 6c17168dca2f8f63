"""Noticing that the database has gone back in time.

Each transaction has a serial. Whoever has seen one that the database lacks has proof of a restore: this process, a
folder beside a SQLite file, or the commits of the Kafka group. Where nobody has, the seal shows that the database is
a copy. Serials start from the time in microseconds, and jump to it after a restore, so those of all rollouts can be
compared.
"""

import ctypes
import logging
import os
import struct
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, literal_column, select

from rollout.state.halts import IS_HALT_WAITING, HaltRequest, share_like, waiting_halts
from rollout.state.tables import SEALS, SERIALS
from shadow.hashing import digest
from shadow.store.database import Database
from shadow.store.sql import ROLLOUT, Connection, Prepared, Row, overwrite
from shadow.store.tables import ROLLOUTS
from shadow.times import DAY

log = logging.getLogger(__name__)

_BEHIND = "the database lacks changes that were made to it, so it has been restored or has lost commits"
_COPIED = "the database has been loaded from a dump or a copy"
_ELSEWHERE = "another rollout of this database shows that it has been restored"

_STATX = getattr(ctypes.CDLL(None), "statx", None)
_AT_FDCWD, _STATX_BTIME, _STATX_BYTES, _BTIME_OFFSET = -100, 0x800, 256, 80

#: Where PostgreSQL keeps the seals: the numbers of their table and of its database.
_PLACE = "concat(' ', 'seals'::regclass::oid, ' ', (SELECT oid FROM pg_database WHERE datname = current_database()))"

_ID = Prepared(select(ROLLOUTS.c.id).where(ROLLOUTS.c.name == bindparam("name")))
_SUBJECT_KEY = Prepared(select(ROLLOUTS.c.subject_key).where(ROLLOUTS.c.name == bindparam("name")))
_ANY = SERIALS.alias()
#: A restore that has been dealt with skips nothing, and so leaves its serial in both columns.
_LAST_RESTORE = select(func.coalesce(func.max(_ANY.c.skipped_to), 0)).where(_ANY.c.skipped_from == _ANY.c.skipped_to)
_ALL = Prepared(
    select(ROLLOUTS.c.subject_key, *SERIALS.c["serial", "skipped_from", "skipped_to"]).join_from(
        SERIALS, ROLLOUTS, ROLLOUTS.c.id == SERIALS.c.rollout
    )
)


class _Stored(NamedTuple):
    serial: int = 0
    skipped_from: int = 0
    skipped_to: int = 0
    #: Whether the seal is, or `None` if it is gone.
    is_intact: bool | None = None
    #: The serial of the last restore that any rollout has noticed.
    last_restore: int = 0

    def lacks(self, serial: int) -> bool:
        return serial > self.serial or self.skipped_from < serial < self.skipped_to

    @property
    def has_missed_a_restore(self) -> bool:
        """A rollout that is first served soon after one may have been made in its gap."""
        return self.last_restore > (self.skipped_to or _microseconds() - DAY * 10**6)


class _Known(NamedTuple):
    """The serials that exist outside the database: seen by this process, noted on disk, or heard from Kafka."""

    key: str
    seen: int
    noted: dict[str, int]
    heard: frozenset[tuple[int, bool]]


class Witness:
    """What one process knows of one rollout's serials, by which it notices a restore."""

    def __init__(self, database: Database, name: str) -> None:
        #: The latest serial that this process has seen committed.
        self.serial = 0
        #: What showed a restore at the last look, until a transaction has dealt with it.
        self.sign: str | None = None
        self._database, self._name = database, name
        self._seals = FolderSeals(str(database)) if database.is_sqlite else PostgresSeals()
        self._heard: set[tuple[int, bool]] = set()
        self._key = ""

    def hear(self, serial: int, *, is_lost: bool = False) -> None:
        """Learn of a serial that Kafka has kept. With `is_lost`, offsets show it lost even if its number is in use."""
        self._heard.add((serial, is_lost))

    def begin_transaction(self, db: Connection, rollout: int, *, serves: bool) -> tuple[str | None, list[HaltRequest]]:
        """Take the next serial, and give what must be dealt with first: the sign of a restore, and the waiting halts.

        Call it once the rollout is locked. On PostgreSQL both looks share one round trip.
        """
        known = self._known(db)
        rows = db.rows(self._seals.advance, rollout=rollout, name=self._name)
        cause = self._take_serial(db, rollout, self._stored(db, rows, serves), known, serves)
        is_clear = rows and not rows[0][-1] and not db.is_sqlite
        return cause, [] if is_clear else waiting_halts(self._database, db, self._name)

    def look(self) -> bool:
        """Keep up with other processes, without the lock. Says whether a transaction has something to deal with."""
        # Before the snapshot is taken, or a transaction that commits meanwhile would seem to be lost.
        with self._database.read() as db:
            known = self._known(db)
        with self._database.read() as db:
            rollout = db.value(_ID, name=self._name) or 0
            stored = self._stored(db, db.rows(self._seals.read, rollout=rollout), serves=False)
            self.sign = self._why_restored(db, stored, known)
        if self.sign or (stored.serial and not stored.is_intact):
            return True
        self.serial = max(self.serial, stored.serial)
        return False

    def _take_serial(self, db: Connection, rollout: int, stored: _Stored, known: _Known, serves: bool) -> str | None:
        cause, serial = self._why_restored(db, stored, known), stored.serial + 1
        if not (stored.serial or cause or serves):
            return None  # The history of a replay grants nothing, and may be copied about.
        if cause or not stored.is_intact:
            # Past every serial that may be lost. Unless they are dealt with now, their witnesses can still speak up.
            witnessed = (known.seen, *known.noted.values(), *(each for each, _ in known.heard))
            serial = 1 + max(serial, _microseconds(), stored.last_restore, *witnessed)
            # A restore that is known already keeps its serial, or the other rollouts would take it for a new one.
            restore = stored.last_restore if stored.has_missed_a_restore else serial
            skipped = (restore, restore) if cause else (stored.serial, serial)
            db.insert(SERIALS, "rollout, serial, skipped_from, skipped_to", [(rollout, serial, *skipped)], overwrite)
            db.run(SEALS.delete().where(SEALS.c.rollout == rollout))
            db.run(SEALS.insert().values(rollout=rollout, seal=self._seals.new_seal()))

        def committed() -> None:
            self.serial, self.sign, self._key = serial, None, known.key
            self._heard -= known.heard
            self._seals.note(known.key, serial)

        db.after_commit.append(committed)
        return cause

    def _known(self, db: Connection) -> _Known:
        key = self._key or _key_of(db.value(_SUBJECT_KEY, name=self._name) or "")
        return _Known(key, self.serial, self._seals.noted(), frozenset(self._heard))

    def _stored(self, db: Connection, rows: list[Row], serves: bool) -> _Stored:
        for serial, skipped_from, skipped_to, seal, last_restore, *_ in rows:
            is_intact = None if seal is None else self._seals.is_intact(seal)
            return _Stored(serial, skipped_from, skipped_to, is_intact, last_restore)
        return _Stored(last_restore=db.value(_LAST_RESTORE) if serves else 0)

    def _why_restored(self, db: Connection, stored: _Stored, known: _Known) -> str | None:
        is_behind = any(stored.lacks(n) or (is_lost and n > stored.skipped_from) for n, is_lost in known.heard)
        if is_behind or stored.lacks(known.seen) or stored.lacks(known.noted.get(known.key, 0)):
            return _BEHIND
        if stored.is_intact is False:
            return _COPIED
        if stored.has_missed_a_restore or _is_another_behind(db, stored, known):
            return _ELSEWHERE
        # A process that has been running finds all that it has seen, and so vouches for a failover.
        return self._seals.gone if stored.serial and not stored.is_intact and not known.seen else None


def _serial_statements(seal: ColumnElement[Any]) -> tuple[Prepared, Prepared]:
    """One that reads what `_Stored` is made of, and one that also takes the next serial and looks for a halt."""
    its_seal = select(seal).select_from(SEALS).where(SEALS.c.rollout == ROLLOUT).scalar_subquery()
    rest = (SERIALS.c.skipped_from, SERIALS.c.skipped_to, its_seal, _LAST_RESTORE.scalar_subquery())
    serial, is_its = SERIALS.c.serial, SERIALS.c.rollout == ROLLOUT
    advance = SERIALS.update().where(is_its).values(serial=serial + 1).returning(serial - 1, *rest, IS_HALT_WAITING)
    return Prepared(select(serial, *rest).where(is_its)), Prepared(advance)


class PostgresSeals:
    """The seal is a row that names its own transaction, table and database. Loading a dump changes those.

    Its table is unlogged, so a base backup, a standby and a snapshot of a running server come up without it.
    """

    read, advance = _serial_statements(literal_column(f"seal = xmin::text || {_PLACE}"))
    #: What to tell a person when the seal is gone.
    gone = "PostgreSQL has come up from a backup, a standby or a crash, and no replica ran that could vouch for it"

    def is_intact(self, found: object) -> bool:
        return found is True

    def new_seal(self) -> ColumnElement[str]:
        return literal_column(f"mod(txid_current(), 4294967296)::text || {_PLACE}")

    def noted(self) -> dict[str, int]:
        return {}

    def note(self, key: str, serial: int) -> None:
        """Nothing is kept outside the database, since a replica may have no disk."""


class FolderSeals:
    """The seal is the time at which a hidden folder beside the SQLite file was made, which no copy keeps.

    Serials are the names of empty files, so an old folder that is copied over it does not take them back.
    """

    read, advance = _serial_statements(SEALS.c.seal)

    def __init__(self, database: str) -> None:
        file = Path(database).resolve()
        self._path = file.with_name(f".{file.name}-witness")
        self._folder, self._database = str(self._path), file
        self.gone = f"the database is a copy, or was moved without {self._path.name}"

    def is_intact(self, found: object) -> bool | None:
        """Whether the stored seal is the folder's, or `None` if the folder is gone."""
        return None if (born := _birth(self._folder)) is None else found == born

    def new_seal(self) -> str:
        with suppress(OSError):  # A halt must not fail on it, and `note` tells of it.
            self._path.mkdir()
            share_like(self._path, self._database.stat())
        return _birth(self._folder) or ""

    def noted(self) -> dict[str, int]:
        """The highest serial in the folder, by the key of each rollout."""
        return dict(sorted(self._serials()))

    def note(self, key: str, serial: int) -> None:
        """Keep a serial that has been committed. Another process may be noting an earlier or a later one."""
        name, is_noted = f"{self._folder}/{key}.", False
        try:
            for earlier in (each for whose, each in self._serials() if whose == key and each < serial):
                with suppress(FileNotFoundError):
                    os.rename(f"{name}{earlier}", f"{name}{serial}")  # noqa: PTH104 (pathlib is too slow)
                    is_noted = True
            if not is_noted:
                Path(f"{name}{serial}").touch()
        except OSError as error:
            log.warning("A restore of %s may go unnoticed: %s", self._database, error)

    def _serials(self) -> list[tuple[str, int]]:
        try:
            names = [name.partition(".") for name in os.listdir(self._folder)]  # noqa: PTH208
        except OSError:
            return []
        return [(whose, int(serial)) for whose, _, serial in names if serial.isdecimal()]


def _birth(path: str) -> str | None:
    """When a folder was made: `None` if it is gone, and empty if the system does not say. Linux's `stat` lacks it."""
    found = ctypes.create_string_buffer(_STATX_BYTES)
    if _STATX and _STATX(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, found) == 0:
        is_known = struct.unpack_from("I", found)[0] & _STATX_BTIME
        return "{}.{:09}".format(*struct.unpack_from("qI", found, _BTIME_OFFSET)) if is_known else ""
    try:
        return str(getattr(Path(path).stat(), "st_birthtime", ""))
    except OSError:
        return None


def _is_another_behind(db: Connection, stored: _Stored, known: _Known) -> bool:
    noted = {key: serial for key, serial in known.noted.items() if key != known.key and serial > stored.last_restore}
    others = {_key_of(key): _Stored(*serials) for key, *serials in db.rows(_ALL)} if noted and stored.serial else {}
    # One that the database does not know was made in a gap, unless it belongs to an older file of this name.
    first = min((each.skipped_to for each in others.values()), default=0)
    return bool(others) and any(others[key].lacks(n) if key in others else n > first for key, n in noted.items())


@lru_cache(maxsize=256)
def _key_of(subject_key: str) -> str:
    return f"{digest(subject_key.encode()) + 2**63:016x}"


def _microseconds() -> int:
    return time.time_ns() // 1000
