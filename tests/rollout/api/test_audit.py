import json
from hashlib import sha256

import pytest
from sqlalchemy import text

from rollout.operations import audit
from tests.samples.refunds import live_contract, refund

REPLIES = "/v1/rollouts/replies"


def with_grants(api):
    for id in ("1", "2", "3", "größe"):
        api.post(f"{REPLIES}/admit", json=refund(id))
    return api


def test_an_export_can_be_verified_with_nothing_but_sha256(start, database_url, monkeypatch):
    monkeypatch.setattr(audit, "EXPORTED_AT_ONCE", 2)
    api, link = with_grants(start(database_url, **live_contract())), ""
    rows = [json.loads(line) for line in api.get(f"{REPLIES}/audit/export").text.splitlines()]
    for row in rows:
        hashed = [link, row["number"], row["at"], row["actor"], row["event"], row["details"]]
        link = sha256(json.dumps(hashed).encode()).hexdigest()
        assert row["hash"] == link
    verified = api.post(f"{REPLIES}/audit/verify").json()
    assert verified == {"intact": True, "entries": len(rows), "head": link, "breaks": []}
    granted = api.get(f"{REPLIES}/audit?event=granted&limit=2&offset=1").json()
    assert [each["details"]["task_id"] for each in granted] == ["3", "2"]


@pytest.mark.parametrize(
    ("tampering", "cause"),
    [
        ("UPDATE audit SET details = 'not JSON', at = 1e300 WHERE number = 3", "row 3 of the audit log was changed"),
        ("DELETE FROM audit WHERE number = 3", "row 3 of the audit log is missing"),
        ("DELETE FROM audit WHERE number > 3", "after row 3, was changed or removed"),
    ],
    ids=["edited", "removed", "truncated"],
)
def test_tampering_is_found_and_is_a_veto(start, database_url, tampering, cause):
    api = with_grants(start(database_url, **live_contract()))
    with api.app.state.database.write() as db:
        assert db.run(text(tampering))
    verified = api.post(f"{REPLIES}/audit/verify").json()
    assert not verified["intact"]
    assert cause in verified["breaks"][0]["cause"]
    assert [each["kind"] for each in api.get(f"{REPLIES}/incidents").json()] == ["record_tampering"]
    assert api.get(f"{REPLIES}/grants?state=open").json() == []
    assert api.post(f"{REPLIES}/admit", json=refund("after")).json()["grant"] is None
    assert api.get(f"{REPLIES}/audit").json()[0]["event"] in ("veto", "refused")
