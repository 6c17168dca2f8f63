import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from shadow import limits
from tests.samples.traffic import generate
from tests.servers.greenroom import TOKEN, strict_json

REPLIES = "/v1/rollouts/replies"


def send(api, **records):
    for kind, events in records.items():
        assert api.post(f"{REPLIES}/{kind}", content=json.dumps(events)).json()["rejections"] == []


def report(api):
    return strict_json(api.get(REPLIES).text)


def step(api):
    api.app.state.served["replies"].rollout.step()


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer wrong", f"Bearer {TOKEN}x", f"Basic {TOKEN}", TOKEN])
def test_only_the_probes_answer_without_a_valid_token(start, header):
    api = start()
    del api.headers["Authorization"]
    answers = {
        path: api.request(method, re.sub("{.*?}", "replies", path), headers={"Authorization": header} if header else {})
        for path, methods in api.app.openapi()["paths"].items()
        for method in methods
    }
    assert {"/v1/rollouts", "/v1/rollouts/{name}/tasks", "/v1/rollouts/{name}/clear"} <= answers.keys()
    assert {path for path, answer in answers.items() if answer.status_code != 401} == {"/healthz", "/readyz"}
    assert api.get("/v1/rollouts/replys").status_code == 401
    assert [api.get(path).status_code for path in ("/docs", "/openapi.json")] == [404, 404]


@pytest.mark.parametrize("header", ["Bearer", "Bearer None", f"Bearer {TOKEN}"])
def test_without_an_admin_token_nobody_gets_in(start, header):
    assert start(token=None).get(REPLIES, headers={"Authorization": header}).status_code == 401


def test_the_contracts_mapping_applies(start):
    tasks = {"where": "role == 'customer'", "fields": {"id": "message.id", "language": "locale"}}
    api = start(inputs={"tasks": tasks})
    events = [{"role": role, "message": {"id": id}, "locale": "de-AT"} for id, role in enumerate(["customer", "staff"])]
    assert api.post(f"{REPLIES}/tasks", json=events).json() == {"accepted": 1, "rejected": 0, "rejections": []}
    assert [(each["language"], each["counts"]["tasks"]) for each in report(api)["segments"]] == [("de", 1)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not JSON"),
        (b'[{"id": "1"}, {"id": ', "not JSON"),
        (b'[{"id": "\xff"}]', "not UTF-8"),
        (b'"1"', "list of records"),
        (b"null", "list of records"),
        (b"[" * 100_000, "nested deeper"),
    ],
    ids=["empty", "cut short", "not UTF-8", "a string", "null", "too deep"],
)
def test_a_bad_body_is_refused_whole(start, body, cause):
    api = start()
    answer = api.post(f"{REPLIES}/tasks", content=body)
    assert answer.status_code == 400
    assert cause in answer.json()["detail"]
    assert report(api)["counts"]["tasks"] == 0


def test_a_bad_record_is_named_and_its_neighbours_are_stored(start, database_url):
    api = start(database_url)
    awkward = {"id": "a\0b", "cohort": "\ud800", "input": {"\0": [10**40, "\udfff"]}}
    events = [{"id": "1"}, {"input": "no id"}, 7, {"id": "2", "input": "x" * limits.RECORD_BYTES}, awkward]
    answer = api.post(f"{REPLIES}/tasks", content=json.dumps(events)).json()
    assert [each["place"] for each in answer["rejections"]] == ["request[1]", "request[2]", "request[3]"]
    assert "4 MiB" in answer["rejections"][2]["cause"]
    counts = report(api)["counts"]
    assert (answer["accepted"], answer["rejected"]) == (counts["tasks"], counts["rejected"]) == (2, 3)


@pytest.mark.parametrize("framed", [bytes, lambda body: iter([body])], ids=["with a length", "chunked"])
def test_a_request_may_hold_16_mib_and_no_more(start, framed):
    api = start()
    body = b'[{"id": "1"}]'.ljust(16 * 1024 * 1024)
    refused = api.post(f"{REPLIES}/tasks", content=framed(body + b" "))
    assert (refused.status_code, report(api)["counts"]["tasks"]) == (413, 0)
    assert "16 MiB" in refused.json()["detail"]
    assert api.post(f"{REPLIES}/tasks", content=framed(body)).json()["accepted"] == 1


@pytest.mark.parametrize(("path", "nearest"), [("/v1/rollouts/replys", "replies"), (f"{REPLIES}?version=v11", "v1")])
def test_an_unknown_name_gets_the_nearest_one(start, path, nearest):
    answer = start().get(path)
    assert answer.status_code == 404
    assert f'did you mean "{nearest}"?' in answer.json()["detail"]


