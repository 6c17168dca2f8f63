"""The review queue: which task a person should look at next."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from comparators.evidence.counters import load_totals
from comparators.facts import DECISION_CHANGED, Facts
from rollout.reports.search import NEWEST, Cursor, Search, find_tasks
from rollout.state.transaction import View

#: Why a person did otherwise than the agent. A review states one as the check `override:REASON`.
OVERRIDE_REASONS = (
    "wrong_information",
    "changed_preference",
    "new_evidence",
    "legal",
    "human_error",
    "policy_exception",
    "over_cautious",
)
#: What else the review of an objection records. It states each as the check `objection:NAME`.
OBJECTION_STEPS = {
    "receipt_found": "The receipt was found",
    "evidence_weighed": "New evidence was weighed",
    "objector_told": "The objector was told",
}

#: Old tasks may be erased, and a page must not look through all of them for one that is not.
_MOST_SEARCHES = 10


class Tier(NamedTuple):
    """A group of tasks that wait for a review for the same reason."""

    why: str
    accepts: Callable[[Facts], bool]


class ReviewQueue(NamedTuple):
    version: str
    waiting: dict[Tier, int]
    #: The task to review next, and its tier.
    task_id: str | None = None
    tier: Tier | None = None


OBJECTIONS = Tier("Someone has objected", lambda facts: facts.objected and facts.finding(DECISION_CHANGED) is None)
# The last takes tasks whatever their class, or `correct` would be measured on the bad ones only.
_TIERS = (
    OBJECTIONS,
    Tier("A veto rule cannot be evaluated", lambda facts: facts.unchecked is not None and not facts.has("correct")),
    Tier(
        "Went live and was drawn for audit",
        lambda facts: facts.audited and facts.kind == "live" and facts.went != "granted" and not facts.has("correct"),
    ),
    Tier(
        "Not reviewed yet",
        lambda facts: (
            facts.kind in ("unchanged", "edited", "discarded")
            and not (facts.aside or facts.unchecked or facts.has("correct"))
        ),
    ),
)


def count_waiting(view: View, version: str, tiers: Collection[Tier] = _TIERS) -> dict[Tier, int]:
    totals = load_totals(view.db, view.state.id, version).values()
    return {tier: sum(n for each in totals for facts, n in each.items() if tier.accepts(facts)) for tier in tiers}


def most_urgent_queue(view: View, skipped: Collection[str]) -> ReviewQueue:
    """Choose among all versions that serve, since after an upgrade a former one's decisions still reach customers."""
    labels = dict.fromkeys(each.label for each in (view.state.version(), *view.state.serving))
    queues = (review_queue(view, label, skipped) for label in labels)
    return min(queues, key=lambda queue: [*_TIERS, None].index(queue.tier))


def review_queue(view: View, version: str, skipped: Collection[str] = ()) -> ReviewQueue:
    """Find a version's newest task in its most urgent tier, leaving out those that the reviewer has skipped."""
    waiting = count_waiting(view, version)
    for tier in _TIERS:
        cursor: Cursor | None = NEWEST if waiting[tier] else None
        for _ in range(_MOST_SEARCHES):
            if cursor is None:
                break
            hits, cursor = find_tasks(view, Search(version, tier.accepts), cursor, limit=len(skipped) + 1)
            if task_id := next((hit.id for hit in hits if hit.id not in skipped), None):
                return ReviewQueue(version, waiting, task_id, tier)
    return ReviewQueue(version, waiting)
