"""The team's own MCP servers, as the gateway's client sees them. Needs the `mcp` extra."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import httpx2
from jsonschema.validators import validator_for
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CONNECTION_CLOSED, PARSE_ERROR, Tool
from referencing import Registry

from shadow import limits
from shadow.gateway.errors import TOO_LARGE, ToolFailure, fault_of, not_through
from shadow.gateway.mcp_results import to_answer
from shadow.network.address import Address
from shadow.network.faults import PassingFault
from shadow.network.proxies import proxy_variables
from shadow.section import expand_secrets
from shadow.settings import McpSettings

T = TypeVar("T")

_START_SECONDS = 120
_LIST_SECONDS = 20
_LIST_KEPT = 300
_LIST_PAGES = 100

# These quote addresses and replies, which may hold credentials. "client" is the SDK's, too.
for _name in ("httpx2", "httpcore2", "mcp.client", "mcp.shared", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class McpServer:
    """One of the team's servers. Its methods raise `ToolFailure`, or `PassingFault` for what is worth another try."""

    def __init__(self, settings: McpSettings, headers: dict[str, str]) -> None:
        self._link = _Remote(settings.url, headers) if settings.url else _Child(settings)
        self._listing: asyncio.Task[dict[str, Tool]] | None = None
        self._listed_at = 0.0

    async def tools(self) -> dict[str, Tool]:
        """The server's tools by name, kept for a while. Tasks that ask at the same time share one request."""
        last = self._listing
        if last is None or (last.done() and (last.exception() or time.monotonic() > self._listed_at + _LIST_KEPT)):
            last = self._listing = asyncio.create_task(self._list())
            self._listed_at = time.monotonic()
        return await asyncio.shield(last)

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        return to_answer(await self._ask(lambda client: client.call_tool(name, arguments)))

    async def close(self) -> None:
        if listing := self._listing:
            self._listing = None
            listing.cancel()
            await asyncio.gather(listing, return_exceptions=True)
        await self._link.close()

    async def _list(self) -> dict[str, Tool]:
        try:
            return await asyncio.wait_for(self._ask(_all_pages), _LIST_SECONDS)
        except TimeoutError:
            raise ToolFailure(f"it did not list its tools within {_LIST_SECONDS} s") from None

    async def _ask(self, question: Callable[[Client], Awaitable[T]]) -> T:
        try:
            async with self._link.client() as client:
                return await question(client)
        except Exception as error:
            raise _explained(error) from None


def satisfies(value: Any, schema: dict[str, Any]) -> bool:
    """Whether a value fits a JSON Schema. None fits a broken one, and no `$ref` is fetched."""
    try:
        return bool(validator_for(schema)(schema, registry=Registry()).is_valid(value))
    except Exception:
        return False


async def _all_pages(client: Client) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    cursors: list[str | None] = [None]
    while len(cursors) <= _LIST_PAGES:
        page = await client.list_tools(cursor=cursors[-1])
        known = len(tools)
        tools |= {tool.name: tool for tool in page.tools}
        # An empty cursor is a cursor. Some servers end with it all the same, and begin again when they are given it.
        if page.next_cursor is None or (page.next_cursor in cursors and len(tools) == known):
            return tools
        cursors.append(page.next_cursor)
    raise ToolFailure(f"its list of tools is longer than the limit of {_LIST_PAGES} pages")


def _explained(error: BaseException) -> Exception:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ToolFailure | PassingFault):
        return error
    if isinstance(error, MCPError):
        if error.code == CONNECTION_CLOSED:
            return PassingFault("it closed the connection")
        # The SDK's message for a reply that it cannot parse quotes pieces of that reply.
        return ToolFailure("its reply is not MCP" if error.code == PARSE_ERROR else error.message)
    passing = isinstance(error, httpx2.NetworkError | httpx2.RemoteProtocolError | httpx2.ProxyError)
    return (PassingFault if passing else ToolFailure)(not_through(type(error)))


