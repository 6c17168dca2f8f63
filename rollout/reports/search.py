"""The search for tasks. One search looks through a bounded number of them, and says where to go on from."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import BindParameter, ColumnElement, Select, Text, bindparam, exists, select, tuple_, union

from comparators.evidence.counters import ALL_DAYS
from comparators.facts import Facts, load_facts
from comparators.tables import COMPARISONS, TOTALS
from rollout.policy.ladder import Segment
from rollout.reports.edits import edited_so
from rollout.reports.search_words import DRAFTS, containing
from rollout.state.tables import VETOES
from rollout.state.transaction import View
from rollout.topics.store import TOPIC, found_topics, with_topic
from shadow.redaction import Redactor
from shadow.store.sql import IDS, ROLLOUT, Prepared, among, indexed_by, rows_of
from shadow.store.tables import DECISIONS, REVIEWS, TASKS
from shadow.times import DAY, LATEST

#: How many tasks one search reads, and how many the database may pass over for it since their topic is another.
_MOST_SCANNED, _MOST_PASSED = 5000, 100_000
_EXCERPT = 300
#: Read beyond what is shown, so that a value which the cut would halve is still recognised.
_MARGIN = 1700
_FIRST_LOT = -(2**63)

#: A task's time and lot. A search gives what lies before it.
Cursor = tuple[float, int]
NEWEST: Cursor = (LATEST, 0)

_VERSION: BindParameter[str] = bindparam("version")
_PLACE = tuple_(TASKS.c.at, TASKS.c.lot)
#: The tasks from one cursor to before another, which `between` names.
IN_RANGE: ColumnElement[bool] = (
    rows_of(TASKS, ROLLOUT)
    & (tuple_(bindparam("first_at"), bindparam("first_lot")) <= _PLACE)
    & (tuple_(bindparam("at"), bindparam("lot")) > _PLACE)
)


def _newest_first(*columns: ColumnElement[Any]) -> Select[Any]:
    query = select(*columns).where(IN_RANGE).order_by(TASKS.c.at.desc(), TASKS.c.lot.desc())
    return indexed_by(query, TASKS, "tasks_by_time").limit(bindparam("size"))


_PAGE = Prepared(_newest_first(*TASKS.c["at", "lot", "id"]))
_PAGE_OF_A_TOPIC = Prepared(with_topic(_newest_first(*TASKS.c["at", "lot", "id"])).where(bindparam("topic") == TOPIC))
_FURTHER_BACK = Prepared(_newest_first(*TASKS.c["at", "lot"]).offset(bindparam("passed")))
_RECENT_TOPICS = Prepared(select(_newest_first(TASKS.c.topic).subquery()).distinct())
_PREVIOUS_DAY = Prepared(
    select(TOTALS.c.day)
    .where(
        rows_of(TOTALS, ROLLOUT, version=_VERSION, segment=IDS), among(TOTALS.c.facts, bindparam("facts", type_=Text))
    )
    .where(TOTALS.c.day >= bindparam("first"), TOTALS.c.day < bindparam("day"), TOTALS.c.tasks > 0)
    .order_by(TOTALS.c.day.desc())
    .limit(1)
)
_COMPARED = Prepared(
    select(*COMPARISONS.c["task_id", "mode", "facts"]).where(
        rows_of(COMPARISONS, ROLLOUT, task_id=IDS, version=_VERSION)
    )
)
_TASKS = Prepared(
    with_topic(select(*TASKS.c["id", "at", "lot", "segment", "thread", "erased"], TOPIC)).where(
        rows_of(TASKS, ROLLOUT, id=IDS)
    )
)
_CONFIDENCES = Prepared(
    select(*DECISIONS.c["task_id", "confidence"]).where(rows_of(DECISIONS, ROLLOUT, task_id=IDS, version=_VERSION))
)
_VETOED = Prepared(
    select(VETOES.c.task_id)
    .distinct()
    .where(rows_of(VETOES, ROLLOUT, version=_VERSION))
    .where(exists().where(rows_of(REVIEWS, ROLLOUT, task_id=VETOES.c.task_id, veto=VETOES.c.kind)))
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
    topic: str | None = None
    #: From a time, and until before another.
    since: float = 0
    until: float = math.inf
    #: Only those on which a reviewer has raised a veto.
    vetoed: bool = False
    #: What a person changed, in the words of a drift report.
    edit: str = ""

    @property
    def reads_text(self) -> bool:
        return bool(self.words or self.edit)

    @property
    def first(self) -> Cursor:
        return start_of(self.since)

    @property
    def end(self) -> Cursor:
        return min(start_of(self.until), NEWEST)

    def segments(self, view: View) -> list[int]:
        return [
            id
            for id, each in view.state.segments.items()
            if self.language in (None, each.language) and self.cohort in (None, each.cohort)
        ]


class Match(NamedTuple):
    at: float
    lot: int
    id: str
    segment: Segment
    mode: str
    facts: Facts
    topic: str | None


class Hit(NamedTuple):
    """A match with what a list shows of it, redacted."""

    at: float
    lot: int
    id: str
    segment: Segment
    mode: str
    facts: Facts
    topic: str | None
    draft: str | None
    confidence: float | None


class Hits(NamedTuple):
    hits: list[Hit]
    #: Where to go on from, unless the oldest task was reached.
    cursor: Cursor | None


def find_tasks(view: View, search: Search, before: Cursor = NEWEST, limit: int = 50) -> Hits:
    """Find up to `limit` tasks, the newest first. There may be fewer, with a cursor, if the scan reached its bound."""
    matches, cursor = find_matches(view, search, before, limit)
    return Hits(as_hits(view, search.version, matches), cursor)


def find_matches(view: View, search: Search, before: Cursor, limit: int) -> tuple[list[Match], Cursor | None]:
    """Like `find_tasks`, without reading what a list shows."""
    matches: list[Match] = []
    for found, stopped_at in _scan(view, search, min(before, search.end), 2 * limit):
        matches += found
        if len(matches) > limit:
            return matches[:limit], matches[limit - 1][:2]
        if stopped_at:
            return matches, stopped_at
    return matches, None


def as_hits(view: View, version: str, matches: list[Match]) -> list[Hit]:
    rows = partial(view.db.rows, rollout=view.state.id, version=version, ids=[each.id for each in matches])
    drafts: dict[str, str | None] = dict(rows(DRAFTS, length=_EXCERPT + _MARGIN))
    confidences: dict[str, float | None] = dict(rows(_CONFIDENCES))

    def shown(text: str | None) -> str | None:
        return text and Redactor(view.state.contract.privacy).text(text)[:_EXCERPT]

    return [
        Hit(*each[:-1], shown(each.topic), shown(drafts.get(each.id)), confidences.get(each.id)) for each in matches
    ]


def topics_to_offer(view: View) -> list[str]:
    """Give the found topics, and the given ones of the newest tasks. To list every given one takes reading them all."""
    given = view.db.column(_RECENT_TOPICS, **between(view, start_of(0), NEWEST), size=2 * _MOST_SCANNED)
    names = {*filter(None, given), *(each.name for each in found_topics(view))}
    shown = (name for name in names if Redactor(view.state.contract.privacy).text(name) == name)
    return sorted(shown, key=lambda name: (name.casefold(), name))


def start_of(time: float) -> Cursor:
    """Give the cursor that has every earlier task before it, and none of this time."""
    return time, _FIRST_LOT


def between(view: View, first: Cursor, end: Cursor) -> dict[str, object]:
    """Give the values for `IN_RANGE`."""
    return {"rollout": view.state.id, "first_at": first[0], "first_lot": first[1], "at": end[0], "lot": end[1]}


def reach(view: View, first: Cursor, end: Cursor, most: int) -> Cursor:
    """Give how far back from `end` so many tasks go, or `first` if there are no more than that between the two."""
    rows = view.db.rows(_FURTHER_BACK, **between(view, first, end), passed=most - 1, size=2)
    return rows[0] if len(rows) == 2 else first


def _scan(view: View, search: Search, before: Cursor, size: int) -> Iterator[tuple[list[Match], Cursor | None]]:
    """Give the matches a few at a time. If the scan reaches its bound, the last come with the place of that."""
    if (named := _named(view, search)) is not None:
        yield [each for each in _matches(view, search, named) if search.first <= each[:2] < before], None
        return
    page, scanned, furthest = _PAGE_OF_A_TOPIC if search.topic else _PAGE, 0, None
    for day in _days(view, search, before):
        before = min(before, start_of((day + 1) * DAY))
        furthest = furthest or (reach(view, search.first, before, _MOST_PASSED) if search.topic else search.first)
        first = max(start_of(day * DAY), furthest)
        while tasks := view.db.rows(page, **between(view, first, before), size=size, topic=search.topic):
            before, scanned, size = tasks[-1][:2], scanned + len(tasks), min(2 * size, 1000)
            yield _matches(view, search, [id for _, _, id in tasks]), before if scanned >= _MOST_SCANNED else None
        if first == furthest != search.first:
            yield [], furthest


def _days(view: View, search: Search, before: Cursor) -> Iterator[int]:
    """The daily totals say on which days there is anything to find."""
    db, day, asked = view.db, int(before[0] // DAY) + 1, {"rollout": view.state.id, "version": search.version}
    all_time = select(TOTALS.c.facts).distinct().where(rows_of(TOTALS, **asked, day=ALL_DAYS), TOTALS.c.tasks > 0)
    facts = [each for each in db.column(all_time) if search.accepts(load_facts(each))]
    asked |= {"ids": search.segments(view), "facts": facts, "first": int(search.since // DAY)}
    while facts and (day := db.value(_PREVIOUS_DAY, **asked, day=day)) is not None:
        yield day


def _named(view: View, search: Search) -> list[str] | None:
    """The only tasks that can match, where an index has them: those of an id or a thread, or those with a veto."""
    ids = select(TASKS.c.id).where(rows_of(TASKS, view.state.id))
    by_thread = ids.where(TASKS.c.thread.is_not(None), TASKS.c.thread == search.words)
    named = view.db.column(union(ids.where(TASKS.c.id == search.words), by_thread).limit(500)) if search.words else []
    if not search.vetoed:
        return named or None
    return view.db.column(_VETOED, rollout=view.state.id, version=search.version)


def _matches(view: View, search: Search, ids: list[str]) -> list[Match]:
    rows = partial(view.db.rows, rollout=view.state.id, version=search.version)
    found = {
        id: (mode, facts)
        for id, mode, stored in rows(_COMPARED, ids=ids)
        if stored and not (facts := load_facts(stored)).void and search.accepts(facts)
    }
    wanted, matches, names = set(search.segments(view)), [], {}
    for id, at, lot, segment, thread, is_erased, topic in rows(_TASKS, ids=list(found)):
        if segment in wanted and (search.with_erased or not is_erased) and search.topic in (None, topic):
            matches.append(Match(at, lot, id, view.state.segments[segment], *found[id], topic))
            names[id] = f"{id} {thread or ''}"
    if search.words:
        having = containing(view, search.version, names, search.words)
        matches = [each for each in matches if each.id in having]
    if search.edit:
        having = edited_so(view, search.version, {each.id: each.facts for each in matches}, search.edit)
        matches = [each for each in matches if each.id in having]
    return sorted(matches, key=lambda each: each[:2], reverse=True)
