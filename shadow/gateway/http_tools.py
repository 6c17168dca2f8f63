"""Reads from the team's HTTP APIs."""

from typing import Any

import aiohttp

from shadow import limits
from shadow.gateway.credentials import expanded
from shadow.gateway.endpoint import new_client
from shadow.gateway.errors import TOO_LARGE, ToolFailure, fault_of, not_through
from shadow.json_values import load_json
from shadow.network.backoff import PassingFault
from shadow.network.proxies import proxy_for
from shadow.section import expand_secrets


class HttpTools:
    def __init__(self) -> None:
        self._http: aiohttp.ClientSession | None = None

    async def post(self, url: str, headers: dict[str, str], arguments: dict[str, Any]) -> Any:
        self._http = self._http or new_client()
        url, headers = expand_secrets(url).strip(), expanded(headers)
        try:
            request = self._http.post(url, json=arguments, headers=headers, allow_redirects=False, proxy=proxy_for(url))
            async with request as reply:
                return await _content(reply)
        except (ValueError, aiohttp.ClientSSLError) as error:
            raise ToolFailure(not_through(error)) from None
        except (aiohttp.ClientError, OSError) as error:
            raise PassingFault(not_through(error)) from None

    async def close(self) -> None:
        if self._http:
            await self._http.close()


async def _content(reply: aiohttp.ClientResponse) -> Any:
    if reply.status >= 300:
        raise fault_of(reply.status, reply.headers)
    body = bytearray()
    async for chunk in reply.content.iter_any():
        body += chunk
        if len(body) > limits.RECORD_BYTES:
            raise ToolFailure(TOO_LARGE)
    if not body:
        return None
    try:
        return load_json(bytes(body))
    except ValueError as error:
        if reply.content_type.endswith("json"):
            raise ToolFailure(f"its reply cannot be read: {error}") from None
    try:
        return body.decode(reply.charset or "utf-8", errors="replace")
    except (LookupError, ValueError):
        return body.decode(errors="replace")
