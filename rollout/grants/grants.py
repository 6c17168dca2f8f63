"""The stored grants, and their life after admission: redeemed once, or revoked, or expired."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from hashlib import blake2b
from itertools import starmap
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, literal_column, null, select

from comparators.actions import writes
from comparators.facts import Went
from consumers.outbox.queue import OutboxMessage
from rollout.grants.obstacles import Obstacles
from rollout.grants.once_per import was_made_since
from rollout.policy.guardrails import is_after_hours, limits_repeats
from rollout.policy.receipts import GrantState
from rollout.state.actors import GREENROOM
from rollout.state.tables import GRANTS
from rollout.state.transaction import Transaction, View
from shadow.errors import NotFound, Refused
from shadow.records import Decision
from shadow.references import provided_names
from shadow.store.records import load_actions, load_decisions
from shadow.store.sql import IDS, ROLLOUT, Connection, Prepared, among, rows_of
from shadow.store.tables import DECISIONS, ROLLOUTS
from shadow.times import format_time


@dataclass(slots=True)
class Grant:
    """A row of `grants`."""

    id: str
    task_id: str
    thread: str | None
    version: str
    segment: int
    stage: str
    revision: int
    approved_by: str | None
    at: float
    expires_at: float
    amount: int
    cost: int
    state: GrantState = "open"
    ended_at: float | None = None
    went: Went | None = None
    replies: int | None = None
    #: No dispatcher learns of it until it is confirmed, since its asker may have given the task to a person.
    is_tentative: bool | None = None

    def state_at(self, now: float) -> GrantState:
        """An open grant counts as expired from its time on, even before the controller has marked it so."""
        return "expired" if self.state == "open" and now >= self.expires_at else self.state


class Redemption(NamedTuple):
    grant: str
    actor: str


ENDINGS: dict[GrantState, str] = {
    "redeemed": "the grant has been used",
    "expired": "the grant has expired",
    "revoked": "the grant was revoked",
    "halted": "the grant was revoked by a halt",
}
WITHHELD = "it has references, and its dispatcher did not say that it fills them in (`?references=true`)"

# As text, since SQLite matches a partial index only with the very words of its condition.
IS_OPEN: ColumnElement[Any] = literal_column("(state = 'open')")
IS_UNUSED: ColumnElement[Any] = literal_column("(state IN ('expired', 'revoked', 'halted'))")
IS_UNDONE: ColumnElement[Any] = literal_column("(went IN ('failed', 'partial', 'undone'))")
AWAITS_RECEIPT: ColumnElement[Any] = literal_column("(state = 'redeemed' AND went IS NULL)")

_NAMES = tuple(field.name for field in fields(Grant))
_ALL = select(*GRANTS.c[_NAMES])
_OF_TASKS = Prepared(_ALL.where(rows_of(GRANTS, ROLLOUT, task_id=IDS)))
_BY_IDS = Prepared(_ALL.where(rows_of(GRANTS, ROLLOUT, id=IDS)))
_EXPIRED = Prepared(_ALL.where(rows_of(GRANTS, ROLLOUT), IS_OPEN, GRANTS.c.expires_at <= bindparam("now")))
_END = Prepared(GRANTS.update().where(among(GRANTS.c.id, IDS)).values(state=bindparam("to"), ended_at=bindparam("now")))
_TENTATIVE = Prepared(
    _ALL.where(rows_of(GRANTS, ROLLOUT, id=IDS), GRANTS.c.is_tentative).order_by(*GRANTS.c["at", "task_id"])
)
_CONFIRM = Prepared(GRANTS.update().where(among(GRANTS.c.id, IDS)).values(is_tentative=null()))
_SET_WENT = Prepared(GRANTS.update().filter_by(id=bindparam("id")).values(went=bindparam("to")))
_WHOSE = Prepared(
    select(*GRANTS.c["id", "task_id"], ROLLOUTS.c.name)
    .join_from(GRANTS, ROLLOUTS, ROLLOUTS.c.id == GRANTS.c.rollout)
    .where(among(GRANTS.c.id, IDS))
)
_ITS_DECISION = and_(*(DECISIONS.c[name] == GRANTS.c[name] for name in ("rollout", "task_id", "version")))
_TO_REDEEM = Prepared(
    select(GRANTS.c.id, ROLLOUTS.c.name, DECISIONS.c.actions)
    .join_from(GRANTS, ROLLOUTS, ROLLOUTS.c.id == GRANTS.c.rollout)
    .join(DECISIONS, _ITS_DECISION)
    .where(among(GRANTS.c.id, IDS))
)


def load_grants(
    view: View, *conditions: ColumnElement[bool], order: Sequence[Any] = (), limit: int | None = None, offset: int = 0
) -> list[Grant]:
    """The rollout's grants that meet these conditions on `GRANTS`."""
    query = _ALL.where(rows_of(GRANTS, view.state.id), *conditions).order_by(*order)
    return list(starmap(Grant, view.db.rows(query.limit(limit).offset(offset or None))))


