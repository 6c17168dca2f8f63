"""Records, in batches."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from greenroom_client import Counts, transport
from shadow import limits
from tests.servers.greenroom import eventually
from tests.servers.help_desk import Reply


def taking(request):
    return Reply(body=json.dumps({"accepted": len(request.json), "rejected": 0, "rejections": []}).encode())


def test_events_go_through_the_mapping_and_each_rejection_is_told(connect, task, caplog):
    rejected = []
    client = connect("mapped", on_rejected=rejected.append)
    for event in ({"type": "question", "ticket": task["id"]}, {"type": "ping"}, {"type": "question"}):
        assert client.send("tasks", event)

    assert client.flush(30)

    assert client.counts == Counts(accepted=1, rejected=1, skipped=1)
    [(kind, record, cause)] = rejected
    assert (kind, record) == ("tasks", {"type": "question"})
    assert "id is missing" in cause
    assert "rejected 1 of" in caplog.text


def test_records_are_sent_without_a_flush_and_as_they_were_when_given(connect, desk):
    desk.answer, event = taking, {"id": "a"}
    connect(url=desk.url).send("tasks", event)
    event["id"] = "b"

    assert eventually(lambda: desk.requests)[0].json == [{"id": "a"}]


def test_records_from_many_threads_arrive_once_each_in_batches_within_the_limits(connect, desk):
    desk.answer = lambda request: desk.hold() or taking(request)
    client = connect(url=desk.url)
    records = [{"id": number} for number in range(2500)] + [{"id": -n, "input": "x" * 400_000} for n in range(1, 6)]

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(lambda each: client.send("tasks", each), records))
    desk.release.set()
    assert client.flush(30)

    assert sorted(record["id"] for each in desk.requests for record in each.json) == list(range(-5, 2500))
    assert len(desk.requests) < 10
    assert all(len(each.json) <= 1000 and len(each.body) <= 2**20 for each in desk.requests)


def test_one_bad_record_does_not_lose_its_neighbours(connect, task):
    loop = {}
    loop["itself"] = loop
    deep = json.loads("[" * 100 + "]" * 100)
    bad = [{1, 2}, float("inf"), loop, "x" * limits.REQUEST_BYTES, deep]
    client = connect("drafts", on_rejected=lambda _: 1 / 0)

    for number, each in enumerate(bad):
        client.send("tasks", task | {"id": f"{task['id']}-{number}", "input": "ü\ud800"})
        client.send("tasks", task | {"input": each})

    assert client.flush(30)
    assert client.counts == Counts(accepted=5, rejected=1, dropped=4)


@pytest.mark.parametrize("status", [400, 413])
def test_a_batch_that_is_refused_whole_is_halved_until_the_cause_stands_alone(connect, desk, status):
    desk.answer = lambda request: Reply(status) if {"id": 5} in request.json else taking(request)
    rejected = []
    client = connect(url=desk.url, on_rejected=rejected.append)
    for number in range(20):
        client.send("tasks", {"id": number})

    assert client.flush(30)

    assert client.counts == Counts(accepted=19, rejected=1)
    assert [each.record for each in rejected] == [{"id": 5}]


def test_a_record_that_makes_the_server_fail_is_kept_and_holds_up_no_other(connect, desk, monkeypatch):
    monkeypatch.setattr("greenroom_client.outbox._LONGEST_PAUSE", 0.01)
    desk.answer = lambda request: Reply(500) if {"id": 0} in request.json else taking(request)
    client = connect(url=desk.url)
    for number in range(5):
        client.send("tasks", {"id": number})

    eventually(lambda: client.counts == Counts(accepted=4, waiting=1))
    assert not client.flush(0.05)


@pytest.mark.parametrize("fault", [None, Reply(503), Reply(401), Reply(body=b"{}")], ids=range(4))
def test_a_batch_is_kept_until_the_server_has_answered_for_it(connect, desk, fault):
    desk.answer = lambda request: taking(request) if len(desk.requests) > 1 else fault
    client = connect(url=desk.url)
    client.send("outcomes", {"task_id": "a"})

    assert client.flush(30)

    assert [each.json for each in desk.requests] == [[{"task_id": "a"}]] * 2
    assert client.counts == Counts(accepted=1)


def test_not_even_a_flush_cuts_retry_after_short(connect, desk):
    desk.answer = lambda _: Reply(429, (("Retry-After", "60"),))
    client = connect(url=desk.url)
    client.send("tasks", {"id": "a"})
    eventually(lambda: desk.requests)

    assert not client.flush(0.3)
    assert len(desk.requests) == 1


def test_retry_after_may_be_a_date_and_nonsense_is_ignored():
    assert 50 < transport._seconds(formatdate(time.time() + 100, usegmt=True)) <= 100
    assert [transport._seconds(each) for each in ("", "soon", "-1", "9" * 400)] == [0, 0, 0, 300]


def test_while_the_server_hangs_memory_is_bounded_and_drops_are_counted(connect, desk, caplog):
    desk.answer = lambda _: desk.hold()
    client = connect(url=desk.url, buffer_bytes=10_000)

    taken = sum(client.send("tasks", {"id": number, "input": "secret " * 125}) for number in range(100))

    assert taken == 9
    assert client.counts == Counts(dropped=91, waiting=9)
    assert caplog.text.count("the buffer is full") == 1
    assert not client.close(0.05)
    assert client.counts == Counts(dropped=100)
    assert "closed with 9 tasks unsent" in caplog.text
    assert "secret" not in caplog.text


def test_a_closed_client_can_be_used_again(connect, task):
    client = connect("drafts")
    for _ in range(2):
        client.send("tasks", task)
        assert client.close(30)

    assert client.counts == Counts(accepted=2)
