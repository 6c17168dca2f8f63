import pytest

from rollout.reports.gauges import read_levels
from tests.driver import DRAFT, REWORDED

REPLIES = "/v1/rollouts/replies"
OTHER_REVIEWS = {"reviews": {"where": "kind == 'qa'", "fields": {"task_id": "ticket", "correct": "ok"}}}


@pytest.fixture
def waiting(start, database_url, clock):
    """Serves 40 reworded drafts."""

    def waiting(**changes):
        api = start(database_url, clock=clock, gates=[{"metric": "agreed", "at_least": 0.7}], **changes)
        ids = [f"t{number:02}" for number in range(40)]
        api.post(f"{REPLIES}/tasks", json=[{"id": id, "language": "en", "input": "Where is it?"} for id in ids])
        api.post(f"{REPLIES}/decisions", json=[{"task_id": id, "text": DRAFT} for id in ids])
        api.post(f"{REPLIES}/outcomes", json=[{"task_id": id, "text": REWORDED} for id in ids])
        return api

    return waiting


def reader(api, name):
    token = api.post("/v1/tokens", json={"name": name, "role": "reviewer"}).json()["token"]
    return {"Authorization": f"Bearer {token}"}


def claim(api, headers, **query):
    claimed = api.post(f"{REPLIES}/queue/claim", params=query, headers=headers).json()
    return [each["task_id"] for each in claimed["tasks"]]


def answer(api, headers, id, is_same):
    review = {"task_id": id, "checks": {"same_meaning": is_same}}
    assert api.post(f"{REPLIES}/reviews", json=review, headers=headers).json()["accepted"] == 1


def test_the_queue_gives_the_texts_and_looking_at_it_claims_nothing(waiting):
    api = waiting()
    queue = api.get(f"{REPLIES}/queue?limit=2&version=v1").json()

    assert [(each["question"], each["draft"], each["sent"]) for each in queue["tasks"]] == [
        ("Where is it?", DRAFT, REWORDED)
    ] * 2
    assert queue["left"] == api.get(REPLIES).json()["readings_wanted"] > 2
    assert claim(api, reader(api, "ann"), limit=2) == [each["task_id"] for each in queue["tasks"]]
    assert api.get(f"{REPLIES}/queue?limit=2").json() == queue
    assert [api.get(f"{REPLIES}/queue?{query}").status_code for query in ("version=v9", "limit=0")] == [404, 422]


def test_two_readers_get_different_tasks_until_a_claim_runs_out(waiting, clock):
    api = waiting()
    ann, bob = reader(api, "ann"), reader(api, "bob")
    hers, his = claim(api, ann, limit=3), claim(api, bob, limit=3)

    assert len({*hers, *his}) == 6
    assert claim(api, ann) == hers[:1]
    assert claim(api, ann, skip=hers[:2]) == hers[2:]
    clock.advance(11 * 60)
    assert claim(api, bob, limit=3) == hers


def test_answering_what_is_claimed_empties_the_queue_and_the_gauge(waiting):
    api = waiting()
    ann = reader(api, "ann")

    def gauge():
        with api.app.state.served["replies"].rollout.view() as view:
            return next(each.value for each in read_levels(view) if each.gauge == "readings.wanted")

    assert gauge() == api.get(f"{REPLIES}/queue").json()["left"] > 0
    while ids := claim(api, ann):
        answer(api, ann, ids[0], True)

    assert api.get(REPLIES).json()["segments"][0]["verdict"] == "pass"
    assert (api.get(f"{REPLIES}/queue").json(), gauge()) == ({"left": 0, "tasks": []}, 0)


@pytest.mark.parametrize("inputs", [{}, OTHER_REVIEWS])
def test_a_readers_last_answer_stands_whatever_the_contract_maps(waiting, inputs):
    api = waiting(inputs=inputs)
    ann = reader(api, "ann")
    for is_same in (True, False, True):
        answer(api, ann, "t00", is_same)
        agreed = api.get(REPLIES).json()["metrics"]["agreed"]
        assert (agreed["count"], agreed["unknown"]) == (is_same, 39)
