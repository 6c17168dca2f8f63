"""The Readings page, and what the other pages say of readings."""

import html
import re

import pytest

from comparators.text.diff import diff_words
from rollout.ladder import assessment
from rollout.pipeline.ingest import settle
from rollout.readings import queue as readings
from rollout.reports.task import report_task
from rollout.upkeep.erasure import erase_subject
from rollout.web.marks import mark
from rollout.web.pages import SESSION
from tests.driver import DRAFT, REWORDED, REWRITTEN, SIMPLE, refund
from tests.rollout.web.test_pages import rows, without_sql
from tests.sql import run_sql

ROLLOUT = "/rollouts/empty"
PAGE = f"{ROLLOUT}/readings"
SEGMENT = f"{ROLLOUT}/segment?language=und&cohort=default"
AGREED = [{"metric": "agreed", "at_least": 0.8}]
READER = {"name": "reader", "upstream": {"url": "http://127.0.0.1:1/v1", "model": "m"}, "checks": ["same_meaning"]}


@pytest.fixture
def driver(console):
    console.driver.serve(SIMPLE, name="empty", gates=AGREED)
    return console.driver


class Reader:
    """Uses the page as a browser without JavaScript does."""

    def __init__(self, browser, at=PAGE):
        self.browser = browser
        self.open(at)

    def open(self, address):
        self.text = self.browser.get(address, follow_redirects=True).raise_for_status().text

    @property
    def task(self):
        return (found := re.search('id="task">(.*?)<', self.text)) and html.unescape(found[1])

    def form(self, answer):
        [form] = [each for each in re.findall("<form.*?</form>", self.text, re.S) if f'value="{answer}"' in each]
        fields = {
            name: html.unescape(value) for name, value in re.findall(r'"hidden" name="(\w+)" value="(.*?)"', form)
        }
        return html.unescape(re.search('action="(.*?)"', form)[1]), fields | {"answer": answer}

    def send(self, address, fields):
        self.open(self.browser.post(address, data=fields).headers["location"])

    def press(self, answer, **more):
        address, fields = self.form(answer)
        self.send(address, fields | more)

    def skip(self):
        self.open(html.unescape(re.search('href="([^"]*)" data-key="s"', self.text)[1]))


def task_report(driver, id):
    with driver.rollout.view() as view:
        return report_task(view, id, None)


def found(driver, *ids):
    return [task_report(driver, id).facts.reading for id in ids]


def claims(driver):
    with driver.rollout.view() as view:
        return dict(run_sql(view.db, "SELECT task_id, holder FROM claims"))


def answered(driver, id, draft=DRAFT, sent=REWORDED, **outcome):
    driver.feed(
        tasks=[{"id": id, "subject": id}],
        decisions=[{"task_id": id, "text": draft}],
        outcomes=[{"task_id": id, "text": sent, **outcome}],
    )


def model_says(driver, ids, finding):
    with driver.rollout.transaction() as tx:
        run_sql(tx.db, "UPDATE checks SET finding = ?, reason = 'So I think' WHERE task_id IN ?", finding, ids)
        settle(tx, ids)


def test_a_reader_is_asked_until_the_gate_is_proven_and_no_longer(console, driver):
    ids = driver.reworded(40)
    reader = Reader(console.browser("reviewer"))
    assert "<del>warehouse</del>" in reader.text and "<ins>depot</ins>" in reader.text
    assert "Would the customer have been told and promised the same?" in reader.text
    wanted = driver.report().readings_wanted

    for left in range(wanted, 0, -1):
        assert f"About {left} left" in reader.text
        reader.press("same")

    assert "Nothing waits for a reading" in reader.text
    assert (driver.segment().verdict, driver.report().metrics["agreed"].unread) == ("pass", len(ids) - wanted)


