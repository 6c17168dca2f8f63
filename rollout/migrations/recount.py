"""Counting evidence again that was stored before agreement went by meaning.

Only what a task says about agreement changes. Nothing is vetoed, granted, sent or moved, and no window closes.
"""

import math

from comparators.comparison import Rules, compare, note_shown, reviewed
from comparators.evidence.counters import Comparison, CounterChanges, load_comparisons
from comparators.evidence.tapes import join_turns, watch_from_now
from comparators.facts import Facts
from rollout.ladder.assessment import assess
from rollout.ladder.controller import summarise
from rollout.pipeline.ingest import PAGE
from rollout.state.state import State
from rollout.state.transaction import Transaction
from shadow.store.records import TaskRecords, all_tasks, erased_among, load_task_records
from shadow.store.sql import Connection
from shadow.store.threads import all_threads

_COMPARED = ("unchanged", "edited", "discarded")


def recount(db: Connection, rollout: int, now: float) -> None:
    """Bring a rollout's stored facts in line with agreement by meaning. Every segment keeps its rung."""
    state = State.load(db, rollout)
    for threads in all_threads(db, rollout, PAGE):
        join_turns(db, rollout, threads)
    changes = CounterChanges(rollout, now)
    for ids in all_tasks(db, rollout, PAGE):
        tasks, (_, erased) = load_task_records(db, rollout, ids), erased_among(db, rollout, ids)
        cases = [(each, tasks[each.task_id]) for each in load_comparisons(db, rollout, ids) if each.facts]
        note_shown(cases, state.rules)
        for row, task in cases:
            changes.update(task, row, _recounted(row, task, state.rules, task.id in erased), row.due)
        changes.write_comparisons(db)
        if changes.is_full:
            changes.count(db)
    changes.count(db)
    # A segment keeps its rung, so what the new rule finds in its past raises no alarm.
    attempts = [*state.attempts.values(), *state.pools.values()]
    climbed = [each.id for each in attempts if state.rung(each.stage)]
    watch_from_now(db, climbed)
    tx = Transaction(db, state, now, is_quiet=True)
    for version in state.active:
        summarise(tx, assess(tx, version))


def _recounted(row: Comparison, task: TaskRecords, rules: Rules, is_erased: bool) -> Facts:
    old, ours = row.known, (row.version, rules.families.get(row.version))
    if task.reviews and not old.void:
        found = dict(old.findings) | reviewed(each for each in task.reviews if each.version in ours)
        old = old._replace(findings=tuple(sorted(found.items())))
    if old.kind not in (*_COMPARED, "pending", "no_outcome", "agent_errors"):
        return old
    task.silent = old.kind in _COMPARED and all(each.own for each in task.outcomes)
    new, _ = compare(task, row, rules, -math.inf if old.kind == "pending" else math.inf)
    old = old._replace(writes=new.writes)
    if old.kind not in _COMPARED:
        return old
    if is_erased:
        # An erased draft may have had a text that the outcome did not show, and an edit may have been of form or not.
        was_shown = any(each.text is not None or each.status for each in task.outcomes)
        is_doubtful = old.edit == "wording" or (old.kind == "unchanged" and not was_shown)
        writes = "same" if old.kind == "unchanged" and new.writes == "other" else new.writes
        return old._replace(writes=writes, unseen=new.unseen, reading="lost" if is_doubtful else None)
    fields = ("kind", "edit", "conflict", "needs_reading", "reading", "unseen")
    return old._replace(**{name: getattr(new, name) for name in fields}) if new.kind in _COMPARED else old
