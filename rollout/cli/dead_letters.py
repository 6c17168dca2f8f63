"""`greenroom dead-letters`."""

from dataclasses import asdict
from typing import Annotated

import typer

from rollout.cli.options import DEFAULT_DB, By, Db, Json, Limit, Reason, Which, print_json, stored_rollout
from rollout.cli.terminal import printable
from rollout.state.actors import valid_name
from shadow.errors import InputError
from shadow.times import format_time

_ALL = "all"
_RECORD_SHOWN = 200


def dead_letters(
    which: Which = None,
    db: Db = DEFAULT_DB,
    retry: Annotated[bool, typer.Option("--retry", help="First try them again with the current mapping.")] = False,
    dismiss: Annotated[
        list[str] | None,
        typer.Option("--dismiss", metavar="ID", help=f"Give up on this record, or on `{_ALL}`. Can be repeated."),
    ] = None,
    by: By = "",
    reason: Reason = "",
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """List the rejected records, with their places and causes."""
    from consumers.dead_letters import count_rejected, list_dead_letters
    from rollout.upkeep.retries import dismiss_dead_letters, retry_dead_letters

    if dismiss and not (by and reason):
        raise InputError("--dismiss needs --by NAME and --reason TEXT, for the audit log")
    with stored_rollout(db, which) as rollout:
        if retry:
            tried, rejected = retry_dead_letters(rollout)
            typer.echo(f"Tried {tried:,} again, and {rejected:,} are still rejected.", err=True)
        if dismiss:
            dismissed = dismiss_dead_letters(rollout, None if _ALL in dismiss else dismiss, valid_name(by), reason)
            typer.echo(f"Dead letters dismissed: {dismissed:,}.", err=True)
        with rollout.view() as view:
            letters = list_dead_letters(view.db, view.state.id, limit, 0, view.state.contract.privacy)
            total = count_rejected(view.db, view.state.id)
    if as_json:
        print_json([asdict(letter) | {"at": format_time(letter.at)} for letter in letters])
        return
    for letter in letters:
        print(printable(f"{format_time(letter.at)}  {letter.kind}  {letter.place}: {letter.cause}"))
        record = letter.record or ""
        print(printable(f"  {letter.id}  {record[:_RECORD_SHOWN]}{'…' if record[_RECORD_SHOWN:] else ''}"))
    if total > len(letters) or not total:
        print(f"{total - len(letters):,} more; raise --limit to see them." if total else "No dead letters.")
