"""The backlog against listings that are out of date by the time they arrive."""

import threading

import pytest

from consumers.dispatcher.backlog import GrantBacklog, OpenGrants
from consumers.dispatcher.client import Offer
from consumers.dispatcher.watchdog import Watchdog


def listing(is_whole=True, **waits_for):
    offers = [Offer(grant=grant, tools=[], has_text=True, waits_for=other) for grant, other in waits_for.items()]
    return OpenGrants(offers, is_whole)


def take_all(backlog):
    return [backlog.take() for _ in range(backlog.ready)]


@pytest.fixture
def stop():
    return threading.Event()


@pytest.fixture
def backlog(stop):
    return GrantBacklog(2, stop, is_held=bool)


def test_a_busy_subject_takes_turns_with_one_that_came_later(backlog):
    backlog.refresh(lambda: listing(a1=None, a2="a1", a3="a2"))
    assert take_all(backlog) == ["a1"]
    backlog.refresh(lambda: listing(a2="a1", a3="a2", b1=None))

    backlog.end("a1", is_certain=True)
    backlog.refresh(lambda: listing(a2=None, a3="a2", b1=None))

    assert take_all(backlog) == ["b1", "a2"]


@pytest.mark.parametrize(("is_certain", "begun"), [(True, ["a2"]), (False, [])])
def test_a_grant_that_ends_during_a_listing_is_not_taken_again(backlog, is_certain, begun):
    def read():
        backlog.end("a1", is_certain=is_certain)
        return listing(a1=None, a2="a1", b1=None)

    backlog.refresh(lambda: listing(a1=None, b1=None))
    take_all(backlog)
    backlog.refresh(read)

    assert take_all(backlog) == begun


def test_after_a_redemption_with_no_answer_nothing_begins_until_the_next_listing(backlog):
    backlog.refresh(lambda: listing(a1=None, a2="a1", b1=None))
    backlog.put_off(backlog.take())
    assert take_all(backlog) == []

    backlog.refresh(lambda: listing(a1=None, a2="a1", b1=None))

    assert take_all(backlog) == ["a1", "b1"]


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


def test_the_watchdog_names_a_request_only_while_it_is_far_past_its_timeout(clock):
    watchdog = Watchdog(clock)
    with watchdog.watching("refund", timeout=20):
        clock.advance(79)
        assert watchdog.why_stuck() is None
        clock.advance(2)
        assert "refund" in watchdog.why_stuck()

    assert watchdog.why_stuck() is None
