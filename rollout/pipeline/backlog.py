"""Stored tasks for a version that was not there when they came. Its decisions on them are compared, and no evidence."""

from dataclasses import dataclass

from rollout.state.transaction import View
from shadow.records import Task
from shadow.store.records import load_tasks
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
        page = """SELECT at, lot, id FROM tasks WHERE rollout = ? AND (at, lot) < (?, ?) AND at >= ?
                  ORDER BY at DESC, lot DESC LIMIT ?"""
        rows = db.rows(page, state.id, *self.before or (0, 0), self.since, _PAGE)
        self.before = rows[-1][:2] if rows else None
        ids = [id for _, _, id in rows]
        labels = [self.version, *(label for label, family in state.families.items() if family == self.version)]
        answered = "SELECT task_id FROM outcomes WHERE rollout = ? AND task_id IN ? AND own IS NOT TRUE"
        taken = "SELECT task_id FROM comparisons WHERE rollout = ? AND task_id IN ? AND version IN ?"
        wanted = set(db.rows(answered, state.id, ids)) - set(db.rows(taken, state.id, ids, labels))
        # An erased task has nothing left to decide.
        tasks = [task for task in load_tasks(db, state.id, [id for (id,) in wanted]) if task.input is not None]
        for task in tasks:
            task.history = load_history(db, state.id, task)
        return sorted(tasks, key=lambda task: task.at or 0, reverse=True)
