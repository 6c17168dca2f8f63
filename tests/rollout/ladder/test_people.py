"""Gates on a signal against people's rate, on generated traffic through a real rollout."""

import pytest

from comparators.evidence.sides import Sides
from comparators.facts import Facts, SignalWindow
from comparators.statistics.ratios import estimate_times
from rollout.contract.model import Gate
from rollout.planning.forecast import make_plan
from rollout.planning.rates import Rates
from rollout.planning.traffic import assumed_traffic
from rollout.policy.routing import draw
from rollout.reports.gauges import read_levels
from rollout.upkeep.retries import dismiss_dead_letters
from tests.driver import DRAFT, Driver
from tests.samples.reopens import FIXED, FOUR_TIMES, PEOPLE, RATIO, Desk
from tests.sql import run_sql


@pytest.fixture
def driver(tmp_path, clock):
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        yield driver


def codes(driver):
    return [each["code"] for each in driver.segment().causes]


def is_selected(subject, percent=50):
    return draw("refunds", "percent", subject) < percent


def test_an_agent_reopened_four_times_as_often_is_moved_down_under_its_fixed_bar(database_url, clock):
    with Driver(database_url, clock) as driver:
        desk = Desk(driver, 0, FIXED)
        while not desk.is_moved_down:
            assert desk.tasks < 3000
            desk.work(500, FOUR_TIMES, fields=lambda: {"subject": f"c{desk.chance.randrange(5000)}"})
        [demoted] = driver.events("demoted")
        assert "above 2 times people's" in demoted["reason"]
        assert driver.segment().stage == "drafts"


def test_an_agent_as_good_as_people_stays_and_passes_after_about_the_planned_signals(driver):
    desk = Desk(driver, 1, FIXED, RATIO)
    contract = driver.file.contract
    rates = Rates.parse(contract, ["people:signal:reopened=0.2"])
    [planned] = make_plan(contract, assumed_traffic(contract, None), rates, 0).stages[1].against_people
    desk.work(200, 0.2, 0.2)
    assert "more signals" in desk.gate.reason
    assert planned.tasks / 2 < desk.tasks + driver.segment().more_tasks < planned.tasks * 2
    while desk.gate.verdict != "pass":
        assert desk.signals < 2 * planned.slow_signals
        desk.work(400, 0.2, 0.2)
    people = desk.gate.people
    assert not desk.is_moved_down
    assert people.low < 1 < people.high <= 1.5
    assert people.picked.count + people.kept.count == desk.signals
    assert people.picked.of + people.kept.of == desk.tasks


def test_a_fall_after_a_good_past_raises_the_alarm_from_summaries(driver):
    desk = Desk(driver, 2, FIXED | {"at_most": 0.9})
    desk.work(2000, 0.3, 0.3)
    with driver.rollout.view() as view:
        assert all("times people" in each for (each,) in run_sql(view.db, "SELECT summary FROM summaries"))
    desk.work(500, 0.6, 0.03)
    assert desk.is_moved_down


@pytest.mark.parametrize("other", [{"rollback_times_people": 8}, {"at_most_times_people": 8}])
def test_the_contract_can_give_another_multiple(driver, other):
    desk = Desk(driver, 3, FIXED | {"at_most": 0.5} | other)
    desk.work(1000, 0.4, 0.1)
    assert not desk.is_moved_down


def test_hard_tasks_that_a_guardrail_sends_to_people_stay_on_the_picked_side(driver):
    """Counted as people's, they would hide that the agent is five times as bad on the rest."""
    desk = Desk(driver, 4, FIXED | {"at_most": 0.6})
    hard = {"is_guarded": lambda task: task["cohort"] == "default" and task["labels"]["hard"] == "yes"}
    fields = lambda: {"cohort": "default", "labels": {"hard": "yes" if desk.chance.random() < 0.1 else "no"}}  # noqa: E731
    desk.work(1500, 0.4, lambda task: 0.6 if task["labels"]["hard"] == "yes" else 0.08, fields=fields, **hard)
    assert desk.is_moved_down


