"""One rollout's `admit` while another on the same server is flooded, against the same without the flood.

python -m benchmarks.neighbours [--store sqlite|postgres] [--rounds N] [--seconds N] [--rate N] [--batch N] …
"""

import argparse
import json
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import quantiles
from uuid import uuid4

from benchmarks.admit import CONTRACT, GREENROOM, ask, listening
from benchmarks.load import Load, post, send_all, send_on_time
from benchmarks.measuring import compile_source, show
from benchmarks.stores import on_each_store
from benchmarks.traffic import KINDS, generate
from tests.servers.server import free_port

#: Those with an even number are live, and the others in shadow.
QUIET, ASKED, SENT_TO = "team-0", "team-2", "team-1"
#: Tasks that each rollout has before anything is measured.
HISTORY = 200
#: Seconds at the start of a round that do not count, while both kinds of traffic get going.
LEAD_IN = 0.5
#: Stands for the part of an id that differs from batch to batch.
_FRESH = "~" * 12


@dataclass(frozen=True)
class Flood:
    """Requests over many connections, each sent as soon as the last is answered. It ignores `Retry-After`."""

    rollout: str
    connections: int
    #: Records in a request. Without any, it asks for admission.
    batch: int = 0

    def requests(self, token: str) -> Iterator[bytes]:
        path = f"/v1/rollouts/{self.rollout}"
        while not self.batch:
            yield post(f"{path}/admit", token, ask())
        bodies = [_as_template(events) for events in zip(*generate(self.batch), strict=True)]
        while fresh := uuid4().hex[: len(_FRESH)].encode():
            for kind, body in zip(KINDS, bodies, strict=True):
                yield post(f"{path}/{kind}", token, body.replace(_FRESH.encode(), fresh))

    def run(self, port: int, token: str, seconds: float) -> Load:
        return send_all(port, self.requests(token), self.connections, seconds)

    def __str__(self) -> str:
        return f"batches of {self.batch:,} records" if self.batch else "admits"


def _as_template(events: tuple[dict[str, object], ...]) -> bytes:
    key = "id" if "id" in events[0] else "task_id"
    return json.dumps([each | {key: f"{_FRESH}{each[key]}", "at": None} for each in events]).encode()


@dataclass
class Setting:
    """What the quiet rollout's rounds have measured beside one flood, or none."""

    flood: Flood | None
    latencies: list[float] = field(default_factory=list)
    #: Of the flood's answers while the quiet rollout was measured, and the seconds that this took.
    statuses: Counter[int] = field(default_factory=Counter)
    seconds: float = 0
    #: The flood's requests a second while no other rollout is asked anything.
    alone: float = 0

    def percentile(self, number: int) -> float:
        return quantiles(self.latencies, n=100)[number - 1]

    def __str__(self) -> str:
        times = ", ".join(f"p{each} {self.percentile(each) * 1e3:.1f} ms" for each in (50, 90, 99))
        label = f"flood of {self.flood}" if self.flood else "no flood"
        line = f"{label}: {times}, worst {max(self.latencies) * 1e3:.0f} ms"
        if not self.flood:
            return line
        rate, size = self.statuses[200] / self.seconds, self.flood.batch or 1
        return (
            f"{line}\n    over {self.flood.connections} connections it got {rate * size:,.0f} a second through, "
            f"{rate / self.alone:.0%} of its {self.alone * size:,.0f} alone; {self.statuses[429]:,} got 429"
        )


