"""The queue of readings: those that a gate can use, and the sample. Segments take turns, and each gives its oldest."""

from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from sqlalchemy import or_, select

from comparators.evidence.counters import load_comparisons, load_unread
from rollout.ladder.assessment import Assessment, Look, assess
from rollout.policy.readings import Readings
from rollout.rollout import Rollout
from rollout.state.tables import CLAIMS
from rollout.state.transaction import Transaction, View
from shadow.store.sql import rows_of
from shadow.times import MINUTE

#: How long a task that was handed to one reader goes to no other.
CLAIM_LASTS = 10 * MINUTE

#: A task is read to settle a gate, or because it was drawn to keep watch.
Purpose = Literal["proof", "sample"]


class Wanted(NamedTuple):
    """A draft that waits for a reading."""

    task_id: str
    version: str
    purpose: Purpose

    @property
    def key(self) -> tuple[str, str]:
        return self.task_id, self.version


class ReadingQueue(NamedTuple):
    #: About how many readings are wanted in all. It changes with the answers.
    left: int
    #: The next of them.
    tasks: list[Wanted]


class _Lane(NamedTuple):
    """One tape's next tasks. A live segment's sample has the first turn, and then whatever has been read least."""

    can_wait: bool
    read: int
    tasks: list[Wanted]


def wanted_readings(view: View, version: str | None = None, limit: int = 50) -> ReadingQueue:
    """The next tasks to read, of one version or else of all that get tasks, whoever has claimed them."""
    versions = [view.state.version(version)] if version else reversed(view.state.active)
    left, lanes = 0, list[_Lane]()
    for each in versions:
        assessment = assess(view, each)
        left += assessment.readings_wanted
        lanes += _lanes(view, assessment, limit)
    lanes.sort(key=lambda lane: (lane.can_wait, lane.read))
    in_turn: dict[tuple[str, str], Wanted] = {}
    for heads in zip_longest(*(lane.tasks for lane in lanes)):
        for task in filter(None, heads):
            in_turn.setdefault(task.key, task)
    return ReadingQueue(left, list(in_turn.values())[:limit])


def claim_readings(
    rollout: Rollout, holder: str, version: str | None = None, limit: int = 1, skipped: Collection[str] = ()
) -> ReadingQueue:
    """Give a reader the next tasks that no other reader has, in place of those that they held before."""
    with rollout.view() as view:
        # Others may claim some between this look and the lock, so it takes more than it needs.
        spare = 2 * (limit + len(claimed_by_others(view, holder))) + len(skipped) + 50
        left, wanted = wanted_readings(view, version, spare)
    with rollout.transaction() as tx:
        ids = [each.task_id for each in wanted if each.task_id not in skipped]
        comparisons = load_comparisons(tx.db, tx.state.id, ids)
        unread = {(each.task_id, each.version) for each in comparisons if each.known.is_unread}
        free = unread - claimed_by_others(tx, holder)
        mine = [each for each in wanted if each.key in free][:limit]
        claim(tx, holder, [each.key for each in mine])
    return ReadingQueue(left, mine)


def claim(tx: Transaction, holder: str, tasks: Sequence[tuple[str, str]]) -> None:
    """Hold these tasks of these versions in place of any others, unless someone else does."""
    has_ended = or_(CLAIMS.c.holder == holder, CLAIMS.c.until <= tx.now)
    tx.db.run(CLAIMS.delete().where(rows_of(CLAIMS, tx.state.id), has_ended))
    rows = [(tx.state.id, *task, holder, tx.now + CLAIM_LASTS) for task in tasks]
    tx.db.insert(CLAIMS, "rollout, task_id, version, holder, until", rows)


def claimed_by_others(view: View, holder: str) -> set[tuple[str, str]]:
    """The task and the version of each draft that another reader holds."""
    is_held = rows_of(CLAIMS, view.state.id), CLAIMS.c.holder != holder, CLAIMS.c.until > view.now
    return set(view.db.rows(select(*CLAIMS.c["task_id", "version"]).where(*is_held)))


def _lanes(view: View, assessment: Assessment, limit: int) -> Iterator[_Lane]:
    def lane(look: Look, readings: Readings, purpose: Purpose) -> _Lane:
        tasks = load_unread(view.db, look.row.id, readings.first[:limit])
        return _Lane(
            can_wait=purpose == "proof" or look.attempt.stage.mode != "live",
            read=sum(count for facts, count in look.evidence.facts.items() if facts.reading),
            tasks=[Wanted(each.task_id, assessment.version.label, purpose) for each in tasks],
        )

    for look, readings in assessment.proof_readings:
        yield lane(look, readings, "proof")
    for standing in assessment.standings:
        if standing.sample.wanted:
            yield lane(standing.own, standing.sample, "sample")
