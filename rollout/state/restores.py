"""Noticing that the database has gone back in time.

Each turn has a serial. Whoever has seen one that the database lacks has proof of a restore: this process, a folder
beside a SQLite file, or the commits of the Kafka group. Where nobody has, the seal shows that the database is a copy.
Serials start from the time in microseconds, and jump to it after a restore, so those of all rollouts can be compared.
"""

import ctypes
import logging
import os
import struct
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

from shadow.hashing import digest
from shadow.store.database import Database
from shadow.store.sql import Connection, Row
from shadow.times import DAY

log = logging.getLogger(__name__)

_STATX = getattr(ctypes.CDLL(None), "statx", None)
_AT_FDCWD, _STATX_BTIME, _STATX_BYTES, _BTIME_OFFSET = -100, 0x800, 256, 80


class Seals(Protocol):
    #: SQL for what `is_intact` takes, given the rollout's id.
    query: str
    #: What to tell a person when the seal is gone.
    gone: str

    def is_intact(self, stored: str) -> bool | None:
        """`None` if there is nothing left to hold it against."""

    def renew(self, db: Connection, rollout: int) -> None: ...

    def noted(self) -> dict[str, int]:
        """The highest serial that is kept outside the database, by the key of each rollout."""

    def note(self, key: str, serial: int) -> None: ...


def seals_of(database: Database) -> Seals:
    return FolderSeals(str(database)) if database.is_sqlite else PostgresSeals()


class PostgresSeals:
    """A row that names its own transaction, table and database. Loading a dump changes those.

    Its table is unlogged, so a base backup, a standby and a snapshot of a running server come up without it.
    """

    _PLACE = (
        "concat(' ', 'seals'::regclass::oid, ' ', (SELECT oid FROM pg_database WHERE datname = current_database()))"
    )
    query = f"SELECT (seal = xmin::text || {_PLACE})::text FROM seals WHERE rollout = ?"
    gone = "PostgreSQL has come up from a backup, a standby or a crash, and no replica ran that could vouch for it"

    def is_intact(self, stored: str) -> bool:
        return stored == "true"

    def renew(self, db: Connection, rollout: int) -> None:
        db.run("DELETE FROM seals WHERE rollout = ?", rollout)
        db.run(f"INSERT INTO seals VALUES (?, (txid_current() % 4294967296)::text || {self._PLACE})", rollout)

    def noted(self) -> dict[str, int]:
        return {}

    def note(self, key: str, serial: int) -> None:
        """A replica may have no disk."""


