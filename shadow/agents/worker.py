"""The program that a worker process runs: `python worker.py FOLDER REQUESTS ANSWERS LIFELINE`.

It is run by its path and imports no third party's package, so that it starts quickly. Messages are lines
of JSON on sockets of their own, which nothing that the agent prints can reach.
"""

import asyncio
import dataclasses
import fcntl
import hashlib
import importlib
import inspect
import itertools
import json
import os
import signal
import socket
import string
import sys
import threading
import time
import traceback
from collections.abc import Callable, Coroutine, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import cached_property, partial, reduce
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from _greenroom import PACKAGES, import_own

import_own("shadow")

from shadow.confinement.lockdown import SandboxPlan, enter, suffices  # noqa: E402

Function = Callable[..., Any]

_TICK = 0.025
_CAUSE_LENGTH = 500
_SAFE_DEPTH = 200  # Past any record's limit, and well within what the other side can parse.
_THREADS = 20_000  # They start on demand, and the parent bounds the calls.


class ToolError(Exception):
    """A tool call was refused or failed."""


class Reply(Coroutine[Any, Any, Any]):
    """A tool's reply in async code. Await it, or use it as the value, which blocks until it has come."""

    def __init__(self, future: Future[Any]) -> None:
        self._future = future

    def __await__(self) -> Generator[Any, None, Any]:
        return asyncio.shield(asyncio.wrap_future(self._future)).__await__()

    @cached_property
    def _steps(self) -> Generator[Any, None, Any]:
        """Lets `asyncio.create_task` drive it, as it would any coroutine."""
        return self.__await__()

    def send(self, value: Any) -> Any:
        return self._steps.send(value)

    def throw(self, *error: Any) -> Any:
        return self._steps.throw(*error)

    def close(self) -> None:
        self._steps.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "cr_", "gi_")):  # Probes by asyncio and inspect must not block.
            raise AttributeError(name)
        return getattr(self._future.result(), name)

    def __getitem__(self, key: Any) -> Any:
        return self._future.result()[key]

    def __contains__(self, item: object) -> bool:
        return item in self._future.result()

    def __iter__(self) -> Iterator[Any]:
        yield from self._future.result()

    def __len__(self) -> int:
        return len(self._future.result())

    def __bool__(self) -> bool:
        return bool(self._future.result())

    def __eq__(self, other: object) -> bool:
        return bool(self._future.result() == other)

    def __format__(self, spec: str) -> str:
        return format(self._future.result(), spec)

    def __str__(self) -> str:
        return str(self._future.result())

    __hash__ = object.__hash__


class Tools:
    """The `tools` that an agent is given for one task. They also say which version it is being called as."""

    Error = ToolError

    def __init__(self, worker: "Worker", request: Mapping[str, Any]) -> None:
        self.version: str = request["version"]
        self.prompt: str | None = request["prompt"]
        self.token: str = request["token"]
        self._worker = worker
        self._number: int = request["number"]

    @property
    def gateway_url(self) -> str:
        return self._worker.gateway_url

    def call(self, name: str, /, **arguments: Any) -> Any:
        future = self._worker.call_tool(self._number, str(name), arguments)
        # A refusal raises here and now, as it would be lost on an agent that does not await.
        return Reply(future) if _in_async_code() and name in self._worker.tools else future.result()


