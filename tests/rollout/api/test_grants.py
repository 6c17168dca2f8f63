import json

import pytest

from rollout.api.served import AdmitRequest
from shadow import limits
from tests.samples import tickets
from tests.samples.refunds import live_contract, refund
from tests.sql import run_sql

REPLIES = "/v1/rollouts/replies"
GERMAN = "Mein Paket ist leider immer noch nicht angekommen, können Sie bitte nachsehen?"


def admit(api, body):
    answer = api.post(f"{REPLIES}/admit", json=body)
    assert answer.status_code == 200, answer.text
    return answer.json()


def listed(api, **query):
    return [each["task_id"] for each in api.get(f"{REPLIES}/grants", params=query).json()]


def test_what_is_not_live_is_stored_and_gets_no_grant(start):
    api = start(inputs={"tasks": {"where": "kind == 'ticket'", "fields": {"id": "key"}}})
    answer = admit(api, refund("1"))
    assert answer == {
        "mode": "shadow",
        "reason": "its segment stands on shadow, which is not live",
        "grant": None,
        "code": "not_live",
    }
    assert api.get(REPLIES).json()["counts"]["tasks"] == 1


def test_a_grant_is_given_again_until_it_is_redeemed_and_redeemed_once(start, database_url):
    api = start(database_url, **live_contract())
    first = admit(api, refund(7))
    assert first["mode"] == "live"
    assert admit(api, refund("7")) == first
    assert admit(api, refund("7", amount=6))["grant"] is None

    redeemed = api.post(f"/v1/grants/{first['grant']}/redeem").json()
    assert {key: redeemed[key] for key in ("text", "actions")} == refund(7)["decision"]
    again = api.post(f"/v1/grants/{first['grant']}/redeem")
    assert (again.status_code, again.json()["detail"]) == (409, "the grant has been used")
    assert admit(api, refund(7))["grant"] is None
    assert [api.post(f"/v1/grants/{id}/redeem").status_code for id in ("g_0", "%00")] == [404, 404]


def test_grants_are_listed_by_state_without_the_customers_text(start, database_url, clock):
    api, grants = start(database_url, clock=clock, **live_contract()), {}
    for id, wait in [("stale", 900), ("done", 1), ("lost", 1), ("older", 1), ("newer", 1)]:
        grants[id] = admit(api, refund(id))["grant"]
        clock.advance(wait)
    for id in ("done", "lost"):
        api.post(f"/v1/grants/{grants[id]}/redeem")
    api.post(f"{REPLIES}/receipts", json={"task_id": "done", "status": "done"})

    assert listed(api) == ["newer", "older", "lost", "done", "stale"]
    assert listed(api, state="open") == ["older", "newer"]
    assert listed(api, state="open", limit=1, offset=1) == ["newer"]
    assert listed(api, state="unknown") == ["lost"]
    assert listed(api, state="expired") == ["stale"]
    assert api.get(f"{REPLIES}/grants?state=redeemed").json()[1] == {
        "grant": grants["done"],
        "task_id": "done",
        "version": "v1",
        "state": "redeemed",
        "went": "done",
        "at": "2026-12-01T00:15:00Z",
        "expires_at": "2026-12-01T00:30:00Z",
        "authority": {"stage": "canary", "revision": 1, "by": None, "at": "2026-12-01T00:15:00Z"},
        "tools": ["refund"],
        "has_text": True,
        "waits_for": None,
    }
    assert api.get(f"{REPLIES}/grants?state=opne").status_code == 422

    api.app.state.served["replies"].rollout.step()
    api.post(f"{REPLIES}/halt", json={"reason": "a customer called"})
    assert (listed(api, state="open"), listed(api, state="halted")) == ([], ["newer", "older"])
    assert api.post(f"/v1/grants/{grants['older']}/redeem").status_code == 409


def test_a_held_decision_is_listed_until_a_named_person_approves_it(start):
    api = start(**live_contract())
    assert admit(api, refund("big", amount=80))["mode"] == "draft"
    [held] = api.get(f"{REPLIES}/held").json()
    assert (held["task_id"], held["actions"]) == ("big", refund("big", 80)["decision"]["actions"])

    assert api.post(f"{REPLIES}/approve", json={"reason": "saw the photo", "task_id": "big"}).status_code == 200
    assert api.get(f"{REPLIES}/held").json() == []
    assert api.get(f"{REPLIES}/grants").json()[0]["authority"]["by"] == "admin"


def test_what_cannot_be_judged_is_refused_with_its_cause_and_stores_nothing(start):
    api, task = start(**live_contract()), {"id": "1"}
    causes = {
        "not JSON": b'{"task": ',
        "must be a JSON object": [],
        "decision is missing": {"task": task},
        "task must be a JSON object": {"task": "1", "decision": {}},
        "task: id is missing": {"task": {}, "decision": {"task_id": "1"}},
        'task_id is "2", but the task is "1"': {"task": task, "decision": {"task_id": 2, "text": "Hi"}},
        "decision: cost": {"task": task, "decision": {"cost": float("nan")}},
        "decision: actions.0.tool is missing": {"task": task, "decision": {"actions": [{}]}},
        "4 MiB": {"task": task, "decision": {"text": "x" * limits.RECORD_BYTES}},
        "nested deeper": b"[" * 100_000,
    }
    for cause, body in causes.items():
        answer = api.post(f"{REPLIES}/admit", content=body if isinstance(body, bytes) else json.dumps(body))
        assert (answer.status_code, cause in answer.json()["detail"]) == (400, True), answer.text
    assert api.get(REPLIES).json()["counts"]["tasks"] == 0


