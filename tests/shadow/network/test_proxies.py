"""Every client against a proxy of the test's own. The name `desk.invalid` leads nowhere without it."""

import asyncio
import json

import pytest

from consumers.kafka.registry import Registry
from consumers.kafka.settings import RegistrySettings
from consumers.outbox.queue import StoredMessage
from consumers.outbox.webhooks import WebhookCarrier
from shadow.agents import started_agent
from shadow.errors import InputError
from shadow.gateway.tools import Gateway
from shadow.network.address import Address
from shadow.network.client import call
from shadow.network.faults import NoAnswer
from shadow.network.proxies import proxy_for
from shadow.records import Action, Task
from shadow.settings import AgentSettings, ToolSettings
from tests.servers.help_desk import HelpDesk, Reply
from tests.servers.scripted import completion

URL = "http://desk.invalid/path"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def proxy(monkeypatch):
    with HelpDesk() as proxy:
        proxy.answer = lambda _: Reply(body=json.dumps(completion("Hello.")).encode())
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, proxy.url.replace("//", "//ann:p%40ss@"))
        yield proxy


def decide(folder=None, **settings):
    async def main():
        async with started_agent(AgentSettings(version="v1", **settings), {}, folder) as agent:
            return await agent.decide(Task("1"))

    return asyncio.run(main())


def read(**tool):
    async def main():
        gateway = Gateway({"look": ToolSettings(effect="read", **tool)}, None)
        await asyncio.gather(gateway.read(Action("look")), return_exceptions=True)
        await gateway.close()

    asyncio.run(main())


CLIENTS = {
    "dispatcher": lambda: call(Address.parse(URL, {}), b"{}", 5),
    "webhook": lambda: WebhookCarrier(URL, "whsec_" + "A" * 32)._post(
        StoredMessage._make(["1"] * len(StoredMessage._fields))
    ),
    "registry": lambda: Registry(RegistrySettings(URL)).verify(),
    "service": lambda: decide(kind="http", url=URL),
    "model": lambda: decide(kind="openai", instructions="", upstream={"url": URL, "model": "large"}),
    "read": lambda: read(url=URL),
    "mcp": lambda: read(mcp={"url": URL}),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_goes_through_the_proxy_and_logs_in_there(proxy, client):
    CLIENTS[client]()

    assert proxy.requests[0].path.startswith(URL)
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic YW5uOnBAc3M="


def test_a_write_may_have_arrived_unless_the_proxy_refused_the_tunnel(proxy):
    proxy.answer = lambda _: None
    arrived = []
    for url in (URL, "https://desk.invalid"):
        with pytest.raises(NoAnswer) as raised:
            call(Address.parse(url, {}), b"{}", 5)
        arrived.append(raised.value.may_have_arrived)

    assert arrived == [True, False]


def test_an_unconfined_agent_reaches_the_gateway_without_the_proxy(proxy, tmp_path):
    (tmp_path / "agent.py").write_text(
        "from urllib.request import Request, urlopen\n"
        "def reply(task, tools):\n"
        "    login = {'Authorization': f'Bearer {tools.token}'}\n"
        "    return str(urlopen(Request(f'{tools.gateway_url}/tools', headers=login)).status)"
    )

    assert (decide(tmp_path, kind="python", call="agent:reply", confine="off").text, proxy.requests) == ("200", [])


def test_no_proxy_and_this_machine_are_exempt(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", ".svc, 192.0.2.0/24")
    exempt = "http://desk.invalid", "https://desk.svc", "https://192.0.2.7", "https://localhost:8443", "https://[::1]"

    assert proxy_for("https://desk.invalid") == "http://proxy.invalid:3128"
    assert not any(map(proxy_for, exempt))


def test_a_proxy_that_cannot_be_used_is_refused_without_its_password(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://ann:hunter2@proxy.invalid")

    with pytest.raises(InputError, match="not an http") as raised:
        Address.parse(URL, {})
    assert "hunter2" not in str(raised.value)
