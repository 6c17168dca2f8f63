"""The list of tasks, and one task."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from rollout.api.roster import Named
from rollout.readings.texts import what_to_ask
from rollout.reports.search import NEWEST, find_tasks
from rollout.reports.search_counts import Matching, count_tasks
from rollout.reports.task import report_task
from rollout.web.pages import Visitor
from rollout.web.task_filters import Filters, is_a_day
from shadow.records import SAME_MEANING
from shadow.times import LATEST

router = APIRouter()

_PAGE = 50


@router.get("/rollouts/{name}/tasks")
def tasks(
    visit: Visitor,
    served: Named,
    filters: Filters,
    at: Annotated[float, Query(ge=0, le=LATEST)] = NEWEST[0],
    lot: Annotated[int, Query(ge=-(2**63), lt=2**63)] = NEWEST[1],
    count: Literal["all"] | None = None,
) -> Response:
    before, in_full = None if at == NEWEST[0] else at, count == "all"
    with served.rollout.view() as view:
        search = filters.search(view)
        filters = replace(filters, version=search.version)
        hits, cursor = find_tasks(view, search, (at, lot), _PAGE)
        # A first page that is not full has all the matches that a search which reads the texts can reach.
        if before is None and (cursor is None or (search.reads_text and len(hits) < _PAGE)):
            matching = Matching(len(hits), cursor is None)
        else:
            matching = count_tasks(view, search, in_full=in_full)
        if not matching.is_exact:
            matching = matching._replace(tasks=max(matching.tasks, len(hits)))
        unsettled = filters.unknown_instead()
        return visit.page(
            "tasks.html",
            hits=hits,
            cursor=cursor,
            before=before,
            is_full=len(hits) == _PAGE,
            matching=matching,
            can_count=not search.reads_text,
            unknown=count_tasks(view, unsettled.search(view), in_full=in_full) if filters.fails else None,
            unsettled=unsettled.stated,
            filters=filters,
            in_use=filters.in_words(view),
            options=filters.options(view, search.version),
            has_tasks=bool(view.state.segments),
            is_a_day=is_a_day,
        )


@router.get("/rollouts/{name}/task")
def task(visit: Visitor, served: Named, id: str, version: str | None = None) -> Response:
    with served.rollout.view() as view:
        it = report_task(view, id, version)
    has_read = SAME_MEANING in it.said_by(visit.principal.name)
    return visit.page("task.html", it=it, ask=what_to_ask(it), has_read=has_read)
