"""Previews and declining, over HTTP."""

from tests.samples.refunds import live_contract, refund

AT = "/v1/rollouts/replies"
WHY = {"reason": "a test"}


def test_a_preview_is_confirmed_once(start):
    api = start(**live_contract())
    api.post(f"{AT}/admit", json=refund("t1"))
    preview = api.post(f"{AT}/rollback", json=WHY | {"language": "de", "preview": True}).json()
    assert "moves down from canary to drafts" in preview["changes"][0]
    assert api.post(f"{AT}/rollback", json=WHY | {"shown": preview["shown"]}).status_code == 409
    confirmed = WHY | {"language": "de", "shown": preview["shown"]}
    assert [api.post(f"{AT}/rollback", json=confirmed).status_code for _ in range(2)] == [200, 409]
    assert api.post(f"{AT}/halt", json=WHY | {"language": "de", "preview": True}).status_code == 400


def test_a_held_decision_is_declined_by_its_task(start):
    api = start(**live_contract())
    api.post(f"{AT}/admit", json=refund("big", 80))
    asked = [{}, {"task_id": "other"}, {"task_id": "big"}, {"task_id": "big"}]
    assert [api.post(f"{AT}/decline", json=WHY | each).status_code for each in asked] == [400, 404, 200, 409]
    assert api.get(f"{AT}/held").json() == []
