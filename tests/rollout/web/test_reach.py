"""A token for one rollout, on every route of the API and every page of the console.

The routes come from the apps, so a new one is walked without anyone thinking of it.
"""

import json
import re
import time
from itertools import product
from typing import get_args

import pytest
from fastapi.routing import iter_route_contexts

from consumers.dead_letters import list_dead_letters
from rollout.access.remits import Remit, Role
from rollout.access.sessions import open_vouched_session
from rollout.access.tokens import Holder, add_token, log_tokens
from rollout.api.access import Principal
from rollout.migrations import declared_schema
from rollout.web import console_app
from rollout.web.pages import SESSION
from tests.driver import DRAFT, SIMPLE, refund
from tests.samples.traces import as_json, run_spans
from tests.servers.greenroom import TOKEN
from tests.sql import run_sql

OURS, THEIRS = "empty", ("replies", "refunds")
#: What only the other team's rollouts hold: their names, ids, customers' words, and a token's name.
SIGNS = re.compile(r"replies|refunds|newest|ticket0123|parcel|7\*191|unreadable|their-lead")
TURNED_AWAY = re.compile("unknown rollout|no such grant|out of date", re.IGNORECASE)


class Walker:
    """Sends each route a request that works for the rollout's own team, with the ids of that team's things."""

    def __init__(self, console):
        self.console, self.browser = console, console.browser()
        self.grant = console.drive("refunds").admit({"id": "open"}, actions=[refund(5)]).grant
        with console.rollouts["replies"].view() as view:
            [self.letter] = [
                each.id for each in list_dead_letters(view.db, view.state.id, 9, 0, view.state.contract.privacy)
            ]
        self.token(Holder(name="their-lead", role="operator", rollouts=list(THEIRS)))
        log_tokens(console.database)
        console.app.openapi()  # It loads the routes that wait until they are first asked for.
        found = [*iter_route_contexts(console.app.routes), *iter_route_contexts(console_app().routes)]
        # Logging out would end the walk.
        self.routes = sorted({(method, it.path) for it in found for method in it.methods} - {("POST", "/logout")})

    def token(self, holder):
        with self.console.database.write() as db:
            return add_token(db, holder, "admin", time.time()).token

    def become(self, token):
        self.browser.cookies.clear()
        self.browser.headers["Authorization"] = f"Bearer {token}"
        self.browser.log_in(token)
        self.browser.__dict__.pop("csrf", None)

    def ask(self, method, path, name):
        id = self.grant if "/grants/" in path else 1
        url, fields = path.format(name=name, key=name, id=id, command="pause"), self._fields(path, name)
        if not path.startswith(("/v1/", "/ofrep/")):
            return self.browser.get(url, params=fields) if method == "GET" else self.browser.submit(url, **fields)
        return self.browser.request(method, url, **{"params" if method == "GET" else "json": fields})

    def _fields(self, path, name):
        contract = SIMPLE.replace("replies", name)
        task, reason = {"id": "newest", "task_id": "newest", "version": "v1"}, {"reason": "a walk"}
        if not path.startswith(("/v1/", "/ofrep/")):
            segment = {"language": "de", "cohort": "free", f"letter:{self.letter}": "on"}
            return reason if "command" in path else reason | task | segment | {"verdict": "correct", "answer": "same"}
        by_ending = {
            "admit": {"task": {"id": "asked"}, "decision": {"text": DRAFT}},
            "allowance": {"rollout": name},
            "case": {"task": "newest"},
            "compare": {"baseline": "2020-01-01..2020-01-07", "candidate": "2020-01-08..2999-01-01"},
            "plan-start": {"version": "v1", "stage": "shadow"},
            "verdict": {},
            "answers": {"file": "sheet.csv", "answers": []},
            "revoke": {"name": "their-lead"},
            "decline": reason | {"task_id": "newest"},
            "dismiss": reason | {"ids": [self.letter]},
            "erase": reason | {"subject": "anyone"},
            "tokens": {"name": "made", "role": "operator"},
            "traces": json.loads(as_json(run_spans())),
            "diff": {"contract": contract},
            **dict.fromkeys(("apply", "revert"), reason | {"contract": contract}),
            **{each: {"context": {"targetingKey": "1"}} for each in ("flags", "{key}")},
            **{kind: [task | {"name": "reopened"}] for kind in ("tasks", "decisions", "outcomes", "signals")},
            **{
                kind: [task | {"veto": "wrong_target", "status": "done", "grant": self.grant}]
                for kind in ("reviews", "receipts")
            },
        }
        return by_ending.get(path.rpartition("/")[2], reason)

    def theirs_as_stored(self):
        """Every row that is not plainly our own, but for logins."""
        with self.console.database.read() as db:
            [(id,)] = run_sql(db, "SELECT id FROM rollouts WHERE name = ?", OURS)
            attempts = run_sql(db, "SELECT id FROM attempts WHERE rollout = ?", id)
            ours = {("name", OURS), ("rollout", id), *(("attempt", each) for (each,) in attempts)}
            return {
                name: sorted(
                    repr(row)
                    for row in db.rows(table.select())
                    if ours.isdisjoint(zip(table.c.keys(), row, strict=True))
                )
                for name, table in declared_schema().tables.items()
                if name != "sessions"
            }


