"""What a worker calls for one rollout: each agent and judge, and the required tests that are due."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Self

from comparators.judges.settings import JudgeSettings
from rollout.contract.loader import ContractFile
from rollout.ladder.versions import record_isolation
from rollout.rollout import Rollout
from rollout.state.state import called_agent
from shadow.errors import InputError
from shadow.gateway.server import GatewayServer
from shadow.settings import AgentSettings

if TYPE_CHECKING:
    from comparators.judges.judge import Judge
    from rollout.assurance.runs.renewal import Renewer
    from rollout.calls.agents import AgentRunner
    from rollout.calls.judges import JudgeRunner
    from shadow.agents import Agent

log = logging.getLogger(__name__)

#: Gets the name of a piece of work, and how many more tasks it is done with.
OnProgress = Callable[[str, int], object]


class Workers:
    """After `launch`, the service lets them `start` and go on, while a replay lets them `catch_up` and end."""

    def __init__(self, file: ContractFile, gateway: GatewayServer) -> None:
        self._file, self._gateway = file, gateway
        self._agents: dict[str, tuple[Agent, AgentSettings]] = {}
        self._judges: list[tuple[Judge, JudgeSettings]] = []
        self._renewers: list[Renewer] = []
        self._launched = AsyncExitStack()
        self._jobs: list[asyncio.Future[object]] = []
        self._stop = asyncio.Event()

    @classmethod
    async def launch(cls, file: ContractFile, gateway: GatewayServer, tests_of: Rollout | None = None) -> Self:
        """Get each agent and judge ready, and the required `tests_of` a rollout. Nothing is called yet.

        Raises `InputError` if one of them could never run.
        """
        workers, contract = cls(file, gateway), file.contract
        if tests_of and contract.required:
            from rollout.assurance.runs.renewal import Renewer

            workers._renewers.append(Renewer(tests_of, file, gateway))
        try:
            for agent in (contract.agent, *contract.candidates):
                if agent.kind != "recorded":
                    await workers._add_agent(agent)
            for judge in contract.judges:
                if judge.judges_traffic:
                    await workers._add_judge(judge)
        except BaseException:
            await workers.close()
            raise
        return workers

    @property
    def ready(self) -> bool:
        return bool(self._jobs) and not any(job.done() for job in self._jobs)

    @property
    def fault(self) -> str | None:
        """Why they have to be launched anew."""
        faults = [*(agent.fault for agent, _ in self._agents.values()), *(judge.fault for judge, _ in self._judges)]
        return next(filter(None, faults), None)

    async def start(self, rollout: Rollout) -> None:
        """Make calls as they become due, also to former versions that still serve. Does nothing the second time."""
        if self._jobs:
            return
        for settings in await asyncio.to_thread(self._former_agents, rollout):
            try:
                await self._add_agent(settings)
            except InputError as error:
                log.warning("%s cannot be called any more, so people do its tasks: %s", settings.version, error)
        runners = await asyncio.to_thread(self._runners, rollout, lambda *_: None)
        jobs = [self._stop.wait(), *(each.run(self._stop) for each in (*runners, *self._renewers))]
        self._jobs = [asyncio.ensure_future(job) for job in jobs]

    async def catch_up(self, rollout: Rollout, on_progress: OnProgress) -> None:
        """Make the calls that are owed, the agents' before the judges'."""
        for runner in self._runners(rollout, on_progress):
            await runner.run()

    async def close(self) -> None:
        """End everything. Calls that are under way get a moment to finish, and the rest go back to the queue."""
        self._stop.set()
        async with self._launched:
            for ending in await asyncio.gather(*self._jobs, return_exceptions=True):
                if isinstance(ending, BaseException):
                    log.error("%s did not stop cleanly: %s", self._file.contract.name, ending)

    async def _add_agent(self, settings: AgentSettings) -> None:
        from shadow.agents import started_agent

        starting = started_agent(settings, self._file.contract.tools, self._file.folder, self._gateway)
        self._agents[settings.version] = (await self._launched.enter_async_context(starting), settings)

    async def _add_judge(self, settings: JudgeSettings) -> None:
        from comparators.judges.judge import started_judge

        starting = started_judge(settings, self._file.folder)
        self._judges.append((await self._launched.enter_async_context(starting), settings))

    def _former_agents(self, rollout: Rollout) -> list[AgentSettings]:
        with rollout.view() as view:
            former = [version for version in view.state.active if version.role == "former"]
        return [each for each in map(called_agent, former) if each and each.version not in self._agents]

    def _runners(self, rollout: Rollout, on_progress: OnProgress) -> list["AgentRunner | JudgeRunner"]:
        """It first stores how each agent is isolated, since the evidence that follows rests on that."""
        if not (self._agents or self._judges):
            return []
        from rollout.calls.agents import AgentRunner
        from rollout.calls.judges import JudgeRunner

        runners: list[AgentRunner | JudgeRunner] = []
        for version, (agent, settings) in self._agents.items():
            if agent.isolation:
                with rollout.transaction() as tx:
                    record_isolation(tx, version, agent.isolation)
            runners.append(AgentRunner(agent, settings, rollout, partial(on_progress, f"Asking {version}")))
        return runners + [JudgeRunner(*each, rollout) for each in self._judges]