def test_a_bad_agent_does_not_pass_on_the_work_of_people_who_did_most_picked_tasks(driver):
    desk = Desk(driver, 5, RATIO, budget={"actions": 60, "per": "30d"})
    desk.work(3000, 1.0, 0.3)
    gate = desk.gate
    assert gate.people.times < 1.5
    assert (gate.verdict, round(gate.people.allowed, 2)) == ("hold", 1.02)
    assert "the contract's 1.5 is tightened to 1.02" in gate.reason


def test_harm_shows_though_people_did_most_picked_tasks(driver):
    desk = Desk(driver, 6, RATIO | {"at_most_times_people": 2}, budget={"actions": 300, "per": "30d"})
    desk.work(4000, 1.0, 0.15)
    assert desk.is_moved_down


@pytest.mark.parametrize("is_picked", [True, False])
def test_one_heavy_customer_who_always_reopens_brings_no_alarm_no_proof_and_no_hold(driver, is_picked):
    heavy = next(name for name in map("c{}".format, range(99)) if is_selected(name) == is_picked)
    desk = Desk(driver, 7, RATIO)

    def fields():
        return {"subject": heavy if desk.chance.random() < 0.3 else f"d{desk.chance.random()}"}

    def rate(usual):
        return lambda task: 1 if task["subject"] == heavy else usual

    # With people, the customer would flatter an agent that is at the bar.
    desk.work(2000, rate(PEOPLE if is_picked else 1.5 * PEOPLE), rate(PEOPLE), fields=fields)
    assert not desk.is_moved_down
    assert is_picked or desk.gate.verdict == "hold"
    assert not {"uneven_sides", "uneven_outcomes"} & set(codes(driver))


def test_returning_customers_still_raise_the_alarm(driver):
    desk = Desk(driver, 8, FIXED | {"at_most": 0.9}, review_percent=0.0001)
    subjects = lambda: {"subject": f"c{desk.chance.randrange(300)}"}  # noqa: E731
    desk.work(1000, 0.1, 0.1, fields=subjects)
    desk.work(2000, 0.7, 0.1, fields=subjects)
    assert desk.is_moved_down


def test_a_tenth_of_some_regular_customers_shows_harm_within_a_few_thousand_tasks(driver):
    desk = Desk(driver, 21, FIXED, percent=10)
    desk.work(4000, FOUR_TIMES, fields=lambda: {"subject": f"c{desk.chance.randrange(300)}"})
    assert desk.is_moved_down


def test_a_signal_that_has_never_followed_a_persons_task_holds_and_moves_nothing_down_until_it_has(driver):
    desk = Desk(driver, 22, FIXED | {"rollback_times_people": 1000})
    desk.work(600, 0.15, 0)
    assert desk.gate.verdict == "pass"
    desk.revise(gates=[FIXED])
    desk.wait("1m")
    segment = driver.segment()
    assert (segment.stage, segment.verdict, segment.blockers[0]["code"]) == ("canary", "hold", "never_on_people")
    assert "rollback_times_people: 1000" in segment.reason
    desk.work(40, 0, 1, fields=lambda: {"language": "fr"})
    assert driver.segment().stage == "drafts"


@pytest.mark.parametrize("gate", [FIXED, RATIO])
def test_it_holds_when_peoples_records_are_missing_and_raises_no_alarm(driver, gate):
    desk = Desk(driver, 9, gate)
    desk.work(1500, 0.2, 0.2, answered=0.25)
    segment = driver.segment()
    assert (segment.stage, segment.verdict, segment.summary) == ("canary", "hold", "records missing")
    assert (segment.blockers[0]["code"], segment.more_tasks) == ("uneven_outcomes", None)


def test_it_holds_when_one_sides_tasks_do_not_arrive(driver):
    desk = Desk(driver, 10, RATIO)
    ids = iter(id for id in map("t{}".format, range(9999)) if is_selected(id) or int(id[1:]) % 2)
    desk.work(1000, 0.2, 0.2, fields=lambda: {"id": next(ids)})
    assert driver.segment().blockers[0]["code"] == "uneven_sides"
    assert "where the hashes should have picked about 450" in driver.segment().reason


