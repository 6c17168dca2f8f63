"""The two ways to look at a rollout: a `View` reads it, and a `Transaction` holds its lock and changes it."""

import re
from dataclasses import dataclass, field

from sqlalchemy import bindparam, select
from sqlmodel import SQLModel

from consumers.outbox.queue import OutboxMessage, enqueue
from consumers.outbox.settings import Notice
from rollout.policy.ladder import OTHER, Segment
from rollout.state.actors import GREENROOM
from rollout.state.audit import AuditEvent, append_events
from rollout.state.state import State
from rollout.state.tables import NOTICES, SegmentRow
from shadow import limits
from shadow.errors import NotFound
from shadow.redaction import REASONS, Redactor
from shadow.store.records import Writer
from shadow.store.sql import Connection, Prepared, overwrite, rows_of
from shadow.store.tables import ROLLOUTS
from shadow.times import format_time
from shadow.wording import unknown_name

_ROLLOUT = select(*ROLLOUTS.c["id", "epoch"]).filter_by(name=bindparam("name"))
_FIND, _LOCK = Prepared(_ROLLOUT), Prepared(_ROLLOUT.with_for_update())


def rollout_names(db: Connection) -> list[str]:
    return db.column(select(ROLLOUTS.c.name).order_by(ROLLOUTS.c.name))


def add_rollout(db: Connection, name: str, subject_key: str) -> int | None:
    """Store a rollout's row and give its id, or `None` if there is one of that name."""
    is_new = db.insert(ROLLOUTS, "name, epoch, subject_key, clock", [(name, 0, subject_key, 0.0)])
    return find_rollout(db, name)[0] if is_new else None


def find_rollout(db: Connection, name: str, *, lock: bool = False) -> tuple[int, int]:
    """A rollout's id and epoch. With `lock`, nobody else changes it until this transaction ends."""
    for rollout, epoch in db.rows(_LOCK if lock else _FIND, name=name):
        return rollout, epoch
    raise NotFound(unknown_name("rollout", name, rollout_names(db)))


@dataclass(frozen=True, slots=True)
class View:
    """A rollout at one moment."""

    db: Connection
    state: State
    now: float

    def redacted(self, text: str, actor: str = GREENROOM) -> str:
        """The text without personal data. The actor's name stays, though it may be their mail address."""
        hide = Redactor(self.state.contract.privacy).text
        if "@" not in actor:
            return hide(text)
        return actor.join(map(hide, re.split(rf"(?<!\S){re.escape(actor)}(?![\w-]|\.\w)", text)))

    def has_told(self, condition: str, within: float | None = None) -> bool:
        """Whether people have been told of a condition: ever, or within so many seconds."""
        at = self.db.value(select(NOTICES.c.at).where(rows_of(NOTICES, self.state.id, condition=condition)))
        return at is not None and (within is None or at > self.now - within)


@dataclass(frozen=True, slots=True)
class Transaction(View):
    """A view that may change what it sees. Nobody else can until it ends."""

    #: A replay's transaction sends nothing.
    is_quiet: bool = False
    #: The number of the replay whose history it stores and compares, or 0.
    replay: int = 0
    #: Tasks whose grants have changed, and which must be compared again before it ends.
    unsettled: set[str] = field(default_factory=set)
    #: Tasks whose grants are to be tentative.
    tentative: set[str] = field(default_factory=set)
    _events: list[AuditEvent] = field(default_factory=list)
    _messages: list[OutboxMessage] = field(default_factory=list)

    @property
    def writer(self) -> Writer:
        state = self.state
        return Writer(self.db, state.id, self.now, state.contract.agent.version, state.subject_key, self.replay)

    def note_erasure(self) -> None:
        """From now on, every batch is checked for text that must not come back."""
        if not self.state.has_erased:
            self.state.has_erased = True
            self._update(has_erased=True)
            self.outdate_copies()

    def set_clock(self, at: float) -> None:
        """Windows have been closed up to this time, and a replay never judges as of an earlier one."""
        self._update(clock=at)

    def segment_id(self, segment: Segment) -> int:
        """Adds the segment if it is new. Past the limit, all new ones are `OTHER`."""
        ids = self.state.segment_ids
        if segment not in ids and len(ids) >= limits.SEGMENTS:
            segment = OTHER
        if segment not in ids:
            self.save(row := SegmentRow(rollout=self.state.id, language=segment.language, cohort=segment.cohort))
            self.db.flush()
            ids[segment], self.state.segments[row.id] = row.id, segment
        return ids[segment]

    def save(self, row: SQLModel) -> None:
        """Store a row of the state, and have the other replicas read the state again."""
        self.db.session.add(row)
        self.outdate_copies()

    def delete(self, row: SQLModel) -> None:
        self.db.session.delete(row)
        self.outdate_copies()

    def record(self, event: str, actor: str = GREENROOM, **details: object) -> None:
        """Add an event to the audit log. Its reasons are redacted first, since no erasure can reach them there."""
        details = self._redacted_reasons(details, actor)
        self._events.append(AuditEvent(actor, event, {"revision": self.state.ladder.revision, **details}))

    def send(self, message: OutboxMessage) -> None:
        """Put a message into the outbox when this transaction commits."""
        if not self.is_quiet:
            self._messages.append(message)

    def notify(self, notice: Notice, text: str, **details: object) -> None:
        """Tell the contract's channels. Neither the text nor the details hold a customer's words."""
        name = self.state.contract.name
        actor = str(details.get("by") or GREENROOM)
        text, details = self.redacted(text, actor), self._redacted_reasons(details, actor)
        body = {"type": notice, "rollout": name, "at": format_time(self.now), "text": text, **details}
        for channel in self.state.contract.notify:
            if channel.events is None or notice in channel.events:
                self.send(OutboxMessage(channel, name, body))

    def mark_told(self, condition: str) -> None:
        """Remember that people have been told of a condition. See `has_told`."""
        self.db.insert(NOTICES, "rollout, condition, at", [(self.state.id, condition, self.now)], overwrite)

    @property
    def events(self) -> list[AuditEvent]:
        """What it has recorded so far."""
        return list(self._events)

    @property
    def lets_the_agent_act(self) -> bool:
        return any(each.event in ("granted", "redeemed") for each in self._events)

    def finish(self) -> None:
        """Write the audit events and the messages. They commit with the rest, or not at all."""
        if self._events:
            append_events(self.db, self.state.id, self.now, self._events)
        if self._messages:
            enqueue(self.db, self.state.id, self._messages)

    def _redacted_reasons(self, details: dict[str, object], actor: str) -> dict[str, object]:
        reasons = {key: text for key in REASONS if isinstance(text := details.get(key), str)}
        return details | {key: self.redacted(text, actor) for key, text in reasons.items()}

    def outdate_copies(self) -> None:
        """Have the other replicas read the state again."""
        self.state.epoch += 1
        self._update(epoch=self.state.epoch)

    def _update(self, **columns: object) -> None:
        self.db.run(ROLLOUTS.update().filter_by(id=self.state.id).values(columns))
