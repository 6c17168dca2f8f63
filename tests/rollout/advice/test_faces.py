"""Advice in the weekly report and in a terminal."""

import json

from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from rollout.drift.formats import drift_html, drift_markdown
from rollout.drift.occasions import make_due_reports
from rollout.drift.store import erase_quotes, list_reports, load_report
from rollout.upkeep.erasure import erase_subject
from shadow.times import DAY
from tests.driver import SIMPLE
from tests.rollout.cli.test_commands import greenroom  # noqa: F401 (a fixture)
from tests.samples.topic_traffic import topic_traffic

HOSTILE = "<b>*parcel*</b> [a](http://example.com)"


def traffic():
    records = topic_traffic({HOSTILE: 1, "refund": 0.3}, 200, mended=["refund"], input="My name is Zebedee")
    for number, (task, decision) in enumerate(zip(records["tasks"], records["decisions"], strict=True)):
        task["subject"], decision["confidence"] = task["id"], number % 100 / 100
    return records


def weekly(driver):
    make_due_reports(driver.rollout)
    with driver.rollout.view() as view:
        return [load_report(view, each.id) for each in list_reports(view)]


def test_the_newest_weekly_report_has_advice_that_quotes_no_request(driver):
    driver.serve(SIMPLE, notify=[{"topic": "notices"}])
    driver.feed(**traffic())
    driver.clock.advance(14 * DAY)
    newest, made_up = weekly(driver)
    assert made_up.advice is None
    assert [each.topic for each in newest.advice.automate] == [HOSTILE]
    assert "Zebedee" not in newest.model_dump_json()
    assert any("Fix “refund” first" in each["text"] for each in driver.messages("drift_report"))

    page, rendered = drift_html(newest), MarkdownIt().render(drift_markdown(newest))
    assert "<polyline" in page
    for html in (page, rendered):
        assert "What to fix first" in html
        assert "<b>" not in html
        assert "<a " not in html
    [lines] = [each.content for each in MarkdownIt().parse(drift_markdown(newest)) if each.type == "code_block"]
    assert YAML(typ="safe").load(lines) == {"only": [{"topic": HOSTILE}]}


def test_an_erased_tasks_words_leave_the_stored_advice(on_sqlite):
    on_sqlite.serve(SIMPLE)
    on_sqlite.feed(**traffic())
    on_sqlite.clock.advance(7 * DAY)
    [change] = weekly(on_sqlite)[0].advice.fix_first[0].changes
    erase_subject(on_sqlite.rollout, change.examples[0].task_id, "ops", "asked")
    erase_quotes(on_sqlite.rollout)
    [change] = weekly(on_sqlite)[0].advice.fix_first[0].changes
    assert (change.description, change.examples) == ("an edit whose text is erased", [])


def test_the_command_prints_lines_to_paste_and_a_plot_and_json_on_request(on_sqlite, greenroom):  # noqa: F811
    on_sqlite.replay(**traffic())
    printed = greenroom("advise", "--db", str(on_sqlite.database)).out
    assert f"    only:\n      - {{topic: {json.dumps(HOSTILE)}}}\n" in printed
    assert "1. “refund”" in printed
    assert "80% │─" in printed
    advice = json.loads(greenroom("advise", "--db", str(on_sqlite.database), "--json").out)
    assert (advice["automate"][0]["share"], advice["worth"]["money"]) == (0.5, None)
