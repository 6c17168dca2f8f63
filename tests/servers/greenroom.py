"""Greenroom as its users run it: real `greenroom` processes, on loopback.

Most are forked with their imports done. A test of starting itself asks for a `fresh` interpreter.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import IO, Any, Self, TypeVar

import httpx2

from tests.servers.forks import Fork, ForkServer
from tests.servers.server import HOST, free_port

PROGRAM = Path(sys.executable).with_name("greenroom")
TOKEN = "test-admin-token"
PATIENCE = 90
#: Commands that have been started fresh, which shows that they import what they need. Some test does so for these.
_PROVEN = {"replay", "serve", "suite"}
#: Variables that are read before a fork could set them.
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "SSL_", "OTEL_", "TMPDIR", "HOME")

T = TypeVar("T")


def environment(**extra: str) -> dict[str, str]:
    """This process's environment, without the settings of whoever runs the tests."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("GREENROOM_", "PYTHON"))}
    return inherited | extra


_AT_START = environment()
# Two in turn, so that one process and the next hash strings differently, as real ones do.
_FORK_SERVERS = cycle([ForkServer(_AT_START), ForkServer(_AT_START)])


def start(
    command: Sequence[Any], *, cwd: Path, env: dict[str, str], stdout: IO[Any], stderr: IO[Any], fresh: bool = False
) -> Fork | subprocess.Popen[bytes]:
    """Start any program: as a fork where that makes no difference."""
    changed = {name for name, _ in env.items() ^ _AT_START.items()}
    words = set(command[1:2]) if command[0] == PROGRAM else set()
    is_proven = bool(words & _PROVEN)
    _PROVEN.update(words)
    can_fork = is_proven and sys.platform == "linux" and not any(name.startswith(READ_AT_START) for name in changed)
    begin = next(_FORK_SERVERS).start if can_fork and not fresh else subprocess.Popen
    return begin(command, cwd=cwd, env=env, stdout=stdout, stderr=stderr)


def run(
    *words: object, cwd: Path, program: Path = PROGRAM, fresh: bool = False, patience: float = PATIENCE, **env: str
) -> subprocess.CompletedProcess[str]:
    """Run one command to its end."""
    command = [program, *map(str, words)]
    with ThreadPoolExecutor() as readers:
        with _pipe(readers) as (stdout, out), _pipe(readers) as (stderr, err):
            process = start(command, cwd=cwd, env=environment(**env), stdout=stdout, stderr=stderr, fresh=fresh)
        try:
            texts = out.result(patience), err.result(patience)
            return subprocess.CompletedProcess(command, process.wait(patience), *texts)
        finally:
            process.kill()
            process.wait()


@contextmanager
def _pipe(readers: ThreadPoolExecutor) -> Iterator[tuple[IO[bytes], Future[str]]]:
    """The end to write to, and all that is written there until its last holder closes it."""
    ours, theirs = os.pipe()

    def read() -> str:
        with os.fdopen(ours) as text:
            return text.read()

    with os.fdopen(theirs, "wb") as end:
        yield end, readers.submit(read)


def strict_json(text: str) -> Any:
    def refuse(word: str) -> None:
        raise AssertionError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


def eventually(look: Callable[[], T], is_done: Callable[[T], object] = bool) -> T:
    """Look until the answer will do, and return it."""
    began = time.monotonic()
    while not is_done(seen := look()):
        waited = time.monotonic() - began
        assert waited < PATIENCE, f"gave up waiting, and last saw {seen!r}"
        time.sleep(min(0.05 + waited / 10, 0.5))  # Each look takes CPU from the work that is awaited.
    return seen


class Greenroom:
    """One replica of `greenroom serve`. `start()` after `stop()` or `kill()` keeps its port and its log.

    It does not start by itself, so that several can start at once: `start()` each, then `ready()` each.
    On leaving its `with` block it prints the log, which pytest shows if the test failed.
    """

    def __init__(self, folder: Path, *words: object, fresh: bool = False, **env: str) -> None:
        self.port = free_port()
        self.http = httpx2.Client(
            base_url=f"http://{HOST}:{self.port}",
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=PATIENCE,
            trust_env=False,
        )
        self._folder, self._log, self._fresh = folder, folder / f"serve-{self.port}.log", fresh
        self._command = [PROGRAM, "serve", *map(str, words), f"--port={self.port}"]
        quick = {"GREENROOM_STEP_EVERY": "0.25", "GREENROOM_KAFKA_SESSION": "3"}
        self._environment = environment(**quick | {"GREENROOM_ADMIN_TOKEN": TOKEN} | env)
        self._process: Fork | subprocess.Popen[bytes] | None = None
        self._log.touch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.http.close()
        print(f"--- {self._log}\n{self.log[-10_000:]}")

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    @property
    def pid(self) -> int:
        assert self._process, "it is not running"
        return self._process.pid

    def start(self) -> Self:
        assert self._process is None, "it is running already"
        with self._log.open("ab") as log:
            self._process = start(
                self._command, cwd=self._folder, env=self._environment, stdout=log, stderr=log, fresh=self._fresh
            )
        return self

    def ready(self) -> Self:
        eventually(self._is_ready)
        return self

    def stop(self) -> int:
        """SIGTERM. Gives the exit code."""
        self.terminate()
        return self.wait()

    def terminate(self) -> None:
        """SIGTERM, without waiting for the end."""
        assert self._process, "it is not running"
        self._process.terminate()

    def kill(self) -> None:
        """kill -9."""
        if self._process:
            self._process.kill()
            self.wait()

    def wait(self) -> int:
        assert self._process, "it is not running"
        code = self._process.wait(PATIENCE)
        self._process = None
        return code

    def get(self, path: str, **query: Any) -> Any:
        return _body(self.http.get(f"/v1/{path}", params=query))

    def post(self, path: str, body: object = None) -> Any:
        return _body(self.http.post(f"/v1/{path}", content=json.dumps(body)))

    def report(self, rollout: str, **query: Any) -> Any:
        return self.get(f"rollouts/{rollout}", **query)

    def send(self, rollout: str, **records: Iterable[object]) -> None:
        """Post records by their kinds, all of which must be accepted."""
        for kind, events in records.items():
            assert self.post(f"rollouts/{rollout}/{kind}", list(events))["rejections"] == []

    def _is_ready(self) -> bool:
        assert self._process and self._process.poll() is None, f"it is not running:\n{self.log[-3000:]}"
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx2.TransportError:
            return False


def _body(response: httpx2.Response) -> Any:
    assert response.status_code == 200, f"{response.request.url} answered {response.status_code}: {response.text}"
    return strict_json(response.text)
