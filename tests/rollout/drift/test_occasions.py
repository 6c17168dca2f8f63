import pytest

from rollout.contract.sides import DriftSettings
from rollout.drift.occasions import make_due_reports
from rollout.drift.report import build_drift
from rollout.drift.store import list_reports, load_report
from shadow.times import DAY, HOUR, MINUTE, format_time, parse_time

#: For tests whose queries the others run on both databases.
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def made(desk, *setbacks):
    """Make what is due, and give every stored report, the oldest first."""
    make_due_reports(desk.rollout, *setbacks)
    with desk.rollout.view() as view:
        return [load_report(view, each.id) for each in reversed(list_reports(view))]


def answer_with(desk, model, quality, **fields):
    records = desk.generate(100, quality, **fields)
    desk.feed(**records | {"decisions": [each | {"model": model} for each in records["decisions"]]})


@pytest.mark.parametrize(
    ("day", "hour", "zone", "now", "due"),
    [
        ("mon", 8, "UTC", "2026-12-07T08:00:00Z", "2026-12-07T08:00:00Z"),
        ("mon", 8, "UTC", "2026-12-07T07:59:59Z", "2026-11-30T08:00:00Z"),
        ("mon", 8, "Pacific/Auckland", "2026-12-06T19:30:00Z", "2026-12-06T19:00:00Z"),
        ("mon", 8, "Europe/Berlin", "2027-03-29T05:59:00Z", "2027-03-22T07:00:00Z"),
        ("mon", 8, "Europe/Berlin", "2027-03-29T06:00:00Z", "2027-03-29T06:00:00Z"),
        # An hour that the clocks skip, and one that they go through twice.
        ("sun", 2, "Europe/Berlin", "2027-03-28T01:00:00Z", "2027-03-28T01:00:00Z"),
        ("sun", 2, "Europe/Berlin", "2027-10-31T01:30:00Z", "2027-10-31T00:00:00Z"),
    ],
)
def test_a_week_is_due_by_the_clock_on_the_wall(day, hour, zone, now, due):
    assert format_time(DriftSettings(day=day, hour=hour, zone=zone).last_due(parse_time(now))) == due


def test_each_week_is_reported_once_and_a_slow_slide_shows_against_the_first(desk, clock):
    for quality in (0.9, 0.8, 0.7):
        desk.traffic(120, quality)
        clock.advance(7 * DAY)
    first, second, third = made(desk)

    assert (first.finding, second.finding, third.finding) == ("too_little_data", "no_change_shown", "worse")
    assert "too little data" in first.summary[0]
    assert {change.finding for change in third.changes} == {"no_change_shown"}
    assert "70% of 120, against 90% of 120 for the fixed baseline, 2026-12-01 to 2026-12-07" in third.summary[0]

    desk.revise(drift={"day": "sun"})
    assert len(made(desk)) == 3
    assert sorted(each["report"] for each in desk.messages("drift_report")) == [1, 2, 3]


@on_sqlite
def test_the_hour_that_winter_time_adds_is_in_a_report(desk, clock):
    clock.now = parse_time("2027-10-25T05:30:00Z")
    desk.revise(drift={"zone": "Europe/Berlin"})
    desk.traffic(3)
    clock.advance(HOUR)
    desk.receipt("no such grant")
    clock.now = parse_time("2027-11-01T07:00:00Z")
    last = made(desk)[-1]
    assert (last.candidate.tasks, last.unauthorised_actions) == (3, 1)


@on_sqlite
def test_a_new_version_is_reported_after_its_day_and_gains_nothing_from_the_old_ones_silence(desk):
    desk.revise(stages=[{"name": "shadow", "mode": "shadow"}, {"name": "drafts", "mode": "draft"}])
    desk.traffic(100)
    desk.wait("2h")
    assert desk.segment().stage == "drafts"
    desk.revise(agent={"kind": "recorded", "version": "v2"})
    desk.traffic(100, 0.5, version="v2")
    desk.wait("1d")
    assert made(desk) == []

    desk.wait("1h")
    [report] = made(desk)
    assert (report.title, report.finding) == ("v2 against v1", "worse")


def test_a_new_model_is_compared_with_the_one_before_it(desk):
    for model, quality in (("m1", 0.9), ("m2", 0.5), ("m3", 0.9)):
        answer_with(desk, model, quality)
        desk.wait("26h")
    assert [(each.baseline.models, each.candidate.models, each.finding) for each in made(desk)] == [
        (["m1"], ["m2"], "worse"),
        (["m2"], ["m3"], "better"),
    ]


@on_sqlite
def test_a_failing_report_holds_up_no_other_and_is_tried_ever_more_rarely(desk, clock, monkeypatch, caplog):
    tries, setbacks = [], {}

    def fail_on_the_first_week(view, *sides, title, **rest):
        if "of 2026-11-30" in title and len(tries) < 3:
            tries.append(clock.now)
            raise RuntimeError("a fault")
        return build_drift(view, *sides, title=title, **rest)

    monkeypatch.setattr("rollout.drift.report.build_drift", fail_on_the_first_week)
    clock.advance(14 * DAY)
    stored = []
    for _ in range(8):
        stored.append(len(made(desk, setbacks)))
        clock.advance(MINUTE)

    assert [(at - tries[0]) / MINUTE for at in tries] == [0, 1, 3]
    assert stored == [1] * 7 + [2]
    assert "is tried again in 4 minutes" in caplog.text


@pytest.mark.parametrize("gap", [DAY, 10 * DAY])
def test_a_backlog_that_the_new_version_decided_is_in_its_report(desk, clock, gap):
    desk.traffic(100)
    clock.advance(gap)
    desk.revise(agent={"kind": "recorded", "version": "v2"})
    desk.traffic(100, 0.5, version="v2", at=clock.now - 3 * HOUR)
    desk.wait("26h")
    [report] = (each for each in made(desk) if each.title == "v2 against v1")
    assert (report.baseline.tasks, report.candidate.tasks, report.finding) == (100, 100, "worse")


@on_sqlite
def test_a_backlog_that_the_old_version_decided_is_not_held_against_the_new(desk, clock):
    clock.advance(DAY)
    desk.revise(agent={"kind": "recorded", "version": "v2"})
    desk.traffic(100, version="v1", at=clock.now - 3 * HOUR)
    desk.traffic(100, version="v2")
    desk.wait("26h")
    [report] = made(desk)
    assert (report.candidate.tasks, report.finding) == (100, "no_change_shown")


@on_sqlite
def test_a_version_that_comes_back_is_not_credited_with_its_earlier_tasks(desk):
    for version, quality in (("v1", 1), ("v2", 1), ("v1", 0.5)):
        desk.revise(agent={"kind": "recorded", "version": version})
        desk.traffic(100, quality, version=version)
        desk.wait("26h")
    report = made(desk)[-1]
    assert (report.title, report.candidate.tasks, report.finding) == ("v1 against v2", 100, "worse")


@on_sqlite
def test_a_backlog_that_a_new_model_decided_is_in_its_report(desk, clock):
    answer_with(desk, "m1", 0.9)
    clock.advance(DAY)
    answer_with(desk, "m2", 0.5, at=clock.now - 3 * HOUR)
    desk.wait("26h")
    [report] = made(desk)
    assert (report.candidate.tasks, report.finding) == (100, "worse")
