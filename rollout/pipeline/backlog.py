"""Stored tasks for a version that was not there when they came. Its decisions on them are compared, and no evidence."""

from dataclasses import dataclass

from sqlalchemy import select, tuple_

from comparators.evidence.counters import load_comparisons
from rollout.state.transaction import View
from shadow.records import Task
from shadow.store.records import load_outcomes, load_tasks
from shadow.store.sql import rows_of
from shadow.store.tables import TASKS
from shadow.store.threads import load_history
from shadow.times import LATEST

_PAGE = 200


@dataclass(slots=True)
class Backlog:
    """The tasks that people have answered and the version has not, the newest first."""

    version: str
    since: float
    before: tuple[float, int] | None = (LATEST, 0)

    def take(self, view: View) -> list[Task]:
        """The next few. It may give none although `before` says that more are to come."""
        db, state = view.db, view.state
        at, lot = self.before or (0, 0)
        older = tuple_(TASKS.c.at, TASKS.c.lot) < (at, lot)
        page = select(*TASKS.c["at", "lot", "id"]).where(rows_of(TASKS, state.id), older, TASKS.c.at >= self.since)
        rows = db.rows(page.order_by(TASKS.c.at.desc(), TASKS.c.lot.desc()).limit(_PAGE))
        self.before = rows[-1][:2] if rows else None
        ids = [id for _, _, id in rows]
        labels = [self.version, *(label for label, family in state.families.items() if family == self.version)]
        answered = {each.task_id or "" for each in load_outcomes(db, state.id, ids) if not each.own}
        wanted = answered - {each.task_id for each in load_comparisons(db, state.id, ids) if each.version in labels}
        # An erased task has nothing left to decide.
        tasks = [task for task in load_tasks(db, state.id, list(wanted)) if task.input is not None]
        for task in tasks:
            task.history = load_history(db, state.id, task)
        return sorted(tasks, key=lambda task: task.at or 0, reverse=True)
