"""Sorting a rollout's tasks into its found topics, and noting whose phrases each of them matches."""

from collections.abc import Callable

from pydantic_core import from_json

from comparators.topics.names import name_key, set_apart
from comparators.topics.phrases import PhraseMatcher
from comparators.topics.requests import CustomerRequest, read_request
from comparators.topics.rule import TopicRule, sort_requests
from rollout.rollout import Rollout
from rollout.state.transaction import Transaction, View
from rollout.topics.store import found_topics, rename_topic, store_task_topics, stored_rules, unchecked_tasks
from shadow.store.sql import Row

#: Tasks in one commit. In a service, an admission may have to wait for it.
_PAGE, _PAGE_IN_A_SERVICE = 4000, 200


class OtherModel(Exception):
    """The topics were found with a model that this process was not asked to use."""

    def __init__(self, model: str) -> None:
        self.model = model


def load_rules(view: View, model: str | None) -> list[TopicRule]:
    rules = list(map(TopicRule.load, stored_rules(view)))
    for rule in rules:
        if rule.model and rule.model != model:
            raise OtherModel(rule.model)
    return rules


def stored_request(stored: str | None, person: str = "") -> CustomerRequest:
    return read_request(stored and from_json(stored), person)


def sort_tasks(rollout: Rollout, model: str | None, is_stopping: Callable[[], bool]) -> None:
    """All that have not been held against the newest topic. One that has a topic is only matched with the phrases."""
    with rollout.view() as view:
        rules, topics = load_rules(view, model), found_topics(view)
    matcher, after = PhraseMatcher([each.phrases for each in topics]), ""
    size = _PAGE_IN_A_SERVICE if rollout.database.right_of_way.is_in_background else _PAGE
    while topics and not is_stopping():
        with rollout.view() as view:
            rows = unchecked_tasks(view, len(topics), after, size)
        if not rows:
            return
        sorted_tasks = _sorted(rows, rules, matcher)
        with rollout.transaction() as tx:
            store_task_topics(tx, len(topics), sorted_tasks)
            _give_way_to({given for _, _, given, _ in rows if given}, tx)
        after = rows[-1][0]


def _sorted(
    rows: list[Row], rules: list[TopicRule], matcher: PhraseMatcher
) -> list[tuple[str, int | None, str | None]]:
    """A topic's id is its place, counted from 1."""
    requests = [stored_request(stored) for _, stored, _, _ in rows]
    unsorted = [at for at, (_, _, given, found) in enumerate(rows) if not (given or found)]
    places, _ = sort_requests(rules, [requests[at] for at in unsorted])
    topics = {at: place + 1 for at, place in zip(unsorted, places, strict=True) if place is not None}
    phrased = [" ".join([str(place + 1) for place in each]) or None for each in matcher.matches(requests)]
    return [(row[0], topics.get(at), phrased[at]) for at, row in enumerate(rows)]


def _give_way_to(given: set[str], tx: Transaction) -> None:
    """Rename a found topic whose name tasks have since been given, or the two would be counted as one."""
    topics = found_topics(tx) if given else []
    for topic in topics:
        if topic.name in given:
            taken = set(map(name_key, [*given, *(each.name for each in topics)]))
            rename_topic(tx, topic.id, set_apart(topic.name, taken))
