import csv
import html
import io
import re

from rollout.reports import search, search_counts
from shadow.times import DAY, HOUR, format_time
from tests.driver import DRAFT, LIVE, REWRITTEN, SIMPLE, refund

ROLLOUT = "/rollouts/replies"
SHADOW = [{"name": "shadow", "mode": "shadow"}]


def listed(page):
    return set(re.findall(r"/task\?id=([\w-]+)", page.text))


def said(page):
    """The line above the list, without its markup."""
    return " ".join(re.sub("<[^>]+>", "", re.search(r'id="matching">(.*?)</span>', page.text, re.S)[1]).split())


def follow(browser, page, words):
    [address] = re.findall(rf'<a [^>]*href="([^"]+)"[^>]*>(?:<bdi>)?{words}', page.text)
    return browser.get(html.unescape(address))


def found(browser, **filters):
    """The ids that the list shows. Its count and its export must agree with them."""
    page, exported = (browser.get(f"{ROLLOUT}/tasks{ending}", params=filters) for ending in ("", ".csv"))
    assert page.status_code == 200, page.text
    assert {row[0] for row in list(csv.reader(io.StringIO(exported.text)))[1:]} == listed(page)
    assert said(page).startswith(f"{len(listed(page))} task")
    return listed(page)


def test_a_gate_leads_to_the_tasks_that_fail_it_and_to_those_without_a_result(bare):
    gates = [{"metric": "unchanged", "at_least": 0.8}, {"metric": "discarded", "at_most": 0.1}]
    driver, browser = bare(
        SIMPLE, stages=SHADOW, gates=[*gates, {"metric": "faster_than", "value": "2s", "at_least": 0.9}]
    )
    driver.traffic(2)
    [discarded], [edited], [waiting] = driver.traffic(1, 0), driver.reworded(1), driver.traffic(1, None)
    driver.feed(
        tasks=[{"id": "crashed"}, {"id": "slow"}],
        decisions=[{"task_id": "crashed", "error": "no"}, {"task_id": "slow", "text": DRAFT, "latency_ms": 2001}],
        outcomes=[{"task_id": "slow", "text": DRAFT}],
    )

    assert found(browser, fails="unchanged") == {discarded, edited, "crashed"}
    assert found(browser, fails="discarded") == {discarded, "crashed"}
    assert found(browser, fails="faster_than:2000") == found(browser, fails="faster_than") == {"slow", "crashed"}
    assert found(browser, fails="edited", kind="edited") == {edited}
    assert listed(follow(browser, browser.get(f"{ROLLOUT}/tasks?fails=unchanged"), "1 other task")) == {waiting}


def test_each_kind_of_fault_has_its_own_tasks(bare):
    driver, browser = bare(LIVE, name="replies", stages=SHADOW, start_at="shadow", sources=["faq"])
    cases = {
        "behaviour": ({"behaviour": "refuse"}, {"behaviour": "ask"}),
        "writes": ({"actions": [refund(10)]}, {"actions": []}),
        "material": ({"text": f"{DRAFT} It is due on 3 May."}, {"text": f"{DRAFT} It is due on 9 May."}),
        "meaning": ({}, {"text": DRAFT.replace("warehouse", "depot")}),
        "error": ({"error": "timed out"}, {}),
        "guardrail": ({"actions": [refund(900)]}, {"actions": [refund(900)]}),
        "source": ({"sources": ["nowhere"]}, {}),
        "check": ({}, {}),
        "none": ({"sources": ["faq"]}, {}),
    }
    driver.feed(
        tasks=[{"id": id} for id in cases],
        decisions=[{"task_id": id, "text": DRAFT, **ours} for id, (ours, _) in cases.items()],
        outcomes=[{"task_id": id, "text": DRAFT, **theirs} for id, (_, theirs) in cases.items()],
        reviews=[
            {"task_id": "meaning", "checks": {"same_meaning": False}},
            {"task_id": "check", "checks": {"polite": False}},
            {"task_id": "none", "checks": {"polite": True, "under_evidenced": False, "override:legal": False}},
        ],
    )

    for fault in cases.keys() - {"none", "guardrail"}:
        assert found(browser, fault=fault) == {fault}
    assert found(browser, fault="guardrail") == {"guardrail", "source"}  # A made-up source earns a veto.


def test_tasks_are_found_by_what_reviewers_said(bare):
    driver, browser = bare(SIMPLE, stages=SHADOW)
    good, bad, contested, vetoed, unreviewed = driver.traffic(5)
    driver.feed(
        reviews=[
            {"task_id": good, "correct": True, "checks": {"polite": True}},
            {"task_id": bad, "correct": False, "checks": {"polite": False, "override:legal": True}},
            *({"task_id": contested, "by": by, "correct": by == "ann"} for by in ("ann", "bob")),
            {"task_id": vetoed, "correct": False, "veto": "wrong_target"},
        ]
    )
    expected = {
        "correct": {good},
        "not_correct": {bad, vetoed},
        "contested": {contested},
        "unreviewed": {unreviewed},
        "veto": {vetoed},
        "override:legal": {bad},
        "failed:polite": {bad},
        "passed:polite": {good},
    }

    assert {review: found(browser, review=review) for review in expected} == expected
    assert expected.keys() <= set(re.findall(r'<option value="([^"]+)"', browser.get(f"{ROLLOUT}/tasks").text))


