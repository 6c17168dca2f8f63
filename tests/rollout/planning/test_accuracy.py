"""Forecasts against seeded traffic through the real rollout."""

from collections import defaultdict
from itertools import count, pairwise
from random import Random
from statistics import median

import numpy as np
import pytest

from comparators.statistics.sequential import log_evidence_many
from rollout.grants.grants import Redemption, open_grants, redeem
from rollout.planning.forecast import make_plan
from rollout.planning.proof import tasks_to_prove
from rollout.planning.rates import Rates
from rollout.planning.traffic import Flow, Traffic
from rollout.policy.ladder import Segment
from shadow.times import DAY
from tests.driver import DRAFT, REWRITTEN, Driver
from tests.sql import run_sql

pytestmark = pytest.mark.long

CONTRACT = """
name: replies
agent: {kind: recorded, version: v1}
gates: [{metric: unchanged, at_least: 0.8}]
"""
SHADOW, TOP = {"name": "shadow", "mode": "shadow"}, {"name": "top", "mode": "live", "budget": "unlimited"}


@pytest.fixture
def driver(tmp_path, clock):
    with Driver(tmp_path / "plan.db", clock) as driver:
        yield driver


def simulate(driver, flows, good, days, steps_a_day, seed=0):
    """The day on which each segment came to each stage. People answer, review and approve at once."""
    random, ids, start = Random(seed), count(), driver.clock()
    arrivals = {flow.segment: {"shadow": 0} for flow in flows}
    for _ in range(days * steps_a_day):
        tasks = [
            {"id": f"t{next(ids)}", **flow.segment._asdict()}
            for flow in flows
            for _ in range(round(flow.per_day / steps_a_day))
        ]
        driver.feed(tasks=tasks, decisions=[{"task_id": task["id"], "text": DRAFT} for task in tasks])
        with driver.rollout.transaction() as tx:
            live = {grant.task_id: grant.id for grant in open_grants(tx)}
            for grant in live.values():
                redeem(tx, [Redemption(grant, "dispatcher")])
            sql = "SELECT task_id FROM comparisons WHERE audited AND task_id IN ?"
            audited = {id for (id,) in run_sql(tx.db, sql, list(live))} if live else set()
        is_good = {task["id"]: random.random() < good for task in tasks}
        driver.feed(
            outcomes=[{"task_id": id, "text": DRAFT if is_good[id] else REWRITTEN} for id in is_good if id not in live],
            receipts=[{"task_id": id, "grant": grant, "status": "done"} for id, grant in live.items()],
            reviews=[{"task_id": id, "correct": is_good[id]} for id in sorted(audited)],
            signals=[{"task_id": id, "name": "reopened"} for id in live if not is_good[id]],
        )
        driver.clock.advance(DAY / steps_a_day)
        driver.step()
        if any(stage.approval for stage in driver.file.contract.stages):
            for stage in (each for each in driver.report().stages if each.wants_approval):
                driver.command("approve", stage=stage.name)
        with driver.rollout.view() as view:
            for attempt in view.state.attempts.values():
                day = (attempt.began_at - start) / DAY
                arrivals[view.state.segments[attempt.segment]].setdefault(attempt.stage, day)
    return arrivals


def forecast(driver, flows, good):
    contract = driver.file.contract
    return make_plan(contract, Traffic(flows, []), Rates.parse(contract, [str(good)]), driver.clock())


@pytest.mark.parametrize(("rate", "bar"), [(0.85, 0.8), (0.95, 0.8), (0.6, 0.5), (0.99, 0.95)])
def test_the_tasks_to_prove_a_gate_are_the_quantiles_of_random_runs(rate, bar):
    tasks = tasks_to_prove(rate, bar, 0.05)
    totals = np.arange(1, round(tasks.slow * 1.2))
    good = (np.random.default_rng(0).random((1000, len(totals))) < rate).cumsum(axis=1)
    fewest = [np.argmax(np.append(log_evidence_many(np.arange(n + 1), n, bar), 3) >= np.log(20)) for n in totals]

    passed = np.maximum.accumulate(good >= fewest, axis=1).mean(axis=0)

    for total, quantile in zip(tasks, (0.5, 0.9), strict=True):
        assert passed[total - 2] - 0.04 < quantile <= passed[total - 1] + 0.04


@pytest.mark.parametrize(
    ("canary", "days"),
    [
        pytest.param({}, 8, id="the review share"),
        pytest.param({"gates": [{"metric": "correct", "at_least": 0.8}], "audit_percent": 50}, 10, id="the audit"),
        pytest.param({"gates": [{"metric": "signal:reopened", "at_most": 0.2, "within": "2d"}]}, 9, id="a signal"),
    ],
)
def test_where_chance_decides_the_median_segment_takes_about_as_long_as_forecast(driver, canary, days):
    driver.serve(
        CONTRACT,
        stages=[SHADOW, {"name": "canary", "mode": "live", "budget": "unlimited", "percent": 60, **canary}, TOP],
        silent_after="1d",  # Only one live task in twenty gets a signal.
    )
    flows = [Flow(Segment("de", f"shop-{number}"), 24) for number in range(25)]
    shadow, canary, _ = forecast(driver, flows, 0.95).segments[0].stages

    arrivals = simulate(driver, flows, 0.95, days, steps_a_day=6).values()

    took = defaultdict(list)
    for each in arrivals:
        took["shadow"].append(each.get("canary", np.inf))
        took["canary"].append(each["top"] - each["canary"] if "top" in each else np.inf)
    assert median(took["shadow"]) == pytest.approx(shadow.days, rel=0.3)
    assert median(took["canary"]) == pytest.approx(canary.days, rel=0.3)


def test_where_the_contract_decides_every_segment_arrives_about_when_forecast(driver):
    budget = {"actions": 12, "per": "1d"}
    driver.serve(
        CONTRACT,
        pools=[{"name": "small", "languages": ["nl", "da"]}],
        stages=[
            SHADOW,
            {"name": "drafts", "mode": "draft", "lasts": "2d"},
            {"name": "canary", "mode": "live", "percent": 40, "languages": ["de"], "approval": True, "budget": budget},
            {
                "name": "wider",
                "mode": "live",
                "budget": "unlimited",
                "percent": 50,
                "languages": ["de", "nl", "da"],
                "lasts": "3d",
            },
            TOP | {"languages": ["de"]},
        ],
    )
    flows = [Flow(Segment(tag, "web"), per_day) for tag, per_day in {"de": 96, "fr": 48, "nl": 24, "da": 24}.items()]
    plan = forecast(driver, flows, 1)

    arrivals = simulate(driver, flows, 1, days=9, steps_a_day=12)

    assert [segment.stages[-1].stage for segment in plan.segments] == ["top", "drafts", "wider", "wider"]
    for segment in plan.segments:
        arrived = arrivals[segment.language, segment.cohort]
        assert list(arrived) == [stay.stage for stay in segment.stages]
        for stay, above in pairwise(segment.stages):
            # Those who stood there before may have left the budget spent, for one window at most.
            slack = 1 if "budget" in stay.set_by else 1 / 12
            took = arrived[above.stage] - arrived[stay.stage]
            assert took == pytest.approx(above.from_day - stay.from_day, abs=slack)