def test_undo_goes_back_through_the_last_readings_also_once_the_queue_is_dry(console, driver):
    driver.reworded(2)
    reader, seen = Reader(console.browser("reviewer")), []
    for answer in ("same", "different"):
        seen.append(reader.task)
        reader.press(answer)
    assert (reader.task, found(driver, *seen)) == (None, ["same", "different"])

    reader.press("undo")
    assert (reader.task, found(driver, *seen)) == (seen[1], ["same", None])
    assert Reader(console.browser("admin")).task is None, "what was taken back stays with its reader"
    reader.press("undo")
    assert (reader.task, found(driver, *seen)) == (seen[0], [None, None])

    reader.press("different")
    reader.press("different")
    assert found(driver, *seen) == ["different", "different"]
    assert [each.by for each in task_report(driver, seen[1]).readings] == ["the-reviewer"]


@without_sql
def test_a_form_that_is_sent_again_judges_only_its_own_task_and_the_later_answer_stands(console, driver):
    driver.reworded(3)
    reader = Reader(console.browser("reviewer"))
    first, same, different = reader.task, reader.form("same"), reader.form("different")

    for form, reading in [(same, "same"), (same, "same"), (different, "different"), (same, "same")]:
        reader.send(*form)
        assert (found(driver, first), driver.report().metrics["agreed"].unread) == ([reading], 2)


def test_two_sessions_of_one_token_get_different_tasks_and_the_third_is_told_who_has_the_rest(console, driver):
    ids = driver.reworded(2)
    one, two, three = (Reader(console.browser("admin")) for _ in range(3))

    assert {one.task, two.task} == set(ids)
    assert "with other readers" in three.text and "Nothing waits" not in three.text
    stored = " ".join(claims(driver).values())
    assert one.browser.cookies[SESSION] not in stored and one.browser.csrf[:32] not in stored

    driver.clock.advance(readings.CLAIM_LASTS + 1)
    three.open(PAGE)
    assert three.task == one.task


@without_sql
def test_a_skipped_task_goes_to_another_reader_and_is_not_called_done(console, driver):
    [id] = driver.reworded(1)
    reader = Reader(console.browser("reviewer"))

    reader.skip()

    assert "You skipped what is left" in reader.text
    assert Reader(console.browser("admin")).task == id


@without_sql
def test_a_viewer_sees_the_next_task_and_neither_claims_nor_answers_it(console, driver):
    [id] = driver.reworded(1)
    viewer = Reader(console.browser("viewer"))

    assert (viewer.task, claims(driver)) == (id, {})
    assert 'name="answer"' not in viewer.text + viewer.browser.get(f"{ROLLOUT}/task?id={id}").text
    assert viewer.browser.submit(PAGE, task_id=id, version="v1", answer="same").status_code == 403


@without_sql
def test_the_page_is_the_same_whatever_a_model_or_another_person_has_found(console, driver):
    driver.revise(judges=[READER])
    ids, browser = driver.reworded(1), console.browser("reviewer")

    def page():
        return re.sub('id="left">.*?<', "", Reader(browser, f"{PAGE}?id={ids[0]}").text)

    before = page()
    model_says(driver, ids, "fail")
    assert page() == before
    driver.read(ids, same=False, by="maria")
    assert page() == before


@without_sql
def test_a_task_that_is_erased_while_it_is_shown_cannot_be_read(console, driver):
    answered(driver, "anna")
    reader = Reader(console.browser("reviewer"))
    erase_subject(driver.rollout, "anna", "dana", "asked")

    reader.press("same")

    assert "has been erased" in reader.text and task_report(driver, "anna").reviews == []
    for page in (PAGE, f"{ROLLOUT}/task"):
        assert 'name="answer"' not in reader.browser.get(f"{page}?id=anna").text


@without_sql
def test_an_answer_does_not_count_for_a_reply_that_came_after_it_was_shown(console, driver):
    driver.revise(outcomes={"keep": "last"})
    answered(driver, "changed")
    reader = Reader(console.browser("reviewer"))
    driver.clock.advance(1)
    driver.feed(outcomes=[{"task_id": "changed", "text": DRAFT.replace("warehouse", "shop")}])

    reader.press("same")

    assert found(driver, "changed") == [None]
    assert "The reply has changed" in reader.text and "<ins>shop</ins>" in reader.text


