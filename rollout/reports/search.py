"""The search for tasks. One search looks through a bounded number of them, and says where to go on from."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from sqlalchemy import BindParameter, Column, Text, bindparam, func, select, tuple_, union

from comparators.evidence.counters import ALL_DAYS
from comparators.facts import Facts, load_facts
from comparators.tables import COMPARISONS, TOTALS
from rollout.policy.ladder import Segment
from rollout.state.transaction import View
from shadow.json_values import dump_json, load_json
from shadow.redaction import Redactor
from shadow.store.sql import IDS, ROLLOUT, Prepared, among, rows_of
from shadow.store.tables import DECISIONS, OUTCOMES, TASKS
from shadow.times import DAY, LATEST

_MOST_SCANNED = 5000
_EXCERPT, _SEARCHED, _WHOLE = 300, 20_000, 2**29
#: Read beyond what is shown, so that a value which the cut would halve is still recognised.
_MARGIN = 1700

#: A task's time and lot. A search gives what lies before it.
Cursor = tuple[float, int]
NEWEST: Cursor = (LATEST, 0)


def _starts_of(column: Column[str], key: str = "task_id", **more: object) -> Prepared:
    start = func.substr(column, 1, bindparam("length"))
    return Prepared(select(column.table.c[key], start).where(rows_of(column.table, ROLLOUT, **{key: IDS}, **more)))


_VERSION: BindParameter[str] = bindparam("version")
_DRAFTS = _starts_of(DECISIONS.c.text, version=_VERSION)
_TEXTS = (_starts_of(OUTCOMES.c.text), _DRAFTS)
_JSON_TEXTS = (_starts_of(TASKS.c.input, "id"), _starts_of(DECISIONS.c.actions, version=_VERSION))
_PAGE = Prepared(
    select(*TASKS.c["at", "lot", "id"])
    .where(rows_of(TASKS, ROLLOUT), TASKS.c.at >= bindparam("since"))
    .where(tuple_(TASKS.c.at, TASKS.c.lot) < tuple_(bindparam("at"), bindparam("lot")))
    .order_by(TASKS.c.at.desc(), TASKS.c.lot.desc())
    .limit(bindparam("size"))
)
_PREVIOUS_DAY = Prepared(
    select(TOTALS.c.day)
    .where(
        rows_of(TOTALS, ROLLOUT, version=_VERSION, segment=IDS), among(TOTALS.c.facts, bindparam("facts", type_=Text))
    )
    .where(TOTALS.c.day >= 0, TOTALS.c.day < bindparam("day"), TOTALS.c.tasks > 0)
    .order_by(TOTALS.c.day.desc())
    .limit(1)
)
_COMPARED = Prepared(
    select(*COMPARISONS.c["task_id", "mode", "facts"]).where(
        rows_of(COMPARISONS, ROLLOUT, task_id=IDS, version=_VERSION)
    )
)
_TASKS = Prepared(
    select(*TASKS.c["id", "at", "lot", "segment", "thread", "erased"]).where(rows_of(TASKS, ROLLOUT, id=IDS))
)


@dataclass(frozen=True, slots=True)
class Search:
    """What to look for among one version's tasks."""

    version: str
    accepts: Callable[[Facts], bool] = lambda _: True
    language: str | None = None
    cohort: str | None = None
    #: An id or a thread, or words of the task, the draft or what was sent.
    words: str = ""
    #: Erased tasks can be listed, but there is nothing in them to review.
    with_erased: bool = False


class Hit(NamedTuple):
    id: str
    at: float
    lot: int
    segment: Segment
    mode: str
    facts: Facts
    draft: str | None


class Hits(NamedTuple):
    hits: list[Hit]
    #: Where to go on from, unless the oldest task was reached.
    cursor: Cursor | None


