"""The list of tasks, and one task."""

from collections.abc import Iterator, Sequence
from typing import Annotated, get_args

from fastapi import APIRouter, Depends, Query, Response

from comparators.comparison import what_was_done
from comparators.facts import CLASSES, Reading
from rollout.api.served import Named
from rollout.readings.texts import what_to_ask
from rollout.reports.search import NEWEST, Cursor, Search, find_tasks
from rollout.reports.task import redacted, report_task
from rollout.rollout import Rollout
from rollout.state.transaction import View
from rollout.web.filters import reading_of
from rollout.web.pages import Visitor
from rollout.web.spreadsheets import csv_download
from shadow.errors import NotFound
from shadow.json_values import dump_json
from shadow.records import SAME_MEANING
from shadow.redaction import Redactor
from shadow.store.records import load_task_records
from shadow.times import LATEST, format_time
from shadow.wording import unknown_name

router = APIRouter()

_COLUMNS = (
    "task_id",
    "at",
    "language",
    "cohort",
    "version",
    "mode",
    "class",
    "edit",
    "correct",
    "draft",
    "sent",
    "proposed",
    "done",
    "reading",
    "writes",
)
_READINGS = ("unread", *get_args(Reading))


def _filters(
    version: str = "", kind: str = "", reading: str = "", language: str = "", cohort: str = "", q: str = ""
) -> dict[str, str]:
    if kind and kind not in CLASSES:
        raise NotFound(unknown_name("class", kind, CLASSES))
    if reading and reading not in _READINGS:
        raise NotFound(unknown_name("reading", reading, _READINGS))
    return {
        "version": version,
        "kind": kind,
        "reading": reading,
        "language": language,
        "cohort": cohort,
        "q": q.strip(),
    }


Filters = Annotated[dict[str, str], Depends(_filters)]


@router.get("/rollouts/{name}/tasks")
def tasks(
    visit: Visitor,
    served: Named,
    filters: Filters,
    at: Annotated[float, Query(ge=0, le=LATEST)] = NEWEST[0],
    lot: Annotated[int, Query(ge=-(2**63), lt=2**63)] = NEWEST[1],
) -> Response:
    with served.rollout.view() as view:
        search, segments = _search(view, filters), view.state.segments.values()
        hits, cursor = find_tasks(view, search, (at, lot))
        choices = {
            "kind": CLASSES,
            "reading": _READINGS,
            "language": sorted({each.language for each in segments}),
            "cohort": sorted({each.cohort for each in segments}),
            "version": list(view.state.versions),
        }
    filters, before = filters | {"version": search.version}, None if at == NEWEST[0] else at
    return visit.page("tasks.html", hits=hits, cursor=cursor, before=before, filters=filters, choices=choices)


@router.get("/rollouts/{name}/tasks.csv")
def export(_visit: Visitor, served: Named, filters: Filters) -> Response:
    with served.rollout.view() as view:
        search = _search(view, filters)
    return csv_download(f"{served.rollout.name}-tasks", _COLUMNS, _rows(served.rollout, search))


@router.get("/rollouts/{name}/task")
def task(visit: Visitor, served: Named, id: str, version: str | None = None) -> Response:
    with served.rollout.view() as view:
        it = report_task(view, id, version)
    has_read = SAME_MEANING in it.said_by(visit.principal.name)
    return visit.page("task.html", it=it, ask=what_to_ask(it), has_read=has_read)


def _search(view: View, filters: dict[str, str]) -> Search:
    return Search(
        view.state.version(filters["version"] or None).label,
        lambda facts: filters["kind"] in ("", facts.kind) and filters["reading"] in ("", reading_of(facts)),
        filters["language"] or None,
        filters["cohort"] or None,
        filters["q"],
        with_erased=True,
    )


def _rows(rollout: Rollout, search: Search) -> Iterator[Sequence[object]]:
    """No transaction stays open while the browser reads."""
    cursor: Cursor | None = NEWEST
    while cursor:
        with rollout.view() as view:
            hits, cursor = find_tasks(view, search, cursor, limit=500)
            tasks, rules = load_task_records(view.db, view.state.id, [hit.id for hit in hits]), view.state.rules
        for hit in hits:
            decision = tasks[hit.id].decisions.get(search.version)
            outcome = what_was_done(tasks[hit.id], rules.outcomes, rules.window, rules.watched).outcome
            redactor = Redactor(view.state.contract.privacy)
            decision, outcome = decision and redacted(decision, redactor), outcome and redacted(outcome, redactor)
            texts = [each.text if each else None for each in (decision, outcome)]
            actions = [
                dump_json(each.actions) if each and each.actions is not None else None for each in (decision, outcome)
            ]
            judged = (hit.facts.kind, hit.facts.edit, hit.facts.finding("correct"))
            which = (hit.id, format_time(hit.at), *hit.segment, search.version, hit.mode)
            yield (*which, *judged, *texts, *actions, reading_of(hit.facts), hit.facts.writes)
