"""Opening a database: it has this release's schema, is brought up to it on request, or is refused untouched."""

import os.path
import time
from importlib import import_module
from pathlib import Path

from sqlalchemy import Column, MetaData, String, Table, func, inspect, select

from shadow.errors import InputError
from shadow.store.database import Database
from shadow.store.sql import Connection

#: The newest migration. Knowing it spares most starts the import of Alembic.
HEAD = "0008"
VERSION_TABLE = "greenroom_schema"

#: Evidence from before this schema took every rewording for agreement.
_BY_MEANING = "0002"
_POSTGRES_LOCK = 0x677265656E
_VERSION = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
_TABLE_MODULES = (
    "shadow.store.tables",
    "comparators.tables",
    "consumers.tables",
    "rollout.state.tables",
    "rollout.drift.tables",
    "rollout.topics.tables",
)


def open_database(location: str | Path, *, create: bool = True, upgrade: bool = False) -> Database:
    """An upgrade cannot be undone, and shuts out the release that serves. So only `migrate` and `serve` ask for one."""
    database = Database(location)
    if not create and database.is_sqlite and not os.path.isfile(str(database)):  # noqa: PTH113 (never raises)
        raise InputError(f"there is no database at {database}; give --db the one that `serve` or `replay` used")
    try:
        with database.read() as db:
            schema = _schema(database, db, upgrade)
        if schema is None and not create:
            raise InputError(f"{database} holds no rollouts; give --db the one that `serve` or `replay` used")
        if schema != HEAD:
            _upgrade(database, upgrade)
    except BaseException:
        database.close()
        raise
    return database


def declared_schema() -> MetaData:
    """The tables of every package, which the migrations must add up to."""
    from sqlmodel import SQLModel

    for module in _TABLE_MODULES:
        import_module(module)
    return SQLModel.metadata


def _schema(database: Database, db: Connection, may_be_older: bool) -> str | None:
    """The migration that the database stands at. Raises `InputError` if it is not for this release to use."""
    tables = set(inspect(db.connection).get_table_names())
    schema: str | None = db.value(select(_VERSION)) if VERSION_TABLE in tables else None
    if schema is None:
        # A file belongs to one program, while a server's database may hold the tables of its extensions.
        if foreign := tables if db.is_sqlite else tables.intersection(declared_schema().tables):
            raise InputError(f"{database} has another program's table {min(foreign)}; give Greenroom its own database")
    elif schema > HEAD:
        raise InputError(f"{database} was written by a newer Greenroom (schema {schema}); upgrade this one")
    elif schema < HEAD and not may_be_older:
        raise InputError(
            f"{database} was written by an older Greenroom (schema {schema}), and is left as it is. Use that release, "
            f"or back the database up and run `greenroom migrate` (to schema {HEAD}), after which that release cannot"
            " open it"
        )
    return schema


def migrate(db: Connection) -> None:
    """Run the migrations that the database has not had."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db.connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")


def _upgrade(database: Database, may_be_older: bool) -> None:
    with database.write() as db:
        if not db.is_sqlite:
            db.run(select(func.pg_advisory_xact_lock(_POSTGRES_LOCK)))  # Replicas start at the same time.
        if (schema := _schema(database, db, may_be_older)) is None:
            # A new database gets what the migrations add up to, in a fraction of their time.
            declared_schema().create_all(db.connection, checkfirst=False)
            _VERSION.create(db.connection, checkfirst=True)
            db.run(_VERSION.insert().values(version_num=HEAD))
        elif schema != HEAD:
            migrate(db)
            if schema < _BY_MEANING:
                _recount(db)


def _recount(db: Connection) -> None:
    """It takes today's code, and so today's tables. That is why it follows the last migration, and is part of none."""
    from rollout.migrations.recount import recount
    from shadow.store.tables import ROLLOUTS

    for rollout in db.column(select(ROLLOUTS.c.id).order_by(ROLLOUTS.c.id).with_for_update()):
        recount(db, rollout, time.time())