def test_signals_count_on_peoples_tasks_whose_outcomes_never_come(driver):
    desk = Desk(driver, 11, FIXED | {"at_most": 0.9})
    ids = driver.traffic(600, None)
    live = set(driver.carry_out())
    reopened = [id for id in ids if desk.chance.random() < (0.6 if id in live else 0.1)]
    driver.feed(signals=[{"task_id": id, "name": "reopened"} for id in reopened])
    desk.wait("2h")
    assert desk.is_moved_down


def test_an_agent_is_not_blamed_for_answering_before_people_do(driver):
    desk = Desk(driver, 12, FIXED | {"within": "3d", "at_most": 0.9})
    ids = driver.traffic(600, None)
    live = set(driver.carry_out())
    reopened = {id for id in ids if desk.chance.random() < 0.3}
    driver.feed(signals=[{"task_id": id, "name": "reopened"} for id in reopened & live])
    desk.wait("5h")
    driver.feed(outcomes=[{"task_id": id, "text": DRAFT} for id in ids if id not in live])
    driver.feed(signals=[{"task_id": min(reopened - live), "name": "reopened"}])
    desk.wait("1h")
    assert not desk.is_moved_down
    desk.wait("1d")
    assert desk.is_moved_down, "by now people's tasks have had as long, and only one was reopened"


@pytest.mark.parametrize(("rate", "code"), [(0.1, "pending"), (0.45, "out_of_reach")])
def test_the_first_signals_in_open_windows_do_not_put_a_fixed_bar_out_of_reach(driver, rate, code):
    Desk(driver, 23, FIXED).work(200, rate, rate, wait="10m")
    assert {"pending", "out_of_reach", "missed"} & set(codes(driver)) == {code}


def test_open_windows_and_a_silent_stream_prove_nothing(driver):
    desk = Desk(driver, 13, RATIO)
    desk.work(600, 0, 0.3, wait="10m")
    assert (desk.gate.verdict, desk.gate.people.high) == ("hold", None)
    driver.clock.advance(24 * 3600)
    desk.wait("1m")
    assert (desk.gate.verdict, desk.gate.people.high) == ("hold", None)


def test_a_dismissed_dead_letter_lets_its_windows_count(driver):
    desk = Desk(driver, 14, RATIO)
    desk.work(600, 0, 0.3, wait="10m")
    driver.feed(signals=[b"not json"])
    desk.wait("2h")
    assert desk.gate.verdict == "hold"
    dismiss_dead_letters(driver.rollout, None, "ada", "it is noise")
    driver.step()
    assert desk.gate.verdict == "pass"


@pytest.mark.parametrize(("values", "count"), [({"below": 3}, 1), ({"above": 3}, 2)])
def test_a_signal_counts_by_its_value_and_one_without_is_unknown(database_url, clock, values, count):
    with Driver(database_url, clock) as driver:
        desk = Desk(driver, 0, FIXED | {"metric": "signal:csat"} | values, percent=100, review_percent=0.0001)
        ids = driver.traffic(6, None)
        driver.carry_out()
        driver.feed(
            signals=[
                {"task_id": id, "name": "csat", "value": v} for id, v in zip(ids, [0, 3, 4, 5, None], strict=False)
            ]
        )
        desk.wait("2h")
        assert (desk.gate.count, desk.gate.unknown, desk.gate.of) == (count, 1, 6)
        assert f"The signal csat {next(iter(values))} 3 followed" in desk.gate.reason


def test_signals_without_a_value_prove_nothing_against_people(driver):
    desk = Desk(driver, 15, RATIO | {"below": 3})
    desk.work(800, 0.6, 0.3, value=lambda is_live: None if is_live else 1)
    assert desk.gate.verdict == "hold"
    assert "unvalued" in codes(driver)


def test_a_narrower_percent_keeps_the_evidence_and_skews_nothing(driver):
    desk = Desk(driver, 16, RATIO, percent=90)
    desk.work(800, 0.3, 0.3)
    desk.revise(percent=20)
    desk.work(1200, 0.3, 0.3)
    people = desk.gate.people
    assert (driver.segment().attempt, driver.segment().blockers, people.picked.of + people.kept.of) == (1, [], 2000)
    assert people.low < 1 < people.high < 1.75


