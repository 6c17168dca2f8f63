"""The tables of the ladder."""

import json

from sqlalchemy import (
    DDL,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    String,
    Table,
    UniqueConstraint,
    event,
)
from sqlmodel import Field, SQLModel

from shadow.store.tables import METADATA, key, partial_index, required


class LadderRow(SQLModel, table=True):
    """What holds for a rollout as a whole."""

    __tablename__ = "ladders"

    rollout: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    revision: int = 0
    #: The last revision that applied in full, while what later ones loosen waits for a person's approval.
    loosened_since: int | None = None
    replays: int = 0
    #: `paused` or `halted`, by a person.
    stopped: str | None = None
    stopped_by: str | None = None
    stopped_because: str | None = None


#: A halt that waits for its rollout's lock. On SQLite it is a file, since no row can be written meanwhile.
HALT_REQUESTS = Table(
    "halt_requests",
    METADATA,
    key("id", String),
    # The rollout's.
    required("name", String),
    required("at", Double),
    required("actor", String),
    required("reason", String),
)


class RevisionRow(SQLModel, table=True):
    __tablename__ = "revisions"

    rollout: int = Field(primary_key=True)
    number: int = Field(primary_key=True)
    at: float = Field(sa_type=Double)
    #: The contract as JSON, with its `${ENV}` references unresolved.
    document: str
    #: Who applied it, unless it came of a replica's file.
    applied_by: str | None = None


class VersionRow(SQLModel, table=True):
    __tablename__ = "versions"
    __table_args__ = (UniqueConstraint("rollout", "label", name="versions_by_label"),)

    id: int = Field(primary_key=True, default=None)
    rollout: int
    label: str
    #: `agent`, `candidate`, `former` (replaced, and still serving) or `idle` (gets no new tasks).
    role: str
    began_at: float = Field(sa_type=Double)
    #: The agent's part of the contract as JSON, so that a former version can still be called.
    settings: str | None = None
    model: str | None = None
    #: The highest open stage. Empty means the first.
    open_to: str | None = None
    #: The stage on which its segments start. Empty until a service has run it.
    entry: str | None = None
    #: Where rollbacks have lowered that: a JSON list of a language, a cohort (each null for all) and a stage.
    lowered: str | None = None
    #: The version that this one is under another model.
    family: str | None = None
    #: The version whose rungs it is on trial for.
    succeeds: str | None = None
    #: Higher for a later version. Becoming the contract's agent makes one the latest, however long it has been known.
    recency: int = 0
    #: The weakest level that a worker of a python agent has reported.
    isolation: str | None = None


class SegmentRow(SQLModel, table=True):
    __tablename__ = "segments"
    __table_args__ = (UniqueConstraint("rollout", "language", "cohort", name="segments_by_name"),)

    id: int = Field(primary_key=True, default=None)
    rollout: int
    language: str
    cohort: str


class AttemptRow(SQLModel, table=True):
    """One version and segment on one rung. The one that has not ended is the segment's place."""

    __tablename__ = "attempts"
    __table_args__ = (
        Index("attempts_by_rung", "rollout", "version", "segment", "stage"),
        partial_index(
            "attempts_present", "rollout", "version", "segment", where="ended_at IS NULL AND pool IS NULL", unique=True
        ),
    )

    id: int = Field(primary_key=True, default=None)
    rollout: int
    version: str
    segment: int
    stage: str
    #: 1 for the first at this rung. Each further one halves α.
    number: int
    revision: int
    began_at: float = Field(sa_type=Double)
    ended_at: float | None = Field(sa_type=Double, default=None)
    #: Set, with no segment, on the attempt that the members of a pool share.
    pool: str | None = None
    #: That shared attempt, for a member.
    pooled_in: int | None = None
    left_pool: bool = False
    #: The decisions on which a veto rule could not be evaluated, and which a person's `retry` has put behind it.
    excused: int = 0
    #: If the segment went live before its first write, the bar that `writes_agreed` has yet to prove.
    writes_bar: float | None = Field(sa_type=Double, default=None)


class ApprovalRow(SQLModel, table=True):
    """A person's leave for one version to open one stage. Opening it, or a new revision, uses it up."""

    __tablename__ = "approvals"

    rollout: int = Field(primary_key=True)
    version: str = Field(primary_key=True)
    stage: str = Field(primary_key=True)
    actor: str
    at: float = Field(sa_type=Double)


