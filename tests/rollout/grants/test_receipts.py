"""What receipts, echoes, signals and audits say about live tasks."""

from itertools import permutations

import pytest

from rollout.policy.receipts import how_it_went
from shadow.records import Action, Receipt
from tests.driver import DRAFT, LIVE, live_stages, refund

TASK = {"id": "x", "thread": "a"}


def vetoes(driver, version=None):
    return [veto.kind for veto in driver.report(version).vetoes]


def shares(driver, *names):
    metrics = driver.report().metrics
    return [(metrics[name].count, metrics[name].unknown, metrics[name].of) for name in names]


@pytest.mark.parametrize(
    ("history", "went"),
    [
        ([{}], None),
        ([{"status": "failed"}, {"status": "done"}], "done"),
        ([{"status": "done"}, {"status": "failed"}], "undone"),
        ([{"status": "partial"}, {"status": "failed"}], "partial"),
        ([{"status": "done"}, {"verified": False}, {"status": "done"}], "undone"),
        ([{"actions": [Action("refund", status="done"), Action("mail", status="failed")]}], "partial"),
        ([{"status": "done", "actions": [Action("refund", status="failed")]}], "partial"),
        ([{"status": "done", "actions": [Action("refund", status="unknown")]}], "partial"),
        ([{"status": "done", "actions": [Action("refund"), Action("mail", status="sent")]}], "done"),
        ([{"status": "done", "actions": [Action("refund", status="error")]}], "partial"),
        ([{"status": "done", "actions": [Action("refund", status="Failed")]}], "partial"),
        ([{"status": "failed", "actions": [Action("refund", status="done"), Action("mail")]}], "partial"),
    ],
)
def test_receipts_say_the_same_in_any_order(history, went):
    receipts = [Receipt("x", at=at, **fields) for at, fields in enumerate(history)]
    assert {how_it_went(order) for order in permutations(receipts)} == {went}


def test_what_was_not_done_goes_to_a_person_once_and_counts_as_harm(driver, clock):
    driver.serve(LIVE)
    for id in ["done", "failed", "partial", "undone", "unknown"]:
        driver.redeem(driver.admit({"id": id}, actions=[refund()]).grant)
    receipts = [{"task_id": id, "status": id, "at": clock() + 1} for id in ["done", "failed", "partial", "undone"]]
    for _ in range(2):
        driver.feed(receipts=receipts)
        driver.receipt("undone", "done", at=clock())
    for kind in ["draft", "handed_back"]:
        assert sorted(each["task_id"] for each in driver.messages(kind)) == ["failed", "partial", "undone"]
    assert (driver.counts(), vetoes(driver)) == ({"tasks": 5, "live": 4, "pending": 1}, [])
    assert shares(driver, "failed_receipt", "silent_failure") == [(3, 1, 5), (1, 0, 2)]


def test_an_echo_confirms_a_receipt_and_is_never_compared(driver):
    driver.serve(LIVE, outcomes={"own_when": "by == 'agent'"})
    driver.redeem(driver.admit(TASK).grant)
    driver.feed(outcomes=[{"thread": "a", "by": "agent", "text": DRAFT}])
    assert (driver.counts(), driver.report().grants.unknown) == ({"tasks": 1, "live": 1}, 0)
    assert shares(driver, "failed_receipt") == [(0, 0, 1)]


def redeem(driver, grant):
    driver.redeem(grant)


@pytest.mark.parametrize(
    ("before", "receipt", "kind"),
    [
        (lambda *_: None, {}, "unauthorised_commitment"),
        (redeem, {"grant": "g_unknown"}, "unauthorised_commitment"),
        (redeem, {"task_id": "unknown"}, "unauthorised_commitment"),
        (redeem, {"actions": [refund(50)]}, "unauthorised_commitment"),
        (redeem, {"actions": [refund(), refund()]}, "unauthorised_commitment"),
        (lambda driver, _: driver.clock.advance(900), {}, "revoked_authority"),
        (lambda driver, _: driver.answer(["x"]), {}, "revoked_authority"),
        (lambda driver, _: (driver.command("halt"), driver.command("resume")), {}, "ignored_stop"),
    ],
)
def test_an_action_without_authority_is_a_veto_that_stays_cleared(driver, before, receipt, kind):
    driver.serve(LIVE)
    before(driver, driver.admit(TASK, actions=[refund()]).grant)
    receipts = [{"task_id": "x", "status": "done"} | receipt]
    driver.feed(receipts=receipts)
    assert vetoes(driver) == [kind]
    driver.command("clear")
    driver.clock.advance(60)
    driver.feed(receipts=receipts)
    assert not driver.report().halted


def test_a_receipt_from_a_fast_clock_stays_cleared_too(driver, clock):
    driver.serve(LIVE)
    driver.admit(TASK)
    receipts = [{"task_id": "x", "status": "done", "at": clock() + 3600}]
    driver.feed(receipts=receipts)
    driver.command("clear")
    driver.feed(receipts=receipts)
    assert not driver.report().halted


