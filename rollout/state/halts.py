"""A halt is written down before it has the rollout's lock, which a replay may hold for minutes.

Whoever gets the lock next carries the halt out before anything else. On PostgreSQL it waits in a row of its own. On
SQLite no row can be written meanwhile, so it waits in a file beside the database, which is just as durable.
"""

import json
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from shadow.errors import Unavailable
from shadow.store.database import Database
from shadow.store.sql import Connection

#: Seconds for which a halt waits to be carried out at once. It is in force either way.
PATIENCE = 0.1

_REVOKED = """SELECT count(*) FROM grants g JOIN rollouts r ON r.id = g.rollout WHERE r.name = ? AND ended_at = ?
              AND state IN ('expired', 'revoked', 'halted') AND state = 'halted'"""


class HaltRequest(NamedTuple):
    id: str
    #: The rollout's.
    name: str
    at: float
    actor: str
    #: Not yet redacted.
    reason: str

    @property
    def condition(self) -> str:
        """Marks it as carried out, since its file cannot be removed in the same commit."""
        return f"halt {self.id}"


class Overtaken(Unavailable):
    """A halt was asked for while a turn was granting or redeeming. The turn is undone, and can be taken again."""


def halt_at_once(
    database: Database, name: str, at: float, actor: str, reason: str, try_to_carry_out: Callable[[], object]
) -> str:
    """Put a halt in force, and say how far it has come. Whoever carries it out ends the grants as of `at`."""
    with database.read() as db:
        before = db.value(_REVOKED, name, at)
    ask_for_halt(database, request := HaltRequest(secrets.token_hex(8), name, at, actor, reason))
    try_to_carry_out()
    with database.read() as db:
        if all(each.id != request.id for each in waiting_halts(database, db, name)):
            return f"{name} is halted. Unused grants revoked: {db.value(_REVOKED, name, at) - before:,}."
    return (
        f"{name} is halted, and no grant can be made or redeemed."
        " The audit log and the notices follow once the write that is under way has ended."
    )


def ask_for_halt(database: Database, request: HaltRequest) -> None:
    if not database.is_sqlite:
        with database.write() as db:
            db.run("INSERT INTO halt_requests (id, name, at, actor, reason) VALUES (?, ?, ?, ?, ?)", *request)
        return
    try:
        while not _file(request, Path(str(database))):
            continue
    except OSError as error:
        raise Unavailable(f"the halt cannot be written down beside {database}: {error.strerror}") from None


def waiting_halts(database: Database, db: Connection, name: str) -> list[HaltRequest]:
    """The oldest first. In a view, call it before the first query: a file that is gone by then has been committed."""
    if not database.is_sqlite:
        rows = db.rows("SELECT id, name, at, actor, reason FROM halt_requests WHERE name = ? ORDER BY at", name)
        return list(map(HaltRequest._make, rows))
    done = "SELECT 1 FROM notices n JOIN rollouts r ON r.id = n.rollout WHERE r.name = ? AND n.condition = ?"
    filed = [each for each in _filed(database) if each.name == name]
    return sorted((each for each in filed if not db.value(done, name, each.condition)), key=lambda each: each.at)


def strike_off(database: Database, db: Connection, request: HaltRequest) -> None:
    """As of the commit of this transaction."""

    def remove() -> None:
        with suppress(OSError):
            (_folder(str(database)) / f"{request.id}.json").unlink()
            _folder(str(database)).rmdir()

    if database.is_sqlite:
        db.after_commit.append(remove)
    else:
        db.run("DELETE FROM halt_requests WHERE id = ?", request.id)


def _file(request: HaltRequest, database: Path) -> bool:
    """False if the folder went with an earlier request just as this one was to go in."""
    folder, like = _folder(str(database)), database.stat()
    draft = folder / f"{request.id}.part"
    with suppress(FileNotFoundError):
        with suppress(FileExistsError):
            folder.mkdir()
            _share(folder, like)
        draft.write_text(json.dumps(request))
        _share(draft, like)
        _sync(draft)
        draft.rename(draft.with_suffix(".json"))
        with suppress(FileNotFoundError):  # It has been carried out already.
            _sync(folder)
        _sync(folder.parent)
        return True
    return False


def _filed(database: Database) -> list[HaltRequest]:
    folder, found = _folder(str(database)), []
    try:
        for name in os.listdir(folder):  # noqa: PTH208 (every turn looks, and pathlib takes several times as long)
            with suppress(FileNotFoundError):
                found += [HaltRequest(*json.loads((folder / name).read_text()))] if name.endswith(".json") else []
    except FileNotFoundError:
        pass
    except (OSError, ValueError, TypeError) as error:
        raise Unavailable(f"a halt may be waiting in {folder}, which cannot be read: {error}") from None
    return found


def _folder(database: str) -> Path:
    """Beside the real file, like SQLite's own log, so that every path to the database leads to it."""
    return Path(f"{os.path.realpath(database)}-halts")


def _share(path: Path, like: os.stat_result) -> None:
    """Whoever can write the database can read the request and remove it, also if root has made it."""
    mode = like.st_mode & 0o666
    path.chmod(mode | (mode & 0o444) >> 2 if path.is_dir() else mode)
    with suppress(PermissionError):
        os.chown(path, like.st_uid if os.geteuid() == 0 else -1, like.st_gid)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
