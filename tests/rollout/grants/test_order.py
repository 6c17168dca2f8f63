"""Which open grant waits for which, as the list of grants says it."""

import pytest

from rollout.reports import listings
from shadow.records import Decision, Task
from tests.driver import DRAFT, LIVE


def grant(driver, id, **task):
    driver.clock.advance(1)
    return driver.admit({"id": id, **task}).grant


def waits(driver, **page):
    """By the ids of the tasks."""
    with driver.rollout.view() as view:
        tasks = {each["grant"]: each["task_id"] for each in listings.grants(view)}
        return {each["task_id"]: tasks.get(each["waits_for"]) for each in listings.grants(view, "open", **page)}


def test_each_grant_waits_for_the_one_before_it_of_its_subject_even_on_another_page(driver):
    driver.serve(LIVE)
    for id, subject in ("z", "ann"), ("y", "bob"), ("x", "ann"), ("w", None), ("v", None), ("u", "ann"):
        grant(driver, id, subject=subject)

    assert waits(driver) == {"z": None, "y": None, "x": "z", "w": None, "v": None, "u": "x"}
    assert waits(driver, offset=5) == {"u": "x"}


def test_a_grant_that_stays_tentative_soon_holds_up_no_other(driver):
    driver.serve(LIVE)
    driver.rollout.admit([(Task("lost", subject="ann"), Decision("lost", text=DRAFT))], tentative=["lost"])
    grant(driver, "next", subject="ann")
    assert waits(driver) == {"next": "lost"}

    driver.clock.advance(30)

    assert waits(driver) == {"next": None}


def test_grants_of_one_batch_go_by_the_times_of_their_tasks(on_sqlite):
    on_sqlite.serve(LIVE)
    ages = {"a": 1, "b": 3, "c": 2}
    on_sqlite.admit_all([({"id": id, "subject": "ann", "at": on_sqlite.clock() - ages[id]}, {}) for id in ages])

    assert waits(on_sqlite) == {"b": None, "c": "b", "a": "c"}


def test_a_task_with_no_subject_waits_for_what_is_under_way_on_its_thread(on_sqlite):
    on_sqlite.serve(LIVE)
    on_sqlite.redeem(grant(on_sqlite, "a", thread="1"))
    grant(on_sqlite, "b", thread="1")
    grant(on_sqlite, "c", thread="2")

    assert waits(on_sqlite) == {"b": "a", "c": None}


@pytest.mark.parametrize(("status", "ahead"), [("done", None), ("failed", None), ("partial", "a"), (None, "a")])
def test_only_a_certain_end_lets_the_next_grant_go(driver, status, ahead):
    driver.serve(LIVE)
    first, _ = (grant(driver, id, subject="ann") for id in "ab")
    driver.redeem(first)
    if status:
        driver.receipt("a", status)

    assert waits(driver) == {"b": ahead}


def test_what_waited_for_a_lost_receipt_expires_and_the_subject_is_served_again_later(on_sqlite):
    on_sqlite.serve(LIVE, grant_ttl="10m")
    first, _ = (grant(on_sqlite, id, subject="ann") for id in "ab")
    on_sqlite.redeem(first)
    on_sqlite.clock.advance(598)
    grant(on_sqlite, "c", subject="ann")
    assert waits(on_sqlite) == {"b": "a", "c": "b"}

    on_sqlite.clock.advance(1)

    assert waits(on_sqlite) == {"c": None}
