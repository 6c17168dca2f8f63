"""One worker process, seen from the parent. `shadow.agents.worker` is the other side."""

import asyncio
import itertools
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from shadow import limits
from shadow.agents import worker
from shadow.agents.answers import AgentAnswer
from shadow.confinement.bindings import Bindings, Identity
from shadow.confinement.levels import Level
from shadow.confinement.sandbox import Confinement, Sandbox
from shadow.errors import Unavailable
from shadow.gateway.credentials import masked_error
from shadow.gateway.session import Session
from shadow.json_values import load_json

START_TIMEOUT = 120.0

# A timeout is the call's own doing if its worker was free to run it for this share of the time.
_FAIR_SHARE = 0.8
_STANDARD_ERROR = 2
_WATCH_EVERY = 0.1


@dataclass(frozen=True)
class Program:
    """What a worker imports, from where, and what it gets to see."""

    folder: Path
    calls: Sequence[str]
    environment: Mapping[str, str]
    tools: Sequence[str] = ()
    #: Makes the gateway listen, and gives its URL.
    open_gateway: Callable[[], Awaitable[str]] | None = None
    confinement: Confinement | None = None
    #: The most bytes that a worker may hold.
    memory: int | None = None
    #: The digests of the team's modules as they were first imported. All workers must run the same code.
    code: dict[str, str] = field(default_factory=dict)


def environment(without: set[str]) -> dict[str, str]:
    """This process's variables for the team's code, less these and less Greenroom's own."""
    return {
        name: value for name, value in os.environ.items() if name not in without and not name.startswith("GREENROOM_")
    }


@dataclass(slots=True)
class _Call:
    session: Session | None
    answer: asyncio.Future[AgentAnswer]
    alone: bool
    began: float

    def elapsed(self) -> float:
        return time.monotonic() - self.began


