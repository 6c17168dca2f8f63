"""The backlog against listings that are out of date by the time they arrive."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import pytest

from consumers.dispatcher.backlog import GrantBacklog, OpenGrants
from consumers.dispatcher.client import Offer


def listing(is_whole=True, **waits_for):
    """A grant that is called `refund_1` needs the tool `refund`."""
    offers = [
        Offer(grant=grant, tools=grant.split("_")[:-1], has_text=True, waits_for=other)
        for grant, other in waits_for.items()
    ]
    return OpenGrants(offers, is_whole)


def take_all(backlog):
    return [backlog.take() for _ in range(backlog.ready)]


@pytest.fixture
def stop():
    return threading.Event()


@pytest.fixture
def backlog(stop):
    return GrantBacklog(4, stop, is_held=bool)


def test_a_busy_subject_takes_turns_with_one_that_came_later(backlog):
    backlog.refresh(lambda: listing(a1=None, a2="a1", a3="a2"))
    assert take_all(backlog) == ["a1"]
    backlog.refresh(lambda: listing(a2="a1", a3="a2", b1=None))

    backlog.end("a1", "done")
    backlog.refresh(lambda: listing(a2=None, a3="a2", b1=None))

    assert take_all(backlog) == ["b1", "a2"]


def test_a_free_place_goes_to_the_tool_that_has_the_fewest(backlog):
    backlog.refresh(lambda: listing(slow_1=None, slow_2=None, slow_3=None))
    first, _ = backlog.take(), backlog.take()
    backlog.refresh(lambda: listing(slow_3=None, quick_1=None, quick_2=None))

    backlog.end(first, "done")
    assert backlog.take() == "quick_1"
    backlog.end("quick_1", "done")

    assert take_all(backlog) == ["quick_2", "slow_3"]


def test_a_grant_that_awaits_only_its_receipt_makes_way_for_another_subject(stop):
    backlog = GrantBacklog(1, stop, is_held=bool)
    backlog.refresh(lambda: listing(a1=None, a2="a1", b1=None))
    with ThreadPoolExecutor(1) as thread:
        first, second = backlog.take(), thread.submit(backlog.take)
        has_begun = bool(wait([second], timeout=0.1).done)
        backlog.make_way(first)

    assert (first, has_begun, second.result(), backlog.ready) == ("a1", False, "b1", 0)


def test_tools_take_turns_at_a_single_place(backlog):
    taken = []
    while len(taken) < 4:
        grants = (each for each in ("slow_1", "slow_2", "slow_3", "quick_1") if each not in taken)
        backlog.refresh(partial(listing, **dict.fromkeys(grants)))
        taken.append(backlog.take())
        backlog.end(taken[-1], "done")

    assert taken == ["slow_1", "quick_1", "slow_2", "slow_3"]


@pytest.mark.parametrize(("receipt", "begun"), [("done", ["a2"]), ("failed", ["a2"]), ("partial", []), (None, [])])
def test_a_grant_that_ends_during_a_listing_is_not_taken_again(backlog, receipt, begun):
    def read():
        backlog.end("a1", receipt)
        return listing(a1=None, a2="a1", b1=None)

    backlog.refresh(lambda: listing(a1=None, b1=None))
    take_all(backlog)
    backlog.refresh(read)

    assert take_all(backlog) == begun


def test_a_grant_whose_redemption_got_no_answer_goes_behind_the_others(backlog):
    backlog.refresh(lambda: listing(a1=None, a2="a1", b1=None))
    backlog.put_off(backlog.take())

    backlog.refresh(lambda: listing(a1=None, a2="a1", b1=None))

    assert take_all(backlog) == ["b1", "a1"]


@pytest.mark.parametrize(("receipt", "has_ended"), [("partial", True), (None, False)])
def test_a_refusal_does_not_show_that_an_announced_grant_has_ended(backlog, stop, receipt, has_ended):
    backlog.announce(["a1"])
    backlog.refresh(lambda: listing(a1=None))
    backlog.end(backlog.take(), receipt)
    stop.set()

    assert backlog.await_end_of({"a1"}) == has_ended


def test_an_announced_grant_is_gone_only_if_a_whole_listing_that_began_later_lacks_it(backlog, stop):
    def read():
        backlog.announce(["a1"])
        return listing()

    stop.set()  # So that it answers at once.
    ended = []
    for each in (read, lambda: listing(is_whole=False), lambda: listing(a1="other"), listing):
        backlog.refresh(each)
        ended.append(backlog.await_end_of({"a1"}))

    assert ended == [False, False, False, True]
