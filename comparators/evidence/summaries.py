"""A tape's summaries in the store.

They form a tree: one for each stretch, one for each four of those, and so on. A change to an old task, such as
a reading, takes out only the few summaries above it, and a look makes do with the ones beside those.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import bindparam, select

from comparators.evidence.evidence import STRETCH, Account, Evidence, EvidenceGap, Excerpt, Summary, Watch
from comparators.facts import dump_facts, load_facts
from comparators.statistics.sequential import Alarm, Effect
from comparators.tables import SUMMARIES
from shadow.store.sql import Connection, Prepared, among, overwrite

_BRANCHES, _LEVELS = 4, 8
_THESE = (SUMMARIES.c.attempt == bindparam("attempt")) & among(SUMMARIES.c.node, bindparam("nodes"))
_LOAD = Prepared(select(*SUMMARIES.c["node", "summary"]).where(_THESE))
_FORGET = Prepared(SUMMARIES.delete().where(_THESE))


class Node(NamedTuple):
    """The place of a summary: it spans `_BRANCHES ** level` stretches, and is the `number`th of that length."""

    level: int
    number: int

    @classmethod
    def of(cls, summary: Summary) -> "Node":
        span = summary.end - summary.start
        return cls(next(each for each in range(_LEVELS) if cls(each, 0).end == span), summary.start // span)

    @property
    def id(self) -> int:
        return self.number * _LEVELS + self.level

    @property
    def start(self) -> int:
        return int(self.number * STRETCH * _BRANCHES**self.level)

    @property
    def end(self) -> int:
        return Node(self.level, self.number + 1).start

    @property
    def children(self) -> list["Node"]:
        return [Node(self.level - 1, self.number * _BRANCHES + each) for each in range(_BRANCHES) if self.level]


def load_summaries(db: Connection, attempt: int, start: int, size: int, watches: Sequence[Watch]) -> list[Summary]:
    """The longest that are stored from `start` on, in the tape's order. One that lacks a watch is of no use."""
    wanted, found = list(_longest(size)), {}
    while wanted:
        rows = db.rows(_LOAD, attempt=attempt, nodes=[node.id for node in wanted])
        stored = {id: json.loads(summary) for id, summary in rows}
        for node in wanted:
            is_whole = node.id in stored and node.start >= start
            if is_whole and all(watch.key in stored[node.id]["accounts"] for watch in watches):
                found[node] = _load(node, stored[node.id])
        wanted = [child for node in wanted if node not in found for child in node.children if child.end > start]
    return sorted(found.values(), key=lambda summary: summary.start)


def new_summaries(evidence: Evidence, watches: Sequence[Watch]) -> Iterator[Summary]:
    """Those that the evidence allows, and that are not stored yet."""
    known = {Node.of(part): part for part in evidence.parts if isinstance(part, Summary)}
    for part in evidence.parts:
        if isinstance(part, Excerpt) and (whole := range(part.start // STRETCH, part.end // STRETCH)):
            pending = set().union(*(part.pending_stretches(watch) for watch in watches))
            for number in (each for each in whole if each not in pending):
                known[Node(0, number)] = Summary.of(part.stretch(number), watches)
                yield known[Node(0, number)]
    for level in range(1, _LEVELS):
        for parent in {Node(level, node.number // _BRANCHES) for node in known if node.level == level - 1}:
            if all(child in known for child in parent.children):
                known[parent] = reduce(lambda one, other: one.then(other, watches), (known[c] for c in parent.children))
                yield known[parent]


def save_summaries(db: Connection, attempt: int, evidence: Evidence, watches: Sequence[Watch]) -> None:
    """Spare later looks the tasks that wait for no outcome. Call it with the rollout locked."""
    rows = [(attempt, Node.of(each).id, _dump(each)) for each in new_summaries(evidence, watches)]
    db.insert(SUMMARIES, "attempt, node, summary", rows, overwrite)


def forget_summaries(db: Connection, attempt: int, positions: Iterable[int]) -> None:
    """Delete those that span any of the positions."""
    stretches = {position // STRETCH for position in positions}
    nodes = {Node(level, stretch // _BRANCHES**level).id for stretch in stretches for level in range(_LEVELS)}
    db.run(_FORGET, attempt=attempt, nodes=sorted(nodes))


def _longest(size: int) -> Iterator[Node]:
    """The fewest nodes that span a tape's whole stretches."""
    start = 0
    for level in reversed(range(_LEVELS)):
        while (node := Node(level, start // Node(level, 0).end)).end <= size:
            yield node
            start = node.end


def _dump(summary: Summary) -> str:
    facts = {dump_facts(each): tasks for each, tasks in summary.tasks.items()}
    return json.dumps({"facts": facts, "accounts": summary.accounts}, default=np.ndarray.tolist)


def _load(node: Node, stored: dict[str, Any]) -> Summary:
    facts = Counter({load_facts(each): tasks for each, tasks in stored["facts"].items()})
    accounts = {key: _load_account(*account) for key, account in stored["accounts"].items()}
    return Summary(node.start, node.end, facts, accounts)


def _load_account(tally: Any, alarm: Any, gaps: Any) -> Account:
    oldest = [EvidenceGap(stretch, np.array(before), can_be_read) for stretch, before, can_be_read in gaps]
    return Account(np.array(tally), alarm and _load_alarm(*alarm), oldest)


def _load_alarm(end: Any, settled: Any, peak: Any, starts_in_outage: bool, ends_in_outage: bool) -> Alarm:
    return Alarm(Effect(*end), settled and Effect(*settled), Effect(*peak), starts_in_outage, ends_in_outage)
