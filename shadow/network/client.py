"""One blocking HTTP request, which is never repeated."""

import logging
import ssl
from collections.abc import Mapping
from typing import NamedTuple

import urllib3
from urllib3 import exceptions

from shadow.network.address import Address
from shadow.network.faults import NoAnswer, retry_after

_SHORT_BODY = 64 * 1024

# Its messages quote whole URLs.
logging.getLogger("urllib3").setLevel(logging.CRITICAL)


class HttpAnswer(NamedTuple):
    status: int
    body: bytes
    retry_after: float | None

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300


def call(
    address: Address,
    body: bytes | None,
    timeout: float,
    *,
    path: str = "",
    headers: Mapping[str, str] | None = None,
    pool: urllib3.PoolManager | None = None,
    tls: ssl.SSLContext | None = None,
    read: int = 0,
) -> HttpAnswer:
    """POST JSON, or GET if there is no body. Of the answer's body, at most `read` bytes are read. Raises `NoAnswer`.

    Give a `pool` only for what may be sent twice: on a kept connection that the server has just closed,
    nobody can tell whether the request arrived.
    """
    sent = urllib3.HTTPHeaderDict({"Content-Type": "application/json", "User-Agent": "greenroom"})
    for name, value in {**address.headers, **(headers or {})}.items():
        sent[name] = value.encode().decode("latin-1")  # It then goes out as UTF-8, as on asyncio.
    connections = pool or address.connections(ssl_context=tls)
    try:
        response = connections.request(
            "GET" if body is None else "POST",
            address.url + path,
            body=body,
            headers=sent,
            timeout=urllib3.Timeout(total=timeout),
            retries=False,
            redirect=False,
            preload_content=False,
        )
        try:
            if pool and not read and (length := response.length_remaining) is not None and length <= _SHORT_BODY:
                response.drain_conn()  # So that the connection serves again.
            return HttpAnswer(response.status, response.read(read) if read else b"", retry_after(response.headers))
        finally:
            response.close()
    except (exceptions.HTTPError, OSError) as error:
        raise _no_answer(error, timeout) from None
    finally:
        if not pool:
            connections.clear()


def _no_answer(error: Exception, timeout: float) -> NoAnswer:
    match error:
        case exceptions.ProxyError(original_error=cause) if str(cause).startswith("Tunnel connection failed"):
            return NoAnswer("the proxy refused to connect to it", error, may_have_arrived=False)
        case exceptions.ProxyError(original_error=cause):  # Also raised for a connection that broke after the request.
            fault = _no_answer(cause, timeout)
            return NoAnswer(f"by way of the proxy, {fault}", error, may_have_arrived=fault.may_have_arrived)
        case exceptions.NameResolutionError():
            return NoAnswer("the host's name is not known", error, may_have_arrived=False)
        case exceptions.NewConnectionError() | exceptions.ConnectTimeoutError():
            return NoAnswer("no connection could be made", error, may_have_arrived=False)
        case exceptions.SSLError(args=[ssl.SSLCertVerificationError() as cause, *_]):
            return NoAnswer("the server's certificate is not trusted", cause, may_have_arrived=False)
        case exceptions.TimeoutError():
            return NoAnswer(f"no answer came within {timeout:g} s", error, may_have_arrived=True)
    return NoAnswer(f"the connection broke ({type(error).__name__})", error, may_have_arrived=True)
