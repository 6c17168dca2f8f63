"""Many rows in few statements, which is several times faster than one statement for each."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import compress, repeat
from typing import Any, TypeVar

from shadow.store.sql import Connection, Row

T = TypeVar("T")

#: For a column, what turns its stored form into its value.
Readers = Mapping[str, Callable[[Any], object]]

_ROWS_IN_A_STATEMENT = 100
_ROWS_TO_ANALYSE = 100


class IdRange(list[str]):
    """Ids in the database's order, with no other stored between them. A range finds their rows sooner than a list."""


def among(rollout: int, column: str, ids: list[str]) -> tuple[str, list[object]]:
    """The condition, and its parameters, for a rollout's rows with these ids."""
    if ids and isinstance(ids, IdRange):
        return f"rollout = ? AND {column} BETWEEN ? AND ?", [rollout, ids[0], ids[-1]]
    return f"rollout = ? AND {column} IN ?", [rollout, ids]


def select(
    db: Connection,
    make: Callable[..., T],
    table: str,
    columns: str,
    where: tuple[str, list[object]],
    order: str = "",
    readers: Readers | None = None,
) -> list[T]:
    """Call `make` with the columns of each row. A column with a reader goes through it, unless it is NULL.

    Fetching a NULL is slow, and most optional columns are empty throughout. So a connection fetches only those
    in which it has met a value, and one flag for whether any other has one.
    """
    names, (condition, parameters) = columns.split(", "), where
    filled: set[str] = db.connection.info.setdefault(("filled columns", table), set())
    while True:
        fetched, skipped = [name for name in names if name in filled], [name for name in names if name not in filled]
        flag = " OR ".join(f"{name} IS NOT NULL" for name in skipped) or "FALSE"
        sql = f"SELECT {', '.join([*fetched, flag])} FROM {table} WHERE {condition} {order and f'ORDER BY {order}'}"
        if not (rows := db.rows(sql, *parameters)):
            return []
        *values, flags = zip(*rows, strict=True)
        if not any(flags):
            break
        counting = f"SELECT {', '.join(f'count({name})' for name in skipped)} FROM {table} WHERE {condition}"
        filled.update(compress(skipped, db.rows(counting, *parameters)[0]))
    found: dict[str, Iterable[Any]] = dict(zip(fetched, values, strict=True))
    for name, read in (readers or {}).items():
        if name in found:
            found[name] = [None if value is None else read(value) for value in found[name]]
    return list(map(make, *(found.get(name, repeat(None)) for name in names)))


def insert(db: Connection, table: str, columns: str, rows: Sequence[Row], on_conflict: str = "DO NOTHING") -> int:
    """Says how many rows were written."""
    if not rows:
        return 0
    # Binding a NULL is slow, and most optional columns are empty throughout.
    named = zip(columns.split(", "), zip(*rows, strict=True), strict=True)
    filled = {name: values for name, values in named if values[0] is not None or values.count(None) < len(rows)}
    flat: list[Any] = [None] * (len(filled) * len(rows))
    for index, values in enumerate(filled.values()):
        flat[index :: len(filled)] = values
    written, step = 0, len(filled) * _ROWS_IN_A_STATEMENT
    for start in range(0, len(flat), step):
        parameters = flat[start : start + step]
        sql = _statement(db.is_sqlite, table, tuple(filled), len(parameters) // len(filled), on_conflict)
        written += db.run(sql, *parameters)
    if not db.is_sqlite:
        _analyse_if_new(db, table, written)
    return written


def add(db: Connection, table: str, keys: str, column: str, amounts: Mapping[Any, int]) -> None:
    """Add to one column of counters, making the rows that are missing."""
    rows = [(*key, amount) for key, amount in amounts.items() if amount]
    addition = f"({keys}) DO UPDATE SET {column} = {table}.{column} + excluded.{column}"
    insert(db, table, f"{keys}, {column}", rows, addition)


def analyse(db: Connection, *tables: str) -> None:
    """Without statistics, PostgreSQL reads all of a rollout's rows to find a few.

    Autovacuum gathers them only after a minute, and cannot see the rows of a replay before it ends.
    """
    if not db.is_sqlite:
        db.run(f"ANALYZE (SKIP_LOCKED) {', '.join(tables)}")


def _analyse_if_new(db: Connection, table: str, written: int) -> None:
    so_far = db.connection.info.setdefault("rows written", Counter())
    so_far[table] += written
    if so_far[table] - written < _ROWS_TO_ANALYSE <= so_far[table]:
        known = "SELECT 1 FROM pg_stats WHERE schemaname = current_schema AND tablename = ? LIMIT 1"
        if not db.value(known, table):
            analyse(db, table)


@lru_cache(maxsize=256)
def _statement(is_sqlite: bool, table: str, columns: tuple[str, ...], rows: int, on_conflict: str) -> str:
    values = ", ".join([f"({', '.join('?' * len(columns))})"] * rows)
    # An error undoes the whole transaction anyway, so SQLite need not journal each statement as well.
    verb = "INSERT OR FAIL" if is_sqlite else "INSERT"
    return f"{verb} INTO {table} ({', '.join(columns)}) VALUES {values} ON CONFLICT {on_conflict}"
