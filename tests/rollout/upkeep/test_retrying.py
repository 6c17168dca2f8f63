import pytest

from consumers.dead_letters import count_rejected, last_arrivals, list_dead_letters, mostly_rejected
from rollout.upkeep.retries import dismiss_dead_letters, retry_dead_letters
from shadow.errors import InputError, NotFound
from tests.driver import DRAFT, LIVE, SIMPLE, Driver

MISNAMED = [{"ticket": f"old{number}"} for number in range(130)]
MENDED = {"tasks": {"fields": {"id": "ticket"}}}


@pytest.fixture
def driver(database_url, clock):
    with Driver(database_url, clock) as driver:
        driver.serve(SIMPLE)
        yield driver


def look(driver, function, *more):
    with driver.rollout.view() as view:
        return function(view.db, view.state.id, *more)


def test_a_retry_of_old_letters_that_still_fail_changes_nothing(driver):
    driver.feed(tasks=MISNAMED)
    for _ in range(2):
        driver.clock.advance(3 * 86400)
        driver.traffic(20)
    before = driver.report(), look(driver, list_dead_letters, 200)

    assert retry_dead_letters(driver.rollout) == (130, 130)

    assert (driver.report(), look(driver, list_dead_letters, 200)) == before
    assert driver.segment().verdict == "pass"


def test_a_mended_letter_is_as_old_as_its_arrival(driver):
    driver.serve(LIVE)
    came_at = driver.clock()
    driver.feed(tasks=MISNAMED[:1])
    driver.clock.advance(3 * 86400)
    driver.feed(decisions=[{"task_id": "old0", "text": DRAFT}])
    driver.revise(inputs=MENDED)

    assert retry_dead_letters(driver.rollout) == (1, 0)

    assert (look(driver, count_rejected), look(driver, last_arrivals, ["tasks"])) == (0, {"tasks": came_at})
    assert (driver.counts()["tasks"], driver.events("granted")) == (1, [])


def test_a_letter_that_fails_for_another_cause_says_so(driver):
    driver.feed(tasks=[{"ticket": "t1", "locale": "not a tag"}])
    driver.revise(inputs={"tasks": {"fields": {"id": "ticket", "language": "locale"}}})

    retry_dead_letters(driver.rollout)

    [letter] = look(driver, list_dead_letters, 10)
    assert "not a tag" in letter.cause
    assert letter.record == '{"ticket": "t1", "locale": "not a tag"}'


def test_dismissed_letters_count_no_more_and_no_redelivery_or_retry_brings_them_back(driver):
    driver.feed(tasks=MISNAMED)
    first = look(driver, list_dead_letters, 1)[0].id
    assert look(driver, mostly_rejected)

    assert dismiss_dead_letters(driver.rollout, [first], "dana", "a test of mia@example.com") == 1
    assert look(driver, count_rejected) == 129
    assert dismiss_dead_letters(driver.rollout, None, "dana", "the old export") == 129
    driver.feed(tasks=MISNAMED)

    assert retry_dead_letters(driver.rollout) == (0, 0)
    assert not any((look(driver, count_rejected), look(driver, mostly_rejected), look(driver, list_dead_letters, 9)))
    one, rest = driver.events("dead_letters_dismissed")
    assert (one["actor"], one["reason"], one["ids"], rest["letters"]) == ("dana", "a test of [mail1]", [first], 129)


def test_a_dismissal_with_an_unknown_id_no_id_or_no_reason_dismisses_nothing(driver):
    driver.feed(tasks=MISNAMED[:2])
    known = look(driver, list_dead_letters, 1)[0].id

    with pytest.raises(NotFound, match="the id typo"):
        dismiss_dead_letters(driver.rollout, [known, "typo"], "dana", "old")
    with pytest.raises(InputError, match="give a reason"):
        dismiss_dead_letters(driver.rollout, None, "dana", " ")
    assert dismiss_dead_letters(driver.rollout, [], "dana", "old") == 0
    assert look(driver, count_rejected) == 2
