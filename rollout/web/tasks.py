"""The list of tasks, and one task."""

from typing import Annotated, get_args

from fastapi import APIRouter, Depends, Query, Response

from comparators.facts import CLASSES, Reading
from rollout.api.roster import Named
from rollout.readings.texts import what_to_ask
from rollout.reports.search import NEWEST, Search, find_tasks
from rollout.reports.task import report_task
from rollout.state.transaction import View
from rollout.web.filters import reading_of
from rollout.web.pages import Visitor
from shadow.errors import NotFound
from shadow.records import SAME_MEANING
from shadow.times import LATEST
from shadow.wording import unknown_name

router = APIRouter()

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
        search, segments = search_for(view, filters), view.state.segments.values()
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


@router.get("/rollouts/{name}/task")
def task(visit: Visitor, served: Named, id: str, version: str | None = None) -> Response:
    with served.rollout.view() as view:
        it = report_task(view, id, version)
    has_read = SAME_MEANING in it.said_by(visit.principal.name)
    return visit.page("task.html", it=it, ask=what_to_ask(it), has_read=has_read)


def search_for(view: View, filters: dict[str, str]) -> Search:
    return Search(
        view.state.version(filters["version"] or None).label,
        lambda facts: filters["kind"] in ("", facts.kind) and filters["reading"] in ("", reading_of(facts)),
        filters["language"] or None,
        filters["cohort"] or None,
        filters["q"],
        with_erased=True,
    )
