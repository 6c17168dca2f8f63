import pytest

from comparators.metrics.catalogue import metric_named
from rollout.policy.ladder import Segment
from rollout.reports.trends import DAYS, Trends
from shadow.times import DAY


@pytest.fixture(autouse=True)
def served(driver):
    driver.serve()


def points(driver, language="und", metric="unchanged"):
    with driver.rollout.view() as view:
        return Trends(view, "v1").of(Segment(language, "default"), metric_named(metric))


def test_each_day_with_settled_tasks_is_a_point_of_its_own_segment(driver, clock):
    today = clock.now // DAY
    driver.traffic(10, quality=0.9, language="de")
    driver.traffic(10, quality=0, language="fr")
    clock.advance(2 * DAY)
    driver.traffic(40, quality=0.5, language="de")
    driver.traffic(5, quality=None, language="de")
    clock.advance(DAY)
    driver.traffic(5, quality=None, language="de")

    found = points(driver, "de")

    assert [each[:3] for each in found] == [(today, 10, 0.9), (today + 2, 40, 0.5)]
    assert all(each.low < each.rate < each.high for each in found)
    assert points(driver, "nl") == []


def test_the_span_ends_at_the_newest_task_however_long_ago_that_was(driver, clock):
    for pause in (1, DAYS - 1, 300):
        driver.traffic(4)
        clock.advance(pause * DAY)

    first, last = points(driver)

    assert (first.day, last.day) == (last.day - DAYS + 1, clock.now // DAY - 300)


def test_an_empty_rollout_has_no_points(driver):
    assert points(driver) == []


def test_reading_less_widens_the_band_and_leaves_the_line_and_reading_nothing_leaves_a_gap(driver, clock):
    for read in (40, 10, 0):
        driver.traffic(40)
        ids = driver.reworded(40)[:read]
        driver.read(ids[::2])
        driver.read(ids[1::2], same=False)
        clock.advance(DAY)

    in_full, in_part = points(driver, metric="agreed")

    assert [(each.of, each.rate, each.unread) for each in (in_full, in_part)] == [(80, 0.75, 0), (80, 0.75, 30)]
    assert in_part.low < in_full.low < in_full.high < in_part.high
