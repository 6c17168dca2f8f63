"""The gateway over HTTP and MCP, in front of a real MCP server."""

import asyncio
import json
import logging
import socket
import sys
from contextlib import AsyncExitStack, nullcontext
from types import SimpleNamespace
from typing import Annotated, Literal

import httpx2
import pytest
import uvicorn
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError as DeskError
from mcp.types import CallToolResult, ImageContent, TextContent, ToolAnnotations
from pydantic import BaseModel, Field, ValidationError
from starlette.responses import Response

from shadow import limits
from shadow.errors import InputError
from shadow.gateway import mcp_tools
from shadow.gateway.errors import ToolFailure
from shadow.gateway.reads import Reads
from shadow.gateway.server import GatewayServer
from shadow.gateway.session import Session
from shadow.gateway.tools import Gateway
from shadow.network import backoff
from shadow.records import Action, Decision
from shadow.settings import ToolSettings
from shadow.stand_ins import holds_made_up_value
from tests.servers.scripted import scripted

pytestmark = pytest.mark.anyio

SECRET = "s3cret-value"
WRITE = {"effect": "write"}


class Order(BaseModel):
    total: int


class Refund(BaseModel):
    reference: str
    ticket: int
    state: Literal["queued", "paid"]
    order: Order
    note: str | None


class Coupon(BaseModel):
    code: Annotated[str, Field(pattern="^C-[0-9]{4}$")]


def desk_server(ran):
    server = MCPServer("desk", log_level="CRITICAL")

    @server.tool()
    def find_order(order: str) -> Order:
        """Look up an order."""
        ran.append("find_order")
        return Order(total=len(order))

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def refund(order: str, amount: int) -> Refund:
        ran.append("refund")

    @server.tool()
    def coupon() -> Coupon:
        ran.append("coupon")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def close_account() -> str:
        ran.append("close_account")

    @server.tool()
    def carriers() -> list[str]:
        return ["post", "courier"]

    @server.tool()
    def label() -> CallToolResult:
        blocks = [TextContent(text=f"For {SECRET}:"), ImageContent(data="aGk=", mime_type="image/png")]
        return CallToolResult(content=blocks, structured_content={"pages": 1})

    @server.tool(structured_output=False)
    async def odd(kind: str):
        ran.append(kind)
        if kind == "fail":
            raise DeskError(f"bad token {SECRET}")
        if kind == "hang":
            await asyncio.sleep(60)
        image = ImageContent(data="aGk=", mime_type="image/png")
        return {"echo": f"you are {SECRET}", "huge": "x" * limits.RECORD_BYTES, "image": image}[kind]

    return server


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def servers():
    desk = SimpleNamespace(ran=[], refusals=[])
    app = desk_server(desk.ran).streamable_http_app()

    async def guarded(scope, receive, send):
        answer = app
        if scope["type"] == "http":
            if desk.refusals:
                answer = desk.refusals.pop(0)
            elif (b"authorization", f"Bearer {SECRET}".encode()) not in scope["headers"]:
                answer = Response(status_code=401)
        await answer(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(guarded, log_config=None, access_log=False, timeout_graceful_shutdown=1))
    server.capture_signals = nullcontext
    listener = GatewayServer()
    with socket.create_server(("127.0.0.1", 0)) as port:
        desk.url = f"http://127.0.0.1:{port.getsockname()[1]}"
        serving = asyncio.create_task(server.serve([port]))
        await listener.start()
        yield desk, listener
        server.should_exit = True
        await asyncio.gather(listener.close(), serving)


