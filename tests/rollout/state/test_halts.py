"""A halt goes ahead of whatever waits for the lock. The order is forced, and no test depends on a speed."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rollout import rollout as rollout_module
from rollout.contract.loader import parse_contract
from rollout.ladder.commands import Order
from rollout.migrations import open_database
from rollout.pipeline.ingest import ingest
from rollout.rollout import Rollout
from shadow.errors import InputError, Refused, Unavailable
from tests.driver import LIVE, SIMPLE, Driver, refund
from tests.sql import run_sql

HALTED = ("halted", "[mail1] was paid twice")


@pytest.fixture
def driver(database_url, clock):
    with Driver(database_url, clock) as driver:
        driver.serve(LIVE)
        yield driver


@pytest.fixture
def elsewhere(driver, database_url, clock):
    """The same rollout, as another process has it."""
    database = open_database(database_url)
    yield Rollout(database, driver.rollout.name, clock)
    database.close()


def halt(rollout, reason="mia@example.com was paid twice"):
    return rollout.command("halt", "dana", Order(reason=reason))


def stopped(rollout):
    with rollout.view() as view:
        return view.state.ladder.stopped, view.state.ladder.stopped_because


@pytest.mark.parametrize("fails", [False, True], ids=["that ends", "that fails"])
def test_a_halt_is_in_force_during_a_replay_and_ahead_of_the_redemption_that_waited(driver, elsewhere, clock, fails):
    grant, waiting = driver.admit(actions=[refund()]).grant, []

    def batches():
        yield driver.batch(**driver.generate(3))
        waiting.extend([pool.submit(driver.redeem, grant), pool.submit(driver.admit, actions=[refund()])])
        assert "is halted" in halt(driver.rollout)
        assert stopped(elsewhere) == HALTED
        if fails:
            raise InputError("the file is broken")

    with ThreadPoolExecutor() as pool:
        try:
            Rollout.replay(elsewhere.database, driver.file, batches(), clock=clock)
        except InputError:
            assert fails
        with pytest.raises(Refused, match="revoked by a halt"):
            waiting[0].result()
        assert waiting[1].result().grant is None

    assert [each["event"] for each in driver.events("halted", "revoked", "redeemed")] == ["halted", "revoked"]
    assert [each["by"] for each in driver.messages("halted")] == ["dana"]
    assert driver.report().counts["tasks"] == (2 if fails else 5)
    assert driver.rollout.verify_audit().breaks == []


def test_a_replay_of_another_rollout_leaves_no_halt_waiting(driver, elsewhere, clock):
    def batches():
        yield driver.batch(**driver.generate(3))
        halt(driver.rollout)

    Rollout.replay(elsewhere.database, parse_contract(SIMPLE), batches(), clock=clock)

    assert (len(driver.events("halted")), len(driver.messages("halted"))) == (1, 1)


def test_a_transaction_that_began_before_the_halt_grants_nothing(driver, elsewhere, monkeypatch):
    def answer_and_be_halted(*given):
        monkeypatch.undo()
        answers = rollout_module.answer(*given)
        assert answers[0].mode == "live"
        halt(elsewhere)
        return answers

    monkeypatch.setattr(rollout_module, "answer", answer_and_be_halted)

    assert driver.admit(actions=[refund()]).reason == "dana has halted the rollout"
    assert driver.events("granted") == driver.messages("grant") == []


def test_a_source_whose_batch_is_overtaken_is_told_to_try_again(driver, elsewhere):
    def store():
        with driver.rollout.transaction() as tx:
            ingest(tx, driver.batch(**driver.generate(1, None)))
            halt(elsewhere)

    with pytest.raises(Unavailable):
        store()

    assert driver.events("granted") == []


def test_the_next_step_logs_a_halt_that_waited_as_of_when_it_was_asked_for(driver, elsewhere, clock):
    asked_at = clock()
    with elsewhere.transaction():
        assert "The audit log and the notices follow" in halt(driver.rollout)
    driver.wait("1m")

    with driver.rollout.view() as view:
        assert run_sql(view.db, "SELECT at, actor FROM audit WHERE event = 'halted'") == [(asked_at, "dana")]
    driver.command("resume")
    assert driver.admit().mode == "live"


def test_the_command_halts_a_locked_rollout_without_waiting_for_the_slow_imports(driver, database_url):
    words = ("halt", "--db", database_url, "--by", "dana", "--reason", "mia@example.com was paid twice")
    with driver.rollout.transaction():
        run = subprocess.run([sys.executable, "-X", "importtime", "-m", "rollout.cli", *words], capture_output=True)

    assert b"is halted" in run.stdout
    assert b"rollout.contract" not in run.stderr and b"sqlmodel" not in run.stderr
    assert stopped(driver.rollout) == HALTED


def test_a_resume_that_waited_does_not_end_a_later_halt(driver, elsewhere, monkeypatch):
    def be_halted_while_waiting():
        monkeypatch.undo()
        halt(elsewhere)
        return driver.rollout.transaction()

    driver.command("pause")
    monkeypatch.setattr(driver.rollout, "transaction", be_halted_while_waiting)

    with pytest.raises(Refused, match="dana has halted the rollout since"):
        driver.command("resume")
    assert stopped(driver.rollout) == HALTED


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
class TestTheFileBesideSqlite:
    def test_one_that_outlives_its_commit_does_not_halt_again(self, driver, monkeypatch):
        monkeypatch.setattr(rollout_module, "strike_off", lambda *_: None)
        driver.command("halt")
        driver.command("resume")

        assert (driver.admit().mode, len(driver.events("halted"))) == ("live", 1)

    def test_it_is_found_by_any_path(self, driver, database_url, tmp_path, clock):
        (link := tmp_path / "link.db").symlink_to(database_url)
        with Driver(str(link), clock) as other, driver.database.write():
            halt(Rollout(other.database, driver.rollout.name, clock))

        [file] = Path(f"{database_url}-halts").iterdir()
        assert driver.admit().grant is None
        assert not file.parent.exists()

    def test_nothing_is_granted_while_one_cannot_be_read(self, driver, database_url):
        Path(f"{database_url}-halts").mkdir()
        Path(f"{database_url}-halts", "1.json").write_text("[")

        with pytest.raises(Unavailable, match="a halt may be waiting in"):
            driver.admit()
