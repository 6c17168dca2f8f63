"""A grant is used once, or not at all."""

import pytest

from rollout.grants.grants import Redemption
from shadow.errors import NotFound, Refused
from tests.driver import DRAFT, LIVE, REWORDED, refund

TASK = {"id": "x", "thread": "a"}


def test_asking_again_gives_the_same_grant_until_it_is_used(driver):
    driver.serve(LIVE)
    first = driver.admit(TASK, actions=[refund(5)])
    assert driver.admit(TASK, actions=[refund(5.0)]) == first
    for other in [{"actions": [refund(6)]}, {"actions": [refund(5)], "text": REWORDED}, {}]:
        assert driver.admit(TASK, **other)[:3] == ("draft", "the decision differs from the one that was granted", None)
    granted = driver.redeem(first.grant)
    assert (granted["text"], granted["actions"]) == (DRAFT, [refund(5)])
    with pytest.raises(Refused, match="has been used"):
        driver.redeem(first.grant)
    with pytest.raises(NotFound):
        driver.redeem("g_unknown")
    assert driver.admit(TASK, actions=[refund(5)]).grant is None
    events = [each["event"] for each in driver.events() if "grant" in each]
    assert events == ["granted", "redeemed", "redemption_refused"]

    driver.wait("1d")
    assert (driver.report().grants.unknown, [each["type"] for each in driver.messages("draft", "grant")]) == (
        1,
        ["grant"],
    )


def test_redemptions_that_share_a_commit_are_judged_one_by_one(driver):
    driver.serve(LIVE)
    twice, answered, other = (driver.admit({"id": id}).grant for id in "abc")
    driver.replay(LIVE, outcomes=[{"task_id": "b", "text": DRAFT}])
    asked = [(twice, "one"), (answered, "one"), (twice, "two"), (other, "two")]

    first, overtaken, again, last = driver.rollout.redeem_all([Redemption(*each) for each in asked])

    assert (first["task_id"], last["task_id"]) == ("a", "c")
    assert (str(overtaken), str(again)) == ("the grant was revoked", "the grant has been used")
    redeemed = [(each["grant"], each["actor"]) for each in driver.events() if each["event"] == "redeemed"]
    assert redeemed == [(twice, "one"), (other, "two")]
    with pytest.raises(Refused, match="has been used"):
        driver.redeem(other)


#: What ends a grant, the cause that a redemption is given, and whether a person gets the draft.
ENDINGS = {
    "time": (lambda d: d.clock.advance(900), "expired", True),
    "a step in time": (lambda d: d.wait("15m"), "expired", True),
    "a newer task": (lambda d: d.feed(tasks=[{"id": "y", "thread": "a"}]), "revoked$", False),
    "an outcome": (lambda d: d.answer(["x"]), "revoked$", False),
    "a reply on the thread": (lambda d: d.feed(outcomes=[{"thread": "a", "text": DRAFT}]), "revoked$", False),
    "a replayed outcome": (lambda d: d.replay(LIVE, outcomes=[{"task_id": "x", "text": DRAFT}]), "revoked$", False),
    "a demotion": (lambda d: d.command("rollback"), "revoked$", True),
    "a revision": (lambda d: d.revise(owner="someone else"), "revoked$", True),
    "a halt, though resumed": (lambda d: (d.command("halt"), d.command("resume")), "by a halt", True),
    "a veto": (lambda d: d.admit(actions=[refund(5001)]), "by a halt", True),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_ended_grant_is_never_redeemed_or_given_again(driver, ending):
    end, cause, is_handed_back = ENDINGS[ending]
    driver.serve(LIVE)
    grant = driver.admit(TASK).grant
    end(driver)
    with pytest.raises(Refused, match=cause):
        driver.redeem(grant)
    assert driver.admit(TASK).grant is None
    assert "live" not in driver.counts()
    assert [each["task_id"] for each in driver.messages("draft")].count("x") == is_handed_back


def test_a_pause_grants_nothing_and_leaves_grants_valid(driver):
    driver.serve(LIVE)
    grant = driver.admit(TASK).grant
    driver.command("pause")
    assert driver.admit()[:3] == ("draft", "operator has paused the rollout", None)
    assert driver.redeem(grant)["task_id"] == "x"


def test_no_grant_outlives_the_contract(driver, clock):
    driver.serve(LIVE, valid_until=clock() + 60)
    grant = driver.admit(TASK).grant
    clock.advance(60)
    assert driver.admit(TASK).grant is None
    with pytest.raises(Refused, match="expired"):
        driver.redeem(grant)


def test_a_persons_refund_on_another_task_revokes_the_grant_for_that_order(driver, clock):
    driver.serve(LIVE, tools={"refund": {"effect": "write", "once_per": {"argument": "order", "per": "30d"}}})
    same, other = (driver.admit(actions=[refund(order=order)]).grant for order in "AB")
    clock.advance(60)
    driver.feed(outcomes=[{"task_id": "by-phone", "actions": [refund(order="A")]}])
    with pytest.raises(Refused, match="revoked"):
        driver.redeem(same)
    assert driver.redeem(other)["actions"] == [refund(order="B")]


def test_a_decision_that_comes_after_its_segment_has_moved_is_not_granted(driver):
    driver.serve(LIVE)
    driver.feed(tasks=[TASK])
    driver.command("rollback")
    driver.command("promote", force=True)
    assert "has changed since it came" in driver.admit(TASK).reason
