"""How soon `greenroom serve` is ready and `--help` has answered, each against an import in the same run.

python -m benchmarks.start [--runs N]
"""

import argparse
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.admit import CONTRACT, GREENROOM, ask
from benchmarks.measuring import compile_source, cpu_seconds, measure, show
from tests.servers.greenroom import TOKEN, environment
from tests.servers.server import HOST, free_port

# It leaves at once, since the time that `serve` takes to stop is not counted either.
LIBRARIES = "import fastapi, sqlmodel, kafka, os; os._exit(0)"
SERVICE = "import rollout.cli, rollout.service.server"
PATIENCE = 60


class Start(NamedTuple):
    """Seconds on the clock, but for `cpu`."""

    ready: float
    cpu: float
    first_admit: float
    second_admit: float


def start_service() -> Start:
    """From nothing: a new SQLite database, a recorded agent, every role, and no broker."""
    with TemporaryDirectory() as folder:
        Path(folder, "contract.yaml").write_text(CONTRACT.replace("NAME", "replies").replace("STAGE", "canary"))
        port, began = free_port(), time.perf_counter()
        command, env = (
            (*GREENROOM, "serve", "contract.yaml", f"--port={port}"),
            environment(GREENROOM_ADMIN_TOKEN=TOKEN),
        )
        with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL) as process:
            try:
                while status_of(port, "GET", "/readyz") != 200:
                    if process.poll() is not None or time.perf_counter() - began > PATIENCE:
                        raise SystemExit("`greenroom serve` did not become ready")
                    time.sleep(0.01)
                return Start(time.perf_counter() - began, cpu_seconds(process.pid), admit(port), admit(port))
            finally:
                process.kill()


def admit(port: int) -> float:
    began = time.perf_counter()
    if (status := status_of(port, "POST", "/v1/rollouts/replies/admit", ask())) != 200:
        raise SystemExit(f"`admit` answered {status}")
    return time.perf_counter() - began


def status_of(port: int, method: str, path: str, body: bytes | None = None) -> int | None:
    connection = HTTPConnection(HOST, port, timeout=PATIENCE)
    try:
        connection.request(method, path, body, {"Authorization": f"Bearer {TOKEN}"})
        return connection.getresponse().status
    except ConnectionError:
        return None
    finally:
        connection.close()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    runs = range(parser.parse_args().runs)
    compile_source()

    # They take turns, so that whatever else the machine does weighs on both alike.
    pairs = [(start_service(), measure(sys.executable, "-c", LIBRARIES)) for _ in runs]
    ours = Start(*map(median, zip(*(start for start, _ in pairs), strict=True)))
    seconds, cpu = median(each.seconds for _, each in pairs), median(each.cpu_seconds for _, each in pairs)
    print(f"serve is ready after {ours.ready:.2f} s ({ours.cpu:.2f} s of CPU)")
    print(
        f"its first admit then takes {ours.first_admit * 1e3:.0f} ms, and the second {ours.second_admit * 1e3:.0f} ms"
    )
    print(f"importing FastAPI, SQLModel and kafka-python takes {seconds:.2f} s ({cpu:.2f} s of CPU)")
    met = [show("serve ready / those imports", ours.ready / seconds, at_most=2)]

    commands = (*GREENROOM, "--help"), (sys.executable, "-c", SERVICE)
    times = [[measure(*command).cpu_seconds for command in commands] for _ in runs]
    asking, importing = map(median, zip(*times, strict=True))
    print(f"--help takes {asking:.2f} s of CPU, and importing the service {importing:.2f} s")
    met.append(show("--help / importing the service", asking / importing, at_most=0.33))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
