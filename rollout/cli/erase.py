"""`greenroom erase`."""

from typing import Annotated

import typer

from rollout.cli.options import Json, Reason, Which, print_json
from rollout.cli.stores import Actor, Store, request_of, with_store
from rollout.state.actors import valid_words


@with_store
def erase(
    subject: Annotated[str, typer.Option("--subject", metavar="ID", help="The customer, by the tasks' `subject`.")],
    reason: Reason,
    which: Which = None,
    by: Actor = None,
    *,
    store: Store,
    as_json: Json = False,
) -> None:
    """Erase the text of one customer's tasks, for good. Counts and the audit log stay."""
    from rollout.operations.erasure import Erasure, erase

    store.act_as(by)
    asked = request_of(Erasure, subject=subject, reason=valid_words("--reason", reason))
    erased = store.ask(erase, asked, store.rollout(which))
    if as_json:
        print_json(erased)
        return
    print(f"Tasks erased: {erased.tasks:,}. Dead letters erased: {erased.dead_letters:,}.")
    if not erased.tasks:
        print("No task has this subject. Check its spelling, and that the contract maps `subject`.")
    if erased.unattributed:
        print(f"Dead letters that name no subject or task, and keep their text: {erased.unattributed:,}.")