def open_grants(view: View) -> list[Grant]:
    """From the oldest. Some may have expired since the controller last looked."""
    return load_grants(view, IS_OPEN, order=GRANTS.c["at", "task_id"].values())


def has_expired_grants(db: Connection, rollout: int, now: float) -> bool:
    return bool(db.rows(_EXPIRED, rollout=rollout, now=now))


def owners_of(db: Connection, ids: list[str]) -> dict[str, tuple[str, str]]:
    """For each of these grants that any rollout has made, its task and that rollout's name."""
    return {id: (task_id, name) for id, task_id, name in db.rows(_WHOSE, ids=ids)} if ids else {}


def find_grants(db: Connection, ids: list[str]) -> dict[str, tuple[str, bool]]:
    """For each of these grants that any rollout has made, that rollout's name and whether it has references."""
    rows = db.rows(_TO_REDEEM, ids=ids)
    return {id: (name, bool(provided_names(load_actions(actions)))) for id, name, actions in rows}


def add_grants(tx: Transaction, grants: Sequence[Grant]) -> None:
    """Only `Admissions` calls it. Raises `Refused` for a task that has had one."""
    rows = [(tx.state.id, *attrgetter(*_NAMES)(each)) for each in grants]
    if tx.db.insert(GRANTS, ", ".join(["rollout", *_NAMES]), rows) < len(rows):
        raise Refused("a task never gets a second grant")


def set_went(tx: Transaction, grant: Grant, went: Went) -> None:
    grant.went = went
    tx.db.run(_SET_WENT, id=grant.id, to=went)


def grants_of(view: View, ids: list[str]) -> list[Grant]:
    """The grants of these tasks, in any state."""
    return list(starmap(Grant, view.db.rows(_OF_TASKS, rollout=view.state.id, ids=ids))) if ids else []


def decisions_of(view: View, grants: Sequence[Grant]) -> dict[str, Decision]:
    """What each grant is bound to, by task."""
    granted = {(grant.task_id, grant.version) for grant in grants}
    stored = load_decisions(view.db, view.state.id, [grant.task_id for grant in grants])
    return {each.task_id: each for each in stored if (each.task_id, each.version) in granted}


def describe(view: View, kind: str, decision: Decision, thread: str | None) -> dict[str, Any]:
    """A decision as it is published: what to say, and the writes to make."""
    contract = view.state.contract
    return {
        "type": kind,
        "rollout": contract.name,
        "task_id": decision.task_id,
        "thread": thread,
        "version": decision.version,
        "behaviour": decision.behaviour,
        "text": decision.text,
        "actions": [
            {"tool": each.tool, "arguments": each.arguments} | ({"provides": each.provides} if each.provides else {})
            for each in writes(decision.actions or [], contract.tools)
        ],
        "sources": decision.sources,
    }


def describe_grant(view: View, grant: Grant, decision: Decision) -> dict[str, Any]:
    """A grant as it is published: the decision, until when it holds, and on whose authority."""
    authority = {"stage": grant.stage, "revision": grant.revision, "by": grant.approved_by, "at": format_time(grant.at)}
    terms = {"grant": grant.id, "expires_at": format_time(grant.expires_at), "authority": authority}
    return describe(view, "grant", decision, grant.thread) | terms


def publish_grant(tx: Transaction, grant: Grant, decision: Decision) -> None:
    """Tell the dispatchers that listen. The others find it in the list of open grants."""
    contract = tx.state.contract
    if contract.outputs.actions:
        body = describe_grant(tx, grant, decision)
        tx.send(OutboxMessage(contract.outputs.actions, grant.thread or grant.task_id, body, contract.grant_ttl))


def confirm(tx: Transaction, ids: list[str]) -> int:
    """Hand those of these grants that are tentative and still open to the dispatchers, and say how many they are."""
    found = starmap(Grant, tx.db.rows(_TENTATIVE, rollout=tx.state.id, ids=ids) if ids else ())
    if grants := [each for each in found if each.state_at(tx.now) == "open"]:
        tx.db.run(_CONFIRM, ids=[each.id for each in grants])
        decisions = decisions_of(tx, grants)
        for grant in grants:
            publish_grant(tx, grant, decisions[grant.task_id])
    return len(grants)


def publish_draft(
    tx: Transaction, decision: Decision, thread: str | None, reason: str | None = None, **more: object
) -> None:
    """Show a decision to a person. `reason` says why the agent is not doing it, where it might have."""
    contract = tx.state.contract
    if contract.outputs.drafts:
        body = describe(tx, "draft", decision, thread) | {"reason": reason, **more}
        tx.send(OutboxMessage(contract.outputs.drafts, thread or decision.task_id, body, contract.outcome_window))


