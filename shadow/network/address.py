"""Where a request goes, with which headers, and through which proxy."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote

import urllib3

from shadow.errors import InputError
from shadow.network.proxies import proxy_for
from shadow.section import expand_secrets

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


@dataclass(frozen=True, slots=True)
class Address:
    """Any part of it may hold a secret, so none is ever quoted in a message."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    proxy: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str, headers: Mapping[str, str], path: str = "") -> Self:
        """Check an address now, and raise `InputError` for one that could not be used later.

        `path` is added to the URL's own, and a login in the URL becomes a header. White space at the ends, as a
        secret's file leaves it, is cut.
        """
        try:
            parts = urllib3.util.parse_url(url.strip())
        except urllib3.exceptions.LocationParseError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host:
            raise InputError("this is not an http:// or https:// URL with a host")
        headers = {name: value.strip() for name, value in headers.items()}
        for name, value in headers.items():
            if not (_HEADER_NAME.fullmatch(name) and value.replace("\t", " ").isprintable()):
                raise InputError(f'the header "{name}" holds a line break, or a character that HTTP does not allow')
        if parts.auth and "authorization" not in map(str.lower, headers):
            login = ":".join(map(unquote, parts.auth.partition(":")[::2]))
            headers |= urllib3.make_headers(basic_auth=login, basic_auth_encoding="utf-8")
        url = parts._replace(auth=None, path=(parts.path or "").rstrip("/") + path if path else parts.path).url
        return cls(url, headers, proxy_for(url))

    @classmethod
    def from_contract(cls, url: str, headers: Mapping[str, str], path: str = "") -> Self:
        """`parse`, after each `${NAME}` has been filled in from the environment."""
        return cls.parse(expand_secrets(url), {name: expand_secrets(value) for name, value in headers.items()}, path)

    def connections(self, **options: Any) -> urllib3.PoolManager:
        """A pool of blocking connections, through the proxy if there is one."""
        if self.proxy is None:
            return urllib3.PoolManager(**options)
        proxy = urllib3.util.parse_url(self.proxy)
        login = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth)) if proxy.auth else None
        return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=login, **options)
