"""A halt from the command line is written down before the rest of Greenroom is imported, which takes a second."""

import time
from contextlib import closing, suppress
from functools import partial
from os.path import isfile
from pathlib import Path

from rollout.migrations import open_database
from rollout.state.audit import GREENROOM
from rollout.state.halts import PATIENCE, halt_at_once, waiting_halts
from shadow.errors import Unavailable
from shadow.store.database import Database

_LONGEST = 2000


def halt_early(db: str, which: str | None, by: str, reason: str) -> str | None:
    """What came of it. `None` for an order that may be wrong, which the usual way takes or explains."""
    by, reason = by.strip(), reason.strip()
    if by.lower() == GREENROOM or not all(0 < len(each) <= _LONGEST and each.isprintable() for each in (by, reason)):
        return None
    with closing(open_database(db, create=False)) as database:
        with database.read() as connection:
            names = [name for (name,) in connection.rows("SELECT name FROM rollouts")]
        if which and which not in names and isfile(which):  # noqa: PTH113 (never raises)
            from rollout.contract.loader import load_contract

            which = load_contract(Path(which)).contract.name
        named = [name for name in names if which in (None, name)]
        if len(named) != 1:
            return None
        return halt_at_once(database, named[0], time.time(), by, reason, partial(_carry_out, database, named[0]))


def _carry_out(database: Database, name: str) -> None:
    """Only if nobody else is at work on the rollout, since they would do it sooner."""
    with suppress(Unavailable):
        with database.write(PATIENCE) as db:
            db.rows("SELECT id FROM rollouts WHERE name = ? FOR UPDATE", name)
        time.sleep(PATIENCE)
        with database.read() as db:
            if not waiting_halts(database, db, name):
                return
        from rollout.rollout import Rollout

        Rollout(database, name).heed_halts()
