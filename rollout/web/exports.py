"""The lists that can be downloaded, as CSV that a spreadsheet opens as text."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from comparators.comparison import what_was_done
from consumers.dead_letters import list_dead_letters
from rollout.api.roster import Named
from rollout.api.served import Served
from rollout.reports.model import IncidentReport
from rollout.reports.report import list_incidents
from rollout.reports.search import NEWEST, Cursor, Hit, find_tasks
from rollout.reports.task import redacted
from rollout.reports.timeline import timeline
from rollout.state.transaction import View
from rollout.web.filters import reading_of
from rollout.web.pages import HEADERS, Visitor
from rollout.web.task_filters import Filters
from shadow.json_values import dump_json
from shadow.records import plain_actions
from shadow.redaction import Redactor
from shadow.store.records import TaskRecords, load_task_records
from shadow.times import format_time

router = APIRouter(prefix="/rollouts/{name}")

T = TypeVar("T")
#: Some rows, and where the next ones start unless these were the last.
_Chunk = tuple[Sequence[Sequence[object]], T | None]

_ROWS = 500
_FORMULA = re.compile(r"[\s\x00-\x1f]*[=+\-@＝＋－＠]|[\t\r]")
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


@router.get("/tasks.csv")
def tasks(_visit: Visitor, served: Named, filters: Filters) -> Response:
    with served.rollout.view() as view:
        search = filters.search(view)

    def read(view: View, before: Cursor) -> _Chunk[Cursor]:
        hits, cursor = find_tasks(view, search, before, _ROWS)
        records = load_task_records(view.db, view.state.id, [hit.id for hit in hits])
        return [_task_row(view, search.version, hit, records[hit.id]) for hit in hits], cursor

    header = "task_id at language cohort version mode class edit correct draft sent proposed done reading writes"
    return _download(served, "tasks", [*header.split(), "topic", "confidence"], read, NEWEST)


@router.get("/incidents.csv")
def incidents(_visit: Visitor, served: Named) -> Response:
    def read(view: View, offset: int) -> _Chunk[int]:
        rows = [list(each.model_dump().values()) for each in list_incidents(view, _ROWS, offset)]
        return rows, offset + _ROWS if rows else None

    return _download(served, "incidents", list(IncidentReport.model_fields), read, 0)


@router.get("/dead-letters.csv")
def dead_letters(_visit: Visitor, served: Named) -> Response:
    def read(view: View, offset: int) -> _Chunk[int]:
        letters = list_dead_letters(view.db, view.state.id, _ROWS, offset, view.state.contract.privacy)
        rows = [(e.id, e.kind, format_time(e.at), e.topic, e.place, e.cause, e.record) for e in letters]
        return rows, offset + _ROWS if rows else None

    return _download(served, "dead-letters", ("id", "kind", "at", "topic", "place", "cause", "record"), read, 0)


@router.get("/audit.csv")
def audit(_visit: Visitor, served: Named) -> Response:
    def read(view: View, before: int) -> _Chunk[int]:
        entries = timeline(view, before=before, limit=_ROWS)
        rows = [(e.number, format_time(e.at), e.actor, e.event, e.sentence, dump_json(e.details)) for e in entries]
        return rows, entries[-1].number if len(entries) == _ROWS else None

    return _download(served, "audit", ("number", "at", "actor", "event", "sentence", "details"), read, 0)


def _task_row(view: View, version: str, hit: Hit, task: TaskRecords) -> Sequence[object]:
    rules, redactor = view.state.rules, Redactor(view.state.contract.privacy)
    decision = task.decisions.get(version)
    outcome = what_was_done(task, rules.outcomes, rules.window, rules.watched).outcome
    both = decision and redacted(decision, redactor), outcome and redacted(outcome, redactor)
    texts = [each.text if each else None for each in both]
    calls = [plain_actions(each.actions if each else None, with_provides=True) for each in both]
    actions = [None if each is None else dump_json(each) for each in calls]
    judged = (hit.facts.kind, hit.facts.edit, hit.facts.finding("correct"))
    which = (hit.id, format_time(hit.at), *hit.segment, version, hit.mode)
    return (*which, *judged, *texts, *actions, reading_of(hit.facts), hit.facts.writes, hit.topic, hit.confidence)


def _download(
    served: Served, name: str, header: Sequence[str], read: Callable[[View, T], _Chunk[T]], start: T
) -> Response:
    def chunks(place: T | None) -> Iterator[str]:
        yield "\ufeff" + _as_csv([header])  # Without the mark, Excel guesses the encoding.
        while place is not None:
            # No transaction stays open while the browser reads.
            with served.rollout.view() as view:
                rows, place = read(view, place)
            yield _as_csv(rows)

    headers = HEADERS | {"Content-Disposition": f'attachment; filename="{served.rollout.name}-{name}.csv"'}
    return StreamingResponse(chunks(start), media_type="text/csv; charset=utf-8", headers=headers)


def _as_csv(rows: Sequence[Sequence[object]]) -> str:
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = _CONTROLS.sub("\ufffd", value)
    return f"'{text}" if _FORMULA.match(text) else text
