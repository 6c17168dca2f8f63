"""The blocking client and the asyncio one send the same request for the same address."""

import asyncio

import pytest

from shadow.errors import InputError
from shadow.network.address import Address
from shadow.network.client import call
from shadow.network.endpoint import Endpoint
from tests.servers.help_desk import HelpDesk, Reply


def blocking(url, headers, path):
    return call(Address.from_contract(url, headers, path), b"{}", 30).status


def on_asyncio(url, headers, path):
    async def main():
        endpoint = Endpoint(url, headers, 30, path)
        try:
            async with await endpoint.post({}) as reply:
                return reply.status
        finally:
            await endpoint.close()

    return asyncio.run(main())


@pytest.mark.parametrize("post", [blocking, on_asyncio])
def test_a_login_a_path_and_a_header_are_sent_and_no_redirect_is_followed(post, monkeypatch):
    monkeypatch.setenv("KEY", "s%40cret")
    monkeypatch.setenv("TEAM", "Zürich\n")
    with HelpDesk() as desk:
        desk.answer = lambda _: Reply(307, (("Location", "/elsewhere"),))
        url = desk.url.replace("//", "//${KEY}@") + "/v1/?api-version=2"

        assert post(url, {"X-Team": "${TEAM}"}, "/chat") == 307

    [request] = desk.requests
    assert request.path == "/v1/chat?api-version=2"
    assert request.headers["Authorization"] == "Basic c0BjcmV0Og=="
    assert request.headers["X-Team"].encode("latin-1").decode() == "Zürich"


@pytest.mark.parametrize("build", [Address.parse, Endpoint])
@pytest.mark.parametrize(("url", "headers"), [("hunter2", {}), ("http://127.0.0.1", {"X-Key": "hunter2\nX: y"})])
def test_what_could_not_be_sent_is_refused_at_once_and_not_quoted(build, url, headers):
    with pytest.raises(InputError) as raised:
        build(url, headers)

    assert "hunter2" not in str(raised.value)