def find_tasks(view: View, search: Search, before: Cursor = NEWEST, limit: int = 50) -> Hits:
    """Find up to `limit` tasks, the newest first. There may be fewer, with a cursor, if the scan reached its bound."""
    segments = [
        id
        for id, each in view.state.segments.items()
        if search.language in (None, each.language) and search.cohort in (None, each.cohort)
    ]
    if search.words and (named := _by_name(view, search)):
        return Hits(_hits(view, search, segments, named) if before == NEWEST else [], None)
    hits: list[Hit] = []
    scanned, size = 0, 2 * limit
    for day in _days(view, search, segments, before):
        before = min(before, ((day + 1) * DAY, -(2**63)))
        while tasks := view.db.rows(
            _PAGE, rollout=view.state.id, at=before[0], lot=before[1], since=day * DAY, size=size
        ):
            hits += _hits(view, search, segments, [id for _, _, id in tasks])
            if len(hits) > limit:
                return Hits(hits[:limit], (hits[limit - 1].at, hits[limit - 1].lot))
            before, scanned, size = tasks[-1][:2], scanned + len(tasks), min(2 * size, 1000)
            if scanned >= _MOST_SCANNED:
                return Hits(hits, before)
    return Hits(hits, None)


def _days(view: View, search: Search, segments: list[int], before: Cursor) -> Iterator[int]:
    """The daily totals say on which days there is anything to find."""
    db, day, asked = view.db, int(before[0] // DAY) + 1, {"rollout": view.state.id, "version": search.version}
    all_time = select(TOTALS.c.facts).distinct().where(rows_of(TOTALS, **asked, day=ALL_DAYS), TOTALS.c.tasks > 0)
    facts = [each for each in db.column(all_time) if search.accepts(load_facts(each))]
    while facts and (day := db.value(_PREVIOUS_DAY, **asked, day=day, ids=segments, facts=facts)) is not None:
        yield day


def _by_name(view: View, search: Search) -> list[str]:
    ids = select(TASKS.c.id).where(rows_of(TASKS, view.state.id))
    by_thread = ids.where(TASKS.c.thread.is_not(None), TASKS.c.thread == search.words)
    return view.db.column(union(ids.where(TASKS.c.id == search.words), by_thread).limit(500))


def _hits(view: View, search: Search, segments: list[int], ids: list[str]) -> list[Hit]:
    rows = partial(view.db.rows, rollout=view.state.id, version=search.version)
    found = {
        id: (mode, facts)
        for id, mode, stored in rows(_COMPARED, ids=ids)
        if stored and not (facts := load_facts(stored)).void and search.accepts(facts)
    }
    wanted = set(segments)
    tasks = [row for row in rows(_TASKS, ids=list(found)) if row[3] in wanted and (search.with_erased or not row[5])]
    if search.words:
        matching = _containing(view, [row[0] for row in tasks], search)
        tasks = [row for row in tasks if row[0] in matching or search.words in (row[0], row[4])]
    drafts: dict[str, str | None] = {
        id: text and Redactor(view.state.contract.privacy).text(text)[:_EXCERPT]
        for id, text in rows(_DRAFTS, ids=[row[0] for row in tasks], length=_EXCERPT + _MARGIN)
    }
    hits = [
        Hit(id, at, lot, view.state.segments[segment], *found[id], drafts.get(id)) for id, at, lot, segment, *_ in tasks
    ]
    return sorted(hits, key=lambda hit: (hit.at, hit.lot), reverse=True)


def _containing(view: View, ids: list[str], search: Search) -> set[str]:
    """In Python, since the two databases fold case differently, and SQLite only for ASCII."""
    words = search.words.casefold()
    as_json = json.dumps(words, ensure_ascii=False)[1:-1]

    def holds(text: str) -> bool:
        return words in (folded := text.casefold()) or as_json in folded

    found: set[str] = set()
    for query in (*_TEXTS, *_JSON_TEXTS):
        read = partial(view.db.rows, query, rollout=view.state.id, version=search.version)
        likely = [id for id, text in read(ids=ids, length=_SEARCHED) if text and id not in found and holds(text)]
        # Only what is shown can be found. Or hits would spell out a hidden value, one character at a time.
        for id, text in read(ids=likely, length=_WHOLE) if likely else ():
            redactor = Redactor(view.state.contract.privacy)
            if text and holds(redactor.text(text) if query in _TEXTS else dump_json(redactor.value(load_json(text)))):
                found.add(id)
    return found
