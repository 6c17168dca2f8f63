"""Starts `greenroom` as the fork of a process that has done its imports, which are most of a short command's time.

The fork runs the installed script, with a folder, environment, output, signals and exit code of its own.
"""

import atexit
import gc
import json
import os
import pkgutil
import re
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from _greenroom import PACKAGES

#: Libraries that the source imports only where it uses them.
LIBRARIES = (
    "babel",
    "jwt",
    "langcodes",
    "psycopg",
    "scipy.special",
    "sqlalchemy.dialects.postgresql",
    "uvicorn.lifespan.on",
)
#: Modules that run when they are imported, or take seconds and serve few tests.
LEFT_OUT = re.compile(r"__main__|migrations\.(env|versions)|mcp|outbox\.chat")


class Fork:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, args: Sequence[str], line: socket.socket) -> None:
        self.args, self._line = args, line
        self.returncode: int | None = None
        self.pid = self._hear()

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            ending = select.poll()
            ending.register(self._line, select.POLLIN)
            if not ending.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._line:
                self.returncode = self._hear()
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def _hear(self) -> int:
        said = self._line.recv(4, socket.MSG_WAITALL)
        assert said, "the fork server has ended"
        return int.from_bytes(said, signed=True)


class ForkServer:
    """It starts when it is first asked, and ends with this process."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env, self._lock = env, threading.Lock()
        self._requests: socket.socket | None = None

    def start(
        self, command: Sequence[object], *, cwd: Path, env: Mapping[str, str], stdout: IO[Any], stderr: IO[Any]
    ) -> Fork:
        args = list(map(str, command))
        line, theirs = socket.socketpair()
        with theirs, self._lock:
            self._requests = self._requests or self._launch()
            socket.send_fds(self._requests, [b"."], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        line.sendall(json.dumps([args, str(Path(cwd).absolute()), env]).encode())
        line.shutdown(socket.SHUT_WR)
        return Fork(args, line)

    def _launch(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            # Forks keep its `sys.stdout`. One that was opened on a pipe never seeks, so it suits any file.
            process = subprocess.Popen(
                [sys.executable, "-P", __file__],
                env={"OPENBLAS_NUM_THREADS": "1", **self._env},  # As `greenroom` sets it, before it imports NumPy.
                stdin=theirs,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        atexit.register(process.communicate)
        atexit.register(ours.close)
        assert ours.recv(1), f"the fork server did not start:\n{process.stdout.read().decode()}"
        return ours


def _fork_on_request() -> list[int]:
    """Returns only in a fork, with the descriptors that were sent for it."""
    with socket.socket(fileno=os.dup(0)) as requests:
        requests.send(b".")
        while descriptors := socket.recv_fds(requests, 1, 3)[1]:
            if not (pid := os.fork()):
                return descriptors
            for each in descriptors[1:]:
                os.close(each)
            threading.Thread(target=_report, args=(pid, descriptors[0]), daemon=True).start()
    os._exit(0)


def _report(pid: int, line: int) -> None:
    with suppress(BrokenPipeError):
        os.write(line, pid.to_bytes(4))
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(BrokenPipeError):
        os.write(line, code.to_bytes(4, signed=True))
    os.close(line)


def _become(line: int, stdout: int, stderr: int) -> None:
    with open(line, "rb", closefd=False) as request:
        sys.argv[:], folder, env = json.load(request)
    for number, given in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
        os.dup2(given, number)
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    gc.enable()
    runpy.run_path(sys.argv[0], run_name="__main__")


def _load() -> None:
    """Import the whole source, and build the validators that a command would build when it reads its contract."""
    waiting = [*PACKAGES, *LIBRARIES]
    while waiting:
        module = import_module(name := waiting.pop())
        if name not in LIBRARIES:
            found = pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}.")
            waiting += [each.name for each in found if not LEFT_OUT.search(each.name)]
    from rollout.contract.model import Contract

    Contract.model_rebuild()


if __name__ == "__main__":
    gc.disable()
    _load()
    gc.freeze()  # Or each fork's collector would touch, and so copy, every page.
    _become(*_fork_on_request())
