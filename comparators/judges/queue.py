"""The queue of owed answers: the rows of `checks` that have no finding yet."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from comparators.judges.answers import JudgeAnswer
from shadow.store.bulk import insert
from shadow.store.sql import Connection, Row

_OWED = "rollout = ? AND name = ? AND fingerprint = ? AND finding IS NULL"
_THIS_ROW = f"{_OWED} AND task_id = ? AND version = ?"


class Owed(NamedTuple):
    name: str
    fingerprint: str
    task_id: str
    version: str


def owe_answers(db: Connection, rows: Sequence[Row]) -> None:
    """Queue checks, also those that have been answered before. Each row has these columns."""
    columns = "rollout, task_id, version, name, fingerprint, at, free_at, read_text"
    anew = """(rollout, task_id, version, name) DO UPDATE SET fingerprint = excluded.fingerprint, finding = NULL,
              free_at = excluded.free_at, read_text = excluded.read_text, reason = NULL, blame = NULL, tries = NULL"""
    insert(db, "checks", columns, rows, anew)


def is_owed(db: Connection, rollout: int, fingerprints: Mapping[str, str]) -> bool:
    return any(db.rows(f"SELECT 1 FROM checks WHERE {_OWED} LIMIT 1", rollout, *each) for each in fingerprints.items())


def longest_owed(
    db: Connection, rollout: int, fingerprints: Mapping[str, str], most: int, now: float
) -> dict[Owed, int]:
    """Of these checks, the answers that nobody is working on, each with its tries."""
    sql = f"""SELECT free_at, task_id, version, coalesce(tries, 0) FROM checks WHERE {_OWED} AND free_at <= ?
              ORDER BY free_at LIMIT ?"""
    free: list[Row] = [
        (*row, *check) for check in fingerprints.items() for row in db.rows(sql, rollout, *check, now, most)
    ]
    return {Owed(name, stated, id, version): tries for _, id, version, tries, name, stated in sorted(free)[:most]}


def move_leases(db: Connection, rollout: int, rows: Iterable[Owed], until: float, tries: int = 0) -> None:
    sql = f"UPDATE checks SET free_at = ?, tries = coalesce(tries, 0) + ? WHERE {_THIS_ROW}"
    db.run_many(sql, [(until, tries, rollout, *each) for each in rows])


def save_answers(db: Connection, rollout: int, answers: Mapping[Owed, JudgeAnswer]) -> None:
    """The first answer stands, and one to a check that has changed meanwhile is dropped."""
    rows = [(answer.finding, answer.reason, answer.blame, rollout, *owed) for owed, answer in answers.items()]
    db.run_many(f"UPDATE checks SET finding = ?, reason = ?, blame = ? WHERE {_THIS_ROW}", rows)


def calibrated_model(db: Connection, rollout: int, fingerprint: str) -> str | None:
    sql = "SELECT model FROM certificates WHERE rollout = ? AND fingerprint = ? ORDER BY id DESC LIMIT 1"
    return next((model for (model,) in db.rows(sql, rollout, fingerprint)), None)
