"""A database that goes back in time, with no Kafka to tell of it."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from rollout.grants.gaps import note_lost_records
from rollout.rollout import Rollout
from rollout.state.restores import FolderSeals
from shadow.errors import Refused
from shadow.store.gaps import Gap
from shadow.times import DAY, HOUR, MINUTE
from tests.conftest import running
from tests.driver import LIVE, Driver, live_stages, refund
from tests.servers.backups import back_up, restore, run_postgres_tool
from tests.servers.postgres import Postgres, Standby

ONCE = {"refund": {"effect": "write", "amount": "amount", "max_amount": 200}}
ONCE["refund"]["once_per"] = {"argument": "order", "per": "30d"}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "data").mkdir()
    return str(tmp_path / "data" / "greenroom.db")


@pytest.fixture
def started(clock):
    """A new process, which remembers nothing."""

    @contextmanager
    def started(url, **changes):
        with Driver(url, clock) as driver:
            driver.serve(LIVE, **changes)
            yield driver

    return started


def restores(driver):
    return len(driver.events("restored"))


def dated(clock, id, ahead=0):
    return {"id": id, "at": clock.now + ahead}


def copy_the_file(file, saved):
    shutil.copy2(file, saved)
    return lambda: shutil.copy2(saved, file)


def load_a_dump(file, _saved):
    with closing(sqlite3.connect(file)) as database:
        script = "\n".join(database.iterdump())

    def load():
        Path(file).unlink()
        with closing(sqlite3.connect(file)) as database:
            database.executescript(script)

    return load


def copy_the_folder_over(file, saved):
    shutil.copytree(Path(file).parent, saved)
    return lambda: shutil.copytree(saved, Path(file).parent, dirs_exist_ok=True)


def replace_the_folder(file, saved):
    shutil.copytree(folder := Path(file).parent, saved)
    return lambda: (shutil.rmtree(folder), shutil.copytree(saved, folder))


def copy_to_a_new_disk(file, saved):
    shutil.copy2(file, saved)
    return lambda: (shutil.rmtree(folder := Path(file).parent), folder.mkdir(), shutil.copy2(saved, file))


@pytest.mark.parametrize(
    "way", [copy_the_file, load_a_dump, copy_the_folder_over, replace_the_folder, copy_to_a_new_disk]
)
def test_a_sqlite_file_that_is_put_back_halts_once(file, tmp_path, started, way):
    with started(file):
        pass
    put_back = way(file, tmp_path / "saved")
    with started(file) as driver:
        assert not restores(driver)
        driver.command("halt")
    put_back()
    with started(file) as driver:
        assert driver.report().halted
        [notice] = driver.messages("halted")
        assert "repeat the halts, vetoes" in notice["text"]
        driver.command("resume")
    with started(file) as driver:
        assert (restores(driver), driver.report().halted) == (1, False)
        assert not driver.rollout.verify_audit().breaks


def test_replicas_that_run_through_a_restore_halt_once_and_drop_what_they_held(database_url, started, clock):
    with started(database_url) as one, started(database_url) as other:
        backup = back_up(database_url)
        one.command("rollback")
        other.admit()
        restore(database_url, backup)
        with pytest.raises(Refused, match="greenroom has halted"):
            one.command("resume")  # Whoever asked for this knew nothing of the restore.
        one.command("resume")
        clock.advance(HOUR)
        assert other.admit(dated(clock, "new")).mode == "live"
        assert restores(other) == 1


def test_a_reader_sees_the_halt_before_anything_has_been_written(file, started, clock):
    with started(file) as driver:
        backup = back_up(file)
        driver.admit()
        restore(file, backup)
        driver.rollout = Rollout(driver.database, "refunds", clock)
        driver.rollout.witness.look()
        assert (driver.report().halted, restores(driver)) == (True, 0)
        driver.step()
        assert restores(driver) == 1


def test_upkeep_and_a_crash_before_the_witness_is_written_halt_nothing(database_url, started, monkeypatch):
    with started(database_url) as driver, monkeypatch.context() as crash:
        crash.setattr(FolderSeals, "note", lambda *_: None)
        driver.admit()
        driver.database.purge()
    if "://" in database_url:
        with psycopg.connect(database_url, autocommit=True) as connection:
            connection.execute("VACUUM FREEZE seals")
            connection.execute("VACUUM FULL seals, serials")
    with started(database_url) as driver:
        assert (driver.admit({"id": "new"}).mode, restores(driver)) == ("live", 0)


def test_a_new_file_in_the_place_of_a_deleted_one_and_a_copy_of_a_replay_are_no_restores(file, started, clock):
    with started(file) as driver:
        driver.admit()
    Path(file).unlink()
    with Driver(file, clock) as driver:
        driver.replay(LIVE, **driver.generate(3))
    with started(shutil.copy(file, f"{file}.copy")) as copy, started(file) as new:
        assert restores(copy) == restores(new) == 0


def test_a_fresh_replica_notices_a_dump_and_a_template(postgres, postgres_url, started, tmp_path):
    with started(postgres_url) as driver:
        driver.admit()
    run_postgres_tool("pg_dump", "--format=custom", f"--file={tmp_path / 'dump'}", postgres_url)
    loaded, copied = postgres.create_database(), f"{postgres_url}_copy"
    run_postgres_tool("pg_restore", "--single-transaction", f"--dbname={loaded}", tmp_path / "dump")
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {Path(copied).name} TEMPLATE {Path(postgres_url).name}")
    for url in (loaded, copied):
        with started(url) as driver:
            assert "loaded from a dump or a copy" in driver.events("restored")[0]["cause"]
        postgres.drop_database(url)


class BaseBackup(Standby):
    def _prepare(self):
        super()._prepare()
        (self.folder / "data" / "standby.signal").unlink()


def test_a_failover_halts_unless_a_running_replica_finds_all_that_it_has_seen(started, clock):
    with running(Postgres()) as primary:
        names = [Path(primary.create_database()).name for _ in range(4)]
        whole, lagging, unwatched, restarted = names
        standby = Standby(primary)

        def either(name):
            return primary.url(name).replace(f":{primary.port}/", f":{primary.port},127.0.0.1:{standby.port}/")

        with started(either(whole)) as a, started(either(lagging)) as b, started(either(lagging)) as idle:
            for name in (unwatched, restarted):
                with started(primary.url(name)):
                    pass
            with running(BaseBackup(primary)) as backup, started(backup.url(unwatched)) as driver:
                assert restores(driver) == 1
            with running(standby):
                a.admit()
                standby.catch_up()
                standby.stop()
                assert b.admit().grant
                primary.stop()
                standby.start()
                standby.promote()

                assert (a.admit().mode, restores(a)) == ("live", 0)
                with started(standby.url(whole)) as fresh:
                    assert not restores(fresh)
                # One that never saw the lost grant vouches, and goes on. It cannot drown the word of one that did.
                for _ in range(3):
                    idle.traffic(1)
                b.step()
                assert (restores(b), idle.report().halted) == (1, True)
                with started(standby.url(unwatched)) as fresh:
                    assert "no replica ran that could vouch" in fresh.events("restored")[0]["cause"]
        primary.start()
        with started(primary.url(restarted)) as driver:
            assert not restores(driver)


def test_nothing_of_the_gap_is_granted_or_redeemed_after_a_resume(database_url, started, clock):
    with started(database_url) as driver:
        open_grant = driver.admit({"id": "open"}).grant
        driver.admit(dated(clock, "held", 10 * MINUTE), actions=[refund(300)])
        driver.feed(tasks=[{"id": "undecided"}])
        backup = back_up(database_url)
        clock.advance(MINUTE)
        gap = [{"id": "undated"}, dated(clock, "dated"), dated(clock, "ahead", 10 * MINUTE), {"id": "undecided"}]
        assert all(driver.admit(task).grant for task in gap)
    restore(database_url, backup)
    with started(database_url) as driver:
        driver.command("resume")
        with pytest.raises(Refused):
            driver.redeem(open_grant)
        clock.advance(20 * MINUTE)
        assert all("may have been done already" in driver.admit(task).reason for task in gap)
        with pytest.raises(Refused, match="may have been done already"):
            driver.command("approve", task_id="held")
        assert [each["task_id"] for each in driver.events("granted")] == ["open"]
        assert "look in the target system" in driver.messages("draft")[-1]["reason"]
        assert driver.admit(dated(clock, "new")).grant


@pytest.fixture
def restored(file, started, clock):
    """Resumed an hour after a restore whose gap had the grant `lost`, and used the grant `open`."""
    changes = {"tools": ONCE, "stages": live_stages(budget={"actions": 5, "per": "1d"})}
    with started(file, **changes) as driver:
        driver.grants = {"open": driver.admit({"id": "open"}, actions=[refund(order="A")]).grant}
        backup = back_up(file)
        clock.advance(MINUTE)
        driver.grants["lost"] = driver.admit({"id": "lost"}, actions=[refund(order="B")]).grant
        restore(file, backup)
        driver.step()
        driver.command("resume")
        clock.advance(HOUR)
        yield driver


def test_what_the_gap_spent_counts_as_all_until_each_window_has_passed(restored, clock):
    assert "counts as spent until" in restored.admit(dated(clock, "a")).reason
    assert any("budgets count as spent until" in note for note in restored.report().notes)
    clock.advance(DAY)
    assert restored.admit(dated(clock, "b")).grant
    assert "may have had its refund" in restored.admit(dated(clock, "c"), actions=[refund(order="B")]).reason
    assert restored.report().grants.held == 1
    clock.advance(29 * DAY)
    assert restored.admit(dated(clock, "d"), actions=[refund(order="B")]).grant


def test_a_person_can_answer_for_the_gaps_spending_and_never_for_its_tasks(restored, clock):
    restored.command("resume", force=True, by="cfo")
    assert restored.admit({"id": "undated"}, actions=[refund(order="C")]).grant
    assert not restored.admit(dated(clock, "lost", -HOUR), actions=[refund(order="B")]).grant
    assert [each["actor"] for each in restored.events("gaps_waived")] == ["cfo"]


def test_receipts_for_the_gaps_grants_raise_no_veto_and_others_still_do(restored, clock):
    for task_id, grant in restored.grants.items():
        restored.receipt(task_id, grant=grant, actions=[{"tool": "refund"}])
    assert not restored.events("veto")
    restored.receipt("open", actions=[refund(150, order="A")])
    restored.feed(tasks=[dated(clock, "new")])
    restored.receipt("new", actions=[{"tool": "refund"}])
    assert [each["task_id"] for each in restored.events("veto")] == ["open", "new"]


def test_a_task_that_is_granted_again_has_the_same_grant_and_so_the_same_idempotency_keys(restored, tmp_path, started):
    restored.command("resume", force=True)
    assert restored.admit({"id": "lost"}, text="Worded anew.").grant == restored.grants["lost"]
    with started(str(tmp_path / "other.db")) as other:
        assert other.admit({"id": "lost"}).grant not in (None, *restored.grants.values())


def test_a_restore_halts_every_rollout_once_though_only_one_has_lost_anything(database_url, started):
    with started(database_url) as idle, started(database_url, name="billing") as busy:
        backup = back_up(database_url)
        busy.admit()
        with started(database_url, name="made-in-the-gap") as new:
            new.admit()
        restore(database_url, backup)
        assert not idle.admit().grant
        with started(database_url, name="made-in-the-gap") as new:
            for driver in (idle, busy, new) * 2:
                driver.step()
            assert [restores(each) for each in (idle, busy, new)] == [1, 1, 1]


def test_a_rollout_that_a_restore_has_lost_whole_is_missed(file, started):
    with started(file) as idle:
        backup = back_up(file)
        with started(file, name="billing"):
            restore(file, backup)
        idle.step()
        assert restores(idle) == 1


def test_outcomes_that_one_rollout_has_lost_hold_the_limited_writes_of_another(file, started):
    with started(file, tools=ONCE) as one, started(file, name="billing", tools=ONCE) as other:
        with one.rollout.transaction() as tx:
            note_lost_records(tx, Gap(frozenset({"outcomes"}), tx.now - HOUR, tx.now, "retention"))
        assert "may have had its refund" in other.admit(actions=[refund(order="A")]).reason


def test_a_receipt_that_names_no_grant_is_excused_only_as_long_as_one_of_the_gap_could_last(restored, clock):
    restored.receipt("early", actions=[refund(9000)], at=clock.now - HOUR + MINUTE)
    restored.receipt("late", actions=[refund(9000)])
    assert [each["task_id"] for each in restored.events("veto")] == ["late"]
