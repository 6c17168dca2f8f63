"""Metered calls of an OpenAI-compatible endpoint, with a key that only the gateway holds."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any

from aiohttp import ClientResponse

from shadow.errors import InputError
from shadow.gateway.credentials import masked_error
from shadow.gateway.meter import Meter, ModelCall
from shadow.gateway.refusals import error_in, fault_of, status_in
from shadow.gateway.request_filter import why_refused
from shadow.json_values import dump_json, storable
from shadow.network.endpoint import Endpoint, parse_body, read_body, read_events
from shadow.network.faults import BadReply, NoAnswer, PassingFault, answered, retry_after
from shadow.settings import UpstreamSettings
from shadow.telemetry.spans import traceparent_of
from shadow.wording import clipped

Json = dict[str, Any]

_CAUSE_LENGTH = 500
_ERROR_SECONDS = 2.0


class Upstream:
    """The model server of one agent or judge."""

    def __init__(
        self, who: str, settings: UpstreamSettings, options: Mapping[str, Any], timeout: float, max_cost: Decimal | None
    ) -> None:
        """Raises `InputError` when it could never be called, as when a request with these `options` is refused."""
        self._settings, self.timeout, self._has_ceiling = settings, timeout, max_cost is not None
        if why := self.why_refused(options):
            raise InputError(f"each request of {who} {why}")
        login = {"Authorization": f"Bearer {settings.key}"} if settings.key else {}
        try:
            self._endpoint = Endpoint(settings.url, login | settings.headers, timeout, "/chat/completions")
        except InputError as error:
            raise InputError(f"{who}'s upstream: {error}") from None

    def why_refused(self, request: Mapping[str, Any]) -> str | None:
        """Why `request_filter` would not let this request be sent, if it would not."""
        return why_refused({**request, "model": self._settings.model or request.get("model")}, self._settings.may_send)

    async def complete(self, request: Json, meter: Meter) -> Json:
        """Ask once for a completion. Raises `PassingFault` or `BadReply`."""
        with _watching(meter):
            reply, call = await self._send(request, meter)
            async with reply:
                completion = self._checked(body := await read_body(reply))
        call.note_model(completion.get("model"))
        self._note_usage(call, completion.get("usage"), request, len(body))
        return completion

    async def stream(self, request: Json, meter: Meter) -> AsyncIterator[Json]:
        """Ask once for a stream, and return when it is accepted. Usage is asked for, whoever else wants it."""
        options = given if isinstance(given := request.get("stream_options"), dict) else {}
        with _watching(meter):
            reply, call = await self._send(request | {"stream_options": options | {"include_usage": True}}, meter)
        return self._chunks(reply, call, meter, request, with_usage=bool(options.get("include_usage")))

    async def close(self) -> None:
        await self._endpoint.close()

    async def _send(self, request: Json, meter: Meter) -> tuple[ClientResponse, ModelCall]:
        if self._settings.model:
            request = request | {"model": self._settings.model}
        # It is on the meter before it is sent: a call that is cut short may have cost something.
        meter.calls.append(call := ModelCall(str(request.get("model"))))
        try:
            reply = await self._endpoint.post(request, traceparent_of())
        except PassingFault as fault:
            if not (isinstance(fault, NoAnswer) and fault.may_have_arrived):
                meter.calls.remove(call)
            raise
        if reply.status < 300:
            return reply, call
        meter.calls.remove(call)
        error: Json = {}
        async with reply:
            with suppress(BadReply, PassingFault, TimeoutError):
                async with asyncio.timeout(_ERROR_SECONDS):
                    error = error_in(parse_body(await read_body(reply)))
        raise fault_of(reply.status, error, answered(reply.status), self._words(error), retry_after(reply.headers))

    async def _chunks(
        self, reply: ClientResponse, call: ModelCall, meter: Meter, request: Json, with_usage: bool
    ) -> AsyncIterator[Json]:
        usage, is_whole, size = None, False, 0
        async with reply:
            if reply.content_type != "text/event-stream":
                raise BadReply("was asked for a stream, and did not answer with one")
            with _watching(meter):
                async for data in read_events(reply):
                    if data == b"[DONE]":
                        is_whole = True
                        break
                    chunk = self._checked(data)
                    call.note_model(chunk.get("model"))
                    usage, size = chunk.get("usage") or usage, size + _size_of_delta(chunk)
                    is_whole = is_whole or _is_last(chunk)
                    # An agent that did not ask for the last chunk may trip over its empty `choices`.
                    if with_usage or chunk.get("choices") or not chunk.get("usage"):
                        yield chunk
                if not is_whole:
                    raise PassingFault("ended its stream before the answer was complete")
        self._note_usage(call, usage, request, size)  # Only now, as some servers send running totals.

    def _note_usage(self, call: ModelCall, usage: object, request: Json, answer_bytes: int) -> None:
        call.note_usage(usage)
        if self._has_ceiling and call.cost(self._settings.prices) is None:
            call.estimate(self._settings.prices, len(dump_json(request).encode()), answer_bytes)

    def _checked(self, body: bytes) -> Json:
        try:
            value = storable(parse_body(body))
        except ValueError as error:
            raise BadReply(f"gave an answer that cannot be read: {error}") from None
        if not isinstance(value, dict):
            raise BadReply("gave an answer that is not a JSON object")
        if value.get("error"):
            reported = error_in(value)
            raise fault_of(status_in(reported), reported, "reported an error", self._words(reported))
        return value

    def _words(self, error: Json) -> str:
        if not isinstance(message := error.get("message"), str):
            return ""
        return clipped(storable(masked_error(message, [self._settings])), _CAUSE_LENGTH)


def _size_of_delta(chunk: Json) -> int:
    match chunk:
        case {"choices": [{"delta": dict(delta)}, *_]}:
            return sum(len(str(value).encode()) for value in delta.values() if value)
    return 0


def _is_last(chunk: Json) -> bool:
    match chunk:
        case {"choices": [{"finish_reason": str(reason)}, *_]}:
            return bool(reason)
    return False


@contextmanager
def _watching(meter: Meter) -> Iterator[None]:
    try:
        yield
    except PassingFault as fault:
        meter.outage = fault
        raise
    except BadReply:
        meter.outage = None
        raise
    meter.outage = None
