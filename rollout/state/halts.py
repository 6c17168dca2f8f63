"""A halt is written down before it has the rollout's lock, which a replay may hold for minutes.

Whoever gets the lock next carries the halt out before anything else. On PostgreSQL it waits in a row of its own. On
SQLite no row can be written meanwhile, so it waits in a file beside the database, which is just as durable.

`greenroom halt` has no time to import the declared tables, so this module names the few columns that it needs.
"""

import json
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import bindparam, column, exists, func, select, table, text

from shadow.errors import Unavailable
from shadow.store.database import Database
from shadow.store.sql import Connection, Prepared

#: Seconds for which a halt waits to be carried out at once. It is in force either way.
PATIENCE = 0.1

_REQUESTS = table("halt_requests", *map(column, ("id", "name", "at", "actor", "reason")))
_ROLLOUTS = table("rollouts", column("id"), column("name"))
_NOTICES = table("notices", column("rollout"), column("condition"))
_GRANTS = table("grants", column("rollout"), column("state"), column("ended_at"))

_WAITING = Prepared(select(_REQUESTS).where(_REQUESTS.c.name == bindparam("name")).order_by(_REQUESTS.c.at))
#: Whether a halt waits in PostgreSQL for the rollout `name`, as a column for a statement that has to run anyway.
IS_HALT_WAITING = exists().where(_REQUESTS.c.name == bindparam("name"))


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
    """A halt was asked for while a transaction was granting or redeeming. It is undone, and can be tried again."""


def halt_at_once(
    database: Database, name: str, at: float, actor: str, reason: str, try_to_carry_out: Callable[[], object]
) -> str:
    """Put a halt in force, and say how far it has come. Whoever carries it out ends the grants as of `at`."""
    with database.read() as db:
        before = _count_revoked(db, name, at)
    _ask(database, request := HaltRequest(secrets.token_hex(8), name, at, actor, reason))
    try_to_carry_out()
    with database.read() as db:
        if all(each.id != request.id for each in waiting_halts(database, db, name)):
            return f"{name} is halted. Unused grants revoked: {_count_revoked(db, name, at) - before:,}."
    return (
        f"{name} is halted, and no grant can be made or redeemed."
        " The audit log and the notices follow once the write that is under way has ended."
    )


def waiting_halts(database: Database, db: Connection, name: str) -> list[HaltRequest]:
    """The halts that are in force and not yet carried out, the oldest first.

    In a view, call it before the first query: a file that is gone by then has been committed.
    """
    if not database.is_sqlite:
        return list(map(HaltRequest._make, db.rows(_WAITING, name=name)))
    filed = [each for each in _filed(database) if each.name == name and not _is_carried_out(db, each)]
    return sorted(filed, key=lambda each: each.at)


def strike_off(database: Database, db: Connection, request: HaltRequest) -> None:
    """Remove a request that this transaction has carried out, as of its commit."""

    def remove() -> None:
        with suppress(OSError):
            (_folder(str(database)) / f"{request.id}.json").unlink()
            _folder(str(database)).rmdir()

    if database.is_sqlite:
        db.after_commit.append(remove)
    else:
        db.run(_REQUESTS.delete().where(_REQUESTS.c.id == request.id))


def stored_names(db: Connection) -> list[str]:
    """The rollouts that there are to halt."""
    return db.column(select(_ROLLOUTS.c.name))


def wait_for_lock(database: Database, name: str) -> None:
    """Take the rollout's lock and give it back. Raises `Unavailable` if it is not free within `PATIENCE`."""
    with database.write(PATIENCE) as db:
        db.rows(select(_ROLLOUTS.c.id).where(_ROLLOUTS.c.name == name).with_for_update())


def share_like(path: Path, database: os.stat_result) -> None:
    """Let whoever can write a SQLite file also read and remove this file or folder, even if root has made it."""
    mode = database.st_mode & 0o666
    path.chmod(mode | (mode & 0o444) >> 2 if path.is_dir() else mode)
    with suppress(PermissionError):
        os.chown(path, database.st_uid if os.geteuid() == 0 else -1, database.st_gid)


def _ask(database: Database, request: HaltRequest) -> None:
    if not database.is_sqlite:
        with database.write() as db:
            db.run(_REQUESTS.insert().values(request._asdict()))
        return
    try:
        while not _file(request, Path(str(database))):
            continue
    except OSError as error:
        raise Unavailable(f"the halt cannot be written down beside {database}: {error.strerror}") from None


def _count_revoked(db: Connection, name: str, at: float) -> int:
    # A partial index is used only if the query spells out its condition.
    is_unused = text("state IN ('expired', 'revoked', 'halted')")
    grants = select(func.count()).join_from(_GRANTS, _ROLLOUTS, _ROLLOUTS.c.id == _GRANTS.c.rollout).where(is_unused)
    return int(db.value(grants.where(_ROLLOUTS.c.name == name, _GRANTS.c.ended_at == at, _GRANTS.c.state == "halted")))


def _is_carried_out(db: Connection, request: HaltRequest) -> bool:
    notices = select(1).join_from(_NOTICES, _ROLLOUTS, _ROLLOUTS.c.id == _NOTICES.c.rollout)
    return bool(db.value(notices.where(_ROLLOUTS.c.name == request.name, _NOTICES.c.condition == request.condition)))


def _file(request: HaltRequest, database: Path) -> bool:
    """Write the request's file. Gives `False` if the folder was removed, with an earlier request, at that moment."""
    folder, like = _folder(str(database)), database.stat()
    draft = folder / f"{request.id}.part"
    with suppress(FileNotFoundError):
        with suppress(FileExistsError):
            folder.mkdir()
            share_like(folder, like)
        draft.write_text(json.dumps(request))
        share_like(draft, like)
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
        for name in os.listdir(folder):  # noqa: PTH208 (pathlib is too slow for every transaction)
            with suppress(FileNotFoundError):
                found += [HaltRequest(*json.loads((folder / name).read_text()))] if name.endswith(".json") else []
    except FileNotFoundError:
        pass
    except (OSError, ValueError, TypeError) as error:
        raise Unavailable(f"a halt may be waiting in {folder}, which cannot be read: {error}") from None
    return found


def _folder(database: str) -> Path:
    """It lies beside the real file, like SQLite's own log, so that every path to the database leads to it."""
    return Path(f"{os.path.realpath(database)}-halts")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
