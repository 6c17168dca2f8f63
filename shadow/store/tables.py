"""The tables of the records.

Times are seconds since 1970. JSON is kept as text, which both databases store unchanged. A table without
SQLite's rowid has its rows in the order of their key, with no second tree to look through.
"""

from typing import Any

from sqlalchemy import DDL, BigInteger, Boolean, Column, Double, Index, Integer, String, Table, Text, event
from sqlalchemy import text as sql
from sqlalchemy.types import TypeEngine
from sqlmodel import SQLModel

# Rows are never validated, so no start should wait for pydantic to build their validators.
SQLModel.model_config["defer_build"] = True

METADATA = SQLModel.metadata


def key(name: str, kind: type[TypeEngine[Any]]) -> Column[Any]:
    """A part of the primary key."""
    return Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: type[TypeEngine[Any]], *, unique: bool = False) -> Column[Any]:
    return Column(name, kind, nullable=False, unique=unique)


def customer_text(name: str, kind: type[TypeEngine[Any]] = Text) -> Column[Any]:
    """A column that may hold a customer's words, and so is emptied by an erasure."""
    return Column(name, kind, info={"customer_text": True})


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=sql(where), postgresql_where=sql(where))


#: Every write to a rollout first locks this row.
ROLLOUTS = Table(
    "rollouts",
    METADATA,
    Column("id", Integer, primary_key=True),
    required("name", String, unique=True),
    # Goes up whenever the contract or the ladder changes, so that a replica knows when to read them again.
    required("epoch", Integer),
    required("subject_key", String),
    # The latest time at which windows were closed. A replay never judges as of an earlier one.
    required("clock", Double),
    Column("has_erased", Boolean),
)

TASKS = Table(
    "tasks",
    METADATA,
    key("rollout", Integer),
    key("id", String),
    required("at", Double),
    Column("thread", String),
    customer_text("input"),
    required("language", String),
    required("cohort", String),
    Column("subject", String),
    customer_text("labels"),
    required("segment", Integer),
    # The contract's version when the task came.
    required("version", String),
    # A hash of the id, which orders tasks of the same time.
    required("lot", BigInteger),
    # The last replay that held this task, or 0.
    required("replay", Integer),
    Column("superseded", Boolean),
    # Its text is gone, and so is that of every record that comes for it.
    Column("erased", Boolean),
    # A digest of the reply that its readings are of. Once that has changed, only those after `read_after` count.
    Column("read_text", BigInteger),
    Column("read_after", Double),
    # The one that it was given. One that is found is in `rollout/topics`.
    customer_text("topic"),
    Index("tasks_by_time", "rollout", "at", "lot"),
    partial_index("tasks_by_thread", "rollout", "thread", where="thread IS NOT NULL"),
    sqlite_with_rowid=False,
)

DECISIONS = Table(
    "decisions",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    key("version", String),
    required("at", Double),
    required("behaviour", String),
    customer_text("text"),
    customer_text("actions"),
    customer_text("sources"),
    Column("model", String),
    Column("prompt", String),
    Column("knowledge", String),
    Column("cost", Double),
    Column("latency_ms", Double),
    customer_text("error"),
    customer_text("read"),
    Column("erased", Boolean),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("trace_id", String),
    Column("unknown", Boolean),
    Column("confidence", Double),
    sqlite_with_rowid=False,
)


def _by_thread(table: str) -> Index:
    """A record that names only a thread is known by that. Its `task_id` is empty until it has a task."""
    where = "thread IS NOT NULL"
    return partial_index(f"{table}_by_thread", "rollout", "thread", "digest", where=where, unique=True)


OUTCOMES = Table(
    "outcomes",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    key("digest", BigInteger),
    Column("thread", String),
    Column("id", String),
    required("at", Double),
    Column("status", String),
    Column("behaviour", String),
    customer_text("text"),
    customer_text("actions"),
    customer_text("sources"),
    Column("saw", String),
    customer_text("reason"),
    Column("author", String),
    Column("closes", Boolean),
    Column("own", Boolean),
    Column("erased", Boolean),
    customer_text("results"),
    Column("handling_seconds", Double),
    _by_thread("outcomes"),
    sqlite_with_rowid=False,
)

