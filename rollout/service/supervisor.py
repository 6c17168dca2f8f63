"""One rollout on one replica: its file is put in force when it changes, and its work follows what is in force."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from rollout.contract.loader import ContractFile
from rollout.contract.model import Contract
from rollout.ladder.revisions import begin_serving, is_revised, outdated, revise, stored_since
from rollout.policy.terms import amended, held
from rollout.rollout import Rollout
from rollout.service.deployment import Deployment
from rollout.service.file_watch import FileWatch
from rollout.service.logs import redact_also
from rollout.service.tap import Tap
from rollout.service.trials import try_out
from rollout.service.workers import Workers
from rollout.state.applied import applied_document
from rollout.state.state import stored_contract
from shadow.errors import InputError, Unavailable
from shadow.gateway.server import GatewayServer

log = logging.getLogger(__name__)

#: Looks between two tries of a contract that was refused, whose topic or agent may have come since.
_PATIENCE = 15
#: The parts of a contract that its workers are launched with.
_WORKERS_PARTS = ("agent", "candidates", "tools", "judges")


class Supervisor:
    """Runs one rollout on this replica. With a file, enter `prepared` and call `put_in_force` before `running`.

    A worker's tap follows the stored contract, whoever stored it. Its agents run on a revision that was applied.
    Otherwise they run only on this replica's own file, and only while that is what is in force, since their code lies
    beside it and may be as old.
    """

    def __init__(
        self, rollout: Rollout, source: ContractFile | Path, deployment: Deployment, gateway: GatewayServer
    ) -> None:
        """`source` is this replica's file or, if it has none, the folder with the rollout's code."""
        self.rollout, self._deployment, self._gateway = rollout, deployment, gateway
        self._works = deployment.has_role("worker")
        self._watch = FileWatch(source) if isinstance(source, ContractFile) else None
        self._folder = source.folder if isinstance(source, ContractFile) else source
        #: Why the changed file is not in force.
        self._refusal: str | None = None
        #: The newest revision that was this replica's file, or else the one that it found at its start.
        self._revision = 0
        #: Why the file that it started with is not in force, if that is an earlier revision.
        self._outdated: str | None = None
        #: The present revision, if it was applied.
        self._applied: ContractFile | None = None
        self._tap: Tap | None = None
        self._workers: Workers | None = None
        self._launched_from: ContractFile | None = None
        #: What its workers were launched with in place of that file's own, while a loosening waits for approval.
        self._held: dict[str, object] = {}
        self._tapping = AsyncExitStack()
        self._retry_at = self._relaunch_at = 0.0

    @property
    def is_amiss(self) -> bool:
        """Whether a changed file is refused, or an applied contract cannot be run."""
        return bool(self._refusal or (not self._is_on_its_file and self._why_idle()))

    def why_not_ready(self) -> str | None:
        """What a team has applied must not take the replica from the other teams."""
        return self._why_idle() if self._is_on_its_file else None

    @asynccontextmanager
    async def prepared(self) -> AsyncIterator[None]:
        """Try the file out, storing nothing. Raises `InputError` for a wrong broker, topic, channel or agent."""
        assert self._watch
        self._launched_from = self._watch.file
        self._workers = await try_out(self.rollout, self._launched_from, self._deployment, self._gateway)
        try:
            yield
        finally:
            await self._close_workers()

    def put_in_force(self) -> None:
        """Store the contract that this replica started with, unless it is outdated or only a worker can try it out.

        A contract that the workers refuse must not get in by way of a restart of another role.
        """
        assert self._watch
        file, name, old = self._watch.file, self.rollout.name, None
        with self.rollout.transaction(create=file) as tx:
            # A new pod has a fresh copy of its file, and that is no wish to undo what a team has applied since.
            if applied_document(tx.db, name, tx.state.ladder.revision) and stored_since(tx, file, 0):
                log.info("%s: revision %d was applied, and stays in force", name, tx.state.ladder.revision)
            elif old := outdated(tx, file):
                log.error("%s keeps its contract: %s", name, old.reason)
                self._refusal = self._outdated = old.reason
            elif is_revised(tx, file) and not self._can_vouch_for(file.contract):
                log.info("%s: the changed contract waits for a replica that can try it out", name)
            else:
                revise(tx, file)
                begin_serving(tx)
        self._revision = old.revision if old else tx.state.ladder.revision
        self._in_force()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Do the rollout's work and watch its file. On the way out, what is under way is finished."""
        stop = asyncio.Event()
        async with self._tapping:
            await (self._follow() if self._is_on_its_file else self._look())
            looking = asyncio.create_task(self._keep_looking(stop))
            try:
                yield
            finally:
                stop.set()
                await looking
                await asyncio.gather(self._tapping.aclose(), self._close_workers())

    @property
    def _is_on_its_file(self) -> bool:
        return self._watch is not None and self._applied is None

    def _why_idle(self) -> str | None:
        if self._works and not (self._tap and self._tap.ready):
            return f"not consuming: {self._tap.denied}" if self._tap and self._tap.denied else "not consuming"
        if self._workers and self._workers.fault:
            return f"an agent of {self.rollout.name} cannot start a worker; the log says why"
        if self._works and not (self._workers and self._workers.ready):
            resting = f"the agents of {self.rollout.name} are not running under the contract that is in force"
            return f"{resting}: {self._outdated}" if self._outdated else resting
        return None

    async def _keep_looking(self, stop: asyncio.Event) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), self._deployment.step_every)
                return
            await self._look()

    async def _look(self) -> None:
        try:
            await asyncio.to_thread(self.rollout.heed_restore)
            if self._watch:
                await self._heed_file(self._watch)
            await self._follow()
        except Unavailable:
            pass  # Whatever else needs the database says so.
        except Exception as error:
            log.warning("%s: %s", self.rollout.name, error, exc_info=not isinstance(error, InputError))

    async def _heed_file(self, watch: FileWatch) -> None:
        if not await asyncio.to_thread(watch.has_changed):
            self._refusal, self._retry_at = self._outdated, 0
        elif time.monotonic() >= self._retry_at:
            try:
                file = await asyncio.to_thread(watch.load)
                if self._can_vouch_for(file.contract):
                    await self._adopt(file, watch.file)
            except InputError as error:
                if self._refusal != str(error):
                    log.error("%s keeps its contract, since the changed one is refused: %s", self.rollout.name, error)
                self._refusal, self._retry_at = str(error), self._after_a_while()
            else:
                self._refusal = self._outdated = None
                watch.take(file)

    def _can_vouch_for(self, contract: Contract) -> bool:
        """What only a worker can try out is left for a worker to store."""
        is_called = any(each.kind != "recorded" for each in (contract.agent, *contract.candidates))
        is_tapped = self._deployment.kafka and contract.topics
        return self._works or (self._deployment.sends and not (is_called or is_tapped or contract.judges))

    async def _adopt(self, file: ContractFile, before: ContractFile) -> None:
        workers = await try_out(self.rollout, file, self._deployment, self._gateway)
        await self._close_workers()
        try:
            if file.contract.model_dump() != before.contract.model_dump():
                await asyncio.to_thread(self._store, file)
        except BaseException:
            if workers:
                await workers.close()
            raise
        self._workers, self._launched_from = workers, file

    def _store(self, file: ContractFile) -> None:
        with self.rollout.transaction() as tx:
            # Files reach replicas at different times. A late one must not bring back what has been replaced since.
            if (revision := stored_since(tx, file, self._revision)) is None:
                revise(tx, file)
                begin_serving(tx)
        self._revision = revision or tx.state.ladder.revision
        log.info("%s: the changed contract is revision %d", self.rollout.name, self._revision)

    def _in_force(self) -> tuple[int, Contract]:
        """The revision and the contract that are in force, having noted whether that was applied or is the file."""
        revision, contract = self.rollout.in_force()
        with self.rollout.database.read() as db:
            document = applied_document(db, self.rollout.name, revision)
        if document is None:
            self._applied = None
        elif self._applied is None or self._applied.contract != stored_contract(document):
            self._applied = ContractFile(stored_contract(document), json.loads(document), self._folder)
            self._relaunch_at = 0
        if self._watch and not self._applied and revision != self._revision:
            with self.rollout.view() as view:
                if not is_revised(view, self._watch.file):
                    self._revision, self._outdated = revision, None
        return revision, contract

    async def _follow(self) -> None:
        """Bring the tap and the workers in line with the contract that is in force."""
        revision, in_force = await asyncio.to_thread(self._in_force)
        redact_also(in_force.privacy.patterns)
        if not self._works:
            return
        if not (self._tap and self._tap.reads_as(in_force)):
            await self._tapping.aclose()
            self._tap = Tap(self.rollout, in_force, self._deployment.kafka)
            await self._tapping.enter_async_context(self._tap.running())
        source = self._applied or (self._watch and self._watch.file)
        parts = {part: getattr(in_force, part) for part in _WORKERS_PARTS}
        if source and parts == {part: getattr(held(in_force, source.contract), part) for part in parts}:
            await self._run_workers(source, {k: v for k, v in parts.items() if v != getattr(source.contract, k)})
        elif self._workers:
            log.warning("%s: its agents rest until this replica's file is revision %d", self.rollout.name, revision)
            await self._close_workers()

    async def _run_workers(self, source: ContractFile, stricter: dict[str, object]) -> None:
        if source is not self._launched_from or stricter != self._held:
            await self._close_workers()
        # Code that came with a changed contract waits for that, or it would run under the old version's name.
        if self._workers and self._workers.fault and not (self._watch and self._watch.is_pending):
            log.warning("%s: its agents are started again, since %s", self.rollout.name, self._workers.fault)
            await self._close_workers()
        if not self._workers:
            if self._applied and time.monotonic() < self._relaunch_at:
                return
            self._relaunch_at = self._after_a_while()
            file = replace(source, contract=amended(source.contract, **stricter))
            self._workers = await Workers.launch(file, self._gateway, tests_of=self.rollout)
            self._launched_from, self._held, self._relaunch_at = source, stricter, 0
        await self._workers.start(self.rollout)

    async def _close_workers(self) -> None:
        workers, self._workers, self._held = self._workers, None, {}
        if workers:
            await workers.close()

    def _after_a_while(self) -> float:
        return time.monotonic() + _PATIENCE * self._deployment.step_every
