"""Bringing a rollout's found topics up to date. Any replica may do so at any time.

Requests are read and sorted without the rollout's lock, which is then taken to write one page.
"""

import logging
import os
from collections.abc import Callable

from rollout.rollout import Rollout
from rollout.topics.store import LastSearch, found_topics, last_search, unchecked_tasks
from shadow.store.sql import rows_of
from shadow.store.tables import TASKS
from shadow.times import DAY

log = logging.getLogger(__name__)

#: Names a sentence model, for the searches from now on. Without it, word weights are used.
MODEL_VARIABLE = "GREENROOM_TOPICS_MODEL"

#: A search waits for so many new tasks. Then it waits for a day, unless they are this share of the earlier ones.
_FEWEST_NEW, _GROWTH = 50, 0.25


def update_topics(rollout: Rollout, is_stopping: Callable[[], bool] = bool) -> None:
    """Look for new topics if that is due, and sort the tasks that have come since the last time.

    What is left when `is_stopping` says so waits for the next time.
    """
    with rollout.view() as view:
        last, tasks = last_search(view), view.db.count(TASKS, rows_of(TASKS, view.state.id))
        is_due = _is_search_due(last, tasks, view.now)
        newest = len(found_topics(view))
        if not (is_due or (newest and unchecked_tasks(view, newest, "", 1))):
            return
    # They import SciPy, which `serve` starts without.
    from rollout.topics.searching import search_rollout
    from rollout.topics.sorting import OtherModel, sort_tasks

    try:
        if is_due:
            search_rollout(rollout, last.number + 1 if last else 1, tasks, _asked_model())
        sort_tasks(rollout, _asked_model(), is_stopping)
    except OtherModel as error:
        log.warning("%s: new tasks get no topic until %s=%s is set", rollout.name, MODEL_VARIABLE, error.model)


def check_model() -> None:
    """Raises `InputError` if a model is asked for without the extra. A hub that is down must not stop a service."""
    if model := _asked_model():
        from comparators.topics.sentences import require_extra

        require_extra(model)


def _asked_model() -> str | None:
    return os.environ.get(MODEL_VARIABLE, "").strip() or None


def _is_search_due(last: LastSearch | None, tasks: int, now: float) -> bool:
    if last is None:
        return tasks >= _FEWEST_NEW
    new = tasks - last.tasks
    return new >= _FEWEST_NEW and (new >= _GROWTH * last.tasks or now >= last.at + DAY)
