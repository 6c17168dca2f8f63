"""`greenroom demo`."""

import secrets
import sys
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from shadow.errors import InputError
from shadow.network.ports import listen

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from rollout.contract.loader import ContractFile
    from rollout.demo.narration import NarratedLine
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

    from rollout.demo import narration
    from rollout.demo.story import play
    from rollout.migrations import open_database

    serves = not once and (port is not None or sys.stdout.isatty())
    port = _free_port(port or 0) if serves else None
    console = Console(highlight=False, markup=False)
    console.width = min(console.width, _WIDEST)
    console.print("Greenroom demo: the traffic is generated, and the pipeline is the real one.\n", style="bold")
    console.print(narration.INTRODUCTION)
    with (
        TemporaryDirectory(prefix="greenroom-demo-") as folder,
        closing(open_database(Path(folder, _DATABASE))) as database,
    ):
        with console.status("Simulating…"):
            history = play(database, Path(folder), time.time())
        _tell(history, console)
        if port:
            with suppress(KeyboardInterrupt):
                _serve(database, history.file, port, console)
        else:
            console.print("\nTo see all this in the console, run: greenroom demo --port 8080")


def _tell(history: "History", console: "Console") -> None:
    from rollout.demo import narration

    _heading("What happened", console)
    console.print(_lines(narration.timeline(history)))
    console.print(f"\n{narration.moral(history)}")
    console.print(narration.effort(history))
    console.print(narration.GLOSSARY, style="dim")

    if reading := narration.one_reading(history):
        _heading("One reading", console)
        console.print(_labelled(reading))

    _heading("What waits for you", console)
    console.print(_labelled(narration.chores(history)))


def _heading(title: str, console: "Console") -> None:
    from rich.text import Text

    console.print()
    console.rule(Text(title, "bold"), align="left", style="dim")


def _labelled(rows: Iterable[tuple[str, str]]) -> "Table":
    from rich.table import Table

    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    for label, text in rows:
        grid.add_row(label, text)
    return grid


def _lines(lines: list["NarratedLine"]) -> "Table":
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True)
    grid.add_column()
    for line in lines:
        grid.add_row(f"Day {line.day}", Text(line.label, _TONES[line.tone]), line.sentence)
    return grid


def _serve(database: "Database", file: "ContractFile", port: int, console: "Console") -> None:
    from rollout.service.deployment import Deployment
    from rollout.service.logs import start_logging
    from rollout.service.server import run_service

    token = secrets.token_urlsafe(16)
    _heading("Open the console", console)
    console.print(f"Address  http://{_LOOPBACK}:{port}/rollouts/{file.contract.name}", soft_wrap=True, style="bold")
    console.print(f"Token    {token}\n", style="bold")
    console.print(f"Or in a terminal: greenroom status --db {file.folder / _DATABASE}", soft_wrap=True)
    console.print("Ctrl-C stops the demo and removes that folder.\n")
    start_logging()
    run_service(database, [file], Deployment(host=_LOOPBACK, port=port, admin_token=token))


def _free_port(wanted: int) -> int:
    """That port, or any for 0. Asking first refuses a taken one before the story is told."""
    try:
        with listen(_LOOPBACK, wanted) as probe:
            return int(probe.getsockname()[1])
    except InputError as error:
        raise InputError(f"{error}; give another --port") from None
