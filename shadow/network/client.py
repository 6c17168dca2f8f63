"""One HTTP request to an address that may hold secrets: never repeated, never redirected, never quoted."""

import logging
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import urllib3
from urllib3 import exceptions

from shadow.errors import InputError
from shadow.network.backoff import retry_after
from shadow.network.proxies import proxy_for

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_SHORT_BODY = 64 * 1024

# Its messages quote whole URLs.
logging.getLogger("urllib3").setLevel(logging.CRITICAL)


@dataclass(frozen=True, slots=True)
class Address:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    proxy: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str, headers: Mapping[str, str]) -> Self:
        """Refuses now what could not be sent later. White space at the ends, as a secret's file leaves it, is cut."""
        try:
            parts = urllib3.util.parse_url(url.strip())
        except exceptions.LocationParseError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host:
            raise InputError("this is not an http:// or https:// URL with a host")
        headers = {name: value.strip() for name, value in headers.items()}
        for name, value in headers.items():
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                raise InputError(f'the header "{name}" holds a line break, or a character that HTTP does not allow')
        login = urllib3.make_headers(basic_auth=unquote(parts.auth), basic_auth_encoding="utf-8") if parts.auth else {}
        url = parts._replace(auth=None).url
        return cls(url, {**login, **headers}, proxy_for(url))

    def connections(self, **options: Any) -> urllib3.PoolManager:
        if self.proxy is None:
            return urllib3.PoolManager(**options)
        proxy = urllib3.util.parse_url(self.proxy)
        login = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth)) if proxy.auth else None
        return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=login, **options)


class HttpAnswer(NamedTuple):
    status: int
    body: bytes
    retry_after: float | None

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300


class NoAnswer(Exception):
    def __init__(self, cause: str, *, may_have_arrived: bool) -> None:
        super().__init__(cause)
        self.may_have_arrived = may_have_arrived


def call(
    address: Address,
    body: bytes | None,
    timeout: float,
    *,
    path: str = "",
    headers: Mapping[str, str] | None = None,
    pool: urllib3.PoolManager | None = None,
    read: bool = False,
    most: int | None = None,
) -> HttpAnswer:
    """POST JSON, or GET if there is no body. The answer's body is empty unless it is to be `read`, up to `most` bytes.

    Give a `pool` only for what may be sent twice: on a kept connection that the server has just closed,
    nobody can tell whether the request arrived.
    """
    sent = urllib3.HTTPHeaderDict({"Content-Type": "application/json", "User-Agent": "greenroom"})
    sent.update({**address.headers, **(headers or {})})
    connections = pool or address.connections()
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
            return HttpAnswer(response.status, response.read(most) if read else b"", retry_after(response.headers))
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
            return NoAnswer("the proxy refused to connect to it", may_have_arrived=False)
        case exceptions.ProxyError(original_error=cause):  # Also raised for a connection that broke after the request.
            fault = _no_answer(cause, timeout)
            return NoAnswer(f"by way of the proxy, {fault}", may_have_arrived=fault.may_have_arrived)
        case exceptions.NameResolutionError():
            return NoAnswer("the host's name is not known", may_have_arrived=False)
        case exceptions.NewConnectionError() | exceptions.ConnectTimeoutError():
            return NoAnswer("no connection could be made", may_have_arrived=False)
        case exceptions.SSLError(args=[ssl.SSLCertVerificationError(), *_]):
            return NoAnswer("the server's certificate is not trusted", may_have_arrived=False)
        case exceptions.TimeoutError():
            return NoAnswer(f"no answer came within {timeout:g} s", may_have_arrived=True)
    return NoAnswer(f"the connection broke ({type(error).__name__})", may_have_arrived=True)
