"""The queue of readings: those that a gate can use, and the sample. Segments take turns, and each gives its oldest."""

from collections.abc import Collection, Iterator
from itertools import zip_longest
from typing import Literal, NamedTuple

from comparators.counters import load_comparisons
from comparators.readings import load_unread
from rollout.control.judging import Assessment, Look, assess
from rollout.control.rollout import Rollout
from rollout.control.turn import View
from rollout.policy.readings import Readings
from shadow.store.bulk import insert
from shadow.times import MINUTE

#: How long a task that was handed to one reader goes to no other.
CLAIM_LASTS = 10 * MINUTE

#: A task is read to settle a gate, or because it was drawn to keep watch.
Purpose = Literal["proof", "sample"]


class Wanted(NamedTuple):
    task_id: str
    version: str
    purpose: Purpose

    @property
    def key(self) -> tuple[str, str]:
        return self.task_id, self.version


class Queue(NamedTuple):
    #: About how many readings are wanted in all. It changes with the answers.
    left: int
    #: The next of them.
    tasks: list[Wanted]


class _Lane(NamedTuple):
    """One tape's next tasks. A live segment's sample has the first turn, and then whatever has been read least."""

    can_wait: bool
    read: int
    tasks: list[Wanted]


def wanted_readings(view: View, version: str | None = None, limit: int = 50) -> Queue:
    """Of one version, or else of all that get tasks. It takes no notice of who has claimed what."""
    versions = [view.state.version(version)] if version else reversed(view.state.active)
    left, lanes = 0, list[_Lane]()
    for each in versions:
        assessment = assess(view, each)
        left += assessment.readings_wanted
        lanes += _lanes(view, assessment, limit)
    lanes.sort(key=lambda lane: (lane.can_wait, lane.read))
    in_turn: dict[tuple[str, str], Wanted] = {}
    for turn in zip_longest(*(lane.tasks for lane in lanes)):
        for task in filter(None, turn):
            in_turn.setdefault(task.key, task)
    return Queue(left, list(in_turn.values())[:limit])


def claim_readings(
    rollout: Rollout, holder: str, version: str | None = None, limit: int = 1, skipped: Collection[str] = ()
) -> Queue:
    """The next tasks that no other reader has, which are then this one's. What it held before, it lets go."""
    others = "SELECT task_id, version FROM claims WHERE rollout = ? AND holder <> ? AND until > ?"
    with rollout.view() as view:
        taken = len(view.tx.rows(others, view.state.id, holder, view.now))
        # Others may claim some between this look and the lock, so it takes more than it needs.
        left, wanted = wanted_readings(view, version, 2 * (limit + taken) + len(skipped) + 50)
    with rollout.turn() as turn:
        tx, id = turn.tx, turn.state.id
        tx.run("DELETE FROM claims WHERE rollout = ? AND (holder = ? OR until <= ?)", id, holder, turn.now)
        stamps = load_comparisons(tx, id, [each.task_id for each in wanted if each.task_id not in skipped])
        unread = {(each.task_id, each.version) for each in stamps if each.known.is_unread}
        free = unread.difference(tx.rows(others, id, holder, turn.now))
        mine = [each for each in wanted if each.key in free][:limit]
        rows = [(id, *each.key, holder, turn.now + CLAIM_LASTS) for each in mine]
        insert(tx, "claims", "rollout, task_id, version, holder, until", rows)
    return Queue(left, mine)


def _lanes(view: View, assessment: Assessment, limit: int) -> Iterator[_Lane]:
    def lane(look: Look, readings: Readings, purpose: Purpose) -> _Lane:
        tasks = load_unread(view.tx, look.row.id, readings.first[:limit])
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
