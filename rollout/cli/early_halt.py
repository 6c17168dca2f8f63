"""A halt from the command line is written down before the rest of Greenroom is imported, which takes a second."""

import time
from contextlib import suppress
from functools import partial

from rollout.state.halts import PATIENCE, halt_at_once, wait_for_lock, waiting_halts
from shadow.errors import Unavailable
from shadow.store.database import Database


def halt_early(database: Database, name: str, actor: str, reason: str) -> str:
    """Halt a stored rollout, and say what came of it."""
    return halt_at_once(database, name, time.time(), actor, reason, partial(_carry_out, database, name))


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