class Neighbourhood:
    """A running server, and a process that floods it on request."""

    def __init__(self, port: int, token: str, flooder: Executor) -> None:
        self._port, self._token, self._flooder = port, token, flooder
        self._random = random.Random(1)

    def give_history(self, name: str) -> None:
        requests = Flood(name, 1, HISTORY).requests(self._token)
        _check(send_all(self._port, [next(requests) for _ in KINDS], 1, 60), b'"rejected":0')

    def flood_alone(self, flood: Flood, seconds: float) -> float:
        load = flood.run(self._port, self._token, seconds)
        return sum(status == 200 for status, _ in load.answers) / load.seconds

    def measure(self, setting: Setting, rate: float, seconds: float) -> None:
        """One round. The quiet rollout's requests come at random, so that they keep step with nothing in the server."""
        flood, whole = setting.flood, LEAD_IN + seconds
        times = sorted(self._random.uniform(0, whole) for _ in range(round(rate * whole)))
        timetable = [(at, post(f"/v1/rollouts/{QUIET}/admit", self._token, ask())) for at in times]
        flooding = flood and self._flooder.submit(flood.run, self._port, self._token, whole)
        began, load = time.monotonic() + LEAD_IN, send_on_time(self._port, timetable)
        _check(load, b'"mode":"live"')
        setting.latencies += [each for each, at in zip(load.latencies, load.answered_at, strict=True) if at >= began]
        setting.seconds += seconds
        if flooding:
            answers = zip(flooding.result().answers, flooding.result().answered_at, strict=True)
            setting.statuses.update(status for (status, _), at in answers if began <= at < began + seconds)
            if odd := setting.statuses.keys() - {200, 429}:
                raise SystemExit(f"the flood of {flood} got the status {odd.pop()}")


def _check(load: Load, expected: bytes) -> None:
    # The review share cannot be 0, so a rare task is not granted.
    odd = [answer for answer in load.answers if answer[0] != 200 or expected not in answer[1]]
    if len(odd) > 1 or any(status != 200 for status, _ in odd):
        raise SystemExit(f"{len(odd):,} answers were not as expected, such as {odd[0]}")


def compare(store: str, folder: Path, db: str, options: argparse.Namespace) -> bool:
    contracts, port = [folder / f"team-{number}.yaml" for number in range(options.rollouts)], free_port()
    for number, path in enumerate(contracts):
        path.write_text(CONTRACT.replace("NAME", path.stem).replace("STAGE", "shadow" if number % 2 else "canary"))
    floods = Flood(ASKED, options.connections), Flood(SENT_TO, options.senders, options.batch)
    calm, *flooded = settings = [Setting(each) for each in (None, *floods)]
    with (
        ProcessPoolExecutor(1) as flooder,
        listening(port, *GREENROOM, "serve", *contracts, f"--db={db}", f"--port={port}"),
    ):
        add = (*GREENROOM, "token", "add", "benchmark", "--role=ingest", f"--db={db}", "--json")
        server = Neighbourhood(port, json.loads(subprocess.check_output(add))["token"], flooder)
        for path in contracts:
            server.give_history(path.stem)
        for setting, flood in zip(flooded, floods, strict=True):
            setting.alone = server.flood_alone(flood, 2)
        server.measure(Setting(None), options.rate, 2)  # Warms up.
        # They take turns, so that whatever else the machine does weighs on all alike.
        for setting in settings * options.rounds:
            server.measure(setting, options.rate, options.seconds)
    print(f"{store}, {options.rollouts} rollouts, {len(calm.latencies):,} admits each at {options.rate:g} a second:")
    print(*(f"  {setting}" for setting in settings), sep="\n")
    ratios = {each.flood: each.percentile(99) / calm.percentile(99) for each in flooded}
    met = [show(f"{store}: p99 beside {flood} / without", ratio, at_most=2) for flood, ratio in ratios.items()]
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=6, help="of a round")
    parser.add_argument("--rate", type=float, default=40, help="the quiet rollout's admits a second")
    parser.add_argument("--connections", type=int, default=128, help="of the flood of admits")
    parser.add_argument("--senders", type=int, default=16, help="connections of the flood of records")
    parser.add_argument("--batch", type=int, default=1000, help="records in each of its requests")
    compile_source()
    return on_each_store(compare, parser)


if __name__ == "__main__":
    sys.exit(main())
