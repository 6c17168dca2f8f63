"""The options that several commands share, and what they lead to."""

import inspect
import json
import os
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rollout.cli.terminal import printable
from shadow.errors import InputError

if TYPE_CHECKING:
    from shadow.gateway.server import GatewayAddress

Command = Callable[..., Any]

DEFAULT_DB = "greenroom.db"


def setting(flag: str, help: str, **more: Any) -> Any:
    """An option that an environment variable can give too: `GREENROOM_STEP_EVERY` for `--step-every`."""
    return typer.Option(flag, envvar=f"GREENROOM_{flag[2:].upper().replace('-', '_')}", help=help, **more)


def read_secret(variable: str) -> str | None:
    """From `VARIABLE`, or the file in `VARIABLE_FILE`. Never a flag, since all can read a process's arguments."""
    value, path = os.environ.get(variable), os.environ.get(f"{variable}_FILE")
    if value and path:
        raise InputError(f"{variable} and {variable}_FILE are both set; keep one")
    try:
        raw = Path(path).read_bytes() if path else os.fsencode(value or "")
        return raw.decode("utf-8-sig").rstrip("\r\n") or None
    except OSError as error:
        # The path is not quoted: it may be the password, in the wrong variable.
        raise InputError(f"the file in {variable}_FILE cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"the secret for {variable} is not UTF-8") from None


def source_of(context: typer.Context, parameter: str) -> Literal["flag", "variable", "default"]:
    """What gave a parameter its value."""
    source = getattr(context.get_parameter_source(parameter), "name", None)
    return "flag" if source == "COMMANDLINE" else "variable" if source == "ENVIRONMENT" else "default"


def _not_for_the_server(context: typer.Context, db: str) -> str:
    if source_of(context, "db") == "default" and os.environ.get("GREENROOM_URL"):
        raise InputError(
            f"`{context.command_path}` opens a database itself, and cannot go by way of GREENROOM_URL;"
            f" name the server's database with --db, or give --db {DEFAULT_DB} for the one in this folder"
        )
    return db


class LogFormat(StrEnum):
    text = "text"
    json = "json"


_DATABASE = "The database: a SQLite file, or a postgresql:// URL."
Db = Annotated[str, setting("--db", _DATABASE, metavar="DB")]
#: For a command that no server can carry out.
OwnDb = Annotated[str, setting("--db", _DATABASE, metavar="DB", callback=_not_for_the_server)]
Logs = Annotated[LogFormat, setting("--log-format", "Write the log as text, or as JSON Lines.")]
Reason = Annotated[str, typer.Option("--reason", help="Why you do this, for the audit log.")]
Limit = Annotated[int, typer.Option("--limit", min=1, max=10**9, help="List at most this many.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Version = Annotated[str | None, typer.Option("--version", help="The agent version. By default, the contract's.")]
Contracts = Annotated[list[Path], typer.Argument(metavar="CONTRACT...", help="One contract file for each rollout.")]
Which = Annotated[
    str | None,
    typer.Argument(metavar="[ROLLOUT]", help="The rollout's name or contract file. Not needed if there is only one."),
]
GatewayHost = Annotated[str, setting("--gateway-host", "The address on which the agents' gateway listens.")]
GatewayPort = Annotated[int, setting("--gateway-port", "The gateway's port. 0 takes a free one.", min=0, max=65535)]
GatewayUrl = Annotated[str | None, setting("--gateway-url", "The URL at which agents reach this process's gateway.")]


def options_for(parameter: str, build: Command) -> Callable[[Command], Command]:
    """A decorator by which commands share a group of options.

    The command line offers the parameters of `build` in place of the command's `parameter`, which gets what it builds.
    """
    options = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @wraps(command, updated=())
        def run(**given: Any) -> Any:
            built = build(**{name: given.pop(name) for name in options})
            return command(**given, **{parameter: built})

        parameters = [
            each.replace(kind=each.KEYWORD_ONLY)
            for own in inspect.signature(command).parameters.values()
            for each in (options.values() if own.name == parameter else [own])
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _gateway(
    gateway_host: GatewayHost = "127.0.0.1", gateway_port: GatewayPort = 0, gateway_url: GatewayUrl = None
) -> "GatewayAddress":
    from shadow.gateway.server import GatewayAddress

    return GatewayAddress(gateway_host, gateway_port, gateway_url)


#: For a command with a parameter `gateway: GatewayAddress`.
with_gateway = options_for("gateway", _gateway)


def seconds(value: float) -> float:
    """The `callback` of an option that is a short time."""
    if not 0.05 <= value <= 3600:  # Unlike Typer's own range, this refuses nan.
        raise typer.BadParameter(f"{value:g} is not between 0.05 and 3600 seconds")
    return value


def print_json(value: object) -> None:
    """Print plain values and pydantic models, or lists and dicts of them."""
    print(json.dumps(value, indent=2, allow_nan=False, default=lambda model: model.model_dump(mode="json")))


def print_answer(as_json: bool, value: object, *lines: str) -> None:
    """Print `value` for `--json`, and otherwise these lines, made safe for a terminal."""
    if as_json:
        print_json(value)
    else:
        print(*map(printable, lines), sep="\n")
