from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import column, select, table, text
from sqlalchemy.exc import OperationalError

from shadow.errors import InputError, Unavailable
from shadow.store.database import Database
from tests.sql import run_sql, sql_value


def with_counter(location):
    database = Database(location)
    with database.write() as db:
        run_sql(db, "CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER)")
        run_sql(db, "INSERT INTO counters VALUES ('a', 0)")
    return closing(database)


@pytest.fixture
def database(database_url):
    with with_counter(database_url) as database:
        yield database


def read(database):
    with database.read() as db:
        return sql_value(db, "SELECT value FROM counters")


def increment(database):
    with database.write() as db:
        locked = select(table("counters", column("value"))).with_for_update()
        run_sql(db, "UPDATE counters SET value = ?", db.value(locked) + 1)


def test_a_write_that_fails_leaves_nothing(database):
    with pytest.raises(KeyError), database.write() as db:
        run_sql(db, "UPDATE counters SET value = 1")
        raise KeyError
    assert read(database) == 0


def test_a_read_sees_one_moment_and_blocks_no_write(database):
    with database.read() as db:
        before = sql_value(db, "SELECT value FROM counters")
        increment(database)
        assert sql_value(db, "SELECT value FROM counters") == before == 0
    assert read(database) == 1


def test_writers_of_two_replicas_lose_no_update(database, database_url):
    with closing(Database(database_url)) as other, ThreadPoolExecutor(8) as threads:
        list(threads.map(increment, [database, other] * 40))
    assert read(database) == 80


def test_sqlite_writes_ahead_and_syncs_each_commit(tmp_path):
    with closing(Database(tmp_path / "greenroom.db")) as database, database.write() as db:
        assert (sql_value(db, "PRAGMA journal_mode"), sql_value(db, "PRAGMA synchronous")) == ("wal", 2)


def test_an_outage_in_mid_transaction_is_unavailable_and_passes(postgres, postgres_url):
    with with_counter(postgres_url) as database:
        with pytest.raises(Unavailable), database.write() as db:
            run_sql(db, "UPDATE counters SET value = 1")
            postgres.stop()
            run_sql(db, "UPDATE counters SET value = 2")
        with pytest.raises(Unavailable):
            read(database)
        postgres.start()
        assert read(database) == 0


def test_a_fault_in_a_statement_is_no_outage(database):
    with pytest.raises(Exception, match=r"(?i)unique") as raised, database.write() as db:
        run_sql(db, "INSERT INTO counters VALUES ('a', 0)")
    assert not isinstance(raised.value, Unavailable)


def test_a_user_without_rights_is_told_so(postgres_url):
    with with_counter(postgres_url) as owner, owner.write() as db:
        run_sql(db, "CREATE ROLE guest LOGIN")
    as_guest = postgres_url.replace("greenroom@", "guest@")
    with closing(Database(as_guest)) as database, pytest.raises(Unavailable, match="permission denied"):
        read(database)


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_cannot_hold_every_script_is_refused(postgres, postgres_url, encoding):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0")
    with closing(Database(postgres.url(encoding.lower()))) as database, pytest.raises(InputError, match=encoding):
        read(database)


def test_the_url_may_set_other_timeouts_and_the_rest_keep_theirs(postgres_url):
    with closing(Database(f"{postgres_url}?connect_timeout=30")) as database, database.read() as db:
        options = db.connection.connection.driver_connection.info.get_parameters()
        assert (options["connect_timeout"], options["keepalives_idle"], sql_value(db, "SHOW jit")) == (
            "30",
            "10",
            "off",
        )


@pytest.mark.parametrize("sql", ["SELECT nothing_such FROM sqlite_master", "SELEKT 1"])
def test_a_faulty_statement_is_not_taken_for_an_outage(tmp_path, sql):
    with closing(Database(tmp_path / "notes.db")) as database, pytest.raises(OperationalError), database.read() as db:
        db.run(text(sql))
