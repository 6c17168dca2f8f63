"""`admit`, against a real server, and against slow and broken ones."""

import asyncio
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from uuid import uuid4

import pytest

from greenroom_client import AsyncGreenroom, Greenroom, Live, NotLive, Taken, admission
from tests.servers.greenroom import eventually
from tests.servers.help_desk import Reply
from tests.servers.server import HOST, free_port

TEXT = "Ihr Paket kommt morgen."
DECISION = {"text": TEXT}
GRANTED = {"mode": "live", "code": "granted", "reason": "", "grant": "g_1"}


def reply(body, status=200, **headers):
    return Reply(status, tuple(headers.items()), json.dumps(body).encode())


def test_a_task_is_live_until_its_grant_is_used_and_then_it_is_taken(connect, task):
    client = connect()
    first = client.admit(task, DECISION)
    assert isinstance(first, Live)
    assert client.admit(task, DECISION) == first
    with client.carry_out(first.grant) as work:
        next(work).done()

    again = client.admit(task, DECISION)

    assert isinstance(again, Taken)
    assert not isinstance(again, NotLive)
    assert again.code == "redeemed"
    for each in (first, again):
        with pytest.raises(TypeError, match="neither true nor false"):
            bool(each)


def test_a_refusal_has_the_servers_mode_and_code(connect):
    answer = connect("drafts").admit({"id": uuid4(), "at": datetime.now(UTC), "language": "de"}, DECISION)

    assert (type(answer), answer.mode, answer.code) == (NotLive, "draft", "not_live")


def test_the_decision_of_a_task_that_a_fault_gave_to_a_person_is_not_sent(connect, task, grant_of):
    client, decision = connect(), DECISION | {"task_id": task["id"]}
    assert client.admit(task, {"cost": float("nan")}).code == "bad_request"

    assert (client.send("tasks", task), client.send("decisions", decision), client.flush()) == (True, False, True)
    assert grant_of(task) is None

    assert isinstance(client.admit(task, DECISION), Live)
    assert client.send("decisions", decision)


def test_admit_does_not_go_through_the_mapping(connect, task):
    assert isinstance(connect("mapped").admit(task, DECISION), Live)


@pytest.mark.parametrize(
    ("settings", "decision", "code", "said"),
    [
        ({"token": "wrong"}, DECISION, "unauthorised", "401"),
        ({"rollout": "lve"}, DECISION, "not_found", "404"),
        ({}, {"txt": TEXT}, "bad_request", "txt"),
        ({}, {"text": TEXT, "cost": float("nan")}, "bad_request", "NaN"),
        ({}, {"text": TEXT, "cost": Decimal(1)}, "bad_request", "Decimal"),
    ],
)
def test_a_callers_mistake_is_not_live_and_names_its_cause(connect, task, caplog, settings, decision, code, said):
    answer = connect(**settings).admit(task, decision)

    assert (type(answer), answer.code) == (NotLive, code)
    assert said in answer.reason
    assert caplog.text
    assert TEXT not in caplog.text


@pytest.mark.parametrize(
    ("answered", "code"),
    [
        (reply({"detail": TEXT}, 500), "server_error"),
        (reply(GRANTED, 429), "overloaded"),
        (reply(GRANTED, 307, Location="/elsewhere"), "bad_answer"),
        (Reply(body=b"<html>"), "bad_answer"),
        (Reply(body=b"[" * 100_000), "bad_answer"),
        (reply(GRANTED | {"grant": None}), "bad_answer"),
        (reply(GRANTED | {"taken": "yes"}), "bad_answer"),
        (reply(GRANTED | {"mode": "turbo"}), "bad_answer"),
        (None, "unreachable"),
    ],
    ids=range(9),
)
def test_a_broken_answer_is_not_live_and_the_log_has_no_secret(connect, desk, task, caplog, answered, code):
    desk.answer = lambda _: answered

    answer = connect(url=desk.url, token="sesame", dispatcher_token="").admit(task, DECISION)

    assert (type(answer), answer.mode, answer.code) == (NotLive, "shadow", code)
    assert len(desk.requests) == 1
    assert code in caplog.text
    assert "sesame" not in caplog.text
    assert TEXT not in caplog.text


def test_a_server_that_is_away_is_unreachable(connect, task):
    answer = connect(url=f"http://{HOST}:{free_port()}").admit(task, DECISION)

    assert answer.code == "unreachable"


@contextmanager
def trickling(beginning):
    """A server whose answer never pauses for long, and never ends. The event says that the client hung up."""

    def answer():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(beginning)
            while not time.sleep(0.01):
                connection.sendall(b"x")
        hung_up.set()

    hung_up = threading.Event()
    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield f"http://{HOST}:{listener.getsockname()[1]}", hung_up


@pytest.mark.parametrize("rest", [b"Slow: ", b"Content-Length: 999999\r\n\r\n"], ids=["head", "body"])
def test_the_deadline_cuts_off_a_trickling_answer(connect, task, rest):
    with trickling(b"HTTP/1.1 200 OK\r\n" + rest) as (url, hung_up):
        answer = connect(url=url, timeout=0.3, dispatcher_token="").admit(task, DECISION)

        assert answer.code == "timeout"
        assert hung_up.wait(10)


