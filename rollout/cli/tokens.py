"""`greenroom token`."""

from typing import Annotated

import typer

from rollout.cli.options import Json, print_answer, print_json
from rollout.cli.stores import Actor, Store, request_of, with_store

app = typer.Typer(help="Add, list and revoke the API's named tokens.", no_args_is_help=True, rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", help="What the audit log calls its holder.")]

_NOBODY_NAMED = "command line"


@app.command()
@with_store
def add(
    name: Name,
    role: Annotated[str, typer.Option("--role", help="viewer, ingest, reviewer, dispatcher or operator.")],
    rollouts: Annotated[
        list[str] | None,
        typer.Option("--rollout", metavar="NAME", help="Only for this rollout, and not for all. Can be repeated."),
    ] = None,
    expires_in: Annotated[
        str | None, typer.Option("--expires-in", metavar="DURATION", help="How long it lasts, such as 90d.")
    ] = None,
    expires_at: Annotated[
        str | None, typer.Option("--expires-at", metavar="TIME", help="When it expires, such as 2030-06-30T12:00Z.")
    ] = None,
    by: Actor = None,
    *,
    store: Store,
    as_json: Json = False,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    from rollout.operations.tokens import NewToken, add_token

    store.act_as(by, _NOBODY_NAMED)
    spelt = {
        "name": "a token's name is up to 100 letters, digits and . @ + - _, as in ada@example.com",
        "rollouts": "--rollout",
    }
    holder = request_of(
        NewToken, spelt, name=name, role=role, rollouts=rollouts, expires_in=expires_in, expires_at=expires_at
    )
    issued = store.ask(add_token, holder)
    print_answer(as_json, issued, issued.token)
    if not as_json:
        reach = f", for {', '.join(issued.rollouts)}" if issued.rollouts else ""
        until = f", until {_minute(issued.expires_at)} UTC" if issued.expires_at else ""
        typer.echo(
            f"This is the {role} token of {name}{reach}{until}. Keep it now: it cannot be shown again.", err=True
        )


@app.command("list")
@with_store
def list_(store: Store, as_json: Json = False) -> None:
    """List the tokens' names, roles and rollouts, and when each expires."""
    from rollout.cli.tables import print_table
    from rollout.operations.operation import Nothing
    from rollout.operations.tokens import list_tokens

    tokens = store.ask(list_tokens, Nothing())
    if as_json:
        print_json(tokens)
        return
    rows = [
        (
            each.name,
            each.role,
            ", ".join(each.rollouts) if each.rollouts else "(all)",
            _minute(each.expires_at) if each.expires_at else "never",
            each.added_at[:10],
            each.added_by,
            (each.revoked_at or "")[:10],
        )
        for each in tokens
    ]
    print_table(("Name", "Role", "Rollouts", "Expires (UTC)", "Added", "By", "Revoked"), rows, "No tokens.")


@app.command()
@with_store
def revoke(name: Name, by: Actor = None, *, store: Store, as_json: Json = False) -> None:
    """Revoke a token. Every replica refuses it within a second."""
    from rollout.operations.tokens import TokenName, revoke_token

    store.act_as(by, _NOBODY_NAMED)
    revoked = store.ask(revoke_token, request_of(TokenName, {"name": "NAME"}, name=name))
    print_answer(as_json, revoked, revoked.result)


def _minute(time: str) -> str:
    return time[:16].replace("T", " ")
