"""The read tools that are Python functions, for an agent of any kind."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shadow.agents.pool import Pool
from shadow.agents.process import Program
from shadow.errors import Unavailable
from shadow.gateway import ToolFailure
from shadow.section import variables_of
from shadow.settings import AgentSettings, ToolSettings


class FunctionReads:
    """Read functions are the team's code, and may print, hang or crash like the agent.

    They get workers of their own, because they may hold credentials that the agent must not.
    """

    def __init__(self, settings: AgentSettings, tools: Mapping[str, ToolSettings], folder: Path) -> None:
        reads = [tool for tool in tools.values() if tool.effect == "read"]
        withheld = variables_of([settings, *tools.values()]) - variables_of(reads)
        program = Program(folder, [tool.call for tool in reads if tool.call], environment(without=withheld))
        self._pool = Pool(program, settings.timeout, settings.concurrency)

    @property
    def fault(self) -> str | None:
        return self._pool.fault

    async def start(self) -> None:
        await self._pool.start()

    async def run(self, call: str, arguments: dict[str, Any]) -> Any:
        # A read that nobody waits for runs on to its own timeout, since stopping it would cost a worker.
        try:
            answer = await asyncio.shield(self._pool.run({"call": call, "arguments": arguments}))
        except Unavailable as error:
            raise ToolFailure(str(error)) from None
        if answer.failure:
            raise ToolFailure(f"it {answer.failure}")
        return answer.value

    async def close(self) -> None:
        await self._pool.close()


def environment(without: set[str]) -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if name not in without and not name.startswith("GREENROOM_")
    }
