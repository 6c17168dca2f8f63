"""A look that takes summaries sees what a look at every task sees, and reads much less."""

import random

import numpy as np
import pytest

from comparators.evidence.evidence import STRETCH, Evidence, Excerpt, Summary, Watch, unread_stretches
from comparators.facts import Facts
from comparators.metrics.catalogue import CATALOGUE
from comparators.statistics.sequential import CALM, detector_levels
from comparators.tables import SUMMARIES
from shadow.store.sql import Connection
from tests.driver import DRAFT, REWORDED, REWRITTEN, SIMPLE, Driver
from tests.sql import run_sql, sql_value

SETTLED = [Facts(kind) for kind in ("unchanged", "discarded", "agent_errors", "no_outcome", "handed_off")]
UNREAD = Facts("edited", edit="wording", needs_reading=True)
LOST = UNREAD._replace(reading="lost")
#: Tasks keep coming to `drafts`, where a past alarm still counts.
LONG_STAY = {
    "stages": [{"name": "shadow", "mode": "shadow"}, {"name": "drafts", "mode": "draft"}],
    "start_at": "drafts",
}
AGREED = [{"metric": "agreed", "at_least": 0.8}]


@pytest.fixture
def driver(database_url, clock):
    with Driver(database_url, clock) as driver:
        driver.serve(SIMPLE, **LONG_STAY)
        yield driver


def generated_tape(chance, size):
    """Runs of like tasks, so that outages cross the ends of stretches, in threads of which some go on much later."""
    tasks, leads = [], []
    while len(tasks) < size:
        tasks += chance.choices([*SETTLED, LOST, UNREAD], [30, 3, 3, 1, 1, 0.5, 0.5]) * chance.randint(1, 40)
    for position in range(size):
        earlier = position - chance.choice([0, 0, 1, 7, 2000])
        leads.append(leads[earlier] if 0 <= earlier < position else position)
    return tasks[:size], leads


@pytest.mark.parametrize("seed", range(24))
def test_summaries_give_the_same_facts_cuts_and_alarm_as_the_tasks(seed):
    chance = random.Random(seed)
    watch = Watch(CATALOGUE["agreed"], True, 0.8, unknown_is_bad=seed % 2 == 0, whole_threads=seed % 3 == 0)
    tape = Excerpt.of(*generated_tape(chance, 5 * STRETCH))
    first, second, third, fourth, fifth = (Summary.of(tape.stretch(number), [watch]) for number in range(5))
    parts = [first.then(second.then(third, [watch]), [watch]), tape.stretch(3) if seed % 4 else fourth, fifth]

    whole, summed = Evidence([tape]), Evidence(parts, {n: tape.stretch(n) for n in unread_stretches(parts, [watch])})

    assert summed.facts == whole.facts
    assert summed.cuts(watch).tallies == pytest.approx(whole.cuts(watch).tallies)
    assert summed.cuts(watch).unread.tolist() == whole.cuts(watch).unread.tolist()
    assert np.array(summed.alarm(watch)[:3]) == pytest.approx(np.array(whole.alarm(watch)[:3]))


def test_the_alarm_of_a_tape_is_that_of_the_plain_detector():
    bad = np.random.default_rng(1).random(3 * STRETCH) > 0.75
    watch, tape = Watch(CATALOGUE["agreed"], True, 0.8, False), Excerpt.of([SETTLED[each] for each in bad.tolist()])
    alarm = Evidence([Summary.of(tape.stretch(number), [watch]) for number in range(3)]).alarm(watch)
    levels = detector_levels(CALM, bad, 0.8)
    assert (alarm.settled.level, alarm.peak.level) == pytest.approx((levels[-1].max(), levels.max()))


def look_from_scratch(driver):
    """The report and the queue without the stored summaries, which are put back afterwards."""
    with driver.database.write() as db:
        summaries = run_sql(db, "SELECT attempt, node, summary FROM summaries")
        run_sql(db, "DELETE FROM summaries")
    seen = look(driver)
    with driver.database.write() as db:
        db.insert(SUMMARIES, "attempt, node, summary", summaries)
    return seen


def look(driver):
    report = driver.report()
    for gate in (gate for segment in report.segments for gate in segment.gates):
        gate.low, gate.high = round(gate.low, 9), round(gate.high, 9)
    return report, driver.queue()


def test_stored_summaries_change_no_verdict_also_after_late_records_and_a_new_gate(driver):
    driver.traffic(1000, 0.9)
    silent = driver.traffic(30, None)
    driver.traffic(2000, 0.9)
    driver.wait("3d")
    recent = driver.traffic(300, None)
    driver.answer(random.Random(1).sample(recent, 200), 0.9)
    assert (driver.segment().verdict, stored_summaries(driver)) == ("pass", 3)
    assert look(driver) == look_from_scratch(driver)

    driver.revise(gates=[{"metric": "unchanged", "at_least": 0.8}, {"metric": "discarded", "at_most": 0.2}])
    assert driver.segment().gates[1].of == 3330
    assert look(driver) == look_from_scratch(driver)
    driver.step()
    assert look(driver) == look_from_scratch(driver)

    driver.answer(silent, 0)
    assert driver.segment().verdict == "fail"
    assert look(driver) == look_from_scratch(driver)


def test_stored_summaries_follow_readings_and_later_turns_of_old_threads(driver):
    chance = random.Random(2)

    def turns(threads):
        records = driver.generate(len(threads), None)
        for task, thread in zip(records["tasks"], threads, strict=True):
            task["thread"], text = f"thread-{thread}", chance.choices([DRAFT, REWORDED, REWRITTEN], [10, 9, 1])[0]
            records["outcomes"].append({"task_id": task["id"], "text": text})
        driver.feed(**records)

    driver.revise(gates=AGREED)
    turns([chance.randrange(2000) for _ in range(4000)])
    driver.step()
    for change in (
        lambda: turns([chance.randrange(2000) for _ in range(5)]),
        lambda: driver.read(driver.queue(6), same=False),
        lambda: driver.read(driver.queue(40)),
    ):
        before = look(driver)
        change()
        assert before != look(driver) == look_from_scratch(driver)
        driver.step()
        assert look(driver) == look_from_scratch(driver)
        assert stored_summaries(driver) == 5


def stored_summaries(driver):
    with driver.database.read() as db:
        return sql_value(db, "SELECT count(*) FROM summaries")


def rows_read(monkeypatch, work):
    read, rows = [], Connection.rows

    def counted(*arguments, **values):
        read.extend(found := rows(*arguments, **values))
        return found

    with monkeypatch.context() as patch:
        patch.setattr(Connection, "rows", counted)
        work()
    return len(read)


def test_a_look_reads_hardly_more_rows_when_the_history_is_five_times_as_long(driver, monkeypatch):
    driver.traffic(1920 + 300, 0.9)
    driver.step()
    short = rows_read(monkeypatch, driver.report)
    driver.traffic(4 * 1920, 0.9)
    driver.step()
    assert 0 < rows_read(monkeypatch, driver.report) <= 1.2 * short
    assert driver.segment().gates[0].of == 9900


def test_after_a_reading_the_queue_reads_hardly_more_rows_of_a_long_unread_history(driver, monkeypatch):
    driver.revise(gates=AGREED)
    rows = []
    for more in (2880, 12 * 960):
        driver.reworded(more)
        driver.step()
        driver.read(driver.queue(2))
        rows.append(rows_read(monkeypatch, lambda: driver.queue(1)))
    assert 0 < rows[1] <= 1.2 * rows[0]
