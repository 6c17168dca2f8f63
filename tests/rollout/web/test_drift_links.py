import html
import re

from rollout.contract.sides import Side
from rollout.drift.report import build_drift
from rollout.drift.store import store_report
from tests.driver import SIMPLE
from tests.rollout.web.test_task_filters import SHADOW, follow, listed, said


def test_each_finding_topic_and_edit_of_a_drift_report_leads_to_its_tasks(bare, clock):
    driver, browser = bare(SIMPLE, stages=SHADOW, outcome_window="1h")
    for topic in ("fees", "parcels"):
        driver.traffic(30, topic=topic, language="de")
    driver.reworded(2, topic="parcels", language="de")
    clock.advance(100.5)
    began = clock()
    failed, reworded = driver.traffic(30, 0, topic="fees", language="de"), driver.reworded(3, topic="parcels")
    driver.traffic(30, topic="parcels", language="de")
    driver.wait("1d")
    driver.traffic(4, 0, topic="fees", language="de")
    with driver.rollout.transaction() as tx:
        store_report(tx, "once", build_drift(tx, Side(until=began), Side(since=began, until=began + 1)))
    page = browser.get("/rollouts/replies/drift/1")

    assert listed(follow(browser, page, "See the failing tasks for unchanged in the topic “fees”")) == set(failed)
    assert listed(follow(browser, page, "See the failing tasks for unchanged in “German")) == set(failed)
    with_the_edit = follow(browser, page, "Tasks with this edit")
    assert (listed(with_the_edit), said(with_the_edit)) == (set(reworded), "3 tasks of version v1 match")
    addresses = {html.unescape(each) for each in re.findall(r'href="(/rollouts/replies/task[^"]*\?[^"]+)"', page.text)}
    assert any("topic=parcels" in each for each in addresses)
    assert {browser.get(each).status_code for each in addresses} == {200}
    assert "href" not in browser.get("/rollouts/replies/drift/1?format=html").text


def test_behaviour_is_cut_by_topic_and_leads_to_those_tasks(bare):
    driver, browser = bare(SIMPLE, stages=SHADOW)
    fees, _ = driver.traffic(3, topic="fees"), driver.traffic(2, topic="parcels")
    page = browser.get("/rollouts/replies/behaviour?topic=fees&week=2026-12-02")

    assert listed(follow(browser, page, "3 tasks")) == set(fees)
    assert browser.get("/rollouts/replies/behaviour?topic=fes").status_code == 404
