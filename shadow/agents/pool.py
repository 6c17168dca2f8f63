"""Many calls in a few worker processes, with a failure blamed only on the call that caused it.

Calls mostly wait, so they share workers. When a worker crashes, or is too busy to give a call its time,
any of its calls may be the cause. Each is then run again alone, where a failure can only be its own.
"""

import asyncio
import os
from collections.abc import Mapping
from typing import Any

from shadow.agents.answers import AgentAnswer
from shadow.agents.process import Program, WorkerProcess
from shadow.confinement.levels import Level
from shadow.errors import InputError, Unavailable
from shadow.gateway.session import Session

SHARED_WORKERS = min(os.cpu_count() or 1, 4)
LONE_WORKERS = 8


class Pool:
    """The workers that run one `Program`."""

    def __init__(self, program: Program, timeout: float, concurrency: int) -> None:
        self._program = program
        self._timeout = timeout
        self._size = min(SHARED_WORKERS, concurrency)
        self._workers: set[WorkerProcess] = set()
        self._shared: list[WorkerProcess] = []
        self._spare: list[WorkerProcess] = []
        self._lone_slots = asyncio.Semaphore(LONE_WORKERS)
        self._suspects = 0
        self._closed = False
        #: Why a worker could not be started, until one has been again.
        self.fault: str | None = None
        #: What the first worker has reported.
        self.isolation: tuple[Level, str | None] | None = None

    async def start(self) -> None:
        """Prove that the functions can be imported. Further workers start when they are needed."""
        if self._program.calls:
            first = self._least_busy()
            if failure := await first.started():
                raise InputError(failure)
            self.isolation = first.isolation

    async def run(self, request: Mapping[str, Any], session: Session | None = None) -> AgentAnswer:
        """Make one call. Raises `Unavailable` when there is no worker for it, unless it has already tried a write."""
        answer = await self._run_in(self._least_busy(), request, session)
        if answer is None:
            if session:
                session.restart()
            answer = await self._run_alone(request, session)
        if answer.failure and self._closed:
            raise Unavailable("the agent was stopped before it had answered")
        return answer

    async def close(self) -> None:
        self._closed = True
        for worker in self._workers:
            worker.kill()
        await asyncio.gather(*(worker.ended() for worker in self._workers))

    async def _run_in(
        self, worker: WorkerProcess, request: Mapping[str, Any], session: Session | None
    ) -> AgentAnswer | None:
        is_new = not worker.has_started
        try:
            answer = await worker.run(request, session, self._timeout)
        except Unavailable as error:
            self.fault = str(error)
            if session and session.has_writes:
                return AgentAnswer(failure=f"could not finish after it had proposed a write: {error}")
            raise
        if is_new:
            self.fault = None
        return answer

    async def _run_alone(self, request: Mapping[str, Any], session: Session | None) -> AgentAnswer:
        self._suspects += 1
        try:
            async with self._lone_slots:
                while self._spare and not self._spare[-1].takes_calls:
                    self._spare.pop().kill()
                worker = self._spare.pop() if self._spare else self._new_worker()
                try:
                    answer = await self._run_in(worker, request, session)
                    return answer or AgentAnswer(failure="lost its process again when it was run alone")
                finally:
                    self._spare.append(worker)
        finally:
            self._suspects -= 1
            while self._spare and not self._suspects:
                self._spare.pop().kill()

    def _least_busy(self) -> WorkerProcess:
        before, self._shared = self._shared, [worker for worker in self._shared if worker.takes_calls]
        for worker in before:
            if worker not in self._shared and not worker.load:
                worker.kill()
        if len(self._shared) < self._size and all(worker.load for worker in self._shared):
            self._shared.append(self._new_worker())
        return min(self._shared, key=lambda worker: worker.load)

    def _new_worker(self) -> WorkerProcess:
        if self._closed:
            raise Unavailable("the agent has been stopped")
        worker = WorkerProcess(self._program, on_end=self._workers.discard)
        self._workers.add(worker)
        return worker
