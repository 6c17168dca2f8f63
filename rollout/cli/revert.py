"""`greenroom revert`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from rollout.cli.options import DEFAULT_DB, By, Db, valid_name
from rollout.cli.orders import Reason
from rollout.cli.terminal import printable
from shadow.errors import InputError


def revert(
    contracts: Annotated[list[Path], typer.Argument(metavar="CONTRACT...", help="One contract for each rollout.")],
    by: By,
    reason: Reason,
    db: Db = DEFAULT_DB,
) -> None:
    """Put an earlier contract back in force, however old its file is."""
    from pydantic import ValidationError

    from rollout.contract.loader import load_contract
    from rollout.ladder import revisions
    from rollout.ladder.commands import Order
    from rollout.ladder.revisions import waiting_loosening
    from rollout.migrations import open_database
    from rollout.rollout import Rollout

    try:
        actor, reason = valid_name(by), Order(reason=reason).reason
    except ValidationError as error:
        raise InputError(f"--reason: {error.errors()[0]['msg']}") from None
    files = [load_contract(path) for path in contracts]
    with closing(open_database(db, create=False)) as database:
        for file in files:
            with Rollout(database, file.contract.name).transaction() as tx:
                done, loosening = revisions.revert(tx, file, actor, reason), waiting_loosening(tx.state)
            print(printable(f"{done} {loosening.notice}" if loosening else done))
