"""The queue of readings, and the answers that come back on a sheet."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from consumers.files.answers import AnswerSheet, SheetAnswer
from rollout.operations.operation import Limit, Occasion, Paging, Storable, operation
from rollout.readings.answers import Answers
from rollout.readings.queue import ReadingQueue, wanted_readings
from rollout.readings.texts import QueueReport, report_queue
from shadow import limits
from shadow.errors import InputError

#: At four bytes a character, its name and note leave a review within the limit of a record.
_Cell = Annotated[Storable, Field(max_length=limits.RECORD_BYTES // 16)]
#: A spreadsheet may have changed an id, so a cell stands for up to this many.
_SPELLINGS = 3


class QueuePart(Paging):
    limit: Limit = 50
    #: Left out, all that get tasks.
    version: str | None = None


class FilledRow(BaseModel):
    model_config = ConfigDict(extra="forbid")

    line: int
    #: What the cell may stand for, the likeliest first.
    task_ids: Annotated[list[_Cell], Field(min_length=1, max_length=_SPELLINGS)]
    #: The same. With none, it is the contract's version.
    versions: Annotated[list[_Cell], Field(max_length=_SPELLINGS)] = []
    is_same: bool
    by: _Cell
    note: _Cell | None = None


class UnusableRow(BaseModel):
    line: int
    cause: _Cell


class FilledSheet(BaseModel):
    model_config = ConfigDict(extra="forbid")

    #: The name of its file, for messages.
    file: _Cell
    answers: Annotated[list[FilledRow], Field(max_length=limits.REQUEST_EVENTS)]
    #: How many rows have no answer.
    blank: Annotated[int, Field(ge=0)] = 0
    faults: list[UnusableRow] = []


class SheetTaken(BaseModel):
    #: A sentence for each of the first rows that were left out.
    warnings: list[str]
    summary: list[str]


@operation("GET", "/rollouts/{name}/queue")
def list_queue(on: Occasion, asked: QueuePart) -> QueueReport:
    """List the tasks that wait for a reading, whoever has claimed them. It changes nothing."""
    with on.view() as view:
        left, wanted = wanted_readings(view, asked.version, asked.offset + asked.limit)
        return report_queue(view, ReadingQueue(left, wanted[asked.offset :]))


@operation("POST", "/rollouts/{name}/queue/answers")
def take_answers(on: Occasion, filled: FilledSheet) -> SheetTaken:
    """Match each answer on a sheet with its draft, and store it as a review. What is left out is named."""
    rows, faults = (
        [SheetAnswer(**dict(each)) for each in filled.answers],
        [(each.line, each.cause) for each in filled.faults],
    )
    warnings: list[str] = []
    with on.view() as view:
        contract = view.state.contract
    answers = Answers({Path(filled.file): AnswerSheet(rows, filled.blank, faults)}, contract, warnings.append, on.actor)
    try:
        [batch] = answers.following([], on.database)
    except InputError as error:
        raise InputError("\n".join([*warnings, str(error)])) from None
    on.rollout.ingest(batch)
    return SheetTaken(warnings=warnings, summary=answers.summaries(on.rollout))