class WorkerProcess:
    """A worker, which starts when this is made. It leads a process group, so what the agent starts ends with it."""

    def __init__(self, program: Program, on_end: Callable[["WorkerProcess"], None]) -> None:
        self._is_retired = False
        self._allowed: dict[str, Identity] = {}
        self._bindings = Bindings({})
        self.load = 0
        #: What the worker has reported, and why that is not full.
        self.isolation: tuple[Level, str | None] | None = None
        self._program = program
        self._calls: dict[int, _Call] = {}
        self._numbers = itertools.count()
        self._free_seconds = 0.0
        self._writer: asyncio.WriteTransport | None = None
        self._ready = asyncio.Event()
        self._start_failure: str | None = None
        self._killed = False
        self._killed_because: str | None = None
        self._process, requests, answers, self._lifeline, self._sandbox = _spawn(program)
        self._life = asyncio.create_task(self._live(requests, answers))
        self._life.add_done_callback(lambda _: on_end(self))

    @property
    def takes_calls(self) -> bool:
        return not (self._is_retired or self._bindings.are_outdated())

    @property
    def has_started(self) -> bool:
        return self._ready.is_set()

    async def started(self) -> str | None:
        """Wait for the imports, and say what went wrong with them, if anything did."""
        await self._ready.wait()
        return self._start_failure

    async def run(self, request: Mapping[str, Any], session: Session | None, timeout: float) -> AgentAnswer | None:
        """The call's answer, or `None` if it failed and another call may be to blame, or a file that was replaced.

        Raises `Unavailable` if the worker could not start, which is no task's doing.
        """
        self.load += 1
        try:
            if failure := await self.started():
                raise Unavailable(f"a worker could not be started: {masked_error(failure, [])}")
            answer = await self._run(request, session, timeout) if self.takes_calls else None
            return None if answer and answer.failure and self._bindings.are_outdated() else answer
        finally:
            self.load -= 1
            if not self.takes_calls and not self.load:
                self.kill()
                await self.ended()

    def kill(self) -> None:
        self._is_retired = True
        if not self._killed:
            self._killed = True
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies.
                os.killpg(self._process.pid, signal.SIGKILL)

    async def ended(self) -> None:
        await asyncio.shield(self._life)

    async def _run(self, request: Mapping[str, Any], session: Session | None, timeout: float) -> AgentAnswer | None:
        number, free_before = next(self._numbers), self._free_seconds
        call = _Call(session, asyncio.get_running_loop().create_future(), not self._calls, time.monotonic())
        if len(self._calls) == 1:  # Of several, none is alone any more.
            next(iter(self._calls.values())).alone = False
        self._send({"type": "run", "number": number, **request})
        self._calls[number] = call
        try:
            endings: list[asyncio.Future[Any]] = [call.answer, self._life]
            await asyncio.wait(endings, timeout=timeout, return_when="FIRST_COMPLETED")
        finally:
            del self._calls[number]
            if not call.answer.done():
                # A thread cannot be stopped, so the process goes, once its other calls have ended.
                self._is_retired = True
                self._send({"type": "cancel", "number": number})
        if call.answer.done():
            return call.answer.result()
        if self._life.done():
            return AgentAnswer(failure=self._life.result(), seconds=call.elapsed()) if call.alone else None
        if call.alone or self._free_seconds - free_before >= _FAIR_SHARE * timeout:
            return AgentAnswer(failure=f"timed out after {timeout:g} s", seconds=call.elapsed())
        return None

    async def _live(self, requests: socket.socket, answers: socket.socket) -> str:
        """Serve the worker to its end, and say how that came."""
        loop = asyncio.get_running_loop()
        deadline = loop.call_later(START_TIMEOUT, self._give_up_starting)
        watch = asyncio.create_task(self._watch())
        try:
            self._writer, _ = await loop.create_unix_connection(asyncio.Protocol, sock=requests)
            program = self._program
            plan = self._sandbox.plan if self._sandbox else None
            self._send({"calls": program.calls, "tools": program.tools, "limit": limits.RECORD_BYTES, "plan": plan})
            cause = await self._listen(answers)
        finally:
            deadline.cancel()
            self.kill()
            watch.cancel()
            os.close(self._lifeline)
            if self._writer:
                self._writer.abort()
        while self._process.poll() is None:
            await asyncio.sleep(0.005)
        if self._sandbox:
            await asyncio.to_thread(self._sandbox.close)
        cause = self._killed_because or cause or _exit_cause(self._process.returncode)
        self._fail_to_start(f"importing {', '.join(self._program.calls)} {cause}")
        return cause

    async def _watch(self) -> None:
        """End the process group once the worker has died, or holds too much memory.

        A child that the agent forked keeps the channel open, and would hide the worker's death. Memory is watched,
        because a limit on address space would count each thread's unused stack.
        """
        most = self._program.memory
        while self._process.poll() is None:
            if most and _memory_of(self._process.pid) > most:
                self._killed_because = f"used more than its `memory` of {most / 2**20:,.0f} MiB"
                break
            await asyncio.sleep(_WATCH_EVERY)
        self.kill()

    async def _listen(self, answers: socket.socket) -> str | None:
        reader, connection = await asyncio.open_unix_connection(sock=answers, limit=limits.RECORD_BYTES)
        try:
            while True:
                self._receive(load_json(await reader.readuntil()))
        except (asyncio.IncompleteReadError, OSError):
            return None
        except (asyncio.LimitOverrunError, ValueError):
            return "wrote over its worker's channel"
        finally:
            connection.close()

    def _receive(self, message: Any) -> None:
        match message:
            case {"type": "ready", "code": dict(code)}:
                known = self._program.code
                if changed := [file for file, digest in code.items() if known.setdefault(file, digest) != digest]:
                    self._fail_to_start(f"{changed[0]} has changed since the first worker imported it")
                imported = {str(self._program.folder.resolve() / file) for file in code}  # These are not read again.
                self._bindings = Bindings({path: each for path, each in self._allowed.items() if path not in imported})
                self._ready.set()
            case {"type": "confined", "level": "none" | "partial" | "full" as level, "why": str() | None as why}:
                if not self.isolation:  # Only the first comes before the team's code.
                    self.isolation = level, why
                    self._allowed = {path: tuple(each) for path, each in message["allowed"].items()}
            case {"type": "gateway", "ticket": int(ticket)} if self._program.open_gateway:
                asyncio.ensure_future(self._program.open_gateway()).add_done_callback(partial(self._reply, ticket))
            case {"type": "unusable", "cause": str(cause)}:
                self._fail_to_start(cause)
            case {"type": "free", "seconds": float(seconds)}:
                self._free_seconds += seconds
            case {"type": "answer", "number": int(number), "value": value, "failure": str() | None as failure}:
                if (call := self._calls.get(number)) and not call.answer.done():
                    call.answer.set_result(AgentAnswer(value, failure, call.elapsed()))
            case {
                "type": "tool",
                "number": int(number),
                "ticket": int(ticket),
                "name": str(name),
                "arguments": dict(arguments),
                "fault": str() | None as fault,
            }:
                if (call := self._calls.get(number)) and call.session:
                    call.session.call(name, arguments, fault).add_done_callback(partial(self._reply, ticket))
                else:
                    self._send({"type": "reply", "ticket": ticket, "error": "the task has ended"})
            case _:
                raise ValueError("not a message of the worker")

    def _reply(self, ticket: int, reply: asyncio.Future[Any]) -> None:
        error = "the task has ended" if reply.cancelled() else reply.exception()
        content = {"error": str(error)} if error else {"value": reply.result()}
        self._send({"type": "reply", "ticket": ticket, **content})

    def _send(self, message: Mapping[str, Any]) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write(worker.encode(message))

    def _give_up_starting(self) -> None:
        calls = ", ".join(self._program.calls)
        self._fail_to_start(f"importing {calls} took more than {START_TIMEOUT:g} s")

    def _fail_to_start(self, cause: str) -> None:
        if not self._ready.is_set():
            self._start_failure = cause
            self._ready.set()
            self.kill()