@without_sql
def test_a_clipped_text_is_the_same_only_if_its_reader_says_that_they_read_the_rest(console, driver):
    start = "All is well here. " * 3000
    answered(driver, "long", start + DRAFT, start + REWORDED)
    reader = Reader(console.browser("reviewer"))
    assert "too long to show whole" in reader.text

    reader.press("same")
    assert (reader.task, found(driver, "long")) == ("long", [None])

    reader.press("same", read_the_rest="on")
    assert found(driver, "long") == ["same"]
    assert "showed only a part" in reader.browser.get(f"{ROLLOUT}/task?id=long").text


@without_sql
def test_without_a_reply_the_draft_is_held_against_what_the_person_did(console, driver):
    driver.feed(
        tasks=[{"id": "silent"}],
        decisions=[{"task_id": "silent", "text": DRAFT, "actions": [refund(42)]}],
        outcomes=[{"task_id": "silent", "actions": [refund(42)]}],
    )

    text = Reader(console.browser("reviewer")).text

    assert "just what the person did?" in text and text.count(">42</dd>") == 2


@without_sql
def test_a_structured_request_is_shown_as_labelled_texts(console, driver):
    asked = {"subject": "Late\nparcel", "tags": ["vip", 7], "turns": [{"text": "Hi"}], "cc": None, "paid": False}
    driver.reworded(1, input=asked)

    page = Reader(console.browser("reviewer")).text

    assert re.findall(r'<bdi class="quiet small">(.*?)</bdi><div class="text" dir="auto">(.*?)<', page, re.S) == [
        ("subject", "Late\nparcel"),
        ("tags › 1", "vip"),
        ("tags › 2", "7"),
        ("turns › 1 › text", "Hi"),
        ("paid", "false"),
    ]


@without_sql
def test_a_reading_takes_one_look_at_the_gates(console, driver, monkeypatch):
    driver.reworded(5)
    reader, looks, load = Reader(console.browser("reviewer")), [], assessment.load_evidence
    monkeypatch.setattr(assessment, "load_evidence", lambda *asked: looks.append(asked) or load(*asked))

    for count, answer in enumerate(("same", "undo", "different"), start=1):
        reader.press(answer)
        assert len(looks) == count


def test_own_words_are_not_marked_but_for_the_figures_that_differ():
    draft = "We have refunded 40 euros for the order 4471, and it is on its way to you."
    sent = "Sorry about 4471! You get 45 back by Friday, to the card."

    marked = mark(diff_words(draft, sent))

    assert [span.text for span in marked.draft + marked.sent if span.kind != "same"] == ["40", "45"]
    assert ["".join(span.text for span in side) for side in (marked.draft, marked.sent)] == [draft, sent]
    assert not mark(diff_words(draft, f"{draft} {sent} {sent}")).is_sparse


@without_sql
def test_the_overview_tells_a_wait_for_readings_from_a_wait_for_tasks(console, driver):
    driver.reworded(40, language="de")
    driver.traffic(3, language="fr")
    browser, wanted = console.browser("reviewer"), driver.segment("de").more_readings

    for page in (browser.get("/").text, browser.get(ROLLOUT).text):
        assert f"About {wanted} readings are needed to prove “German, default”." in page
        assert f'href="{PAGE}?version=v1">Read<' in page
    assert all(f">1 needs {what}<" in browser.get("/").text for what in ("readings", "more tasks"))
    _, french, german = browser.get(ROLLOUT).text.split('<td class="card')
    assert f"Needs about {wanted} readings" in german and "40 unread" in german and german.count("Needs about") == 1
    assert "more tasks" in french and "reading" not in french.partition("</td>")[0]


@without_sql
def test_a_segments_page_explains_its_sample_its_conversations_and_the_gate_on_writes(console, driver):
    driver.serve(SIMPLE, name="empty", gates=AGREED, stages=[{"name": "drafts", "mode": "draft", "read_percent": 100}])
    for thread in "aab":
        driver.reworded(1, thread=thread)
        driver.clock.advance(1)
    driver.feed(
        tasks=[{"id": "wrote"}],
        decisions=[{"task_id": "wrote", "actions": [refund()]}],
        outcomes=[{"task_id": "wrote", "actions": [refund()]}],
    )
    browser = console.browser("viewer")

    page = browser.get(SEGMENT).text

    assert "3 unread in its sample" in page and "Its 4 tasks are 3 conversations" in page
    assert "writes_agreed ≥ 80%" in page and page.count("The contract does not state this gate") == 1
    assert re.search(r'reading=unread[^>]*>3</a></td><td class="figure" data-label="Unknown">0<', page)
    assert "keep watch on “Unknown language, default”" in browser.get(ROLLOUT).text


