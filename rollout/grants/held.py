"""Decisions that a guardrail holds, until a named person approves or declines them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from comparators.evidence.counters import load_comparisons
from rollout.grants.admission import Admissions, Checks, Pick
from rollout.grants.grants import Grant, load_grants, publish_draft
from rollout.grants.obstacles import Obstacles
from rollout.policy.admission import Approval, Refusal
from rollout.policy.vetoes import Proposal
from rollout.state.transaction import Transaction, View
from shadow.errors import NotFound, Refused
from shadow.records import Decision, Task
from shadow.store.records import load_decisions, load_task_records, load_tasks
from shadow.times import DAY, format_duration

#: One that has `lapsed` can never be approved, and a person has the task.
HeldState = Literal["waiting", "approved", "declined", "lapsed"]

_HELD = """SELECT task_id, version, reason, held_at, replies, declined_by, declined_because FROM refusals r
           WHERE rollout = ? AND held_at IS NOT NULL"""
_UNDECIDED = """declined_by IS NULL
    AND NOT EXISTS (SELECT 1 FROM grants g WHERE g.rollout = r.rollout AND g.task_id = r.task_id)
    AND NOT EXISTS (SELECT 1 FROM outcomes o WHERE o.rollout = r.rollout AND o.task_id = r.task_id)"""


@dataclass(frozen=True, slots=True)
class Held:
    task: Task
    decision: Decision
    reason: str
    at: float
    #: How many events of people its thread had then.
    replies: int | None
    state: HeldState
    #: Who approved or declined it.
    by: str | None = None
    #: Why it was declined, or has lapsed.
    because: str | None = None


def list_held(view: View, limit: int = 100) -> list[Held]:
    """Those that wait for a person's word, the newest first."""
    since = view.now - view.state.contract.outcome_window
    found = _load(view, f"held_at > ? AND {_UNDECIDED} ORDER BY held_at DESC LIMIT ?", since, limit)
    return [each for each in found if each.state == "waiting"]


def lately_held(view: View, limit: int = 100) -> list[Held]:
    """The newest, whatever became of them."""
    return _load(view, "TRUE ORDER BY held_at DESC LIMIT ?", limit)


def find_held(view: View, task_id: str) -> Held | None:
    return next(iter(_load(view, "task_id = ?", task_id)), None)


def why_blocked(view: View, held: Sequence[Held]) -> dict[str, str]:
    """By task, why an approval would be refused just now, such as a halt or a segment that has been moved down."""
    checks = Checks(view, [each.task.id for each in held])
    rulings = {pick.stamp.task_id: checks.rule_on(pick) for pick in _picks(view, held, "")}
    return {id: ruling.reason for id, ruling in rulings.items() if isinstance(ruling, Refusal)}


def approve_held(tx: Transaction, actor: str, task_id: str, reason: str) -> str:
    """The approval overrules the guardrails that held it. It does not overrule a budget, a halt or a veto."""
    held = undecided(tx, task_id)
    [pick] = _picks(tx, [held], actor)
    tx.record("approved", actor, version=pick.stamp.version, task_id=task_id, reason=reason, overruled=held.reason)
    admissions = Admissions(tx, [task_id])
    if isinstance(ruling := admissions.decide(pick), Refusal):
        raise Refused(f"task {task_id} cannot go live: {ruling.reason}")
    admissions.write()
    tx.unsettled.add(task_id)
    return f"Task {task_id} is granted as {ruling.id}."


def decline_held(tx: Transaction, actor: str, task_id: str, reason: str) -> str:
    """It can then never be approved, and a person has the task."""
    held = undecided(tx, task_id)
    sql = "UPDATE refusals SET declined_by = ?, declined_because = ? WHERE rollout = ? AND task_id = ?"
    tx.db.run(sql, actor, reason, tx.state.id, task_id)
    tx.record("declined", actor, version=held.decision.version, task_id=task_id, reason=reason)
    if held.state == "waiting":
        publish_draft(tx, held.decision, held.task.thread, f"{actor} declined it: {reason}", declined=True)
    return f"Task {task_id} is declined, and stays with a person."