class Worker:
    """Confines its process, imports the team's functions, and runs the calls that the parent sends."""

    def __init__(self, requests: socket.socket, answers: socket.socket, folder: Path) -> None:
        self._named_folder, self._folder = folder, folder.resolve()
        self._answers = answers
        self._lines = requests.makefile("rb")
        self._sending = threading.Lock()
        setup = json.loads(self._lines.readline())
        self.tools: frozenset[str] = frozenset(setup["tools"])
        self._limit: int = setup["limit"]
        self._names: list[str] = setup["calls"]
        self._plan: SandboxPlan | None = setup["plan"]
        self._functions: dict[str, Function] = {}
        self._running: dict[int, asyncio.Task[None]] = {}
        self._replies: dict[int, Future[Any]] = {}
        self._tickets = itertools.count()
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(_THREADS))

    @cached_property
    def gateway_url(self) -> str:
        """Asked for on first use, so that the service starts no web server for an agent that needs none."""
        ticket, future = next(self._tickets), Future[str]()
        self._replies[ticket] = future
        self._send({"type": "gateway", "ticket": ticket})
        return future.result()

    def serve(self) -> None:
        if self._plan:
            level, why, allowed = enter(self._plan, self._named_folder)
            if not suffices(level, self._plan):
                self._send({"type": "unusable", "cause": cannot_confine(why)})
                return
            self._send({"type": "confined", "level": level, "why": why, "allowed": allowed})
        sys.path.insert(0, str(self._folder))
        _give_up_our_names(self._folder)
        threading.Thread(target=self._listen, daemon=True).start()
        asyncio.set_event_loop(self._loop)
        try:
            self._functions = {name: _load(name, self._folder) for name in self._names}
        except ImportError as error:
            self._send({"type": "unusable", "cause": str(error)})
            return
        self._send({"type": "ready", "code": _imported_from(self._folder)})
        self._loop.run_until_complete(self._report_free_time())

    def call_tool(self, number: int, name: str, arguments: dict[str, Any]) -> Future[Any]:
        ticket, future = next(self._tickets), Future[Any]()
        self._replies[ticket] = future
        message = {"type": "tool", "number": number, "ticket": ticket, "name": name[:1000]}
        try:
            self._send({**message, "arguments": arguments, "fault": None})
        except ValueError as error:  # It was an attempt all the same, so send what can be sent.
            kept = {key: value for key, value in list(arguments.items())[:100] if _is_short({key: value})}
            self._send({**message, "arguments": kept, "fault": str(error)})
        return future

    def _listen(self) -> None:
        """Runs in a thread, so that a reply reaches even a call that blocks the event loop for it."""
        with suppress(OSError):
            for line in self._lines:
                message = json.loads(line)
                if message["type"] != "reply":
                    self._loop.call_soon_threadsafe(self._obey, message)
                elif "error" in message:
                    self._replies.pop(message["ticket"]).set_exception(ToolError(message["error"]))
                else:
                    self._replies.pop(message["ticket"]).set_result(message["value"])
        os.killpg(os.getpid(), signal.SIGKILL)

    def _obey(self, message: dict[str, Any]) -> None:
        number = message["number"]
        if message["type"] == "run":
            self._running[number] = self._loop.create_task(self._answer(message))
            self._running[number].add_done_callback(lambda _: self._running.pop(number))
        elif number in self._running:
            self._running[number].cancel()

    async def _answer(self, request: dict[str, Any]) -> None:
        answer = {"type": "answer", "number": request["number"], "value": None, "failure": None}
        try:
            value = await self._call(request)
        except BaseException as error:  # sys.exit() in one call must not end the others.
            self._send({**answer, "failure": f"raised {_describe(error, self._folder)}"})
            return
        try:
            self._send({**answer, "value": value})
        except ValueError as error:
            self._send({**answer, "failure": f"gave an answer that cannot be used: {error}"})

    async def _call(self, request: dict[str, Any]) -> Any:
        function = self._functions[request["call"]]
        if "task" in request:
            tools = Tools(self, request)
            call = partial(function, SimpleNamespace(**request["task"]), tools)
        else:
            call = partial(function, **request["arguments"])
        value = call() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(_in_thread, call)
        return await value if inspect.isawaitable(value) else value

    async def _report_free_time(self) -> None:
        """Tell the parent how long the process was neither blocked nor computing, to judge a timeout by."""
        while True:
            before = time.process_time()
            await asyncio.sleep(_TICK)
            if self._running:
                self._send({"type": "free", "seconds": max(0.0, _TICK - (time.process_time() - before))})

    def _send(self, message: Mapping[str, Any]) -> None:
        line = encode(message)
        if len(line) > self._limit:
            raise ValueError(f"it is larger than the limit of {self._limit // 2**20} MiB")
        with self._sending:
            self._answers.sendall(line)


def cannot_confine(why: object) -> str:
    """The message for an agent whose contract asks for more confinement than this machine offers."""
    return (
        f"the agent cannot be fully confined here: {why}. Run it on Linux 6.12 or later with Landlock and libseccomp,"
        " or write `confine: if_possible` to accept that code which skips its tools may act for real"
    )


