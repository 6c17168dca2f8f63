"""One version's latest tasks as columns, in the order of their times. No text is read for them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select

from comparators.comparison import compare, note_shown
from comparators.evidence.counters import load_comparisons
from comparators.facts import INCOMPLETE, Facts, load_facts
from comparators.tables import COMPARISONS
from rollout.reports.selections import as_compared
from rollout.state.transaction import View
from rollout.topics.store import PHRASED, TOPIC, with_topic
from shadow.store.records import erased_among, load_task_records
from shadow.store.sql import in_pages, rows_of
from shadow.store.tables import DECISIONS, TASKS

Value = TypeVar("Value", bound=Hashable)
#: Some of the tasks, by their places in the columns.
Places = NDArray[np.intp]

#: The code of a task that has no topic, thread or subject.
NONE = -1


@dataclass(frozen=True)
class TaskColumns:
    """A column of codes has a number for each distinct value."""

    ids: list[str]
    at: NDArray[np.float64]
    segment: NDArray[np.intp]
    #: Indexes into `palette`. The facts are what they would be if no stage had limits.
    facts: NDArray[np.intp]
    palette: Sequence[Facts]
    #: 0 where a decision states none.
    confidence: NDArray[np.float64]
    #: NaN where it is not known.
    cost: NDArray[np.float64]
    #: Indexes into `topics`.
    topic: NDArray[np.intp]
    topics: Sequence[str]
    thread: NDArray[np.intp]
    subject: NDArray[np.intp]
    #: By a found topic's id, the tasks that have its words.
    phrased: dict[int, Places]

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def has_threads(self) -> bool:
        """Whether any two tasks share one."""
        return int((self.thread != NONE).sum()) > int(self.thread.max(initial=NONE)) + 1

    @cached_property
    def is_decided(self) -> NDArray[np.bool_]:
        """Whether the agent took the task on itself. Only such a decision can be held to a threshold."""
        return self.where([can_be_unsure(each) for each in self.palette])

    @cached_property
    def is_outside(self) -> NDArray[np.bool_]:
        """Whether its stage's `only` left the task out."""
        return self.where([each.outside for each in self.palette])

    def where(self, by_facts: Sequence[bool], tasks: Places | slice = slice(None)) -> NDArray[np.bool_]:
        """Spread an answer for each entry of the palette over these tasks."""
        return np.array(by_facts, np.bool_)[self.facts[tasks]]

    def taken_on(self, tasks: Places, threshold: float) -> Places:
        return tasks[self.is_decided[tasks] & (self.confidence[tasks] >= threshold)]


def can_be_unsure(facts: Facts) -> bool:
    return facts.did not in (None, "error", INCOMPLETE, "hand_off")


def grouped(codes: NDArray[np.intp], tasks: Places) -> dict[int, Places]:
    """Split some tasks by a column of codes. Each group keeps its order, and those without a code are left out."""
    ordered = tasks[np.argsort(codes[tasks], kind="stable")]
    values, starts = np.unique(codes[ordered], return_index=True)
    groups = zip(values.tolist(), np.split(ordered, starts[1:]), strict=False)
    return {code: group for code, group in groups if code != NONE}


def read_columns(view: View, version: str, span: float) -> TaskColumns:
    """Read the tasks of so many seconds, up to the newest. Spam and superseded tasks are no work, and are left out."""
    rows = [row for row in view.db.rows(_query(view, version, span)) if _is_work(load_facts(row[3]))]
    rows.sort(key=lambda row: row[:2])
    columns: list[Sequence[Any]] = list(zip(*rows, strict=True)) if rows else [()] * 11
    at, _, ids, stored, segment, confidence, cost, topic, thread, subject, phrased = columns
    codes, distinct = _coded(stored)
    palette = list(map(load_facts, distinct))
    unsure = np.flatnonzero(np.array([each.unsure for each in palette], np.bool_)[codes])
    places = {ids[place]: place for place in unsure.tolist()}
    added: dict[Facts, int] = {}
    for id, facts in _if_sure(view, version, list(places)):
        codes[places[id]] = added.setdefault(facts, len(palette) + len(added))
    return TaskColumns(
        list(ids),
        np.array(at, np.float64),
        np.array(segment, np.intp),
        codes,
        [as_compared(each) for each in (*map(_if_erased, palette), *added)],
        np.nan_to_num(np.array(confidence, np.float64)),
        np.array(cost, np.float64),
        *_coded(topic),
        _coded(thread)[0],
        _coded(subject)[0],
        _by_phrases(phrased),
    )


def _query(view: View, version: str, span: float) -> Any:
    ours, compared = rows_of(TASKS, view.state.id), COMPARISONS.c
    newest = view.db.value(select(func.max(TASKS.c.at)).where(ours, TASKS.c.at <= view.now)) or view.now
    its_comparison = (compared.rollout == TASKS.c.rollout) & (compared.task_id == TASKS.c.id)
    its_decision = (DECISIONS.c.rollout == TASKS.c.rollout) & (DECISIONS.c.task_id == TASKS.c.id)
    query = select(
        *TASKS.c["at", "lot", "id"],
        compared.facts,
        TASKS.c.segment,
        *DECISIONS.c["confidence", "cost"],
        TOPIC,
        *TASKS.c["thread", "subject"],
        PHRASED,
    )
    query = query.join_from(TASKS, COMPARISONS, its_comparison & (compared.version == version))
    query = query.outerjoin_from(TASKS, DECISIONS, its_decision & (DECISIONS.c.version == version))
    return with_topic(query).where(ours, TASKS.c.at > newest - span, compared.facts.is_not(None))


def _is_work(facts: Facts) -> bool:
    return facts.kind not in ("excluded", "superseded")


def _if_sure(view: View, version: str, ids: list[str]) -> Iterable[tuple[str, Facts]]:
    """Compare again what a threshold has made a hand-off, or advice could never lower one. They stay `unsure`."""
    db, rollout, rules = view.db, view.state.id, view.state.rules
    for page in in_pages(ids, 1000):
        erased = erased_among(db, rollout, page)[1] if view.state.has_erased else set()
        tasks = load_task_records(db, rollout, readable := [id for id in page if id not in erased])
        cases = [(row, tasks[row.task_id]) for row in load_comparisons(db, rollout, readable)]
        note_shown(cases, rules)
        for row, task in cases:
            if row.version == version:
                facts, _ = compare(task, replace(row, min_confidence=None), rules, view.now, row.known.unchecked)
                later_steps = {name: getattr(row.known, name) for name in ("overreach", "findings", "awaited")}
                yield task.id, facts._replace(unsure=True, **later_steps)


def _if_erased(facts: Facts) -> Facts:
    """What could not be compared again has lost its result. As a hand-off, it would let the sure tasks speak for it."""
    is_hidden = facts.unsure and facts.kind == "handed_off"
    return facts._replace(kind="no_outcome", did="act", in_gap=True) if is_hidden else facts


def _coded(values: Sequence[Value | None]) -> tuple[NDArray[np.intp], list[Value]]:
    distinct = [each for each in dict.fromkeys(values) if each is not None]
    codes: dict[Value | None, int] = {None: NONE} | {each: code for code, each in enumerate(distinct)}
    return np.fromiter(map(codes.__getitem__, values), np.intp, len(values)), distinct


def _by_phrases(phrased: Sequence[str | None]) -> dict[int, Places]:
    places: defaultdict[str, list[int]] = defaultdict(list)
    for place, ids in enumerate(phrased):
        for id in ids.split() if ids else ():
            places[id].append(place)
    return {int(id): np.array(each, np.intp) for id, each in places.items()}