REVIEWS = Table(
    "reviews",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    key("digest", BigInteger),
    required("version", String),
    required("at", Double),
    Column("author", String),
    Column("correct", Boolean),
    Column("checks", String),
    Column("veto", String),
    customer_text("note"),
    Column("erased", Boolean),
)

SIGNALS = Table(
    "signals",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    key("digest", BigInteger),
    Column("thread", String),
    required("name", String),
    required("at", Double),
    Column("value", Double),
    _by_thread("signals"),
    sqlite_with_rowid=False,
)


# Records that name a thread share one task_id until they are linked. Statistics taken just then would have
# PostgreSQL read all of them to find a task's.
for _table in (OUTCOMES, SIGNALS):
    _many_tasks = DDL(f"ALTER TABLE {_table.name} ALTER task_id SET (n_distinct = -0.5)")  # type: ignore[no-untyped-call]
    event.listen(_table, "after_create", _many_tasks.execute_if(dialect="postgresql"))

RECEIPTS = Table(
    "receipts",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    key("digest", BigInteger),
    Column("grant_id", String),
    required("at", Double),
    Column("status", String),
    customer_text("actions"),
    Column("verified", Boolean),
    Column("erased", Boolean),
    customer_text("results"),
)

#: When a subject, known by its keyed hash, was last erased.
ERASURES = Table(
    "erasures",
    METADATA,
    key("rollout", Integer),
    key("subject", String),
    required("at", Double),
)

#: A copy of a task or decision that differs from the one which stands.
CONFLICTS = Table(
    "conflicts",
    METADATA,
    key("rollout", Integer),
    key("kind", String),
    key("task_id", String),
    key("digest", BigInteger),
)

#: An id that records point to, and whose task has not come.
UNMATCHED = Table(
    "strays",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
)

#: A time at which an outcome came. Kept only under `on_silence: did_nothing`.
BEATS = Table(
    "beats",
    METADATA,
    key("rollout", Integer),
    key("at", Double),
    sqlite_with_rowid=False,
)

#: A task whose window closed in silence, with no proof so far that outcomes were flowing.
SILENCES = Table(
    "silences",
    METADATA,
    key("rollout", Integer),
    key("at", Double),
    key("task_id", String),
    sqlite_with_rowid=False,
)

#: A time from which records are lost: to a restore, or to Kafka's retention.
GAPS = Table(
    "gaps",
    METADATA,
    Column("id", Integer, primary_key=True),
    required("rollout", Integer),
    # The kinds of record that cannot be read again, with spaces between them.
    required("kinds", String),
    required("began", Double),
    required("ended", Double),
    required("cause", String),
    # Grants and orders are lost too.
    required("is_restore", Boolean),
    # A person has answered for what was spent and written in it.
    required("is_waived", Boolean),
)

#: A time in which no two signals are further apart than `silent_after`.
SIGNAL_SPANS = Table(
    "signal_spans",
    METADATA,
    key("rollout", Integer),
    # Empty where it holds for all.
    key("topic", String),
    key("began", Double),
    required("ended", Double),
)

#: What a read tool answered while an agent was deciding a task.
READS = Table(
    "reads",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    key("digest", BigInteger),
    customer_text("answer"),
)

#: The span under which all further work on a task is traced. Only a sampled task has one.
TRACES = Table(
    "traces",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    required("traceparent", String),
)

#: What the calls of one version cost on one day.
BILLS = Table(
    "bills",
    METADATA,
    key("rollout", Integer),
    key("version", String),
    key("day", Integer),
    required("calls", BigInteger),
    required("cost", Double),
)

#: An agent call that is still owed.
CALLS = Table(
    "calls",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    key("version", String),
    # When the present lease ends. Before the first lease, when the task came.
    required("free_at", Double),
    # The calls that were begun, and that no worker has seen to their end.
    Column("tries", Integer),
    Index("calls_by_time", "rollout", "version", "free_at"),
)

#: Why the calls of a version or a judge are being put off. The next one that is answered deletes it.
OUTAGES = Table(
    "outages",
    METADATA,
    key("rollout", Integer),
    # As in `bills`.
    key("account", String),
    required("since", Double),
    required("cause", String),
)
