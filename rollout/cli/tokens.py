"""`greenroom token`."""

import time
from contextlib import closing
from typing import Annotated

import typer

from rollout.cli.options import DEFAULT_DB, By, Db, Json, print_json, valid_name
from shadow.errors import InputError

app = typer.Typer(help="Add, list and revoke the API's named tokens.", no_args_is_help=True, rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", help="What the audit log calls its holder.")]

_NOBODY_NAMED = "command line"


@app.command()
def add(
    name: Name,
    role: Annotated[str, typer.Option("--role", help="viewer, ingest, reviewer, dispatcher or operator.")],
    by: By = _NOBODY_NAMED,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    from pydantic import ValidationError

    from rollout.access.tokens import Holder, add_token, log_tokens
    from rollout.migrations import open_database

    try:
        holder = Holder.model_validate({"name": name, "role": role})
    except ValidationError as error:
        if (fault := error.errors()[0])["loc"] == ("role",):
            raise InputError(f"--role: {fault['msg']}") from None
        raise InputError("a token's name is up to 100 letters, digits and . @ + - _, as in ada@example.com") from None
    with closing(open_database(db, create=False)) as database:
        with database.write() as connection:
            issued = add_token(connection, holder, valid_name(by), time.time())
        log_tokens(database)
    if as_json:
        print_json(issued.model_dump())
    else:
        print(issued.token)
        typer.echo(f"This is the {role} token of {name}. Keep it now: it cannot be shown again.", err=True)


@app.command("list")
def list_(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """List the tokens' names and roles."""
    from rollout.access.tokens import list_tokens
    from rollout.cli.report import print_table
    from rollout.migrations import open_database

    with closing(open_database(db, create=False)) as database, database.read() as connection:
        tokens = list_tokens(connection)
    if as_json:
        print_json([token.model_dump() for token in tokens])
    else:
        rows = [
            (each.name, each.role, each.added_at[:10], each.added_by, (each.revoked_at or "")[:10]) for each in tokens
        ]
        print_table(("Name", "Role", "Added", "By", "Revoked"), rows, "No tokens.")


@app.command()
def revoke(name: Name, by: By = _NOBODY_NAMED, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Revoke a token. Every replica refuses it within a second."""
    from rollout.access.tokens import log_tokens, revoke_token
    from rollout.migrations import open_database

    with closing(open_database(db, create=False)) as database:
        with database.write() as connection:
            result = revoke_token(connection, name, valid_name(by), time.time())
        log_tokens(database)
    if as_json:
        print_json({"result": result})
    else:
        print(result)
