import re
import time
from contextlib import ExitStack
from functools import cached_property

import pytest
from fastapi.testclient import TestClient

from rollout.access.tokens import Holder, add_token
from rollout.api import create_app
from rollout.rollout import Rollout
from rollout.service.console import add_console
from tests.driver import Driver
from tests.rollout.web.scene import set_scene
from tests.servers.greenroom import TOKEN


class Browser(TestClient):
    """Keeps cookies, and follows no redirect."""

    def log_in(self, token, **fields):
        return self.post("/login", data={"token": token, **fields})

    @cached_property
    def csrf(self):
        found = re.search(r'name="csrf" value="(\w+)"', self.get("/").text)
        return found[1] if found else ""

    def submit(self, path, **fields):
        return self.post(path, data={"csrf": self.csrf, **fields})


class Console:
    """Some rollouts, served in this process."""

    def __init__(self, driver, stack, names):
        self.driver, self.database, self._stack = driver, driver.database, stack
        self.rollouts = {name: Rollout(self.database, name, driver.clock) for name in names}
        self.start(TOKEN)

    def start(self, admin_token):
        self.app = create_app(self.database, list(self.rollouts.values()), admin_token)
        add_console(self.app, admin_token)

    def token(self, role):
        if role == "admin":
            return TOKEN
        with self.database.write() as db:
            return add_token(db, Holder(name=f"the-{role}", role=role), "admin", time.time()).token

    def browser(self, role=None, at="http://localhost"):
        browser = self._stack.enter_context(Browser(self.app, base_url=at, follow_redirects=False))
        if role:
            browser.log_in(self.token(role))
        return browser

    def drive(self, name):
        self.driver.rollout = self.rollouts[name]
        return self.driver


@pytest.fixture
def console(database_url, clock, tmp_path):
    with ExitStack() as stack:
        driver = stack.enter_context(Driver(database_url, clock))
        yield Console(driver, stack, [path.stem for path in set_scene(driver, tmp_path)])


@pytest.fixture
def bare(database_url, clock):
    """Gives a driver and a browser for one rollout that has no task yet, which costs far less than the scene."""
    with ExitStack() as stack:
        driver = stack.enter_context(Driver(database_url, clock))

        def serve(contract, **changes):
            driver.serve(contract, **changes)
            return driver, Console(driver, stack, [driver.rollout.name]).browser("admin")

        yield serve
