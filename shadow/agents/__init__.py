"""The agents that Greenroom calls. Each gets a task and returns a decision, and none can write.

Start with `agent`, which all kinds build on: `python`, `http` and `openai`. The team's Python code runs in a `pool`
of worker processes, of which `process` is the service's side and `worker` the other.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from shadow.agents.agent import Agent
from shadow.agents.python import PythonAgent
from shadow.gateway.server import GatewayAddress, GatewayServer
from shadow.settings import AgentSettings, ToolSettings

__all__ = ["Agent", "WayIn", "build_agent", "started_agent"]

#: The gateway of this process, or the address for one of its own.
WayIn = GatewayServer | GatewayAddress | None


def build_agent(
    settings: AgentSettings, tools: Mapping[str, ToolSettings], folder: Path, server: GatewayServer
) -> Agent:
    """The agent for any kind but `recorded`, which is never called. `folder` holds the contract."""
    if settings.kind == "python":
        return PythonAgent(settings, tools, folder, server)
    from shadow.agents import http, openai  # aiohttp is slow to load.

    return {"http": http.HttpAgent, "openai": openai.OpenAIAgent}[settings.kind](settings, tools, folder, server)


@asynccontextmanager
async def started_agent(
    settings: AgentSettings, tools: Mapping[str, ToolSettings], folder: Path, gateway: WayIn = None
) -> AsyncIterator[Agent]:
    """Start an agent for the length of a block, with a gateway of its own unless it is given one."""
    server = gateway if isinstance(gateway, GatewayServer) else GatewayServer(gateway)
    agent = build_agent(settings, tools, folder, server)
    try:
        await agent.start()
        yield agent
    finally:
        await agent.close()
        if server is not gateway:
            await server.close()
