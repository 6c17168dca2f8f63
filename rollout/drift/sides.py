"""One side of a drift report, read from the store a page at a time."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import exists, func, literal, select, tuple_

from comparators.facts import Facts, load_facts
from comparators.tables import COMPARISONS
from rollout.contract.sides import Side
from rollout.drift.dependence import Threads
from rollout.policy.ladder import Segment
from rollout.reports.selections import as_compared
from rollout.state.transaction import View
from rollout.topics.store import TOPIC, with_topic
from shadow.store.sql import rows_of
from shadow.store.tables import DECISIONS, TASKS
from shadow.times import LATEST

_PAGE = 5000
#: Lengths, costs and edits are described from about this many tasks, drawn by a hash of their ids.
_SAMPLE = 5000


class SideTask(NamedTuple):
    """One task, as one version decided it."""

    at: float
    task_id: str
    lot: int
    segment: Segment
    thread: str | None
    subject: str | None
    topic: str | None
    version: str
    #: Whether its draft was, or could have been, shown. That alone changes how often it is sent unchanged.
    shown: bool
    facts: Facts


class SampledDecision(NamedTuple):
    task_id: str
    version: str
    length: int | None
    cost: float | None
    latency_ms: float | None
    model: str | None
    prompt: str | None
    knowledge: str | None
    tools: list[str]


@dataclass(slots=True)
class SideTotals:
    """All that a report needs of one side. Its size does not grow with the tasks."""

    tasks: Counter[tuple[Segment, bool, Facts]] = field(default_factory=Counter)
    threads: defaultdict[Segment, Threads] = field(default_factory=lambda: defaultdict(Threads))
    versions: Counter[str] = field(default_factory=Counter)
    #: Tasks of both sides on which people could see only this side's draft.
    shown_alone: int = 0
    first: SideTask | None = None
    last: SideTask | None = None
    sample: list[SideTask] = field(default_factory=list)

    def add(self, task: SideTask) -> None:
        """Count a task. They must come in the order of time."""
        self.tasks[task.segment, task.shown, task.facts] += 1
        self.threads[task.segment].add(task.thread, task.facts)
        self.versions[task.version] += 1
        self.first, self.last = self.first or task, task
        self.sample.append(task)
        if len(self.sample) >= 2 * _SAMPLE:
            self.sample = sorted(self.sample, key=lambda each: each.lot)[:_SAMPLE]


def read_side(view: View, side: Side, topic: str | None = None) -> Iterator[SideTask]:
    """Give a side's tasks in the order of time and then of lot. Each comes once, for its newest version that fits."""
    state, order = view.state, TASKS.c["at", "lot"]
    page = with_topic(select(*TASKS.c["at", "lot", "id", "segment", "version", "thread", "subject"], TOPIC))
    page = page.where(rows_of(TASKS, state.id), TASKS.c.at < min(side.until, LATEST)).order_by(*order).limit(_PAGE)
    if topic is not None:
        page = page.where(literal(topic) == TOPIC)
    compared = select(*COMPARISONS.c["task_id", "version", "mode", "facts"]).where(COMPARISONS.c.facts.is_not(None))
    if side.made_with:
        column, value = side.made_with
        its_decision = (DECISIONS.c[key] == COMPARISONS.c[key] for key in ("rollout", "task_id", "version"))
        compared = compared.where(exists().where(*its_decision, DECISIONS.c[column] == value))
    after: tuple[float, ...] = (side.since, -(2**63))
    while tasks := view.db.rows(page.where(tuple_(*order) > after)):
        named = {id: version for _, _, id, _, version, *_ in tasks}
        found: dict[str, tuple[str, bool, Facts]] = {}
        rows = view.db.rows(compared.where(rows_of(COMPARISONS, state.id, task_id=list(named))))
        for id, version, mode, stored in sorted(rows, key=lambda row: state.versions[row[1]].id):
            fits = side.made_with or (
                version == side.version if side.version else state.families.get(version, version) == named[id]
            )
            if fits and not (facts := load_facts(stored)).void:
                found[id] = (version, mode != "shadow", as_compared(facts))
        for at, lot, id, segment, _, thread, subject, its_topic in tasks:
            if id in found:
                yield SideTask(at, id, lot, state.segments[segment], thread, subject, its_topic, *found[id])
        after = tasks[-1][:2]


def read_decisions(view: View, sample: list[SideTask]) -> list[SampledDecision]:
    """Give the decisions on these tasks, without their text."""
    wanted = {(each.task_id, each.version) for each in sample}
    query = select(
        *DECISIONS.c["task_id", "version"],
        func.length(DECISIONS.c.text),
        *DECISIONS.c["cost", "latency_ms", "model", "prompt", "knowledge", "actions"],
    ).where(rows_of(DECISIONS, view.state.id, task_id=[id for id, _ in wanted]))
    return [
        SampledDecision._make([*row, [action["tool"] for action in json.loads(actions or "[]")]])
        for *row, actions in view.db.rows(query)
        if (row[0], row[1]) in wanted
    ]
