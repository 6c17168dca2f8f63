"""`greenroom replay`."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rollout.cli.next_steps import NextSteps
from rollout.cli.options import Json, Version
from rollout.cli.terminal import printable
from shadow.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress

    from consumers.batches import Batch
    from consumers.files.answers import AnswerSheet
    from rollout.contract.model import Contract
    from rollout.pipeline.replay_dates import Misdated
    from shadow.records import Kind
    from shadow.store.database import Database

_REJECTIONS_SHOWN = 100


def _files(kind: str) -> Any:
    return typer.Option(metavar="FILE", help=f"A file of {kind}. May be given several times.")


def replay(
    contract: Annotated[Path, typer.Argument(help="The rollout's contract.")],
    tasks: Annotated[list[Path] | None, _files("tasks: JSON Lines, JSON, CSV or xlsx")] = None,
    decisions: Annotated[list[Path] | None, _files("decisions")] = None,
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
    from rollout.cli.answers import Answers
    from rollout.cli.status import show_report
    from rollout.cli.tables import progress_bars
    from rollout.contract.loader import load_contract
    from rollout.migrations import open_database
    from rollout.reports.report import build_report
    from rollout.service.replay import replay_files
    from shadow.confinement.sandbox import keep_from_agents

    if not tasks:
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
    for _, path in files:
        try:
            path.stat()
        except FileNotFoundError:
            raise InputError(f"{path}: there is no such file") from None
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    keep_from_agents(path for kind, path in files if kind != "tasks")  # They show what people did.
    lacks_decisions = file.contract.agent.kind == "recorded" and outcomes and not decisions and db is None
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="greenroom-")))
        location = scratch / "replay.db" if db is None else db
        database = stack.enter_context(closing(open_database(location, create=bool(tasks))))
        if not tasks:
            _check_stored(database, file.contract.name)
        files = [(kind, _rereadable(path, scratch) if kind == "reviews" else path) for kind, path in files]
        with progress_bars() as progress:
            reading = _Reading(file.contract, progress)
            sheets = {path: sheet for kind, path in files if kind == "reviews" and (sheet := reading.sheet(path))}
            others = [(kind, path) for kind, path in files if kind != "reviews" or path not in sheets]
            batches = (batch for kind, path in others for batch in reading.batches(kind, path))
            answers = Answers(sheets, file.contract, reading.warn)
            name_misdated = partial(reading.name_misdated, others)
            rollout = replay_files(database, file, answers.following(batches, database), reading.advance, name_misdated)
        for line in answers.summaries(rollout):
            typer.echo(printable(line), err=True)
        steps = None if db is None else NextSteps.after(rollout, db, str(contract), version)
        with rollout.view() as view:
            report = build_report(view, version)
    show_report(report, as_json, steps)
    if lacks_decisions:
        typer.echo("warning: The agent is `recorded`, so it was not called. Give its work with --decisions.", err=True)
    if check and not (report.segments and all(segment.verdict == "pass" for segment in report.segments)):
        raise typer.Exit(1)


def _check_without_tasks(has_additions: bool, has_others: bool, db: str | None) -> None:
    if has_others or not has_additions:
        raise InputError("give the tasks with --tasks FILE; only --reviews or --signals with --db can do without them")
    if db is None:
        raise InputError(
            "reviews and signals need their tasks: give the --db that holds them, or the files again, with --tasks"
        )


def _check_stored(database: "Database", name: str) -> None:
    from rollout.state.transaction import rollout_names

    with database.read() as db:
        if name not in rollout_names(db):
            raise InputError(f"{database} holds no rollout {name}; give the --db that holds its tasks, or --tasks")


def _rereadable(path: Path, scratch: Path) -> Path:
    """Reviews are opened once to tell whether they are a sheet, and then again, which a pipe does not allow."""
    if not path.is_fifo():
        return path
    copy = Path(mkdtemp(dir=scratch), path.name)
    with path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


class _Reading:
    """Reads the files, names their bad rows, and shows how far the work has come."""

    def __init__(self, contract: "Contract", progress: "Progress") -> None:
        from consumers.mapping.mapper import Mapper

        self._mapper, self._settings = Mapper(contract.inputs, contract.outcomes), contract.files
        self._privacy, self._progress = contract.privacy, progress
        self._tasks = 0
        self._bars: dict[str, Any] = {}

    def sheet(self, path: Path) -> "AnswerSheet | None":
        from consumers.files.answers import read_answers
        from consumers.files.columns import Columns

        return read_answers(path, Columns.asked_by("reviews", self._mapper.inputs), self._settings.of("reviews"))

    def batches(self, kind: "Kind", path: Path) -> Iterator["Batch"]:
        from consumers.dead_letters import quote
        from consumers.files import read_file

        bar = self._progress.add_task(f"Reading {kind}", total=path.stat().st_size or None)
        usable = rejected = blank = 0
        skipped = self._mapper.skipped[kind]
        for batch in read_file(
            path, kind, self._mapper, lambda read: self._progress.update(bar, completed=read), self._settings
        ):
            for rejection in batch.rejections[: max(0, _REJECTIONS_SHOWN - rejected)]:
                self.warn(f"{rejection.place}: {quote(rejection.cause, rejection.payload, self._privacy).cause}")
            usable, rejected = usable + len(batch.records), rejected + len(batch.rejections)
            blank += sum(self._mapper.is_blank(each) for each, _ in batch.records) if kind == "decisions" else 0
            yield batch
        if rejected > _REJECTIONS_SHOWN:
            more = rejected - _REJECTIONS_SHOWN
            self.warn(f"{path.name}: {more:,} more rejected rows; with --db, `greenroom dead-letters` lists them all")
        if usable == blank:
            cause = "every row was rejected" if rejected else "it is empty"
            if blank:
                cause = "none has a text or an action, which is a fault in the mapping and no verdict on the agent"
            elif not rejected and self._mapper.skipped[kind] > skipped:
                cause = "the contract's `where` skips every row"
            raise InputError(f"{path}: no usable {kind}, since {cause}; `greenroom check` tries out the mapping")
        self._tasks += usable if kind == "tasks" else 0

    def name_misdated(self, files: list[tuple["Kind", Path]], misdated: list["Misdated"]) -> None:
        from shadow.times import format_time

        wanted = {(each.kind, each.at) for each in misdated}
        places = {key: place for kind, path in files for key, place in self._places(kind, path, wanted)}
        for each in misdated:
            self.warn(
                f"{places.get(each, each.kind)}: {each.id} is dated {format_time(each.at)}, far from the other rows."
                " It is judged, and its date does not count as the start or the end of the history."
            )

    def _places(self, kind: "Kind", path: Path, wanted: set[tuple["Kind", float]]) -> Iterator[tuple[object, str]]:
        """A row's line is not kept, which would slow every row. So the file is read again, unless it is a pipe."""
        from consumers.batches import Batch
        from consumers.files import read_entries
        from consumers.files.columns import Columns
        from consumers.files.events import Unreadable

        if not (path.is_file() and any(each == kind for each, _ in wanted)):
            return
        columns = Columns.asked_by(kind, self._mapper.inputs, self._mapper.outcomes)
        for line, event in read_entries(path, kind, columns, self._settings.of(kind)):
            if not isinstance(event, Unreadable):
                self._mapper.read(kind, event, "", batch := Batch())
                for record in (vars(each) for each, _ in batch.records if (kind, each.at) in wanted):
                    id = record["id"] if kind == "tasks" else record["task_id"] or record["thread"]
                    yield (kind, id, record["at"]), f"{path.name}:{line}"

    def advance(self, work: str, tasks: int) -> None:
        if work not in self._bars:
            self._bars[work] = self._progress.add_task(printable(work).replace("[", "("), total=self._tasks or None)
        self._progress.advance(self._bars[work], tasks)

    def warn(self, line: str) -> None:
        self._progress.console.print(printable(line), markup=False, emoji=False, highlight=False, soft_wrap=True)
