"""The tables of the records.

Times are seconds since 1970. JSON is kept as text, which both databases store unchanged.
"""

from typing import Any

from sqlalchemy import DDL, BigInteger, Double, Index, Text, event
from sqlalchemy import text as sql
from sqlmodel import Field, SQLModel

# Rows are never validated, so no start should wait for pydantic to build their validators.
SQLModel.model_config["defer_build"] = True

#: Rows in the order of their key, with no second tree to look through.
CLUSTERED = {"sqlite_with_rowid": False}


def key(**options: Any) -> Any:
    """A part of the primary key."""
    return Field(primary_key=True, **options)


def double(**options: Any) -> Any:
    return Field(sa_type=Double, **options)


def big(**options: Any) -> Any:
    return Field(sa_type=BigInteger, **options)


def customer_text() -> Any:
    """A column that may hold a customer's words, and so can be emptied."""
    return Field(default=None, sa_type=Text, sa_column_kwargs={"info": {"customer_text": True}})


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=sql(where), postgresql_where=sql(where))


class RolloutRow(SQLModel, table=True):
    """Every write to a rollout first locks this row."""

    __tablename__ = "rollouts"

    id: int = key(default=None)
    name: str = Field(unique=True)
    #: Goes up whenever the contract or the ladder changes, so that a replica knows when to read them again.
    epoch: int = 0
    subject_key: str
    #: The latest time at which windows were closed. A replay never judges as of an earlier one.
    clock: float = double(default=0)
    has_erased: bool | None = None


class TaskRow(SQLModel, table=True):
    __tablename__ = "tasks"
    __table_args__ = (
        Index("tasks_by_time", "rollout", "at", "lot"),
        partial_index("tasks_by_thread", "rollout", "thread", where="thread IS NOT NULL"),
        CLUSTERED,
    )

    rollout: int = key()
    id: str = key()
    at: float = double()
    thread: str | None
    input: str | None = customer_text()
    language: str
    cohort: str
    subject: str | None
    labels: str | None = customer_text()
    segment: int
    #: The contract's version when the task came.
    version: str
    #: A hash of the id, which orders tasks of the same time.
    lot: int = big()
    #: The last replay that held this task, or 0.
    replay: int
    superseded: bool | None
    #: Its text is gone, and so is that of every record that comes for it.
    erased: bool | None = None
    #: A digest of the reply that its readings are of. Once that has changed, only those after `read_after` count.
    read_text: int | None = big(default=None)
    read_after: float | None = double(default=None)


class DecisionRow(SQLModel, table=True):
    __tablename__ = "decisions"
    __table_args__ = CLUSTERED

    rollout: int = key()
    task_id: str = key()
    version: str = key()
    at: float = double()
    behaviour: str
    text: str | None = customer_text()
    actions: str | None = customer_text()
    sources: str | None = customer_text()
    model: str | None
    prompt: str | None
    knowledge: str | None
    cost: float | None = double()
    latency_ms: float | None = double()
    error: str | None = customer_text()
    read: str | None = customer_text()
    erased: bool | None = None
    input_tokens: int | None = big()
    output_tokens: int | None = big()


def _by_thread(table: str) -> tuple[Index, dict[str, bool]]:
    """A record that names only a thread is known by that. Its `task_id` is empty until it has a task."""
    where = "thread IS NOT NULL"
    return (partial_index(f"{table}_by_thread", "rollout", "thread", "digest", where=where, unique=True), CLUSTERED)


class OutcomeRow(SQLModel, table=True):
    __tablename__ = "outcomes"
    __table_args__ = _by_thread("outcomes")

    rollout: int = key()
    task_id: str = key()
    digest: int = big(primary_key=True)
    thread: str | None
    id: str | None
    at: float = double()
    status: str | None
    behaviour: str | None
    text: str | None = customer_text()
    actions: str | None = customer_text()
    sources: str | None = customer_text()
    saw: str | None
    reason: str | None = customer_text()
    author: str | None
    closes: bool | None
    own: bool | None
    erased: bool | None = None


class ReviewRow(SQLModel, table=True):
    __tablename__ = "reviews"

    rollout: int = key()
    task_id: str = key()
    digest: int = big(primary_key=True)
    version: str
    at: float = double()
    author: str | None
    correct: bool | None
    checks: str | None
    veto: str | None
    note: str | None = customer_text()
    erased: bool | None = None


class SignalRow(SQLModel, table=True):
    __tablename__ = "signals"
    __table_args__ = _by_thread("signals")

    rollout: int = key()
    task_id: str = key()
    digest: int = big(primary_key=True)
    thread: str | None
    name: str
    at: float = double()