class ResultRow(SQLModel, table=True):
    """A run that a stage can require, with the conditions for which it holds."""

    __tablename__ = "results"
    __table_args__ = (Index("results_by_version", "rollout", "version", "requirement"),)

    id: int = Field(primary_key=True, default=None)
    rollout: int
    requirement: str
    version: str
    model: str | None
    prompt: str | None
    knowledge: str | None
    #: Hashes: of the guardrails, of how the agent and the test are set up, and of their files' content.
    guardrails: str
    setup: str
    files: str
    began_at: float = Field(sa_type=Double)
    #: While it runs, when another process may take it over.
    free_at: float | None = Field(sa_type=Double)
    #: These are empty until it has ended.
    passed: bool | None
    summary: str | None
    #: A JSON list of those that it holds for. Empty for all.
    languages: str | None
    document: str | None

    @property
    def tested_languages(self) -> list[str] | None:
        return None if self.languages is None else list(json.loads(self.languages))


#: What an agent or a judge has said in a run that has not ended.
ANSWERS = Table(
    "answers",
    METADATA,
    key("result", Integer),
    key("name", String),
    required("body", String),
    sqlite_with_rowid=False,
)


class IncidentRow(SQLModel, table=True):
    """The first veto of a version opens one, and later ones join it until a person clears it."""

    __tablename__ = "incidents"
    __table_args__ = (Index("incidents_by_rollout", "rollout", "cleared_at"),)

    id: int = Field(primary_key=True, default=None)
    rollout: int
    version: str
    #: The version's at the time. Every version with a higher one is held back.
    recency: int
    kind: str
    task_id: str
    happened_at: float = Field(sa_type=Double)
    opened_at: float = Field(sa_type=Double)
    #: When the last grant that was already being carried out had its receipt.
    contained_at: float | None = Field(sa_type=Double, default=None)
    cleared_at: float | None = Field(sa_type=Double, default=None)
    cleared_by: str | None = None
    cleared_because: str | None = None


class VetoRow(SQLModel, table=True):
    """Kept after it is cleared, so that a redelivery does not raise it again."""

    __tablename__ = "vetoes"
    __table_args__ = (Index("vetoes_by_incident", "incident", "at"), Index("vetoes_by_task", "rollout", "task_id"))

    rollout: int = Field(primary_key=True)
    version: str = Field(primary_key=True)
    task_id: str = Field(primary_key=True)
    kind: str = Field(primary_key=True)
    reason: str
    at: float = Field(sa_type=Double)
    incident: int


#: One event, chained to the one before by its hash. It holds no customer's text.
AUDIT = Table(
    "audit",
    METADATA,
    key("rollout", Integer),
    key("number", BigInteger),
    required("at", Double),
    required("actor", String),
    required("event", String),
    required("details", String),
    required("hash", String),
    Index("audit_by_event", "rollout", "event", "number"),
)

#: The end of the chain, without which its last rows could be removed unnoticed.
AUDIT_HEADS = Table(
    "audit_heads",
    METADATA,
    key("rollout", Integer),
    required("number", BigInteger),
    required("hash", String),
)

#: Counts the turns of a rollout that has been served, so that a witness outside can tell that some are lost.
SERIALS = Table(
    "serials",
    METADATA,
    key("rollout", Integer),
    required("serial", BigInteger),
    # No transaction in this database has a serial between these two.
    required("skipped_from", BigInteger),
    required("skipped_to", BigInteger),
)

#: What no copy of the database keeps intact. A migration that rewrites this table halts every rollout.
SEALS = Table(
    "seals",
    METADATA,
    key("rollout", Integer),
    required("seal", String),
)


# Neither a standby nor a base backup gets the rows of an unlogged table.
_unlogged = DDL("ALTER TABLE seals SET UNLOGGED")  # type: ignore[no-untyped-call]
event.listen(METADATA.tables["seals"], "after_create", _unlogged.execute_if(dialect="postgresql"))


class WideningRow(SQLModel, table=True):
    """An earlier revision whose narrower limits still bind a stage, until its rung is earned again or approved."""

    __tablename__ = "widenings"

    rollout: int = Field(primary_key=True)
    stage: str = Field(primary_key=True)
    revision: int = Field(primary_key=True)


#: Leave to carry out one stored decision, once. A task never gets a second.
GRANTS = Table(
    "grants",
    METADATA,
    key("id", String),
    required("rollout", Integer),
    required("task_id", String),
    Column("thread", String),
    required("version", String),
    required("segment", Integer),
    required("stage", String),
    required("revision", Integer),
    Column("approved_by", String),
    required("at", Double),
    required("expires_at", Double),
    # In millionths, rounded up.
    required("amount", BigInteger),
    required("cost", BigInteger),
    required("state", String),
    # When it was redeemed, revoked or expired.
    Column("ended_at", Double),
    # What its receipts say.
    Column("went", String),
    # How many events of people its thread had when it was made. One more ends it, whatever that one's date.
    Column("replies", Integer),
    # Whoever asked for it has not yet said that the answer came. Null is no.
    Column("is_tentative", Boolean),
    UniqueConstraint("rollout", "task_id", name="grants_by_task"),
    Index("grants_by_time", "rollout", "at", "stage", "amount", "cost"),
    partial_index("grants_open", "rollout", "expires_at", where="state = 'open'"),
    partial_index("grants_unused", "rollout", "ended_at", where="state IN ('expired', 'revoked', 'halted')"),
    partial_index("grants_undone", "rollout", "ended_at", where="went IN ('failed', 'partial', 'undone')"),
    partial_index("grants_unknown", "rollout", "ended_at", where="state = 'redeemed' AND went IS NULL"),
)

