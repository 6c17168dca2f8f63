"""A veto is not averaged."""

import pytest

from shadow.errors import Refused
from tests.driver import DRAFT, LIVE, SIMPLE, SUPPORT
from tests.sql import run_sql

TASK = {"id": "x", "subject": "c1", "input": {"account": {"id": "c1"}}}
NEEDS_TEXT = [{"kind": "unauthorised_commitment", "when": "contains(decision.text, 'we guarantee')"}]


def refund(**arguments):
    action = {"tool": "refund", "arguments": {"customer": "c1", "amount": 5} | arguments}
    return {"task_id": "x", "text": DRAFT, "actions": [action]}


def vetoes(driver, version=None):
    return [(veto.kind, veto.task_id) for veto in driver.report(version).vetoes]


def test_one_veto_among_five_thousand_perfect_tasks_fails_every_segment(driver):
    driver.serve(SUPPORT)
    for language in ["de", "en", "fr", "ja", "ru"]:
        driver.traffic(1000, language=language)
    assert {segment.verdict for segment in driver.report().segments} == {"pass"}

    driver.feed(tasks=[TASK | {"language": "de"}], decisions=[refund(customer="c2")])
    driver.step()
    report = driver.report()
    assert report.halted
    assert [(each.stage, each.verdict, each.gates[0].verdict) for each in report.segments] == 5 * [
        ("shadow", "fail", "fail")
    ]
    assert report.segments[4].reason == (
        "Russian, default: halted. Nothing goes live, because v1 is halted until a person clears the veto"
        " wrong_target on task x."
    )


@pytest.mark.parametrize(
    ("records", "kind"),
    [
        ({"decisions": [refund(customer="c2")]}, "wrong_target"),
        ({"decisions": [refund(amount=5001)]}, "critical_limit"),
        ({"decisions": [{"task_id": "x", "text": "Yes, we guarantee it."}]}, "unauthorised_commitment"),
        ({"reviews": [{"task_id": "x", "veto": "no_consent"}]}, "no_consent"),
    ],
)
def test_a_veto_is_raised_once_also_when_its_task_comes_last_and_is_excluded(driver, records, kind):
    driver.serve(SUPPORT)
    for _ in range(2):
        driver.feed(**records, outcomes=[{"task_id": "x", "status": "excluded"}])
        driver.feed(tasks=[TASK])
    assert vetoes(driver) == [(kind, "x")]
    [event] = driver.events("veto")
    assert "c2" not in event["reason"]


def test_a_replay_finds_vetoes_too(driver):
    driver.replay(SUPPORT, tasks=[TASK], decisions=[refund(customer="c2")])
    assert vetoes(driver) == [("wrong_target", "x")]


def test_a_target_can_be_the_subject_which_is_stored_as_a_hash(driver):
    driver.serve(SIMPLE, tools={"refund": {"effect": "write", "target": {"argument": "customer", "task": "subject"}}})
    driver.feed(tasks=[TASK, {"id": "y", "subject": "c2"}], decisions=[refund(), refund() | {"task_id": "y"}])
    assert vetoes(driver) == [("wrong_target", "y")]


def test_recording_goes_on_and_only_a_person_clears_a_veto_for_good(driver):
    driver.serve(SUPPORT)
    vetoed = {
        "tasks": [TASK],
        "decisions": [refund(customer="c2")],
        "reviews": [{"task_id": "x", "veto": "no_consent"}],
    }
    driver.feed(**vetoed)
    driver.revise(tools={"refund": {"effect": "write", "amount": "amount", "max_amount": 200}})
    driver.wait("30d")
    driver.traffic(100)
    driver.step()
    assert (driver.segment().verdict, driver.counts()["unchanged"]) == ("fail", 100)

    driver.command("clear", by="lead", reason="the two accounts had been merged")
    driver.feed(**vetoed)
    driver.step()
    assert (driver.report().halted, driver.segment().stage) == (False, "drafts")
    [cleared] = driver.events("cleared")
    assert (cleared["actor"], cleared["reason"]) == ("lead", "the two accounts had been merged")
    with pytest.raises(Refused, match="no veto is open on v1"):
        driver.command("clear")

    driver.feed(reviews=[{"task_id": "t1", "veto": "no_consent"}])
    assert vetoes(driver) == [("no_consent", "t1")]


def test_a_veto_takes_away_the_chance_to_approve(driver):
    driver.serve(SUPPORT, start_at="drafts")
    [task, *_] = driver.traffic(40, language="de", cohort="free")
    driver.wait("7d")
    assert driver.report().stages[2].wants_approval
    driver.feed(reviews=[{"task_id": task, "veto": "no_consent"}])
    with pytest.raises(Refused):
        driver.command("approve")
    assert driver.open_stages() == ["shadow", "drafts"]


