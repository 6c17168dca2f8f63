"""The answers of read tools, kept for the versions that are run over a task later."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import select

from shadow import limits
from shadow.json_values import dump_json, load_json
from shadow.store.records import erased_in
from shadow.store.sql import IDS, ROLLOUT, Connection, Prepared, rows_of
from shadow.store.tables import READS

_OF_TASKS = Prepared(
    select(*READS.c["task_id", "digest", "answer"]).where(
        rows_of(READS, ROLLOUT, task_id=IDS), READS.c.answer.is_not(None)
    )
)


def save_reads(db: Connection, rollout: int, made: Mapping[str, Mapping[int, Any]]) -> None:
    """Store each task's answers. The first answer to a call stands, and a task keeps at most one record's worth."""
    rows, erased = [], erased_in(db, rollout, "tasks", list(made))
    for task_id, answers in made.items():
        if task_id in erased:
            continue
        room = limits.RECORD_BYTES
        for call, answer in answers.items():
            if (room := room - len(text := dump_json(answer))) >= 0:
                rows.append((rollout, task_id, call, text))
    db.insert(READS, "rollout, task_id, digest, answer", rows)


def load_reads(db: Connection, rollout: int, ids: list[str]) -> defaultdict[str, dict[int, Any]]:
    """Each task's answers that are not erased, by the digest of the call."""
    found: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    for task_id, call, answer in db.rows(_OF_TASKS, rollout=rollout, ids=ids):
        found[task_id][call] = load_json(answer)
    return found
