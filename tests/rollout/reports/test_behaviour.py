import pytest

from rollout.reports.behaviour import build_behaviour
from rollout.reports.behaviour_lines import findings
from rollout.reports.behaviour_model import Cut
from shadow.times import DAY, HOUR
from tests.driver import SIMPLE


@pytest.fixture(autouse=True)
def _served(driver):
    driver.serve(SIMPLE)


def behaviour(driver, **cut):
    with driver.rollout.view() as view:
        return build_behaviour(view, cut=Cut(**cut))


def review(driver, id, **fields):
    driver.feed(reviews=[{"task_id": id, "by": "reviewer", **fields}])


def test_without_outcomes_only_what_decisions_alone_show_is_measured(driver):
    driver.traffic(30, quality=None)
    report = behaviour(driver)
    assert [item.name for item in report.readiness.items if item.status != "not measured"] == ["authority"]
    assert report.process_and_result.unknown == report.tasks == 30


def test_a_task_leaves_the_funnel_at_its_first_failed_check(driver):
    first, second, third, _ = driver.traffic(4)
    review(driver, first, checks={"found": True, "represented": True, "considered": True})
    review(driver, second, checks={"found": True, "represented": False, "considered": True})
    review(driver, third, checks={"considered": False})
    steps = [(each.reached, each.passed, each.dropped, each.unknown) for each in behaviour(driver).funnel]
    assert steps[:4] == [(3, 2, 0, 1), (3, 1, 1, 1), (2, 1, 1, 0), (1, 0, 0, 1)]


def test_an_objection_waits_until_a_review_answers_it(driver):
    ids = driver.traffic(4)
    driver.feed(signals=[{"task_id": id, "name": "objection"} for id in ids[:3]])
    review(driver, ids[0], checks={"objection:changed": True, "objection:objector_told": True})
    review(driver, ids[1], checks={"objection:changed": False})
    found = behaviour(driver).objections
    assert (found.raised, found.waiting, found.changed, found.upheld, found.objector_told) == (3, 1, 1, 1, 1)


def test_signals_are_counted_by_how_late_they_came(driver, clock):
    for id, wait in zip(driver.traffic(3), (60, 2 * HOUR, 31 * DAY), strict=True):
        clock.advance(wait)
        driver.feed(signals=[{"task_id": id, "name": "reopened"}])
    [timing] = behaviour(driver).signals
    assert (timing.at_once, timing.within_days, timing.within_months) == (1, 1, 1)


def test_a_cut_keeps_only_its_tasks(driver):
    driver.traffic(3, language="de", labels=["billing"])
    driver.traffic(5, language="fr", labels={"channel": "chat"})
    cuts = [{}, {"language": "fr"}, {"label": "billing"}, {"label": "channel=chat"}, {"week": "2001-01-01"}]
    assert [behaviour(driver, **cut).tasks for cut in cuts] == [8, 5, 3, 5, 0]


def test_agreement_is_a_range_until_some_are_read_and_then_does_not_move_with_how_many(driver):
    driver.traffic(40)
    ids, rates, lines = driver.reworded(40), [], []
    for read in (0, 10, 40):
        driver.read(ids[:read:2])
        driver.read(ids[1:read:2], same=False)
        report = behaviour(driver)
        rates += [each.rate for each in report.work if each.metric == "agreed"]
        lines.append(dict(findings(report)).get("unread for agreed"))
    assert rates == [None, 0.75, 0.75]
    assert lines == [
        "40 of 80 tasks, so it is 50% to 100% until more are read",
        "30 of 80 tasks, so it is about 75% going by those that were read",
        None,
    ]
