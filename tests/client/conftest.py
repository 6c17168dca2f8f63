"""One suite for both clients: `Async` lets a test use the async one as it would the plain one."""

import asyncio
import json
import sys
from contextlib import ExitStack, contextmanager
from itertools import count

import pytest

from greenroom_client import AsyncGreenroom, Greenroom
from tests.samples.traffic import CONTRACT
from tests.servers import greenroom as servers
from tests.servers.help_desk import Proxy
from tests.servers.server import HOST

LIVE = {
    "stages": [
        {"name": "shadow", "mode": "shadow"},
        {"name": "live", "mode": "live", "budget": "unlimited", "review_percent": 0.0001},
    ],
    "start_at": "live",
    "tools": {"refund": {"effect": "write"}, "close": {"effect": "write"}, "note": {"effect": "write"}},
}
ROLLOUTS = {
    "live": LIVE,
    "drafts": {"start_at": "drafts"},
    "mapped": LIVE
    | {
        "inputs": {
            "tasks": {"where": "type == 'question'", "fields": {"id": "ticket", "language": "'de'"}},
            "receipts": {"where": "event == 'settled'", "fields": {"task_id": "ticket"}},
        }
    },
}
_IDS = count()


class Async:
    def __init__(self, *words, **settings):
        self.client = AsyncGreenroom(*words, **settings)

    def __getattr__(self, name):
        found = getattr(self.client, name)
        if name in ("send", "counts"):
            return found
        return lambda *words: asyncio.run(found(*words))

    @contextmanager
    def carry_out(self, grant):
        with asyncio.Runner() as runner:
            block = self.client.carry_out(grant)
            work = runner.run(block.__aenter__())
            try:
                yield work
            except BaseException:
                if not runner.run(block.__aexit__(*sys.exc_info())):
                    raise
            else:
                runner.run(block.__aexit__(None, None, None))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    for name, own in ROLLOUTS.items():
        (folder / f"{name}.yaml").write_text(json.dumps(CONTRACT | own | {"name": name}))
    with servers.Greenroom(folder, *sorted(folder.iterdir())) as server:
        server.start().ready()
        server.url = f"http://{HOST}:{server.port}"
        server.tokens = {
            setting: server.post("tokens", {"name": role, "role": role})["token"]
            for setting, role in {"token": "ingest", "dispatcher_token": "dispatcher"}.items()
        }
        yield server


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture(params=[Greenroom, Async], ids=["plain", "async"])
def connect(request, server):
    """Makes a client of the real server, with a token for each role, unless the settings say otherwise."""
    with ExitStack() as stack:

        def connect(rollout="live", **settings):
            client = request.param(rollout, **{"url": server.url, "timeout": 30} | server.tokens | settings)
            stack.callback(client.close, 0)
            return client

        yield connect


@pytest.fixture
def task():
    return {"id": f"t{next(_IDS)}", "language": "de"}


@pytest.fixture
def grant_of(server):
    """The listing's entry for a task's grant."""

    def grant_of(task, rollout="live"):
        grants = server.get(f"rollouts/{rollout}/grants", limit=1000)
        return next((each for each in grants if each["task_id"] == task["id"]), None)

    return grant_of
