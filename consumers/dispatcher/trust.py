"""The certificates that a dispatcher trusts."""

import ssl
from functools import cache

import urllib3


@cache
def system_trust() -> ssl.SSLContext:
    """What urllib3 would build for every connection, at 20 ms of CPU each, since no tool's connection is used twice."""
    context = urllib3.util.create_urllib3_context()
    context.load_default_certs()
    return context
