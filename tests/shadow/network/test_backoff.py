import asyncio
import time
from email.utils import formatdate

import pytest

from shadow.network import backoff
from shadow.network.backoff import retrying
from shadow.network.faults import PassingFault, retry_after


def waits_until_giving_up(monkeypatch, fault, **limits):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    async def attempt():
        raise fault

    monkeypatch.setattr(asyncio, "sleep", sleep)
    with pytest.raises(PassingFault):
        asyncio.run(retrying(attempt, **limits))
    return waits


def test_waits_double_with_jitter_up_to_a_ceiling(monkeypatch):
    waits = waits_until_giving_up(monkeypatch, PassingFault("down"), within=1000, tries=12)

    ceilings = [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30, 30, 30]
    assert all(most / 2 <= wait <= most for wait, most in zip(waits, ceilings, strict=True))
    assert len(set(waits[-4:])) == 4
    assert backoff.back_off(10**6) <= 30


def test_no_try_comes_sooner_than_was_asked_or_after_the_time_is_up(monkeypatch):
    assert min(waits_until_giving_up(monkeypatch, PassingFault("busy", 7), within=60, tries=3)) >= 7
    assert waits_until_giving_up(monkeypatch, PassingFault("busy", 61), within=60) == []


def test_retry_after_is_seconds_or_a_date():
    assert retry_after({"Retry-After": "90"}) == 90
    assert retry_after({"Retry-After": formatdate(time.time() + 600, usegmt=True)}) == pytest.approx(600, abs=30)
    assert retry_after({"Retry-After": "soon"}) is retry_after({}) is None


def test_retry_after_may_be_finer_than_seconds_as_model_servers_send_it():
    assert retry_after({"Retry-After": "1.5"}) == retry_after({"Retry-After-Ms": "1500", "Retry-After": "2"}) == 1.5
    assert retry_after({"Retry-After-Ms": "nan", "Retry-After": "2"}) == 2
    assert retry_after({"Retry-After": "9" * 400 + ".5"}) == retry_after({"Retry-After": "9" * 400}) == 6 * 3600
