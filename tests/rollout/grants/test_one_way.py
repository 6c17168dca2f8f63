"""Whichever way a decision takes to its grant, it meets the same checks."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rollout.grants.held import lately_held, list_held, why_blocked
from rollout.policy.vetoes import meant_tool
from shadow.errors import NotFound, Refused
from shadow.times import DAY
from tests.driver import DRAFT, LIVE, Driver, live_stages, refund
from tests.sql import run_sql, sql_value

TASK = {"id": "x", "thread": "a"}
ONCE = {"refund": {"effect": "write", "amount": "amount", "once_per": {"argument": "order", "per": "30d"}}}
TARGETED = {"effect": "write", "amount": "amount", "target": {"argument": "customer", "task": "subject"}}


def hold(driver, task=TASK):
    assert "is above 200" in driver.admit(task, actions=[refund(300)]).reason


def veto(driver, **review):
    driver.feed(reviews=[{"task_id": "x", "by": "maria", "veto": "wrong_target"} | review])


def halted(driver):
    return sorted(each.version for each in driver.report().versions if each.halted)


def assert_revoked(driver, grant):
    with pytest.raises(Refused, match="revoked"):
        driver.redeem(grant)


def causes(driver):
    with driver.database.read() as db:
        return [cause for (cause,) in run_sql(db, "SELECT cause FROM dead_letters")]


def test_a_vetoed_refund_cannot_be_approved_once_the_incident_is_cleared(driver):
    driver.serve(LIVE)
    hold(driver)
    veto(driver)
    driver.command("clear")
    with pytest.raises(Refused, match="earned the veto wrong_target"):
        driver.command("approve", task_id="x")
    with driver.rollout.view() as view:
        assert list_held(view) == []
    assert driver.admit().mode == "live"


def test_a_veto_that_is_cleared_before_its_decision_comes_still_binds(on_sqlite):
    on_sqlite.serve(LIVE)
    veto(on_sqlite)
    on_sqlite.command("clear")
    assert on_sqlite.admit(TASK)[:3] == ("draft", "it has earned the veto wrong_target (raised by maria)", None)


@pytest.mark.parametrize(("amount", "is_redeemed"), [(5, False), (6, True)])
def test_a_veto_on_a_candidate_stops_the_agent_only_from_doing_the_very_same(on_sqlite, amount, is_redeemed):
    driver = on_sqlite
    driver.serve(LIVE, candidates=[{"kind": "recorded", "version": "v2"}])
    grant = driver.admit(TASK, actions=[refund(5)]).grant
    driver.admit(TASK, version="v2", actions=[refund(amount)])
    veto(driver, version="v2")
    assert halted(driver) == ["v2"]
    assert driver.redeem(grant) if is_redeemed else assert_revoked(driver, grant) is None


@pytest.mark.parametrize(("named", "stopped"), [("V1", ["v1"]), ("v1_", ["v1"]), ("version 1", ["v1", "version 1"])])
def test_a_veto_stops_the_version_that_decided_the_task(on_sqlite, named, stopped):
    on_sqlite.serve(LIVE)
    grant = on_sqlite.admit(TASK).grant
    veto(on_sqlite, version=named)
    assert halted(on_sqlite) == stopped == sorted(each.version for each in on_sqlite.report().versions)
    assert_revoked(on_sqlite, grant)


def test_a_veto_that_names_a_version_which_has_not_decided_stops_the_one_that_was_granted(on_sqlite):
    on_sqlite.serve(LIVE, candidates=[{"kind": "recorded", "version": "v2"}])
    on_sqlite.redeem(on_sqlite.admit(TASK).grant)
    veto(on_sqlite, version="v2")
    assert halted(on_sqlite) == ["v1", "v2"]


def test_an_attempt_under_a_misspelt_version_or_tool_stops_the_real_one(on_sqlite):
    on_sqlite.serve(LIVE)
    on_sqlite.admit(version="V1", actions=[refund(9000) | {"tool": "Refund"}])
    assert halted(on_sqlite) == ["V1", "v1"]


#: What a person may do, by the task's time of arrival, and whether it is unsure enough that the draft goes out.
SIGNS = {
    "a reply a second early": (lambda now: {"outcomes": [{"thread": "a", "at": now - 1, "text": DRAFT}]}, True),
    "an unknown status": (lambda _: {"outcomes": [{"task_id": "x", "status": "solved"}]}, False),
    "an unknown status on the thread": (lambda _: {"outcomes": [{"thread": "a", "status": "solved"}]}, True),
    "a time that is none": (lambda _: {"outcomes": [{"task_id": "x", "at": "teatime", "text": DRAFT}]}, False),
    "a veto of no known kind": (lambda _: {"reviews": [{"task_id": "x", "veto": "wrong customer!"}]}, True),
    "a mistyped task on the thread": (lambda _: {"outcomes": [{"task_id": "X", "thread": "a", "text": DRAFT}]}, True),
    "a follow-up that cannot be read": (lambda _: {"tasks": [{"id": "y", "thread": "a", "at": "teatime"}]}, True),
    "a receipt of a failure": (lambda _: {"receipts": [{"task_id": "x", "status": "failed"}]}, True),
    "a receipt that cannot be read": (lambda _: {"receipts": [{"task_id": "x", "status": "paid"}]}, False),
}


@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize("way", ["before the task", "while it is granted", "while it is held"])
def test_any_sign_of_a_person_keeps_the_task_from_the_agent(on_sqlite, clock, sign, way):
    driver, (records, is_drafted) = on_sqlite, SIGNS[sign]
    driver.serve(LIVE)
    if way == "while it is held":
        hold(driver)
        driver.feed(**records(clock()))
        with pytest.raises(Refused, match="cannot go live"):
            driver.command("approve", task_id="x")
        return
    if way == "before the task":
        driver.feed(**records(clock()))
        assert driver.admit(TASK).grant is None
    else:
        grant = driver.admit(TASK).grant
        driver.feed(**records(clock()))
        assert driver.report().grants.open == 0
        assert_revoked(driver, grant)
    assert len(driver.messages("draft")) == is_drafted
    assert driver.admit({"thread": "b"}).mode == "live"


def test_a_reply_that_comes_after_the_grant_ends_it_whatever_its_date_and_a_redelivery_does_not(driver, clock):
    driver.serve(LIVE)
    earlier = {"thread": "a", "at": clock() - 600, "text": "How can we help?"}
    driver.feed(outcomes=[earlier])
    grant = driver.admit(TASK).grant
    driver.feed(outcomes=[earlier])
    assert driver.admit(TASK).grant == grant is not None
    driver.feed(outcomes=[{"thread": "a", "at": clock() - 7200, "text": DRAFT}])
    assert_revoked(driver, grant)


STORED = TASK | {"language": "de", "cohort": "free", "subject": "ann", "at": "2026-01-01T00:00:00Z", "input": {"n": 1}}
CHANGES = [{"language": "en"}, {"cohort": "vip"}, {"subject": "bo"}, {"at": 1}, {"thread": "b"}, {"input": {"n": 2}}]


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: next(iter(change)))
def test_a_stored_tasks_id_on_another_task_is_not_live(on_sqlite, clock, change):
    driver, stored = on_sqlite, STORED | {"at": clock()}
    other = stored | change | ({"at": clock() - 60} if "at" in change else {})
    driver.serve(LIVE)
    first = driver.admit(stored)
    assert (answer := driver.admit(other))[:3] == ("draft", "the task differs from the one that was granted", None)
    assert answer.is_taken
    assert driver.admit({key: stored[key] for key in ("id", "language")}) == first

    driver.feed(tasks=[stored | {"id": "y", "thread": "c"}])
    answer = driver.admit(other | {"id": "y"} | ({} if "thread" in change else {"thread": "c"}))
    assert (answer.reason, answer.is_taken) == (
        "the task has come twice, and its copies differ",
        False,
    )
    assert [each["task_id"] for each in driver.messages("grant")] == ["x"]


def test_a_second_decision_on_a_granted_task_earns_its_veto(driver):
    driver.serve(LIVE, tools={"refund": TARGETED})
    task = TASK | {"subject": "ann"}
    grant = driver.admit(task, actions=[refund(5, customer="ann")]).grant
    driver.admit(task, actions=[refund(5000, customer="eve")])
    assert [each.kind for each in driver.report().vetoes] == ["wrong_target"]
    assert_revoked(driver, grant)


@pytest.mark.parametrize(("amount", "stopped"), [(9000, ["v1"]), (6, [])])
def test_differing_decisions_that_come_before_their_task_are_not_granted(on_sqlite, amount, stopped):
    on_sqlite.serve(LIVE)
    on_sqlite.feed(decisions=[{"task_id": "x", "actions": [refund(each)]} for each in (5, amount)])
    on_sqlite.feed(tasks=[TASK])
    assert (halted(on_sqlite), on_sqlite.messages("grant")) == (stopped, [])
    assert stopped or "on a second decision cannot be evaluated" in on_sqlite.segment().reason


def test_copies_that_leave_fields_out_or_differ_in_what_they_cost_are_granted(on_sqlite):
    on_sqlite.serve(LIVE)
    on_sqlite.feed(decisions=[{"task_id": "x", "actions": [refund()], "latency_ms": each} for each in (5, 6)])
    on_sqlite.feed(tasks=[TASK, {"id": "y", "language": "de", "cohort": "free"}])
    assert on_sqlite.admit({"id": "y"}).mode == "live"
    assert [each["task_id"] for each in on_sqlite.messages("grant")] == ["x", "y"]


def test_a_task_that_is_dated_ahead_hides_no_reply_and_does_not_silence_its_thread(on_sqlite, clock):
    on_sqlite.serve(LIVE)
    on_sqlite.feed(tasks=[TASK | {"at": clock() + 300}, {"id": "later", "thread": "b", "at": clock() + 20 * DAY}])
    clock.advance(30)
    on_sqlite.feed(outcomes=[{"thread": "a", "text": DRAFT}])
    assert [on_sqlite.admit(task).mode for task in (TASK, {"thread": "b"})] == ["draft", "live"]


def test_a_late_echo_confirms_its_own_task_and_leaves_the_next_to_the_agent(driver, clock):
    driver.serve(LIVE, outcomes={"own_when": "by == 'agent'"})
    driver.redeem(driver.admit(TASK).grant)
    clock.advance(5)
    second = driver.admit({"id": "y", "thread": "a"}, text="Anything else?").grant
    for _ in range(2):
        driver.feed(outcomes=[{"thread": "a", "by": "agent", "text": DRAFT, "at": clock() + 1}])
        if second:
            assert driver.report().grants.unknown == 0
            second = driver.redeem(second) and None
    assert driver.report().grants.unknown == 1


@pytest.mark.parametrize("days", [1, 31, 3650])
def test_a_task_from_the_future_goes_to_a_person(on_sqlite, clock, days):
    on_sqlite.serve(LIVE)
    answer = on_sqlite.admit({"at": clock() + days * DAY})
    assert answer.mode == "draft" and "ahead" in answer.reason


@pytest.mark.parametrize("spelling", ["Refund", "REFUND", "refunds", "refnud", "billing.refund", "mcp__shop__refund"])
def test_a_near_miss_of_a_tool_is_named_and_once_per_remembers_it(on_sqlite, spelling):
    on_sqlite.serve(LIVE, tools=ONCE)
    on_sqlite.feed(outcomes=[{"task_id": "by-phone", "actions": [refund(order="A") | {"tool": spelling}]}])
    assert causes(on_sqlite)[0].startswith(f'unknown tool "{spelling}"; did you mean "refund"?')
    assert "has had its refund" in on_sqlite.admit(actions=[refund(order="A")]).reason


@pytest.mark.parametrize("other", ["refund_status", "cancel_refund", "set", "get_user_details"])
def test_a_tool_of_another_name_is_another_tool(other):
    assert meant_tool(other, ["refund", "get", "get_order_details"]) is None


def test_once_per_holds_across_rollouts_even_at_the_same_moment(driver, database_url, clock):
    with Driver(database_url, clock) as other, ThreadPoolExecutor(2) as pool:
        driver.serve(LIVE, tools=ONCE)
        other.serve(LIVE, tools=ONCE, name="billing")
        for order in range(8):
            answers = pool.map(lambda each, order=order: each.admit(actions=[refund(order=order)]), [driver, other])
            assert sorted(answer.mode for answer in answers) == ["draft", "live"]


#: How it may become known that order A has had its refund.
REFUNDED = {
    "plainly": {"outcomes": [{"task_id": "p", "actions": [refund(order="A")]}]},
    "with an unknown status": {"outcomes": [{"task_id": "p", "status": "solved", "actions": [refund(order="A")]}]},
    "with args": {"outcomes": [{"task_id": "p", "actions": [{"tool": "refund", "args": '{"order": "A"}'}]}]},
    "under another argument": {"outcomes": [{"task_id": "p", "actions": [refund(Order="A")]}]},
    "by a receipt": {"receipts": [{"task_id": "p", "status": "done", "actions": [refund(order="A")]}]},
}


@pytest.mark.parametrize("way", REFUNDED)
def test_a_refund_that_becomes_known_late_ends_the_grant_whatever_its_date(driver, clock, way):
    driver.serve(LIVE, tools=ONCE)
    grant = driver.admit(actions=[refund(order="A")]).grant
    clock.advance(5)
    [(kind, [record])] = REFUNDED[way].items()
    driver.feed(**{kind: [record | {"at": clock() - 60}]})
    assert_revoked(driver, grant)
    with driver.database.read() as db:
        assert sql_value(db, "SELECT max(ungranted_at) FROM onces") == clock() - 60


def test_an_approval_covers_the_refund_that_held_it_and_no_later_one(on_sqlite, clock):
    driver = on_sqlite
    driver.serve(LIVE, tools=ONCE)
    earlier = [{"task_id": "p", "at": clock(), "actions": [refund(order="A"), refund(order="B")]}]
    driver.feed(outcomes=earlier)
    for order in "AB":
        driver.admit({"id": order}, actions=[refund(order=order)])
    clock.advance(60)
    driver.feed(outcomes=[*earlier, {"task_id": "q", "actions": [refund(order="B")]}])
    driver.command("approve", task_id="A")
    assert driver.carry_out() == ["A"]
    with pytest.raises(Refused, match="since it was held"):
        driver.command("approve", task_id="B")


def test_a_new_once_per_knows_of_the_refunds_before_it(driver):
    driver.serve(LIVE, tools={"refund": {"effect": "write", "amount": "amount"}})
    driver.admit(actions=[refund(order="A")])
    driver.feed(outcomes=[{"task_id": "by-phone", "actions": [refund(order="B")]}])
    driver.revise(tools=ONCE)
    assert [driver.admit(actions=[refund(order=order)]).mode for order in "ABC"] == ["draft", "draft", "live"]


def test_a_grant_ends_with_its_tools_hours(on_sqlite, clock):
    clock.advance(DAY - clock() % DAY)
    on_sqlite.serve(LIVE, tools={"refund": {"effect": "write", "hours": {"until": "00:05"}}})
    grant = on_sqlite.admit(actions=[refund()]).grant
    clock.advance(300)
    assert_revoked(on_sqlite, grant)


def test_a_receipt_with_a_mistyped_task_is_refused_and_names_the_grants(driver):
    driver.serve(LIVE)
    driver.redeem(grant := driver.admit(TASK).grant)
    driver.receipt("xx", grant=grant)
    assert (causes(driver), halted(driver)) == (['task_id is "xx", but its grant is for task "x"'], [])
    driver.receipt("x", grant=grant)
    assert driver.report().grants.unknown == 0


def test_a_held_decision_is_approved_or_declined_once_and_says_what_became_of_it(driver, clock):
    driver.serve(LIVE)
    for id in ["approved", "declined", "lapsed", "waiting"]:
        hold(driver, {"id": id})
        clock.advance(1)
    driver.command("approve", by="ann", task_id="approved")
    driver.command("decline", by="bo", task_id="declined", reason="too much")
    driver.answer(["lapsed"])
    for command in ("approve", "decline"):
        for id, by in [("approved", "ann"), ("declined", "bo")]:
            with pytest.raises(Refused, match=f"{by} has already {id}"):
                driver.command(command, task_id=id)
        with pytest.raises(NotFound):
            driver.command(command, task_id="unknown")
    assert driver.messages("draft")[-1]["reason"] == "bo declined it: too much"
    driver.command("rollback")
    with driver.rollout.view() as view:
        assert [(each.state, each.by, each.because) for each in lately_held(view)] == [
            ("waiting", None, None),
            ("lapsed", None, "it has been answered already"),
            ("declined", "bo", "too much"),
            ("approved", "ann", None),
        ]
        assert why_blocked(view, list_held(view)) == {"waiting": "its segment stands on drafts, which is not live"}


def test_an_approval_does_not_skip_what_a_stage_requires(on_sqlite):
    on_sqlite.serve(LIVE)
    hold(on_sqlite)
    stages = on_sqlite.file.document["stages"]
    on_sqlite.revise(stages=[stages[0], stages[1] | {"requires": ["drill"]}], start_at=None)
    with pytest.raises(Refused, match="canary requires"):
        on_sqlite.command("approve", task_id="x")


@pytest.mark.parametrize("writes_before", [0, 30])
def test_a_segment_that_went_live_on_replies_alone_writes_only_once_people_have_agreed(on_sqlite, writes_before):
    driver = on_sqlite
    driver.serve(LIVE, start_at=None, stages=live_stages())
    driver.traffic(30)
    driver.refunds(writes_before)
    driver.step()
    assert driver.admit().mode == "live"
    if not writes_before:
        assert "replies alone" in driver.admit(TASK, actions=[refund()]).reason
        driver.command("approve", task_id="x")
        for _ in range(2):
            assert driver.admit({"id": f"y{_}"}, actions=[refund()]).mode == "draft"
            driver.feed(outcomes=[{"task_id": f"y{_}", "text": DRAFT, "actions": [refund()]}])
            driver.refunds(15)
    assert driver.admit(actions=[refund()]).mode == "live"