def redeem(tx: Transaction, asked: Sequence[Redemption]) -> list[dict[str, Any] | str]:
    """Use these grants up, in order, and give for each what to carry out, or else why not.

    A refusal is no exception, since it has to be committed to the audit log.
    """
    ids = list({each.grant for each in asked})
    grants = {each.id: each for each in starmap(Grant, tx.db.rows(_BY_IDS, rollout=tx.state.id, ids=ids))}
    if len(grants) < len(ids):
        raise NotFound("there is no such grant")
    decisions = decisions_of(tx, list(grants.values()))
    obstacles, used = Obstacles(tx, [each.task_id for each in grants.values() if each.state == "open"]), []

    def use(grant: Grant, actor: str) -> dict[str, Any] | str:
        if grant.state == "open":
            _end_if_outdated(tx, grant, decisions[grant.task_id], obstacles)
        if grant.state != "open":
            reason = ENDINGS[grant.state]
            tx.record("redemption_refused", actor, grant=grant.id, task_id=grant.task_id, reason=reason)
            return reason
        grant.state = "redeemed"
        used.append(grant.id)
        tx.record("redeemed", actor, grant=grant.id, task_id=grant.task_id)
        tx.unsettled.add(grant.task_id)
        return describe_grant(tx, grant, decisions[grant.task_id])

    answers = [use(grants[id], actor) for id, actor in asked]
    tx.db.run(_END, ids=used, to="redeemed", now=tx.now)
    return answers


def withhold(tx: Transaction, grant_id: str, actor: str) -> str:
    """Refuse a grant with references to a caller that would send its placeholders, and say why. A person gets it."""
    [grant] = starmap(Grant, tx.db.rows(_BY_IDS, rollout=tx.state.id, ids=[grant_id]))
    if (state := grant.state_at(tx.now)) == "open":
        end_grants(tx, [grant], "revoked", reason := WITHHELD, actor)
    else:
        reason = ENDINGS[state]
    tx.record("redemption_refused", actor, grant=grant.id, task_id=grant.task_id, reason=reason)
    return reason


def look_again(tx: Transaction, ids: list[str]) -> None:
    """End those of these tasks' open grants that could no longer be redeemed."""
    if grants := [each for each in grants_of(tx, ids) if each.state == "open"]:
        decisions, obstacles = decisions_of(tx, grants), Obstacles(tx, [each.task_id for each in grants])
        for grant in grants:
            _end_if_outdated(tx, grant, decisions[grant.task_id], obstacles)


def _end_if_outdated(tx: Transaction, grant: Grant, decision: Decision, obstacles: Obstacles) -> None:
    """The last look before the action. It also sees what a replay has stored, and what was done on other tasks."""
    contract, actions = tx.state.contract, decision.actions or []
    if tx.now >= grant.expires_at:
        end_grants(tx, [grant], "expired", "its grant expired unused")
    elif obstacle := obstacles.before(decision, grant.replies):
        end_grants(tx, [grant], "revoked", obstacle.sentence, hand_back=obstacle.code != "answered")
    elif limits_repeats(tx.state.binding) and was_made_since(
        tx, actions, grant.at, is_approved=bool(grant.approved_by)
    ):
        end_grants(tx, [grant], "revoked", "a write that once_per limits has been made since it was granted")
    elif not grant.approved_by and is_after_hours(contract, contract.stage(grant.stage), actions, tx.now):
        end_grants(tx, [grant], "revoked", "the hours of its tool have ended since it was granted")


def revoke(tx: Transaction, state: GrantState, reason: str, actor: str = GREENROOM, **match: object) -> int:
    """End the open grants whose columns have these values, and say how many."""
    expire_grants(tx)
    grants = load_grants(tx, IS_OPEN, *(GRANTS.c[name] == value for name, value in match.items()))
    end_grants(tx, grants, state, reason, actor)
    return len(grants)


def expire_grants(tx: Transaction) -> None:
    """End the open grants whose time is up, and hand their tasks back to people."""
    expired = starmap(Grant, tx.db.rows(_EXPIRED, rollout=tx.state.id, now=tx.now))
    end_grants(tx, list(expired), "expired", "its grant expired unused")


def end_grants(
    tx: Transaction,
    grants: Sequence[Grant],
    state: GrantState,
    reason: str,
    actor: str = GREENROOM,
    *,
    hand_back: bool = True,
) -> None:
    """End unused grants, which gives no budget back. With `hand_back`, a person is told to do their tasks."""
    if not grants:
        return
    tx.db.run(_END, ids=[each.id for each in grants], to=state, now=tx.now)
    for grant in grants:
        grant.state = state
        event = "expired" if state == "expired" else "revoked"
        tx.record(event, actor, grant=grant.id, task_id=grant.task_id, reason=reason)
        tx.unsettled.add(grant.task_id)
        if hand_back:
            text = f"Task {grant.task_id} needs a person: {reason}."
            tx.notify("handed_back", text, task_id=grant.task_id, grant=grant.id, status=state)
    if hand_back and tx.state.contract.outputs.drafts:
        decisions = decisions_of(tx, grants)
        for grant in grants:
            publish_draft(tx, decisions[grant.task_id], grant.thread, reason)


def grant_id_of(view: View, task_id: str) -> str:
    """Nobody can guess it, and a restored database gives the same. The idempotency keys of writes are made from it."""
    key = view.state.subject_key.encode()
    return f"g_{blake2b(task_id.encode(), key=key, person=b'grant', digest_size=16).hexdigest()}"
