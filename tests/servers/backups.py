"""Backing up and restoring a database in place, by the means that an operator's tools use."""

import sqlite3
import subprocess
from contextlib import closing

import psycopg
from psycopg import sql

from tests.servers.postgres import PROGRAMS


def back_up(url):
    """Like `sqlite3 .backup`, or the `COPY` statements of `pg_dump`. The service may be running."""
    if "://" not in url:
        with closing(sqlite3.connect(url)) as source:
            source.backup(copy := sqlite3.connect(":memory:"))
        return copy
    with psycopg.connect(url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema").fetchall()
        return {table: _copy_out(connection, table) for (table,) in tables}


def restore(url, backup):
    """Like `sqlite3 .restore`, or loading a dump's data into emptied tables. A backup can be used again."""
    if "://" not in url:
        with closing(sqlite3.connect(url)) as target:
            backup.backup(target)
        return
    with psycopg.connect(url) as connection:
        connection.execute(sql.SQL("; ").join(sql.SQL("DELETE FROM {}").format(sql.Identifier(t)) for t in backup))
        for table, rows in backup.items():
            if rows:
                with connection.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(sql.Identifier(table))) as copy:
                    copy.write(rows)


def run_postgres_tool(name, *arguments):
    """Such as `pg_dump`, for what only the real one can show."""
    subprocess.run([PROGRAMS.resolve() / name, *arguments], check=True)


def _copy_out(connection, table):
    with connection.cursor().copy(sql.SQL("COPY {} TO STDOUT").format(sql.Identifier(table))) as copy:
        return b"".join(map(bytes, copy))
