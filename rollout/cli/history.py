"""The files of `replay` and `topics`, read with a progress bar and a warning for each row that cannot be used."""

import os.path
import shutil
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp

import typer
from rich.progress import Progress, TaskID

from consumers.batches import Batch
from consumers.files import read_entries, read_file
from consumers.files.answers import AnswerSheet, read_answers
from consumers.files.columns import Columns
from consumers.files.events import Unreadable
from consumers.mapping.mapper import Mapper
from consumers.quotes import quote
from consumers.traces.files import TraceFiles
from rollout.cli.tables import progress_bars
from rollout.cli.terminal import printable
from rollout.contract.loader import ContractFile
from rollout.contract.model import Contract
from rollout.contract.samples import trace_files
from rollout.pipeline.replay_dates import Misdated
from rollout.readings.answers import Answers
from rollout.rollout import Rollout
from rollout.service.replay import replay_files
from shadow.errors import InputError
from shadow.records import Kind, Task
from shadow.store.database import Database
from shadow.times import format_time

_REJECTIONS_SHOWN = 100


def take_history(
    database: Database, file: ContractFile, files: list[tuple[Kind, Path]], traces: list[Path], scratch: Path
) -> Rollout:
    """Replay these files and traces, and then the filled-in sheets among them. `scratch` takes copies of pipes."""
    files = [(kind, rereadable(path, scratch) if kind == "reviews" else path) for kind, path in files]
    with progress_bars() as progress:
        reader = _FileReader(file.contract, progress)
        sheets = {path: sheet for kind, path in files if kind == "reviews" and (sheet := reader.sheet(path))}
        others = [(kind, path) for kind, path in files if kind != "reviews" or path not in sheets]
        answers = Answers(sheets, file.contract, reader.warn)
        sources = [reader.batches(*each) for each in others]
        if traces:
            has_tasks = any(kind == "tasks" for kind, _ in files)
            sources.append(reader.runs(trace_files(file.contract, traces, gives_tasks=not has_tasks)))
        batches = answers.following(chain(*sources), database)
        rollout = replay_files(database, file, batches, reader.advance, partial(reader.name_misdated, others))
    for line in answers.summaries(rollout):
        typer.echo(printable(line), err=True)
    return rollout


def read_tasks(path: Path, contract: Contract | None) -> list[Task]:
    """A file's tasks, as a replay would read them. Without a contract, their fields have Greenroom's own names."""
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise InputError(f"{path}: there is no such file")
    defaults = Contract.model_construct()  # type: ignore[call-arg]
    with progress_bars() as progress:
        batches = _FileReader(contract or defaults, progress).batches("tasks", path)
        return [task for batch in batches for task, _ in batch.records if isinstance(task, Task)]


def rereadable(path: Path, scratch: Path) -> Path:
    """Reviews are opened once to tell whether they are a sheet, and then again, which a pipe does not allow."""
    if not path.is_fifo():
        return path
    copy = Path(mkdtemp(dir=scratch), path.name)
    with path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


class _FileReader:
    """Reads the files, names their bad rows, and shows how far the work has come."""

    def __init__(self, contract: Contract, progress: Progress) -> None:
        self._mapper, self._settings = Mapper(contract.inputs, contract.outcomes), contract.files
        self._privacy, self._progress = contract.privacy, progress
        self._tasks = 0
        self._bars: dict[str, TaskID] = {}

    def sheet(self, path: Path) -> AnswerSheet | None:
        return read_answers(path, Columns.asked_by("reviews", self._mapper.inputs), self._settings.of("reviews"))

    def batches(self, kind: Kind, path: Path) -> Iterator[Batch]:
        bar = self._progress.add_task(f"Reading {kind}", total=path.stat().st_size or None)
        usable = rejected = blank = 0
        skipped = self._mapper.skipped[kind]
        read = read_file(path, kind, self._mapper, lambda n: self._progress.update(bar, completed=n), self._settings)
        for batch in self._with_warnings(read, path.name):
            usable, rejected = usable + len(batch.records), rejected + len(batch.rejections)
            blank += sum(self._mapper.is_blank(each) for each, _ in batch.records) if kind == "decisions" else 0
            yield batch
        if usable == blank:
            cause = "every row was rejected" if rejected else "it is empty"
            if blank:
                cause = "none has a text or an action, which is a fault in the mapping and no verdict on the agent"
            elif not rejected and self._mapper.skipped[kind] > skipped:
                cause = "the contract's `where` skips every row"
            raise InputError(f"{path}: no usable {kind}, since {cause}; `greenroom check` tries out the mapping")
        self._tasks += usable if kind == "tasks" else 0

    def runs(self, files: TraceFiles) -> Iterator[Batch]:
        bars = {
            path: self._progress.add_task("Reading traces", total=path.stat().st_size or None) for path in files.paths
        }
        read = files.batches(lambda path, done: self._progress.update(bars[path], completed=done))
        yield from self._with_warnings(read, files.name)
        files.require_decisions()
        for remark in files.remarks():
            self.warn(f"{files.name}: {remark}")
        self._tasks = self._tasks or files.decided

    def _with_warnings(self, batches: Iterator[Batch], name: str) -> Iterator[Batch]:
        rejected = 0
        for batch in batches:
            for rejection in batch.rejections[: max(0, _REJECTIONS_SHOWN - rejected)]:
                self.warn(f"{rejection.place}: {quote(rejection.cause, rejection.payload, self._privacy).cause}")
            rejected += len(batch.rejections)
            yield batch
        if (more := rejected - _REJECTIONS_SHOWN) > 0:
            self.warn(f"{name}: {more:,} more rejected rows; with --db, `greenroom dead-letters` lists them all")

    def name_misdated(self, files: list[tuple[Kind, Path]], misdated: list[Misdated]) -> None:
        wanted = {(each.kind, each.at) for each in misdated}
        places = {key: place for kind, path in files for key, place in self._places(kind, path, wanted)}
        for each in misdated:
            self.warn(
                f"{places.get(each, each.kind)}: {each.id} is dated {format_time(each.at)}, far from the other rows."
                " It is judged, and its date does not count as the start or the end of the history."
            )

    def _places(self, kind: Kind, path: Path, wanted: set[tuple[Kind, float]]) -> Iterator[tuple[object, str]]:
        """A row's line is not kept, which would slow every row. So the file is read again, unless it is a pipe."""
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
