"""The memory of `once_per`. An order is the same order in every rollout of the database, so all share it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import and_, bindparam, case, func, select

from consumers.batches import Rejection
from rollout.contract.model import Contract
from rollout.policy.guardrails import limits_repeats, once_keys, once_rules
from rollout.state.tables import GRANTS, ONCES
from rollout.state.transaction import Transaction, View
from shadow.errors import RecordError
from shadow.json_values import load_json, opened, storable
from shadow.records import Action
from shadow.store.records import load_actions
from shadow.store.sql import Connection, Prepared, greater, rows_of
from shadow.store.tables import DECISIONS, OUTCOMES

_POSTGRES_LOCK = 0x6F6E6365
_LATEST = Prepared(
    select(*map(func.max, ONCES.c["at", "ungranted_at", "learned_at"])).where(ONCES.c.digest == bindparam("key"))
)
#: Longer texts are prose, and name no tool.
_LONGEST_NAME = 100


def last_done(db: Connection, key: int) -> float | None:
    """When any rollout last granted the write with this key, or heard that it was made."""
    at: float | None = db.value(_LATEST, key=key)
    return at


def was_made_since(view: View, actions: Sequence[Action], since: float, *, is_approved: bool) -> bool:
    """Whether one of these writes has turned out to be made already. An approval covers those known by `since`."""
    for key, per in once_keys(view.state.binding, actions).items():
        [(_, ungranted, learned)] = view.db.rows(_LATEST, key=key)
        if (learned or 0) > since or (not is_approved and (ungranted or 0) > view.now - per):
            return True
    return False


def keep_others_out(db: Connection) -> None:
    """Until this transaction ends, no other rollout grants a write that `once_per` limits. SQLite has one writer."""
    if not db.is_sqlite:
        db.run(select(func.pg_advisory_xact_lock(_POSTGRES_LOCK)))


def remember_grant(tx: Transaction, keys: Iterable[int]) -> None:
    """Remember that the writes with these keys were granted just now."""
    rows = [(tx.state.id, key, tx.now, tx.now) for key in keys]
    tx.db.insert(ONCES, "rollout, digest, at, learned_at", rows, _keep_latest)


def remember_ungranted(tx: Transaction, actions: Sequence[Action], at: float | None) -> None:
    """Remember writes that a person made, or that a receipt shows without a grant."""
    at, keys = min(at or tx.now, tx.now), once_keys(tx.state.binding, actions, or_any_value=True)
    rows = [(tx.state.id, key, at, at, tx.now if at > tx.now - per else None) for key, per in keys.items()]
    tx.db.insert(ONCES, "rollout, digest, at, ungranted_at, learned_at", rows, _keep_if_news)


def remember_rejected(tx: Transaction, rejections: Sequence[Rejection]) -> None:
    """Whatever is wrong with an outcome, the refund in it has been made."""
    outcomes = [each for each in rejections if each.kind == "outcomes"]
    if outcomes and limits_repeats(tx.state.binding):
        for outcome in outcomes:
            with suppress(ValueError, RecordError):
                remember_ungranted(tx, list(_possible_calls(storable(load_json(outcome.payload)))), outcome.at)


def recall_past(tx: Transaction, old: Contract) -> None:
    """A `once_per` that the revision adds also holds against the writes that were made before it."""
    new = tx.state.contract
    known = {(tool, rule.argument) for tool in old.tools for rule in once_rules(old, tool)}
    spans = [rule.per for tool in new.tools for rule in once_rules(new, tool) if (tool, rule.argument) not in known]
    if not spans:
        return
    its_decision = and_(*(DECISIONS.c[name] == GRANTS.c[name] for name in ("rollout", "task_id", "version")))
    granted = select(GRANTS.c.at, DECISIONS.c.actions).join_from(GRANTS, DECISIONS, its_decision)
    for table, query in ((OUTCOMES, select(*OUTCOMES.c["at", "actions"])), (GRANTS, granted)):
        lately = rows_of(table, tx.state.id) & (table.c.at > tx.now - max(spans))
        for at, actions in tx.db.rows(query.where(lately, query.selected_columns.actions.is_not(None))):
            remember_ungranted(tx, load_actions(actions) or [], at)


def forget_onces(db: Connection) -> None:
    """For the scratch database of a drill, whose rollouts must not remember each other's writes."""
    db.run(ONCES.delete())


def _keep_latest(stored: Any, new: Any) -> dict[str, Any]:
    return {"at": greater(stored.at, new["at"]), "learned_at": func.coalesce(new["learned_at"], stored.learned_at)}


def _keep_if_news(stored: Any, new: Any) -> dict[str, Any]:
    """A write that comes again changes nothing."""
    is_news = new["ungranted_at"] > func.coalesce(stored.ungranted_at, 0)
    merged = _keep_latest(stored, new) | {"ungranted_at": new["ungranted_at"]}
    return {name: case((is_news, value), else_=stored[name]) for name, value in merged.items()}


def _possible_calls(event: object) -> Iterator[Action]:
    """Each object in it, as a call of each name that it holds."""
    if isinstance(event, dict):
        members = {key: opened(value) for key, value in event.items()}
        names = (each for each in members.values() if isinstance(each, str) and len(each) <= _LONGEST_NAME)
        yield from (Action(name, members) for name in names)
        event = list(members.values())
    for each in event if isinstance(event, list) else ():
        yield from _possible_calls(each)