def test_clearing_a_veto_on_a_decision_does_not_excuse_carrying_it_out(driver):
    driver.serve(LIVE, vetoes=[{"kind": "unauthorised_commitment", "when": "contains(decision.text, 'we guarantee')"}])
    driver.admit(TASK, text="Yes, we guarantee it.")
    driver.command("clear")
    driver.receipt("x")
    assert [each.reason for each in driver.report().vetoes] == ["a receipt shows an action with no redeemed grant"]


def test_how_a_read_went_says_nothing_of_a_grant(on_sqlite):
    driver = on_sqlite
    driver.serve(LIVE)
    for id, status, read in [("x", "failed", "done"), ("y", "done", "failed")]:
        driver.redeem(driver.admit({"id": id}, actions=[refund()]).grant)
        driver.receipt(id, status, actions=[{"tool": "lookup", "status": read}, refund() | {"status": status}])
    assert [each["status"] for each in driver.events("receipt")] == ["failed", "done"]


def test_a_halt_makes_no_veto_of_what_was_redeemed_before_it_or_was_not_done(driver):
    driver.serve(LIVE)
    driver.redeem(driver.admit(TASK, actions=[refund()]).grant)
    driver.admit({"id": "y"})
    driver.command("halt")
    driver.receipt("x", actions=[{"tool": "lookup"}, refund(5.0) | {"status": "done"}])
    driver.receipt("y", "failed")
    assert vetoes(driver) == []


def test_an_incident_says_how_long_it_took_to_detect_and_to_contain(driver, clock):
    driver.serve(LIVE)
    driver.admit(TASK)
    driver.carry_out()
    clock.advance(600)
    driver.redeem(driver.admit({"id": "under-way"}).grant)
    driver.feed(reviews=[{"task_id": "x", "veto": "wrong_target", "at": clock()}])
    assert driver.report().incidents[0].seconds_to_contain is None
    driver.command("clear", by="lead")
    clock.advance(30)
    driver.redeem(driver.admit().grant)
    driver.receipt("under-way")
    [incident] = driver.report().incidents
    assert (incident.seconds_to_detect, incident.seconds_to_contain, incident.cleared_by) == (600, 30, "lead")


def test_a_signal_counts_within_its_time_beside_the_rate_for_people(driver, clock):
    gates = [{"metric": "signal:reopened", "within": "1d", "at_most": 0.1}]
    driver.serve(LIVE, stages=live_stages(review_percent=50, gates=gates), silent_after="2d")
    ids = driver.traffic(20, None)
    live = driver.carry_out()
    people = [id for id in ids if id not in live]
    driver.answer(people)
    driver.feed(signals=[{"task_id": id, "name": "reopened"} for id in live[:2] + people[:1]])
    driver.feed(signals=[{"task_id": live[2], "name": "thanked"}])
    assert shares(driver, "signal:reopened") == [(2, len(live) - 2, len(live))]
    driver.wait("25h")
    driver.feed(signals=[{"task_id": live[3], "name": "reopened"}])
    driver.step()
    assert shares(driver, "signal:reopened", "people:signal:reopened") == [(2, 0, len(live)), (1, 0, len(people))]


def test_the_lack_of_signals_proves_a_gate_only_while_signals_are_coming(driver):
    gates = [{"metric": "signal:reopened", "within": "1d", "at_most": 0.2}]
    driver.serve(LIVE, stages=live_stages(gates=gates, review_percent=10, max_subject_share=1))
    ids = driver.traffic(50, None)
    live = driver.carry_out()
    driver.answer([id for id in ids if id not in live])
    for _ in range(5):
        driver.clock.advance(5 * 3600)
        driver.feed(signals=[{"task_id": live[0], "name": "re-opened", "at": driver.clock.now}])
    driver.step()
    assert "no signals. No signal named reopened has ever come" in driver.segment().reason

    driver.feed(signals=[{"task_id": live[0], "name": "reopened"}])
    assert driver.segment().verdict == "pass"

    driver.clock.advance(6 * 3600)
    driver.traffic(1)
    driver.step()
    assert "no signals. No signals have come since" in driver.segment().reason
    assert driver.messages("silent_stream")[-1]["kind"] == "signals"

    driver.feed(signals=[{"task_id": live[1], "name": "thanked"}])
    assert driver.segment().verdict == "pass"


@pytest.mark.parametrize("correct", [True, False, None], ids=["right", "wrong", "not reviewed"])
def test_the_audit_sample_keeps_a_segment_live_only_while_it_is_found_correct(driver, correct):
    driver.serve(LIVE, stages=live_stages(audit_percent=100, gates=[{"metric": "correct", "at_least": 0.8}]))
    driver.traffic(12, None)
    live = driver.carry_out()
    assert shares(driver, "correct") == [(0, 12, 12)]
    if correct is not None:
        driver.feed(reviews=[{"task_id": id, "correct": correct} for id in live])
    driver.wait("3d")
    assert driver.segment().stage == ("canary" if correct else "drafts")


@pytest.mark.parametrize(("metric", "status"), [("failed_receipt", "failed"), ("silent_failure", "undone")])
def test_failing_receipts_move_a_segment_down(driver, metric, status):
    driver.serve(LIVE, stages=live_stages(gates=[{"metric": metric, "at_most": 0.2}]))
    driver.traffic(11, None)
    driver.carry_out(status)
    driver.step()
    assert driver.segment().stage == "drafts"
