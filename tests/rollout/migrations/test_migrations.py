import multiprocessing
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from rollout import migrations
from rollout.migrations import HEAD, VERSION_TABLE, declared_schema, migrate, open_database
from shadow.errors import InputError, Unavailable
from shadow.store.database import Database
from tests.sql import run_sql


def tables(location):
    with closing(Database(location)) as database, database.read() as db:
        return inspect(db.connection).get_table_names()


def execute(location, sql):
    with closing(Database(location)) as database, database.write() as db:
        run_sql(db, sql)


def test_the_migrations_add_up_to_the_declared_tables(database_url):
    with closing(Database(database_url)) as database, database.write() as db:
        migrate(db)
        context = MigrationContext.configure(db.connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, declared_schema()) == []
        for name, table in declared_schema().tables.items():  # Alembic does not compare these.
            key = inspect(db.connection).get_pk_constraint(name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()


def test_a_new_database_stands_at_the_newest_migration(database_url):
    with closing(open_database(database_url)) as database, database.write() as db:
        migrate(db)  # It would fail on the first table, if it took the database for an empty one.
        assert run_sql(db, f"SELECT * FROM {VERSION_TABLE}") == [(HEAD,)]


def test_head_is_alembics_head():
    assert ScriptDirectory(Path(migrations.__file__).parent).get_heads() == [HEAD]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_processes_that_migrate_at_once_all_succeed(database_url):
    forking = multiprocessing.get_context("fork")
    together = forking.Barrier(4)

    def start():
        together.wait()
        open_database(database_url).close()

    processes = [forking.Process(target=start, daemon=True) for _ in range(together.parties)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    assert [process.exitcode for process in processes] == [0] * together.parties
    assert set(tables(database_url)) == {*declared_schema().tables, VERSION_TABLE}


def test_a_newer_schema_is_refused_untouched(database_url):
    open_database(database_url).close()
    execute(database_url, f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(InputError, match="newer Greenroom"):
        open_database(database_url)
    with closing(Database(database_url)) as database, database.read() as db:
        assert run_sql(db, f"SELECT * FROM {VERSION_TABLE}") == [("9999",)]


@pytest.mark.parametrize("kind", ["sqlite", "text"])
def test_another_programs_file_is_refused_untouched(tmp_path, kind):
    path = tmp_path / "theirs.db"
    if kind == "text":
        path.write_text("name: replies\n" * 100)
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE invoices (id)")
    before = path.read_bytes()
    with pytest.raises((InputError, Unavailable), match=r"another program's table invoices|not a database"):
        open_database(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_on_postgres_only_a_table_with_one_of_our_names_is_in_the_way(postgres_url):
    execute(postgres_url, "CREATE TABLE reviews (id INTEGER)")
    with pytest.raises(InputError, match="another program's table reviews"):
        open_database(postgres_url)
    assert tables(postgres_url) == ["reviews"]
    execute(postgres_url, "ALTER TABLE reviews RENAME TO spatial_ref_sys")
    open_database(postgres_url).close()
    assert {"spatial_ref_sys", "tasks"} <= set(tables(postgres_url))


def test_looking_creates_nothing(tmp_path, postgres_url):
    for location in (tmp_path / "typo.db", postgres_url):
        with pytest.raises(InputError, match="give --db the one"):
            open_database(location, create=False)
    assert list(tmp_path.iterdir()) == tables(postgres_url) == []
