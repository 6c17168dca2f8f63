"""The console's main pages with 1,000,000 tasks stored, against the same pages with 10,000.

Before that, the first page and the overview of 1,000 segments, against the report that judges them all.

python -m benchmarks.pages [--tasks N] [--keep FOLDER] [--only-segments]
"""

import argparse
import random
import secrets
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from fastapi.testclient import TestClient

from benchmarks.measuring import measure, show
from benchmarks.traffic import KINDS, write_files
from consumers.batches import Batch
from rollout.api import create_app
from rollout.contract.loader import load_contract
from rollout.migrations import open_database
from rollout.reports.report import build_report
from rollout.rollout import Rollout
from rollout.service.console import add_console
from shadow.records import Decision, Outcome, Task
from shadow.times import DAY

#: Nobody approves the drafts, so every task stays evidence of the rung that the pages show.
CONTRACT = """
name: benchmark
agent: {kind: recorded, version: v1}
gates: [{metric: unchanged, at_least: 0.5}, {metric: discarded, at_most: 0.15}]
stages: [{name: shadow, mode: shadow}, {name: drafts, mode: draft, approval: true}]
"""
FEW, DAYS, RUNS, SEGMENTS, TOPICS = 10_000, 42, 21, 1000, 50

_ROLLOUT = "/rollouts/benchmark"
#: Each with something that it must show.
PAGES = {
    "home": ("/", "benchmark"),
    "rollout": (_ROLLOUT, "German, paid"),
    "segment": (f"{_ROLLOUT}/segment?language=de&cohort=paid", "unchanged"),
    "tasks": (f"{_ROLLOUT}/tasks", "t-00"),
    "tasks, filtered": (f"{_ROLLOUT}/tasks?kind=edited&language=de", "t-00"),
    "tasks, narrowly filtered": (f"{_ROLLOUT}/tasks?kind=discarded&language=de&cohort=paid", "t-00"),
    "tasks, that fail a gate": (f"{_ROLLOUT}/tasks?fails=discarded", "t-00"),
    "tasks, of some days": (f"{_ROLLOUT}/tasks?fails=discarded&since=2026-10-05&until=2026-10-11", "t-00"),
    "tasks, by topic": (f"{_ROLLOUT}/tasks?topic=topic-7", "t-00"),
    "tasks, by common words": (f"{_ROLLOUT}/tasks?q=invoice", "t-00"),
    "tasks, by words that none has": (f"{_ROLLOUT}/tasks?q=zeppelin", "zeppelin"),
    "tasks, by id": (f"{_ROLLOUT}/tasks?q=t-00000042", "id=t-00000042"),
    "one task": (f"{_ROLLOUT}/task?id=t-00000042", "reference"),
    "review": (f"{_ROLLOUT}/review", "reference"),
    "audit": (f"{_ROLLOUT}/audit", "Revision"),
}


def fill(contract: Path, tasks: int) -> Path:
    """A store gets its name only once it is whole."""
    store = contract.with_name(f"{tasks}.db")
    if not store.exists():
        with TemporaryDirectory(dir=contract.parent) as folder:
            files, filling = write_files(Path(folder), tasks, every=DAYS * DAY / tasks), Path(folder, "filling.db")
            given = [f"--{kind}={path}" for kind, path in zip(KINDS, files, strict=True)]
            measure(sys.executable, "-m", "rollout.cli", "replay", contract, *given, f"--db={filling}", "--json")
            with closing(sqlite3.connect(filling)) as db, db:
                db.execute("UPDATE tasks SET topic = 'topic-' || abs(lot % ?)", [TOPICS])
            filling.rename(store)
    return store


@contextmanager
def logged_in(contract: Path, tasks: int) -> Iterator[TestClient]:
    with closing(open_database(fill(contract, tasks))) as database:
        rollout = Rollout.serve(database, load_contract(contract))
        # As `serve` does on starting. It summarises the evidence that has settled.
        rollout.step()
        with rollout.view() as view:
            if (evidence := sum(each.gates[0].of for each in build_report(view).segments)) != tasks:
                raise SystemExit(f"{database} has {evidence:,} tasks as evidence, not {tasks:,}; remove it")
        with console_of(rollout) as client:
            yield client


@contextmanager
def console_of(rollout: Rollout) -> Iterator[TestClient]:
    app = create_app(rollout.database, [rollout], token := secrets.token_urlsafe(), lambda: True)
    add_console(app, token)
    with TestClient(app, "http://localhost") as client:
        client.post("/login", data={"token": token})
        yield client


def seconds(client: TestClient, path: str, expected: str) -> float:
    start = time.perf_counter()
    response = client.get(path, follow_redirects=False)
    took = time.perf_counter() - start
    if response.status_code != 200 or expected not in response.text:
        raise SystemExit(f"{path} answers {response.status_code}, and should show {expected!r}")
    return took


def many_segments(contract: Path) -> list[bool]:
    """Each has 5 to 40 generated tasks, of which about one in ten is discarded."""
    chance, batch = random.Random(0), Batch()
    for segment in range(SEGMENTS):
        for id in (f"t-{segment}-{each}" for each in range(chance.randint(5, 40))):
            task = Task(id, language=("de", "en", "fr", "nl")[segment % 4], cohort=f"shop-{segment // 4}")
            sent = "It is on its way." if chance.random() < 0.9 else "Please call us."
            batch.records += [
                (each, None) for each in (task, Decision(id, text="It is on its way."), Outcome(id, text=sent))
            ]
    with TemporaryDirectory() as folder, closing(open_database(Path(folder, "segments.db"))) as database:
        rollout = Rollout.serve(database, load_contract(contract))
        rollout.ingest(batch)
        rollout.step()
        start = time.perf_counter()
        with rollout.view() as view:
            build_report(view)
        whole, met = time.perf_counter() - start, []
        print(f"{SEGMENTS:,} segments, whose whole report takes {whole * 1000:.0f} ms; the median of {RUNS} loads")
        with console_of(rollout) as client:
            for name, path in (("home", "/"), ("rollout", _ROLLOUT)):
                rollout.step()
                took = median(seconds(client, path, "benchmark") for _ in range(RUNS))
                size = len(client.get(path).content) / 1000
                met.append(show(f"{name}, {took * 1000:.0f} ms and {size:.0f} kB", took / whole, at_most=0.15))
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the stores here, and use those that it has")
    parser.add_argument("--only-segments", action="store_true", help="leave out the large store")
    options = parser.parse_args()
    with ExitStack() as stack:
        contract = (options.keep or Path(stack.enter_context(TemporaryDirectory()))) / "contract.yaml"
        contract.parent.mkdir(parents=True, exist_ok=True)
        contract.write_text(CONTRACT)
        met = many_segments(contract)
        if options.only_segments:
            return 0 if all(met) else 1
        clients = [stack.enter_context(logged_in(contract, tasks)) for tasks in (FEW, options.tasks)]
        print(f"{FEW:,} and {options.tasks:,} tasks over {DAYS} days, the median of {RUNS} loads")
        for name, page in PAGES.items():
            runs = [[seconds(client, *page) for client in clients] for _ in range(RUNS)]
            small, large = (median(side) for side in zip(*runs, strict=True))
            met.append(show(f"{name}, {small * 1000:.0f} and {large * 1000:.0f} ms", large / small, at_most=2.0))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
