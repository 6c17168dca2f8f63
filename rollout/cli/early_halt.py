"""A halt from the command line is written down before the rest of Greenroom is imported, which takes a second."""

import time
from contextlib import closing, suppress
from functools import partial
from os.path import isfile
from pathlib import Path

from rollout.migrations import open_database
from rollout.state.halts import PATIENCE, halt_at_once, stored_names, wait_for_lock, waiting_halts
from shadow.errors import Unavailable
from shadow.store.database import Database


def halt_early(db: str, which: str | None, actor: str, reason: str) -> str | None:
    """Halt a rollout, and say what came of it. Gives `None` if it is unclear which, for the usual way to explain."""
    with closing(open_database(db, create=False)) as database:
        with database.read() as connection:
            names = stored_names(connection)
        if which and which not in names and isfile(which):  # noqa: PTH113 (never raises)
            from rollout.contract.loader import load_contract

            which = load_contract(Path(which)).contract.name
        named = [name for name in names if which in (None, name)]
        if len(named) != 1:
            return None
        return halt_at_once(database, named[0], time.time(), actor, reason, partial(_carry_out, database, named[0]))


def _carry_out(database: Database, name: str) -> None:
    """Carry out the halt, unless another process is at work on the rollout and would do it sooner."""
    with suppress(Unavailable):
        wait_for_lock(database, name)
        time.sleep(PATIENCE)
        with database.read() as db:
            if not waiting_halts(database, db, name):
                return
        from rollout.rollout import Rollout

        Rollout(database, name).heed_halts()
