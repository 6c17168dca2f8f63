"""Counting evidence again that was stored before agreement went by meaning.

Only what a task says about agreement changes. Nothing is vetoed, granted, sent or moved, and no window closes.
"""

import math

from comparators.classes import Rules, compare
from comparators.counters import Changes, Comparison, load_comparisons
from comparators.facts import Facts
from comparators.reviews import reviewed
from comparators.tapes import join_turns
from consumers.pipeline import PAGE, erased_among, note_shown
from rollout.control.controller import summarise
from rollout.control.history import all_tasks
from rollout.control.judging import assess
from rollout.control.state import State
from rollout.control.turn import Turn
from shadow.store.database import Transaction
from shadow.store.loading import Dossier, load_dossiers
from shadow.store.threads import all_threads

_COMPARED = ("unchanged", "edited", "discarded")


def recount(tx: Transaction, rollout: int, now: float) -> None:
    state = State.load(tx, rollout)
    for threads in all_threads(tx, rollout, PAGE):
        join_turns(tx, rollout, threads)
    changes = Changes(rollout, now)
    for ids in all_tasks(tx, rollout):
        dossiers, (_, erased) = load_dossiers(tx, rollout, ids), erased_among(tx, rollout, ids)
        cases = [(each, dossiers[each.task_id]) for each in load_comparisons(tx, rollout, ids) if each.facts]
        note_shown(cases, state.rules)
        for stamp, dossier in cases:
            changes.update(dossier, stamp, _recounted(stamp, dossier, state.rules, dossier.id in erased), stamp.due)
        changes.write_comparisons(tx)
        if changes.is_full:
            changes.write_counters(tx)
    changes.write_counters(tx)
    # A segment keeps its rung, so what the new rule finds in its past raises no alarm.
    attempts = [*state.attempts.values(), *state.pools.values()]
    climbed = [each.id for each in attempts if state.rung(each.stage)]
    tx.run("UPDATE tapes SET watched_from = size WHERE attempt IN ?", climbed)
    turn = Turn(tx, state, now, is_quiet=True)
    for version in state.active:
        summarise(turn, assess(turn, version))


def _recounted(stamp: Comparison, dossier: Dossier, rules: Rules, is_erased: bool) -> Facts:
    old, ours = stamp.known, (stamp.version, rules.families.get(stamp.version))
    if dossier.reviews and not old.void:
        found = dict(old.findings) | reviewed(each for each in dossier.reviews if each.version in ours)
        old = old._replace(findings=tuple(sorted(found.items())))
    if old.kind not in (*_COMPARED, "pending", "no_outcome", "agent_errors"):
        return old
    dossier.silent = old.kind in _COMPARED and all(each.own for each in dossier.outcomes)
    new, _ = compare(dossier, stamp, rules, -math.inf if old.kind == "pending" else math.inf)
    old = old._replace(writes=new.writes)
    if old.kind not in _COMPARED:
        return old
    if is_erased:
        # An erased draft may have had a text that the outcome did not show, and an edit may have been of form or not.
        was_shown = any(each.text is not None or each.status for each in dossier.outcomes)
        is_doubtful = old.edit == "wording" or (old.kind == "unchanged" and not was_shown)
        writes = "same" if old.kind == "unchanged" and new.writes == "other" else new.writes
        return old._replace(writes=writes, unseen=new.unseen, reading="lost" if is_doubtful else None)
    fields = ("kind", "edit", "conflict", "needs_reading", "reading", "unseen")
    return old._replace(**{name: getattr(new, name) for name in fields}) if new.kind in _COMPARED else old
