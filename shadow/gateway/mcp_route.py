"""The gateway as an MCP server. Needs the `mcp` extra.

It keeps no MCP sessions. Each request is served for the task whose token it carries, so a connection that an agent
keeps open is worth nothing once that task has ended.
"""

import logging
from contextlib import suppress
from typing import Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from shadow.gateway.errors import ToolFailure
from shadow.gateway.mcp_results import to_result
from shadow.gateway.session import Session
from shadow.json_values import dump_json, load_json
from shadow.records import Action

logging.getLogger("mcp.server").setLevel(logging.WARNING)


class McpReply(Response):
    """Lets the SDK answer one message, which has been read and checked already. `attempt` is its tool call."""

    def __init__(self, session: Session, message: dict[str, Any], attempt: Action | None) -> None:
        super().__init__()
        self._session = session
        self._unrecorded = attempt
        self._unread: list[Message] = [{"type": "http.request", "body": dump_json(message).encode()}]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_again() -> Message:
            return self._unread.pop() if self._unread else await receive()

        held: list[Message] = []

        async def send_once_recorded(message: Message) -> None:
            held.append(message)
            if self._unrecorded:
                if message["type"] == "http.response.start":
                    return
                await self._record_refused(self._unrecorded, held[0]["status"], message.get("body", b""))
            while held:
                await send(held.pop(0))

        server: Server[Any] = Server(
            "greenroom", on_list_tools=self._list, on_call_tool=self._call, get_tool_input_schema=lambda _: None
        )
        manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, receive_again, send_once_recorded)

    async def _record_refused(self, attempt: Action, status: int, reply: bytes) -> None:
        """The SDK has turned a call away. Only agreeing on a version is no attempt, as the call will come again."""
        self._unrecorded = None
        with suppress(ValueError):
            match load_json(reply):
                case {"error": {"code": types.UNSUPPORTED_PROTOCOL_VERSION}}:
                    return
        with suppress(ToolFailure):
            cause = f"the request is not valid MCP, and was answered with status {status}"
            await self._session.answer(attempt.tool, attempt.arguments, cause)

    async def _list(self, _context: object, _page: object) -> types.ListToolsResult:
        try:
            described = await self._session.describe()
        except ToolFailure as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        tools = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.parameters,
                output_schema=tool.returns,
                annotations=types.ToolAnnotations(read_only_hint=self._session.tools[tool.name].effect == "read"),
            )
            for tool in described
        ]
        return types.ListToolsResult(tools=tools)

    async def _call(self, _context: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        self._unrecorded = None
        try:
            return to_result(await self._session.answer(call.name, call.arguments or {}, with_blocks=True))
        except ToolFailure as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
