"""Comparing a task whose text is gone. What the text had shown stands, and nothing new counts in the agent's favour."""

from dataclasses import replace
from typing import TypeVar

from comparators.comparison import NO_VETO, Compared, Live, Rules, compare, what_was_done
from comparators.evidence.counters import Comparison
from comparators.facts import Facts, Writes
from shadow.records import SAME_MEANING, Action, Decision, Outcome
from shadow.store.records import TaskRecords

R = TypeVar("R", Decision, Outcome)

_BEST_FIRST = ("unchanged", "edited", "discarded")


def compare_erased(
    task: TaskRecords,
    row: Comparison,
    rules: Rules,
    now: float,
    unchecked: str | None,
    live: Live | None,
    is_readable: bool,
) -> Compared:
    """Like `compare`, as far as that can be known without the text."""
    old = row.known
    if not is_readable:  # The doubt that the text left comes back if the review that answered for it is contested.
        unchecked = old.unchecked or ("that a review answered for" if old.finding(NO_VETO) else None)
    at_best, due = compare(_agreeing(task, rules), row, rules, now, unchecked, live)
    at_best = at_best._replace(cited=old.cited, sources=old.sources, needs_reading=False, reading=None)
    at_best = at_best._replace(writes=_writes_left(old.writes, at_best.writes))
    if at_best.kind == "agent_errors" and at_best.did is None and old.kind != "agent_errors":
        return at_best._replace(kind="no_outcome"), due  # Its call was dropped, which is not the agent's fault.
    if at_best.kind not in _BEST_FIRST:
        return at_best, due
    if old.kind in _BEST_FIRST and _BEST_FIRST.index(old.kind) >= _BEST_FIRST.index(at_best.kind):
        kept = at_best._replace(kind=old.kind, edit=old.edit, conflict=old.conflict, unseen=old.unseen)
        return _as_read(kept, old) if at_best.kind != "discarded" else kept._replace(edit=None), due
    if old.kind in _BEST_FIRST or at_best.kind == "discarded":
        return at_best, due
    return at_best._replace(kind="no_outcome", edit=None, conflict=False), due


def _as_read(facts: Facts, old: Facts) -> Facts:
    """A reading stands unless it is contested or taken back, and what was unread can no longer be read."""
    reading = old.reading or ("lost" if old.needs_reading else None)
    if reading == "same" and not facts.finding(SAME_MEANING):
        reading = "unknown"
    return facts._replace(needs_reading=old.needs_reading, reading=reading)


def _writes_left(old: Writes | None, at_best: Writes | None) -> Writes | None:
    """Without their arguments, calls to the same tools are the same only if that was seen before."""
    return (old or "unknown") if at_best == "same" else at_best


def _agreeing(task: TaskRecords, rules: Rules) -> TaskRecords:
    """As if texts and arguments were the same on both sides. Statuses, behaviours and tools can still differ."""
    bare = replace(task, outcomes=[_without_arguments(each) for each in task.outcomes])
    outcome = what_was_done(bare, rules.outcomes, rules.window, rules.watched).outcome
    text = outcome.text if outcome else None
    bare.decisions = {label: replace(_without_arguments(each), text=text) for label, each in task.decisions.items()}
    return bare


def _without_arguments(record: R) -> R:
    return replace(record, actions=record.actions and [Action(each.tool) for each in record.actions])
