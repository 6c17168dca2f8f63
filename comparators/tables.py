"""The tables of comparisons, and the counters that make reading them cheap."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, String, Table
from sqlmodel import Field, SQLModel

from shadow.store.tables import METADATA, customer_text, key, partial_index, required

#: One task for one version. It is stamped with its place in the evidence before its decision is read.
COMPARISONS = Table(
    "comparisons",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    key("version", String),
    # Empty for a task that is counted, but is no evidence.
    Column("attempt", Integer),
    Column("position", BigInteger),
    # `live` when the hashes picked it, whatever admission then made of its decision.
    required("mode", String),
    Column("aside", Boolean),
    Column("audited", Boolean),
    # For a task picked to go live, the revision under which it was.
    Column("revision", Integer),
    # Its place in the evidence that it shares with other segments.
    Column("pool", Integer),
    Column("pool_position", BigInteger),
    # Empty until the task has been counted.
    Column("facts", String),
    # When time alone will change the facts.
    Column("due", Double),
    # For the sample that people read in full.
    Column("drawn", Boolean),
    # Its stage's threshold when the task came, and whether that stage's `only` left it out.
    Column("min_confidence", Double),
    Column("outside", Boolean),
    # Where a signal is gated: the side that the hashes put it on, and its chances as in `Facts`.
    Column("picked", Boolean),
    Column("chance", Double),
    Column("rough_chance", Double),
    partial_index("comparisons_due", "rollout", "due", where="due IS NOT NULL"),
    sqlite_with_rowid=False,
)


class CheckRow(SQLModel, table=True):
    """A judge's answer on one decision. Until it has come, the row is the lease on the work."""

    __tablename__ = "checks"
    __table_args__ = (
        partial_index("checks_owed", "rollout", "name", "free_at", where="finding IS NULL"),
        {"sqlite_with_rowid": False},
    )

    rollout: int = Field(primary_key=True)
    task_id: str = Field(primary_key=True)
    version: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    #: Of the check as it was stated. An answer to another question is no answer to this one.
    fingerprint: str
    #: The task's time.
    at: float = Field(sa_type=Double)
    free_at: float = Field(sa_type=Double)
    finding: str | None
    reason: str | None = Field(default=None, sa_column=customer_text("reason"))
    blame: str | None
    #: For a reading, a digest of the reply that it is of.
    read_text: int | None = Field(sa_type=BigInteger, default=None)
    #: As in `calls`.
    tries: int | None = None


class CertificateRow(SQLModel, table=True):
    """One calibration of a model check. The newest for a fingerprint stands."""

    __tablename__ = "certificates"

    id: int = Field(primary_key=True, default=None)
    rollout: int
    name: str
    fingerprint: str
    at: float = Field(sa_type=Double)
    #: The model that really answered.
    model: str | None
    #: The lower bounds.
    true_positive_rate: float = Field(sa_type=Double)
    true_negative_rate: float = Field(sa_type=Double)
    #: The whole calibration, as JSON.
    document: str


#: How many of a segment's tasks have these facts, on one day or (day -1) in all.
TOTALS = Table(
    "totals",
    METADATA,
    key("rollout", Integer),
    key("version", String),
    key("day", Integer),
    key("segment", Integer),
    key("facts", String),
    required("tasks", BigInteger),
    sqlite_with_rowid=False,
)

#: An attempt's evidence is a tape, with one position for each task.
TAPES = Table(
    "tapes",
    METADATA,
    key("attempt", Integer),
    required("size", BigInteger),
    # The time of the newest outcome or review.
    required("heard_at", Double),
    # Its size when an upgrade changed how tasks count. Of those before, only a reading can raise the alarm.
    Column("watched_from", BigInteger),
)

#: A tape's judged tasks that are dated on one day.
TAPE_DAYS = Table(
    "tape_days",
    METADATA,
    key("attempt", Integer),
    key("day", Integer),
    required("tasks", BigInteger),
    required("last_position", BigInteger),
    sqlite_with_rowid=False,
)

#: Which positions in one stretch of a tape have these facts, as a bit mask.
BUCKETS = Table(
    "buckets",
    METADATA,
    key("attempt", Integer),
    key("bucket", Integer),
    key("facts", String),
    required("positions", BigInteger),
    sqlite_with_rowid=False,
)

#: A task that is not the first of its thread on a tape, and the position of the one that is.
TURNS = Table(
    "turns",
    METADATA,
    key("attempt", Integer),
    key("position", BigInteger),
    required("lead", BigInteger),
    Index("turns_by_lead", "attempt", "lead"),
    sqlite_with_rowid=False,
)

#: A summary of a part of a tape. A change to a task there, or to a thread that begins there, deletes it.
SUMMARIES = Table(
    "summaries",
    METADATA,
    key("attempt", Integer),
    key("node", Integer),
    required("summary", String),
)

#: The task at a position of a tape, for as long as it waits for a person's reading.
UNREAD = Table(
    "unread",
    METADATA,
    key("attempt", Integer),
    key("position", BigInteger),
    required("task_id", String),
    required("since", Double),
    sqlite_with_rowid=False,
)

#: A task that both a person and a model have read.
READER_AUDITS = Table(
    "reader_audits",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    key("version", String),
    required("segment", Integer),
    # When the second of them did.
    required("at", Double),
    required("reader", String),
    # What the person found, and whether the model found that too.
    required("is_same", Boolean),
    required("is_right", Boolean),
    Index("reader_audits_by_time", "rollout", "reader", "segment", "is_same", "at", "task_id"),
)

#: How much of an attempt's evidence the subjects in one slot are behind.
#:
#: Subjects share a few thousand slots, so the table stays small, and a share is at worst a little overstated.
SUBJECTS = Table(
    "subjects",
    METADATA,
    key("attempt", Integer),
    key("slot", Integer),
    required("tasks", BigInteger),
    sqlite_with_rowid=False,
)

#: Where a stage picks whole subjects: the position on a tape at which the subjects of one slot last counted as new.
VISITS = Table(
    "visits",
    METADATA,
    key("attempt", Integer),
    key("slot", Integer),
    required("position", BigInteger),
    sqlite_with_rowid=False,
)


CHECKS = METADATA.tables["checks"]
CERTIFICATES = METADATA.tables["certificates"]