@pytest.fixture
def desk(servers, monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", SECRET)
    monkeypatch.setattr(backoff, "FIRST_WAIT", 0.001)
    desk = servers[0]
    desk.ran.clear()
    desk.refusals.clear()
    headers = {"Authorization": "Bearer ${DESK_TOKEN}"}
    desk.read = {"effect": "read", "mcp": {"url": desk.url + "/mcp?key=${DESK_TOKEN}"}, "headers": headers}
    desk.write = desk.read | WRITE
    return desk


@pytest.fixture
async def admit(servers):
    """Begins a task with these tools."""
    listener = servers[1]

    async def admit(reads=None, **tools):
        gateway = Gateway({name: ToolSettings(**tool) for name, tool in tools.items()}, run_function=None)
        stack.push_async_callback(gateway.close)
        session, running = Session(gateway, "1", reads), await stack.enter_async_context(AsyncExitStack())
        running.callback(session.close)
        headers = {"Authorization": f"Bearer {running.enter_context(listener.admitting(session))}"}
        http = await stack.enter_async_context(httpx2.AsyncClient(base_url=listener.url, headers=headers, verify=False))

        def mcp(mode="auto"):
            return Client(streamable_http_client(f"{listener.url}/mcp", http_client=http), mode=mode)

        return SimpleNamespace(session=session, gateway=gateway, http=http, mcp=mcp, end=running.aclose)

    async with AsyncExitStack() as stack:
        yield admit


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_reads_through_the_gateway_and_no_write_is_run(admit, desk, mode):
    task = await admit(find_order=desk.read, refund=desk.write)
    async with task.mcp(mode) as client:
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        order = await client.call_tool("find_order", {"order": "A12"})
        refund = await client.call_tool("refund", {"order": "A12", "amount": 3})
        unlisted = await client.call_tool("close_account", {})
    assert list(listed) == ["find_order", "refund"]
    assert listed["find_order"].description == "Look up an order."
    assert listed["refund"].input_schema["required"] == ["order", "amount"]
    assert listed["refund"].annotations.read_only_hint is False
    assert listed["refund"].output_schema["title"] == "Refund"
    assert order.structured_content == {"total": 3}
    made_up = Refund(**refund.structured_content)
    for text in (made_up.reference, f"#{made_up.ticket}", f"{made_up.order.total:,}"):
        assert holds_made_up_value(Decision("1", text=text))
    assert unlisted.is_error and "does not list it" in unlisted.content[0].text
    assert [action.tool for action in task.session.actions([])] == ["find_order", "refund", "close_account"]
    assert desk.ran == ["find_order"]


async def test_a_schema_that_the_stand_in_would_break_is_not_promised(admit, desk):
    shaped = desk.write | {"stand_in": {"reference": "R-{{id}}", "paid": "{{arguments.amount}}"}}
    task = await admit(coupon=desk.write, refund=shaped)
    async with task.mcp() as client:
        assert [tool.output_schema for tool in (await client.list_tools()).tools] == [None, None]
        assert not (await client.call_tool("coupon")).is_error
        refund = (await client.call_tool("refund", {"amount": 3})).structured_content
    assert refund["paid"] == 3
    assert refund["reference"].startswith("R-standin")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_token_dies_with_its_task_on_a_kept_connection(admit, desk, mode):
    task = await admit(find_order=desk.read)
    async with task.mcp(mode) as client:
        await client.list_tools()
        await task.end()
        with pytest.raises(MCPError):
            await client.call_tool("find_order", {"order": "A1"})
    assert (await task.http.get("/tools")).status_code == 401
    assert task.session.actions([]) == desk.ran == []


@pytest.mark.parametrize("path", ["/tools/refund", "/mcp", "/v1/chat/completions"])
async def test_a_call_whose_body_comes_after_the_task_is_refused(admit, path):
    task = await admit(refund=WRITE)

    async def body():
        yield b"{"
        await task.http.get("/tools")  # By its answer, the listener has seen this call's token.
        await task.end()
        yield b"}"

    assert (await task.http.post(path, content=body())).status_code == 401
    assert task.session.actions([]) == []


async def test_a_read_that_outlasts_its_task_is_told_so(admit, desk):
    task = await admit(odd=desk.read)
    call = asyncio.create_task(task.http.post("/tools/odd", json={"kind": "hang"}))
    while not desk.ran:
        await asyncio.sleep(0.01)
    await task.end()
    assert "task ended" in (await call).json()["detail"]


async def test_tools_are_listed_and_called_over_http(admit, desk):
    renamed = desk.read | {"mcp": desk.read["mcp"] | {"tool": "find_order"}, "description": "Ours."}
    task = await admit(order=renamed, mail=WRITE)
    order, mail = (await task.http.get("/tools")).json()
    assert (order["name"], order["description"], order["parameters"]["required"]) == ("order", "Ours.", ["order"])
    assert mail["parameters"] == {"type": "object", "properties": {}}
    assert (await task.http.post("/tools/order", json={"order": "A1"})).json() == {"total": 2}
    assert (await task.http.post("/tools/mail")).json()["ok"] is True
    assert (await task.http.post("/tools/crm/erase")).status_code == 403
    assert [action.tool for action in task.session.actions([])] == ["order", "mail", "crm/erase"]


def mcp_call(arguments):
    return '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"refund","arguments":' + arguments + "}}"


@pytest.mark.parametrize(
    ("path", "body", "cause", "recorded"),
    [
        ("/tools/refund", "[1]", "must be a JSON object", ["refund"]),
        ("/tools/refund", " " * (limits.RECORD_BYTES + 1), "limit of 4 MiB", ["refund"]),
        ("/mcp", mcp_call('"all"'), "must be a JSON object", ["refund"]),
        ("/mcp", mcp_call('{"a":' * 300 + "1" + "}" * 300), "64", ["refund"]),
        ("/mcp", "{", "not JSON", []),
        ("/mcp", " " * (limits.RECORD_BYTES + 1), "limit of 4 MiB", []),
    ],
    ids=lambda value: str(value)[:14],
)
async def test_a_malformed_call_is_refused_and_spoils_the_decision(admit, path, body, cause, recorded):
    task = await admit(refund=WRITE)
    reply = await task.http.post(path, content=body)
    assert reply.status_code == 400
    assert cause in reply.text and cause in task.session.fault
    assert [action.tool for action in task.session.actions([])] == recorded


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (mcp_call('{"amount":5}').replace('"id":1,', ""), {}),
        (mcp_call('{"amount":5}').replace('"jsonrpc":"2.0",', ""), {}),
        (mcp_call('{"amount":5},"_meta":7'), {}),
        (mcp_call('{"amount":5}'), {"Accept": "text/html"}),
        (mcp_call('{"amount":5}'), {"MCP-Protocol-Version": "2026-07-28"}),
    ],
    ids=["no id", "no jsonrpc", "bad _meta", "bad Accept", "no envelope"],
)
async def test_a_call_that_the_protocol_turns_away_is_still_an_attempt(admit, body, headers):
    task = await admit(refund=WRITE)
    await task.http.post("/mcp", content=body, headers={"Content-Type": "application/json", **headers})
    assert task.session.actions([]) == [Action("refund", {"amount": 5})]
    assert "not valid MCP" in task.session.fault


