"""`greenroom dead-letters`."""

from typing import Annotated

import typer

from rollout.cli.options import Json, Limit, Reason, Which, print_json
from rollout.cli.stores import Actor, Store, request_of, with_store
from rollout.cli.terminal import printable
from rollout.state.actors import valid_words
from shadow.errors import InputError

_ALL = "all"
_RECORD_SHOWN = 200


@with_store
def dead_letters(
    which: Which = None,
    *,
    store: Store,
    retry: Annotated[bool, typer.Option("--retry", help="First try them again with the current mapping.")] = False,
    dismiss: Annotated[
        list[str] | None,
        typer.Option("--dismiss", metavar="ID", help=f"Give up on this record, or on `{_ALL}`. Can be repeated."),
    ] = None,
    by: Actor = None,
    reason: Reason = "",
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """List the rejected records, with their places and causes."""
    from rollout.operations.dead_letters import (
        Dismissal,
        count_dead_letters,
        dismiss_dead_letters,
        list_dead_letters,
        retry_dead_letters,
    )
    from rollout.operations.operation import Nothing, Paging

    dismissal = None
    if dismiss:
        store.act_as(by)
        if not reason:
            raise InputError("--dismiss needs --reason TEXT, for the audit log")
        ids, reason = _ALL if _ALL in dismiss else dismiss, valid_words("--reason", reason)
        dismissal = request_of(Dismissal, {"ids": "--dismiss"}, ids=ids, reason=reason)
    name = store.rollout(which)
    if retry:
        again = store.ask(retry_dead_letters, Nothing(), name)
        typer.echo(f"Tried {again.tried:,} again, and {again.still_rejected:,} are still rejected.", err=True)
    if dismissal:
        typer.echo(f"Dead letters dismissed: {store.ask(dismiss_dead_letters, dismissal, name).dismissed:,}.", err=True)
    letters = store.listing(list_dead_letters, Paging(), name, limit, lambda each: each.id)
    if as_json:
        print_json(letters)
        return
    total = store.ask(count_dead_letters, Nothing(), name).rejected
    for letter in letters:
        print(printable(f"{letter.at}  {letter.kind}  {letter.place}: {letter.cause}"))
        record = letter.record or ""
        print(printable(f"  {letter.id}  {record[:_RECORD_SHOWN]}{'…' if record[_RECORD_SHOWN:] else ''}"))
    if total > len(letters) or not total:
        print(f"{total - len(letters):,} more; raise --limit to see them." if total else "No dead letters.")
