"""The memory of `once_per`. An order is the same order in every rollout of the database, so all share it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from consumers.batches import Rejection
from rollout.contract.model import Contract
from rollout.policy.guardrails import once_keys, once_rules
from rollout.state.transaction import Transaction, View
from shadow.errors import RecordError
from shadow.json_values import load_json, opened, storable
from shadow.records import Action
from shadow.store.bulk import insert
from shadow.store.records import load_actions
from shadow.store.sql import Connection

_POSTGRES_LOCK = 0x6F6E6365
_PAST_WRITES = (
    "SELECT at, actions FROM outcomes WHERE rollout = ? AND at > ? AND actions IS NOT NULL",
    """SELECT g.at, d.actions FROM grants g JOIN decisions d
       ON d.rollout = g.rollout AND d.task_id = g.task_id AND d.version = g.version
       WHERE g.rollout = ? AND g.at > ? AND d.actions IS NOT NULL""",
)
_UPDATE = """(rollout, digest) DO UPDATE SET learned_at = coalesce(excluded.learned_at, onces.learned_at),
             at = CASE WHEN excluded.at > onces.at THEN excluded.at ELSE onces.at END"""
_UPDATE_IF_NEWS = f"""{_UPDATE}, ungranted_at = excluded.ungranted_at
                      WHERE excluded.ungranted_at > coalesce(onces.ungranted_at, 0)"""
#: Longer texts are prose, and name no tool.
_LONGEST_NAME = 100


def last_done(db: Connection, key: int) -> float | None:
    at: float | None = db.value("SELECT max(at) FROM onces WHERE digest = ?", key)
    return at


def was_made_since(view: View, actions: Sequence[Action], since: float, *, is_approved: bool) -> bool:
    """Whether one of these writes has turned out to be made already. An approval covers those known by `since`."""
    for key, per in once_keys(view.state.binding, actions).items():
        [(ungranted, learned)] = view.db.rows(
            "SELECT max(ungranted_at), max(learned_at) FROM onces WHERE digest = ?", key
        )
        if (learned or 0) > since or (not is_approved and (ungranted or 0) > view.now - per):
            return True
    return False


def keep_others_out(db: Connection) -> None:
    """Until this transaction ends, no other rollout grants a write that `once_per` limits. SQLite has one writer."""
    if not db.is_sqlite:
        db.run("SELECT pg_advisory_xact_lock(?)", _POSTGRES_LOCK)


def remember_grant(tx: Transaction, keys: Iterable[int]) -> None:
    rows = [(tx.state.id, key, tx.now, tx.now) for key in keys]
    insert(tx.db, "onces", "rollout, digest, at, learned_at", rows, _UPDATE)


def remember_ungranted(tx: Transaction, actions: Sequence[Action], at: float | None) -> None:
    """Writes that a person made, or that a receipt shows without a grant."""
    at, keys = min(at or tx.now, tx.now), once_keys(tx.state.binding, actions, or_any_value=True)
    rows = [(tx.state.id, key, at, at, tx.now if at > tx.now - per else None) for key, per in keys.items()]
    insert(tx.db, "onces", "rollout, digest, at, ungranted_at, learned_at", rows, _UPDATE_IF_NEWS)


def remember_rejected(tx: Transaction, rejections: Sequence[Rejection]) -> None:
    """Whatever is wrong with an outcome, the refund in it has been made."""
    contracts, outcomes = tx.state.binding, [each for each in rejections if each.kind == "outcomes"]
    if outcomes and any(once_rules(contract, tool) for contract in contracts for tool in contract.tools):
        for outcome in outcomes:
            with suppress(ValueError, RecordError):
                remember_ungranted(tx, list(_possible_calls(storable(load_json(outcome.payload)))), outcome.at)


def recall_past(tx: Transaction, old: Contract) -> None:
    """A `once_per` that the revision adds also holds against the writes that were made before it."""
    new = tx.state.contract
    known = {(tool, rule.argument) for tool in old.tools for rule in once_rules(old, tool)}
    spans = [rule.per for tool in new.tools for rule in once_rules(new, tool) if (tool, rule.argument) not in known]
    for sql in _PAST_WRITES if spans else ():
        for at, actions in tx.db.rows(sql, tx.state.id, tx.now - max(spans)):
            remember_ungranted(tx, load_actions(actions) or [], at)


def _possible_calls(event: object) -> Iterator[Action]:
    """Each object in it, as a call of each name that it holds."""
    if isinstance(event, dict):
        members = {key: opened(value) for key, value in event.items()}
        names = (each for each in members.values() if isinstance(each, str) and len(each) <= _LONGEST_NAME)
        yield from (Action(name, members) for name in names)
        event = list(members.values())
    for each in event if isinstance(event, list) else ():
        yield from _possible_calls(each)
