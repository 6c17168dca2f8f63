"""A step of the controller with ten times the history, on PostgreSQL.

python -m benchmarks.steps [--tasks N]
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from statistics import median

from benchmarks.measuring import show
from benchmarks.traffic import KINDS, Event, generate
from consumers.batches import Batch
from consumers.mapping.mapper import Mapper
from rollout.contract.loader import parse_contract
from rollout.migrations import open_database
from rollout.rollout import Rollout
from tests.servers.postgres import DurablePostgres

# No segment leaves its rung, so all of the history is the present attempt's evidence.
CONTRACT = """
name: benchmark
agent: {kind: recorded, version: v1}
gates: [{metric: unchanged, at_least: 0.5}, {metric: discarded, at_most: 0.15}]
stages: [{name: shadow, mode: shadow}, {name: drafts, mode: draft, approval: true}]
"""
STEPS, BETWEEN_STEPS, BATCH = 41, 200, 2000


def feed(rollout: Rollout, traffic: Iterator[tuple[Event, ...]], tasks: int) -> None:
    mapper, batch = Mapper({}), Batch()
    for records in islice(traffic, tasks):
        for kind, record in zip(KINDS, records, strict=True):
            mapper.read(kind, record | {"at": None}, kind, batch)
    rollout.ingest(batch)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=20_000)
    sizes = (tasks := parser.parse_args().tasks), 10 * tasks
    with DurablePostgres() as postgres, ExitStack() as stack:
        sides = []
        for size in sizes:
            database = stack.enter_context(closing(open_database(postgres.create_database())))
            rollout, traffic = Rollout.serve(database, parse_contract(CONTRACT)), generate(size + STEPS * BETWEEN_STEPS)
            for _ in range(size // BATCH):
                feed(rollout, traffic, BATCH)
            rollout.step()
            sides.append((rollout, traffic, []))
        for _ in range(STEPS):
            for rollout, traffic, seconds in sides:
                feed(rollout, traffic, BETWEEN_STEPS)
                began = time.perf_counter()
                rollout.step()
                seconds.append(time.perf_counter() - began)
    short, long = (median(seconds) for _, _, seconds in sides)
    print(f"a step: {short * 1000:.0f} ms after {sizes[0]:,} tasks, {long * 1000:.0f} ms after {sizes[1]:,}")
    return 0 if show("step with ten times the history / step", long / short, at_most=1.5) else 1


if __name__ == "__main__":
    sys.exit(main())
