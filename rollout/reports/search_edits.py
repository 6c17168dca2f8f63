"""Which tasks a person made one edit to, as a drift report describes it."""

from collections.abc import Mapping

from comparators.comparison import followed, what_was_done
from comparators.facts import Facts
from rollout.reports.edits import _edits
from rollout.state.transaction import View
from shadow.store.records import erased_in, load_task_records


def edited_so(view: View, version: str, tasks: Mapping[str, Facts], description: str) -> set[str]:
    """Give the ids of those of these tasks that have an edit of this description."""
    changed = [id for id, facts in tasks.items() if facts.kind in ("edited", "discarded")]
    erased, rules, found = erased_in(view.db, view.state.id, "outcomes", changed), view.state.rules, set()
    for id, task in load_task_records(view.db, view.state.id, [id for id in changed if id not in erased]).items():
        outcome = what_was_done(task, rules.outcomes, rules.window, rules.watched).outcome
        if outcome and (decision := task.decisions.get(version)):
            edits = _edits(view, followed(task, decision, outcome, rules).decision, outcome, tasks[id].kind == "edited")
            if any(described == description for (_, described), _ in edits):
                found.add(id)
    return found
