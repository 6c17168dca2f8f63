import threading
from concurrent.futures import ThreadPoolExecutor

from rollout.api import room
from rollout.rollout import Rollout

REPLIES = "/v1/rollouts/replies"


def test_a_full_route_refuses_whole_requests_and_leaves_the_others_room(start, monkeypatch):
    monkeypatch.setattr(room, "ROOM_BYTES", room.LEAST_BYTES)
    monkeypatch.setattr(room, "HELD_BACK", 0)
    api, storing, go_on, store = start(), threading.Event(), threading.Event(), Rollout.ingest_in_slices

    def hold_the_first(rollout, batch):
        if not storing.is_set():
            storing.set()
            go_on.wait(30)
        store(rollout, batch)

    monkeypatch.setattr(Rollout, "ingest_in_slices", hold_the_first)
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(api.post, f"{REPLIES}/tasks", json={"id": "first"})
        assert storing.wait(30)
        refused = api.post(f"{REPLIES}/tasks", json={"id": "refused"})
        review = api.post(f"{REPLIES}/reviews", json={"task_id": "first", "correct": False})
        go_on.set()

    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert (review.json()["accepted"], first.result().json()["accepted"]) == (1, 1)
    assert api.post(f"{REPLIES}/tasks", json={"id": "later"}).json()["accepted"] == 1
    assert api.get(REPLIES).json()["counts"]["tasks"] == 2
