"""Running SQLAlchemy's statements, the same on SQLite and PostgreSQL."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy
from sqlalchemy import BindParameter, ColumnElement, Dialect, Integer, Table, Text, and_, bindparam, case, literal, text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from shadow.json_values import dump_json

if TYPE_CHECKING:
    from sqlmodel import Session

T = TypeVar("T")

Row = tuple[Any, ...]
#: From a table's columns and those of the row that conflicts, the values that the stored row gets.
Merge = Callable[[Any, Any], Mapping[str, Any]]

#: Parameters for a `Prepared` statement. `IDS` takes a list.
ROLLOUT: BindParameter[int] = bindparam("rollout")
IDS: BindParameter[str] = bindparam("ids", type_=Text)

_ROWS_IN_A_STATEMENT = 100
_ROWS_TO_ANALYSE = 100


class Prepared:
    """A statement on a hot path. It is compiled once for each dialect, and runs on the driver's own cursor.

    Its `bindparam`s get their values by keyword. Nothing converts its results, so SQLite's booleans are 0 and 1.
    """

    def __init__(self, statement: sqlalchemy.ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[str, tuple[str, list[tuple[str, object]]]] = {}

    def bind(self, dialect: Dialect, values: Mapping[str, object]) -> tuple[str, list[object]]:
        """The SQL, and its parameters in order."""
        if dialect.name not in self._compiled:
            compiled: Any = self._statement.compile(dialect=dialect)
            binds = [(name, compiled.binds[name]) for name in compiled.positiontup]
            self._compiled[dialect.name] = (
                str(compiled),
                [(name, ... if b.required else b.value) for name, b in binds],
            )
        sql, binds = self._compiled[dialect.name]
        given = (values[name] if value is ... else value for name, value in binds)
        return sql, [dump_json(each) if isinstance(each, list) else each for each in given]


Statement = Prepared | sqlalchemy.Executable


class Connection:
    """An open transaction on the database: `session` for rows that are kept as objects, statements for the rest."""

    def __init__(self, connection: sqlalchemy.Connection) -> None:
        self.connection = connection
        self.is_sqlite = connection.dialect.name == "sqlite"
        self._dialect, self._cursor = _driver_of(connection)
        self._session: Session | None = None
        self.after_commit: list[Callable[[], object]] = []

    @property
    def session(self) -> "Session":
        if self._session is None:
            from sqlmodel import Session  # `greenroom halt` needs none, and has no time for the import.

            self._session = Session(self.connection, expire_on_commit=False)
        return self._session

    def flush(self) -> None:
        if self._session is not None:
            self._session.flush()

    def rows(self, statement: Statement, **values: object) -> list[Row]:
        """All rows of a query, as plain tuples."""
        rows: list[Row] = self._execute(statement, values).fetchall()
        return rows if isinstance(statement, Prepared) else list(map(tuple, rows))

    def column(self, statement: Statement, **values: object) -> list[Any]:
        """The first column of each row."""
        return [row[0] for row in self.rows(statement, **values)]

    def value(self, statement: Statement, **values: object) -> Any:
        """The first column of the first row, or `None`."""
        rows = self.rows(statement, **values)
        return rows[0][0] if rows else None

    def exists(self, table: Table, condition: ColumnElement[bool]) -> bool:
        return bool(self.rows(sqlalchemy.select(1).select_from(table).where(condition).limit(1)))

    def count(self, table: Table, condition: ColumnElement[bool]) -> int:
        return int(self.value(sqlalchemy.select(sqlalchemy.func.count()).select_from(table).where(condition)))

    def run(self, statement: Statement, **values: object) -> int:
        """Run one statement, and say how many rows it changed."""
        return int(self._execute(statement, values).rowcount)

    def run_many(self, statement: Prepared, rows: Sequence[Mapping[str, object]]) -> int:
        """Run a statement once for each mapping of values, and say how many rows changed in all."""
        if not rows:
            return 0
        bound = [statement.bind(self._dialect, each) for each in rows]
        self.flush()
        self._cursor.executemany(bound[0][0], [parameters for _, parameters in bound])
        return int(self._cursor.rowcount)

    def insert(self, table: Table, columns: str, rows: Sequence[Row], on_conflict: Merge | None = None) -> int:
        """Write many rows in few statements, and say how many were written. `columns` is like `"rollout, id"`.

        A row whose key is taken is left out, or else merged by `on_conflict`. That is a function at a module's top
        level, such as `overwrite`, since it is part of what a compiled statement is looked up by.
        """
        if not rows:
            return 0
        # Binding a NULL is slow, and most optional columns are empty throughout.
        named = zip(columns.split(", "), zip(*rows, strict=True), strict=True)
        filled = {name: values for name, values in named if values[0] is not None or values.count(None) < len(rows)}
        flat: list[Any] = [None] * (len(filled) * len(rows))
        for index, values in enumerate(filled.values()):
            flat[index :: len(filled)] = values
        self.flush()
        written = 0
        for parameters in in_pages(flat, len(filled) * _ROWS_IN_A_STATEMENT):
            sql = _insert_sql(self._dialect, table, columns, tuple(filled), len(parameters), on_conflict)
            written += self._cursor.execute(sql, parameters).rowcount
        if not self.is_sqlite:
            self._analyse_if_new(table, written)
        return written

    def insert_from(
        self, table: Table, columns: str, query: sqlalchemy.Select[Any] | sqlalchemy.CompoundSelect[Any]
    ) -> int:
        """Write the rows of a query, but for those whose key is taken. On SQLite the query needs a WHERE."""
        statement = _insert_into(self._dialect, table).from_select(columns.split(", "), query, include_defaults=False)
        return self.run(statement.on_conflict_do_nothing().execution_options(preserve_rowcount=True))

    def analyse(self, *tables: Table) -> None:
        """Without statistics, PostgreSQL reads all of a rollout's rows to find a few.

        Autovacuum gathers them only after a minute, and cannot see the rows of a replay before it ends.
        """
        if not self.is_sqlite:
            self.run(text(f"ANALYZE (SKIP_LOCKED) {', '.join(table.name for table in tables)}"))

    def close(self) -> None:
        self._cursor.close()
        if self._session is not None:
            self._session.close()

    def _execute(self, statement: Statement, values: Mapping[str, object]) -> Any:
        self.flush()
        if isinstance(statement, Prepared):
            return self._cursor.execute(*statement.bind(self._dialect, values))
        return self.connection.execute(statement, values)

    def _analyse_if_new(self, table: Table, written: int) -> None:
        so_far = self.connection.info.setdefault("rows written", Counter())
        so_far[table] += written
        if so_far[table] - written < _ROWS_TO_ANALYSE <= so_far[table]:
            known = text("SELECT 1 FROM pg_stats WHERE schemaname = current_schema AND tablename = :name LIMIT 1")
            if not self.value(known, name=table.name):
                self.analyse(table)


def rows_of(table: sqlalchemy.FromClause, rollout: object, **columns: object) -> ColumnElement[bool]:
    """The condition for a rollout's rows whose columns have these values. A list, a set or `IDS` means any of them."""
    conditions = [
        among(table.c[name], value) if value is IDS or isinstance(value, (list, set)) else table.c[name] == value
        for name, value in columns.items()
    ]
    return and_(table.c.rollout == _Hidden(sqlalchemy.type_coerce(rollout, Integer)), *conditions)