def _spawn(program: Program) -> tuple[subprocess.Popen[bytes], socket.socket, socket.socket, int, Sandbox | None]:
    """The process, a socket for each direction, the pipe whose closing kills it, and its sandbox.

    With one socket, a failed write to a dead worker would throw away its last, unread tool calls.
    """
    try:
        with ExitStack() as theirs, ExitStack() as ours:

            def connect() -> tuple[socket.socket, int]:
                near, far = socket.socketpair()
                return ours.enter_context(near), theirs.enter_context(far).fileno()

            (requests, far_requests), (answers, far_answers) = connect(), connect()
            far_lifeline, lifeline = os.pipe()
            ours.callback(os.close, lifeline)
            theirs.callback(os.close, far_lifeline)
            passed = (far_requests, far_answers, far_lifeline)
            sandbox = ours.enter_context(closing(Sandbox(program.confinement))) if program.confinement else None
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", worker.__file__, program.folder.absolute(), *map(str, passed)],
                env={**program.environment, **(sandbox.environment if sandbox else {})},
                stdin=subprocess.DEVNULL,
                stdout=_STANDARD_ERROR,
                pass_fds=(*passed, sandbox.plan["switchboard"]) if sandbox else passed,
                start_new_session=True,
            )
            ours.pop_all()
            return process, requests, answers, lifeline, sandbox
    except OSError as error:
        raise Unavailable(f"cannot start a worker process for the agent: {error.strerror}") from None


def _memory_of(pid: int) -> int:
    """What it holds in memory, less the files that it has mapped. 0 where there is no /proc."""
    try:
        lines = Path(f"/proc/{pid}/status").read_bytes().splitlines()
    except OSError:
        return 0
    return 1024 * sum(
        int(line.split()[1]) for line in lines if line.startswith((b"RssAnon:", b"RssShmem:", b"VmSwap:"))
    )


def _exit_cause(code: int) -> str:
    if code >= 0:
        return f"ended its process with exit code {code}"
    return f"crashed its process with signal {-code} ({signal.strsignal(-code)})"
