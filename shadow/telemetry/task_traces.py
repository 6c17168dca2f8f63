"""One trace for each task. Its parts come days apart and on other replicas, so their parent is stored."""

from collections.abc import Mapping, Sequence

from sqlalchemy import select

from shadow.store.sql import IDS, ROLLOUT, Connection, Prepared, rows_of
from shadow.store.tables import TRACES
from shadow.telemetry.conventions import TASK_ID, Origin, SpanStep
from shadow.telemetry.spans import is_tracing, start, traceparent_of

_PARENTS = Prepared(select(*TRACES.c["task_id", "traceparent"]).where(rows_of(TRACES, ROLLOUT, task_id=IDS)))


def begin_traces(db: Connection, rollout: int, origins: Mapping[str, Origin]) -> None:
    """Begin a trace for each of these tasks. Like all spans of a transaction, they are exported only if it commits."""
    rows = []
    for task_id, origin in origins.items():
        span = start(*origin)
        if traceparent := traceparent_of(span):
            span.set_attribute(TASK_ID, task_id)
            rows.append((rollout, task_id, traceparent))
            db.after_commit.append(span.end)
    db.insert(TRACES, "rollout, task_id, traceparent", rows)


def load_traceparents(db: Connection, rollout: int, ids: list[str]) -> dict[str, str]:
    """The parent span of each of these tasks that is traced."""
    return dict(db.rows(_PARENTS, rollout=rollout, ids=ids)) if ids and is_tracing() else {}


def add_to_traces(db: Connection, rollout: int, steps: Sequence[tuple[str, SpanStep]]) -> None:
    """Add spans to the tasks that are traced. Each step comes with its task's id."""
    parents = load_traceparents(db, rollout, [task_id for task_id, _ in steps])
    db.after_commit += [start(step, parents[task_id]).end for task_id, step in steps if task_id in parents]