class FolderSeals:
    """A hidden folder beside the SQLite file. The seal is the time at which it was made, which no copy keeps.

    Serials are the names of empty files, so an old folder that is copied over it does not take them back.
    """

    query = "SELECT seal FROM seals WHERE rollout = ?"

    def __init__(self, database: str) -> None:
        file = Path(database).resolve()
        self._path = file.with_name(f".{file.name}-witness")
        self._folder, self._database = str(self._path), file
        self.gone = f"the database is a copy, or was moved without {self._path.name}"

    def is_intact(self, stored: str) -> bool | None:
        return None if (born := _birth(self._folder)) is None else stored == born

    def renew(self, db: Connection, rollout: int) -> None:
        with suppress(OSError):  # A halt must not fail on it, and `note` tells of it.
            self._path.mkdir()
            like = self._database.stat()
            self._path.chmod(like.st_mode & 0o666 | (like.st_mode & 0o444) >> 2)
            os.chown(self._path, like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
        db.run("DELETE FROM seals WHERE rollout = ?", rollout)
        db.run("INSERT INTO seals VALUES (?, ?)", rollout, _birth(self._folder) or "")

    def noted(self) -> dict[str, int]:
        return dict(sorted(self._serials()))

    def note(self, key: str, serial: int) -> None:
        """Another process may be noting an earlier or a later one."""
        name, is_noted = f"{self._folder}/{key}.", False
        try:
            for earlier in (each for whose, each in self._serials() if whose == key and each < serial):
                with suppress(FileNotFoundError):
                    os.rename(f"{name}{earlier}", f"{name}{serial}")  # noqa: PTH104 (pathlib is slow for every turn)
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
    """`None` if it is not there, and empty where the system does not say. Python's `stat` lacks it on Linux."""
    found = ctypes.create_string_buffer(_STATX_BYTES)
    if _STATX and _STATX(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, found) == 0:
        is_known = struct.unpack_from("I", found)[0] & _STATX_BTIME
        return "{}.{:09}".format(*struct.unpack_from("qI", found, _BTIME_OFFSET)) if is_known else ""
    try:
        return str(getattr(Path(path).stat(), "st_birthtime", ""))
    except OSError:
        return None


_BEHIND = "the database lacks changes that were made to it, so it has been restored or has lost commits"
_COPIED = "the database has been loaded from a dump or a copy"
_ELSEWHERE = "another rollout of this database shows that it has been restored"

#: A restore that has been dealt with skips nothing, and so leaves its serial in both columns.
_LAST_RESTORE = "SELECT coalesce(max(skipped_to), 0) FROM serials WHERE skipped_from = skipped_to"
_ALL = "SELECT subject_key, serial, skipped_from, skipped_to FROM serials JOIN rollouts ON id = rollout"


class _Stored(NamedTuple):
    serial: int = 0
    skipped_from: int = 0
    skipped_to: int = 0
    #: Of the seal. `None` if that is gone.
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
    key: str
    seen: int
    noted: dict[str, int]
    heard: frozenset[tuple[int, bool]]


class Witness:
    """One rollout's, in one process."""

    def __init__(self, database: Database, name: str) -> None:
        #: The latest serial that this process has seen committed.
        self.serial = 0
        #: What showed a restore at the last look, until a turn has dealt with it.
        self.sign: str | None = None
        self._database, self._name, self._seals = database, name, seals_of(database)
        self._heard: set[tuple[int, bool]] = set()
        self._key = ""

    def hear(self, serial: int, *, is_lost: bool = False) -> None:
        """Of a serial that Kafka has kept. `is_lost`: offsets show it, whatever turn has taken that number since."""
        self._heard.add((serial, is_lost))

    def begin_turn(self, db: Connection, rollout: int, *, serves: bool) -> str | None:
        """Call it with the rollout locked. Gives what shows a restore, which the turn must then deal with."""
        known = self._known(db)
        sql = f"""UPDATE serials SET serial = serial + 1 WHERE rollout = ?
                  RETURNING serial - 1, skipped_from, skipped_to, ({self._seals.query}), ({_LAST_RESTORE})"""
        stored = self._stored(db, db.rows(sql, rollout, rollout), serves)
        cause, serial = self._why_restored(db, stored, known), stored.serial + 1
        if not (stored.serial or cause or serves):
            return None  # The history of a replay grants nothing, and may be copied about.
        if cause or not stored.is_intact:
            # Past every serial that may be lost. Unless they are dealt with now, their witnesses can still speak up.
            witnessed = (known.seen, *known.noted.values(), *(each for each, _ in known.heard))
            serial = 1 + max(serial, _microseconds(), stored.last_restore, *witnessed)
            # A restore that is known already keeps its serial, or the other rollouts would take it for a new one.
            restore = stored.last_restore if stored.has_missed_a_restore else serial
            db.run("DELETE FROM serials WHERE rollout = ?", rollout)
            sql = "INSERT INTO serials (rollout, serial, skipped_from, skipped_to) VALUES (?, ?, ?, ?)"
            db.run(sql, rollout, serial, *((restore, restore) if cause else (stored.serial, serial)))
            self._seals.renew(db, rollout)

        def committed() -> None:
            self.serial, self.sign, self._key = serial, None, known.key
            self._heard -= known.heard
            self._seals.note(known.key, serial)

        db.after_commit.append(committed)
        return cause

    def look(self) -> bool:
        """Keep up with the turns of other processes, without the lock. Says whether a turn has something to settle."""
        # Before the snapshot is taken, or a turn that commits meanwhile would seem to be lost.
        with self._database.read() as db:
            known = self._known(db)
        with self._database.read() as db:
            rollout = db.value("SELECT id FROM rollouts WHERE name = ?", self._name) or 0
            sql = f"""SELECT serial, skipped_from, skipped_to, ({self._seals.query}), ({_LAST_RESTORE})
                      FROM serials WHERE rollout = ?"""
            stored = self._stored(db, db.rows(sql, rollout, rollout), serves=False)
            self.sign = self._why_restored(db, stored, known)
        if self.sign or (stored.serial and not stored.is_intact):
            return True
        self.serial = max(self.serial, stored.serial)
        return False

    def _known(self, db: Connection) -> _Known:
        key = self._key or _key_of(db.value("SELECT subject_key FROM rollouts WHERE name = ?", self._name) or "")
        return _Known(key, self.serial, self._seals.noted(), frozenset(self._heard))

    def _stored(self, db: Connection, rows: list[Row], serves: bool) -> _Stored:
        for serial, skipped_from, skipped_to, seal, last_restore in rows:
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
