"""`greenroom token`."""

import time
from typing import Annotated

import typer

from rollout.cli.options import DEFAULT_DB, By, Db, Json, print_answer, print_json, stored_database
from rollout.state.actors import valid_name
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

    from rollout.access.tokens import Holder, add_token, changing_tokens

    try:
        holder = Holder.model_validate({"name": name, "role": role})
    except ValidationError as error:
        if (fault := error.errors()[0])["loc"] == ("role",):
            raise InputError(f"--role: {fault['msg']}") from None
        raise InputError("a token's name is up to 100 letters, digits and . @ + - _, as in ada@example.com") from None
    with stored_database(db) as database, changing_tokens(database) as connection:
        issued = add_token(connection, holder, valid_name(by), time.time())
    print_answer(as_json, issued, issued.token)
    if not as_json:
        typer.echo(f"This is the {role} token of {name}. Keep it now: it cannot be shown again.", err=True)


@app.command("list")
def list_(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """List the tokens' names and roles."""
    from rollout.access.tokens import list_tokens
    from rollout.cli.tables import print_table

    with stored_database(db) as database, database.read() as connection:
        tokens = list_tokens(connection)
    if as_json:
        print_json(tokens)
    else:
        rows = [
            (each.name, each.role, each.added_at[:10], each.added_by, (each.revoked_at or "")[:10]) for each in tokens
        ]
        print_table(("Name", "Role", "Added", "By", "Revoked"), rows, "No tokens.")


@app.command()
def revoke(name: Name, by: By = _NOBODY_NAMED, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Revoke a token. Every replica refuses it within a second."""
    from rollout.access.tokens import changing_tokens, revoke_token

    with stored_database(db) as database, changing_tokens(database) as connection:
        result = revoke_token(connection, name, valid_name(by), time.time())
    print_answer(as_json, {"result": result}, result)