def undecided(view: View, task_id: str) -> Held:
    if (held := find_held(view, task_id)) is None:
        raise NotFound(f"no decision is held for task {task_id}")
    if held.by:
        raise Refused(f"{held.by} has already {held.state} task {task_id}")
    return held


def _load(view: View, where: str, *parameters: object) -> list[Held]:
    db, rollout, window = view.db, view.state.id, view.state.contract.outcome_window
    if not (rows := db.rows(f"{_HELD} AND {where}", rollout, *parameters)):
        return []
    ids = [row[0] for row in rows]
    tasks, obstacles = {task.id: task for task in load_tasks(db, rollout, ids)}, Obstacles(view, ids)
    decisions = {(each.task_id, each.version): each for each in load_decisions(db, rollout, ids)}
    approvers = {grant.task_id: grant.approved_by for grant in load_grants(view, "task_id IN ?", ids)}
    found = []
    for id, version, reason, at, replies, declined_by, declined_because in rows:
        held = (tasks[id], decisions[id, version], reason, at, replies)
        if id in approvers:
            found.append(Held(*held, "approved", approvers[id]))
        elif declined_by:
            found.append(Held(*held, "declined", declined_by, declined_because))
        elif obstacle := obstacles.before(decisions[id, version], replies):
            found.append(Held(*held, "lapsed", because=obstacle.reason))
        elif view.now - (tasks[id].at or at) > window:
            found.append(Held(*held, "lapsed", because=f"the task is more than {format_duration(window)} old"))
        else:
            found.append(Held(*held, "waiting"))
    return found


def _picks(view: View, held: Sequence[Held], approver: str) -> list[Pick]:
    state, ids = view.state, [each.task.id for each in held]
    stamps = {(each.task_id, each.version): each for each in load_comparisons(view.db, state.id, ids)}
    tasks = load_task_records(view.db, state.id, ids)
    return [
        Pick(
            Proposal(state.contract, each.task, each.decision, state.subject_key),
            stamps[each.task.id, each.decision.version or ""],
            tasks[each.task.id].segment,
            Approval(approver, each.reason, each.replies, each.at),
        )
        for each in held
    ]


#: It is longer than a long weekend, which `outcome_window` seldom is.
LISTED_FOR = 14 * DAY

_BATCH = 200
#: Each is read by an index of its own. The last is for the moments before a controller marks a grant as expired.
_WAYS_BACK = (
    "state IN ('expired', 'revoked', 'halted') AND ended_at > ?",
    "went IN ('failed', 'partial', 'undone') AND ended_at > ?",
    "state = 'open' AND expires_at <= ?",
)
_UNANSWERED = """NOT EXISTS (SELECT 1 FROM outcomes o
                 WHERE o.rollout = grants.rollout AND o.task_id = grants.task_id AND o.own IS NOT TRUE)"""


def list_handed_back(view: View, limit: int = 100, offset: int = 0) -> list[Grant]:
    """Those that no person has answered yet, the newest first."""
    return list(islice(_handed_back(view), offset, offset + limit))


def waiting_for_a_person(view: View, grants: list[Grant]) -> list[Grant]:
    """Of grants that were not carried out in full. The echo of the part that was done is no answer."""
    ids = [each.task_id for each in grants]
    obstacles = Obstacles(view, ids)
    outcomes = view.db.rows("SELECT task_id, own FROM outcomes WHERE rollout = ? AND task_id IN ?", view.state.id, ids)
    only_echoed = {id for id, own in outcomes if own} - {id for id, own in outcomes if not own}
    return [each for each in grants if each.task_id in only_echoed or not obstacles.is_moot(each.task_id)]


def _handed_back(view: View) -> Iterator[Grant]:
    since = view.now - LISTED_FOR
    ways = zip(_WAYS_BACK, (since, since, view.now), strict=True)
    found = {each.id: each for way, time in ways for each in load_grants(view, f"{way} AND {_UNANSWERED}", time)}
    grants = sorted(found.values(), key=lambda each: (each.ended_at or each.expires_at, each.id), reverse=True)
    for start in range(0, len(grants), _BATCH):
        yield from waiting_for_a_person(view, grants[start : start + _BATCH])
