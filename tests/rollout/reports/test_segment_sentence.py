"""What the console says of a segment."""

import re

import pytest

from rollout.policy.forecasts import Prospect
from rollout.policy.grounds import GateCounts, Ground, Why
from rollout.reports.overview import build_overview
from rollout.reports.segment_sentence import segment_sentence
from tests.driver import SIMPLE
from tests.rollout.ladder.stalls import STALLS


def sentence_of(driver):
    with driver.rollout.view() as view:
        [sentence] = build_overview(view, None, lambda lines: [lines[0].segment]).sentences.values()
    return sentence


def test_too_few_tasks_says_how_many_more_for_the_gate_that_takes_longest(on_sqlite):
    on_sqlite.serve(gates=[{"metric": "coverage", "at_least": 0.6}, {"metric": "unchanged", "at_least": 0.9}])
    on_sqlite.traffic(4)

    sentence, more = sentence_of(on_sqlite), on_sqlite.segment().more_tasks

    assert sentence.headline == "too few tasks"
    assert sentence.text == (
        f"People changed nothing in 4 of 4; about {more} more tasks will show whether that is 90% or better."
    )


def test_readings_come_before_a_wait_for_time_which_is_named_too(on_sqlite):
    stages = [{"name": "shadow", "mode": "shadow", "lasts": "3d"}, {"name": "drafts", "mode": "draft"}]
    on_sqlite.serve(gates=[{"metric": "agreed", "at_least": 0.8}], stages=stages)
    ids = on_sqlite.reworded(40)

    sentence = sentence_of(on_sqlite)
    assert (sentence.headline, sentence.others) == ("readings needed", ["too soon"])
    assert f"about {on_sqlite.segment().more_readings} readings will begin to show" in sentence.text

    on_sqlite.read(ids)
    assert (
        sentence_of(on_sqlite).text == "The stage shadow lasts 3 days, with 3 days to go; it cannot climb before then."
    )


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("unlisted_tool", "; list the tool under `tools` in the contract, or take it from the agent."),
        ("outcomes_have_stopped", "; check that people's replies reach Greenroom"),
        ("pause", "until a person resumes it."),
        ("halt", "an end to the halt."),
        ("one_gate_is_out_of_reach", "; it takes a better version of the agent."),
    ],
)
def test_a_blocker_is_told_with_what_ends_it_and_with_no_number_of_tasks(on_sqlite, name, ending):
    STALLS[name][2](on_sqlite)

    text = sentence_of(on_sqlite).text

    assert ending in text and ". " not in text and not re.search(r"\d more", text)


def figures_for(template):
    names = re.findall(r"{(\w+)(:?)", template)
    return {name: 1 if has_format else "It" for name, has_format in names if name != "gate"}


def test_every_finding_is_one_sentence_without_a_bound(on_sqlite):
    on_sqlite.serve(SIMPLE)
    on_sqlite.traffic(1)
    segment, counts = on_sqlite.segment(), GateCounts("agreed", 0.8, None, 3, 4, True, {})

    for code in (each for each in Why if each.headline):
        ground = Ground(code, figures_for(code.template), counts if "{gate" in code.template else None)
        text = segment_sentence(segment, Prospect([ground, Why.AT_LEAST(rate=0.123)])).text
        assert text.endswith(".") and ". " not in text and "12.3" not in text, code
