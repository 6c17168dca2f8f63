"""All the rollouts of one replica: those of its files, and those that are applied while it runs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from rollout.api.roster import Roster
from rollout.contract.loader import ContractFile
from rollout.service.deployment import Deployment
from rollout.service.schedule import Controller
from rollout.service.supervisor import Supervisor
from rollout.service.trials import try_proposal
from shadow.errors import Unavailable
from shadow.gateway.server import GatewayServer

log = logging.getLogger(__name__)

#: Someone waits for `apply`, so this is not left to `--step-every`.
_LOOK_EVERY = 0.5


class Fleet:
    """Has a supervisor for each rollout of the roster. That of a worker also tries out what is applied."""

    def __init__(
        self, roster: Roster, files: Sequence[ContractFile], deployment: Deployment, gateway: GatewayServer
    ) -> None:
        self._roster, self._deployment, self._gateway = roster, deployment, gateway
        self._files = {file.contract.name: file for file in files}
        #: It only grows, so another thread may go through it.
        self.supervisors = [self._supervisor(name) for name in self._files]
        self.controller = Controller([each.rollout for each in self.supervisors if self._steps], deployment.step_every)

    @property
    def _steps(self) -> bool:
        return self._deployment.has_role("controller")

    def why_not_ready(self) -> str | None:
        causes = (each.why_not_ready() for each in self.supervisors)
        return next(filter(None, causes), None) or self.controller.why_not_ready()

    @asynccontextmanager
    async def growing(self) -> AsyncIterator[None]:
        """Take on each rollout that is applied. On the way out, what is under way is finished."""
        stop = asyncio.Event()
        async with asyncio.TaskGroup() as jobs:
            jobs.create_task(self._keep_looking(jobs, stop))
            try:
                yield
            finally:
                stop.set()

    async def _keep_looking(self, jobs: asyncio.TaskGroup, stop: asyncio.Event) -> None:
        while not stop.is_set():
            try:
                await self._look(jobs, stop)
            except Unavailable:
                pass  # Whatever else needs the database says so.
            except Exception:
                log.exception("applied contracts wait")
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _LOOK_EVERY)

    async def _look(self, jobs: asyncio.TaskGroup, stop: asyncio.Event) -> None:
        await asyncio.to_thread(self._roster.refresh)
        for name in self._roster.keys() - {each.rollout.name for each in self.supervisors}:
            log.info("serving %s, which was applied", name)
            self.supervisors.append(supervisor := self._supervisor(name))
            jobs.create_task(_run(supervisor, stop))
            if self._steps:
                self.controller.add(supervisor.rollout)
        if self._deployment.has_role("worker"):
            from rollout.applying.proposals import take_proposals  # Not needed for the start.

            database = self._roster.database
            for proposal in await asyncio.to_thread(take_proposals, database):
                folder = self._folder_of(proposal.document["name"])
                jobs.create_task(try_proposal(database, proposal, folder, self._deployment, self._gateway))

    def _supervisor(self, name: str) -> Supervisor:
        source = self._files.get(name) or self._folder_of(name)
        return Supervisor(self._roster[name].rollout, source, self._deployment, self._gateway)

    def _folder_of(self, name: str) -> Path:
        """Where the code and the files that a rollout's contract names are."""
        return self._files[name].folder if name in self._files else self._deployment.rollouts_folder.absolute() / name


async def _run(supervisor: Supervisor, stop: asyncio.Event) -> None:
    """Whatever goes wrong with one team's rollout must not end the others."""
    try:
        async with supervisor.running():
            await stop.wait()
    except Exception:
        log.exception("%s did not stop cleanly", supervisor.rollout.name)
