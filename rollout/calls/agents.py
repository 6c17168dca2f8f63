"""Feeding an agent from the queue of owed calls, and its decisions back into the pipeline."""

import asyncio
import logging
import math
import time
from collections.abc import Callable

from opentelemetry import metrics

from consumers.batches import Batch
from rollout.calls.leases import GIVEN_UP, Tries
from rollout.pipeline.ingest import PAGE, ingest
from rollout.rollout import Rollout
from rollout.state.transaction import Transaction
from shadow.agents import Agent
from shadow.agents.answers import LockedOut
from shadow.errors import Unavailable
from shadow.gateway import Reads
from shadow.records import Decision, Task
from shadow.section import expand_secrets
from shadow.settings import AgentSettings
from shadow.store.bills import add_to_bill, load_bill
from shadow.store.calls import free_calls, move_leases, next_call_at
from shadow.store.outages import note_outage
from shadow.store.reads import save_reads
from shadow.store.records import load_tasks
from shadow.store.threads import load_history
from shadow.telemetry import conventions
from shadow.telemetry.spans import fail, stated, within
from shadow.telemetry.task_traces import load_traceparents

log = logging.getLogger(__name__)

#: Renewed while a call runs, so this is how long a killed replica's calls wait for another.
LEASE = 20.0
#: How long running calls get to finish at a stop. They are paid for, and would otherwise be paid again.
GRACE = 5.0
_IDLE = 0.25
_DURATION = metrics.get_meter(conventions.SCOPE).create_histogram(
    f"{conventions.SCOPE}.agent.duration",
    "s",
    "the time that a call of an agent took",
    explicit_bucket_boundaries_advisory=[0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160],
)


