"""The story of a batch. Kafka, HTTP, `admit` and the agents' answers all come through `ingest`."""

from comparators.evidence.counters import Comparison, CounterChanges
from consumers.batches import Batch
from rollout.pipeline.arrivals import link, store
from rollout.pipeline.assignment import assign
from rollout.pipeline.cases import Cases, admit, compare, load_cases, veto
from rollout.state.transaction import Transaction
from shadow.store.records import note_unmatched
from shadow.store.sql import in_pages

#: Tasks that are compared at a time, which bounds the memory that it takes.
PAGE = 1000


def ingest(tx: Transaction, batch: Batch) -> list[Comparison]:
    """Store a batch, and bring all that depends on it up to date. A batch that comes twice changes nothing.

    Gives the comparisons of its new tasks, which say who does each.
    """
    stored = store(tx, batch)
    assigned = assign(tx, stored)
    for ids in in_pages(link(tx, stored), PAGE):
        cases = load_cases(tx, ids, stored.at_hand, assigned)
        settle_cases(tx, cases)
        note_unmatched(tx.db, tx.state.id, [id for id in ids if id not in cases.tasks])
    return assigned


def settle(tx: Transaction, ids: list[str]) -> None:
    """Bring a page of stored tasks up to date, after time, a grant or a judge has changed them."""
    settle_cases(tx, load_cases(tx, ids))


def settle_cases(tx: Transaction, cases: Cases, deferred: CounterChanges | None = None) -> None:
    """Veto, admit, compare and count. With `deferred`, the caller writes the counters, once for many pages."""
    changes = deferred or CounterChanges(tx.state.id, tx.now)
    veto(tx, cases)
    admit(tx, cases)
    compare(tx, cases, changes)
    if not deferred:
        changes.write_counters(tx.db)
