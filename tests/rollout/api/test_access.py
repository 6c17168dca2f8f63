from types import SimpleNamespace

import pytest
from sqlalchemy import event

from rollout.api import access
from rollout.migrations import declared_schema
from tests.samples.refunds import live_contract, refund
from tests.sql import run_sql

REPLIES = "/v1/rollouts/replies"
ROLES = ("viewer", "ingest", "reviewer", "dispatcher", "operator")
OPEN = {"GET /healthz", "GET /readyz"}

#: Who may use each route, beside the admin.
ROUTES = {
    "GET /v1/rollouts": "viewer reviewer operator",
    "GET /v1/rollout-names": "viewer reviewer operator dispatcher",
    "GET /v1/rollouts/{name}": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/queue": "viewer reviewer operator",
    "POST /v1/rollouts/{name}/queue/claim": "reviewer operator",
    "GET /v1/rollouts/{name}/held": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/incidents": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/dead-letters": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/dead-letters/count": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/plan-start": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/drift/compare": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/case": "operator",
    "POST /v1/rollouts/{name}/queue/answers": "reviewer operator",
    "GET /v1/rollouts/{name}/audit/chain": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/audit": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/audit/export": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/drift": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/drift/{id}": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/behaviour": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/advice": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/tests": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/tests/{id}": "viewer reviewer operator",
    "GET /v1/rollouts/{name}/verdict": "viewer reviewer operator",
    "POST /v1/rollouts/{name}/flagger/confirm": "viewer reviewer operator",
    "POST /v1/rollouts/{name}/flagger/rollback": "viewer reviewer operator",
    "GET /v1/openapi.json": "viewer reviewer operator",
    "POST /ofrep/v1/evaluate/flags": "viewer reviewer operator ingest",
    "POST /ofrep/v1/evaluate/flags/{key}": "viewer reviewer operator ingest",
    "GET /v1/rollouts/{name}/grants": "viewer reviewer operator dispatcher",
    "POST /v1/rollouts/{name}/admit": "ingest",
    "POST /v1/rollouts/{name}/confirmations": "ingest",
    "POST /v1/rollouts/{name}/tasks": "ingest",
    "POST /v1/rollouts/{name}/decisions": "ingest",
    "POST /v1/rollouts/{name}/traces": "ingest",
    "POST /v1/traces": "ingest",
    "POST /v1/rollouts/{name}/outcomes": "ingest",
    "POST /v1/rollouts/{name}/signals": "ingest",
    "POST /v1/rollouts/{name}/reviews": "reviewer operator",
    "POST /v1/rollouts/{name}/receipts": "dispatcher",
    "POST /v1/grants/{id}/redeem": "dispatcher",
    "POST /v1/rollouts/{name}/pause": "operator",
    "POST /v1/rollouts/{name}/resume": "operator",
    "POST /v1/rollouts/{name}/halt": "operator",
    "POST /v1/rollouts/{name}/approve": "operator",
    "POST /v1/rollouts/{name}/decline": "operator",
    "POST /v1/rollouts/{name}/rollback": "operator",
    "POST /v1/rollouts/{name}/retry": "operator",
    "POST /v1/rollouts/{name}/promote": "operator",
    "POST /v1/rollouts/{name}/clear": "operator",
    "POST /v1/rollouts/{name}/retire": "operator",
    "POST /v1/rollouts/{name}/erase": "operator",
    "POST /v1/rollouts/{name}/dead-letters/retry": "operator",
    "POST /v1/rollouts/{name}/dead-letters/dismiss": "operator",
    "POST /v1/rollouts/{name}/audit/verify": "operator",
    "POST /v1/rollouts/{name}/diff": "operator",
    "POST /v1/rollouts/{name}/apply": "operator",
    "POST /v1/rollouts/{name}/revert": "operator",
    "GET /v1/rollouts/{name}/allowance": "operator",
    "POST /v1/rollouts/{name}/allowance": "",
    "GET /v1/tokens": "",
    "POST /v1/tokens": "",
    "POST /v1/tokens/revoke": "",
    "DELETE /v1/tokens/{name}": "",
}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def add(api, name, role):
    return bearer(api.post("/v1/tokens", json={"name": name, "role": role}).json()["token"])


def everything_stored(api):
    with api.app.state.database.read() as db:
        return {table: run_sql(db, f"SELECT * FROM {table}") for table in declared_schema().tables}


def test_every_route_has_a_row(start):
    paths = start().app.openapi()["paths"]
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} == ROUTES.keys() | OPEN


