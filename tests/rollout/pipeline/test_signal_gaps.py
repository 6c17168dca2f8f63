"""The lack of a record is good news only for a time in which it would have been heard."""

import pytest

from rollout.grants.gaps import note_lost_records
from rollout.pipeline.ingest import ingest
from rollout.upkeep.retries import dismiss_dead_letters
from shadow.store.gaps import Gap
from shadow.times import DAY, HOUR
from tests.driver import DRAFT, LIVE, SIMPLE, Driver, live_stages

GATES = [{"metric": "signal:reopened", "within": "4h", "at_most": 0.2}]


@pytest.fixture
def driver(tmp_path, clock):
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        driver.serve(LIVE, stages=live_stages(gates=GATES))
        yield driver


def hours(driver, count, *, tasks=0, is_heard=True):
    """Gives the signals of that time, one every other hour and none of them on a live task."""
    signals = []
    for _ in range(count // 2):
        driver.admit_all([({}, {})] * tasks)
        driver.carry_out()
        driver.wait("2h")
        signals.append({"task_id": "theirs", "name": "reopened", "at": driver.clock.now})
        if is_heard:
            driver.feed(signals=signals[-1:])
    driver.step()
    return signals


def harm(driver):
    [gate] = [each for each in driver.segment().gates if each.metric == "signal:reopened"]
    return gate.count, gate.unknown, gate.of


def lose(driver, kind, since):
    with driver.rollout.transaction() as tx:
        note_lost_records(tx, Gap(frozenset({kind}), tx.now - since, tx.now, "the test says so"))
    driver.step()


def test_a_silent_days_live_tasks_stay_unknown_until_its_signals_are_sent(database_url, clock):
    with Driver(database_url, clock) as driver:
        driver.serve(LIVE, stages=live_stages(gates=GATES))
        hours(driver, 2, tasks=3)
        hours(driver, 2)
        missed = hours(driver, 24, tasks=5, is_heard=False)
        assert harm(driver) == (0, 60, 63)
        hours(driver, 2)
        hours(driver, 2, tasks=2)
        hours(driver, 4)
        assert (harm(driver), driver.segment().stage) == ((0, 60, 65), "canary")
        assert any(note.startswith("No signals are dated from") for note in driver.report().notes)

        driver.feed(signals=[*missed, {"task_id": "t10", "name": "reopened", "at": missed[1]["at"]}])
        driver.step()
        assert harm(driver) == (1, 0, 65)


def test_a_stream_that_is_down_from_the_start_covers_nothing_before_its_first_signal(driver):
    hours(driver, 24, tasks=1, is_heard=False)
    hours(driver, 6)
    assert harm(driver) == (0, 12, 12)


def test_signals_that_keep_coming_a_day_late_close_only_the_windows_that_they_have_passed(driver):
    backlog = hours(driver, 24, tasks=1, is_heard=False)
    for sent, unknown in [(2, 11), (7, 6)]:
        driver.feed(signals=backlog[:sent])
        driver.step()
        assert harm(driver) == (0, unknown, 12)


def test_a_signal_dated_ahead_vouches_for_no_later_time(driver, clock):
    driver.feed(signals=[{"task_id": "theirs", "name": "reopened", "at": clock.now + n * HOUR} for n in range(24)])
    hours(driver, 12, tasks=1, is_heard=False)
    assert harm(driver) == (0, 6, 6)


def test_windows_that_had_closed_are_unknown_again_once_signals_turn_out_to_be_lost(driver):
    hours(driver, 12, tasks=1)
    hours(driver, 2)
    assert harm(driver) == (0, 0, 6)
    lose(driver, "signals", since=HOUR)
    assert harm(driver) == (0, 1, 6)


def test_lost_decisions_are_not_the_agents_errors(driver):
    driver.serve(SIMPLE, outcome_window="1h")
    driver.feed(tasks=[{"id": "early"}])
    driver.wait("1d")
    driver.feed(tasks=[{"id": "lost"}])
    driver.wait("2h")
    lose(driver, "decisions", since=3 * HOUR)
    assert driver.counts() == {"tasks": 2, "agent_errors": 1, "no_outcome": 1}


@pytest.mark.parametrize(("keep", "kind"), [("first", "unchanged"), ("last", "no_outcome"), ("merge", "no_outcome")])
def test_a_reply_counts_unless_a_lost_event_could_have_replaced_it(driver, keep, kind):
    driver.serve(SIMPLE, outcomes={"keep": keep}, outcome_window="1d")
    driver.traffic(1)
    driver.wait("2d")
    lose(driver, "outcomes", since=2 * DAY)
    assert driver.counts() == {"tasks": 1, kind: 1}


@pytest.mark.parametrize(("is_lost", "stage"), [(False, "drafts"), (True, "canary")])
def test_outcomes_that_are_lost_raise_no_alarm_as_missing_ones_do(driver, clock, is_lost, stage):
    driver.serve(LIVE, name="reviewed", stages=live_stages(review_percent=99), outcome_window="1h")
    driver.admit_all([({}, {"text": DRAFT})] * 60)
    clock.advance(2 * HOUR)
    lose(driver, "outcomes", since=DAY) if is_lost else driver.step()
    assert (driver.segment().stage, driver.segment().verdict) == (stage, "hold")


@pytest.mark.parametrize(("names", "unknown"), [({"task_id": "t1"}, 1), ({"thread": "th"}, 1), ({}, 2)])
def test_a_rejected_signal_leaves_its_tasks_unknown_until_it_is_given_up(driver, names, unknown):
    driver.admit_all([({"thread": "th"}, {}), ({}, {})])
    driver.carry_out()
    driver.feed(signals=[{"name": "reopened", "at": "soon", **names}])
    hours(driver, 6)
    assert harm(driver) == (0, unknown, 2)
    dismiss_dead_letters(driver.rollout, None, "lead", "it was a test")
    driver.step()
    assert harm(driver) == (0, 0, 2)


def test_a_signal_that_is_rejected_late_takes_a_good_window_back(driver, clock):
    hours(driver, 2, tasks=1)
    hours(driver, 4)
    driver.feed(signals=[{"task_id": "t1", "what": "reopened", "at": clock.now - 5 * HOUR}])
    driver.step()
    assert harm(driver) == (0, 1, 1)


def test_one_topic_does_not_vouch_for_another_and_what_is_sent_again_does(driver, clock):
    driver.serve(
        LIVE, name="two", stages=live_stages(gates=GATES), inputs={"signals": [{"topic": "a"}, {"topic": "b"}]}
    )

    def on(topic, signals):
        batch = driver.batch(signals=signals)
        batch.signal_topics = {id(record): topic for record, _ in batch.records}
        with driver.rollout.transaction() as tx:
            ingest(tx, batch)
        driver.step()

    day, later = hours(driver, 24, tasks=1, is_heard=False), hours(driver, 4, is_heard=False)
    on("a", day + later)
    on("b", later)
    assert harm(driver) == (0, 12, 12)
    driver.feed(signals=day)
    driver.step()
    assert harm(driver) == (0, 0, 12)
