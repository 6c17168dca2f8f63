"""The story of a batch. Kafka, HTTP, `admit` and the agents' answers all come through `ingest`."""

from comparators.evidence.counters import CounterChanges
from consumers.batches import Batch
from rollout.pipeline.arrivals import link, store
from rollout.pipeline.assignment import assign
from rollout.pipeline.cases import admit, compare, load_cases, veto
from rollout.state.transaction import Transaction
from shadow.store.records import TaskRecords, note_unmatched
from shadow.store.sql import in_pages

#: Tasks that are compared at a time, which bounds the memory that it takes.
PAGE = 1000


def ingest(tx: Transaction, batch: Batch) -> None:
    """Store a batch, and bring all that depends on it up to date. A batch that comes twice changes nothing."""
    stored = store(tx, batch)
    assign(tx, stored)
    for ids in in_pages(link(tx, stored), PAGE):
        tasks = settle(tx, ids)
        note_unmatched(tx.db, tx.state.id, found=list(tasks), missing=[id for id in ids if id not in tasks])


def settle(tx: Transaction, ids: list[str], counters: CounterChanges | None = None) -> dict[str, TaskRecords]:
    """The second half of the story, for a page of tasks. It runs again whenever time, a grant or a judge changes one.

    Gives the tasks that have come. A caller that brings `counters` writes them itself, once for many pages.
    """
    changes = counters or CounterChanges(tx.state.id, tx.now)
    cases = load_cases(tx, ids)
    veto(tx, cases)
    admit(tx, cases)
    compare(tx, cases, changes)
    if not counters:
        changes.write_counters(tx.db)
    return cases.tasks
