"""Tables and progress bars in a terminal. It imports Rich, so a command imports it only when it runs."""

from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from rollout.cli.terminal import printable

Cell = str | Text


def styled(cell: Cell, style: str = "") -> Text:
    """Text that is shown as it is: neither markup nor a control character in it has any effect."""
    return Text(printable(cell), style) if isinstance(cell, str) else cell


def table_of(headings: Sequence[str], rows: Iterable[Sequence[Cell]], right: Collection[str] = ()) -> Table:
    """The columns whose headings are in `right` hold figures, so they are aligned right and never wrapped."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        is_figure = heading in right
        table.add_column(styled(heading), justify="right" if is_figure else "left", no_wrap=is_figure, overflow="fold")
    for row in rows:
        table.add_row(*map(styled, row))
    return table


def labelled(rows: Iterable[Sequence[Cell]]) -> Table:
    """Pairs of a label and a sentence, each sentence wrapped beside its label."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*map(styled, row))
    return grid


def show(*parts: RenderableType, width: int | None = None) -> None:
    """Print each part on lines of its own. An empty string gives an empty line."""
    console = Console(highlight=False, width=width)
    for part in parts:
        console.print(styled(part) if isinstance(part, str) else part)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[Cell]], if_empty: str) -> None:
    show(table_of(headings, rows) if rows else if_empty)


def progress_bars() -> Progress:
    """For a `with` block. The bars go to standard error if that is a terminal, and vanish at the end."""
    errors = Console(stderr=True)
    return Progress(console=errors, transient=True, disable=not errors.is_terminal)