class AgentRunner:
    """Runs one version. No transaction is open while the agent is being called."""

    def __init__(
        self,
        agent: Agent,
        settings: AgentSettings,
        rollout: Rollout,
        on_decided: Callable[[int], object] = int,
    ) -> None:
        self._agent, self._settings, self._locked, self._on_decided = agent, settings, rollout.transaction, on_decided
        self._name, self._database = rollout.name, rollout.database
        self._rollout: int | None = None
        self._running: dict[asyncio.Task[Decision], str] = {}
        self._decided: list[Decision] = []
        self._put_off: list[str] = []
        self._tries = Tries[str]()
        self._reads: dict[str, Reads] = {}
        self._provider = conventions.provider_at(expand_secrets(settings.upstream.url) if settings.upstream else None)
        self._answered_at = -math.inf
        self._renewed_at = 0.0
        self._window = math.inf
        #: Never, in a replay: its windows closed long ago.
        self._serving_since = math.inf
        #: Since when calls have been put off with none succeeding, and why the last one was.
        self._outage: tuple[float, str] | None = None

    async def run(self, stop: asyncio.Event | None = None) -> None:
        """Until `stop` is set, or without one, until no call is owed or the agent stays out of reach."""
        if stop:
            self._serving_since = time.time()
        try:
            while not (stop.is_set() if stop else self._has_waited_enough()):
                try:
                    await self._collect(_IDLE if self._rollout else 0)
                    if not await self._advance(room=self._settings.concurrency - len(self._running)) and not stop:
                        return
                except Exception as error:
                    if not stop:
                        raise
                    log.warning("%s", error, exc_info=not isinstance(error, Unavailable))
                    await asyncio.sleep(1)
            if self._running:
                log.info("waiting for %d calls of %s to finish", len(self._running), self._settings.version)
                await self._collect(GRACE, asyncio.ALL_COMPLETED)
            await asyncio.to_thread(self._hand_back, list(self._running.values()))
        finally:
            for call in self._running:
                call.cancel()

    def _has_waited_enough(self) -> bool:
        """What is still owed stays so, and the report says how much that is."""
        if self._outage is None or time.monotonic() - self._outage[0] < self._settings.timeout:
            return False
        log.warning("giving up on %s for now: %s", self._settings.version, self._outage[1])
        return True

    async def _advance(self, room: int) -> bool:
        """Store what is decided, and start what there is room for. Says whether any call is still owed."""
        tasks, is_owed = await asyncio.to_thread(self._exchange, list(self._running.values()), room)
        self._on_decided(len(self._decided))
        for decision in self._decided:
            self._reads.pop(decision.task_id, None)
        self._decided, self._put_off = [], []
        for task, traceparent in tasks:
            reads = self._reads[task.id] = Reads()
            self._running[asyncio.create_task(self._observe(task, reads, traceparent))] = task.id
        return is_owed

    async def _observe(self, task: Task, reads: Reads, traceparent: str | None) -> Decision:
        version, began = self._settings.version, time.monotonic()
        with within(conventions.agent_call(self._name, version, self._provider), traceparent) as span:
            decision = await self._decide(task, reads)
            span.set_attributes(stated(conventions.of_decision(decision)))
            if decision.error:
                fail(span, "agent_error")
                log.info("%s failed on task %s, whose page in the console says how", version, task.id)
        labels: dict[str, str | bool] = {"rollout": self._name, "version": version, "failed": bool(decision.error)}
        _DURATION.record(time.monotonic() - began, labels)
        return decision

    async def _decide(self, task: Task, reads: Reads) -> Decision:
        """A call is put off until its outcome window closes. Then the fault is no passing one.

        A key or an account that shuts out every task is not the agent's fault, however long that lasts.
        """
        try:
            return await self._agent.decide(task, reads)
        except Unavailable as error:
            closes_at = (task.at or 0) + self._window
            if closes_at < self._serving_since:  # A backlog gets a whole window, or one hiccup would spoil it.
                closes_at = self._serving_since + self._window
            is_for_all = isinstance(error, LockedOut) and time.monotonic() - self._answered_at > LEASE
            if is_for_all or time.time() < closes_at:
                raise
            return Decision(task.id, self._settings.version, error=f"given up after the outcome window: {error}")

    async def _collect(self, timeout: float, until: str = asyncio.FIRST_COMPLETED) -> None:
        if not self._running:
            return await asyncio.sleep(timeout)
        done, _ = await asyncio.wait(self._running, timeout=timeout, return_when=until)
        for call in done:
            task_id = self._running.pop(call)
            try:
                self._decided.append(call.result())
                self._outage = None
                if not call.result().error:
                    self._answered_at = time.monotonic()
            except Unavailable as error:
                del self._reads[task_id]
                self._put_off.append(task_id)
                if self._outage is None:
                    log.warning("calls of %s are put off until it can be reached: %s", self._settings.version, error)
                self._outage = (self._outage[0] if self._outage else time.monotonic(), str(error))
        return None

    def _exchange(self, running: list[str], room: int) -> tuple[list[tuple[Task, str | None]], bool]:
        version = self._settings.version
        must_renew = bool(running) and time.time() - self._renewed_at > LEASE / 4
        if self._rollout is not None and not (self._decided or self._put_off or must_renew):
            # Most looks find nothing to do, and can find that out without the lock.
            with self._database.read() as db:
                free_at = next_call_at(db, self._rollout, version)
            if free_at is None or free_at > time.time() or not room:
                return [], free_at is not None
        with self._locked() as tx:
            db, rollout, now = tx.writer.db, tx.writer.rollout, time.time()
            self._window = tx.state.rules.window
            self._store(tx)
            if must_renew:
                move_leases(db, rollout, version, running, now + LEASE)
            room = self._affordable(tx, room, len(running), now)
            taken, given_up = self._tries.choose(free_calls(db, rollout, version, room, now), running)
            self._refuse(tx, given_up, GIVEN_UP)
            move_leases(db, rollout, version, taken, now + LEASE, tries=1)
            tasks = load_tasks(db, rollout, taken)
            for task in tasks:
                task.history = load_history(db, rollout, task)
            parents = load_traceparents(db, rollout, [task.id for task in tasks])
            is_owed = next_call_at(db, rollout, version) is not None
        self._rollout = rollout
        if must_renew or not running:
            self._renewed_at = now
        return [(task, parents.get(task.id)) for task in tasks], is_owed

    def _affordable(self, tx: Transaction, room: int, running: int, now: float) -> int:
        """The room that the daily ceiling leaves. Past it, tasks are refused, and so go to a person at once."""
        db, rollout, settings = tx.writer.db, tx.writer.rollout, self._settings
        if settings.max_cost is None:
            return room
        if affordable := load_bill(db, rollout, settings.version, now).room(settings.max_cost):
            return max(0, min(room, affordable - running))
        error = f"the agent has reached its max_cost of {settings.max_cost} for today, and was not called"
        self._refuse(tx, [*free_calls(db, rollout, settings.version, PAGE, now)], error)
        return 0

    def _refuse(self, tx: Transaction, ids: list[str], error: str) -> None:
        if ids:
            ingest(tx, Batch([(Decision(id, self._settings.version, error=error), None) for id in ids]))

    def _hand_back(self, running: list[str]) -> None:
        with self._locked() as tx:
            self._store(tx)
            move_leases(tx.writer.db, tx.writer.rollout, self._settings.version, running, 0, tries=-1)

    def _store(self, tx: Transaction) -> None:
        db, rollout, version, now = tx.writer.db, tx.writer.rollout, self._settings.version, time.time()
        if self._decided or self._put_off:
            note_outage(db, rollout, version, now, self._outage[1] if self._outage else None)
            move_leases(db, rollout, version, self._put_off, now + LEASE, tries=-1)
        if self._decided:
            add_to_bill(db, rollout, version, now, self._decided)
            save_reads(db, rollout, {each.task_id: self._reads[each.task_id].made for each in self._decided})
            ingest(tx, Batch([(decision, None) for decision in self._decided]))
