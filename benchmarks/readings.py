"""A look at the gates, and the next page of the queue, with ten times the unread history.

python -m benchmarks.readings [--tasks N]
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.measuring import show
from benchmarks.traffic import KINDS, generate
from consumers.batches import Batch
from consumers.mapping.mapper import Mapper
from rollout.contract.loader import parse_contract
from rollout.migrations import open_database
from rollout.readings.queue import wanted_readings
from rollout.readings.texts import report_queue
from rollout.reports.report import build_report
from rollout.rollout import Rollout
from shadow.records import SAME_MEANING, Review
from tests.servers.postgres import DurablePostgres

# Each segment takes hundreds of readings to prove this bar, so the queue never runs dry.
CONTRACT = """
name: benchmark
agent: {kind: recorded, version: v1}
gates: [{metric: agreed, at_least: 0.999}]
stages: [{name: shadow, mode: shadow}, {name: drafts, mode: draft}]
"""
ROUNDS, PAGE, BATCH = 41, 8, 2000


def batches(tasks: int) -> Iterator[Batch]:
    """Every other reply is reworded, and each thread has three turns in one segment."""
    mapper, traffic = Mapper({}), enumerate(generate(tasks))
    while some := list(islice(traffic, BATCH)):
        batch = Batch()
        for number, (task, decision, outcome) in some:
            thread = number // 3
            task |= {"thread": f"th-{thread}", "language": ("de", "en", "fr", "es")[thread % 4], "cohort": "free"}
            outcome["text"] = decision["text"].replace("Your reference", "The reference", number % 2)
            for kind, record in zip(KINDS, (task, decision, outcome), strict=True):
                mapper.read(kind, record, kind, batch)
        yield batch


def one_round(rollout: Rollout) -> tuple[float, float]:
    """The seconds of a page and of a look. The page is then answered, and no step mends the summaries meanwhile."""
    began = time.perf_counter()
    with rollout.view() as view:
        page = report_queue(view, wanted_readings(view, limit=PAGE))
    listed = time.perf_counter()
    with rollout.view() as view:
        build_report(view)
    looked = time.perf_counter()
    if len(page.tasks) < PAGE:
        sys.exit("the queue has run dry, so this measures nothing")
    rollout.ingest(
        Batch([(Review(each.task_id, by="reader", checks={SAME_MEANING: True}), None) for each in page.tasks])
    )
    return listed - began, looked - listed


def compare(name: str, locations: list[str], sizes: tuple[int, int]) -> bool:
    with ExitStack() as stack:
        databases = [stack.enter_context(closing(open_database(each))) for each in locations]
        sides = [
            Rollout.replay(each, parse_contract(CONTRACT), batches(n)) for each, n in zip(databases, sizes, strict=True)
        ]
        rounds = [[one_round(side) for side in sides] for _ in range(ROUNDS)]
    met = True
    for index, work in enumerate(("the next page of the queue", "a look at the gates")):
        short, long = (median(each[side][index] for each in rounds) for side in range(2))
        met &= show(f"{name}: {work}, {short * 1000:.0f} and {long * 1000:.0f} ms", long / short, at_most=1.5)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=20_000)
    sizes = (tasks := parser.parse_args().tasks), 10 * tasks
    print(f"{sizes[0]:,} and {sizes[1]:,} tasks, the median of {ROUNDS} rounds")
    with TemporaryDirectory() as folder, DurablePostgres() as postgres:
        on_sqlite = compare("SQLite", [f"{folder}/{size}.db" for size in sizes], sizes)
        on_postgres = compare("PostgreSQL", [postgres.create_database() for _ in sizes], sizes)
    return 0 if on_sqlite and on_postgres else 1


if __name__ == "__main__":
    sys.exit(main())
