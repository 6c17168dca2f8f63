"""What the pages say, and what their forms do."""

import csv
import io
import re

import pytest

from comparators.suites.results import SuiteResult
from rollout.assurance.results import Ending, begin_run, end_run
from rollout.reports.jinja import environment
from tests.driver import SIMPLE, refund
from tests.rollout.assurance.test_judged_gates import GATES, JUDGE, certify, judged
from tests.rollout.web.scene import HOSTILE, HOSTILE_ID, LONG_ID

without_sql = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

REPLIES, REFUNDS = "/rollouts/replies", "/rollouts/refunds"
TABS = (
    "",
    "/advice",
    "/tasks",
    "/readings",
    "/review",
    "/held",
    "/behaviour",
    "/tests",
    "/judges",
    "/drift",
    "/incidents",
    "/dead-letters",
    "/audit",
)


def rows(answer):
    return list(csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig"))))


def test_customers_text_stays_text_in_every_page_and_export(console):
    browser, refunds = console.browser("operator"), console.drive("refunds")
    shown = [browser.get(f"{REFUNDS}/held")]
    browser.submit(f"{REFUNDS}/review", task_id=HOSTILE_ID, verdict="veto", veto="no_consent", note=HOSTILE)
    shown += [browser.get(path) for path in ("/", REFUNDS, f"{REFUNDS}/incidents")]
    refunds.command("clear", reason=HOSTILE)
    shown += [browser.get(path) for path in (f"{REFUNDS}/incidents", f"{REFUNDS}/audit", REPLIES, f"{REPLIES}/tasks")]
    shown += [
        browser.get(f"{REPLIES}/dead-letters"),
        browser.get(f"{REPLIES}/tests/1"),
        browser.get(f"{REPLIES}/readings", params={"id": "unread", "read": HOSTILE_ID, "read_of": HOSTILE_ID}),
        browser.get(f"{REPLIES}/case", params={"id": HOSTILE_ID}),
        browser.get(f"{REPLIES}/behaviour", params={"label": HOSTILE}),
        browser.get(f"{REPLIES}/segment", params={"language": "en", "cohort": HOSTILE_ID}),
        *(
            browser.get(f"{at}/{page}", params={"id": HOSTILE_ID})
            for at in (REPLIES, REFUNDS)
            for page in ("task", "review")
        ),
        browser.get(f"{REPLIES}/tasks", params={"q": HOSTILE}),
        browser.get(f"{REPLIES}/task", params={"id": HOSTILE}),
        browser.get(f"{REPLIES}/commands/retry", params={"cohort": HOSTILE}),
        browser.submit(f"{REPLIES}/commands/clear", reason=HOSTILE),
        browser.submit(f"{REPLIES}/review", task_id="newest", verdict="veto", note=HOSTILE),
    ]
    assert "img src=x" not in browser.get("/login", params={"next": HOSTILE}).text
    for page in shown:
        assert "&lt;img src=x" in page.text, page.url
        assert "<img src=x" not in page.text and not re.search(r"\b1337\b", page.text), page.url

    for path in (f"{REPLIES}/tasks", f"{REPLIES}/dead-letters", f"{REFUNDS}/incidents", f"{REFUNDS}/audit"):
        cells = [cell for row in rows(browser.get(f"{path}.csv")) for cell in row.values()]
        assert any("<img src=x" in cell for cell in cells), path
        assert not [cell for cell in cells if cell.startswith("=") or "\x1b" in cell], path


def test_a_bad_address_gets_a_page_that_says_what_is_wrong(console):
    browser = console.browser("operator")
    for path, status, said in [
        ("/nowhere", 404, "Not found"),
        ("/logout", 405, "Method Not Allowed"),
        ("/static/none.css", 404, "no such file"),
        ("/rollouts/replys", 404, "replies"),
        ("/rollouts/%00", 404, "rollout"),
        (f"{REPLIES}?version=v9", 404, "v9"),
        (f"{REPLIES}/segment?language=de", 400, "no usable cohort"),
        (f"{REPLIES}/segment?language=xx&cohort=%ff", 404, "no segment"),
        (f"{REPLIES}/task?id=%00", 400, "NUL"),
        (f"{REPLIES}/task?id=%ed%a0%80", 404, "no task"),
        (f"{REPLIES}/tasks?at=nan", 400, "no usable at"),
        (f"{REPLIES}/tasks?lot={2**63}", 400, "no usable lot"),
        (f"{REPLIES}/tasks?at=0&lot={-(2**63)}", 200, "No task matches"),
        (f"{REPLIES}/tasks?kind=editted", 404, "edited"),
        (f"{REPLIES}/tasks?language=xx&q=%25'", 200, "No task matches"),
        (f"{REPLIES}/tasks.csv?version=v9", 404, "v9"),
        (f"{REPLIES}/review?{'skip=a&' * 21}", 400, "no usable skip"),
        (f"{REPLIES}/readings?version=v9", 404, "v9"),
        (f"{REPLIES}/readings?id=none", 404, "no task"),
        (f"{REPLIES}/readings?read=a", 200, "Readings"),
        (f"{REPLIES}/readings?{'read=a&' * 6}", 400, "no usable read"),
        (f"{REPLIES}/tasks?reading=unraed", 404, "unread"),
        (f"{REPLIES}/drift/{2**70}", 404, "no drift report"),
        (f"{REPLIES}/drift/1?format=pdf", 400, "no usable format"),
        (f"{REPLIES}/audit?before=-1", 400, "no usable before"),
        (f"{REPLIES}/audit?before={2**62 - 1}", 200, "Audit log"),
        (f"{REPLIES}/incidents?offset={2**62 - 1}", 200, "Incidents"),
        (f"{REPLIES}/dead-letters?offset=many", 400, "no usable offset"),
        (f"{REPLIES}/commands/hlat", 404, "halt"),
    ]:
        page = browser.get(path)
        assert (page.status_code, page.headers["content-type"][:9]) == (status, "text/html"), path
        assert said in page.text, path


def test_an_operator_steers_a_live_rollout(console):
    browser, refunds = console.browser("operator"), console.drive("refunds")

    def give(command, **fields):
        path = f"{REFUNDS}/commands/{command}"
        shown = dict(re.findall(r'name="(shown)" value="(\w+)"', browser.get(path, params=fields).text))
        return browser.submit(path, **{"reason": "I looked"} | shown | fields).status_code

    def offered():
        page = browser.get(REFUNDS).text
        return {each for each in ("pause", "resume", "halt") if f"/commands/{each}" in page}

    refunds.command("pause")
    page = browser.get(f"{REFUNDS}/held").text
    assert LONG_ID in page and "It cannot go out now" in page and "/commands/approve" not in page
    assert (give("approve", task_id=HOSTILE_ID), give("resume")) == (409, 303)
    assert give("approve", task_id=HOSTILE_ID) == 303
    assert "Nothing waits for approval" in browser.get(f"{REFUNDS}/held").text
    assert refunds.carry_out() == [HOSTILE_ID]
    assert give("approve", task_id=HOSTILE_ID) == 409

    assert [give("pause", reason=" "), give("pause", stage="canary"), give("resume")] == [422, 400, 409]
    assert offered() == {"pause", "halt"}
    assert (give("pause"), refunds.report().paused, offered()) == (303, True, {"resume", "halt"})
    assert (give("halt"), refunds.report().halted, offered()) == (303, True, {"resume"})
    assert (give("resume"), refunds.report().halted) == (303, False)
    assert (give("rollback", stage=""), set(refunds.places().values())) == (303, {"drafts"})

    refunds.admit(actions=[refund(9000)])
    assert (refunds.report().halted, offered()) == (True, set())
    assert "/commands/clear?version=v1" in browser.get(f"{REFUNDS}/incidents").text
    assert (give("clear", version="v1"), refunds.report().halted) == (303, False)
    given = refunds.events("approved", "paused", "halted", "resumed", "rolled_back", "cleared")
    assert [(each["actor"], each["reason"]) for each in given[1:]] == [("the-operator", "I looked")] * 7


def test_a_review_counts_and_a_refused_one_keeps_its_note(console):
    browser, replies = console.browser("reviewer"), console.drive("replies")

    def review(**fields):
        return browser.submit(f"{REPLIES}/review", **{"task_id": "newest", "note": "Wrong depot"} | fields)

    for fields in ({"verdict": "veto"}, {"verdict": "correct", "veto": "no_consent"}, {"verdict": "veto", "veto": "x"}):
        refused = review(**fields)
        assert refused.status_code == 422 and "Wrong depot</textarea>" in refused.text
    assert "correct" not in replies.report().metrics
    assert 'name="task_id" value="newest"' in browser.get(f"{REPLIES}/review").text
    assert f'name="task_id" value="{LONG_ID}"' in browser.get(f"{REPLIES}/review?skip=newest").text

    for verdict, count in [("correct", 1), ("wrong", 0)]:
        replies.clock.advance(1)
        review(verdict=verdict, override="legal")
        assert replies.report().metrics["correct"].count == count
    assert f'name="task_id" value="{LONG_ID}"' in browser.get(f"{REPLIES}/review").text
    review(verdict="veto", veto="no_consent")
    assert replies.report().halted


@without_sql
def test_the_cards_of_a_halted_rollout_say_what_their_own_gates_say(console):
    console.drive("replies").command("halt")

    page = console.browser("viewer").get(REPLIES).text

    assert "halted the rollout" not in page.partition("<table>")[2].partition("</table>")[0]
    assert "Every gate is proven, but nothing" in page and "People changed nothing in 6 of 9" in page


@without_sql
def test_a_gate_that_is_proven_on_its_first_tasks_shows_that_bound_and_no_other(bare):
    driver, browser = bare(SIMPLE, stages=[{"name": "shadow", "mode": "shadow"}])
    driver.traffic(25, language="nl")
    driver.clock.advance(60)
    driver.traffic(15, None, language="nl")
    [gate] = driver.segment("nl").gates
    assert gate.verdict == "pass" and gate.low < 0.8

    overview, segment = (browser.get(REPLIES + page).text for page in ("", "/segment?language=nl&cohort=default"))

    assert not re.search(r"\d–\d+%|at least \d", overview) and '<th scope="row">Dutch</th>' in overview
    [bound] = re.findall(r"proven to be at least ([\d.]+)%", segment)
    assert float(bound) >= 80 and not re.search(
        r"\d–\d+%", segment.partition(">unchanged</th>")[2].partition("</tr>")[0]
    )


@pytest.mark.parametrize(("tag", "name"), [("fr", "French"), ("fr-be", "French (Belgium)"), ("fr-x1", "fr-x1")])
def test_a_language_has_a_name_with_its_region(tag, name):
    assert environment().filters["language"](tag) == name


@without_sql
def test_a_gate_on_a_certified_judge_and_gates_with_two_limits_each_have_their_chart(bare):
    limits = [{"metric": "faster_than", "value": limit, "at_least": 0.9} for limit in ("1s", "5s")]
    driver, browser = bare(SIMPLE, judges=[JUDGE], gates=[*GATES, *limits])
    certify(driver)
    judged(driver, 3)
    driver.feed(tasks=[{"id": "slow"}], decisions=[{"task_id": "slow", "text": "Hi", "latency_ms": 2000}])

    for page in (browser.get(REPLIES).text, browser.get(f"{REPLIES}/segment?language=und&cohort=default").text):
        assert "check:kind ≥ 82%" in page
        assert "faster_than:1000 by day, from 0% to 0%" in page
        assert "faster_than:5000 by day, from 100% to 100%" in page


@without_sql
def test_a_suites_page_shows_a_veto_first_and_says_when_its_run_no_longer_counts(console):
    driver, browser = console.drive("refunds"), console.browser("viewer")
    agent = {"kind": "python", "call": "never:called", "version": "v1"}
    driver.revise(agent=agent, suites=[{"name": "cases", "scenarios": "cases.yaml"}])
    case = {"type": "positive", "language": "de", "passed": True, "passes": 1, "repeats": 1}
    result = SuiteResult(
        passed=True,
        summary="all pass",
        languages=["de"],
        kind="scenarios",
        passing={},
        metrics={},
        gaps=[f"`{HOSTILE}`"],
        notes=[],
        cases=[case | {"id": "task-went"}, case | {"id": "misdirected", "vetoes": ["wrong_target"]}],
        changes={"broken": [], "mended": [], "new": [], "lost": [], "retired": {"old": "no longer sold"}},
    )

    def run():
        with driver.rollout.transaction() as tx:
            id = begin_run(tx, driver.file.contract, "suite:cases", "files")
            end_run(tx, id, Ending(True, result.summary, result.model_dump_json()), "tester")
        return f"{REFUNDS}/tests/{id}"

    first = run()
    page = browser.get(first).text
    assert page.index("Vetoed") < page.index("misdirected") < page.index("<h2>Passing")
    assert "old (no longer sold)" in page and "<code>=1+1&lt;img" in page and "does not count" not in page
    assert f'href="{REFUNDS}/tasks?q=went"' in page and "on real tasks in German" in page
    second = run()
    assert f'See <a href="{second}">' in browser.get(first).text
    driver.revise(agent=agent | {"prompt": "new"})
    assert "does not count now, since the last one ran with another prompt" in browser.get(second).text


@without_sql
def test_an_objection_to_a_version_that_still_serves_leads_to_its_queue(console):
    driver, browser = console.drive("refunds"), console.browser("operator")
    driver.revise(agent={"kind": "recorded", "version": "v2"})
    driver.feed(signals=[{"task_id": "went", "name": "objection"}])

    assert f'href="{REFUNDS}/review?version=v1">Answer' in browser.get(REFUNDS).text
    assert f'href="{REFUNDS}/review?version=v1"' in browser.get(f"{REFUNDS}/review").text
    for queue, has_it in (("", True), ("?version=v1", True), ("?version=v2", False)):
        assert ('name="task_id" value="went"' in browser.get(f"{REFUNDS}/review{queue}").text) == has_it


@without_sql
def test_an_approval_says_what_it_allows(console):
    page = console.browser("operator").get(f"{REPLIES}/commands/approve?stage=canary").text

    assert "Live for 10%" in page and "actions 50, cost 5 in 1 day" in page


@without_sql
def test_a_stage_and_its_approval_name_the_slices_to_which_it_is_limited(bare):
    only = [{"language": "de", "words": ["parcel", "where order"]}, {"topic": "refund", "min_confidence": 0.95}]
    drafts = {"name": "drafts", "mode": "draft", "approval": True, "min_confidence": 0.9, "only": only}
    _, browser = bare(SIMPLE, stages=[{"name": "shadow", "mode": "shadow"}, drafts])

    for page in (browser.get(REPLIES + path).text for path in ("", "/commands/approve?stage=drafts")):
        assert "at a confidence of 0.9 or more" in page and "German, requests with “parcel” or “where order”" in page
        assert "the topic refund, at a confidence of 0.95 or more" in page


@pytest.mark.parametrize(
    ("share", "shown"), [(0, "0%"), (0.0004, "0.04%"), (0.5, "50%"), (0.996, "99.6%"), (1, "100%")]
)
def test_a_share_is_never_rounded_to_none_or_all(share, shown):
    assert environment().filters["percent"](share) == shown


@without_sql
def test_an_empty_rollout_says_what_to_do_next(console):
    browser = console.browser("viewer")

    pages = {tab: browser.get(f"/rollouts/empty{tab}") for tab in TABS}

    assert {page.status_code for page in pages.values()} == {200}
    assert "/v1/rollouts/empty/tasks" in pages[""].text
    assert "how to send the first" in pages["/tasks"].text
    assert rows(browser.get("/rollouts/empty/tasks.csv")) == []
