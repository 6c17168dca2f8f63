"""Found topics as they are stored, and the way from a task to its topic. Only this module writes their tables."""

import json
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Select, func, select

from rollout.state.transaction import View
from rollout.topics.tables import FOUND_TOPICS, TASK_TOPICS
from shadow.store.sql import rows_of
from shadow.store.tables import TASKS

Query = TypeVar("Query", bound=Select[*tuple[Any, ...]])

#: The name of a task's topic: the given one, or else the found one, or else NULL. It needs `with_topic`.
TOPIC: ColumnElement[str] = func.coalesce(TASKS.c.topic, FOUND_TOPICS.c.name)
#: The ids of the found topics whose phrases a request matches, with spaces between them, or NULL. Likewise.
PHRASED: ColumnElement[str] = TASK_TOPICS.c.phrased

_OF_THE_TASK = (TASK_TOPICS.c.rollout == TASKS.c.rollout) & (TASK_TOPICS.c.task_id == TASKS.c.id)
_ITS_TOPIC = (FOUND_TOPICS.c.rollout == TASK_TOPICS.c.rollout) & (FOUND_TOPICS.c.id == TASK_TOPICS.c.topic)


class FoundTopic(NamedTuple):
    id: int
    name: str
    #: For `words` in a stage's `only`. They pick out much the same requests. Empty if no few words do.
    phrases: tuple[str, ...]


def with_topic(query: Query) -> Query:
    """Let a query over `TASKS` use `TOPIC` and `PHRASED`. It keeps its rows."""
    return query.outerjoin_from(TASKS, TASK_TOPICS, _OF_THE_TASK).outerjoin_from(TASK_TOPICS, FOUND_TOPICS, _ITS_TOPIC)


def found_topics(view: View) -> list[FoundTopic]:
    """In the order in which they were found."""
    query = select(*FOUND_TOPICS.c["id", "name", "phrases"]).where(rows_of(FOUND_TOPICS, view.state.id))
    rows = view.db.rows(query.order_by(FOUND_TOPICS.c.id))
    return [FoundTopic(id, name, tuple(json.loads(phrases))) for id, name, phrases in rows]


def given_topics(view: View) -> set[str]:
    """The names that tasks have come with."""
    query = select(TASKS.c.topic).distinct().where(rows_of(TASKS, view.state.id), TASKS.c.topic.is_not(None))
    return set(view.db.column(query))


def topic_names(view: View) -> list[str]:
    """Those of the given and the found topics, in alphabetical order."""
    names = given_topics(view) | {each.name for each in found_topics(view)}
    return sorted(names, key=lambda name: (name.casefold(), name))
