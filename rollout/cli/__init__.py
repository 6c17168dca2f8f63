"""The `greenroom` command. This file lists its commands, and `options` and `tables` hold what they share.

Each command imports what it needs when it runs, so that `--help` is instant.
"""

import atexit
import gc
import io
import os
import sys
from copy import copy
from typing import Annotated

import typer

from rollout.cli import (
    advise,
    allowances,
    applying,
    audit,
    backfill,
    bias,
    contracts,
    dead_letters,
    demo,
    dispatch,
    drift,
    drill,
    erase,
    grants,
    judge,
    migrate,
    orders,
    plan,
    profile,
    queue,
    replay,
    serve,
    status,
    suite,
    tokens,
    topics,
)
from rollout.cli.terminal import printable
from shadow.errors import InputError, Unavailable

app = typer.Typer(
    help="Shadow-mode and canary rollouts for AI agents: how much may this agent do today, and what is the proof?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_release(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"greenroom {version('greenroom')}")
        raise typer.Exit


@app.callback()
def _options(
    _release: Annotated[bool, typer.Option("--version", callback=_show_release, help="Show the release.")] = False,
) -> None:
    pass


for command in (
    demo.demo,
    contracts.init,
    contracts.check,
    contracts.schema,
    plan.plan,
    replay.replay,
    serve.serve,
    applying.diff,
    applying.apply,
    applying.revert,
    migrate.migrate,
    dispatch.dispatch,
    drill.drill,
    status.status,
    advise.advise,
    queue.queue,
    profile.profile,
    drift.drift,
    topics.topics,
    backfill.backfill,
    erase.erase,
    dead_letters.dead_letters,
    status.incidents,
    grants.grants,
    grants.held,
    *orders.VERBS,
):
    # Left to itself, the list of commands would cut each sentence off at the end of its line.
    sentence = (command.__doc__ or "").partition(". ")[0].removesuffix(".") + "."
    app.command(command.__name__.replace("_", "-"), short_help=sentence)(command)
app.add_typer(suite.app, name="suite")
app.add_typer(judge.app, name="judge")
app.add_typer(bias.app, name="bias")
app.add_typer(audit.app, name="audit")
app.add_typer(tokens.app, name="token")
app.add_typer(allowances.app, name="allowance")


def main() -> None:
    """Exit 0 on success, 1 when a requested check fails, and 2 on bad input or usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal can show every script.
    # NumPy would start a thread for each core, to spin beside arrays that are far too small for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and batches make many objects and no cycles, which Python would otherwise scan again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        _narrowed_to(sys.argv[1:2])(prog_name="greenroom")
    except (InputError, Unavailable) as error:
        print(*map(printable, str(error).split("\n")), sep="\n", file=sys.stderr)
        sys.exit(2)


def _narrowed_to(names: list[str]) -> typer.Typer:
    """The app with only the command that is asked for, if that is one. Typer would build the options of all."""
    narrow = copy(app)
    narrow.registered_commands = [each for each in app.registered_commands if each.name in names]
    narrow.registered_groups = [each for each in app.registered_groups if each.name in names]
    return narrow if narrow.registered_commands or narrow.registered_groups else app