#: Why a task that the hashes picked went to a person.
REFUSALS = Table(
    "refusals",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    required("version", String),
    required("mode", String),
    required("reason", String),
    required("at", Double),
    # The stage whose budget had no room, if that is why.
    Column("budget", String),
    # Set if a person may approve it.
    Column("held_at", Double),
    # As for a grant.
    Column("replies", Integer),
    Column("declined_by", String),
    Column("declined_because", String),
    # As JSON, the code of each cause, and the tool, stage or veto that it is about.
    Column("causes", String),
    partial_index("refusals_held", "rollout", "held_at", where="held_at IS NOT NULL"),
    partial_index("refusals_by_budget", "rollout", "at", where="budget IS NOT NULL"),
)

#: Why a task goes to a person, where its stored records do not show it.
DOUBTS = Table(
    "doubts",
    METADATA,
    key("rollout", Integer),
    # The id of a task or a thread, or a version and a task. The cause says which.
    key("about", String),
    key("cause", String),
    required("at", Double),
    partial_index("doubts_on_decisions", "rollout", where="cause = 'other_decision'"),
)

#: A task on which a receipt shows an action that no redeemed grant covers.
#:
#: The vetoes cannot tell: a rule or a reviewer may have raised one of the same kind on the task before.
UNAUTHORISED = Table(
    "unauthorised",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    # When that first became known.
    required("at", Double),
)

#: When a write that `once_per` limits was last granted, or done by a person. It binds every rollout.
ONCES = Table(
    "onces",
    METADATA,
    key("rollout", Integer),
    key("digest", BigInteger),
    required("at", Double),
    # The latest of those writes that no grant covers.
    Column("ungranted_at", Double),
    # When the last one became known, whatever its date.
    Column("learned_at", Double),
    Index("onces_by_digest", "digest", "at"),
)

#: A condition that people have been told of, so that they are told once.
NOTICES = Table(
    "notices",
    METADATA,
    key("rollout", Integer),
    key("condition", String),
    required("at", Double),
)

#: What the controller last found in each segment of a version. Only pages read it.
OUTLINES = Table(
    "outlines",
    METADATA,
    key("rollout", Integer),
    key("version", String),
    required("at", Double),
    required("document", String),
)

#: An unread task that has been handed to one reader, and for a while goes to no other.
CLAIMS = Table(
    "claims",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    key("version", String),
    required("holder", String),
    required("until", Double),
)

#: A named token for the API.
TOKENS = Table(
    "tokens",
    METADATA,
    key("hash", String),
    required("name", String),
    required("role", String),
    required("added_at", Double),
    required("added_by", String),
    Column("revoked_at", Double),
    Column("revoked_by", String),
    # The names of those that it is limited to, with spaces between them. NULL is every rollout.
    Column("rollouts", String),
    Column("expires_at", Double),
    partial_index("tokens_by_name", "name", where="revoked_at IS NULL", unique=True),
)

#: A login to the console.
SESSIONS = Table(
    "sessions",
    METADATA,
    key("hash", String),
    required("name", String),
    # Ties it to the token that logged in, so that it ends with that token.
    required("proof", String),
    # In its place, the roles that single sign-on gave.
    Column("roles", String),
    required("expires_at", Double),
)

#: What a team's contract may name. It goes by the rollout's name, since it comes before the rollout does.
ALLOWANCES = Table(
    "allowances",
    METADATA,
    key("name", String),
    required("document", String),
    required("set_at", Double),
    required("set_by", String),
)

#: A contract that waits to be tried out by a worker, while whoever applied it waits for the answer.
PROPOSALS = Table(
    "proposals",
    METADATA,
    key("name", String),
    required("id", String),
    required("asked", String),
    required("until", Double),
    required("is_taken", Boolean),
    Column("answer", String),
)


LADDERS = METADATA.tables["ladders"]
REVISIONS = METADATA.tables["revisions"]
VERSIONS = METADATA.tables["versions"]
SEGMENTS = METADATA.tables["segments"]
ATTEMPTS = METADATA.tables["attempts"]
APPROVALS = METADATA.tables["approvals"]
RESULTS = METADATA.tables["results"]
INCIDENTS = METADATA.tables["incidents"]
VETOES = METADATA.tables["vetoes"]
WIDENINGS = METADATA.tables["widenings"]
