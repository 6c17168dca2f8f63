"""What a worker calls for one rollout: each agent and judge, and the tests that are due."""

import asyncio
import logging
from contextlib import AsyncExitStack
from typing import Self

from comparators.judges.judge import Judge, started_judge
from comparators.judges.settings import JudgeSettings
from rollout.calls.agents import AgentRunner
from rollout.calls.judges import JudgeRunner
from rollout.contract.loader import ContractFile
from rollout.ladder.versions import record_isolation
from rollout.rollout import Rollout
from rollout.service.renewal import Renewer
from rollout.state.state import called_agent
from shadow.agents import Agent, build_agent
from shadow.agents.python import PythonAgent
from shadow.errors import InputError
from shadow.gateway.server import GatewayServer
from shadow.settings import AgentSettings

log = logging.getLogger(__name__)


class Workers:
    def __init__(self, rollout: Rollout, file: ContractFile, gateway: GatewayServer) -> None:
        self._rollout, self._file, self._gateway = rollout, file, gateway
        self._renewer = Renewer(rollout, file, gateway)
        self._agents: dict[str, tuple[Agent, AgentSettings]] = {}
        self._judges: list[tuple[Judge, JudgeSettings]] = []
        self._started = AsyncExitStack()
        self._jobs: list[asyncio.Future[None]] = []
        self._stop = asyncio.Event()

    @classmethod
    async def hire(cls, rollout: Rollout, file: ContractFile, gateway: GatewayServer) -> Self:
        """Raises `InputError` if an agent, a judge or a required test could never run. Nothing is called yet."""
        crew, contract = cls(rollout, file, gateway), file.contract
        try:
            for settings in (contract.agent, *contract.candidates):
                if settings.kind != "recorded":
                    await crew._add_agent(settings)
            for judge in contract.judges:
                if judge.judges_traffic:
                    crew._judges.append(
                        (await crew._started.enter_async_context(started_judge(judge, file.folder)), judge)
                    )
        except BaseException:
            await crew.close()
            raise
        return crew

    @property
    def ready(self) -> bool:
        return bool(self._jobs) and not any(job.done() for job in self._jobs)

    @property
    def fault(self) -> str | None:
        """Why it has to be hired anew."""
        faults = [*(agent.fault for agent, _ in self._agents.values()), *(judge.fault for judge, _ in self._judges)]
        return next(filter(None, faults), None)

    async def start(self) -> None:
        """Does nothing the second time."""
        if self._jobs:
            return
        for settings in await asyncio.to_thread(self._former_agents):
            try:
                await self._add_agent(settings)
            except InputError as error:
                log.warning("%s cannot be called any more, so people do its tasks: %s", settings.version, error)
        await asyncio.to_thread(self._record_isolation)
        jobs = [AgentRunner(*each, self._rollout).run(self._stop) for each in self._agents.values()]
        jobs += [JudgeRunner(*each, self._rollout).run(self._stop) for each in self._judges]
        self._jobs = [asyncio.ensure_future(job) for job in (*jobs, self._renewer.run(self._stop))]

    async def close(self) -> None:
        """Calls that are under way get a moment to finish, and the rest go back to the queue."""
        self._stop.set()
        async with self._started:
            for fault in filter(None, await asyncio.gather(*self._jobs, return_exceptions=True)):
                log.error("%s did not stop cleanly: %s", self._rollout.name, fault)

    def _record_isolation(self) -> None:
        for version, (agent, _) in self._agents.items():
            if isinstance(agent, PythonAgent):
                with self._rollout.transaction() as tx:
                    record_isolation(tx, version, agent.isolation)

    def _former_agents(self) -> list[AgentSettings]:
        with self._rollout.view() as view:
            former = [version for version in view.state.active if version.role == "former"]
        return [each for each in map(called_agent, former) if each and each.version not in self._agents]

    async def _add_agent(self, settings: AgentSettings) -> None:
        agent = build_agent(settings, self._file.contract.tools, self._file.folder, self._gateway)
        await agent.start()
        self._started.push_async_callback(agent.close)
        self._agents[settings.version] = (agent, settings)