def test_a_last_day_is_meant_whole_and_a_last_time_is_left_out(bare, clock):
    driver, browser = bare(SIMPLE, stages=SHADOW)
    times, ids = [], []
    for _ in range(3):
        times.append(format_time(clock()))
        ids += driver.traffic(1)
        clock.advance(DAY)

    assert found(browser, since=times[1][:10]) == set(ids[1:])
    assert found(browser, until=times[1][:10]) == set(ids[:2])
    assert found(browser, since=times[1], until=times[2]) == {ids[1]}
    assert found(browser, q=ids[0], since=times[1]) == set()
    assert f'name="since" value="{times[1]}"' in browser.get(f"{ROLLOUT}/tasks", params={"since": times[1]}).text


def test_a_filter_that_cannot_be_used_is_named(bare):
    _, browser = bare(SIMPLE)

    for query, status, words in (
        ("fails=unchaged", 404, "unchanged"),
        ("fault=wirtes", 404, "writes"),
        ("review=failed:", 404, "failed:"),
        ("since=yesterday", 400, "since as a day or a time"),
        ("since=2026-12-05&until=2026-12-01", 400, "ends before it begins"),
    ):
        for page in (browser.get(f"{ROLLOUT}/tasks{ending}?{query}") for ending in ("", ".csv")):
            assert (page.status_code, words in page.text) == (status, True), query


def test_a_count_is_exact_or_says_that_it_is_not(bare, clock, monkeypatch):
    monkeypatch.setattr(search_counts, "_MOST_QUERIED", 70)
    monkeypatch.setattr(search_counts, "_MOST_READ", 80)
    driver, browser = bare(SIMPLE, stages=SHADOW)
    began = clock()
    for _ in range(3):
        driver.traffic(60, 0.5, topic="billing", input="an invoice")
        clock.advance(DAY)

    def get(**filters):
        return browser.get(f"{ROLLOUT}/tasks", params=filters)

    assert said(get()) == "180 tasks of version v1"
    assert said(get(fails="unchanged")) == "90 tasks of version v1 match"
    assert said(get(since=format_time(began + 1), until=format_time(began + 2 * DAY + HOUR))).startswith("120 tasks")
    assert said(get(q="invoice")).startswith("At least 80 tasks")
    assert said(get(topic="billing")).startswith("At least 70 tasks")
    assert said(follow(browser, get(topic="billing"), "Count them all")).startswith("180 tasks")


def test_a_search_for_a_rare_topic_goes_on_from_where_it_stopped(bare, clock, monkeypatch):
    monkeypatch.setattr(search, "_MOST_PASSED", 25)
    monkeypatch.setattr(search_counts, "_MOST_QUERIED", 25)
    driver, browser = bare(SIMPLE, stages=SHADOW)
    rare = driver.traffic(2, topic="legal")
    clock.advance(DAY)
    driver.traffic(40, topic="billing")
    first = browser.get(f"{ROLLOUT}/tasks?topic=legal")

    assert said(first) == "None among the newest tasks of version v1"
    assert listed(follow(browser, first, "Search before")) == set(rare)


def test_a_task_shows_its_topic_and_confidence_and_leads_on(bare):
    driver, browser = bare(SIMPLE, stages=SHADOW)
    driver.traffic(1, topic="anna@example.com")
    driver.feed(
        tasks=[{"id": "a", "topic": "<b>fees & more", "language": "nl"}],
        decisions=[{"task_id": "a", "text": REWRITTEN, "confidence": 0.62}],
    )
    tasks, task, exported = (browser.get(f"{ROLLOUT}/{path}") for path in ("tasks", "task?id=a", "tasks.csv"))

    for page in (tasks, task):
        assert all(each in page.text for each in ("&lt;b&gt;fees &amp; more", "0.62", "Dutch"))
        assert listed(follow(browser, page, "&lt;b&gt;fees")) == {"a"}
    assert '"<b>fees & more","0.62"' in exported.text
    assert follow(browser, task, "Dutch").status_code == follow(browser, task, "how the agent").status_code == 200
    assert "anna@" not in tasks.text + exported.text + browser.get(f"{ROLLOUT}/task?id=t1").text


def test_a_task_says_that_it_was_below_the_threshold_or_outside_the_stage(bare):
    driver, browser = bare(SIMPLE, stages=[SHADOW[0] | {"min_confidence": 0.9, "only": [{"topic": "fees"}]}])
    driver.feed(
        tasks=[{"id": "unsure", "topic": "fees"}, {"id": "outside", "topic": "legal"}],
        decisions=[{"task_id": id, "text": DRAFT, "confidence": p} for id, p in (("unsure", 0.5), ("outside", 1))],
        outcomes=[{"task_id": id, "text": REWRITTEN} for id in ("unsure", "outside")],
    )

    assert "not confident enough" in browser.get(f"{ROLLOUT}/tasks?topic=fees").text
    assert "was below it, at 0.5" in browser.get(f"{ROLLOUT}/task?id=unsure").text
    assert "outside the stage" in browser.get(f"{ROLLOUT}/tasks?topic=legal").text
    assert "leaves this task out" in browser.get(f"{ROLLOUT}/task?id=outside").text
    assert found(browser, fails="unchanged") == {"outside"}


def test_an_empty_list_offers_to_leave_out_each_filter(bare):
    driver, browser = bare(SIMPLE, stages=SHADOW)
    [german], [dutch] = driver.traffic(1, 0, language="de"), driver.traffic(1, language="nl")
    empty = browser.get(f"{ROLLOUT}/tasks?language=nl&fails=unchanged")

    assert listed(follow(browser, empty, "Search without: <bdi>Dutch")) == {german}
    assert listed(follow(browser, empty, "Search without: <bdi>Fails")) == {dutch}
    assert listed(follow(browser, empty, "Show all tasks")) == {german, dutch}
