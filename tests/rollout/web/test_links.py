"""No page of the console is a dead end."""

import re
from urllib.parse import urljoin

import pytest

from rollout.web import console_app
from tests.driver import LIVE, SIMPLE, live_stages, refund
from tests.rollout.assurance.test_judged_gates import GATES, JUDGE, judged
from tests.rollout.web.crawling import crawl, links_in, main_of, path_and_parameters
from tests.samples.reopens import RATIO, Desk

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

REPLIES = "/rollouts/replies"


def follow(browser, page, label):
    [address] = {*links_in("".join(re.findall(rf"<a [^>]*>{label}", page.text)))}
    return browser.get(urljoin(str(page.url), address))


def listed_tasks(page):
    return set(re.findall(r"/task\?id=([\w-]+)", page.text))


@pytest.mark.parametrize("role", ["operator", "viewer"])
def test_every_link_resolves_and_every_page_is_reached_and_leads_on(console, role):
    console.drive("refunds").admit({"id": "vetoed", "input": "Refund it all"}, actions=[refund(9000)])
    console.drive("replies").traffic(30, 0.2, language="it")
    browser = console.browser(role)

    def load(address):
        answer = browser.get(address)
        assert answer.status_code == 200, address
        return "" if "content-disposition" in answer.headers else answer.text

    pages = {address: html for address, html in crawl(load, 1, path_and_parameters) if html}

    dead_ends = {address for address, html in pages.items() if not links_in(main_of(html))}
    assert dead_ends == set()
    for address, html in pages.items():
        for target, _, anchor in (urljoin(address, each).partition("#") for each in links_in(html)):
            assert not anchor or target not in pages or f'id="{anchor}"' in pages[target], (address, anchor)
    routes = [path for path, methods in console_app().openapi()["paths"].items() if "get" in methods]
    paths = {path_and_parameters(each)[0] for each in pages}
    unreached = [
        route
        for route in routes
        if route.startswith("/rollouts") and not route.endswith(".csv")
        if not any(re.fullmatch(re.sub(r"{\w+}", "[^/]+", route), path) for path in paths)
    ]
    assert unreached == ([] if role == "operator" else ["/rollouts/{name}/commands/{command}"])


def test_a_gate_leads_to_the_tasks_of_its_segment_that_fail_it(bare):
    driver, browser = bare(SIMPLE)
    driver.traffic(3, language="fr")
    failed = driver.traffic(20, 0, language="fr")
    driver.traffic(2, 0, language="fr", cohort="other")
    driver.traffic(5, language="de")

    overview = browser.get(REPLIES, params={"verdict": "fail"})
    segment = follow(browser, overview, "<strong><bdi>French, default")

    assert listed_tasks(follow(browser, overview, "Tasks that fail unchanged")) == set(failed)
    assert listed_tasks(follow(browser, segment, "See the tasks that fail it")) == set(failed)
    assert "<h1>Advice</h1>" in follow(browser, segment, "What to fix or automate").text
    assert "that fail" not in browser.get(f"{REPLIES}/segment?language=de&cohort=default").text


def test_a_gate_against_people_says_what_it_needs_and_leads_to_the_tasks_with_the_signal(bare):
    driver, browser = bare(LIVE, stages=live_stages(percent=50, review_percent=10, gates=[RATIO]))
    Desk(driver, 0, RATIO).work(100, 0.2, 0.2)
    [gate] = driver.segment().gates

    overview = browser.get("/rollouts/refunds")
    segment = follow(browser, overview, "<strong><bdi>Unknown")

    assert re.search(r"more tasks [^.;]*will show whether that is at most 1.5 times people", overview.text)
    assert f"kept with people: {gate.people.kept.count} of {gate.people.kept.of}" in segment.text
    assert len(listed_tasks(follow(browser, overview, "Tasks that fail signal:reopened"))) == gate.count > 0


def test_a_count_of_segments_leads_to_those_segments(bare):
    driver, browser = bare(SIMPLE)
    driver.traffic(20, language="de")
    driver.traffic(3, language="fr")
    driver.traffic(20, 0, language="it")
    driver.step()

    def shown(label):
        return re.findall(r"<strong><bdi>(\w+), default", follow(browser, browser.get("/"), label).text)

    assert shown("1 segment on drafts") == ["German"]
    assert shown("2 segments on shadow") == ["Italian", "French"]
    assert shown('1 <span class="chip bad">') == ["Italian"]


def test_a_judges_failures_lead_to_all_of_their_tasks(bare):
    driver, browser = bare(SIMPLE, judges=[JUDGE], gates=GATES)
    judged(driver, 2)
    failed = judged(driver, 3, "fail")

    assert listed_tasks(follow(browser, browser.get(f"{REPLIES}/judges"), "All tasks that failed it")) == set(failed)


def test_an_entry_of_the_log_leads_to_what_it_is_about(console):
    browser = console.browser("viewer")
    refunds, replies = (browser.get(f"/rollouts/{name}/audit") for name in ("refunds", "replies"))

    assert follow(browser, refunds, "The receipt for task went").url.params["id"] == "went"
    assert follow(browser, replies, "A drift report is made").url.path == f"{REPLIES}/drift/1"
    assert follow(browser, replies, "drill passes").url.path == f"{REPLIES}/tests"


def test_an_error_leads_to_the_list_that_has_what_was_looked_for(bare):
    _, browser = bare(SIMPLE)

    for path, ways in [
        (f"{REPLIES}/task?id=none", [f"{REPLIES}/tasks", REPLIES]),
        (f"{REPLIES}/case?incident=9", [f"{REPLIES}/incidents", REPLIES]),
        (f"{REPLIES}/drift/9", [f"{REPLIES}/drift", REPLIES]),
        (f"{REPLIES}/segment?language=xx&cohort=y", [REPLIES]),
        ("/rollouts/none/tasks", ["/"]),
    ]:
        assert links_in(main_of(browser.get(path).text)) == ways
