"""The report as files, on the terminal and over the API, with markup wherever a record can put it."""

import re
from html.parser import HTMLParser

import pytest
from fastapi.testclient import TestClient
from markdown_it import MarkdownIt

from rollout.api import create_app
from rollout.drift.occasions import make_due_reports
from shadow.times import parse_time
from tests.driver import DRAFT, Driver
from tests.servers.greenroom import TOKEN, run

MARKUP = "<img src=x> [a](b) `c` | [red]"
WORDS = "<script>swordfish</script> ![i](x) \x1b[2J"


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.names.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def desk(tmp_path, clock):
    clock.now = parse_time("2025-12-02")
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        driver.serve(outcome_window="1h", stages=[{"name": "shadow", "mode": "shadow"}], notify=[{"topic": "notices"}])
        for sent in (DRAFT, f"{DRAFT} {WORDS}"):
            records = driver.generate(30, None, cohort=MARKUP)
            decisions = [each | {"prompt": MARKUP} for each in records["decisions"]]
            outcomes = [{"task_id": each["id"], "text": sent} for each in records["tasks"]]
            driver.feed(tasks=records["tasks"], decisions=decisions, outcomes=outcomes)
            driver.wait("7d")
        make_due_reports(driver.rollout)
        yield driver


def test_the_files_load_nothing_and_keep_text_as_text(desk):
    with TestClient(create_app(desk.database, [desk.rollout], TOKEN)) as api:

        def get(path):
            return api.get(f"/v1/rollouts/replies/drift{path}", headers={"Authorization": f"Bearer {TOKEN}"})

        assert [(each["id"], each["finding"]) for each in get("").json()] == [(2, "worse"), (1, "too_little_data")]
        assert get("/2").json()["edits"][0]["tasks"] == 30
        assert [get(f"/{id}").status_code for id in (3, 10**30)] == [404, 404]
        assert all("too little data" in get(f"/1?format={format}").text for format in ("html", "md"))
        html, markdown = get("/2?format=html").text, get("/2?format=md").text

    assert not re.search(r"url\(|@import", html)
    for page in (Tags(html), Tags(MarkdownIt("js-default", {"html": True}).render(markdown))):
        assert "table" in page.names
        assert not page.names & {"script", "img", "a", "link", "code"}
        assert not page.attributes & {"src", "href"}
        assert MARKUP in page.text
        assert "<script>swordfish</script>" in page.text
    assert "\x1b" not in markdown


def test_a_notice_holds_no_customers_words(desk):
    notice = desk.messages("drift_report")[-1]
    assert "unchanged is worse" in notice["text"]
    assert "swordfish" not in str(notice)


def test_the_command_prints_text_as_text_and_fails_a_check(desk, tmp_path):
    sides = "--baseline=2025-12-01..2025-12-07", "--candidate=2025-12-08..2025-12-14"
    done = run("drift", *sides, "--check", "--html=report.html", "--markdown=report.md", cwd=tmp_path, COLUMNS="300")
    assert (done.returncode, done.stderr) == (1, "")
    assert f"unchanged is worse in “Unknown language, {MARKUP}”, by 100 points" in done.stdout
    assert all("swordfish" in (tmp_path / name).read_text() for name in ("report.html", "report.md"))

    refused = run("drift", "--baseline=v1", "--candidate=2025-12-09..2025-12-01", cwd=tmp_path)
    assert refused.returncode == 2
    assert "ends before it begins" in refused.stderr