def test_the_deadline_covers_the_lookup_of_a_name(connect, task, monkeypatch):
    def look_up(*_):
        released.wait()
        raise socket.gaierror

    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    try:
        assert connect(url="http://localhost", timeout=0.1).admit(task, DECISION).code == "timeout"
    finally:
        released.set()


def test_the_deadline_holds_while_the_background_thread_is_stuck(connect, server, task):
    stuck, released = threading.Event(), threading.Event()
    other = connect(on_rejected=lambda _: stuck.set() or released.wait())
    other.send("tasks", {})
    assert stuck.wait(30)
    client = connect(timeout=0.1)

    answer = client.admit(task, DECISION)
    released.set()

    assert answer.code == "timeout"
    assert client.flush(30)
    assert not offered(server, task)


def test_a_process_that_can_start_no_thread_is_not_live(connect, task, monkeypatch, caplog):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("greenroom_client.background._Thread.loop", refuse)

    assert connect().admit(task, DECISION).code == "client_error"
    assert "RuntimeError" in caplog.text


def test_a_failing_server_is_left_alone_for_a_while_and_then_asked_again(connect, desk, task, monkeypatch):
    monkeypatch.setattr(admission, "back_off", lambda *_: 3600)
    monkeypatch.setattr(admission, "_LONGEST_PAUSE", 0.5)
    desk.answer = lambda _: Reply(503)
    client = connect(url=desk.url, dispatcher_token="")

    codes = [client.admit(task, DECISION).code for _ in range(4)]
    assert codes == ["server_error"] * 3 + ["suspended"]
    assert len(desk.requests) == 3

    desk.answer = lambda _: reply(GRANTED)
    eventually(lambda: isinstance(client.admit(task, DECISION), Live))
    assert isinstance(client.admit(task, DECISION), Live)


def test_retry_after_suspends_at_once_and_bad_requests_never_do(connect, desk, task):
    client = connect(url=desk.url)
    desk.answer = lambda _: Reply(400)
    assert {client.admit(task, DECISION).code for _ in range(5)} == {"bad_request"}

    desk.answer = lambda _: Reply(429, (("Retry-After", "60"),))
    assert [client.admit(task, DECISION).code for _ in range(2)] == ["overloaded", "suspended"]


def offered(server, task):
    """Whether a dispatcher would find the task's grant."""
    return task["id"] in [each["task_id"] for each in server.get("rollouts/live/grants", state="open", limit=1000)]


def test_a_grant_goes_to_the_dispatchers_once_its_caller_has_the_answer(connect, server, task):
    client = connect(dispatcher_token="")

    assert isinstance(client.admit(task, DECISION), Live)
    assert client.flush(30)

    assert offered(server, task)
    assert client.counts == (0, 0, 0, 0, 0)


def test_a_grant_whose_answer_was_lost_goes_to_no_dispatcher(connect, server, proxy, task, grant_of):
    proxy.answer = lambda request: proxy.forward(request) and None
    client = connect(url=proxy.url)

    assert isinstance(client.admit(task, DECISION), NotLive)
    assert client.flush(30)

    assert grant_of(task)["state"] == "open"
    assert not offered(server, task)


def test_a_cancelled_admit_confirms_nothing(server, proxy, task, grant_of):
    async def cancel():
        async with AsyncGreenroom("live", url=proxy.url, timeout=30, **server.tokens) as client:
            asking = asyncio.create_task(client.admit(task, DECISION))
            await asyncio.to_thread(proxy.holding.wait)
            asking.cancel()
            with pytest.raises(asyncio.CancelledError):
                await asking
            proxy.release.set()
            assert await client.flush(30)

    proxy.answer = lambda request: proxy.hold() or proxy.forward(request)
    asyncio.run(cancel())

    assert grant_of(task)["state"] == "open"
    assert not offered(server, task)


def test_many_threads_each_get_their_own_answer(connect, task, server):
    client, ids = connect(), [f"{task['id']}-{number}" for number in range(24)]

    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda id: client.admit(task | {"id": id}, DECISION), ids))

    tasks = {each["grant"]: each["task_id"] for each in server.get("rollouts/live/grants", limit=1000)}
    assert [tasks[each.grant] for each in answers] == ids


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"url": None}, "GREENROOM_URL"),
        ({"token": None}, "GREENROOM_TOKEN"),
        ({"url": "greenroom:8080"}, "must look like"),
        ({"url": "http://me:sesame@localhost"}, "must look like"),
        ({"token": "ses\name"}, "cannot be sent"),
        ({"timeout": 0}, "timeout must be above 0"),
    ],
)
def test_a_bad_setting_is_refused_at_the_start(monkeypatch, settings, said):
    monkeypatch.delenv("GREENROOM_URL", raising=False)
    monkeypatch.delenv("GREENROOM_TOKEN", raising=False)

    with pytest.raises(ValueError, match=said) as raised:
        Greenroom("live", **{"url": "http://localhost", "token": "t"} | settings)

    assert "sesame" not in str(raised.value)
