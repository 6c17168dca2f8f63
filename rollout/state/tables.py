"""The tables of the ladder."""

import json

from sqlalchemy import DDL, Index, UniqueConstraint, event
from sqlmodel import SQLModel

from shadow.store.tables import CLUSTERED, big, double, key, partial_index


class LadderRow(SQLModel, table=True):
    """What holds for a rollout as a whole."""

    __tablename__ = "ladders"

    rollout: int = key(sa_column_kwargs={"autoincrement": False})
    revision: int = 0
    #: The last revision that applied in full, while what later ones loosen waits for a person's approval.
    loosened_since: int | None = None
    replays: int = 0
    #: `paused` or `halted`, by a person.
    stopped: str | None = None
    stopped_by: str | None = None
    stopped_because: str | None = None


class HaltRequestRow(SQLModel, table=True):
    """A halt that waits for its rollout's lock. On SQLite it is a file, since no row can be written meanwhile."""

    __tablename__ = "halt_requests"

    id: str = key()
    #: The rollout's.
    name: str
    at: float = double()
    actor: str
    reason: str


class RevisionRow(SQLModel, table=True):
    __tablename__ = "revisions"

    rollout: int = key()
    number: int = key()
    at: float = double()
    #: The contract as JSON, with its `${ENV}` references unresolved.
    document: str


class VersionRow(SQLModel, table=True):
    __tablename__ = "versions"
    __table_args__ = (UniqueConstraint("rollout", "label", name="versions_by_label"),)

    id: int = key(default=None)
    rollout: int
    label: str
    #: `agent`, `candidate`, `former` (replaced, and still serving) or `idle` (gets no new tasks).
    role: str
    began_at: float = double()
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

    id: int = key(default=None)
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

    id: int = key(default=None)
    rollout: int
    version: str
    segment: int
    stage: str
    #: 1 for the first at this rung. Each further one halves α.
    number: int
    revision: int
    began_at: float = double()
    ended_at: float | None = double(default=None)
    #: Set, with no segment, on the attempt that the members of a pool share.
    pool: str | None = None
    #: That shared attempt, for a member.
    pooled_in: int | None = None
    left_pool: bool = False
    #: The decisions on which a veto rule could not be evaluated, and which a person's `retry` has put behind it.
    excused: int = 0
    #: If the segment went live before its first write, the bar that `writes_agreed` has yet to prove.
    writes_bar: float | None = double(default=None)


class ApprovalRow(SQLModel, table=True):
    """A person's leave for one version to open one stage. Opening it, or a new revision, uses it up."""

    __tablename__ = "approvals"

    rollout: int = key()
    version: str = key()
    stage: str = key()
    actor: str
    at: float = double()


class ResultRow(SQLModel, table=True):
    """A run that a stage can require, with the conditions for which it holds."""

    __tablename__ = "results"
    __table_args__ = (Index("results_by_version", "rollout", "version", "requirement"),)

    id: int = key(default=None)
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
    began_at: float = double()
    #: While it runs, when another process may take it over.
    free_at: float | None = double()
    #: These are empty until it has ended.
    passed: bool | None
    summary: str | None
    #: A JSON list of those that it holds for. Empty for all.
    languages: str | None
    document: str | None

    @property
    def tested_languages(self) -> list[str] | None:
        return None if self.languages is None else list(json.loads(self.languages))


class AnswerRow(SQLModel, table=True):
    """What an agent or a judge has said in a run that has not ended."""

    __tablename__ = "answers"
    __table_args__ = CLUSTERED

    result: int = key()
    name: str = key()
    body: str


class IncidentRow(SQLModel, table=True):
    """The first veto of a version opens one, and later ones join it until a person clears it."""

    __tablename__ = "incidents"
    __table_args__ = (Index("incidents_by_rollout", "rollout", "cleared_at"),)

    id: int = key(default=None)
    rollout: int
    version: str
    #: The version's at the time. Every version with a higher one is held back.
    recency: int
    kind: str
    task_id: str
    happened_at: float = double()
    opened_at: float = double()
    #: When the last grant that was already being carried out had its receipt.
    contained_at: float | None = double(default=None)
    cleared_at: float | None = double(default=None)
    cleared_by: str | None = None
    cleared_because: str | None = None


