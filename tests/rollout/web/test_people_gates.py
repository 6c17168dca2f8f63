"""A gate against people's rate, in the console."""

from tests.driver import LIVE
from tests.samples.reopens import FIXED, RATIO, Desk


def test_a_segments_page_shows_the_agents_rate_beside_peoples(bare):
    driver, browser = bare(LIVE)
    desk = Desk(driver, 0, FIXED, RATIO | {"below": 3})
    desk.work(200, 0.2, 0.2, value=lambda _: 1)
    people = desk.gate.people
    assert "1.5 × people" in browser.get("/rollouts/refunds").text
    page = browser.get("/rollouts/refunds/segment", params={"language": "und", "cohort": "default"}).text
    assert f"{people.kept.count} of {people.kept.of} kept with people" in page
