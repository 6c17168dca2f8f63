"""The story of a batch. Kafka, HTTP, `admit` and the agents' answers all come through `ingest`."""

from collections.abc import Collection

from comparators.evidence.counters import Comparison, CounterChanges
from consumers.batches import Batch
from rollout.pipeline.arrivals import link, store
from rollout.pipeline.assignment import assign
from rollout.pipeline.cases import admit, compare, load_cases, veto
from rollout.state.transaction import Transaction
from shadow.store.sql import in_pages

#: Tasks that are compared at a time, which bounds the memory that it takes.
PAGE = 1000


def ingest(tx: Transaction, batch: Batch, changed: Collection[str] = ()) -> list[Comparison]:
    """Store a batch, and bring its tasks up to date, and any `changed` ones too. A second delivery changes nothing.

    Gives the comparisons of the new tasks, which say who does each.
    """
    stored = store(tx, batch)
    assigned = assign(tx, stored)
    touched = link(tx, stored).union(changed)
    for ids in in_pages(sorted(touched), PAGE):
        cases = load_cases(tx, ids, stored.at_hand, assigned)
        counters = CounterChanges(tx.state.id, tx.now)
        veto(tx, cases)
        admit(tx, cases)
        compare(tx, cases, counters)
        counters.count(tx.db)
    return assigned


def settle(tx: Transaction, ids: Collection[str]) -> None:
    """Bring stored tasks up to date, after time, a grant or a judge has changed them."""
    ingest(tx, Batch(), ids)
