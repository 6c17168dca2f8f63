"""The tables of comparisons, and the counters that make reading them cheap."""

from sqlalchemy import Index
from sqlmodel import SQLModel

from shadow.store.tables import CLUSTERED, big, customer_text, double, key, partial_index


class ComparisonRow(SQLModel, table=True):
    """One task for one version. It is stamped with its place in the evidence before its decision is read."""

    __tablename__ = "comparisons"
    __table_args__ = (partial_index("comparisons_due", "rollout", "due", where="due IS NOT NULL"), CLUSTERED)

    rollout: int = key()
    task_id: str = key()
    version: str = key()
    #: Empty for a task that is counted, but is no evidence.
    attempt: int | None
    position: int | None = big()
    #: `live` when the hashes picked it, whatever admission then made of its decision.
    mode: str
    aside: bool | None
    audited: bool | None
    #: For a task picked to go live, the revision under which it was.
    revision: int | None
    #: Its place in the evidence that it shares with other segments.
    pool: int | None
    pool_position: int | None = big()
    #: Empty until the task has been counted.
    facts: str | None
    #: When time alone will change the facts.
    due: float | None = double()
    #: For the sample that people read in full.
    drawn: bool | None


class CheckRow(SQLModel, table=True):
    """A judge's answer on one decision. Until it has come, the row is the lease on the work."""

    __tablename__ = "checks"
    __table_args__ = (partial_index("checks_owed", "rollout", "name", "free_at", where="finding IS NULL"), CLUSTERED)

    rollout: int = key()
    task_id: str = key()
    version: str = key()
    name: str = key()
    #: Of the check as it was stated. An answer to another question is no answer to this one.
    fingerprint: str
    #: The task's time.
    at: float = double()
    free_at: float = double()
    finding: str | None
    reason: str | None = customer_text()
    blame: str | None
    #: For a reading, a digest of the reply that it is of.
    read_text: int | None = big(default=None)
    #: As in `calls`.
    tries: int | None = None


class CertificateRow(SQLModel, table=True):
    """One calibration of a model check. The newest for a fingerprint stands."""

    __tablename__ = "certificates"

    id: int = key(default=None)
    rollout: int
    name: str
    fingerprint: str
    at: float = double()
    #: The model that really answered.
    model: str | None
    #: The lower bounds.
    true_positive_rate: float = double()
    true_negative_rate: float = double()
    #: The whole calibration, as JSON.
    document: str


class TotalRow(SQLModel, table=True):
    """How many of a segment's tasks have these facts, on one day or (day -1) in all."""

    __tablename__ = "totals"
    __table_args__ = CLUSTERED

    rollout: int = key()
    version: str = key()
    day: int = key()
    segment: int = key()
    facts: str = key()
    tasks: int = big()


class TapeRow(SQLModel, table=True):
    """An attempt's evidence is a tape, with one position for each task."""

    __tablename__ = "tapes"

    attempt: int = key(sa_column_kwargs={"autoincrement": False})
    size: int = big()
    #: The time of the newest outcome or review.
    heard_at: float = double()
    #: Its size when an upgrade changed how tasks count. Of those before, only a reading can raise the alarm.
    watched_from: int | None = big()


class TapeDayRow(SQLModel, table=True):
    """A tape's judged tasks that are dated on one day."""

    __tablename__ = "tape_days"
    __table_args__ = CLUSTERED

    attempt: int = key()
    day: int = key()
    tasks: int = big()
    last_position: int = big()


class BucketRow(SQLModel, table=True):
    """Which positions in one stretch of a tape have these facts, as a bit mask."""

    __tablename__ = "buckets"
    __table_args__ = CLUSTERED

    attempt: int = key()
    bucket: int = key()
    facts: str = key()
    positions: int = big()


class TurnRow(SQLModel, table=True):
    """A task that is not the first of its thread on a tape, and the position of the one that is."""

    __tablename__ = "turns"
    __table_args__ = (Index("turns_by_lead", "attempt", "lead"), CLUSTERED)

    attempt: int = key()
    position: int = big(primary_key=True)
    lead: int = big()


class SummaryRow(SQLModel, table=True):
    """A summary of a part of a tape. A change to a task there, or to a thread that begins there, deletes it."""

    __tablename__ = "summaries"

    attempt: int = key()
    node: int = key()
    summary: str


class UnreadRow(SQLModel, table=True):
    """The task at a position of a tape, for as long as it waits for a person's reading."""

    __tablename__ = "unread"
    __table_args__ = CLUSTERED

    attempt: int = key()
    position: int = big(primary_key=True)
    task_id: str
    since: float = double()


class ReaderAuditRow(SQLModel, table=True):
    """A task that both a person and a model have read."""

    __tablename__ = "reader_audits"
    __table_args__ = (Index("reader_audits_by_time", "rollout", "reader", "segment", "is_same", "at", "task_id"),)

    rollout: int = key()
    task_id: str = key()
    version: str = key()
    segment: int
    #: When the second of them did.
    at: float = double()
    reader: str
    #: What the person found, and whether the model found that too.
    is_same: bool
    is_right: bool


class SubjectRow(SQLModel, table=True):
    """How much of an attempt's evidence the subjects in one slot are behind.

    Subjects share a few thousand slots, so the table stays small, and a share is at worst a little overstated.
    """

    __tablename__ = "subjects"
    __table_args__ = CLUSTERED

    attempt: int = key()
    slot: int = key()
    tasks: int = big()


_TABLES = SQLModel.metadata.tables
COMPARISONS = _TABLES["comparisons"]
CHECKS = _TABLES["checks"]
CERTIFICATES = _TABLES["certificates"]
TOTALS = _TABLES["totals"]
TAPES = _TABLES["tapes"]
TAPE_DAYS = _TABLES["tape_days"]
BUCKETS = _TABLES["buckets"]
TURNS = _TABLES["turns"]
SUMMARIES = _TABLES["summaries"]
UNREAD = _TABLES["unread"]
READER_AUDITS = _TABLES["reader_audits"]
SUBJECTS = _TABLES["subjects"]
