"""What needs a person is on the list of rollouts and on the overview, one click away, until it is dealt with."""

import re

import pytest

from rollout.drift.occasions import make_due_reports
from rollout.web.drift_findings import LISTED_FOR
from shadow.times import DAY
from tests.driver import LIVE, SIMPLE, refund
from tests.rollout.web.crawling import links_in
from tests.rollout.web.scene import STAGES

without_sql = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

REPLIES = "/rollouts/replies"


def needs(driver, browser):
    """Each need's HTML. Both first pages must have the same, and say so when there is none."""
    pages = [browser.get(path).text for path in ("/", f"/rollouts/{driver.rollout.name}")]
    listing, overview = (re.findall(r'<li class="note.*?</li>', page, re.DOTALL) for page in pages)
    assert [links_in(each) for each in listing] == [links_in(each) for each in overview]
    assert ["Nothing needs a person." in page for page in pages] == [not overview] * 2
    return overview


def one_click_on(driver, browser, words):
    [need] = [each for each in needs(driver, browser) if words in each]
    return browser.get(links_in(need)[0]).text


def worse_week(bare):
    driver, browser = bare(SIMPLE, outcome_window="1h", stages=STAGES[:1], silent_after="90d")
    for quality in (1, 0.3):
        driver.clock.now = driver.file.contract.drift.last_due(driver.clock.now + 7 * DAY) + DAY
        driver.traffic(60, quality)
    driver.wait("7d")
    make_due_reports(driver.rollout)
    return driver, browser


@without_sql
def test_an_approval(bare):
    driver, browser = bare(SIMPLE, stages=STAGES)
    driver.traffic(3)
    assert needs(driver, browser) == []
    driver.traffic(20)
    driver.step()

    assert "What will change" in one_click_on(driver, browser, "v1 has earned drafts")
    driver.command("approve", stage="drafts")
    assert needs(driver, browser) == []


@without_sql
def test_a_held_decision_and_an_incident(bare):
    driver, browser = bare(LIVE)
    driver.admit({"id": "large"}, actions=[refund(300)])
    assert "Refund of 300 is above 200" in one_click_on(driver, browser, "1 decision is held")
    driver.command("decline", task_id="large")
    assert needs(driver, browser) == []

    driver.admit({"id": "huge"}, actions=[refund(9000)])
    assert "/commands/clear?version=v1" in one_click_on(driver, browser, "is halted by the veto")


@without_sql
def test_readings(bare):
    driver, browser = bare(SIMPLE, gates=[{"metric": "agreed", "at_least": 0.8}])
    ids = driver.reworded(3)

    assert 'value="same"' in one_click_on(driver, browser, "About 3 readings are needed")
    driver.read(ids)
    assert needs(driver, browser) == []


@without_sql
def test_a_single_dead_letter(bare):
    driver, browser = bare(SIMPLE)
    driver.traffic(3)
    driver.feed(tasks=[{"id": "unreadable", "at": "never"}])

    [id] = re.findall(r'name="letter:(\w+)"', one_click_on(driver, browser, "1 record was rejected"))
    browser.submit(f"{REPLIES}/dead-letters/dismiss", shown=id, all="shown", reason="A test record")
    assert needs(driver, browser) == []


@without_sql
def test_a_required_test_that_nobody_has_run(bare):
    driver, browser = bare(SIMPLE, stages=[STAGES[0], {"name": "drafts", "mode": "draft", "requires": ["drill"]}])
    driver.traffic(3)

    assert "not run" in one_click_on(driver, browser, "A required test has to be run")


def test_drift_is_listed_until_someone_marks_it_as_seen(bare):
    driver, browser = worse_week(bare)
    assert "unchanged is worse" in one_click_on(driver, browser, "Drift was found")

    [action] = re.findall(r'action="([^"]+/seen)"', browser.get("/").text)
    assert browser.submit(action, from_all="yes").headers["location"] == "/"
    assert browser.submit(action).headers["location"] == REPLIES

    assert not any("Drift" in each for each in needs(driver, browser))
    assert [each["actor"] for each in driver.events("drift_seen")] == ["admin"]
    assert browser.submit(f"{REPLIES}/drift/99/seen").status_code == 404


@without_sql
def test_drift_outlasts_a_report_that_finds_nothing_and_lapses_after_two_weeks(bare):
    driver, browser = worse_week(bare)

    driver.clock.advance(LISTED_FOR - DAY)
    make_due_reports(driver.rollout)
    assert sum("Drift was found" in each for each in needs(driver, browser)) == 1
    driver.clock.advance(2 * DAY)
    assert not any("Drift" in each for each in needs(driver, browser))
