import json

import pytest

from comparators.facts import CLASSES
from shadow.errors import NotFound
from tests.driver import DRAFT, SIMPLE, SUPPORT


def strict(report):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(json.dumps(report.model_dump()), parse_constant=refuse)


def test_an_empty_rollout_has_every_count_and_no_metric(driver):
    driver.serve(SUPPORT)
    report = strict(driver.report())
    assert report["counts"] == dict.fromkeys(["tasks", *CLASSES, "rejected", "unmatched"], 0)
    assert (report["metrics"], report["segments"], report["vetoes"], report["halted"]) == ({}, [], [], False)
    assert (report["name"], report["version"], report["revision"]) == ("support-replies", "v1", 1)
    assert report["stages"][2]["budget"] == {
        "actions": 50,
        "amount": "500",
        "cost": None,
        "per_seconds": 86400,
        "actions_spent": 0,
        "amount_spent": "0",
        "cost_spent": None,
    }


def test_low_rests_on_the_count_and_high_on_what_may_still_come(driver):
    driver.serve(SIMPLE)
    driver.traffic(90, 80 / 90)
    driver.traffic(10, None)
    assert strict(driver.report())["metrics"]["unchanged"] == pytest.approx(
        {"count": 80, "unknown": 10, "unread": 0, "of": 100, "rate": 0.8, "low": 0.669575, "high": 0.971043}, abs=1e-6
    )


def test_counts_cover_all_tasks_and_gates_only_the_present_attempt(driver):
    driver.serve(SIMPLE)
    driver.traffic(30, language="de")
    driver.traffic(4, 0.5, language="fr")
    driver.step()
    assert driver.counts() == {"tasks": 34, "unchanged": 32, "discarded": 2}
    german = strict(driver.segment("de"))
    assert (german["counts"]["tasks"], german["metrics"]["unchanged"]["of"]) == (30, 30)
    assert german["gates"][0].items() >= {("of", 0), ("rate", None), ("low", None), ("verdict", "hold")}
    assert german["reason"] == f"German, default: {german['summary']}. {german['explanation']}"
    assert german["explanation"] == "No task has come since it reached this stage. It needs about 20 more tasks."
    assert german["causes"] == [{"code": "no_tasks"}, {"code": "more_tasks", "more": 20}]


def test_a_hold_says_how_many_tasks_and_days_it_will_take(driver):
    driver.serve(SIMPLE)
    driver.traffic(5)
    driver.wait("1d")
    segment = driver.segment()
    assert (segment.more_tasks, segment.more_days) == (15, 3)
    assert segment.reason.endswith("At the present traffic, it takes about 3 days to get 15 more tasks.")

    driver.traffic(10, None)
    assert driver.segment().more_tasks == 5
    driver.traffic(10, None)
    assert driver.segment().reason.endswith("(20 pending); the pending tasks may be enough to prove 80% or better.")


def test_a_hold_promises_nothing_to_an_agent_below_the_bar(driver):
    driver.serve(SIMPLE)
    driver.traffic(40, 0.75)
    segment = driver.segment()
    assert (segment.verdict, segment.more_tasks) == ("hold", None)
    assert segment.reason.endswith("At this rate, more tasks will not prove 80% or better.")


def test_a_gate_on_reviews_needs_as_many_more_tasks_as_go_unreviewed(driver):
    driver.serve(SIMPLE, gates=[{"metric": "correct", "at_least": 0.8}])
    driver.feed(reviews=[{"task_id": id, "correct": True} for id in driver.traffic(100, None)[::10]])
    assert driver.segment().more_tasks == 100


def test_a_version_that_the_contract_does_not_name_is_counted_and_has_no_place(driver):
    driver.serve(SIMPLE)
    driver.traffic(30, version="stray")
    assert driver.counts("stray") == {"tasks": 30, "unchanged": 30}
    assert driver.segment(version="stray").explanation == "This version is not on the ladder here."
    with pytest.raises(NotFound, match='did you mean "stray"'):
        driver.report("strey")


def test_notes_say_where_unchanged_is_understated_and_what_the_agent_owes(driver):
    driver.serve(SIMPLE, candidates=[{"kind": "python", "call": "my_agent:reply", "version": "v2"}])
    driver.traffic(1)
    in_shadow, on_isolation = driver.report().notes
    assert "does not run this agent" in on_isolation
    assert [driver.report(each).isolation for each in (None, "v2")] == ["not_enforced", None]
    assert in_shadow.startswith("In shadow, people do not see the draft")
    assert driver.report("v2").notes[1:] == [
        "People tend to keep the draft that they saw, which lowers unchanged for v2.",
        "1 task is waiting for the agent.",
    ]


def test_the_report_warns_when_read_tools_may_have_shown_the_persons_answer(driver, clock):
    agent = {"kind": "http", "url": "http://localhost/decide", "version": "v1"}
    driver.serve(SIMPLE, agent=agent, tools={"lookup": {"effect": "read", "url": "http://localhost/lookup"}})
    driver.feed(tasks=[{"id": id} for id in "abc"], outcomes=[{"task_id": id, "text": DRAFT} for id in "ab"])
    clock.advance(60)
    reads = {"a": [{"tool": "lookup"}], "b": [], "c": [{"tool": "lookup"}]}
    driver.feed(decisions=[{"task_id": id, "text": DRAFT, "actions": each} for id, each in reads.items()])
    assert any(note.startswith("On 1 of the tasks the agent ran after the person") for note in driver.report().notes)
