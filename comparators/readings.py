"""Readings in the store: which tasks wait for one, and where a person and a model have both given theirs."""

from collections.abc import Sequence
from typing import NamedTuple

from comparators.facts import Facts
from shadow.store.bulk import insert
from shadow.store.database import Row, Transaction


class Unread(NamedTuple):
    task_id: str
    #: When it could first be read.
    since: float


class Audit(NamedTuple):
    """A model's reading, held against a person's."""

    at: float
    #: What the person found.
    is_same: bool
    is_right: bool


class ReadingChanges:
    """What changing comparisons do to those two tables. Each change is held until it is written."""

    def __init__(self, rollout: int, now: float) -> None:
        self._rollout, self._now = rollout, now
        self._unread: list[Row] = []
        self._read: list[Row] = []
        self._audits: list[Row] = []
        self._withdrawn: list[Row] = []

    def note(
        self, task_id: str, version: str, segment: int, places: Sequence[tuple[int, int]], old: Facts, new: Facts
    ) -> None:
        """`places` has the task's position on each tape that it is on."""
        if new.is_unread and not old.is_unread:
            self._unread += [(*place, task_id, self._now) for place in places]
        elif old.is_unread and not new.is_unread:
            self._read += places
        if (was := _audit(old)) != (now := _audit(new)):
            if was:
                self._withdrawn.append((self._rollout, task_id, version))
            if now:
                self._audits.append((self._rollout, task_id, version, segment, self._now, *now))

    def write(self, tx: Transaction) -> None:
        tx.run_many("DELETE FROM unread WHERE attempt = ? AND position = ?", self._read)
        insert(tx, "unread", "attempt, position, task_id, since", self._unread)
        tx.run_many("DELETE FROM reader_audits WHERE rollout = ? AND task_id = ? AND version = ?", self._withdrawn)
        insert(tx, "reader_audits", "rollout, task_id, version, segment, at, reader, is_same, is_right", self._audits)
        for written in (self._read, self._unread, self._withdrawn, self._audits):
            written.clear()


def load_unread(tx: Transaction, attempt: int, positions: Sequence[int]) -> list[Unread]:
    """The unread tasks at these positions of a tape, in the order given."""
    sql = "SELECT position, task_id, since FROM unread WHERE attempt = ? AND position IN ?"
    rows = tx.rows(sql, attempt, list(positions)) if positions else []
    found = {position: Unread(task_id, since) for position, task_id, since in rows}
    return [found[each] for each in positions if each in found]


def load_audits(tx: Transaction, rollout: int, reader: str, segment: int, most: int) -> list[Audit]:
    """The newest that people found to mean the same, and as many that they did not."""
    sql = """SELECT at, is_right FROM reader_audits WHERE rollout = ? AND reader = ? AND segment = ? AND is_same = ?
             ORDER BY at DESC, task_id DESC LIMIT ?"""
    return [
        Audit(at, is_same, bool(is_right))
        for is_same in (True, False)
        for at, is_right in reversed(tx.rows(sql, rollout, reader, segment, is_same, most))
    ]


def _audit(facts: Facts) -> tuple[str, bool, bool] | None:
    if not facts.reader or facts.reading not in ("same", "different"):
        return None
    is_same = facts.reading == "same"
    return facts.reader, is_same, is_same == facts.reader_agrees