class VetoRow(SQLModel, table=True):
    """Kept after it is cleared, so that a redelivery does not raise it again."""

    __tablename__ = "vetoes"
    __table_args__ = (Index("vetoes_by_incident", "incident", "at"), Index("vetoes_by_task", "rollout", "task_id"))

    rollout: int = key()
    version: str = key()
    task_id: str = key()
    kind: str = key()
    reason: str
    at: float = double()
    incident: int


class AuditRow(SQLModel, table=True):
    """One event, chained to the one before by its hash. It holds no customer's text."""

    __tablename__ = "audit"
    __table_args__ = (Index("audit_by_event", "rollout", "event", "number"),)

    rollout: int = key()
    number: int = big(primary_key=True)
    at: float = double()
    actor: str
    event: str
    details: str
    hash: str


class AuditHeadRow(SQLModel, table=True):
    """The end of the chain, without which its last rows could be removed unnoticed."""

    __tablename__ = "audit_heads"

    rollout: int = key(sa_column_kwargs={"autoincrement": False})
    number: int = big()
    hash: str


class SerialRow(SQLModel, table=True):
    """Counts the turns of a rollout that has been served, so that a witness outside can tell that some are lost."""

    __tablename__ = "serials"

    rollout: int = key(sa_column_kwargs={"autoincrement": False})
    serial: int = big()
    #: No turn in this database has a serial between these two.
    skipped_from: int = big()
    skipped_to: int = big()


class SealRow(SQLModel, table=True):
    """What no copy of the database keeps intact. A migration that rewrites this table halts every rollout."""

    __tablename__ = "seals"

    rollout: int = key(sa_column_kwargs={"autoincrement": False})
    seal: str


# Neither a standby nor a base backup gets the rows of an unlogged table.
_unlogged = DDL("ALTER TABLE seals SET UNLOGGED")  # type: ignore[no-untyped-call]
event.listen(SQLModel.metadata.tables["seals"], "after_create", _unlogged.execute_if(dialect="postgresql"))


class WideningRow(SQLModel, table=True):
    """An earlier revision whose narrower limits still bind a stage, until its rung is earned again or approved."""

    __tablename__ = "widenings"

    rollout: int = key()
    stage: str = key()
    revision: int = key()


class GrantRow(SQLModel, table=True):
    """Leave to carry out one stored decision, once. A task never gets a second."""

    __tablename__ = "grants"
    __table_args__ = (
        UniqueConstraint("rollout", "task_id", name="grants_by_task"),
        Index("grants_by_time", "rollout", "at", "stage", "amount", "cost"),
        partial_index("grants_open", "rollout", "expires_at", where="state = 'open'"),
        partial_index("grants_unused", "rollout", "ended_at", where="state IN ('expired', 'revoked', 'halted')"),
        partial_index("grants_undone", "rollout", "ended_at", where="went IN ('failed', 'partial', 'undone')"),
        partial_index("grants_unknown", "rollout", "ended_at", where="state = 'redeemed' AND went IS NULL"),
    )

    id: str = key()
    rollout: int
    task_id: str
    thread: str | None
    version: str
    segment: int
    stage: str
    revision: int
    approved_by: str | None
    at: float = double()
    expires_at: float = double()
    #: In millionths, rounded up.
    amount: int = big()
    cost: int = big()
    state: str
    #: When it was redeemed, revoked or expired.
    ended_at: float | None = double()
    #: What its receipts say.
    went: str | None
    #: How many events of people its thread had when it was made. One more ends it, whatever that one's date.
    replies: int | None = None


class RefusalRow(SQLModel, table=True):
    """Why a task that the hashes picked went to a person."""

    __tablename__ = "refusals"
    __table_args__ = (
        partial_index("refusals_held", "rollout", "held_at", where="held_at IS NOT NULL"),
        partial_index("refusals_by_budget", "rollout", "at", where="budget IS NOT NULL"),
    )

    rollout: int = key()
    task_id: str = key()
    version: str
    mode: str
    reason: str
    at: float = double()
    #: The stage whose budget had no room, if that is why.
    budget: str | None
    #: Set if a person may approve it.
    held_at: float | None = double()
    #: As for a grant.
    replies: int | None = None
    declined_by: str | None = None
    declined_because: str | None = None
    #: As JSON, the code of each cause, and the tool, stage or veto that it is about.
    causes: str | None = None


