"""Reads from the team's HTTP APIs."""

from typing import Any

import aiohttp

from shadow.errors import InputError
from shadow.gateway.errors import TOO_LARGE, ToolFailure, fault_of, not_through
from shadow.json_values import load_json
from shadow.network.endpoint import Endpoint, read_body
from shadow.network.faults import BadReply, NoAnswer, PassingFault


class HttpReadTool(Endpoint):
    """A read tool that has a `url`."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        try:
            super().__init__(url, headers)
        except InputError as error:
            raise ToolFailure(f"the request did not go through, as its address cannot be used: {error}") from None

    async def read(self, arguments: dict[str, Any]) -> Any:
        """The answer as JSON, or else as text. Raises `ToolFailure`, or `PassingFault` if another try may help."""
        try:
            async with await self.post(arguments) as reply:
                if reply.status >= 300:
                    raise fault_of(reply.status, reply.headers)
                body = await read_body(reply)
        except BadReply:
            raise ToolFailure(TOO_LARGE) from None
        except NoAnswer as error:
            fault = ToolFailure if issubclass(error.kind, ValueError | aiohttp.ClientSSLError) else PassingFault
            raise fault(not_through(error.kind)) from None
        return _content(body, reply) if body else None


def _content(body: bytes, reply: aiohttp.ClientResponse) -> Any:
    try:
        return load_json(body)
    except ValueError as error:
        if reply.content_type.endswith("json"):
            raise ToolFailure(f"its reply cannot be read: {error}") from None
    try:
        return body.decode(reply.charset or "utf-8", errors="replace")
    except (LookupError, ValueError):
        return body.decode(errors="replace")
