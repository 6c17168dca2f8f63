"""Readings, writes and threads in a plan."""

from dataclasses import replace

import pytest

from rollout.planning.forecast import make_plan
from rollout.planning.rates import Rates
from rollout.planning.traffic import assumed_traffic, sampled_traffic
from tests.rollout.planning.test_forecast import NOW, SHADOW, TOP, contract, hourly

AGREED = [{"metric": "agreed", "at_least": 0.8}]
REFUND = {"refund": {"effect": "write"}}


def plan(terms, *rates, tasks=None, **shares):
    traffic = sampled_traffic(terms, tasks, 100) if tasks else assumed_traffic(terms, 100)
    return make_plan(terms, traffic, Rates.parse(terms, rates or ["1"], **shares), NOW)


def stays(*arguments, **keywords):
    return plan(*arguments, **keywords).segments[0].stages


def conversations(turns):
    return [replace(task, thread=str(number // turns)) for number, task in enumerate(hourly(100))]


@pytest.mark.parametrize(("reworded", "readings", "sample"), [(None, 10, 5), (0.2, 4, 2), (0, 0, 0)])
def test_every_reply_is_read_in_shadow_and_the_reworded_ones_above_it(reworded, readings, sample):
    terms = contract(gates=AGREED, stages=[SHADOW, {"name": "drafts", "mode": "draft"}, TOP])

    found = [(each.readings, each.sample_per_day) for each in stays(terms, reworded=reworded)]

    assert found == [(20, 0), (readings, sample), (None, sample / 10)]


def test_a_live_stage_with_no_drafts_below_it_is_compared_with_peoples_own_words():
    canary = stays(contract(gates=AGREED), reworded=0.2)[1]

    assert (canary.readings, canary.sample_per_day) == (20, 9.1)


def test_gates_that_no_reading_settles_take_none():
    forecast = plan(contract())

    assert not any(each.readings or each.sample_per_day for each in forecast.segments[0].stages)
    assert not any("read" in each or "write" in each for each in forecast.assumptions)


def test_a_pool_shares_its_readings_by_size():
    tasks = hourly(15, language="nl") + hourly(5, language="da")

    forecast = plan(contract(gates=AGREED, pools=[{"name": "all"}]), tasks=tasks)

    assert [each.stages[0].readings for each in forecast.segments] == [15, 5]


def test_a_thread_is_one_observation():
    forecast = plan(contract(gates=AGREED), tasks=conversations(5))

    assert (forecast.segments[0].stages[0].tasks, forecast.segments[0].stages[0].readings) == (100, 100)
    assert any("A conversation has 5.0 tasks" in each for each in forecast.assumptions)


def test_the_few_turns_that_are_kept_for_review_mostly_come_from_different_threads():
    terms = contract({"percent": 100, "review_percent": 5})

    alone, in_threads = (stays(terms, tasks=conversations(turns))[1].tasks for turns in (1, 5))

    assert (alone, in_threads) == (400, 442)


@pytest.mark.parametrize(
    ("tools", "writes", "tasks", "set_by"),
    [
        ({}, None, 20, "agreed"),
        ({"lookup": {"effect": "read"}}, None, 20, "agreed"),
        (REFUND, None, 100, "writes_agreed"),
        (REFUND, 0.05, 400, "writes_agreed"),
        (REFUND, 0, 20, "agreed"),
        ({}, 0.5, 40, "writes_agreed"),
    ],
)
def test_the_implied_gate_waits_for_tasks_with_a_write_and_for_no_more_readings(tools, writes, tasks, set_by):
    forecast = plan(contract(gates=AGREED, tools=tools), writes=writes)

    first = forecast.segments[0].stages[0]
    assert (first.tasks, first.set_by, first.readings) == (tasks, set_by, 20)
    assert any("have a write" in each for each in forecast.assumptions) == (set_by == "writes_agreed")


def test_a_stated_gate_on_writes_is_never_passed_without_them():
    forecast = plan(contract(gates=[{"metric": "writes_agreed", "at_least": 0.8}]), writes=0)

    assert "needs tasks with a write" in forecast.segments[0].reason
