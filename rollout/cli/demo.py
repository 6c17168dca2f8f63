"""`greenroom demo`."""

import secrets
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from shadow.errors import InputError
from shadow.network.ports import listen

if TYPE_CHECKING:
    from rollout.contract.loader import ContractFile
    from rollout.demo.story import History
    from shadow.store.database import Database

_LOOPBACK = "127.0.0.1"
_DATABASE = "greenroom.db"
_WIDEST = 110
_TONES = {"pass": "green", "hold": "yellow", "fail": "red", None: "dim"}


def demo(
    once: Annotated[bool, typer.Option("--once", help="Print the story and exit.")] = False,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Serve the console on this port afterwards, also without a terminal."),
    ] = None,
) -> None:
    """Run five weeks of a rollout on generated traffic, in a temporary folder, and serve its console."""
    from rich.console import Console

    from rollout.demo.narration import INTRODUCTION
    from rollout.demo.scripts import served_scripts
    from rollout.demo.story import AGENTS, play
    from rollout.migrations import open_database

    serves = not once and (port is not None or sys.stdout.isatty())
    port = _free_port(port or 0) if serves else None
    console = Console(highlight=False, markup=False)
    console.width = min(console.width, _WIDEST)
    console.print("Greenroom demo: the traffic is generated, and the pipeline is the real one.\n", style="bold")
    console.print(INTRODUCTION)
    with (
        TemporaryDirectory(prefix="greenroom-demo-") as folder,
        closing(open_database(Path(folder, _DATABASE))) as database,
        served_scripts(AGENTS) as address,
    ):
        with console.status("Simulating…"):
            history = play(database, Path(folder), address, time.time())
        _tell(history, console.width)
        if port:
            with suppress(KeyboardInterrupt):
                _serve(database, history.file, port)
        else:
            print("\nTo see all this in the console, run: greenroom demo --port 8080")


def _tell(history: "History", width: int) -> None:
    from rich.rule import Rule

    from rollout.cli.tables import Cell, labelled, show, styled
    from rollout.demo import narration

    days = [
        (f"Day {each.day}", styled(each.label, _TONES[each.tone]), each.sentence)
        for each in narration.timeline(history)
    ]
    sections: dict[str, Sequence[Sequence[Cell]]] = {
        "What happened": days,
        "In all": narration.totals(history),
        "One reading": narration.one_reading(history),
        "What waits for you": list(narration.chores(history)),
        f"Advice on {history.advice.version}": list(narration.advice_in_brief(history)),
    }
    for title, rows in sections.items():
        if rows:
            show("", Rule(styled(title, "bold"), align="left", style="dim"), labelled(rows), width=width)


def _serve(database: "Database", file: "ContractFile", port: int) -> None:
    from rollout.service.deployment import Deployment
    from rollout.service.logs import start_logging
    from rollout.service.server import run_service

    token = secrets.token_urlsafe(16)
    print("\nOpen the console in a browser, and sign in with the token:\n")
    print(f"Address  http://{_LOOPBACK}:{port}/rollouts/{file.contract.name}\nToken    {token}\n")
    print(f"Or in a terminal: greenroom status --db {file.folder / _DATABASE}")
    print("Ctrl-C stops the demo and removes that folder.\n", flush=True)
    start_logging()
    run_service(database, [file], Deployment(host=_LOOPBACK, port=port, admin_token=token))


def _free_port(wanted: int) -> int:
    """Give that port, or any for 0. Asking first refuses a taken one before the story is told."""
    try:
        with listen(_LOOPBACK, wanted) as probe:
            return int(probe.getsockname()[1])
    except InputError as error:
        raise InputError(f"{error}; give another --port") from None
