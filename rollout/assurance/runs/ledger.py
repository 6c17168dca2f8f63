"""A run's claim in the store, and the answers that it has paid for."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from rollout.assurance.results import LEASE, load_progress, save_progress
from rollout.rollout import Rollout
from shadow.errors import Unavailable

#: So a process that is killed outright loses the answers of this many seconds at most.
_WRITE_EVERY = 0.25


class Ledger:
    """Keeps a run's answers as they come, so that an interrupted run goes on without paying for them again."""

    def __init__(self, rollout: Rollout, run: int) -> None:
        self._rollout, self._run = rollout, run
        self._unwritten: list[tuple[str, str]] = []
        self._renewed_at = rollout.clock()
        #: A write goes on in its thread when the task that began it is cancelled.
        self._writing = threading.Lock()
        with rollout.database.read() as db:
            began_at, self.answers = load_progress(db, run)
        #: Differs from run to run, and stays the same when one goes on after an interruption.
        self.salt = f"{run} {began_at}"

    def add(self, name: str, body: str) -> None:
        self._unwritten.append((name, body))

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Writes the answers and renews the claim. A run that is cut short is free for another process at once."""
        done = asyncio.Event()
        writing, lease = asyncio.create_task(self._keep_writing(done)), 0.0
        try:
            yield
            lease = LEASE
        finally:
            done.set()
            try:
                await writing
            finally:  # An interrupt that breaks the loop cancels every task, the writer too.
                await asyncio.to_thread(self._write, lease)

    async def _keep_writing(self, done: asyncio.Event) -> None:
        while not done.is_set():
            if self._unwritten or self._rollout.clock() - self._renewed_at > LEASE / 4:
                with suppress(Unavailable):
                    await asyncio.to_thread(self._write, LEASE)
            with suppress(TimeoutError):
                await asyncio.wait_for(done.wait(), _WRITE_EVERY)

    def _write(self, lease: float) -> None:
        with self._writing:
            rows, now = self._unwritten[:], self._rollout.clock()
            with self._rollout.database.write() as db:
                save_progress(db, self._run, dict(rows), until=now + lease)
            del self._unwritten[: len(rows)]
            self._renewed_at = now
