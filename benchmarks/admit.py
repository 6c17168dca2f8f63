"""`POST …/admit` under concurrent load, against an empty FastAPI endpoint in the same run.

python -m benchmarks.admit [--store sqlite|postgres] [--requests N] [--connections N] [--rounds N]
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, quantiles
from uuid import uuid4

from benchmarks.load import HOST, post_all
from benchmarks.measuring import show
from benchmarks.stores import on_each_store
from tests.servers.server import free_port

CONTRACT = """
name: NAME
agent: {kind: recorded, version: v1}
start_at: STAGE
gates: [{metric: unchanged, at_least: 0.5}]
tools: {refund: {effect: write, amount: amount, max_amount: 50}}
stages:
  - {name: shadow, mode: shadow}
  - {name: canary, mode: live, review_percent: 0.001, budget: {actions: 1000000, amount: 10000000, per: 1d}}
"""
GREENROOM = (sys.executable, "-m", "rollout.cli")
SECONDS_A_ROUND = 10


@dataclass
class Case:
    """One kind of request, and what its rounds have measured."""

    name: str
    server: subprocess.Popen[bytes]
    port: int
    path: str
    #: What the answers must hold.
    expected: bytes
    rates: list[float] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)
    cpu_seconds: float = 0

    def run(self, token: str, requests: int, connections: int, *, counts: bool = True) -> None:
        bodies, before = [ask() for _ in range(requests)], _cpu_seconds(self.server)
        load = post_all(self.port, self.path, token, bodies, connections, SECONDS_A_ROUND)
        # The review share cannot be 0, so a rare task is not granted.
        odd = [answer for answer in load.answers if answer[0] != 200 or self.expected not in answer[1]]
        if len(odd) > 2:
            raise SystemExit(f"{self.name}: {len(odd):,} answers were not as expected, such as {odd[0]}")
        if counts:
            self.rates.append(len(load.answers) / load.seconds)
            self.latencies += load.latencies
            self.cpu_seconds += _cpu_seconds(self.server) - before

    def __str__(self) -> str:
        cuts, cpu = quantiles(self.latencies, n=100), self.cpu_seconds / len(self.latencies)
        times = (
            f"p50 {cuts[49] * 1e3:.0f} ms, p99 {cuts[98] * 1e3:.0f} ms, {cpu * 1e6:.0f} µs of its process's CPU each"
        )
        return f"{self.name}: {median(self.rates):,.0f} a second, {times}"


def ask() -> bytes:
    id = uuid4().hex
    task = {"id": id, "language": "de", "subject": id[:8], "input": "The parcel came today, and the lamp is broken."}
    refund = {"tool": "refund", "arguments": {"order": id[:12], "amount": 19.9}}
    decision = {"text": "We are sorry about the lamp, and have refunded it.", "actions": [refund]}
    return json.dumps({"task": task, "decision": decision}).encode()


def _cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def listening(port: int, *command: str | Path) -> Iterator[subprocess.Popen[bytes]]:
    # The caller's own settings could point it at a real broker.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GREENROOM_")}
    with subprocess.Popen(command, env=environment) as process:
        try:
            _wait_for(port, process)
            yield process
        finally:
            process.kill()


def _wait_for(port: int, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        try:
            with socket.create_connection((HOST, port), timeout=60) as connection:
                connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
                if connection.recv(1):
                    return
        except ConnectionError:
            time.sleep(0.1)
    raise SystemExit(f"{process.args!r} did not start")


def compare(store: str, folder: Path, db: str, options: argparse.Namespace) -> bool:
    contracts = [folder / "shadow.yaml", folder / "canary.yaml"]
    for path in contracts:
        path.write_text(CONTRACT.replace("NAME", path.stem).replace("STAGE", path.stem))
    bare_port, port = free_port(), free_port()
    with (
        listening(bare_port, sys.executable, "-m", "benchmarks.empty_endpoint", str(bare_port)) as bare,
        listening(port, *GREENROOM, "serve", *contracts, f"--db={db}", f"--port={port}") as ours,
    ):
        add = (*GREENROOM, "token", "add", "benchmark", "--role=ingest", f"--db={db}", "--json")
        token = json.loads(subprocess.check_output(add))["token"]
        empty, not_live, granting = cases = (
            Case("empty endpoint", bare, bare_port, "/", b"null"),
            Case("not live", ours, port, "/v1/rollouts/shadow/admit", b'"mode":"shadow"'),
            Case("granting", ours, port, "/v1/rollouts/canary/admit", b'"mode":"live"'),
        )
        for case in cases:
            case.run(token, options.requests // 4, options.connections, counts=False)
        # They take turns, so that whatever else the machine does weighs on all alike.
        for case in cases * options.rounds:
            case.run(token, options.requests, options.connections)
    print(f"{store}, {options.connections} connections, {options.rounds} rounds of {options.requests:,} requests:")
    print(*(f"  {case}" for case in cases), sep="\n")
    met = []
    for case, target in ((not_live, 0.25), (granting, 0.1)):
        ratio = median(rate / yardstick for rate, yardstick in zip(case.rates, empty.rates, strict=True))
        met.append(show(f"{store}: {case.name} / empty endpoint", ratio, at_least=target))
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=4000)
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    return on_each_store(compare, parser)


if __name__ == "__main__":
    sys.exit(main())
