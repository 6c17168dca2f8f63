"""`greenroom allowance`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import Json, Which, print_json
from rollout.cli.stores import Actor, Store, with_store
from rollout.cli.terminal import printable

if TYPE_CHECKING:
    from rollout.applying.allowances import StoredAllowance
    from rollout.contract.allowance import Allowance

app = typer.Typer(
    help="Say what a team's contract may name.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def of(path: Annotated[Path, typer.Argument(metavar="CONTRACT", help="A contract file.")]) -> None:
    """Print the smallest allowance that a contract stays within."""
    from rollout.contract.allowance import Allowance
    from rollout.contract.loader import load_contract

    _print_yaml(Allowance.just_for(load_contract(path).contract))


@app.command("set")
@with_store
def set_(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The allowance, in YAML.")],
    *,
    store: Store,
    by: Actor = None,
    as_json: Json = False,
) -> None:
    """Replace a rollout's allowance. On a server, only the admin may."""
    from rollout.contract.allowance import Allowance
    from rollout.contract.document import read_text
    from rollout.contract.typed_files import parse_typed
    from rollout.operations import contracts

    store.act_as(by)
    allowance = parse_typed(read_text(path), str(path), Allowance)
    stored = store.ask(contracts.allow, allowance, allowance.rollout)
    if as_json:
        print_json(stored)
    else:
        print(f"The operators of {allowance.rollout} may now apply contracts that stay within {printable(str(path))}.")
        _warn(stored)


@app.command()
@with_store
def show(which: Which = None, *, store: Store, as_json: Json = False) -> None:
    """Print a rollout's allowance, as a file for `allowance set`."""
    from rollout.operations import contracts
    from rollout.operations.operation import Nothing

    stored = store.ask(contracts.allowance, Nothing(), store.rollout(which))
    if as_json:
        print_json(stored)
    else:
        print(f"# Set by {printable(stored.set_by)} at {stored.set_at}.")
        _print_yaml(stored.allowance)
        _warn(stored)


def _print_yaml(allowance: "Allowance") -> None:
    from ruamel.yaml import YAML

    yaml = YAML()
    yaml.default_flow_style, yaml.width = False, 10_000
    yaml.dump(allowance.model_dump(mode="json", exclude_defaults=True), sys.stdout)


def _warn(stored: "StoredAllowance") -> None:
    for cause in stored.overstepped:
        typer.echo(f"warning: the contract in force goes beyond it until it is replaced: {printable(cause)}", err=True)