def _new_client(transport: Any) -> Client:
    return Client(transport, cache=None, validate_tool_results=False)


class _Remote:
    """Each call is an MCP session of its own, so that nothing carries over from one task to the next."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._address = address = Address.from_contract(url, headers)
        self._connections = httpx2.AsyncHTTPTransport(limits=httpx2.Limits(max_connections=None), proxy=address.proxy)

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        watch = _Watch(self._connections)
        # Uncompressed, so that the limit on a reply is one on memory.
        headers = {**self._address.headers, "Accept-Encoding": "identity"}
        http = httpx2.AsyncClient(transport=watch, headers=headers, timeout=None)
        transport = streamable_http_client(self._address.url, http_client=http, max_sse_event_size=None)
        try:
            async with _new_client(transport) as client:
                yield client
        except Exception as error:
            raise watch.fault or error from None

    async def close(self) -> None:
        await self._connections.aclose()


class _Watch(httpx2.AsyncBaseTransport):
    """Sees what the SDK's errors leave out: a reply's status, its `Retry-After` and its size."""

    def __init__(self, connections: httpx2.AsyncBaseTransport) -> None:
        self.fault: Exception | None = None
        self._connections = connections

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        reply = await self._connections.handle_async_request(request)
        reply.stream = _Limited(cast(httpx2.AsyncByteStream, reply.stream), self)
        if request.method == "POST":
            status = reply.status_code
            # With a 400 comes an MCP error, which says more.
            self.fault = fault_of(status, reply.headers) if status >= 300 and status != 400 else None
            if status == 404 and "mcp-session-id" in request.headers:  # As after a restart. MCP asks for a new one.
                self.fault = PassingFault("it has lost the session")
            # The SDK would follow a redirect, and answer a busy server at once with an older handshake.
            if self.fault and (status < 400 or status in (429, 503)):
                await reply.aclose()
                raise self.fault
        return reply


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, watch: _Watch) -> None:
        self._stream = stream
        self._watch = watch

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > limits.RECORD_BYTES:
                self._watch.fault = ToolFailure(TOO_LARGE)
                raise self._watch.fault
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Child:
    """A server on standard input and output. All tasks share it, and it is started again when it has ended."""

    def __init__(self, settings: McpSettings) -> None:
        self._settings = settings
        self._running: tuple[asyncio.Task[None], asyncio.Future[Client]] | None = None
        self._runs: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        if self._running is None or self._running[0].done():
            ready = asyncio.Future[Client]()
            self._running = asyncio.create_task(self._run(ready)), ready
            self._runs = {run for run in self._runs if not run.done()} | {self._running[0]}
        running = run, ready = self._running
        try:
            yield await asyncio.shield(ready)
        except MCPError as error:
            if error.code == CONNECTION_CLOSED and self._running is running:
                self._running = None
                run.cancel()
            raise

    async def close(self) -> None:
        if self._running:
            self._running[0].cancel()
        await asyncio.gather(*self._runs, return_exceptions=True)

    async def _run(self, ready: asyncio.Future[Client]) -> None:
        """The SDK's client must be opened and closed by one task."""
        try:
            command, *words = map(expand_secrets, self._settings.command)
            own = {name: expand_secrets(value).strip() for name, value in self._settings.env.items()}
            program = StdioServerParameters(command=command, args=words, env=proxy_variables() | own)
            with Path(os.devnull).open("w") as unheard:  # What it prints may quote its credentials.
                starting = asyncio.timeout(_START_SECONDS)
                async with starting, _new_client(stdio_client(program, unheard)) as client:
                    starting.reschedule(None)
                    ready.set_result(client)
                    await asyncio.Future()
        except Exception as error:
            if not ready.done():
                late = isinstance(error, TimeoutError)
                cause = f"it did not answer within {_START_SECONDS:g} s" if late else _explained(error)
                ready.set_exception(ToolFailure(f"its command did not start an MCP server: {cause}"))
        finally:
            ready.cancel()