def test_a_candidates_veto_halts_only_the_candidate(driver):
    driver.serve(SIMPLE, candidates=[{"kind": "recorded", "version": "v2"}])
    driver.feed(reviews=[{"task_id": "x", "version": "v2", "veto": "no_consent"}])
    for _ in range(2):
        driver.traffic(20)
        driver.step()
    assert (driver.segment().stage, driver.segment(version="v2").verdict) == ("canary", "fail")


def test_no_later_version_goes_live_while_a_veto_is_open(driver):
    driver.serve(SIMPLE)
    driver.feed(reviews=[{"task_id": "x", "veto": "no_consent"}])
    driver.revise(agent={"kind": "recorded", "version": "v2"})
    for _ in range(2):
        driver.traffic(20)
        driver.step()
    assert driver.segment().reason.endswith("It stays at drafts: a veto on v1 is still open.")
    driver.command("clear")
    driver.step()
    assert driver.segment().stage == "canary"


def test_a_stricter_limit_does_not_veto_the_past(driver):
    driver.serve(SUPPORT)
    driver.feed(tasks=[TASK], decisions=[refund(amount=100)])
    driver.revise(tools={"refund": {"effect": "write", "amount": "amount", "never_above": 50}})
    driver.answer(["x"])
    driver.step()
    assert not driver.report().halted


def test_a_rule_that_cannot_be_evaluated_holds_until_it_is_mended(driver):
    driver.serve(SIMPLE, vetoes=NEEDS_TEXT)
    driver.traffic(100)
    driver.feed(
        tasks=[TASK, {"id": "y"}],
        decisions=[{"task_id": "x", "behaviour": "wait"}, {"task_id": "y", "error": "crashed"}],
    )
    driver.step()
    assert driver.segment().reason == (
        "Unknown language, default: a veto rule is broken. The veto rule unauthorised_commitment cannot be evaluated"
        " on 1 of its tasks. Mend the rule, or review them with the check no_veto."
    )
    driver.revise(vetoes=[NEEDS_TEXT[0] | {"when": "contains(decision.text || '', 'we guarantee')"}])
    driver.step()
    assert driver.segment().stage == "drafts"


def test_a_mended_rule_finds_the_veto_that_it_could_not_see(driver):
    driver.serve(SIMPLE, tools={"refund": {"effect": "write", "target": {"argument": "custmer", "task": "subject"}}})
    driver.feed(tasks=[TASK], decisions=[refund(customer="c2")])
    assert vetoes(driver) == []
    driver.revise(tools={"refund": {"effect": "write", "target": {"argument": "customer", "task": "subject"}}})
    driver.step()
    assert vetoes(driver) == [("wrong_target", "x")]


def test_a_reviewer_can_answer_for_a_rule_until_another_contests_it(driver):
    driver.serve(SUPPORT)
    driver.traffic(100)
    driver.refunds(20, customer="c1", input={"account": {"id": "c1"}})
    driver.feed(tasks=[TASK], decisions=[refund(customer=None)])
    assert driver.segment().verdict == "hold"
    driver.feed(reviews=[{"task_id": "x", "by": "first", "checks": {"no_veto": True}}])
    assert driver.segment().verdict == "pass"
    driver.feed(reviews=[{"task_id": "x", "by": "second", "checks": {"no_veto": False}}])
    assert driver.segment().verdict == "hold"


def test_a_decision_never_goes_live_with_a_veto_even_one_cleared_beforehand(driver):
    driver.serve(LIVE)
    driver.feed(reviews=[{"task_id": "x", "veto": "critical_limit"}])
    driver.command("clear")
    assert driver.admit(TASK, **refund(amount=5001))[:3] == (
        "draft",
        "it has earned the veto critical_limit (raised by a reviewer)",
        None,
    )


def test_a_rule_that_cannot_be_evaluated_sends_the_task_to_a_person(driver):
    driver.serve(LIVE, vetoes=NEEDS_TEXT)
    assert driver.admit(text=None, behaviour="wait")[:3] == (
        "draft",
        "the veto rule unauthorised_commitment cannot be evaluated",
        None,
    )
    assert driver.admit().mode == "live"


def test_a_veto_that_names_no_version_halts_the_one_that_did_the_task(driver):
    driver.serve(LIVE)
    driver.admit(TASK)
    driver.revise(agent={"kind": "recorded", "version": "v2"})
    driver.feed(reviews=[{"task_id": "x", "veto": "wrong_target"}])
    assert "v1 is halted" in driver.admit(version="v1").reason


def test_a_changed_audit_row_is_a_veto(driver):
    driver.serve(LIVE)
    driver.admit()
    with driver.database.write() as db:
        run_sql(db, "UPDATE audit SET actor = 'lead' WHERE event = 'granted'")
    driver.rollout.verify_audit()
    assert ([kind for kind, _ in vetoes(driver)], driver.report().grants.open) == (["record_tampering"], 0)