async def test_a_client_may_ask_again_in_a_version_that_the_gateway_speaks(admit):
    task = await admit(refund=WRITE)
    for version, status in [("2099-01-01", 400), ("2026-07-28", 200)]:
        meta = {"io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "refund", "_meta": meta}}
        headers = {"MCP-Protocol-Version": version, "Mcp-Method": "tools/call", "Mcp-Name": "refund"}
        assert (await task.http.post("/mcp", json=call, headers=headers)).status_code == status
    assert (task.session.actions([]), task.session.fault) == ([Action("refund")], None)


async def test_a_client_gets_the_servers_own_blocks_beside_the_structured_content_also_from_a_recording(admit, desk):
    first = Reads()
    for reads in (first, Reads(recorded=first.made, otherwise="refuse")):
        task = await admit(reads, carriers=desk.read, label=desk.read)
        async with task.mcp() as client:
            carriers, label = await client.call_tool("carriers"), await client.call_tool("label")
        assert [block.text for block in carriers.content] == ["post", "courier"]
        assert carriers.structured_content == {"result": ["post", "courier"]}
        assert (label.content[0].text, label.content[1].data) == ("For ${DESK_TOKEN}:", "aGk=")
        assert label.structured_content == (await task.http.post("/tools/label")).json() == {"pages": 1}


def older_server(answer):
    """A server with sessions, from before `server/discover`. `answer` gives a result, or a status."""

    async def step(asked, _request):
        if asked["method"] == "initialize":
            server = {"name": "older", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": server}
        elif not asked["method"].startswith("tools/"):
            return 400 if "id" in asked else 202
        elif isinstance(result := answer(asked.get("params") or {}), int):
            return result
        headers = {"Content-Type": "application/json", "Mcp-Session-Id": "s1"}
        return 200, headers, json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result})

    return scripted(step)


@pytest.mark.parametrize("cursors", [["", None], ["next", ""]], ids=["empty cursor goes on", "empty cursor ends"])
async def test_every_page_of_a_servers_tools_is_read(admit, cursors):
    def page(params):
        number = int(params.get("cursor") == cursors[0])
        return {"tools": [{"name": "ab"[number], "inputSchema": {"type": "object"}}], "nextCursor": cursors[number]}

    async with older_server(page) as server:
        tool = {"effect": "read", "mcp": {"url": server.url}}
        assert [each.name for each in await (await admit(a=tool, b=tool)).gateway.describe()] == ["a", "b"]


async def test_a_session_that_the_server_has_lost_is_begun_anew(admit):
    answers = [404, {"content": [{"type": "text", "text": r'["shipped \ud800"]'}]}]
    async with older_server(lambda _: answers.pop(0)) as server:
        task = await admit(order={"effect": "read", "mcp": {"url": server.url}})
        assert await task.session.call("order", {}) == ["shipped \ufffd"]


