"""Signals that have matched no task. A rate of none would then measure the input, and not people's work."""

from collections.abc import Iterator
from difflib import get_close_matches

from comparators.metrics import SIGNAL
from rollout.state.transaction import View

_MOST_NAMES = 1000


def has_matched(view: View, metric: str) -> bool:
    sql = """SELECT 1 FROM signals s WHERE s.rollout = ? AND s.name = ?
             AND EXISTS (SELECT 1 FROM tasks t WHERE t.rollout = s.rollout AND t.id = s.task_id) LIMIT 1"""
    return bool(view.db.value(sql, view.state.id, metric.removeprefix(SIGNAL)))


def why_unmatched(view: View, metrics: set[str]) -> Iterator[str]:
    sql = "SELECT DISTINCT name FROM signals WHERE rollout = ? ORDER BY name LIMIT ?"
    names = [name for (name,) in view.db.rows(sql, view.state.id, _MOST_NAMES)] if metrics else []
    folded = {name.casefold(): name for name in names}
    for name in sorted(metric.removeprefix(SIGNAL) for metric in metrics) if names else ():
        if name in names:
            advice = "Check the `task_id` or `thread`, and the `at`, of those that came."
        elif near := get_close_matches(name.casefold(), folded, n=1):
            advice = f'Some are named "{folded[near[0]]}"; the gate and the signals must spell it alike.'
        else:
            advice = "All that came have other names."
        yield f'No signal named "{name}" has matched a task, so its rate for people is not shown. {advice}'
