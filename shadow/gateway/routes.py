"""What the gateway's listener serves. Every route needs the token of a task that is being decided."""

import math
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from shadow import limits
from shadow.gateway.errors import ToolFailure, UnrecordedCall
from shadow.gateway.session import Session
from shadow.gateway.tools import NEEDS_MCP
from shadow.json_values import dump_json, load_json, storable
from shadow.network.backoff import retrying
from shadow.network.faults import BadReply, LastingFault, PassingFault
from shadow.records import Action
from shadow.telemetry.http import NO_HTTP_TELEMETRY

router = APIRouter()

_INVALID_REQUEST = -32600
# A model gets few tries, and early in the agent's time, because the agent's own client tries again as well.
_TRIES = 3
_SHARE_OF_TIMEOUT = 0.25


def create_app(session_of: Callable[[str], Session | None]) -> FastAPI:
    """The gateway's application. `session_of` gives the session that a token is good for."""
    app = FastAPI(openapi_url=None, telemetry=NO_HTTP_TELEMETRY)
    app.state.session_of = session_of
    app.include_router(router)
    return app


async def _admit(request: Request) -> Session:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    session: Session | None = request.app.state.session_of(token.strip()) if scheme.lower() == "bearer" else None
    if session is None:
        raise HTTPException(401, "send the token of a task that is still being decided", {"WWW-Authenticate": "Bearer"})
    return session


_Admitted = Annotated[Session, Depends(_admit)]


async def _read_json(request: Request) -> Any:
    """The request's body. Raises `ValueError` with the cause."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.RECORD_BYTES:
            raise ValueError("the request is larger than the limit of 4 MiB")
    return load_json(bytes(body)) if body else {}


@router.get("/tools")
async def list_tools(session: _Admitted) -> Response:
    try:
        return Response(dump_json(await session.describe()), media_type="application/json")
    except ToolFailure as error:
        raise HTTPException(502, str(error)) from None


@router.post("/tools/{name:path}")
async def call_tool(request: Request, session: _Admitted, name: str) -> Response:
    arguments, fault = {}, None
    try:
        arguments = _an_object(await _read_json(request), "the arguments")
    except ValueError as error:
        fault = str(error)
    await _admit(request)  # The task may have ended while the body came.
    try:
        return Response(dump_json(await session.answer(name, arguments, fault)), media_type="application/json")
    except ToolFailure as error:
        status = 400 if isinstance(error, UnrecordedCall) else 502 if name in session.tools else 403
        raise HTTPException(status, str(error)) from None


@router.post("/mcp")
async def serve_mcp(request: Request, session: _Admitted) -> Response:
    if not find_spec("mcp"):
        raise HTTPException(501, NEEDS_MCP)
    from shadow.gateway.mcp_route import McpReply

    # The SDK would turn a malformed call away unseen, yet it was an attempt.
    name, arguments = request.headers.get("mcp-name"), {}
    attempt = None
    try:
        message = _an_object(await _read_json(request), "an MCP message")
        if message.get("method") == "tools/call":
            call = _an_object(message.get("params"), "the params")
            name = str(call.get("name", ""))
            arguments = _an_object({} if call.get("arguments") is None else call["arguments"], "the arguments")
            attempt = Action(name, arguments)
        reply = McpReply(session, storable(message), attempt)
    except ValueError as error:
        await _admit(request)
        return await _refuse_mcp(session, name, arguments, str(error))
    await _admit(request)  # The task may have ended while the body came.
    return reply


@router.post("/v1/chat/completions")
async def complete(request: Request, session: _Admitted) -> Response:
    """The model proxy: an agent calls it as it would OpenAI, with its task's token as the API key."""
    try:
        body = _an_object(storable(await _read_json(request)), "the request")
    except ValueError as error:
        return _refuse_model(400, str(error))
    await _admit(request)  # The task may have ended while the body came.
    if (upstream := session.upstream) is None:
        return _refuse_model(404, "the contract names no model endpoint for this agent; give it an `upstream`")
    if why := upstream.why_refused(body):
        session.fault = f"the agent's request {why}"
        return _refuse_model(400, session.fault)
    patiently = partial(retrying, within=upstream.timeout * _SHARE_OF_TIMEOUT, tries=_TRIES)
    try:
        if body.get("stream"):
            chunks = await patiently(lambda: upstream.stream(body, session.meter))
            return StreamingResponse(_as_events(chunks), media_type="text/event-stream")
        completion = await patiently(lambda: upstream.complete(body, session.meter))
        return Response(dump_json(completion), media_type="application/json")
    except (BadReply, LastingFault) as error:
        status = error.status if error.status >= 400 else 502
        return _refuse_model(status, f"the model {error}", {"X-Should-Retry": "false"})
    except PassingFault as fault:
        wait = {"Retry-After": str(math.ceil(fault.retry_after))} if fault.retry_after else None
        return _refuse_model(503, f"the model {fault}", wait)


async def _as_events(chunks: AsyncIterator[object]) -> AsyncIterator[str]:
    try:
        async for chunk in chunks:
            yield f"data: {dump_json(chunk)}\n\n"
    except (PassingFault, BadReply) as error:
        yield f"data: {_model_error(f'the model {error}')}\n\n"
    else:
        yield "data: [DONE]\n\n"


def _refuse_model(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return Response(_model_error(message), status, headers, "application/json")


def _model_error(message: str) -> str:
    return dump_json({"error": {"message": message, "type": "gateway_error"}})


async def _refuse_mcp(session: Session, name: str | None, arguments: dict[str, Any], cause: str) -> Response:
    if name is None:
        session.fault = f"an MCP request, which may have been a write, cannot be read: {cause}"
    else:
        with suppress(ToolFailure):
            await session.answer(name, arguments, cause)
    refusal = {"jsonrpc": "2.0", "id": None, "error": {"code": _INVALID_REQUEST, "message": cause}}
    return Response(dump_json(refusal), 400, media_type="application/json")


def _an_object(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a JSON object")
    return value
