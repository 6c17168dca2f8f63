"""Finding tasks. One search looks through a bounded number of them, and says where to go on from."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from comparators.facts import Facts, load_facts
from rollout.policy.ladder import Segment
from rollout.state.transaction import View
from shadow.json_values import dump_json, load_json
from shadow.redaction import Redactor
from shadow.times import DAY, LATEST

_MOST_SCANNED = 5000
_EXCERPT, _SEARCHED = 300, 20_000
#: Read beyond what is shown, so that a value which the cut would halve is still recognised.
_MARGIN = 1700

_SEARCHED_COLUMNS = (
    ("tasks", "id", "input", ""),
    ("outcomes", "task_id", "text", ""),
    ("decisions", "task_id", "text", " AND version = ?"),
    ("decisions", "task_id", "actions", " AND version = ?"),
)

#: A task's time and lot. A search gives what lies before it.
Cursor = tuple[float, int]
NEWEST: Cursor = (LATEST, 0)


@dataclass(frozen=True, slots=True)
class Search:
    version: str
    accepts: Callable[[Facts], bool] = lambda _: True
    language: str | None = None
    cohort: str | None = None
    #: An id or a thread, or words of the task, the draft or what was sent.
    words: str = ""
    #: They can be listed, but there is nothing in them to review.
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
    """The newest first."""
    segments = [
        id
        for id, each in view.state.segments.items()
        if search.language in (None, each.language) and search.cohort in (None, each.cohort)
    ]
    if search.words and (named := _by_name(view, search)):
        return Hits(_hits(view, search, segments, named) if before == NEWEST else [], None)
    page = """SELECT at, lot, id FROM tasks WHERE rollout = ? AND (at, lot) < (?, ?) AND at >= ?
              ORDER BY at DESC, lot DESC LIMIT ?"""
    hits: list[Hit] = []
    scanned, size = 0, 2 * limit
    for day in _days(view, search, segments, before):
        before = min(before, ((day + 1) * DAY, -(2**63)))
        while tasks := view.db.rows(page, view.state.id, *before, day * DAY, size):
            hits += _hits(view, search, segments, [id for _, _, id in tasks])
            if len(hits) > limit:
                return Hits(hits[:limit], (hits[limit - 1].at, hits[limit - 1].lot))
            before, scanned, size = tasks[-1][:2], scanned + len(tasks), min(2 * size, 1000)
            if scanned >= _MOST_SCANNED:
                return Hits(hits, before)
    return Hits(hits, None)


def _days(view: View, search: Search, segments: list[int], before: Cursor) -> Iterator[int]:
    """The daily totals say on which days there is anything to find."""
    rollout, day = view.state.id, int(before[0] // DAY) + 1
    all_time = "SELECT DISTINCT facts FROM totals WHERE rollout = ? AND version = ? AND day = -1 AND tasks > 0"
    facts = [each for (each,) in view.db.rows(all_time, rollout, search.version) if search.accepts(load_facts(each))]
    sql = """SELECT day FROM totals WHERE rollout = ? AND version = ? AND day >= 0 AND day < ? AND tasks > 0
             AND segment IN ? AND facts IN ? ORDER BY day DESC LIMIT 1"""
    while facts and segments and (day := view.db.value(sql, rollout, search.version, day, segments, facts)) is not None:
        yield day


def _by_name(view: View, search: Search) -> list[str]:
    sql = """SELECT id FROM tasks WHERE rollout = ? AND id = ?
             UNION SELECT id FROM tasks WHERE rollout = ? AND thread IS NOT NULL AND thread = ? LIMIT 500"""
    return [id for (id,) in view.db.rows(sql, *(view.state.id, search.words) * 2)]


def _hits(view: View, search: Search, segments: list[int], ids: list[str]) -> list[Hit]:
    db, rollout, wanted = view.db, view.state.id, set(segments)
    compared = "SELECT task_id, mode, facts FROM comparisons WHERE rollout = ? AND task_id IN ? AND version = ?"
    found = {
        id: (mode, facts)
        for id, mode, stored in db.rows(compared, rollout, ids, search.version)
        if stored and not (facts := load_facts(stored)).void and search.accepts(facts)
    }
    tasks = db.rows(
        "SELECT id, at, lot, segment, thread, erased FROM tasks WHERE rollout = ? AND id IN ?", rollout, list(found)
    )
    tasks = [row for row in tasks if row[3] in wanted and (search.with_erased or not row[5])]
    ids = [row[0] for row in tasks]
    if search.words:
        matching = _containing(view, ids, search)
        tasks = [row for row in tasks if row[0] in matching or search.words in (row[0], row[4])]
    decided = f"""SELECT task_id, substr(text, 1, {_EXCERPT + _MARGIN}) FROM decisions
                  WHERE rollout = ? AND task_id IN ? AND version = ?"""
    drafts: dict[str, str | None] = {
        id: text and Redactor(view.state.contract.privacy).text(text)[:_EXCERPT]
        for id, text in db.rows(decided, rollout, [row[0] for row in tasks], search.version)
    }
    hits = [
        Hit(id, at, lot, view.state.segments[segment], *found[id], drafts.get(id)) for id, at, lot, segment, *_ in tasks
    ]
    return sorted(hits, key=lambda hit: (hit.at, hit.lot), reverse=True)


def _containing(view: View, ids: list[str], search: Search) -> set[str]:
    """In Python, since the two databases fold case differently, and SQLite only for ASCII."""
    rollout, words = view.state.id, search.words.casefold()
    as_json = json.dumps(words, ensure_ascii=False)[1:-1]

    def holds(text: str) -> bool:
        return words in (folded := text.casefold()) or as_json in folded

    found: set[str] = set()
    for table, key, column, more in _SEARCHED_COLUMNS:
        where, version = f"FROM {table} WHERE rollout = ? AND {key} IN ?{more}", [search.version] if more else []
        starts = view.db.rows(f"SELECT {key}, substr({column}, 1, {_SEARCHED}) {where}", rollout, ids, *version)
        likely = [id for id, text in starts if text and id not in found and holds(text)]
        # Only what is shown can be found. Or hits would spell out a hidden value, one character at a time.
        for id, text in view.db.rows(f"SELECT {key}, {column} {where}", rollout, likely, *version) if likely else ():
            redactor = Redactor(view.state.contract.privacy)
            if text and holds(redactor.text(text) if column == "text" else dump_json(redactor.value(load_json(text)))):
                found.add(id)
    return found
