"""Routing by hashes."""

from collections import Counter

import pytest

from rollout.contract.loader import contract_from_document
from rollout.policy.ladder import Rung
from rollout.policy.routing import Contender, draw, route
from shadow.records import Task

TASKS = [Task(f"t{n}", subject=f"customer{n % 2000}") for n in range(4000)]


def routes(**limits):
    contract = contract_from_document(
        {
            "name": "replies",
            "agent": {"kind": "recorded", "version": "v1"},
            "gates": [{"metric": "unchanged", "at_least": 0.8}],
            "stages": [
                {"name": "drafts", "mode": "draft"},
                {"name": "canary", "mode": "live", "budget": "unlimited", **limits},
            ],
        }
    )
    me = Contender("v1", "v1", Rung("canary", [contract]))
    return {task.id: route(contract, task, me, [me]) for task in TASKS}


def picked(**limits):
    return {id for id, each in routes(**limits).items() if each.mode == "live"}


@pytest.mark.parametrize(
    ("purpose", "key", "first_bytes"),
    [
        ("percent", "t1", 0x740F379F9256),
        ("percent", "müller", 0x2A894B87AC5B),
        ("review", "t1", 0x7D2FE552E39A),
        ("audit", "t1", 0x620222362788),
        ("upgrade", "t1", 0x4B2CDC3970CA),
    ],
)
def test_the_hash_never_changes(purpose, key, first_bytes):
    """The values are those of `printf 'replies\\0PURPOSE\\0KEY' | sha256sum`."""
    assert draw("replies", purpose, key) == first_bytes / 2**48 * 100


@pytest.mark.parametrize("pick_by", ["subject", "task"])
def test_everyone_who_was_in_stays_in_as_the_share_grows(pick_by):
    before = set()
    for percent, review_percent in [(0, 10), (1, 10), (10, 10), (25, 10), (100, 10), (100, 5)]:
        now = picked(percent=percent, review_percent=review_percent, pick_by=pick_by)
        assert now >= before
        assert len(now) / len(TASKS) == pytest.approx(percent * (100 - review_percent) / 100**2, abs=0.02)
        before = now


def test_a_customer_is_in_with_all_of_their_tasks_or_with_none():
    live = picked(percent=30, review_percent=1e-9)
    assert set(Counter(task.subject for task in TASKS if task.id in live).values()) == {2}


def test_the_review_share_is_independent_of_the_percent():
    within = picked(percent=20, pick_by="task", review_percent=1e-9)
    reviewed = within - picked(percent=20, pick_by="task", review_percent=20)
    assert len(reviewed) / len(within) == pytest.approx(0.2, abs=0.04)


def test_what_is_not_picked_is_a_draft_and_evidence_and_only_live_tasks_are_audited():
    found = Counter(each[:3] for each in routes(percent=50, audit_percent=10).values())
    assert set(found) == {("draft", False, False), ("live", True, False), ("live", True, True)}
    assert found["live", True, True] / len(TASKS) == pytest.approx(0.5 * 0.9 * 0.1, abs=0.01)
