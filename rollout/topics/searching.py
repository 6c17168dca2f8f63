"""A search for new topics in a sample of a rollout's tasks."""

from sqlalchemy import func, select

from comparators.topics.requests import CustomerRequest
from comparators.topics.rule import sort_requests
from comparators.topics.search import MOST_TOPICS, SAMPLE, search_topics
from comparators.topics.usage import strict_redaction
from rollout.rollout import Rollout
from rollout.state.transaction import View
from rollout.topics.sorting import load_rules, stored_request
from rollout.topics.store import found_topics, given_topics, store_search
from shadow.store.sql import in_pages, rows_of
from shadow.store.tables import TASKS

_PAGE = 200


def search_rollout(rollout: Rollout, number: int, tasks: int, model: str | None) -> None:
    """Store the search under its `number` even if it finds nothing, so that it is not made again at once."""
    with rollout.view() as view:
        rules, found, given = load_rules(view, model), [each.name for each in found_topics(view)], given_topics(view)
        hide = strict_redaction(view.state.contract.privacy)
        sample = _read(view, _sample(view, is_given=False, size=SAMPLE)) if len(found) < MOST_TOPICS else []
        others = _read(view, _sample(view, is_given=True, size=SAMPLE // 4)) if given and sample else []
    places, _ = sort_requests(rules, sample)
    others += [each for each, place in zip(sample, places, strict=True) if place is not None]
    unsorted = [each for each, place in zip(sample, places, strict=True) if place is None]

    def redact(text: str) -> str:
        rollout.database.right_of_way.give_way()  # The search makes no query, at which it would do so.
        return hide(text)

    room, taken = MOST_TOPICS - len(found), {*found, *given}
    search = search_topics(unsorted, redact, others=others, taken=taken, room=room, model=model, is_kept=True)
    with rollout.transaction() as tx:
        store_search(tx, number, tasks, search.rule.dump() if search else None, search.topics if search else ())


def _sample(view: View, *, is_given: bool, size: int) -> list[str]:
    """Half are the latest tasks, in which a new subject shows, and the rest are drawn from all time."""
    has_topic = TASKS.c.topic.is_not(None)
    query = select(TASKS.c.id).where(rows_of(TASKS, view.state.id), TASKS.c.input.is_not(None))
    query = query.where(has_topic if is_given else ~has_topic)
    latest = view.db.column(query.order_by(TASKS.c.at.desc(), TASKS.c.lot.desc()).limit(size // 2))
    drawn = view.db.column(query.order_by(TASKS.c.lot).limit(size))
    return list(dict.fromkeys(latest + drawn))[:size]


def _read(view: View, ids: list[str]) -> list[CustomerRequest]:
    query = select(TASKS.c.input, func.coalesce(*TASKS.c["subject", "thread", "id"]))
    pages = (view.db.rows(query.where(rows_of(TASKS, view.state.id, id=page))) for page in in_pages(ids, _PAGE))
    return [stored_request(*row) for page in pages for row in page]
