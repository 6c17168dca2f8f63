"""Fixtures for the whole suite: real servers, real data, and a clock that the test moves."""

import gc
import os
import subprocess
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from rollout.migrations import open_database
from tests.driver import Driver
from tests.servers.greenroom import TOKEN, Greenroom, environment
from tests.servers.help_desk import HelpDesk
from tests.servers.kafka import Kafka
from tests.servers.postgres import Postgres
from tests.servers.server import ServerError

settings.register_profile(
    "greenroom",
    derandomize=True,
    database=None,
    max_examples=50,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("greenroom")
# Hypothesis also draws on the literals of whatever modules are loaded, and so on which tests ran before.
# Nothing public turns that off.
assert callable(providers._get_local_constants)
providers._get_local_constants = lambda: providers._local_constants

#: These fixtures open the database before the test can look at it, so they may as well find its tables made.
DRIVERS = {"driver", "console", "bare"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # One job gets a whole file, or all that needs Kafka, so that what those tests share is set up once.
    for item in items:
        item.add_marker(pytest.mark.xdist_group("kafka" if "kafka" in item.fixturenames else str(item.path)))


def pytest_collection_finish():
    # Every module is loaded by now, and the collector would walk them all again and again.
    gc.freeze()
    gc.set_threshold(20_000)


class Clock:
    """Stands in for `time.time`."""

    def __init__(self):
        self.now = datetime(2026, 12, 1, tzinfo=UTC).timestamp()

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@contextmanager
def running(server):
    with ExitStack() as stack:
        try:
            stack.enter_context(server)
        except ServerError as error:
            # A build must not turn green because its servers were missing.
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(str(error))
        yield server


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("GREENROOM_TEST_DATA")
    if not folder:
        pytest.skip("real data is not in the repository; set GREENROOM_TEST_DATA to the folder that holds it")
    if not Path(folder).is_dir():
        pytest.fail(f"GREENROOM_TEST_DATA is {folder}, which is not a folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def kafka():
    with running(Kafka()) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with running(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_with_tables(postgres):
    url = postgres.create_database()
    open_database(url).close()
    return url


@pytest.fixture
def postgres_url(postgres, request):
    if DRIVERS.intersection(request.fixturenames):
        url = postgres.create_database(like=request.getfixturevalue("postgres_with_tables"))
    else:
        url = postgres.create_database()
    yield url
    postgres.start()  # The test may have stopped it.
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "greenroom.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def driver(database_url, clock):
    with Driver(database_url, clock) as driver:
        yield driver


@pytest.fixture
def on_sqlite(tmp_path, clock):
    """For simulations, and for rules that have no SQL of their own."""
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        yield driver


@pytest.fixture
def desk():
    with HelpDesk() as desk:
        yield desk


@pytest.fixture
def spawn(tmp_path):
    """Starts a process that writes to the file `log`, and ends it with the test."""
    with ExitStack() as stack, (tmp_path / "log").open("ab") as log:

        def spawn(*command, **env):
            env = environment(**{"GREENROOM_TOKEN": TOKEN} | env)
            process = subprocess.Popen(command, env=env, cwd=tmp_path, stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        yield spawn
    print((tmp_path / "log").read_text()[-10_000:])


@pytest.fixture
def serve(tmp_path):
    """Starts a replica of `greenroom serve` with these arguments, and ends it with the test."""
    with ExitStack() as stack:
        yield lambda *words, **env: stack.enter_context(Greenroom(tmp_path, *words, **env)).start()