class DoubtRow(SQLModel, table=True):
    """Why a task goes to a person, where its stored records do not show it."""

    __tablename__ = "doubts"
    __table_args__ = (partial_index("doubts_on_decisions", "rollout", where="cause = 'other_decision'"),)

    rollout: int = key()
    #: The id of a task or a thread, or a version and a task. The cause says which.
    about: str = key()
    cause: str = key()
    at: float = double()


class UnauthorisedRow(SQLModel, table=True):
    """A task on which a receipt shows an action that no redeemed grant covers.

    The vetoes cannot tell: a rule or a reviewer may have raised one of the same kind on the task before.
    """

    __tablename__ = "unauthorised"

    rollout: int = key()
    task_id: str = key()
    #: When that first became known.
    at: float = double()


class OnceRow(SQLModel, table=True):
    """When a write that `once_per` limits was last granted, or done by a person. It binds every rollout."""

    __tablename__ = "onces"
    __table_args__ = (Index("onces_by_digest", "digest", "at"),)

    rollout: int = key()
    digest: int = big(primary_key=True)
    at: float = double()
    #: The latest of those writes that no grant covers.
    ungranted_at: float | None = double(default=None)
    #: When the last one became known, whatever its date.
    learned_at: float | None = double(default=None)


class NoticeRow(SQLModel, table=True):
    """A condition that people have been told of, so that they are told once."""

    __tablename__ = "notices"

    rollout: int = key()
    condition: str = key()
    at: float = double()


class OutlineRow(SQLModel, table=True):
    """What the controller last found in each segment of a version. Only pages read it."""

    __tablename__ = "outlines"

    rollout: int = key()
    version: str = key()
    at: float = double()
    document: str


class ClaimRow(SQLModel, table=True):
    """An unread task that has been handed to one reader, and for a while goes to no other."""

    __tablename__ = "claims"

    rollout: int = key()
    task_id: str = key()
    version: str = key()
    holder: str
    until: float = double()


class TokenRow(SQLModel, table=True):
    """A named token for the API. It holds for every rollout in the database."""

    __tablename__ = "tokens"
    __table_args__ = (partial_index("tokens_by_name", "name", where="revoked_at IS NULL", unique=True),)

    hash: str = key()
    name: str
    role: str
    added_at: float = double()
    added_by: str
    revoked_at: float | None = double()
    revoked_by: str | None


class SessionRow(SQLModel, table=True):
    """A login to the console."""

    __tablename__ = "sessions"

    hash: str = key()
    name: str
    #: Ties it to the token that logged in, so that it ends with that token.
    proof: str
    #: In its place, the roles that single sign-on gave.
    roles: str | None
    expires_at: float = double()


_TABLES = SQLModel.metadata.tables
LADDERS = _TABLES["ladders"]
HALT_REQUESTS = _TABLES["halt_requests"]
REVISIONS = _TABLES["revisions"]
VERSIONS = _TABLES["versions"]
SEGMENTS = _TABLES["segments"]
ATTEMPTS = _TABLES["attempts"]
APPROVALS = _TABLES["approvals"]
RESULTS = _TABLES["results"]
ANSWERS = _TABLES["answers"]
INCIDENTS = _TABLES["incidents"]
VETOES = _TABLES["vetoes"]
AUDIT = _TABLES["audit"]
AUDIT_HEADS = _TABLES["audit_heads"]
SERIALS = _TABLES["serials"]
SEALS = _TABLES["seals"]
WIDENINGS = _TABLES["widenings"]
GRANTS = _TABLES["grants"]
REFUSALS = _TABLES["refusals"]
DOUBTS = _TABLES["doubts"]
UNAUTHORISED = _TABLES["unauthorised"]
ONCES = _TABLES["onces"]
NOTICES = _TABLES["notices"]
OUTLINES = _TABLES["outlines"]
CLAIMS = _TABLES["claims"]
TOKENS = _TABLES["tokens"]
SESSIONS = _TABLES["sessions"]
