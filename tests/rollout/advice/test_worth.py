"""What the advised slices are worth, worked out by hand."""

import pytest

from tests.rollout.advice.conftest import advise
from tests.samples.topic_traffic import joined, topic_traffic

SHADOW = {"name": "shadow", "mode": "shadow"}
CANARY = {"name": "canary", "mode": "live", "budget": "unlimited"}


@pytest.fixture
def worth(replayed):
    """Of 1,000 tasks, the agent does the 500 of one topic without a fault."""

    def of(value=None, canary=None, decisions=None, outcomes=None):
        records = topic_traffic({"parcel": 1, "refund": 0}, 500)
        for kind, more in (("decisions", decisions), ("outcomes", outcomes)):
            records[kind] = [each | (more(n) if more else {}) for n, each in enumerate(records[kind])]
        stages = [SHADOW, CANARY | (canary or {})]
        return advise(replayed(records, value=value or {}, stages=stages)).worth

    return of


def bounds(figure):
    return figure and (figure.low, figure.high)


def test_without_handling_times_or_a_value_there_are_neither_hours_nor_money(worth):
    found = worth()
    assert (bounds(found.tasks), found.hours, found.money) == ((360, 450), None, None)
    assert "send `handling_seconds`" in " ".join(found.basis)


def test_money_is_what_people_would_have_cost_less_what_the_agent_does(worth):
    found = worth({"handling_time": "6m", "per_hour": 40, "currency": "EUR"}, decisions=lambda _: {"cost": 0.1})
    assert (bounds(found.hours), bounds(found.money)) == ((36, 45), (1440 - 100, 1800 - 50))
    assert found.figures["Money"] == "1,340 to 1,750 EUR"


def test_an_unknown_cost_of_the_agent_is_not_taken_for_none(worth):
    assert worth({"per_task": 2}).money is None
    assert bounds(worth({"per_task": 2, "agent_cost": 0}).money) == (720, 900)


def test_an_agent_that_costs_more_than_people_is_worth_less_than_nothing(worth):
    assert bounds(worth({"per_task": 1, "agent_cost": 2}).money) == (360 - 2000, 450 - 1000)


def test_measured_handling_times_come_before_the_contracts(worth):
    found = worth({"handling_time": "1h"}, outcomes=lambda n: {"handling_seconds": 300 + n % 2 * 120})
    assert 35 < found.hours.low < 36 < 45 < found.hours.high < 46.5


def test_audits_take_peoples_time(worth):
    audited = {"audit_percent": 20}
    assert bounds(worth({"handling_time": "6m", "reading_time": "2m"}, audited).hours) == (36 - 3, 45 - 3)
    assert bounds(worth({"handling_time": "6m"}, audited).hours) == (36 - 9, 45)


def test_no_more_is_saved_than_the_budget_lets_go_live(worth):
    assert bounds(worth(canary={"budget": {"actions": 50, "per": "1d"}}).tasks) == (40, 50)


def test_what_quiet_days_leave_of_a_budget_does_not_serve_a_busy_one(replayed):
    quiet = [topic_traffic({"parcel": 1}, 10, first=day * 10, at=f"2026-11-{day:02}") for day in range(1, 11)]
    records = joined(*quiet, topic_traffic({"parcel": 1}, 400, first=1000, at="2026-11-11"))
    stages = [SHADOW, CANARY | {"budget": {"actions": 50, "per": "1d"}}]
    assert advise(replayed(records, stages=stages)).worth.tasks.high == 10 * 9 + 50


@pytest.mark.parametrize(("limit", "high"), [({"cohorts": ["web"]}, 0), ({"min_confidence": 0.9}, 225)])
def test_nothing_is_saved_on_what_the_live_stage_would_not_take(replayed, limit, high):
    records = topic_traffic({"parcel": 1}, 500)
    for number, decision in enumerate(records["decisions"]):
        decision["confidence"] = 0.95 if number % 2 else 0.5
    assert advise(replayed(records, stages=[SHADOW, CANARY | limit])).worth.tasks.high == high


def test_tasks_are_good_by_a_gate_on_their_quality_and_never_by_coverage(replayed):
    records, coverage = topic_traffic({"parcel": 1}, 500), {"metric": "coverage", "at_least": 0.95}
    advice = advise(replayed(records, stages=[SHADOW], gates=[coverage, {"metric": "discarded", "at_most": 0.4}]))
    assert (advice.metric, advice.worth.tasks.low) == ("discarded", 270)
    advice = advise(replayed(records, gates=[coverage]))
    assert (advice.share, advice.worth) == (1, None)
    assert "No gate asks whether the agent's work is right" in advice.notes[0]
