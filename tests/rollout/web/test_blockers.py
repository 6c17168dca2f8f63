from rollout.ladder.outlines import PAGE
from tests.driver import LIVE, SIMPLE
from tests.rollout.ladder.stalls import CANARY, DRAFTS, EVERYONE, work


def test_every_page_names_a_blocker_in_place_of_more_tasks(bare):
    driver, browser = bare(LIVE, stages=[DRAFTS, CANARY, EVERYONE])
    work(driver, 30)
    assert "should bring the rest" in browser.get("/rollouts/refunds").text
    assert "1 needs more tasks" in browser.get("/").text
    driver.wait("20m")

    paths = ("/", "/rollouts/refunds", "/rollouts/refunds/segment?language=und&cohort=default")
    listing, overview, segment = (browser.get(path).text for path in paths)
    assert "More tasks will not help “Unknown language, default”: grants not used." in listing
    assert "nobody redeemed in time" in overview and "<code>greenroom dispatch</code>" in segment
    assert not any("should bring" in page or "needs more tasks" in page for page in (listing, overview, segment))


def test_a_blocker_is_named_even_where_the_segments_do_not_fit_on_one_page(bare):
    driver, browser = bare(SIMPLE)
    driver.feed(tasks=[{"id": f"c{n}", "cohort": f"c{n:02}"} for n in range(PAGE + 3)])
    driver.feed(outcomes=[{"task_id": id, "status": "excluded"} for id in driver.traffic(30, None, cohort="a")])
    driver.step()

    for path in ("/", "/rollouts/replies"):
        assert "More tasks will not help “Unknown language, a”: tasks left out." in browser.get(path).text
