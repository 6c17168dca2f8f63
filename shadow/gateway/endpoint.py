"""Posting to an agent or a model. The address may hold secrets, so it is never quoted, and no redirect is followed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import aiohttp
from yarl import URL

from shadow import limits
from shadow.errors import InputError
from shadow.gateway.credentials import expanded
from shadow.json_values import dump_json, load_json
from shadow.network.backoff import PassingFault
from shadow.network.proxies import proxy_for
from shadow.section import expand_secrets
from shadow.telemetry.conventions import TRACEPARENT
from shadow.telemetry.spans import traceparent_of

_CONNECT_SECONDS = 10.0

#: What a status means that says nothing about the request, and that a person has to mend.
BY_STATUS = {
    401: "it does not take the key",
    402: "its credit is used up",
    403: "the key may not do this",
    407: "the proxy does not take the login",
}


class BadReply(Exception):
    """Asking again would not help. Like a `PassingFault` from here, it completes the sentence "the server ..."."""


class Severed(PassingFault):
    """The connection broke when the request may have arrived."""


def new_client() -> aiohttp.ClientSession:
    # The agent's concurrency and timeout bound these calls. Cookies would carry one task into the next.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(), cookie_jar=aiohttp.DummyCookieJar()
    )


class Endpoint:
    def __init__(self, url: str, headers: Mapping[str, str], timeout: float, path: str = "") -> None:
        """Refuses now, with an `InputError`, what could not be sent later."""
        self._url = _parse(expand_secrets(url).strip(), path)
        self._headers, self._proxy = expanded(headers), proxy_for(str(self._url))
        for name, text in self._headers.items():
            if not (name + text).replace("\t", " ").isprintable():
                raise InputError(f"the header {name!r} holds a line break, or a character that HTTP does not allow")
        if self._url.user and "authorization" in map(str.lower, headers):
            raise InputError("the url holds a login, and there is a key or an Authorization header too; keep one")
        # A host that takes no connection must show as down before the call as a whole times out.
        self._timeout = aiohttp.ClientTimeout(connect=min(_CONNECT_SECONDS, timeout / 2), sock_read=2 * timeout)

    async def post(self, client: aiohttp.ClientSession, body: object) -> aiohttp.ClientResponse:
        """The reply with its body unread, for an `async with`. Raises `PassingFault` when none comes."""
        data = aiohttp.BytesPayload(dump_json(body).encode(), content_type="application/json")
        headers = self._headers | ({TRACEPARENT: parent} if (parent := traceparent_of()) else {})
        with transport_faults():
            return await client.post(
                self._url, data=data, headers=headers, timeout=self._timeout, allow_redirects=False, proxy=self._proxy
            )


def answered(reply: aiohttp.ClientResponse) -> str:
    return f"answered with status {reply.status}{'; redirects are not followed' if 300 <= reply.status < 400 else ''}"


async def read_body(reply: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    with transport_faults():
        async for chunk in reply.content.iter_any():
            body += chunk
            if len(body) > limits.RECORD_BYTES:
                raise BadReply("gave an answer that is larger than the limit of 4 MiB")
    return bytes(body)


def parse_body(body: bytes) -> Any:
    try:
        return load_json(body)
    except ValueError as error:
        raise BadReply(f"gave an answer that cannot be read: {error}") from None


@contextmanager
def transport_faults() -> Iterator[None]:
    """Only the kind of fault is kept, since the library's own message quotes the address."""
    try:
        yield
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
        raise PassingFault(f"could not be reached ({type(error).__name__})") from None
    except (aiohttp.ClientError, OSError) as error:
        raise Severed(f"broke the connection ({type(error).__name__})") from None


def _parse(text: str, path: str) -> URL:
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url.with_path(url.path.rstrip("/") + path).with_query(url.query) if path else url
    except ValueError:
        pass
    raise InputError("the url is not an http:// or https:// URL with a host")
