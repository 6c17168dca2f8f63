"""Which subjects a tape has met before. Where whole subjects are picked, their later tasks are no new draws."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import bindparam, select

from comparators.evidence.counters import Comparison
from comparators.evidence.evidence import STRETCH
from comparators.tables import VISITS
from shadow.hashing import digest
from shadow.store.sql import Connection, Prepared, among, in_pages, overwrite

#: `again` is the subject's first task for a whole stretch, and `lately` is any other.
Visit = Literal["first", "again", "lately"]

#: Subjects share slots, which bounds the table. One that is mistaken for another only counts for less.
_SLOTS = 2**20
_LAST = Prepared(
    select(*VISITS.c["slot", "position"]).where(
        VISITS.c.attempt == bindparam("attempt"), among(VISITS.c.slot, bindparam("slots"))
    )
)


def note_visits(db: Connection, tasks: Sequence[tuple[Comparison, str]]) -> list[Visit]:
    """For each new comparison and its subject's keyed hash, in the tapes' order, what kind of visit it is."""
    slots = [digest(subject.encode()) % _SLOTS for _, subject in tasks]
    wanted: dict[int, set[int]] = {}
    for (row, _), slot in zip(tasks, slots, strict=True):
        for tape, _ in row.places:
            wanted.setdefault(tape, set()).add(slot)
    last = {
        (tape, slot): position
        for tape, its_slots in wanted.items()
        for page in in_pages(sorted(its_slots), 5000)
        for slot, position in db.rows(_LAST, attempt=tape, slots=page)
    }
    visits: list[Visit] = []
    noted: dict[tuple[int, int], int] = {}
    for (row, _), slot in zip(tasks, slots, strict=True):
        now = {(tape, slot): position for tape, position in row.places}
        since = [position - last[key] for key, position in now.items() if key in last]
        visits.append("first" if not since else "again" if min(since) >= STRETCH else "lately")
        new = {key: position for key, position in now.items() if visits[-1] != "lately" or key not in last}
        last |= new
        noted |= new
    db.insert(VISITS, "attempt, slot, position", [(*key, position) for key, position in noted.items()], overwrite)
    return visits
