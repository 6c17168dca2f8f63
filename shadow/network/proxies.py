"""The proxy that `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` name for an address."""

import os
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from shadow.errors import InputError

_NAMING_ONE = [spell(name) for name in ("http_proxy", "https_proxy", "all_proxy") for spell in (str.lower, str.upper)]


def proxy_for(url: str) -> str | None:
    """The proxy for this URL, if any. Raises `InputError` for one that cannot be used.

    The libraries' own ways to choose one differ, and aiohttp's would also send logins from `~/.netrc`.
    """
    if not any(map(os.environ.get, _NAMING_ONE)):
        return None
    from requests.utils import get_environ_proxies, select_proxy

    if not (proxy := (select_proxy(url, get_environ_proxies(url)) or "").strip()):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if _is_here(url) and not _is_here(proxy):  # To a proxy elsewhere, `localhost` is another machine.
        return None
    with suppress(ValueError):
        if (parts := urlsplit(proxy)).scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return proxy
    raise InputError("the proxy in the environment is not an http:// or https:// URL; change it, or use NO_PROXY")


def proxy_variables() -> dict[str, str]:
    """The variables that are set, for a child process that should use the same proxies."""
    return {name: os.environ[name] for name in (*_NAMING_ONE, "no_proxy", "NO_PROXY") if name in os.environ}


def going_straight_to(host: str, variables: Mapping[str, str]) -> dict[str, str]:
    """The environment for a process whose clients must reach this host without a proxy."""
    exempt = variables.get("no_proxy") or variables.get("NO_PROXY")
    if exempt == "*" or not any(map(variables.get, _NAMING_ONE)):
        return dict(variables)
    return {**variables, **dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},{host}" if exempt else host)}


def _is_here(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
