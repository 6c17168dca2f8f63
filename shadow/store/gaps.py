"""Times from which records are lost."""

from typing import NamedTuple

from shadow.store.sql import Connection, in_pages


class Gap(NamedTuple):
    """A row of `gaps`."""

    kinds: frozenset[str]
    began: float
    ended: float
    cause: str
    is_restore: bool = False
    is_waived: bool = False

    def touches(self, since: float, until: float) -> bool:
        return self.began <= until and since <= self.ended


def load_gaps(db: Connection, rollout: int) -> list[Gap]:
    sql = "SELECT kinds, began, ended, cause, is_restore, is_waived FROM gaps WHERE rollout = ? ORDER BY id"
    return [
        Gap(frozenset(kinds.split()), began, ended, cause, bool(is_restore), bool(is_waived))
        for kinds, began, ended, cause, is_restore, is_waived in db.rows(sql, rollout)
    ]


def add_gap(db: Connection, rollout: int, gap: Gap) -> None:
    sql = "INSERT INTO gaps (rollout, kinds, began, ended, cause, is_restore, is_waived) VALUES (?, ?, ?, ?, ?, ?, ?)"
    db.run(sql, rollout, " ".join(sorted(gap.kinds)), *gap[1:])


def compare_unknown_again(db: Connection, rollout: int) -> None:
    """Have the next step look again at the tasks of which something seemed to be lost."""
    db.run("UPDATE comparisons SET due = 0 WHERE rollout = ? AND facts LIKE ?", rollout, '%"in_gap":%')


def compare_again(db: Connection, rollout: int, since: float, until: float) -> None:
    """Have the next step look at the tasks of that time again."""
    sql = "SELECT id FROM tasks WHERE rollout = ? AND at BETWEEN ? AND ?"
    for page in in_pages([id for (id,) in db.rows(sql, rollout, since, until)], 5000):
        db.run("UPDATE comparisons SET due = 0 WHERE rollout = ? AND task_id IN ?", rollout, page)
