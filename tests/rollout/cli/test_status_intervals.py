"""The interval beside a gate in the terminal must not seem to contradict its verdict."""

import re

import pytest

from rollout.cli.report import print_report
from tests.driver import Driver
from tests.samples.reopens import RATIO, Desk

ONE_STAGE = [{"name": "shadow", "mode": "shadow"}]


@pytest.fixture
def driver(tmp_path, clock):
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        yield driver


def row_of(driver, capsys, count):
    print_report(driver.report(), None)
    return next(line for line in capsys.readouterr().out.splitlines() if count in line)


@pytest.mark.parametrize("gate", [{"metric": "unchanged", "at_least": 0.8}, {"metric": "discarded", "at_most": 0.2}])
def test_a_gate_that_is_proven_on_its_oldest_tasks_shows_no_interval_across_its_bar(driver, capsys, gate):
    driver.serve(gates=[gate], stages=ONE_STAGE)
    driver.traffic(60)
    driver.step()
    assert re.search(r"\d+–\d+%", row_of(driver, capsys, "/60"))
    driver.traffic(15, None)
    driver.step()
    assert re.search(r"pass .* proven", row_of(driver, capsys, "/75"))


def test_a_gate_against_people_shows_its_interval_in_multiples(driver, capsys):
    desk = Desk(driver, 0, RATIO)
    desk.work(200, 0.3, 0.3)
    gate = desk.gate
    low, high = re.search(r"([\d.]+)–([\d.]+) ×", row_of(driver, capsys, f"{gate.count}/{gate.of}")).groups()
    assert float(low) <= gate.people.low < 1 < gate.people.high <= float(high)
