"""The two ways to look at a rollout: a `View` reads it, and a `Transaction` holds its lock and changes it."""

import re
from dataclasses import dataclass, field

from sqlmodel import SQLModel

from consumers.outbox.queue import OutboxMessage, enqueue
from consumers.outbox.settings import Notice
from rollout.policy.ladder import OTHER, Segment
from rollout.state.audit import GREENROOM, AuditEvent, append_events
from rollout.state.state import State
from rollout.state.tables import SegmentRow
from shadow import limits
from shadow.redaction import REASONS, Redactor
from shadow.store.bulk import insert
from shadow.store.records import Writer, has_erased
from shadow.store.sql import Connection
from shadow.times import format_time


@dataclass(frozen=True, slots=True)
class View:
    """A rollout at one moment."""

    db: Connection
    state: State
    now: float

    def redacted(self, text: str, actor: str = GREENROOM) -> str:
        """All but the actor's name, which may be their mail address."""
        hide = Redactor(self.state.contract.privacy).text
        if "@" not in actor:
            return hide(text)
        return actor.join(map(hide, re.split(rf"(?<!\S){re.escape(actor)}(?![\w-]|\.\w)", text)))

    def has_told(self, condition: str, within: float | None = None) -> bool:
        at = self.db.value("SELECT at FROM notices WHERE rollout = ? AND condition = ?", self.state.id, condition)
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
    _events: list[AuditEvent] = field(default_factory=list)
    _messages: list[OutboxMessage] = field(default_factory=list)

    @property
    def writer(self) -> Writer:
        state = self.state
        return Writer(self.db, state.id, self.now, state.contract.agent.version, state.subject_key, self.replay)

    @property
    def has_erased(self) -> bool:
        return has_erased(self.db, self.state.id)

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
        self._outdate_copies()

    def delete(self, row: SQLModel) -> None:
        self.db.session.delete(row)
        self._outdate_copies()

    def record(self, event: str, actor: str = GREENROOM, **details: object) -> None:
        """Add an event to the audit log. Its reasons are redacted first, since no erasure can reach them there."""
        details = self._redacted_reasons(details, actor)
        self._events.append(AuditEvent(actor, event, {"revision": self.state.ladder.revision, **details}))

    def send(self, message: OutboxMessage) -> None:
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
        update = "(rollout, condition) DO UPDATE SET at = excluded.at"
        insert(self.db, "notices", "rollout, condition, at", [(self.state.id, condition, self.now)], update)

    @property
    def lets_the_agent_act(self) -> bool:
        return any(each.event in ("granted", "redeemed") for each in self._events)

    def finish(self) -> None:
        append_events(self.db, self.state.id, self.now, self._events)
        enqueue(self.db, self.state.id, self._messages)

    def _redacted_reasons(self, details: dict[str, object], actor: str) -> dict[str, object]:
        reasons = {key: text for key in REASONS if isinstance(text := details.get(key), str)}
        return details | {key: self.redacted(text, actor) for key, text in reasons.items()}

    def _outdate_copies(self) -> None:
        self.state.epoch += 1
        self.db.run("UPDATE rollouts SET epoch = ? WHERE id = ?", self.state.epoch, self.state.id)