def shown(answer, asked):
    """All of an answer, but for the name that the request itself gave."""
    return f"{answer.status_code} {answer.headers.get('location', '')} {answer.text}".replace(asked, "ASKED")


@pytest.fixture
def walker(console):
    return Walker(console)


@pytest.mark.parametrize(
    ("database_url", "roles"),
    # A role changes no query, so on PostgreSQL those that write will do.
    [("sqlite", get_args(Role)), ("postgres", ("operator", "ingest"))],
    indirect=["database_url"],
)
def test_no_role_for_one_rollout_is_shown_or_changes_anything_of_another(walker, roles):
    tokens = [walker.token(Holder(name=f"our-{role}", role=role, rollouts=[OURS])) for role in roles]
    before = walker.theirs_as_stored()
    for token in tokens:
        walker.become(token)
        for method, path in walker.routes:
            of_ours = walker.ask(method, path, OURS)
            # Our own records get the ids that this test sends.
            assert set(SIGNS.findall(of_ours.text)) <= {"newest", "parcel"} or "openapi" in path, (method, path)
            assert of_ours.status_code < 500, (method, path)
            walker.browser.cookies.delete("greenroom_notice")
            of_none = shown(walker.ask(method, path, "nowhere"), "nowhere")
            for name in THEIRS if "{name}" in path or "{key}" in path else ():
                assert shown(walker.ask(method, path, name), name) == of_none, (method, path)
        assert walker.theirs_as_stored() == before


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_same_walk_gets_through_for_the_rollouts_own_team(walker):
    """Or the walk would prove nothing: each of its requests is well formed, and many show or change something."""
    walker.become(TOKEN)
    before, failed, telling = walker.theirs_as_stored(), set(), 0
    for method, path in sorted(walker.routes, key=lambda route: route[1].endswith(("apply", "halt", "pause", "}"))):
        answers = [walker.ask(method, path, name) for name in THEIRS]
        telling += any(SIGNS.search(shown(answer, name)) for answer, name in zip(answers, THEIRS, strict=True))
        if all(each.status_code in (401, 403, 422) or TURNED_AWAY.search(each.text) for each in answers):
            failed.add(f"{method} {path}: {answers[0].text[-200:]}")
    assert {each for each in failed if "/login" not in each} == set()
    assert telling > 15 and walker.theirs_as_stored() != before


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_role_on_one_rollout_adds_nothing_to_a_lesser_role_on_another(walker, monkeypatch):
    """A person has the remits of all their groups."""
    remits = (*(Remit(role, frozenset([OURS])) for role in get_args(Role)), Remit("viewer"))

    async def identify(_token):
        return Principal("sso:kim", remits)

    with walker.console.database.write() as db:
        secret = open_vouched_session(db, "sso:kim", remits, time.time() + 600, time.time())
    walker.browser.cookies.set(SESSION, secret)
    monkeypatch.setattr(walker.console.app.state.doorkeeper, "identify", identify)
    before = walker.theirs_as_stored()
    for (method, path), name in product(walker.routes, THEIRS):
        if path != "/login":
            assert walker.ask(method, path, name).status_code < 500, (method, path)
    assert walker.theirs_as_stored() == before
    assert "Halt" in walker.browser.get(f"/rollouts/{OURS}").text
    assert "Halt" not in walker.browser.get("/rollouts/refunds").text
    assert walker.browser.get("/v1/rollouts/refunds").status_code == 200