def test_dead_letters_are_listed_and_retried_under_the_mended_contract(start, database_url):
    api = start(database_url)
    api.post(f"{REPLIES}/tasks", json=[{"key": "1"}, {"key": "2"}, {"neither": "3"}])
    letters = api.get(f"{REPLIES}/dead-letters").json()
    assert sorted(each["place"] for each in letters) == ["request[0]", "request[1]", "request[2]"]
    assert api.get(f"{REPLIES}/dead-letters?limit=1&offset=1").json() == letters[1:2]
    assert api.post(f"{REPLIES}/dead-letters/retry").json() == {"tried": 3, "still_rejected": 3}

    api = start(database_url, inputs={"tasks": {"fields": {"id": "key"}}})
    assert api.post(f"{REPLIES}/dead-letters/retry").json() == {"tried": 3, "still_rejected": 1}
    assert [each["place"] for each in api.get(f"{REPLIES}/dead-letters").json()] == ["request[2]"]
    assert (report(api)["counts"]["tasks"], report(api)["counts"]["rejected"]) == (2, 1)


def test_a_replica_maps_by_the_revision_that_another_has_put_in_force(start):
    old = start()
    start(inputs={"tasks": {"fields": {"id": "key"}}})
    assert old.post(f"{REPLIES}/tasks", json=[{"key": "1"}]).json()["accepted"] == 1


def test_approval_opens_a_stage_only_once_it_is_earned(start, database_url):
    stages = [{"name": "shadow", "mode": "shadow"}, {"name": "drafts", "mode": "draft", "approval": True}]
    api = start(database_url, stages=stages)
    assert api.post(f"{REPLIES}/approve", json={"reason": "too early"}).status_code == 409
    send(api, **generate(100, {"de": 9}))
    step(api)
    assert report(api)["segments"][0]["stage"] == "shadow"
    assert api.post(f"{REPLIES}/approve", json={"reason": "read the diffs"}).status_code == 200
    assert report(api)["segments"][0]["stage"] == "drafts"


def test_a_veto_stays_until_it_is_cleared_with_a_reason(start, database_url):
    api = start(database_url)
    send(api, **generate(1, {"de": 10}), reviews=[{"task_id": "de-0", "veto": "wrong_target"}])
    for body in (b"", b"[]", b"{}", b'{"reason": " "}', b'{"reason": "\\u0000"}', b'{"reason": "x", "why": 1}'):
        assert api.post(f"{REPLIES}/clear", content=body).status_code == 422
    assert api.post(f"{REPLIES}/clear", json={"reason": "x", "force": True}).status_code == 400
    assert report(api)["halted"]
    assert api.post(f"{REPLIES}/clear", json={"reason": "the reviewer misread"}).status_code == 200
    assert not report(api)["halted"]
    assert api.post(f"{REPLIES}/clear", json={"reason": "again"}).status_code == 409


def test_what_is_undefined_is_null(start):
    api = start()
    send(api, tasks=[{"id": "1"}], outcomes=[{"task_id": "1", "status": "excluded"}])
    (only,) = strict_json(api.get("/v1/rollouts").text)
    (gate,) = only["segments"][0]["gates"]
    assert [gate[name] for name in ("of", "rate", "low", "high", "verdict")] == [0, None, None, None, "hold"]


def test_concurrent_requests_are_each_stored_once(start, database_url):
    api, records = start(database_url), generate(40, {"de": 5})
    singles = [{kind: [event]} for kind, events in records.items() for event in events]
    with ThreadPoolExecutor(12) as threads:
        list(threads.map(lambda single: send(api, **single), singles * 2))
    assert [report(api)["counts"][name] for name in ("tasks", "unchanged", "edited")] == [40, 20, 20]


def test_a_client_that_hangs_up_in_mid_body_is_no_fault_of_the_server(start):
    sent, headers = [], [(b"authorization", f"Bearer {TOKEN}".encode())]
    scope = {"type": "http", "method": "POST", "path": f"{REPLIES}/tasks", "headers": headers, "query_string": b""}

    async def hang_up():
        return {"type": "http.disconnect"}

    async def keep(message):
        sent.append(message)

    asyncio.run(start().app(scope, hang_up, keep))

    assert sent[0]["status"] == 400


def test_a_request_may_not_hold_endless_tiny_events(start):
    refused = start().post(f"{REPLIES}/tasks", json=[0] * 100_001)
    assert (refused.status_code, "100,000 events" in refused.json()["detail"]) == (400, True)
