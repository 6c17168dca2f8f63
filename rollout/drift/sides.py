"""Reading one side's tasks from the store, a page at a time."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from comparators.facts import Facts, load_facts
from rollout.contract.sides import Side
from rollout.drift.threads import Threads
from rollout.state.transaction import View
from shadow.times import LATEST

_PAGE = 5000
#: Lengths, costs and edits are described from about this many tasks, drawn by a hash of their ids.
_SAMPLE = 5000


class Seen(NamedTuple):
    """One task, as one version decided it."""

    at: float
    task_id: str
    lot: int
    segment: int
    thread: str | None
    version: str
    #: Whether its draft was, or could have been, shown. That alone changes how often it is sent unchanged.
    shown: bool
    facts: Facts


class Decided(NamedTuple):
    task_id: str
    length: int | None
    cost: float | None
    latency_ms: float | None
    tools: list[str]


@dataclass(slots=True)
class Observed:
    """All that a report needs of one side. Its size does not grow with the tasks."""

    side: Side
    tasks: Counter[tuple[int, bool, Facts]] = field(default_factory=Counter)
    threads: defaultdict[int, Threads] = field(default_factory=lambda: defaultdict(Threads))
    versions: Counter[str] = field(default_factory=Counter)
    #: Tasks of both sides on which people could see only this side's draft.
    shown_alone: int = 0
    first_at: float | None = None
    last_at: float | None = None
    last_version: str | None = None
    sample: list[Seen] = field(default_factory=list)

    def add(self, seen: Seen) -> None:
        self.tasks[seen.segment, seen.shown, seen.facts] += 1
        self.threads[seen.segment].add(seen.thread, seen.facts)
        self.versions[seen.version] += 1
        self.first_at, self.last_at = seen.at if self.first_at is None else self.first_at, seen.at
        self.last_version = seen.version
        self.sample.append(seen)
        if len(self.sample) >= 2 * _SAMPLE:
            self.sample = sorted(self.sample, key=lambda each: each.lot)[:_SAMPLE]


def read_side(view: View, side: Side) -> Iterator[Seen]:
    """In the order of time, and of the lot within one time. A task comes once, for its newest version that fits."""
    state = view.state
    column, value = side.made_with or ("model", None)
    made_with = f"""AND EXISTS (SELECT 1 FROM decisions d WHERE d.rollout = c.rollout AND d.task_id = c.task_id
                                AND d.version = c.version AND d.{column} = ?)"""
    page = """SELECT at, id, lot, segment, thread, version FROM tasks
              WHERE rollout = ? AND (at, lot) > (?, ?) AND at < ? ORDER BY at, lot LIMIT ?"""
    compared = f"""SELECT task_id, version, mode, facts FROM comparisons c
                   WHERE rollout = ? AND task_id IN ? AND facts IS NOT NULL {made_with if value else ""}"""
    after = (side.since, -(2**63))
    while tasks := view.db.rows(page, state.id, *after, min(side.until, LATEST), _PAGE):
        named = {id: version for _, id, *_, version in tasks}
        found: dict[str, tuple[str, bool, Facts]] = {}
        rows = view.db.rows(compared, state.id, list(named), *([value] if value else []))
        for id, version, mode, stored in sorted(rows, key=lambda row: state.versions[row[1]].id):
            fits = value or (
                version == side.version if side.version else state.families.get(version, version) == named[id]
            )
            if fits and not (facts := load_facts(stored)).void:
                found[id] = (version, mode != "shadow", facts)
        yield from (
            Seen(at, id, lot, segment, thread, *found[id]) for at, id, lot, segment, thread, _ in tasks if id in found
        )
        after = (tasks[-1][0], tasks[-1][2])


def read_decisions(view: View, sample: list[Seen]) -> tuple[list[Decided], dict[str, list[str]]]:
    """The sample's decisions, and the models, prompts and knowledge that they name, the commonest first."""
    sql = """SELECT task_id, version, length(text), cost, latency_ms, actions, model, prompt, knowledge
             FROM decisions WHERE rollout = ? AND task_id IN ?"""
    wanted = {(each.task_id, each.version) for each in sample}
    rows = [row for row in view.db.rows(sql, view.state.id, [id for id, _ in wanted]) if row[:2] in wanted]
    decided = [
        Decided(id, length, cost, latency, [action["tool"] for action in json.loads(actions or "[]")])
        for id, _, length, cost, latency, actions, *_ in rows
    ]
    named = {
        name: [value for value, _ in Counter(row[column] for row in rows if row[column]).most_common(10)]
        for column, name in enumerate(("models", "prompts", "knowledge"), 6)
    }
    return decided, named
