"""What only a program can send to the routes of the command line's operations."""

from tests.samples.refunds import live_contract, refund

REPLIES = "/v1/rollouts/replies"


def test_a_nul_in_a_request_finds_nothing(start, postgres_url):
    api = start(postgres_url, **live_contract())
    api.post(f"{REPLIES}/admit", json=refund("1"))
    sheet = {"file": "a.csv", "answers": [{"line": 2, "task_ids": ["\0"], "is_same": True, "by": "bo"}]}

    assert api.get(f"{REPLIES}/case?task=%00").status_code == 404
    assert api.get(f"{REPLIES}/drift/compare?baseline=v1&candidate=model:%00").json()["finding"] == "too_little_data"
    assert "has no draft" in api.post(f"{REPLIES}/queue/answers", json=sheet).json()["detail"]


def test_a_case_is_made_of_one_thing(start):
    api = start()
    queries = ("", "task=1&incident=1", "incident=1&version=v1", "incident=1&question=true")
    assert {api.get(f"{REPLIES}/case?{query}").status_code for query in queries} == {400}