def test_tasks_that_were_stored_without_a_side_raise_no_alarm_and_no_hold(driver, monkeypatch):
    desk = Desk(driver, 17, FIXED | {"at_most": 0.9})
    with monkeypatch.context() as before:
        before.setattr("rollout.pipeline.assignment.side_for", lambda *_: None)
        desk.work(500, 0.6, 0.05)
    desk.work(100, 0.1, 0.1)
    people = desk.gate.people
    assert (desk.gate.verdict, people.picked.of + people.kept.of) == ("pass", 100)


@pytest.mark.parametrize(
    ("was", "now", "waits", "anew"),
    [
        ([RATIO], [RATIO | {"at_most_times_people": 1.2}], False, False),
        ([RATIO], [RATIO | {"at_most_times_people": 2}], True, False),
        ([RATIO], [RATIO | {"rollback_times_people": 3}], True, False),
        ([RATIO], [FIXED], True, False),
        ([FIXED], [RATIO], True, False),
        ([FIXED], [FIXED, RATIO], False, False),
        ([FIXED], [FIXED | {"rollback_times_people": 1.5}], False, False),
        ([FIXED], [FIXED | {"rollback_times_people": 3}], True, False),
        ([FIXED], [FIXED, RATIO | {"at_most_times_people": 5}], True, False),
        ([FIXED | {"below": 3}], [FIXED | {"below": 2}], True, True),
    ],
)
def test_a_looser_multiple_waits_for_approval(driver, was, now, waits, anew):
    desk = Desk(driver, 0, *was)
    driver.traffic(1)
    alarm = desk.gate.people.rollback_times_people
    desk.revise(gates=now)
    assert (bool(driver.report().stages[1].loosens), driver.segment().attempt > 1) == (waits, anew)
    assert min(each.people.rollback_times_people for each in driver.segment().gates) <= alarm
    if waits:
        driver.command("approve", stage="canary")
        assert driver.segment().attempt > 1


def test_a_customer_who_writes_in_two_segments_of_a_pool_is_new_only_once(driver):
    desk = Desk(driver, 18, RATIO)
    driver.revise(pools=[{"name": "both", "languages": ["de", "nl"]}])
    subject = next(filter(is_selected, map("c{}".format, range(99))))
    for language in ("de", "nl"):
        driver.traffic(2, None, language=language, subject=subject)
    with driver.rollout.view() as view:
        chances = run_sql(view.db, "SELECT chance FROM comparisons ORDER BY pool_position")
    assert ([each for (each,) in chances], desk.is_moved_down) == ([0.45, 0.9, 0.9, 0.9], False)


def test_tasks_outside_the_stages_only_are_on_neither_side(driver):
    desk = Desk(driver, 19, RATIO, only=[{"topic": "parcel"}])
    desk.work(100, 0.2, 0.2, fields=lambda: {"topic": "parcel"})
    desk.work(300, 0.2, 0.9, fields=lambda: {"topic": "refund"})
    people = desk.gate.people
    assert (people.picked.of + people.kept.of, driver.segment().blockers) == (100, [])


def test_monitoring_tells_the_two_gates_on_a_signal_apart(driver):
    Desk(driver, 20, FIXED | RATIO).work(300, 0.2, 0.2)
    with driver.rollout.view() as view:
        rates = {each.labels["metric"]: each.value for each in read_levels(view) if each.gauge == "gate.rate"}
    assert rates == pytest.approx({"signal:reopened": 0.2, "signal:reopened:times_people": 1}, rel=0.5)


def test_picked_tasks_that_nobody_did_are_no_successes():
    metric = Gate(**RATIO).measure

    def tasks(picked, came="no", **more):
        window = SignalWindow(metric.key, came, "heard")
        return Facts("no_outcome", picked=picked, chance=0.5, windows=(window,), **more)

    counts = {tasks(True, "yes"): 10, tasks(True): 70, tasks(True, unanswered=True): 20}
    sides = Sides(metric, counts | {tasks(False, "yes"): 10, tasks(False): 90})
    assert estimate_times(sides.for_agent()) == pytest.approx((10 / 80) / (10 / 100))
