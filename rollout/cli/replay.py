"""`greenroom replay`."""

from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rollout.cli.next_steps import NextSteps
from rollout.cli.options import Json, Version
from shadow.errors import InputError

if TYPE_CHECKING:
    from shadow.records import Kind
    from shadow.store.database import Database


def _files(kind: str) -> Any:
    return typer.Option(metavar="FILE", help=f"A file of {kind}. May be given several times.")


def replay(
    contract: Annotated[Path, typer.Argument(help="The rollout's contract.")],
    tasks: Annotated[list[Path] | None, _files("tasks: JSON Lines, JSON, CSV or xlsx")] = None,
    decisions: Annotated[list[Path] | None, _files("decisions")] = None,
    traces: Annotated[list[Path] | None, _files("traces, as the OpenTelemetry Collector writes them")] = None,
    outcomes: Annotated[list[Path] | None, _files("outcomes")] = None,
    reviews: Annotated[list[Path] | None, _files("reviews, or a filled-in sheet from `greenroom queue`")] = None,
    signals: Annotated[list[Path] | None, _files("signals, such as `reopened`")] = None,
    db: Annotated[
        str | None,
        typer.Option("--db", metavar="DB", help="Keep the evidence in this SQLite file or PostgreSQL."),
    ] = None,
    version: Version = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 unless every segment passes.")] = False,
    as_json: Json = False,
) -> None:
    """Judge the agent on past tasks, from files. No segment moves, and nothing is sent."""
    from rollout.cli.history import take_history
    from rollout.cli.local import LocalStore
    from rollout.cli.status import show_report
    from rollout.contract.loader import load_contract
    from rollout.migrations import open_database
    from rollout.reports.report import build_report
    from shadow.confinement.sandbox import keep_from_agents

    has_tasks = bool(tasks or traces)
    if not has_tasks:
        _check_without_tasks(bool(reviews or signals), bool(decisions or outcomes), db)
    file = load_contract(contract)
    given: dict[Kind, list[Path] | None] = {
        "tasks": tasks,
        "decisions": decisions,
        "outcomes": outcomes,
        "reviews": reviews,
        "signals": signals,
    }
    files = [(kind, path) for kind, paths in given.items() for path in paths or ()]
    for path in (*(path for _, path in files), *(traces or ())):
        try:
            path.stat()
        except FileNotFoundError:
            raise InputError(f"{path}: there is no such file") from None
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    keep_from_agents(path for kind, path in files if kind != "tasks")  # They show what people did.
    lacks_decisions = file.contract.agent.kind == "recorded" and outcomes and not (decisions or traces) and db is None
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="greenroom-")))
        location = scratch / "replay.db" if db is None else db
        database = stack.enter_context(closing(open_database(location, create=has_tasks)))
        if not has_tasks:
            _check_stored(database, file.contract.name)
        rollout = take_history(database, file, files, traces or [], scratch)
        store = None if db is None else stack.enter_context(LocalStore(db))
        steps = NextSteps.after(store, rollout.name, version, contract) if store else None
        with rollout.view() as view:
            report = build_report(view, version)
    show_report(report, as_json, steps)
    if lacks_decisions:
        typer.echo(
            "warning: The agent is `recorded`, so it was not called. Give its work with --decisions or --traces.",
            err=True,
        )
    if check and not (report.segments and all(segment.verdict == "pass" for segment in report.segments)):
        raise typer.Exit(1)


def _check_without_tasks(has_additions: bool, has_others: bool, db: str | None) -> None:
    if has_others or not has_additions:
        raise InputError(
            "give the tasks with --tasks FILE or --traces FILE; only --reviews or --signals with --db need none"
        )
    if db is None:
        raise InputError(
            "reviews and signals need their tasks: give the --db that holds them, or the files again, with --tasks"
        )


def _check_stored(database: "Database", name: str) -> None:
    from rollout.state.transaction import rollout_names

    with database.read() as db:
        if name not in rollout_names(db):
            raise InputError(f"{database} holds no rollout {name}; give the --db that holds its tasks, or --tasks")