# Records that name a thread share one task_id until they are linked. Statistics taken just then would have
# PostgreSQL read all of them to find a task's.
for _table in ("outcomes", "signals"):
    _many_tasks = DDL(f"ALTER TABLE {_table} ALTER task_id SET (n_distinct = -0.5)")  # type: ignore[no-untyped-call]
    event.listen(SQLModel.metadata.tables[_table], "after_create", _many_tasks.execute_if(dialect="postgresql"))


class ReceiptRow(SQLModel, table=True):
    __tablename__ = "receipts"

    rollout: int = key()
    task_id: str = key()
    digest: int = big(primary_key=True)
    grant_id: str | None
    at: float = double()
    status: str | None
    actions: str | None = customer_text()
    verified: bool | None
    erased: bool | None = None


class ErasureRow(SQLModel, table=True):
    """When a subject, known by its keyed hash, was last erased."""

    __tablename__ = "erasures"

    rollout: int = key()
    subject: str = key()
    at: float = double()


class ConflictRow(SQLModel, table=True):
    """A copy of a task or decision that differs from the one which stands."""

    __tablename__ = "conflicts"

    rollout: int = key()
    kind: str = key()
    task_id: str = key()
    digest: int = big(primary_key=True)


class UnmatchedRow(SQLModel, table=True):
    """An id that records point to, and whose task has not come."""

    __tablename__ = "strays"

    rollout: int = key()
    task_id: str = key()


class BeatRow(SQLModel, table=True):
    """A time at which an outcome came. Kept only under `on_silence: did_nothing`."""

    __tablename__ = "beats"
    __table_args__ = CLUSTERED

    rollout: int = key()
    at: float = double(primary_key=True)


class SilenceRow(SQLModel, table=True):
    """A task whose window closed in silence, with no proof so far that outcomes were flowing."""

    __tablename__ = "silences"
    __table_args__ = CLUSTERED

    rollout: int = key()
    at: float = double(primary_key=True)
    task_id: str = key()


class GapRow(SQLModel, table=True):
    """A time from which records are lost: to a restore, or to Kafka's retention."""

    __tablename__ = "gaps"

    id: int = key(default=None)
    rollout: int
    #: The kinds of record that cannot be read again, with spaces between them.
    kinds: str
    began: float = double()
    ended: float = double()
    cause: str
    #: Grants and orders are lost too.
    is_restore: bool
    #: A person has answered for what was spent and written in it.
    is_waived: bool


class SignalSpanRow(SQLModel, table=True):
    """A time in which no two signals are further apart than `silent_after`."""

    __tablename__ = "signal_spans"

    rollout: int = key()
    #: Empty where it holds for all.
    topic: str = key()
    began: float = double(primary_key=True)
    ended: float = double()


class ReadRow(SQLModel, table=True):
    """What a read tool answered while an agent was deciding a task."""

    __tablename__ = "reads"

    rollout: int = key()
    task_id: str = key()
    digest: int = big(primary_key=True)
    answer: str | None = customer_text()


class TraceRow(SQLModel, table=True):
    """The span under which all further work on a task is traced. Only a sampled task has one."""

    __tablename__ = "traces"

    rollout: int = key()
    task_id: str = key()
    traceparent: str


class BillRow(SQLModel, table=True):
    """What the calls of one version cost on one day."""

    __tablename__ = "bills"

    rollout: int = key()
    version: str = key()
    day: int = key()
    calls: int = big()
    cost: float = double()


class CallRow(SQLModel, table=True):
    """An agent call that is still owed."""

    __tablename__ = "calls"
    __table_args__ = (Index("calls_by_time", "rollout", "version", "free_at"),)

    rollout: int = key()
    task_id: str = key()
    version: str = key()
    #: When the present lease ends. Before the first lease, when the task came.
    free_at: float = double()
    #: The calls that were begun, and that no worker has seen to their end.
    tries: int | None = None


class OutageRow(SQLModel, table=True):
    """Why the calls of a version or a judge are being put off. The next one that is answered deletes it."""

    __tablename__ = "outages"

    rollout: int = key()
    #: As in `bills`.
    account: str = key()
    since: float = double()
    cause: str


_TABLES = SQLModel.metadata.tables
ROLLOUTS = _TABLES["rollouts"]
TASKS = _TABLES["tasks"]
DECISIONS = _TABLES["decisions"]
OUTCOMES = _TABLES["outcomes"]
REVIEWS = _TABLES["reviews"]
SIGNALS = _TABLES["signals"]
RECEIPTS = _TABLES["receipts"]
ERASURES = _TABLES["erasures"]
CONFLICTS = _TABLES["conflicts"]
UNMATCHED = _TABLES["strays"]
BEATS = _TABLES["beats"]
SILENCES = _TABLES["silences"]
GAPS = _TABLES["gaps"]
SIGNAL_SPANS = _TABLES["signal_spans"]
READS = _TABLES["reads"]
TRACES = _TABLES["traces"]
BILLS = _TABLES["bills"]
CALLS = _TABLES["calls"]
OUTAGES = _TABLES["outages"]