def test_a_bad_request_leaves_its_neighbours_their_own_answers(start):
    served = start(**live_contract()).app.state.served["replies"]
    bodies = [json.dumps(each).encode() for each in (refund("big", 80), {}, refund("small"))]
    held, fault, granted = served._admit([AdmitRequest(body, None, False) for body in bodies])
    assert (held.mode, str(fault), granted.mode) == ("draft", "task is missing", "live")


@pytest.mark.parametrize(
    ("settings", "task", "language"),
    [
        ({}, {"input": GERMAN}, "de"),
        ({}, {"input": GERMAN, "language": "und"}, "und"),
        ({"detect_language": False}, {"input": GERMAN}, "und"),
        (
            {"detect_language": "body", "fields": {"id": "key", "input": "@"}},
            {"input": {"body": GERMAN, "footer": "This message is meant only for the person it names. " * 5}},
            "de",
        ),
    ],
)
def test_a_missing_language_is_detected_as_the_contract_says(start, settings, task, language):
    api = start(inputs={"tasks": settings})
    admit(api, {"task": {"id": "1"} | task, "decision": {"text": "Hallo"}})
    assert [each["language"] for each in api.get(REPLIES).json()["segments"]] == [language]


def test_an_outage_is_a_503_and_never_live(start, postgres, postgres_url):
    api = start(postgres_url, **live_contract())
    grant = admit(api, refund("before"))["grant"]
    postgres.stop()
    answers = [api.post(f"{REPLIES}/admit", json=refund("during")), api.post(f"/v1/grants/{grant}/redeem")]
    assert [(each.status_code, list(each.json())) for each in answers] == [(503, ["detail"])] * 2
    postgres.start()
    assert listed(api, state="open") == ["before"]


def test_only_a_caller_that_fills_references_in_gets_a_grant_with_any(start, database_url):
    api = start(database_url, **live_contract() | {"tools": tickets.TOOLS})
    new, old = (admit(api, {"task": {"id": id}, "decision": tickets.DECISION})["grant"] for id in ("new", "old"))

    refused = api.post(f"/v1/grants/{old}/redeem")
    terms = api.post(f"/v1/grants/{new}/redeem?references=true").json()

    assert refused.status_code == 409 and "?references=true" in refused.json()["detail"]
    assert {key: terms[key] for key in tickets.DECISION} == tickets.DECISION
    assert api.post(f"/v1/grants/{new}/redeem").json()["detail"] == "the grant has been used"
    assert (listed(api, state="handed_back"), listed(api, state="redeemed")) == (["old"], ["new"])


def published(api):
    with api.app.state.database.read() as db:
        return [json.loads(body)["task_id"] for (body,) in run_sql(db, "SELECT body FROM outbox ORDER BY at")]


def tentatively(api, id):
    return api.post(f"{REPLIES}/admit?tentative=true", json=refund(id)).json()["grant"]


def test_no_dispatcher_learns_of_a_tentative_grant_until_it_is_confirmed(start, database_url, clock):
    api = start(database_url, clock=clock, **live_contract(), outputs={"actions": "actions"})
    late = tentatively(api, "late")
    clock.advance(900)
    grants = {id: tentatively(api, id) for id in ("came", "lost", "used")}
    assert (listed(api, state="open"), published(api)) == ([], [])
    assert api.post(f"/v1/grants/{grants['used']}/redeem").status_code == 200

    confirmed = [grants["came"], grants["came"], grants["used"], late, "g_0", "\0"]
    assert [api.post(f"{REPLIES}/confirmations", json=confirmed).json()["accepted"] for _ in range(2)] == [1, 0]

    assert (listed(api, state="open"), published(api)) == (["came"], ["came"])
    assert listed(api, state="tentative") == ["lost"]


def test_a_plain_question_confirms_a_grant_and_a_tentative_one_takes_none_back(start):
    api = start(**live_contract(), outputs={"actions": "actions"})
    grant = tentatively(api, "1")
    assert (tentatively(api, "1"), listed(api, state="open")) == (grant, [])

    assert admit(api, refund("1"))["grant"] == tentatively(api, "1") == grant

    assert (listed(api, state="open"), published(api)) == (["1"], ["1"])


def test_a_misspelt_wish_for_a_tentative_grant_gets_no_grant(start):
    api = start(**live_contract())

    assert api.post(f"{REPLIES}/admit?tentative=yes", json=refund("1")).status_code == 400
    assert [api.post(f"{REPLIES}/confirmations", json=body).status_code for body in ({}, [1])] == [400, 400]
    assert listed(api) == []
