"""Changes to a rollout's row in `ladders`: whether it is stopped, its revision, and how many replays it has had."""

from typing import Literal

from rollout.state.tables import LadderRow
from rollout.state.transaction import Transaction, View
from shadow.store.sql import Connection

Stop = Literal["paused", "halted"]


def add_ladder(db: Connection, rollout: int) -> None:
    db.session.add(LadderRow(rollout=rollout, revision=1))


def stop(tx: Transaction, how: Stop, actor: str, reason: str) -> None:
    """Pause or halt the rollout, and write that into the audit log. The caller ends the grants and tells people."""
    _set_stop(tx.state.ladder, how, actor, reason)
    tx.save(tx.state.ladder)
    tx.record(how, actor, reason=reason)


def end_stop(tx: Transaction, actor: str, reason: str) -> None:
    _set_stop(tx.state.ladder, None, None, None)
    tx.save(tx.state.ladder)
    tx.record("resumed", actor, reason=reason)


def show_as_halted(view: View, actor: str, reason: str) -> None:
    """Let a view see a halt that is in force, but that no transaction has carried out yet. Nothing is stored."""
    view.db.session.expunge(view.state.ladder)
    _set_stop(view.state.ladder, "halted", actor, view.redacted(reason))


def count_replay(tx: Transaction) -> int:
    """Give the next replay its number."""
    tx.state.ladder.replays += 1
    tx.save(tx.state.ladder)
    return tx.state.ladder.replays


def set_revision(tx: Transaction, revision: int, loosened_since: int | None) -> None:
    tx.state.ladder.revision, tx.state.ladder.loosened_since = revision, loosened_since
    tx.save(tx.state.ladder)


def _set_stop(ladder: LadderRow, how: Stop | None, actor: str | None, reason: str | None) -> None:
    ladder.stopped, ladder.stopped_by, ladder.stopped_because = how, actor, reason
