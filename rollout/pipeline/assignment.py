"""Who does a new task, and whose evidence it is."""

import time
from collections import defaultdict

from comparators.evidence.counters import Comparison, add_comparisons
from comparators.evidence.returning import note_visits
from comparators.evidence.tapes import extend_tape, join_turns
from rollout.ladder.attempts import place_of
from rollout.pipeline.arrivals import Stored
from rollout.policy.chances import Allotment
from rollout.policy.routing import Contender, Sample, route, sample_of, selections_for, side_for
from rollout.policy.verdicts import trial_stage
from rollout.state.state import State, called_agent, settings_of
from rollout.state.tables import AttemptRow, VersionRow
from rollout.state.transaction import Transaction
from shadow.hashing import pseudonym
from shadow.records import Decision, Task
from shadow.store.calls import finish_calls, owe_calls


def assign(tx: Transaction, stored: Stored) -> list[Comparison]:
    """Give each new task a mode and a place in each version's evidence. A call is owed until a decision has come."""
    state, tasks = tx.state, stored.new_tasks
    contests = {segment: _contest(tx, segment) for segment in dict.fromkeys(segment for _, segment in tasks)}
    is_sampling = any((each := settings_of(state, version)) and each.sample < 1 for version in state.active)
    samples = {attempt.id: _sample(state, attempt) for contest in contests.values() for _, attempt in contest}
    compares_with_people = bool(state.rules.signals)
    rows, on_a_side = [], []
    for task, segment in tasks:
        contest = contests[segment]
        if is_sampling:
            contest = [(me, attempt) for me, attempt in contest if sampled(state, me.version, task.id)]
        contenders = [me for me, _ in contest]
        for me, attempt in contest:
            mode, aside, audited, threshold, outside = route(state.contract, task, me, contenders)
            row = Comparison(task.id, me.version, mode=mode, aside=aside or None, is_stored=False)
            if outside:
                row.outside = True
            else:
                row.attempt, row.pool, row.min_confidence = attempt.id, attempt.pooled_in, threshold
            if mode == "live":
                row.audited, row.revision = audited or None, state.ladder.revision
            if not aside and (sample := samples[attempt.id]):
                row.drawn = sample.draws(task) or None
            if compares_with_people and (side := side_for(state.contract, task, me, contenders)):
                on_a_side.append((row, task, side))
            rows.append(row)
    _number(tx, rows)
    _note_sides(tx, on_a_side)
    if threads := {task.id: task.thread for task, _ in tasks if task.thread}:
        add_comparisons(tx.db, state.id, [row for row in rows if row.task_id in threads])
        join_turns(tx.db, state.id, list(set(threads.values())))
    for version in filter(called_agent, state.versions.values()):
        owed = {each.task_id for each in rows if state.families.get(each.version, each.version) == version.label}
        if owed:
            owe_calls(tx.db, state.id, version.label, list(owed), time.time())
    decided = [each for each, _ in stored.batch.records if isinstance(each, Decision)]
    finish_calls(tx.db, state.id, decided, state.contract.agent.version)
    return rows


def by_precedence(state: State) -> list[VersionRow]:
    """The versions that get tasks, from the newest."""
    return sorted(state.active, key=lambda each: (each.role == "agent", each.recency), reverse=True)


def contender(state: State, version: VersionRow, rung: int) -> Contender:
    """A version on a rung, as `route` needs to see it."""
    family, serves = version.family or version.label, version.role != "candidate"
    predecessor = state.predecessor(version)
    selections = selections_for(state.contract, rung, state.rung(predecessor.open_to) if predecessor else None)
    return Contender(version.label, family, state.rungs[rung], serves, predecessor is not None, selections)


def sampled(state: State, label: str, task_id: str) -> bool:
    """Whether a version gets this task, under its `sample`."""
    settings = settings_of(state, state.versions[label])
    return settings is None or settings.sample >= 1 or settings.samples(task_id)


def _contest(tx: Transaction, segment: int) -> list[tuple[Contender, AttemptRow]]:
    state = tx.state
    placed = [
        (version, state.attempts.get((version.label, segment)) or place_of(tx, version, segment))
        for version in by_precedence(state)
    ]
    return [(contender(state, version, state.rung(attempt.stage)), attempt) for version, attempt in placed if attempt]


def _sample(state: State, attempt: AttemptRow) -> Sample | None:
    predecessor = state.predecessor(state.versions[attempt.version])
    if predecessor:
        return sample_of(state.contract, [trial_stage(state.contract, state.rung(predecessor.open_to))])
    return sample_of(state.contract, state.rungs[state.rung(attempt.stage)].stages)


def _note_sides(tx: Transaction, sides: list[tuple[Comparison, Task, Allotment]]) -> None:
    """A task keeps the chance that it had, so a later change of `percent`, or another live version, skews nothing."""
    for row, _, side in sides:
        row.picked, row.chance = side.picked, side.chance
    if by_subject := [(row, task, side) for row, task, side in sides if side.within_subject != side.chance]:
        subjects = [(row, pseudonym(task.subject or "", tx.state.subject_key)) for row, task, _ in by_subject]
        for (row, _, side), visit in zip(by_subject, note_visits(tx.db, subjects), strict=True):
            if visit != "first":
                row.chance, row.rough_chance = side.within_subject, side.chance if visit == "again" else None


def _number(tx: Transaction, rows: list[Comparison]) -> None:
    """Positions follow the order of arrival."""
    own, shared = defaultdict(list), defaultdict(list)
    for row in rows:
        own[row.attempt].append(row)
        shared[row.pool].append(row)
    for column, tapes in (("position", own), ("pool_position", shared)):
        for attempt, members in tapes.items():
            if attempt is not None:
                for position, row in enumerate(members, extend_tape(tx.db, attempt, len(members))):
                    setattr(row, column, position)
