"""The model proxy: an agent calls it as it would OpenAI, with its task's token as the API key."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import StreamingResponse

from shadow.errors import InputError
from shadow.gateway.endpoint import BadReply, new_client
from shadow.gateway.refusals import RequestRejected
from shadow.gateway.routes import Admitted, admit, read_json
from shadow.gateway.upstream import Json, Upstream
from shadow.json_values import dump_json, storable
from shadow.network.backoff import LastingFault, PassingFault, retrying

# Few, and early in the agent's time, because the agent's own client tries again as well.
_TRIES = 3
_SHARE_OF_TIMEOUT = 0.25


@asynccontextmanager
async def _with_client(app: FastAPI) -> AsyncIterator[None]:
    async with new_client() as app.state.model_client:
        yield


router = APIRouter(lifespan=_with_client)


@router.post("/v1/chat/completions")
async def complete(request: Request, session: Admitted) -> Response:
    meter, client = session.meter, request.app.state.model_client
    try:
        if not isinstance(body := storable(await read_json(request)), dict):
            raise ValueError("the request must be a JSON object")
        await admit(request)  # The task may have ended while the body came.
        if meter.agent is None or meter.agent.upstream is None:
            return _refusal(404, "the contract names no model endpoint for this agent; give it an `upstream`")
        upstream = Upstream(meter.agent)
    except (InputError, ValueError) as error:
        return _refusal(400, str(error))
    if why := upstream.why_refused(body):
        session.fault = f"the agent's request {why}"
        return _refusal(400, session.fault)
    patiently = partial(retrying, within=meter.agent.timeout * _SHARE_OF_TIMEOUT, tries=_TRIES)
    try:
        if body.get("stream"):
            chunks = await patiently(lambda: upstream.stream(client, body, meter))
            return StreamingResponse(_as_events(chunks), media_type="text/event-stream")
        completion = await patiently(lambda: upstream.complete(client, body, meter))
        return Response(dump_json(completion), media_type="application/json")
    except (BadReply, LastingFault) as error:
        status = error.status if isinstance(error, RequestRejected | LastingFault) and error.status >= 400 else 502
        return _refusal(status, f"the model {error}", {"X-Should-Retry": "false"})
    except PassingFault as fault:
        wait = {"Retry-After": str(math.ceil(fault.retry_after))} if fault.retry_after else None
        return _refusal(503, f"the model {fault}", wait)


async def _as_events(chunks: AsyncIterator[Json]) -> AsyncIterator[str]:
    try:
        async for chunk in chunks:
            yield f"data: {dump_json(chunk)}\n\n"
    except (PassingFault, BadReply) as error:
        yield f"data: {_error(f'the model {error}')}\n\n"
    else:
        yield "data: [DONE]\n\n"


def _refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return Response(_error(message), status, headers, "application/json")


def _error(message: str) -> str:
    return dump_json({"error": {"message": message, "type": "gateway_error"}})
