"""Finding a rollout's topics and sorting all its tasks, against replaying them, in CPU time.

python -m benchmarks.topics [--tasks N] [--requests FILE]
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.measuring import compile_source, measure, show
from benchmarks.replay import CONTRACT, RUNS
from benchmarks.traffic import KINDS, write_files
from tests.samples.requests import DEVICES, SHOP, generated_requests

# The time before the call is that of starting any command, which `advise` spends anyway.
UPDATE = """
import gc, os, sys, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"
gc.set_threshold(100_000)
from rollout.migrations import open_database
from rollout.rollout import Rollout
from rollout.topics.finding import update_topics
rollout = Rollout(open_database(sys.argv[1]), "benchmark")
for _ in range(2):
    began = time.process_time()
    update_topics(rollout)
    print(time.process_time() - began)
"""


def race(tasks: int, requests: list[str]) -> tuple[float, float]:
    """The seconds of the replay, and of the first update."""
    with TemporaryDirectory() as name:
        folder, runs = Path(name), []
        files = write_files(folder, tasks)
        rows = [json.loads(line) for line in files[0].read_text().splitlines()]
        asking = (row | {"input": f"{requests[at % len(requests)]} #{at}"} for at, row in enumerate(rows))
        files[0].write_text("".join(json.dumps(row) + "\n" for row in asking))
        (contract := folder / "contract.yaml").write_text(CONTRACT)
        given = [f"--{kind}={path}" for kind, path in zip(KINDS, files, strict=True)]
        for db in (folder / f"{run}.db" for run in range(RUNS)):
            replay = measure(sys.executable, "-m", "rollout.cli", "replay", contract, *given, f"--db={db}", "--json")
            runs.append((replay.cpu_seconds, *map(float, measure(sys.executable, "-c", UPDATE, db).output.split())))
    replayed, first, again = map(median, zip(*runs, strict=True))
    print(f"{tasks:,} tasks: replay {replayed:.1f} s, topics {first:.1f} s, and {again:.2f} s with nothing to do")
    return replayed, first


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--requests", type=Path, help="JSON Lines, whose `input`s take the place of generated ones")
    options = parser.parse_args()
    if options.requests:
        requests = [json.loads(line)["input"] for line in options.requests.read_text().splitlines()]
    else:
        requests = [text for _, text in generated_requests(SHOP | DEVICES, options.tasks)]
    compile_source()
    (_, few), (replayed, many) = (race(size, requests) for size in (options.tasks // 10, options.tasks))
    is_fast = show("topics / replay", many / replayed, at_most=0.6)
    return 0 if show("topics for ten times the tasks / topics", many / few, at_most=12) and is_fast else 1


if __name__ == "__main__":
    sys.exit(main())
