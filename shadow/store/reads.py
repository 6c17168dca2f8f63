"""The answers of read tools, kept for the versions that are run over a task later."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from shadow import limits
from shadow.json_values import dump_json, load_json
from shadow.store.bulk import insert
from shadow.store.records import erased_in
from shadow.store.sql import Connection


def save_reads(db: Connection, rollout: int, made: Mapping[str, Mapping[int, Any]]) -> None:
    """By task. The first answer to a call stands, and a task keeps no more than one record's worth."""
    rows, erased = [], erased_in(db, rollout, "tasks", list(made))
    for task_id, answers in made.items():
        if task_id in erased:
            continue
        room = limits.RECORD_BYTES
        for call, answer in answers.items():
            if (room := room - len(text := dump_json(answer))) >= 0:
                rows.append((rollout, task_id, call, text))
    insert(db, "reads", "rollout, task_id, digest, answer", rows)


def load_reads(db: Connection, rollout: int, ids: list[str]) -> defaultdict[str, dict[int, Any]]:
    found: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    sql = "SELECT task_id, digest, answer FROM reads WHERE rollout = ? AND task_id IN ? AND answer IS NOT NULL"
    for task_id, call, answer in db.rows(sql, rollout, ids):
        found[task_id][call] = load_json(answer)
    return found