@without_sql
def test_a_reading_on_a_tasks_page_overrules_a_material_edit_and_can_be_corrected(console, driver):
    answered(driver, "figure", "It comes in 7 days, by post.", "It comes in a week, by post.")
    reader = Reader(console.browser("reviewer"), f"{ROLLOUT}/task?id=figure")
    assert "material: it changes" in reader.text

    reader.press("same")
    assert "overrules the material edit" in reader.text and driver.report().metrics["agreed"].count == 1

    driver.read(["figure"], same=False, by="maria")
    reader.press("same")
    assert "Its readers disagree" in reader.text
    assert dict(re.findall(r"<dt><bdi>(\S+)</bdi></dt><dd>(.*?) <", reader.text)) == {
        "the-reviewer": "the same",
        "maria": "different",
    }

    reader.press("undo")
    assert (found(driver, "figure"), claims(driver)) == (["different"], {})


@without_sql
def test_no_reading_is_offered_or_taken_where_it_would_change_nothing(console, driver):
    answered(driver, "thrown", sent=REWRITTEN, saw="v1")
    answered(driver, "wrote", actions=[refund()])
    answered(driver, "kept", sent=DRAFT)
    browser = console.browser("reviewer")

    for id in ("thrown", "wrote", "kept"):
        assert 'name="answer"' not in browser.get(f"{ROLLOUT}/task?id={id}").text + browser.get(f"{PAGE}?id={id}").text
        assert browser.submit(PAGE, task_id=id, version="v1", answer="same").status_code == 409
    for fields in ({"task_id": "kept", "answer": "same"}, {"task_id": "kept", "version": "v1", "answer": "maybe"}):
        assert browser.submit(PAGE, **fields).status_code == 400


@without_sql
def test_a_tasks_page_says_that_nobody_could_see_a_late_draft(console, driver):
    driver.revise(stages=[{"name": "drafts", "mode": "draft"}])
    answered(driver, "late", at=driver.clock() - 60)

    assert "cannot have seen this draft" in console.browser("viewer").get(f"{ROLLOUT}/task?id=late").text


def test_the_list_of_tasks_and_its_export_can_be_narrowed_to_the_unread(console, driver):
    driver.traffic(1)
    unread, read = driver.reworded(2)
    driver.read([read], same=False)
    browser = console.browser("viewer")

    for reading, id in (("unread", unread), ("different", read)):
        exported = rows(browser.get(f"{ROLLOUT}/tasks.csv?reading={reading}"))
        assert [(row["task_id"], row["edit"], row["reading"]) for row in exported] == [(id, "wording", reading)]
        assert re.findall(r"/task\?id=(\w+)", browser.get(f"{ROLLOUT}/tasks?reading={reading}").text) == [id]


@without_sql
def test_the_judges_page_says_where_the_model_reader_is_certified_and_why_not_elsewhere(console, driver):
    driver.revise(judges=[READER], pools=[{"name": "nordic", "languages": ["da", "sv"]}])
    browser = console.browser("viewer")
    assert "certified nowhere" in browser.get(f"{ROLLOUT}/judges").text
    for language, tasks in (("de", 30), ("fr", 2), ("da", 1), ("sv", 2)):
        for same in (True, False):
            ids = driver.reworded(tasks, language=language)
            model_says(driver, ids, "pass" if same else "fail")
            driver.read(ids, same)

    page = browser.get(f"{ROLLOUT}/judges").text

    places = dict(re.findall(r'<th scope="row" class="whole"><bdi>(.*?)</bdi>(.*?)</tr>', page, re.S))
    assert places.keys() == {"German", "French", "the pool nordic"}
    assert "It is proven to match people" in places["German"] and "not certified" not in places["German"]
    assert "not certified" in places["French"] and "2 of 2 replies" in places["French"]
    assert "3 of 3 replies" in places["the pool nordic"]
    assert "in 1 of 3" in page and "calibrat" not in page
