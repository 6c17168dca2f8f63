"""The file of `greenroom queue --answers`: a filled-in sheet, or readings as JSON Lines."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from consumers.batches import Batch
from consumers.files import read_events
from consumers.files.answers import UNSIGNED, AnswerSheet, SheetAnswer, read_answers
from consumers.files.columns import Columns
from consumers.files.events import Unreadable
from consumers.files.settings import FileSettings
from consumers.mapping.mapper import Mapper
from rollout.cli.history import rereadable
from rollout.cli.stores import request_of
from rollout.operations.readings import FilledSheet
from shadow.errors import InputError
from shadow.json_values import storable
from shadow.records import SAME_MEANING, Review


def read_filled_sheet(path: Path) -> FilledSheet:
    """Either is in Greenroom's own words, so it takes no contract to read it."""
    with TemporaryDirectory(prefix="greenroom-") as scratch:
        file = rereadable(path, Path(scratch))
        sheet = read_answers(file, Columns(), FileSettings().of("reviews")) or _as_sheet(file)
    faults = [{"line": line, "cause": cause} for line, cause in sheet.faults]
    fields = storable(asdict(sheet) | {"file": path.name, "faults": faults})
    return request_of(FilledSheet, dict.fromkeys(fields, str(path)), **fields)


def _as_sheet(path: Path) -> AnswerSheet:
    sheet = AnswerSheet()
    for line, review in _reviews(path):
        if isinstance(review, str):
            sheet.faults.append((line, review))
        elif review.is_only_a_reading and review.checks and review.checks.keys() == {SAME_MEANING}:
            versions, by = [review.version] if review.version else [], review.by or UNSIGNED
            is_same = review.checks[SAME_MEANING]
            sheet.answers.append(SheetAnswer(line, [review.task_id], versions, is_same, by, review.note))
        else:
            # Left out with a warning, a veto could go unnoticed.
            raise InputError(
                f"{path}:{line} is more or less than an answer under {SAME_MEANING}, so nothing was stored;"
                " send other reviews to the API, or give them to `greenroom replay --reviews`"
            )
    return sheet


def _reviews(path: Path) -> Iterator[tuple[int, Review | str]]:
    """Each line's review, or why it is none."""
    mapper = Mapper({})
    for line, event in read_events(path, "reviews", FileSettings()):
        if isinstance(event, Unreadable):
            yield line, event.cause
            continue
        mapper.read("reviews", event, path.name, batch := Batch(), line)
        yield from ((line, each.cause) for each in batch.rejections)
        yield from ((line, record) for record, _ in batch.records if isinstance(record, Review))
