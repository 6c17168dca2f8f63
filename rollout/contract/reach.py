"""All that a contract would have the service touch: addresses, secrets, code, files and topics."""

import shlex
from collections.abc import Iterator
from typing import Literal, NamedTuple

from consumers.outbox.settings import Destination
from rollout.contract.model import Contract
from shadow.section import REFERENCE, variables_of
from shadow.settings import AgentSettings, ToolSettings, UpstreamSettings

#: Each is a key of an allowance.
UseKind = Literal["addresses", "chats", "agents", "functions", "commands", "files", "reads", "writes", "services"]


class Use(NamedTuple):
    """One thing that a contract names."""

    #: Where, such as `tools.refund.url`.
    key: str
    kind: UseKind
    #: As it is written, with any `${NAME}` in it.
    target: str
    #: The environment variables that the target would get.
    secrets: frozenset[str] = frozenset()


def uses_of(contract: Contract) -> Iterator[Use]:
    """A secret is listed with where it goes, since whoever may choose that may read it."""
    for key, agent in agents_of(contract):
        yield from _agent(key, agent)
    for name, tool in contract.tools.items():
        yield from _tool(f"tools.{name}", tool)
    for judge in contract.judges:
        yield from _upstream(f"judges.{judge.name}", judge.upstream)
        for check in judge.checks:
            yield from _named(f"judges.{judge.name}.checks.{check.name}.call", "functions", check.call)
    for suite in contract.suites:
        yield Use(f"suites.{suite.name}", "files", suite.path)
    for test in contract.bias:
        yield Use(f"bias.{test.name}.templates", "files", test.templates)
    yield from _named("drill.pressures", "files", contract.drill.pressures)
    for kind, inputs in contract.inputs.items():
        for each in inputs:
            yield from _named(f"inputs.{kind}.topic", "reads", each.topic)
    yield from _named("traces.topic", "reads", contract.traces.topic)
    yield from _named("traces.service", "services", contract.traces.service)
    yield from _destination("outputs.drafts", contract.outputs.drafts)
    yield from _destination("outputs.actions", contract.outputs.actions)
    for channel in contract.notify:
        yield from _destination("notify", channel)


def agents_of(contract: Contract) -> list[tuple[str, AgentSettings]]:
    """The agent and the candidates, each with its key."""
    return [("agent", contract.agent), *((f"candidates.{each.version}", each) for each in contract.candidates)]


def _agent(key: str, agent: AgentSettings) -> Iterator[Use]:
    if agent.call:
        kind: UseKind = "agents" if agent.confine in ("auto", "required") else "functions"
        yield Use(f"{key}.call", kind, agent.call, frozenset(agent.may_see))
    yield from _address(f"{key}.url", agent.url, agent.headers)
    yield from _upstream(key, agent.upstream)
    yield from _named(f"{key}.instructions_file", "files", agent.instructions_file)
    for path in agent.may_read:
        yield Use(f"{key}.may_read", "files", path)


def _tool(key: str, tool: ToolSettings) -> Iterator[Use]:
    if tool.call:
        yield Use(f"{key}.call", "functions", tool.call, frozenset(variables_of([tool])))
    yield from _address(f"{key}.url", tool.url, tool.headers)
    if tool.mcp:
        yield from _address(f"{key}.mcp.url", tool.mcp.url, tool.headers)
    if tool.mcp and tool.mcp.command:
        # With its environment, through which an allowed program could be made to load another.
        settings = [f"{shlex.quote(name)}={shlex.quote(value)}" for name, value in sorted(tool.mcp.env.items())]
        yield Use(f"{key}.mcp.command", "commands", " ".join([*settings, shlex.join(tool.mcp.command)]))


def _upstream(key: str, upstream: UpstreamSettings | None) -> Iterator[Use]:
    if upstream:
        yield from _address(f"{key}.upstream.url", upstream.url, upstream.headers, upstream.key)


def _destination(key: str, destination: Destination | None) -> Iterator[Use]:
    if destination:
        yield from _named(f"{key}.topic", "writes", destination.topic)
        yield from _named(f"{key}.apprise", "chats", destination.apprise)
        yield from _address(f"{key}.webhook", destination.webhook, {}, destination.secret)


def _address(key: str, url: str | None, headers: dict[str, str], secret: str | None = None) -> Iterator[Use]:
    if url is None:
        return
    secrets = frozenset(name for text in (url, secret or "", *headers.values()) for name in REFERENCE.findall(text))
    yield Use(key, "addresses", url, secrets)
    for name, value in headers.items():
        if name.lower() in ("host", "x-forwarded-host"):  # A shared proxy passes the request on to that one.
            yield Use(f"{key.rpartition('.')[0]}.headers.{name}", "addresses", f"https://{value}/", secrets)


def _named(key: str, kind: UseKind, target: str | None) -> Iterator[Use]:
    if target is not None:
        yield Use(key, kind, target)
