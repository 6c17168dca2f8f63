"""How soon a halt is in force while a replay or an erasure holds the database, and clients keep asking.

python -m benchmarks.halt [--store sqlite|postgres] [--tasks N]
"""

import argparse
import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import select, true

from benchmarks.admit import CONTRACT, GREENROOM, ask, listening
from benchmarks.load import HOST
from benchmarks.measuring import compile_source, show
from benchmarks.traffic import KINDS, generate
from shadow.errors import Unavailable
from shadow.store.database import Database
from shadow.store.tables import ERASURES, ROLLOUTS
from tests.servers.postgres import DurablePostgres
from tests.servers.server import free_port

#: More than the service has threads for its routes.
CLIENTS = 100
SUBJECTS = ("c-large", "c-as-large")


class Service:
    """A live rollout, and when its clients were last let act."""

    def __init__(self, db: str, port: int) -> None:
        self.db, self._port, self._last_let = db, port, 0.0
        add = (*GREENROOM, "token", "add", f"--db={db}", "--json")
        self._tokens = {
            role: json.loads(subprocess.check_output((*add, role, f"--role={role}")))["token"]
            for role in ("ingest", "dispatcher", "operator")
        }

    def halt_during(self, name: str, writer: subprocess.Popen[bytes], is_due: Callable[[], bool], first: str) -> bool:
        """Halt by both routes. What the clients got is held against the first."""
        routes = {"the command": self._halt_by_command, "the API": lambda: self._steer("halt")}
        while writer.poll() is None and not is_due():
            time.sleep(0.02)
        if writer.poll() is not None:
            raise SystemExit(f"{name}: it had ended before the halt; give more --tasks")
        asked_at, met = time.monotonic(), []
        for route in sorted(routes, key=lambda route: route != first):
            began = time.monotonic()
            routes[route]()
            met.append(show(f"{name}: seconds until {route} has answered", time.monotonic() - began, at_most=1))
        if writer.wait():
            raise SystemExit(f"{name}: it failed")
        time.sleep(3)  # For all who have waited to be answered.
        late = max(0, self._last_let - asked_at)
        return show(f"{name}: seconds from {first} to the last grant or redemption", late, at_most=1) and all(met)

    @contextmanager
    def busy(self) -> Iterator[None]:
        stop, began = threading.Event(), time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(self._keep_asking, stop, 2 * number / CLIENTS) for number in range(CLIENTS)]
            try:
                time.sleep(3)
                if self._last_let < began:
                    raise SystemExit("nothing was granted before the halt")
                yield
            finally:
                stop.set()
        for client in clients:
            client.result()
        self._steer("resume")

    def _keep_asking(self, stop: threading.Event, delay: float) -> None:
        """Each holds its grant for a while, so that half of them are redeeming when the lock is taken."""
        stop.wait(delay)
        while not stop.wait(1):
            if grant := self._post("ingest", "rollouts/canary/admit", ask()).get("grant"):
                self._last_let = time.monotonic()
                if not stop.wait(1) and "grant" in self._post("dispatcher", f"grants/{grant}/redeem", b""):
                    self._last_let = time.monotonic()

    def _halt_by_command(self) -> None:
        words = ("halt", f"--db={self.db}", "--by=benchmark", "--reason=to time it")
        subprocess.run((*GREENROOM, *words), check=True, stdout=subprocess.DEVNULL)

    def _steer(self, command: str) -> None:
        if "result" not in (
            answer := self._post("operator", f"rollouts/canary/{command}", b'{"reason": "to time it"}')
        ):
            raise SystemExit(f"{command}: {answer}")

    def _post(self, role: str, path: str, body: bytes) -> dict[str, Any]:
        with closing(HTTPConnection(HOST, self._port)) as connection:
            connection.request("POST", f"/v1/{path}", body, {"Authorization": f"Bearer {self._tokens[role]}"})
            answer: dict[str, Any] = json.load(connection.getresponse())
            return answer


def write_history(folder: Path, tasks: int) -> list[str]:
    """Each of two subjects has a tenth of it."""
    with ExitStack() as stack:
        files = [stack.enter_context((folder / kind).open("w")) for kind in KINDS]
        for number, (task, *rest) in enumerate(generate(tasks)):
            events = (task | {"subject": SUBJECTS[number % 10]} if number % 10 < len(SUBJECTS) else task, *rest)
            for file, event in zip(files, events, strict=True):
                file.write(json.dumps(event) + "\n")
    return [f"--{kind}={folder / kind}" for kind in KINDS]


def measure(store: str, db: str, contract: Path, history: list[str]) -> bool:
    port, met = free_port(), []
    with listening(port, *GREENROOM, "serve", contract, f"--db={db}", f"--port={port}"), closing(Database(db)) as base:
        service = Service(db, port)

        def is_locked() -> bool:
            try:
                with base.write(patience=1.5) as connection:
                    connection.rows(select(ROLLOUTS.c.id).with_for_update())
            except Unavailable:
                return True
            return False

        def has_begun(erasures: int) -> bool:
            with base.read() as connection:
                return connection.count(ERASURES, true()) == erasures

        erase = ("erase", "--by=benchmark", "--reason=to time it", "--subject")
        for name, words, is_due, first in (
            ("replay", ("replay", contract, *history), is_locked, "the API"),
            ("erasure", (*erase, SUBJECTS[0]), partial(has_begun, 1), "the API"),
            ("erasure", (*erase, SUBJECTS[1]), partial(has_begun, 2), "the command"),
        ):
            command = (*GREENROOM, *words, f"--db={db}")
            with service.busy(), subprocess.Popen(command, stdout=subprocess.DEVNULL) as writer:
                met.append(service.halt_during(f"{store}, {name}", writer, is_due, first))
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", choices=("sqlite", "postgres"), help="by default, both")
    parser.add_argument("--tasks", type=int, default=200_000)
    options, met = parser.parse_args(), []
    compile_source()
    with TemporaryDirectory() as name:
        history, contract = write_history(folder := Path(name), options.tasks), folder / "canary.yaml"
        contract.write_text(CONTRACT.replace("NAME", "canary").replace("STAGE", "canary"))
        if options.store != "postgres":
            met.append(measure("SQLite", f"{folder}/g.db", contract, history))
        if options.store != "sqlite":
            with DurablePostgres() as postgres:
                met.append(measure("PostgreSQL", postgres.create_database(), contract, history))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
