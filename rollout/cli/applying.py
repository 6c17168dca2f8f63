"""`greenroom diff`, `apply` and `revert`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import Contracts, Json, Reason, print_json
from rollout.cli.stores import Actor, Store, request_of, with_store
from rollout.cli.terminal import print_list, printable, say

if TYPE_CHECKING:
    from rollout.applying.effects import ContractDiff

_Contract = Annotated[Path, typer.Argument(metavar="CONTRACT", help="The rollout's contract file.")]


@with_store
def diff(path: _Contract, *, store: Store, as_json: Json = False) -> None:
    """Say what applying a contract would do. It exits with 1 if your token may not apply it."""
    from rollout.operations import contracts

    name, text = _read(path)
    found = store.ask(contracts.diff, request_of(contracts.WrittenContract, contract=text), name)
    if as_json:
        print_json(found)
    elif found.present is None:
        _print(found, f"{name} would be a new rollout.")
    elif found.revision == found.present:
        _print(found, f"{name} is under this contract already, as revision {found.present}.")
    else:
        _print(found, f"{name} would go from revision {found.present} to {found.revision}.")
    if found.not_allowed:
        raise typer.Exit(1)


@with_store
def apply(
    path: _Contract,
    *,
    store: Store,
    by: Actor = None,
    reason: Annotated[str | None, typer.Option("--reason", help="Why you do this, for the audit log.")] = None,
    as_json: Json = False,
) -> None:
    """Put a contract in force, as a new revision or a new rollout, with no restart."""
    from rollout.operations import contracts

    store.act_as(by)
    name, text = _read(path)
    done = store.ask(contracts.apply, request_of(contracts.Application, contract=text, reason=reason), name)
    if as_json:
        print_json(done)
    elif done.present is None:
        _print(done, f"{name} is a new rollout.")
    elif done.revision == done.present:
        _print(done, f"{name} is under this contract already, as revision {done.present}.")
    else:
        _print(done, f"Revision {done.revision} of {name} is in force.")


@with_store
def revert(paths: Contracts, *, store: Store, by: Actor = None, reason: Reason) -> None:
    """Put an earlier contract back in force, however old its file is."""
    from rollout.operations import contracts

    store.act_as(by)
    for name, text in [_read(path) for path in paths]:
        done = store.ask(contracts.revert, request_of(contracts.Reversion, contract=text, reason=reason), name)
        print(printable(done.result))


def _read(path: Path) -> tuple[str, str]:
    """A contract's name and text. It is checked here too, so that a fault is named with this file."""
    from rollout.contract.loader import parse_contract, read_contract

    text, _ = read_contract(path)
    return parse_contract(text, str(path)).contract.name, text


def _print(found: "ContractDiff", headline: str) -> None:
    say(headline)
    print()
    sections = {
        "What changes": found.changes,
        "What widens": found.widens,
        "What needs approval": found.needs_approval,
        "Which evidence starts anew": found.starts_anew,
        "What else follows": found.follows,
        "Why your token may not apply it": found.not_allowed,
    }
    for heading, lines in sections.items():
        print_list(heading, lines)
    absent = {
        "Nothing widens.": found.widens,
        "Nothing needs approval.": found.needs_approval,
        "No evidence starts anew.": found.starts_anew,
    }
    if found.changes and (calm := [sentence for sentence, lines in absent.items() if not lines]):
        say(" ".join(calm))
