"""A replay from end to end: the files, and then the calls that their tasks owe the agents and the judges."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

from comparators.judges.settings import JudgeSettings
from consumers.batches import Batch
from rollout.contract.loader import ContractFile
from rollout.ladder.versions import record_isolation
from rollout.pipeline.replay_dates import Misdated
from rollout.rollout import Rollout
from shadow.settings import AgentSettings
from shadow.store.database import Database

OnProgress = Callable[[str, int], object]


def replay_files(
    database: Database,
    file: ContractFile,
    batches: Iterable[Batch],
    on_progress: OnProgress,
    on_misdated: Callable[[list[Misdated]], object] = len,
) -> Rollout:
    called = [each for each in (file.contract.agent, *file.contract.candidates) if each.kind != "recorded"]
    judges = [each for each in file.contract.judges if each.judges_traffic]
    with asyncio.Runner() as runner:
        for settings in called:
            runner.run(_call(settings, file, None, on_progress))  # Find a broken agent before anything is stored.
        for judge in judges:
            runner.run(_judge(judge, file, None))
        rollout = Rollout.replay(database, file, batches, partial(on_progress, "Comparing"), on_misdated=on_misdated)
        for settings in called:
            runner.run(_call(settings, file, rollout, on_progress))
        for judge in judges:
            runner.run(_judge(judge, file, rollout))
    return rollout


async def _call(settings: AgentSettings, file: ContractFile, rollout: Rollout | None, on_progress: OnProgress) -> None:
    from rollout.calls.agents import AgentRunner
    from shadow.agents import started_agent
    from shadow.agents.python import PythonAgent

    async with started_agent(settings, file.contract.tools, file.folder) as agent:
        if rollout:
            if isinstance(agent, PythonAgent):
                with rollout.transaction() as tx:
                    record_isolation(tx, settings.version, agent.isolation)
            on_decided = partial(on_progress, f"Asking {settings.version}")
            await AgentRunner(agent, settings, rollout, on_decided).run()


async def _judge(settings: JudgeSettings, file: ContractFile, rollout: Rollout | None) -> None:
    from comparators.judges.judge import started_judge
    from rollout.calls.judges import JudgeRunner

    async with started_judge(settings, file.folder) as judge:
        if rollout:
            await JudgeRunner(judge, settings, rollout).run()
