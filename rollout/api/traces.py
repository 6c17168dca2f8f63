"""Routes that take traces, as OTLP over HTTP."""

import asyncio
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel

from consumers.batches import Batch
from consumers.traces.settings import TraceSettings
from rollout.api.access import Permission, needs
from rollout.api.requests import documented, read_body
from rollout.api.roster import Named, WithinReach
from rollout.api.served import Served
from shadow import limits
from shadow.errors import InputError

router = APIRouter(dependencies=[needs(Permission.INGEST)])

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_BYTES = {_PROTOBUF: {"schema": {"type": "string", "format": "binary"}}}
#: Reads gzip and zlib alike.
_EITHER_HEADER = 32 + zlib.MAX_WBITS

Taker = tuple[Served, TraceSettings]


class _Otlp(BaseModel, extra="allow", defer_build=True):
    """A message in OTLP's JSON, in outline. It only describes the routes. OpenTelemetry defines the other keys."""


class OtlpSpanOutline(_Otlp):
    traceId: str
    spanId: str
    parentSpanId: str = ""
    name: str = ""


class OtlpScopeSpans(_Otlp):
    spans: list[OtlpSpanOutline] = []


class OtlpResourceSpans(_Otlp):
    scopeSpans: list[OtlpScopeSpans] = []


class OtlpRequest(_Otlp):
    """OTLP's ExportTraceServiceRequest, which has more keys than these."""

    resourceSpans: list[OtlpResourceSpans] = []


class OtlpPartialSuccess(_Otlp):
    rejectedSpans: str
    errorMessage: str


class OtlpResponse(_Otlp):
    """OTLP's ExportTraceServiceResponse."""

    partialSuccess: OtlpPartialSuccess | None = None


class OtlpError(_Otlp):
    """OTLP's Status, with a `message`. If the database is away, it has a `detail` like any other error."""

    message: str | None = None
    detail: str | None = None


_DOCUMENTED: dict[str, Any] = {
    "openapi_extra": documented(OtlpRequest, _BYTES),
    "response_model": OtlpResponse,
    "responses": {200: {"content": _BYTES}}
    | {status: {"model": OtlpError, "content": _BYTES} for status in (400, 413, 415, 503)},
}


class TraceIntake:
    """Keeps a replica's memory bounded: so many bytes may wait, and one request is unpacked and decoded at a time."""

    def __init__(self) -> None:
        self.decoding = asyncio.Lock()
        self._room = limits.TRACE_BYTES_HELD

    @contextmanager
    def reservation(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that takes room for more bytes, until the block ends. Exporters try again after its 503."""
        taken = 0

        def take(size: int) -> None:
            nonlocal taken
            if size > self._room:
                raise HTTPException(503, "too many spans are waiting to be stored; try again", {"Retry-After": "1"})
            taken, self._room = taken + size, self._room - size

        try:
            yield take
        finally:
            self._room += taken


@router.post("/traces", **_DOCUMENTED)
async def store_traces(request: Request, reached: WithinReach) -> Response:
    """The address that an exporter makes of the server's. With several rollouts, each takes its `traces.service`."""
    return await _export(request, reached)


@router.post("/rollouts/{name}/traces", **_DOCUMENTED)
async def store_traces_of_a_rollout(request: Request, served: Named) -> Response:
    """Take spans for this rollout alone."""
    return await _export(request, [served])


async def _export(request: Request, served: list[Served]) -> Response:
    from consumers.traces import otlp  # Few services get traces, and the others start sooner without Protobuf.

    intake: TraceIntake = request.app.state.trace_intake
    applied = request.app.state.served.applied if len(served) > 1 else frozenset()
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_json, status = media_type == _JSON, 200
    try:
        if media_type not in (_JSON, _PROTOBUF, "application/protobuf"):
            raise HTTPException(415, f"send OTLP with the Content-Type {_PROTOBUF} or {_JSON}")
        with intake.reservation() as take_room:
            body = await read_body(request, take_room)
            encoding = request.headers.get("content-encoding", "").strip().lower()
            async with intake.decoding:
                batches, invalid = await asyncio.to_thread(_read, served, applied, body, encoding, is_json)
            await asyncio.gather(*(each.ingesting.submit(batch) for each, batch in batches if batch))
        content, headers = otlp.response(invalid, as_json=is_json), None
    except InputError as error:
        status, content, headers = 400, otlp.refusal(str(error), as_json=is_json), None
    except HTTPException as error:
        status, content, headers = error.status_code, otlp.refusal(error.detail, as_json=is_json), error.headers
    return Response(content, status, headers, _JSON if is_json else _PROTOBUF)


def _read(
    served: list[Served], applied: frozenset[str], body: bytes, encoding: str, is_json: bool
) -> tuple[list[tuple[Served, Batch]], int]:
    """Each rollout's share of a request, and how many of its spans are invalid."""
    from consumers.traces.otlp import read_json, read_protobuf
    from consumers.traces.reader import SpanReader

    takers, body = _takers(served, applied), _unpacked(body, encoding)
    found = [SpanReader(settings).sort(read_json(body) if is_json else read_protobuf(body)) for _, settings in takers]
    return [(taker, Batch(spans=each.kept)) for (taker, _), each in zip(takers, found, strict=True)], found[0].invalid


def _takers(served: Sequence[Served], applied: frozenset[str]) -> list[Taker]:
    """Where several rollouts could be meant, none gets spans that it has not asked for by their service's name.

    A team writes its `applied` contract itself, and of its `traces` only the service has to be allowed. So nothing
    else in there may decide who gets spans.
    """
    able = [(each, settings) for each in served if (settings := each.readers().traces)]
    if not able:
        raise InputError("traces are for a `recorded` agent, and Greenroom calls this one itself")
    own = [(each, settings) for each, settings in able if each.rollout.name not in applied]
    takers = [(each, settings) for each, settings in own if settings != TraceSettings()] or own
    if len(takers) > 1:
        takers = [(each, settings) for each, settings in takers if settings.service]
    takers += [(each, settings) for each, settings in able if each.rollout.name in applied and settings.service]
    if not takers:
        raise InputError(
            "several rollouts take traces; set traces.service in their contracts, or send to /v1/rollouts/NAME/traces"
        )
    return takers


def _unpacked(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate"):
        raise HTTPException(415, "the body is compressed in another way than gzip; set the exporter's compression")
    try:
        unpacker = zlib.decompressobj(_EITHER_HEADER)
        body = unpacker.decompress(body, limits.REQUEST_BYTES + 1)
    except zlib.error:
        raise InputError(f"the body is not {encoding}, as its Content-Encoding says") from None
    if len(body) > limits.REQUEST_BYTES:
        raise HTTPException(413, f"unpacked, {limits.REQUEST_TOO_LARGE}")
    if not unpacker.eof or unpacker.unused_data:
        raise InputError(f"the body is not one whole stream of {encoding}")
    return body