def among(column: ColumnElement[Any], values: list[Any] | set[Any] | BindParameter[Any]) -> ColumnElement[bool]:
    """`column IN values` for text or whole numbers. They go as one parameter, however many they are."""
    return _Among(column, values if isinstance(values, BindParameter) else literal(dump_json(list(values)), Text))


def indexed_by(query: sqlalchemy.Select[Any], table: sqlalchemy.FromClause, index: str) -> sqlalchemy.Select[Any]:
    """SQLite takes a rollout for ten rows. Left to itself, it may read all of them sooner than use this index."""
    return query.with_hint(table, f"INDEXED BY {index}", "sqlite")


def overwrite(stored: Any, new: Any) -> dict[str, Any]:
    """A `Merge`: each column that was given takes the new value."""
    return dict(new)


def add_up(stored: Any, new: Any) -> dict[str, Any]:
    """A `Merge` for counters: each column that was given grows by the new value."""
    return {name: stored[name] + value for name, value in dict(new).items()}


def greater(first: ColumnElement[Any], second: ColumnElement[Any]) -> ColumnElement[Any]:
    return case((second > first, second), else_=first)


def in_pages(items: list[T], size: int) -> Iterator[list[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


class _Among(FunctionElement[bool]):
    inherit_cache = True


class _Hidden(FunctionElement[int]):
    inherit_cache = True


@compiles(_Among)
def _compile_among(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(each, **options) for each in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"({column} IN (SELECT value FROM json_each({values})))"
    kind = "bigint" if isinstance(element.clauses.clauses[0].type, Integer) else "text"
    return f"({column} = ANY(ARRAY(SELECT CAST(json_array_elements_text(CAST({values} AS json)) AS {kind}))))"


@compiles(_Hidden)
def _compile_hidden(element: _Hidden, compiler: SQLCompiler, **options: Any) -> str:
    """PostgreSQL's statistics do not know a new rollout. Shown its id, it would read all of it to find a row."""
    value = compiler.process(element.clauses, **options)
    return value if compiler.dialect.name == "sqlite" else f"(SELECT {value})"


def _driver_of(connection: sqlalchemy.Connection) -> tuple[Dialect, Any]:
    if connection.dialect.name == "sqlite":
        return _dialect("sqlite"), connection.connection.cursor()
    from psycopg import RawCursor  # It takes `$1`. psycopg would parse the `%s` of a long statement anew each time.

    driver: Any = connection.connection.driver_connection
    return _dialect("postgresql"), RawCursor(driver)


@lru_cache
def _dialect(name: str) -> Dialect:
    if name == "sqlite":
        return with_hints(sqlalchemy.make_url("sqlite://").get_dialect()())
    return sqlalchemy.make_url("postgresql+psycopg://").get_dialect()(paramstyle="numeric_dollar")  # type: ignore[call-arg]


def with_hints(sqlite: Dialect) -> Dialect:
    """SQLAlchemy leaves out the hints of `indexed_by`, unless its compiler is told where they go."""

    class Compiler(sqlite.statement_compiler):  # type: ignore[name-defined, misc]
        def get_from_hint_text(self, table: object, text: str) -> str:
            return text

    sqlite.statement_compiler = Compiler
    return sqlite


def _insert_into(dialect: Dialect, table: Table) -> Any:
    if dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        # An error undoes the whole transaction anyway, so SQLite need not journal each statement as well.
        return sqlite.insert(table).prefix_with("OR FAIL")
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


@lru_cache(maxsize=2048)
def _insert_sql(
    dialect: Dialect, table: Table, given: str, filled: tuple[str, ...], parameters: int, merge: Merge | None
) -> str:
    # A `bindparam` for each value would take longer to compile than the rows take to write.
    marks = ["?" if dialect.name == "sqlite" else f"${number + 1}" for number in range(parameters)]
    values = text("VALUES " + ", ".join(f"({', '.join(row)})" for row in in_pages(marks, len(filled)))).columns()
    statement = _insert_into(dialect, table).from_select(filled, values, include_defaults=False).inline()
    if merge is None:
        statement = statement.on_conflict_do_nothing()
    else:
        new = {name: statement.excluded[name] for name in given.split(", ") if name not in table.primary_key.columns}
        statement = statement.on_conflict_do_update(index_elements=table.primary_key, set_=merge(table.c, new))
    return str(statement.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