def encode(message: Mapping[str, Any]) -> bytes:
    """One line of the channel. The `ValueError` says why a value cannot cross it."""
    try:
        text = json.dumps(message, ensure_ascii=False, separators=(",", ":"), default=_plain)
    except Exception as error:
        raise ValueError(f"it is not JSON ({str(error)[:_CAUSE_LENGTH]})") from None
    if text.count("[") + text.count("{") > _SAFE_DEPTH and _is_too_deep(json.loads(text)):
        raise ValueError("it is nested too deeply")
    return text.encode(errors="surrogatepass") + b"\n"


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(_SAFE_DEPTH):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [item for each in nested for item in (each.values() if isinstance(each, dict) else each)]
    return bool(level)


def _plain(value: Any) -> Any:
    """The JSON form of the values that agents commonly hand over."""
    if isinstance(value, Reply):
        return value._future.result()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Decimal):
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def _is_short(value: Mapping[str, Any]) -> bool:
    try:
        return len(encode(value)) <= 4096
    except ValueError:
        return False


def _in_async_code() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _in_thread(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except StopIteration as error:  # A future cannot carry this one, and would never finish.
        raise RuntimeError("StopIteration").with_traceback(error.__traceback__) from None


def _give_up_our_names(folder: Path) -> None:
    """From here on, `import shadow` finds the team's file of that name, and Greenroom's only if there is none."""
    for name in [name for name in sys.modules if name.partition(".")[0] in PACKAGES]:
        del sys.modules[name]
    for name in PACKAGES:
        # A folder with no `__init__.py` would lose to our package, wherever on the path that is.
        is_bare = not ((folder / name / "__init__.py").exists() or (folder / f"{name}.py").exists())
        if is_bare and any((folder / name).glob("*.py")):
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(folder / name)]
            sys.modules[name] = module_from_spec(spec)


def _imported_from(folder: Path) -> dict[str, str]:
    """A digest of each of the team's modules."""
    digests = {}
    for name, module in list(sys.modules.items()):
        with suppress(Exception):  # Anything may stand in for a module.
            file = vars(module)["__file__"]
            if file.startswith(f"{folder}/") and "site-packages" not in file and name not in ("__main__", "_greenroom"):
                digests[file.removeprefix(f"{folder}/")] = hashlib.sha256(Path(file).read_bytes()).hexdigest()
    return digests


def _load(name: str, folder: Path) -> Function:
    module, _, path = name.partition(":")
    try:
        os.chdir(folder)
        found: object = reduce(getattr, path.split("."), importlib.import_module(module))
    except BaseException as error:
        raise ImportError(f'cannot import "{name}" from {folder}: {_describe(error, folder)}') from None
    if not callable(found):
        raise ImportError(f'"{name}" is of type {type(found).__name__} and cannot be called; name a function')
    return found


def _describe(error: BaseException, folder: Path) -> str:
    """One line: the exception, and the last place in the team's own code that it passed."""
    summary = type(error).__name__
    with suppress(Exception):
        summary += f": {' '.join(str(error).split())}"
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [
        f" ({Path(file).relative_to(folder)}:{line})"
        for file, line in places
        if Path(file).is_relative_to(folder) and file != __file__ and "site-packages" not in file
    ]
    if len(summary) > _CAUSE_LENGTH:  # Between words, since half a secret would not be masked.
        summary = summary[:_CAUSE_LENGTH].rstrip(string.ascii_letters + string.digits + "+/=._-")
    return summary.removesuffix(": ") + (own[-1] if own else "")


def _die_with_parent(lifeline: int) -> None:
    """Have Linux kill this process group when the parent's end of the pipe closes.

    That needs no Python code to run, so it also ends a call that never lets go of the interpreter.
    Elsewhere, `Worker._listen` does it when the channel closes.
    """
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def main() -> None:
    folder = sys.argv[1]
    requests, answers, lifeline = map(int, sys.argv[2:])
    for descriptor in (requests, answers, lifeline):
        os.set_inheritable(descriptor, False)
    _die_with_parent(lifeline)
    Worker(socket.socket(fileno=requests), socket.socket(fileno=answers), Path(folder)).serve()


if __name__ == "__main__":
    main()
