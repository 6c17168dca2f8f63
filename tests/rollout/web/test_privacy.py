import pytest
from fastapi.testclient import TestClient

from rollout.access.tokens import Holder, add_token
from rollout.api import create_app
from rollout.contract.sides import Side
from rollout.drift.report import build_drift
from rollout.reports.search import Search, find_tasks
from rollout.service.console import add_console
from rollout.upkeep.erasure import erase_subject
from tests.driver import DRAFT, LIVE, Driver, refund
from tests.servers.greenroom import TOKEN

IBAN = "DE89370400440532013000"
HIDDEN = ("anna@", "berta@", IBAN, "KD-77")


@pytest.fixture
def driver(tmp_path, clock):
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        driver.serve(LIVE, start_at="drafts", privacy={"patterns": [r"KD-\d+"]})
        for id in "12":
            driver.feed(
                tasks=[{"id": id, "input": {"body": f"Order 123456789 of KD-77\n{IBAN}"}}],
                decisions=[{"task_id": id, "text": f"{DRAFT} Ask anna@example.com", "actions": [refund(to=IBAN)]}],
                outcomes=[{"task_id": id, "text": f"{DRAFT} Ask berta@example.com", "reason": "KD-77"}],
                reviews=[{"task_id": id, "correct": False, "note": IBAN}],
            )
        driver.command("promote", force=True)
        driver.admit(text="Dear anna@example.com", actions=[refund(900, to=IBAN)])
        driver.feed(tasks=[{"id": "3", "at": "KD-77"}])
        yield driver


def visit(driver, role):
    app = create_app(driver.database, [driver.rollout], TOKEN)
    add_console(app, TOKEN)
    with driver.database.write() as db:
        token = add_token(db, Holder(name=role, role=role), "admin", 0).token
    client = TestClient(app, base_url="http://localhost")
    client.post("/login", data={"token": token})
    return lambda path: client.get(path, headers={"Authorization": f"Bearer {token}"}).raise_for_status().text


def test_no_page_export_or_listing_shows_personal_data(driver):
    get = visit(driver, "reviewer")
    pages = ["tasks", "tasks.csv", "task?id=1", "review?id=1", "held", "dead-letters", "dead-letters.csv"]
    for path in [f"/rollouts/refunds/{each}" for each in pages] + [
        f"/v1/rollouts/refunds/{each}" for each in ("held", "dead-letters")
    ]:
        text = get(path)
        assert [each for each in HIDDEN if each in text] == [], path
        assert "mail1" in text or "[hidden1]" in text, path


def test_a_reader_sees_no_personal_data(driver):
    page = visit(driver, "reviewer")("/rollouts/refunds/readings?id=1")
    assert "mail1" in page and [each for each in HIDDEN if each in page] == []


def test_a_diff_shows_that_a_hidden_value_changed(driver):
    page = visit(driver, "viewer")("/rollouts/refunds/task?id=1")
    assert "mail1</del>" in page
    assert "mail2</ins>" in page
    assert "123456789" in page


def test_search_finds_only_what_is_shown(driver):
    get = visit(driver, "viewer")
    for words, found in {"123456789": 2, "parcel": 2, "anna@": 0, "berta": 0, "DE8937": 0, "kd-7": 0}.items():
        assert len(get(f"/rollouts/refunds/tasks.csv?q={words}").splitlines()) - 1 == found, words


def test_an_approver_sees_what_would_go_out_and_it_goes_out_whole(driver):
    assert IBAN in visit(driver, "operator")("/rollouts/refunds/held")
    driver.command("approve", task_id="t1")
    assert driver.messages("grant")[-1]["actions"] == [refund(900, to=IBAN)]


def test_a_drift_report_quotes_edits_redacted(driver):
    began = driver.clock()
    driver.wait("4d")
    with driver.rollout.view() as view:
        report = build_drift(view, Side(until=began), Side(since=began, until=began + 1))
    assert "mail2" in report.model_dump_json()
    assert "berta" not in report.model_dump_json()


def test_an_erased_task_is_listed_as_such_and_is_not_offered_for_review(driver):
    [id] = driver.traffic(1, subject="anna")
    get = visit(driver, "reviewer")
    with driver.rollout.view() as view:
        hits = find_tasks(view, Search("v1")).hits
    erase_subject(driver.rollout, "anna", "dana", "asked")
    with driver.rollout.view() as view:
        assert {each.id for each in hits} - {each.id for each in find_tasks(view, Search("v1")).hits} == {id}
    assert f'"{id}",' in get("/rollouts/refunds/tasks.csv")
    assert "has been erased" in get(f"/rollouts/refunds/task?id={id}")
