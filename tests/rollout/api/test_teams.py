"""Tokens for some rollouts, tokens that expire, and who may apply what."""

import json
import time
from types import SimpleNamespace

import pytest

from rollout.access.remits import Remit
from rollout.access.sessions import open_session, session_holder
from rollout.api import access
from rollout.api.single_sign_on import parse_roles
from shadow.errors import InputError
from shadow.times import DAY
from tests.samples.traces import as_json, run_spans
from tests.samples.traffic import CONTRACT
from tests.sql import run_sql


def token(api, name, role="operator", **more):
    made = api.post("/v1/tokens", json={"name": name, "role": role, **more})
    return {"Authorization": f"Bearer {made.json()['token']}"}


def apply(api, name, headers=None, verb="apply", **changes):
    body = {"contract": json.dumps(CONTRACT | {"name": name} | changes), "reason": "a test"}
    return api.post(f"/v1/rollouts/{name}/{verb}", json=body, headers=headers)


def test_a_token_and_its_login_end_when_it_expires_and_its_name_is_free_again(start, database_url, monkeypatch):
    api = start(database_url)
    ada = token(api, "ada", expires_in="1d")
    with api.app.state.database.write() as db:
        secret = open_session(db, "ada", ada["Authorization"].split()[1], time.time() + DAY - 60)
        assert [bool(session_holder(db, secret, None, time.time() + DAY + late)) for late in (-30, 30)] == [True, False]
    assert api.get("/v1/rollouts", headers=ada).status_code == 200
    assert api.post("/v1/tokens", json={"name": "ada", "role": "viewer"}).status_code == 409

    later = time.time() + DAY
    monkeypatch.setattr(access, "time", SimpleNamespace(monotonic=time.monotonic, time=lambda: later))
    assert api.get("/v1/rollouts", headers=ada).status_code == 401
    monkeypatch.setattr(time, "time", lambda: later)
    assert api.get("/v1/rollouts", headers=token(api, "ada")).status_code == 200


@pytest.mark.parametrize(
    "wrong",
    [
        {"rollouts": []},
        {"rollouts": "billing"},
        {"rollouts": ["billing support"]},
        {"rollouts": ["*"]},
        {"rollouts": ["Replies"]},
        {"rollout": "billing"},
        {"expires_in": 90},
        {"expires_in": "0s"},
        {"expires_in": "999999999w"},
        {"expires_at": "2020-01-01"},
        {"expires_at": "2999-01-01", "expires_in": "1d"},
    ],
    ids=str,
)
def test_a_limit_that_cannot_be_meant_makes_no_token(start, wrong):
    api = start()
    assert api.post("/v1/tokens", json={"name": "ada", "role": "viewer"} | wrong).status_code in (400, 422)
    assert api.get("/v1/tokens").json() == []


def test_a_group_may_hold_several_roles_on_several_rollouts():
    remits = [Remit("operator", frozenset(["billing", "refunds"])), Remit("viewer")]
    assert parse_roles("leads=operator@billing+refunds, leads=viewer") == {"leads": remits}
    assert parse_roles('{"leads": ["operator@refunds+billing", "viewer"]}') == {"leads": remits}
    for wrong in ("leads=operator@", "leads=operator@billing,refunds", "leads=admin", "leads=operator@*"):
        with pytest.raises(InputError, match="--oidc-roles"):
            parse_roles(wrong)


def test_a_team_makes_the_rollout_that_its_token_names_and_another_replica_has_it_at_once(start, database_url):
    here, there = start(database_url), start(database_url)
    bea = token(here, "bea", rollouts=["billing"])
    token(here, "sam", rollouts=["replies"])
    assert apply(here, "vouchers", bea).status_code == 404
    assert apply(here, "billing", bea).json()["present"] is None
    assert apply(there, "billing", bea, owner="billing").json()["revision"] == 2
    events = there.get("/v1/rollouts/billing/audit?event=token_added", headers=bea).text
    assert "bea" in events and "sam" not in events
    assert [each["name"] for each in there.get("/v1/rollouts", headers=bea).json()] == ["billing"]

    sent_elsewhere = {"contract": json.dumps(CONTRACT)}
    assert here.post("/v1/rollouts/billing/apply", json=sent_elsewhere, headers=bea).status_code == 400


def test_nobody_but_the_admin_changes_a_contract_until_it_has_an_allowance(start):
    api = start()
    everywhere, named = token(api, "ada"), token(api, "sam", rollouts=["replies"])
    assert apply(api, "replies", owner="admin").status_code == 200
    for headers in (everywhere, named):
        for verb in ("apply", "revert"):
            refused = apply(api, "replies", headers, verb)
            assert (refused.status_code, "replies has no allowance" in refused.text) == (403, True)
    assert apply(api, "billing", everywhere).status_code == 403

    api.post("/v1/rollouts/replies/allowance", json={"rollout": "replies"})
    assert apply(api, "replies", everywhere, owner="ada").status_code == 200
    assert "brings back revision 1" in apply(api, "replies", named, "revert").json()["result"]


def test_what_the_admin_once_applied_is_not_for_the_team_to_bring_back(start):
    api, traces = start(), {"service": "support-agent"}
    sam = token(api, "sam", rollouts=["replies"])
    apply(api, "replies", traces=traces)
    [cause] = api.post("/v1/rollouts/replies/allowance", json={"rollout": "replies"}).json()["overstepped"]
    assert "takes the traces of support-agent" in cause
    assert apply(api, "replies", sam).status_code == 200
    assert apply(api, "replies", sam, "revert", traces=traces).status_code == 403


@pytest.mark.parametrize("gate", [{"metric": "agreed", "at_least": 1e-20}, {"metric": "discarded", "at_most": 1e-20}])
def test_a_bar_that_is_as_good_as_zero_is_refused_and_spoils_nobodys_list(start, gate):
    api = start()
    refused = apply(api, "billing", token(api, "bea", rollouts=["billing"]), gates=[gate])
    assert (refused.status_code, "can never be proven" in refused.text) == (400, True)
    assert api.get("/v1/rollouts").status_code == 200


def test_a_team_neither_gets_nor_blocks_the_traces_that_are_sent_for_all(start):
    api = start()
    assert apply(api, "billing", token(api, "bea", rollouts=["billing"]), traces={"quiet_for": "0s"}).status_code == 200
    assert api.get("/v1/rollouts/billing").status_code == 200

    def spans_after(headers):
        sent = api.post(
            "/v1/traces", content=as_json(run_spans()), headers=headers | {"Content-Type": "application/json"}
        )
        assert sent.status_code == 200
        with api.app.state.database.read() as db:
            return {
                name for (name,) in run_sql(db, "SELECT name FROM spans JOIN rollouts ON rollouts.id = spans.rollout")
            }

    assert spans_after({}) == {"replies"}
    assert spans_after(token(api, "billing-agent", "ingest", rollouts=["billing"])) == {"replies", "billing"}
