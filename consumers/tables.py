"""The tables of what came in."""

from sqlalchemy import Index, LargeBinary
from sqlmodel import Field, SQLModel

from shadow.store.tables import big, customer_text, double, key


class DeadLetterRow(SQLModel, table=True):
    """A rejected record. The same bytes are one dead letter, however often they come."""

    __tablename__ = "dead_letters"
    __table_args__ = (Index("dead_letters_by_time", "rollout", "at"),)

    rollout: int = key()
    id: str = key()
    kind: str
    at: float = double()
    topic: str | None
    place: str
    #: Who held the token with which a review was sent.
    sender: str | None
    #: Whose it is, as far as that could be read. The subject is a keyed hash.
    subject: str | None
    task_id: str | None
    thread: str | None
    #: A person has given it up. The row stays, so that a redelivery does not bring it back.
    dismissed: bool | None = None
    cause: str | None = customer_text()
    payload: bytes | None = Field(sa_type=LargeBinary, sa_column_kwargs={"info": {"customer_text": True}})


class IntakeRow(SQLModel, table=True):
    """How many new records of a kind were stored and rejected on one day."""

    __tablename__ = "intake"

    rollout: int = key()
    kind: str = key()
    day: int = key()
    stored: int = big()
    rejected: int = big()
    last_at: float = double()


class OffsetRow(SQLModel, table=True):
    """How far a Kafka partition is stored. It changes in the transaction that stores its records."""

    __tablename__ = "offsets"

    rollout: int = key()
    topic: str = key()
    number: int = key()
    next_offset: int = big()
    #: The time up to which it has been read.
    read_to: float = double()


class OutboxRow(SQLModel, table=True):
    """A message that has not been delivered yet."""

    __tablename__ = "outbox"
    __table_args__ = (Index("outbox_by_time", "rollout", "destination", "free_at"),)

    id: str = key()
    rollout: int
    #: As JSON, with its `${ENV}` references unresolved.
    destination: str
    key: str
    body: str | None = customer_text()
    at: float = double()
    #: When it may be tried next: after a sender's lease, or after a back-off.
    free_at: float = double()
    tries: int
    expires_at: float | None = double()
    #: Why the last try failed.
    failure: str | None = None


_TABLES = SQLModel.metadata.tables
DEAD_LETTERS = _TABLES["dead_letters"]
INTAKE = _TABLES["intake"]
OFFSETS = _TABLES["offsets"]
OUTBOX = _TABLES["outbox"]
