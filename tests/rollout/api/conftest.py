import time
from contextlib import ExitStack, closing

import pytest
from fastapi.testclient import TestClient

from rollout.api import create_app
from rollout.contract.loader import load_contract
from rollout.migrations import open_database
from rollout.rollout import Rollout
from tests.samples.traffic import write_contract
from tests.servers.greenroom import TOKEN


@pytest.fixture
def start(tmp_path):
    """Serves a contract in this process, and gives a client that holds the admin token."""
    with ExitStack() as stack:

        def start(location=tmp_path / "greenroom.db", token=TOKEN, clock=time.time, issuer=None, **changes):
            database = stack.enter_context(closing(open_database(location)))
            rollout = Rollout.serve(database, load_contract(write_contract(tmp_path, **changes)), clock)
            app = create_app(database, [rollout], token, issuer=issuer)
            return stack.enter_context(TestClient(app, headers={"Authorization": f"Bearer {TOKEN}"}))

        yield start
