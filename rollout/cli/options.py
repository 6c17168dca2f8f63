"""The options that several commands share, and what they lead to."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from os.path import isfile  # Unlike pathlib's, it never raises.
from typing import TYPE_CHECKING, Annotated

import typer

from shadow.errors import InputError

if TYPE_CHECKING:
    from rollout.rollout import Rollout

DEFAULT_DB = "greenroom.db"

Db = Annotated[
    str,
    typer.Option("--db", envvar="GREENROOM_DB", metavar="DB", help="A SQLite file, or a postgresql:// URL."),
]
By = Annotated[str, typer.Option("--by", envvar="GREENROOM_BY", metavar="NAME", help="Who you are, for the record.")]
Limit = Annotated[int, typer.Option("--limit", min=1, max=10**9, help="How many to list.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Version = Annotated[str | None, typer.Option("--version", help="The agent version. By default, the contract's.")]
GatewayHost = Annotated[
    str, typer.Option(envvar="GREENROOM_GATEWAY_HOST", help="The address on which the agents' gateway listens.")
]
GatewayPort = Annotated[
    int, typer.Option(envvar="GREENROOM_GATEWAY_PORT", min=0, max=65535, help="Its port. 0 takes a free one.")
]
GatewayUrl = Annotated[
    str | None, typer.Option(envvar="GREENROOM_GATEWAY_URL", help="How agents reach this process's gateway.")
]
Which = Annotated[
    str | None,
    typer.Argument(metavar="[ROLLOUT]", help="Its name or its contract file. Not needed if there is only one."),
]


class LogFormat(StrEnum):
    text = "text"
    json = "json"


Logs = Annotated[LogFormat, typer.Option(envvar="GREENROOM_LOG_FORMAT", help="The form of the log's lines.")]


def seconds(value: float) -> float:
    if not 0.05 <= value <= 3600:  # Unlike Typer's own range, this refuses nan.
        raise typer.BadParameter(f"{value:g} is not between 0.05 and 3600 seconds")
    return value


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def valid_name(by: str) -> str:
    from pydantic import TypeAdapter, ValidationError

    from rollout.ladder.commands import Words
    from rollout.state.audit import GREENROOM

    try:
        name: str = TypeAdapter(Words).validate_python(by)
    except ValidationError as error:
        raise InputError(f"--by: {error.errors()[0]['msg']}") from None
    if name.lower() == GREENROOM:
        raise InputError(f'--by: "{name}" stands for what no person did; give your own name')
    return name


@contextmanager
def stored_rollout(db: str, which: str | None) -> Iterator["Rollout"]:
    from pathlib import Path

    from rollout.contract.loader import load_contract
    from rollout.migrations import open_database
    from rollout.rollout import Rollout, rollout_names

    with closing(open_database(db, create=False)) as database:
        with database.read() as connection:
            names = rollout_names(connection)
        if not names:
            raise InputError(f"{database} holds no rollouts; run `greenroom serve` or `greenroom replay` first")
        if which is None and len(names) > 1:
            raise InputError(f"{database} holds several rollouts; name one of {', '.join(names)}")
        if which and which not in names and (isfile(which) or which.endswith((".yaml", ".yml"))):  # noqa: PTH113
            which = load_contract(Path(which)).contract.name
        rollout = Rollout(database, which or names[0])
        rollout.witness.look()  # So that a restore shows before any service has run.
        yield rollout