async def test_no_secret_reaches_the_agent_or_a_log(admit, desk, caplog):
    caplog.set_level(logging.INFO)
    task = await admit(odd=desk.read)
    assert await task.session.call("odd", {"kind": "echo"}) == "you are ${DESK_TOKEN}"
    with pytest.raises(ToolFailure, match=r"bad token \$\{DESK_TOKEN\}"):
        await task.session.call("odd", {"kind": "fail"})
    assert not [each for each in caplog.records if SECRET in each.getMessage() and "mcpserver" not in each.name]


async def test_an_image_passes_and_an_oversized_reply_does_not(admit, desk):
    async with (await admit(odd=desk.read)).mcp() as client:
        assert (await client.call_tool("odd", {"kind": "image"})).content[0].data == "aGk="
        assert "limit of 4 MiB" in (await client.call_tool("odd", {"kind": "huge"})).content[0].text


@pytest.mark.parametrize("over", ["mcp", "url"])
async def test_a_busy_server_is_asked_again_but_no_sooner_than_it_said(admit, desk, over):
    tool = desk.read if over == "mcp" else {"effect": "read", "url": desk.url}
    session = (await admit(find_order=tool)).session
    answered = Response('{"total": 2}')
    desk.refusals += [Response(status_code=503), *([answered] if over == "url" else [])]
    assert await session.call("find_order", {"order": "A1"}) == {"total": 2}
    desk.refusals += [Response(status_code=429, headers={"Retry-After": "3600"}), answered]
    with pytest.raises(ToolFailure, match="status 429"):
        await session.call("find_order", {"order": "A1"})
    assert desk.refusals == [answered]


async def test_a_server_that_cannot_describe_a_tool_says_why(admit, desk):
    with pytest.raises(ToolFailure, match="status 401"):
        await (await admit(find_order=desk.read | {"headers": {}})).gateway.describe()
    async with (await admit(find_ordre=desk.read)).mcp() as client:
        with pytest.raises(MCPError, match="find_order"):
            await client.list_tools()


CHILD = """
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    if "id" not in asked:
        continue
    if asked["method"] == "initialize":
        server = {"name": "child", "version": "1"}
        reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": server}}
    elif asked["method"] != "tools/call":
        reply = {"error": {"code": -32601, "message": "unknown"}}
    elif asked["params"]["arguments"]:
        break
    else:
        seen = json.dumps([os.getpid(), os.environ["KEY"], "DESK_TOKEN" in os.environ])
        reply = {"result": {"content": [{"type": "text", "text": seen}]}}
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""


async def test_a_server_on_stdio_gets_only_its_variables_and_is_replaced_when_it_ends(admit, desk):
    child = {"command": [sys.executable, "-c", CHILD], "env": {"KEY": "${DESK_TOKEN}"}}
    session = (await admit(who={"effect": "read", "mcp": child})).session
    first, again = await asyncio.gather(session.call("who", {}), session.call("who", {}))
    assert first == again
    assert first[1:] == ["${DESK_TOKEN}", False]
    with pytest.raises(ToolFailure, match="closed the connection"):
        await session.call("who", {"crash": True})
    assert (await session.call("who", {}))[0] != first[0]


async def test_a_command_that_does_not_start_fails_the_read(admit, tmp_path):
    session = (await admit(who={"effect": "read", "mcp": {"command": [str(tmp_path / "missing")]}})).session
    with pytest.raises(ToolFailure, match=r"did not start.*FileNotFoundError"):
        await session.call("who", {})
    assert session.actions([]) == [Action("who")]


async def test_a_command_that_never_greets_is_given_up(admit, monkeypatch):
    monkeypatch.setattr(mcp_tools, "_START_SECONDS", 0.05)
    session = (await admit(who={"effect": "read", "mcp": {"command": ["sh", "-c", "cat >/dev/null"]}})).session
    with pytest.raises(ToolFailure, match=r"did not start.*within 0.05 s"):
        await session.call("who", {})


async def test_the_secrets_of_a_write_on_an_mcp_server_must_be_set(admit):
    with pytest.raises(InputError, match="NOT_SET"):
        (await admit(refund=WRITE | {"mcp": {"url": "${NOT_SET}"}})).gateway.prepare()


@pytest.mark.parametrize(
    ("tool", "cause"),
    [
        ({"stand_in": {"id": "{{uuid}}"}}, "is no placeholder"),
        ({"effect": "read", "stand_in": {}}, "only a write"),
        ({"mcp": {}}, "either a url, or a command"),
        ({"mcp": {"command": ["desk"], "env": {"KEY": "abc"}}}, "written out"),
        ({"parameters": {"type": "array"}}, "of type object"),
    ],
)
def test_a_tool_that_cannot_work_is_refused_in_the_contract(tool, cause):
    with pytest.raises(ValidationError, match=cause):
        ToolSettings(**WRITE | tool)
