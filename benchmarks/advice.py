"""`greenroom advise` against the replay of the same tasks, and against itself on a tenth of them, in CPU time.

python -m benchmarks.advice [--tasks N] [--only given|found]
"""

import argparse
import json
import random
import sys
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.measuring import compile_source, measure, show
from benchmarks.replay import CONTRACT, RUNS
from benchmarks.traffic import KINDS, generate

_WISHES = ("cancel", "return", "exchange", "repair", "track")
_THINGS = ("sofa", "lamp", "kettle", "bicycle", "jacket", "mattress", "printer", "blender", "helmet", "carpet")
_TOPICS = list(product(_WISHES, _THINGS))


def write_files(folder: Path, tasks: int, *, given: bool) -> list[Path]:
    """The replay's traffic, with 50 topics and a confidence. In five of the topics every draft is sent unchanged."""
    rng, paths = random.Random(2), [folder / f"{kind}.jsonl" for kind in KINDS]
    with paths[0].open("w") as first, paths[1].open("w") as second, paths[2].open("w") as third:
        for task, decision, outcome in generate(tasks):
            wish, thing = rng.choice(_TOPICS)
            task["input"] = f"I would like to {wish} my {thing}. {' '.join(task['input'].split()[:14])}"
            task |= {"topic": f"{wish} {thing}"} if given else {}
            outcome["text"] = decision["text"] if thing == _THINGS[0] else outcome["text"]
            decision |= {"confidence": round(rng.uniform(0.4 if outcome["text"] == decision["text"] else 0, 1), 3)}
            for file, event in zip((first, second, third), (task, decision, outcome), strict=True):
                file.write(json.dumps(event) + "\n")
    return paths


def replay_and_advise(files: list[Path], tasks: int) -> tuple[float, float]:
    """Each run has a new database, so the advice has to find the topics first."""
    with TemporaryDirectory() as folder:
        contract, command = Path(folder, "contract.yaml"), (sys.executable, "-m", "rollout.cli")
        contract.write_text(CONTRACT.replace("at_least: 0.5", "at_least: 0.8"))
        options = (f"--db={folder}/g.db", "--json")
        given = [f"--{kind}={path}" for kind, path in zip(KINDS, files, strict=True)]
        replay, advise = measure(*command, "replay", contract, *given, *options), measure(*command, "advise", *options)
    advice = json.loads(advise.output)
    if advice["tasks"] != tasks or not (advice["automate"] and advice["fix_first"]):
        raise SystemExit(f"the advice has not done its work: {advice['summary']}")
    return replay.cpu_seconds, advise.cpu_seconds


def race(tasks: int, topics: str) -> tuple[float, float]:
    with TemporaryDirectory() as folder:
        files = write_files(Path(folder), tasks, given=topics == "given")
        replay, advise = map(median, zip(*(replay_and_advise(files, tasks) for _ in range(RUNS)), strict=True))
    print(f"{tasks:,} tasks, {topics} topics: replay {replay:.1f} s, advice {advise:.1f} s")
    return replay, advise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--only", choices=("given", "found"))
    options, met = parser.parse_args(), []
    compile_source()
    for topics in [options.only] if options.only else ["given", "found"]:
        (_, few), (replay, many) = race(options.tasks // 10, topics), race(options.tasks, topics)
        met.append(show("advice / replay", many / replay, at_most=1))
        met.append(show("advice / advice on a tenth", many / few, at_most=12))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
