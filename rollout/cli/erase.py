"""`greenroom erase`."""

from typing import Annotated

import typer

from rollout.cli.options import DEFAULT_DB, By, Db, Json, Which, print_json, stored_rollout, valid_name
from rollout.cli.orders import Reason
from shadow.errors import InputError


def erase(
    subject: Annotated[str, typer.Option("--subject", metavar="ID", help="The subject, as the tasks name it.")],
    by: By,
    reason: Reason,
    which: Which = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Erase the text of one subject's tasks, for good. Counts and the audit log stay."""
    from pydantic import ValidationError

    from rollout.ladder.commands import Order
    from rollout.upkeep.erasure import erase_subject

    try:
        reason = Order(reason=reason).reason
    except ValidationError as error:
        raise InputError(f"--reason: {error.errors()[0]['msg']}") from None
    with stored_rollout(db, which) as rollout:
        erased = erase_subject(rollout, subject, valid_name(by), reason)
    if as_json:
        print_json(erased._asdict())
        return
    print(f"Tasks erased: {erased.tasks:,}. Dead letters erased: {erased.dead_letters:,}.")
    if not erased.tasks:
        print("No task has this subject. Check its spelling, and that the contract maps `subject`.")
    if erased.unattributed:
        print(f"Dead letters that name no subject or task, and keep their text: {erased.unattributed:,}.")
