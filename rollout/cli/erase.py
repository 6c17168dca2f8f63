"""`greenroom erase`."""

from typing import Annotated

import typer

from rollout.cli.options import DEFAULT_DB, By, Db, Json, Reason, Which, print_json, stored_rollout
from rollout.state.actors import valid_name, valid_words


def erase(
    subject: Annotated[str, typer.Option("--subject", metavar="ID", help="The customer, by the tasks' `subject`.")],
    by: By,
    reason: Reason,
    which: Which = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Erase the text of one customer's tasks, for good. Counts and the audit log stay."""
    from rollout.upkeep.erasure import erase_subject

    reason = valid_words("--reason", reason)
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
