"""Found topics as they are stored, and the way from a task to its topic. Only this module writes their tables."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Integer, Select, bindparam, case, func, select

from rollout.state.transaction import Transaction, View
from rollout.topics.tables import FOUND_TOPICS, TASK_TOPICS, TOPIC_SEARCHES
from shadow.json_values import dump_json
from shadow.store.records import erased_in
from shadow.store.sql import ROLLOUT, Prepared, Row, rows_of
from shadow.store.tables import TASKS

Query = TypeVar("Query", bound=Select[*tuple[Any, ...]])

#: The name of a task's topic: the given one, or else the found one, or else NULL. It needs `with_topic`.
TOPIC: ColumnElement[str] = func.coalesce(TASKS.c.topic, FOUND_TOPICS.c.name)
#: The ids of the found topics whose phrases a request matches, with spaces between them, or NULL. Likewise.
PHRASED: ColumnElement[str] = TASK_TOPICS.c.phrased

_OF_THE_TASK = (TASK_TOPICS.c.rollout == TASKS.c.rollout) & (TASK_TOPICS.c.task_id == TASKS.c.id)
_ITS_TOPIC = (FOUND_TOPICS.c.rollout == TASK_TOPICS.c.rollout) & (FOUND_TOPICS.c.id == TASK_TOPICS.c.topic)


_UNCHECKED = Prepared(
    select(*TASKS.c["id", "input", "topic"], TASK_TOPICS.c.topic)
    .outerjoin_from(TASKS, TASK_TOPICS, _OF_THE_TASK)
    .where(rows_of(TASKS, ROLLOUT, erased=None), TASKS.c.id > bindparam("after"))
    .where(func.coalesce(TASK_TOPICS.c.checked, 0) < bindparam("newest"))
    .order_by(TASKS.c.id)
    .limit(bindparam("most", type_=Integer))
)


class LastSearch(NamedTuple):
    number: int
    at: float
    tasks: int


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


def last_search(view: View) -> LastSearch | None:
    query = select(*TOPIC_SEARCHES.c["number", "at", "tasks"]).where(rows_of(TOPIC_SEARCHES, view.state.id))
    rows = view.db.rows(query.order_by(TOPIC_SEARCHES.c.number.desc()).limit(1))
    return LastSearch(*rows[0]) if rows else None


def stored_rules(view: View) -> list[str]:
    """From the first. Their topics, one after another, are the `found_topics`."""
    query = select(TOPIC_SEARCHES.c.rule).where(rows_of(TOPIC_SEARCHES, view.state.id))
    return view.db.column(query.where(TOPIC_SEARCHES.c.rule.is_not(None)).order_by(TOPIC_SEARCHES.c.number))


def unchecked_tasks(view: View, newest: int, after: str, most: int) -> list[Row]:
    """Those not yet held against the `newest` topic, by id: each id, stored input, given topic and found topic."""
    return view.db.rows(_UNCHECKED, rollout=view.state.id, newest=newest, after=after, most=most)


def store_search(
    tx: Transaction, number: int, tasks: int, rule: str | None, topics: Sequence[tuple[str, Sequence[str]]]
) -> None:
    """Unless another replica has stored one of this number. Each topic is a name and its phrases."""
    rollout = tx.state.id
    if tx.db.insert(TOPIC_SEARCHES, "rollout, number, at, tasks, rule", [(rollout, number, tx.now, tasks, rule)]):
        numbered = enumerate(topics, start=len(found_topics(tx)) + 1)
        rows = [(rollout, id, number, name, dump_json(list(phrases))) for id, (name, phrases) in numbered]
        tx.db.insert(FOUND_TOPICS, "rollout, id, search, name, phrases", rows)


def store_task_topics(tx: Transaction, newest: int, tasks: Sequence[tuple[str, int | None, str | None]]) -> None:
    """Each is a task's id, its found topic and its `PHRASED`. One that was erased meanwhile is left out."""
    rollout = tx.state.id
    erased = erased_in(tx.db, rollout, "tasks", [id for id, _, _ in tasks]) if tx.state.has_erased else ()
    rows = [(rollout, id, topic, phrased, newest) for id, topic, phrased in tasks if id not in erased]
    tx.db.insert(TASK_TOPICS, "rollout, task_id, topic, phrased, checked", rows, _keep_topic)


def rename_topic(tx: Transaction, id: int, name: str) -> None:
    tx.db.run(FOUND_TOPICS.update().where(rows_of(FOUND_TOPICS, tx.state.id, id=id)).values(name=name))


def erase_task_topics(tx: Transaction, ids: list[str]) -> None:
    tx.db.run(TASK_TOPICS.delete().where(rows_of(TASK_TOPICS, tx.state.id, task_id=ids)))


def _keep_topic(stored: Any, new: Any) -> dict[str, Any]:
    """A slower replica may know fewer topics, and must not undo what a faster one has stored."""
    is_newer = new["checked"] > stored.checked
    return {
        "topic": func.coalesce(stored.topic, new["topic"]),
        **{name: case((is_newer, new[name]), else_=stored[name]) for name in ("phrased", "checked")},
    }
