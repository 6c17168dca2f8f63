"""What became of a task's gated signals: whether each came in its window, and whether it would have been heard."""

from typing import TYPE_CHECKING, NamedTuple

from comparators.facts import UNVALUED, Came, Facts, SignalWindow, WindowState
from comparators.metrics.catalogue import SIGNAL, Metric
from shadow.store.records import TaskRecords
from shadow.times import MINUTE

if TYPE_CHECKING:
    from comparators.comparison import Rules

#: The agent answers at once, so at first its tasks have had more time for a signal. A person's task has caught up once
#: it is so many times as old as their answer was late.
_CAUGHT_UP = 5
_PROMPT = MINUTE


class Signalled(NamedTuple):
    #: By the metric's key, whether the signal came in time. `None` is not known.
    found: dict[str, bool | None]
    #: When the next of those that may still come is due.
    due: float | None
    #: One may have been lost on its way.
    in_gap: bool


def signalled(task: TaskRecords, rules: "Rules", now: float) -> Signalled:
    """The findings that a gate with a fixed bar counts."""
    found: dict[str, bool | None] = {}
    open_until, in_gap = [], False
    for metric in rules.signals:
        until, key = _closes_at(task, metric), metric.key
        if (came := _came(task, metric, rules, now)) == "yes":
            found[key] = True
        elif now < until:
            found[key] = None
            open_until.append(until)
        elif came == "unvalued":
            found[key], found[key + UNVALUED] = None, True
        else:
            state = _once_closed(task, until, rules)
            found[key] = False if (came, state) == ("no", "heard") else None
            in_gap = in_gap or came == "rejected" or state == "lost"
    return Signalled(found, min(open_until, default=None), in_gap)


def with_windows(facts: Facts, task: TaskRecords, rules: "Rules", now: float) -> tuple[Facts, float | None]:
    """Add what a comparison with people needs of a task that is on a side, and say when time will change that."""
    answered_at = next((each.at or task.at for each in task.outcomes if not each.own), None)
    is_closed_otherwise = facts.kind in ("live", "superseded") or task.superseded or task.silent
    late = 0 if answered_at is None or facts.picked else answered_at - task.at
    caught_up = task.at + _CAUGHT_UP * late if late > _PROMPT else 0
    windows, changes = [], []
    for metric in rules.signals:
        until = _closes_at(task, metric)
        state: WindowState
        if now >= until:
            state = _once_closed(task, until, rules)
        else:
            state = "behind" if now < caught_up else "open"
            changes.append(min(until, caught_up) if now < caught_up else until)
        windows.append(SignalWindow(metric.key, _came(task, metric, rules, now), state))
    unanswered = answered_at is None and not is_closed_otherwise
    in_gap = any(each.state == "lost" or each.came == "rejected" for each in windows)
    facts = facts._replace(windows=tuple(sorted(windows)), window_in_gap=in_gap, unanswered=unanswered)
    return facts, min(changes, default=None)


def _closes_at(task: TaskRecords, metric: Metric) -> float:
    return task.at + (metric.limit or 0)


def _came(task: TaskRecords, metric: Metric, rules: "Rules", now: float) -> Came:
    until = _closes_at(task, metric)
    counts = {metric.heeds(value) for name, at, value in task.signals if SIGNAL + name == metric.name and at <= until}
    if True in counts:
        return "yes"
    if None in counts:
        return "unvalued"
    return "rejected" if rules.heard and now >= until and task.id in rules.heard.unread().task_ids else "no"


def _once_closed(task: TaskRecords, until: float, rules: "Rules") -> WindowState:
    if rules.heard is None:
        return "heard"
    if rules.heard.unread().came_between(task.at, until):
        return "lost"
    if not task.replay and "signals" in rules.lost_between(task.at, until):
        return "lost"
    if throughout := rules.heard.throughout(task.at, until):
        return "heard"
    # History that came without its signals has lost none, and may yet be given them.
    if throughout is False and not task.replay:
        return "lost"
    return "open" if rules.heard.read_to < until else "unheard"