def test_each_route_lets_in_its_roles_and_the_others_change_nothing(start, tmp_path):
    api = start(**live_contract())
    callers = {role: add(api, role, role) for role in ROLES} | {"stranger": bearer("grt_unknown")}
    add(api, "replies", "viewer")
    api.post(f"{REPLIES}/allowance", json={"rollout": "replies"})
    contract = (tmp_path / "contract.yaml").read_text()
    grant = api.post(f"{REPLIES}/admit", json=refund("1")).json()["grant"]

    def call(route, headers, name="replies", query=""):
        method, path = route.split()
        bodies = {"admit": refund("2"), "tokens": {"name": "new", "role": "operator"}}
        bodies["erase"] = {"subject": "nobody", "reason": "a test"}
        bodies |= {"diff": {"contract": contract}, "allowance": {"rollout": "replies"}}
        bodies["apply"] = bodies["revert"] = {"contract": contract, "reason": "a test"}
        bodies["dismiss"] = {"ids": "all", "reason": "a test"}
        bodies["decline"] = {"task_id": "1", "reason": "a test"}
        bodies["confirmations"] = [grant]
        bodies["revoke"] = {"name": "new"}
        bodies["answers"] = {"file": "a.csv", "answers": [{"line": 2, "task_ids": ["1"], "is_same": True, "by": "bo"}]}
        queries = {"compare": "?baseline=v1&candidate=model:new", "plan-start": "?version=v1&stage=drafts"}
        query = query or (queries | {"case": "?incident=1"}).get(path.rpartition("/")[2], "")
        body = bodies.get(path.rpartition("/")[2], {"reason": "a test"})
        body = {"context": {"targetingKey": "1"}} if "/ofrep/" in path else body
        body = {"resourceSpans": []} if path.endswith("/traces") else body
        id = grant if "/grants/" in path else 1
        return api.request(
            method, path.format(name=name, key=name, id=id) + query, json=body, headers=headers
        ).status_code

    before = everything_stored(api)
    for route, roles in ROUTES.items():
        for role in callers.keys() - roles.split():
            status = 401 if role == "stranger" else 403
            assert call(route, callers[role]) == call(route, callers[role], "none", "?limit=x") == status, (route, role)
    assert everything_stored(api) == before

    for route, roles in ROUTES.items():
        for role in [*roles.split(), "admin"]:
            # No drift report, run, incident or held decision is stored yet.
            allowed = (404,) if route.endswith(("/drift/{id}", "/tests/{id}", "/decline", "/case")) else (200, 409)
            assert call(route, callers.get(role)) in allowed, (route, role)


def test_a_token_is_shown_once_and_stored_as_a_hash(start, database_url):
    api = start(database_url)
    token = api.post("/v1/tokens", json={"name": "ada@example.com", "role": "viewer"}).json()["token"]
    [listed] = api.get("/v1/tokens").json()
    assert (listed["name"], listed["role"], listed["added_by"]) == ("ada@example.com", "viewer", "admin")
    assert token[4:] not in f"{listed} {everything_stored(api)}"
    assert api.get(REPLIES, headers=bearer(token)).status_code == 200
    assert api.get(REPLIES, headers=bearer(everything_stored(api)["tokens"][0][0])).status_code == 401

    for name, role, status in [
        ("ada@example.com", "operator", 409),
        ("Admin", "viewer", 409),
        ("greenroom", "viewer", 409),
        ("bo", "admin", 422),
        ("b\0o", "viewer", 422),
    ]:
        assert api.post("/v1/tokens", json={"name": name, "role": role}).status_code == status
    assert [api.delete(f"/v1/tokens/{name}").status_code for name in ("ada", "%00")] == [404, 404]


def test_another_replica_knows_a_new_token_at_once_and_a_revoked_one_within_a_second(start, clock, monkeypatch):
    monkeypatch.setattr(access, "time", SimpleNamespace(monotonic=clock, time=clock))
    here, there = start(), start()
    assert there.get(REPLIES, headers=add(here, "bo", "viewer")).status_code == 200
    ada = add(here, "ada", "viewer")
    assert there.get(REPLIES, headers=ada).status_code == 200

    connections = []
    event.listen(there.app.state.database._engine, "engine_connect", connections.append)
    assert [there.post(f"{REPLIES}/halt", headers=ada).status_code for _ in range(5)] == [403] * 5
    assert connections == []

    assert here.delete("/v1/tokens/ada").status_code == 200
    renewed = add(here, "ada", "viewer")
    clock.advance(1)
    assert [there.get(REPLIES, headers=each).status_code for each in (ada, renewed)] == [401, 200]


def test_a_token_that_cannot_be_checked_is_not_trusted(start, postgres, postgres_url, monkeypatch):
    monkeypatch.setattr(access, "TRUSTED_FOR", 0)
    api = start(postgres_url)
    ada = add(api, "ada", "viewer")
    assert api.post(f"{REPLIES}/halt", headers=ada).status_code == 403
    postgres.stop()
    assert [api.post(f"{REPLIES}/halt", headers=each).status_code for each in (ada, bearer("wrong"))] == [503, 401]


@pytest.mark.parametrize(("by", "named"), [({}, "ada"), ({"by": "bo"}, "ada for bo")])
def test_a_review_without_a_name_gets_the_tokens(start, by, named):
    api = start()
    review, cy = {"task_id": "1", "veto": "wrong_target"} | by, add(api, "cy", "operator")
    api.post(f"{REPLIES}/reviews", json=[review], headers=add(api, "ada", "reviewer"))
    api.post(f"{REPLIES}/clear", json={"reason": "misread"}, headers=cy)
    assert [(each["event"], each["actor"]) for each in api.get(f"{REPLIES}/audit?limit=2").json()] == [
        ("cleared", "cy"),
        ("veto", named),
    ]
