"""Real dispatchers, a real `serve`, and a stand-in help desk that would carry out a repeat."""

import json
import sys
import threading
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import httpx2
import pytest

from consumers.dispatcher import client, sources
from consumers.dispatcher.pool import GrantPool
from rollout.service.dispatch_file import load_dispatch_file
from tests.samples.traffic import CONTRACT, DRAFT
from tests.servers.greenroom import PATIENCE, PROGRAM, TOKEN, Greenroom, eventually, run
from tests.servers.help_desk import Proxy, Reply
from tests.servers.server import HOST, free_port

SECRET = "whsec_" + "c2VjcmV0" * 5
EXAMPLE, EXAMPLE_PORT = Path(__file__).parents[2] / "examples" / "own-dispatcher", free_port()
LIVE = {
    "stages": [
        {"name": "shadow", "mode": "shadow"},
        {"name": "live", "mode": "live", "budget": "unlimited", "review_percent": 0.0001},
    ],
    "start_at": "live",
    "tools": {"refund": {"effect": "write"}, "close": {"effect": "write"}},
}
THEIRS = {"where": "event == 'settled'", "fields": {"task_id": "ticket", "status": "result"}}
ROLLOUTS = {
    "halted": {},
    "killed": {},
    "linked": {},
    "shared": {},
    "crowded": {},
    "doubted": {},
    "paged": {},
    "mixed": {},
    "put-off": {},
    "limited": {},
    "stopped": {"inputs": {"receipts": [THEIRS, {"where": "sender == 'greenroom'"}]}},
    "mapped": {"inputs": {"receipts": THEIRS}},
    "own": {"outputs": {"actions": {"webhook": f"http://{HOST}:{EXAMPLE_PORT}/grants", "secret": "${SECRET}"}}},
}


def write(path, values):
    path.write_text(json.dumps(values))
    return path


def grant(service, rollout, id, tools=("refund",), text=None, subject=None):
    actions = [{"tool": tool, "arguments": {"order": id}} for tool in tools]
    asked = {"task": {"id": id, "subject": subject}, "decision": {"task_id": id, "actions": actions, "text": text}}
    answer = service.post(f"rollouts/{rollout}/admit", asked)
    assert answer["mode"] == "live", answer
    return answer["grant"]


def listed(service, rollout, **query):
    return {each["grant"]: each["went"] for each in service.get(f"rollouts/{rollout}/grants", **query)}


def orders(desk):
    return [each.json["order"] for each in desk.requests]


def probe(port, path):
    try:
        answer = httpx2.get(f"http://{HOST}:{port}{path}", trust_env=False)
    except httpx2.TransportError:
        return None, ""
    return answer.status_code, answer.text.strip()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    files = [write(folder / f"{name}.yaml", CONTRACT | LIVE | {"name": name} | own) for name, own in ROLLOUTS.items()]
    with Greenroom(folder, *files, SECRET=SECRET) as service:
        yield service.start().ready()


@pytest.fixture
def dispatch(spawn, desk, tmp_path):
    def dispatch(url, rollout, *flags, tools=("refund", "close"), token=TOKEN, **more):
        settings = {"greenroom": url, "rollouts": [rollout], "poll_every": "50ms", "reply": {"url": desk.url}, **more}
        settings["tools"] = {name: {"url": f"{desk.url}/{name}"} for name in tools}
        return spawn(PROGRAM, "dispatch", write(tmp_path / "dispatch.yaml", settings), *flags, GREENROOM_TOKEN=token)

    return dispatch


def test_of_25_grants_5_are_carried_out_and_after_a_halt_the_other_20_never_arrive(service, desk, dispatch):
    grants = {grant(service, "halted", f"t{number}") for number in range(25)}
    desk.answer = lambda _: desk.hold() or Reply()
    with Proxy(service.port) as proxy:
        dispatcher = dispatch(proxy.url, "halted", concurrency=5, poll_every="1h")
        eventually(lambda: len(desk.requests) == 5)
        service.post("rollouts/halted/halt", {"reason": "a person has doubts"})
        desk.release.set()
        # It knew of all 25 before the halt, so it is the redemption that stops each.
        eventually(lambda: sum("/redeem" in each.path for each in proxy.requests) == 25)
        dispatcher.terminate()
        assert dispatcher.wait(PATIENCE) == 0

    done = {id for id, went in listed(service, "halted").items() if went == "done"}
    assert sorted(desk.keys) == sorted(f"{id}:0" for id in done)
    assert len(done) == 5
    assert listed(service, "halted", state="halted").keys() == grants - done
    assert service.report("halted")["vetoes"] == []


#: Where it is killed, then how many of its three steps ever arrive, and how the grant ends.
POINTS = [
    ("before redeem", 3, "done"),
    ("after redeem", 0, None),
    ("step 0", 1, None),
    ("step 1", 2, None),
    ("step 2", 3, None),
    ("before receipts", 3, None),
    ("after receipts", 3, "done"),
]


def test_killed_at_each_point_it_does_nothing_twice_and_nothing_without_a_grant(service, desk, dispatch):
    def passes(point):
        """If it is the one, the request goes no further, and its sender dies waiting for the answer."""
        if point != awaited[0]:
            return True
        dispatcher.kill()
        return False

    def relay(request):
        route = request.path.rpartition("/")[2].partition("?")[0]
        is_ours = awaited[1] in request.path or awaited[1].encode() in request.body
        if is_ours and not passes(f"before {route}"):
            return None
        reply = proxy.forward(request)
        return reply if not is_ours or passes(f"after {route}") else None

    def act(request):
        id, _, index = request.headers["Idempotency-Key"].partition(":")
        return Reply() if id != awaited[1] or passes(f"step {index}") else None

    expected = {}
    with Proxy(service.port) as proxy:
        proxy.answer, desk.answer = relay, act
        for point, steps, went in POINTS:
            awaited = (point, grant(service, "killed", point, ["refund", "close"], DRAFT))
            expected[awaited[1]] = (steps, went)
            dispatcher = dispatch(proxy.url, "killed", concurrency=1)
            assert dispatcher.wait(PATIENCE) == -9
        awaited = ("nowhere", grant(service, "killed", "last", ["refund", "close"], DRAFT))
        expected[awaited[1]] = (3, "done")
        dispatcher = dispatch(proxy.url, "killed", concurrency=1)
        eventually(lambda: listed(service, "killed")[awaited[1]])
        dispatcher.terminate()
        assert dispatcher.wait(PATIENCE) == 0

    assert sorted(desk.keys) == sorted(f"{id}:{n}" for id, (steps, _) in expected.items() for n in range(steps))
    assert listed(service, "killed", state="redeemed") == {id: went for id, (_, went) in expected.items()}
    assert listed(service, "killed", state="unknown").keys() == {id for id, (_, went) in expected.items() if not went}


def test_killed_between_a_write_and_the_one_that_builds_on_it_nothing_is_sent_again(service, desk, dispatch):
    actions = [{"tool": "refund", "provides": {"it": "id"}}, {"tool": "close", "arguments": {"refund": "{{it}}"}}]
    first, second = (
        service.post("rollouts/linked/admit", {"task": {"id": id}, "decision": {"actions": actions}})["grant"]
        for id in "ab"
    )
    url = f"http://{HOST}:{service.port}"
    desk.answer = lambda _: desk.hold() or Reply(body=b'{"id": 7}')
    dispatcher = dispatch(url, "linked", concurrency=1)
    assert desk.holding.wait(PATIENCE)
    dispatcher.kill()
    dispatcher.wait(PATIENCE)
    desk.release.set()

    dispatch(url, "linked")
    eventually(lambda: listed(service, "linked") == {first: None, second: "done"})

    assert desk.keys == [f"{first}:0", f"{second}:0", f"{second}:1"]
    assert desk.requests[-1].json == {"refund": 7}


def test_three_dispatchers_keep_each_subject_in_order_and_double_nothing(service, desk, dispatch):
    def act(request):
        began = time.monotonic()
        time.sleep(0.03)  # Long enough for an overlap to show.
        subject, turn = request.json["order"]
        calls[subject].append((turn, began, time.monotonic()))
        return Reply()

    calls, desk.answer, ports = defaultdict(list), act, [free_port() for _ in range(3)]
    for port in ports:
        dispatch(f"http://{HOST}:{service.port}", "shared", f"--metrics-port={port}")
    eventually(lambda: all(probe(port, "/readyz") == (200, "ok") for port in ports))
    for subject in "abcdef":
        for turn in "123456":
            grant(service, "shared", subject + turn, subject=subject)

    eventually(lambda: list(listed(service, "shared").values()) == ["done"] * 36)

    assert ["".join(turn for turn, _, _ in each) for each in calls.values()] == ["123456"] * 6
    assert all(first[2] <= then[1] for each in calls.values() for first, then in pairwise(each))


def test_killed_with_many_in_hand_none_is_sent_again_and_their_subjects_wait_for_the_receipts(service, desk, dispatch):
    grants = {id: grant(service, "crowded", id, subject=id[0]) for id in ("a1", "a2", "b1", "b2", "c1", "d1", "d2")}
    desk.answer, url = lambda _: desk.hold() or Reply(), f"http://{HOST}:{service.port}"
    dispatcher = dispatch(url, "crowded", concurrency=3)
    eventually(lambda: len(desk.requests) == 3)
    dispatcher.kill()
    dispatcher.wait(PATIENCE)
    desk.release.set()

    dispatch(url, "crowded")
    eventually(lambda: listed(service, "crowded")[grants["d2"]])
    assert sorted(orders(desk)) == ["a1", "b1", "c1", "d1", "d2"]
    service.send("crowded", receipts=[{"task_id": "b1", "status": "done"}])
    eventually(lambda: listed(service, "crowded")[grants["b2"]])

    assert orders(desk)[5:] == ["b2"]
    assert listed(service, "crowded", state="open").keys() == {grants["a2"]}


def test_a_subject_goes_on_after_a_failed_write_and_not_after_one_in_doubt(service, desk, dispatch):
    grants = {id: grant(service, "doubted", id, subject=id[0]) for id in ("a1", "a2", "b1", "b2", "b3")}
    desk.answer = lambda request: Reply({"a1": 504, "b1": 422}.get(request.json["order"], 200))

    dispatch(f"http://{HOST}:{service.port}", "doubted", concurrency=1, poll_every="1h")
    eventually(lambda: listed(service, "doubted")[grants["b3"]])

    assert orders(desk) == ["a1", "b1", "b2", "b3"]


def test_a_slow_subject_that_fills_pages_of_the_list_keeps_nobody_waiting(service, desk, tmp_path, monkeypatch):
    for module in (client, sources):
        monkeypatch.setattr(module, "PAGE", 3)
    monkeypatch.setenv("GREENROOM_TOKEN", TOKEN)
    for id in ("a1", "a2", "a3", "a4", "a5", "a6", "a7", "b1", "b2"):
        last = grant(service, "paged", id, subject=id[0])
    desk.answer = lambda request: (request.json["order"] == "a1" and desk.hold()) or Reply()
    settings = {"greenroom": f"http://{HOST}:{service.port}", "rollouts": ["paged"], "concurrency": 2}
    file = load_dispatch_file(write(tmp_path / "dispatch.yaml", settings | {"tools": {"refund": {"url": desk.url}}}))
    pool = GrantPool("paged", file.settings, file.client, file.tools, None, stop=(stop := threading.Event()))
    threads = [threading.Thread(target=job) for job in pool.jobs()]

    pool.poller.look()
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: desk.holding.is_set() and listed(service, "paged")[last])
        assert sorted(orders(desk)) == ["a1", "b1", "b2"]
    finally:
        stop.set()
        pool.backlog.wake()
        desk.release.set()
        for thread in threads:
            thread.join()


def test_a_slow_tool_that_has_every_thread_gives_up_the_next_free_one(service, desk, dispatch):
    for number in range(6):
        grant(service, "mixed", f"slow{number}")
    answers, port = threading.Semaphore(0), free_port()
    desk.answer = lambda request: Reply() if request.path == "/close" or answers.acquire(timeout=PATIENCE) else None
    dispatch(f"http://{HOST}:{service.port}", "mixed", f"--metrics-port={port}", concurrency=2)
    eventually(lambda: len(desk.requests) == 2)
    for number in range(3):
        grant(service, "mixed", f"quick{number}", ["close"])
    eventually(lambda: '"concurrency",rollout="mixed"} 7.0' in probe(port, "/metrics")[1])

    answers.release()
    eventually(lambda: len(desk.requests) == 6)

    assert orders(desk)[2:] == ["quick0", "quick1", "quick2", "slow2"]
    answers.release(6)


def test_after_a_redemption_with_no_answer_it_tries_no_other_until_greenroom_answers_again(service, desk, dispatch):
    def relay(request):
        if "/redeem" in request.path and not is_back.is_set():
            is_away.set()
        return Reply(502) if is_away.is_set() and not is_back.is_set() else proxy.forward(request)

    grants = [grant(service, "put-off", id) for id in "abc"]
    is_away, is_back, port = threading.Event(), threading.Event(), free_port()
    with Proxy(service.port) as proxy:
        proxy.answer = relay
        dispatch(proxy.url, "put-off", f"--metrics-port={port}", concurrency=1)
        eventually(lambda: probe(port, "/readyz") == (503, "put-off waits: Greenroom answered 502"))
        tried = sum("/redeem" in each.path for each in proxy.requests)
        asked = len(proxy.requests)
        eventually(lambda: len(proxy.requests) > asked + 3)
        assert sum("/redeem" in each.path for each in proxy.requests) == tried
        is_back.set()

        eventually(lambda: listed(service, "put-off") == dict.fromkeys(grants, "done"))

    assert sorted(orders(desk)) == ["a", "b", "c"]


def test_through_a_crash_of_greenroom_it_keeps_its_receipts_and_each_subjects_order(serve, desk, dispatch, tmp_path):
    service, port = serve(write(tmp_path / "contract.yaml", CONTRACT | LIVE)).ready(), free_port()
    grants = [grant(service, "replies", subject + turn, subject=subject) for subject in "abcd" for turn in "123"]
    desk.answer = lambda _: desk.hold() or Reply()
    dispatch(f"http://{HOST}:{service.port}", "replies", f"--metrics-port={port}")
    eventually(lambda: len(desk.requests) == 4)

    service.kill()
    desk.release.set()
    eventually(lambda: 'receipts_undelivered{rollout="replies"} 4.0' in probe(port, "/metrics")[1])
    assert (probe(port, "/readyz")[0], probe(port, "/healthz")[0], len(desk.requests)) == (503, 200, 4)
    service.start().ready()

    eventually(lambda: listed(service, "replies") == dict.fromkeys(grants, "done"))
    assert sorted(orders(desk), key=lambda id: id[0]) == [subject + turn for subject in "abcd" for turn in "123"]
    eventually(lambda: probe(port, "/readyz") == (200, "ok"))


def test_a_token_for_one_rollout_serves_no_other_and_ends_the_dispatcher_when_it_expires(
    service, desk, dispatch, tmp_path
):
    def token(name, **more):
        return service.post("tokens", {"name": name, "role": "dispatcher", "rollouts": ["limited"], **more})["token"]

    url, own = f"http://{HOST}:{service.port}", grant(service, "limited", "a")
    assert dispatch(url, "limited", token=token("wide"), rollouts=["limited", "halted"]).wait(PATIENCE) == 2
    assert "halted" in (tmp_path / "log").read_text()
    assert desk.requests == []

    dispatcher = dispatch(url, "limited", token=token("lasting"))
    eventually(lambda: listed(service, "limited") == {own: "done"})
    dispatcher.terminate()

    assert dispatch(url, "limited", token=token("brief", expires_in="3s")).wait(PATIENCE) == 2
    assert "may have expired" in (tmp_path / "log").read_text()


def test_sigterm_finishes_the_grants_in_hand_and_takes_no_other(service, desk, dispatch):
    *begun, last = (grant(service, "stopped", id, text=DRAFT) for id in "abc")
    desk.answer, port = lambda _: desk.hold() or Reply(), free_port()
    dispatcher = dispatch(f"http://{HOST}:{service.port}/", "stopped", f"--metrics-port={port}", concurrency=2)
    eventually(lambda: len(desk.requests) == 2)

    dispatcher.terminate()
    eventually(lambda: probe(port, "/readyz") == (503, "it is stopping"))
    assert (probe(port, "/healthz")[0], probe(port, "/livez")[0]) == (200, 404)
    desk.release.set()

    assert dispatcher.wait(PATIENCE) == 0
    assert sorted(desk.keys) == sorted(f"{id}:{step}" for id in begun for step in (0, 1))
    assert listed(service, "stopped") == dict.fromkeys(begun, "done") | {last: None}
    assert listed(service, "stopped", state="open").keys() == {last}


def test_it_begins_no_more_while_the_contract_maps_its_receipt_away(service, desk, dispatch, tmp_path):
    first, port = grant(service, "mapped", "a"), free_port()
    dispatch(f"http://{HOST}:{service.port}", "mapped", f"--metrics-port={port}")
    eventually(lambda: probe(port, "/readyz") == (503, "mapped waits until Greenroom has stored a receipt"))

    grant(service, "mapped", "b")

    metrics = eventually(lambda: probe(port, "/metrics")[1], lambda it: '"concurrency",rollout="mapped"} 1.0' in it)
    assert 'greenroom_dispatch_receipts_undelivered{rollout="mapped"} 1.0' in metrics
    assert "`inputs.receipts` does not take it" in (tmp_path / "log").read_text()
    assert desk.keys == [f"{first}:0"]


def test_without_greenroom_it_is_alive_and_not_ready(dispatch):
    dispatch(f"http://{HOST}:{free_port()}", "replies", f"--metrics-port={(port := free_port())}")

    eventually(lambda: probe(port, "/readyz"), lambda it: it[0] == 503 and "Greenroom cannot be reached" in it[1])

    assert probe(port, "/healthz") == (200, "ok")


@pytest.mark.parametrize(("token", "said"), [("wrong", "refuses the token"), (TOKEN, 'did you mean "killed"?')])
def test_a_wrong_token_or_rollout_ends_it_at_once(service, desk, tmp_path, token, said):
    settings = {"greenroom": f"http://{HOST}:{service.port}", "rollouts": ["kiled"], "reply": {"url": desk.url}}

    ran = run("dispatch", write(tmp_path / "dispatch.yaml", settings), cwd=tmp_path, GREENROOM_TOKEN=token)

    assert ran.returncode == 2
    assert said in ran.stderr


def test_from_a_topic_it_trusts_only_the_redemption(kafka, serve, desk, dispatch, tmp_path):
    topic = kafka.create_topic()
    contract = write(tmp_path / "contract.yaml", CONTRACT | LIVE | {"outputs": {"actions": topic}})
    service = serve(contract, "--kafka", kafka.address).ready()
    made_up = {"type": "grant", "rollout": "replies", "actions": [{"tool": "refund", "arguments": {"order": "x"}}]}
    kafka.produce(topic, [b"not JSON", made_up | {"grant": "g_none"}])
    beyond, first = grant(service, "replies", "a", ["close"]), grant(service, "replies", "b")
    kafka.produce(topic, [made_up | {"grant": first}])
    last = grant(service, "replies", "c")

    url = f"http://{HOST}:{service.port}"
    dispatcher = dispatch(url, "replies", "--kafka", kafka.address, topic=topic, tools=["refund"])
    eventually(lambda: listed(service, "replies") == {beyond: None, first: "done", last: "done"})
    dispatcher.terminate()

    assert dispatcher.wait(PATIENCE) == 0
    assert sorted(orders(desk)) == ["b", "c"]
    assert listed(service, "replies", state="open").keys() == {beyond}


def test_from_a_topic_a_slow_grant_holds_its_offset_and_its_subject_and_nothing_else(
    kafka, serve, desk, dispatch, tmp_path
):
    topic, group, port = kafka.create_topic(), "greenroom.dispatch.ordered", free_port()
    contract = write(tmp_path / "contract.yaml", CONTRACT | LIVE | {"name": "ordered", "outputs": {"actions": topic}})
    service = serve(contract, "--kafka", kafka.address)
    desk.answer = lambda request: (request.json["order"] == "a1" and desk.hold()) or Reply()
    dispatch(
        f"http://{HOST}:{service.port}", "ordered", "--kafka", kafka.address, f"--metrics-port={port}", topic=topic
    )
    service.ready()
    eventually(lambda: probe(port, "/readyz") == (200, "ok"))
    grant(service, "ordered", "a1", subject="a")
    assert desk.holding.wait(PATIENCE)

    *_, last = (grant(service, "ordered", id, subject=id[0]) for id in ("a2", "b1", "b2"))

    eventually(lambda: listed(service, "ordered")[last] and kafka.lag(group, topic) == 4)
    assert orders(desk) == ["a1", "b1", "b2"]
    desk.release.set()
    eventually(lambda: kafka.lag(group, topic) == 0)
    assert list(listed(service, "ordered").values()) == ["done"] * 4


def test_a_message_has_it_look_at_once_and_after_a_kill_it_is_read_again(kafka, serve, desk, dispatch, tmp_path):
    topic, group, port = kafka.create_topic(partitions=3), "greenroom.dispatch.woken", free_port()
    contract = write(tmp_path / "contract.yaml", CONTRACT | LIVE | {"name": "woken", "outputs": {"actions": topic}})
    service = serve(contract, "--kafka", kafka.address).ready()
    flags = (f"http://{HOST}:{service.port}", "woken", "--kafka", kafka.address, "--kafka-session=3")
    desk.answer = lambda _: desk.hold() or Reply()
    dispatcher = dispatch(*flags, f"--metrics-port={port}", topic=topic, poll_every="1h", concurrency=1)
    eventually(lambda: probe(port, "/readyz") == (200, "ok"))

    lost = grant(service, "woken", "a1", subject="a")
    assert desk.holding.wait(PATIENCE)
    rest = [grant(service, "woken", f"b{turn}", subject="b") for turn in range(6)]
    eventually(lambda: kafka.lag(group, topic) == 7)
    dispatcher.kill()
    desk.release.set()
    dispatch(*flags, topic=topic, poll_every="1h")

    eventually(lambda: kafka.lag(group, topic) == 0)
    assert listed(service, "woken") == {lost: None} | dict.fromkeys(rest, "done")
    assert orders(desk) == ["a1", *(f"b{turn}" for turn in range(6))]


def test_from_a_topic_a_slow_grant_does_not_hide_those_of_another_rollout(kafka, serve, desk, dispatch, tmp_path):
    topic, names = kafka.create_topic(), ["billing", "support"]
    own = CONTRACT | LIVE | {"outputs": {"actions": topic}}
    files = [write(tmp_path / f"{name}.yaml", own | {"name": name}) for name in names]
    service, port = serve(*files, "--kafka", kafka.address).ready(), free_port()
    desk.answer = lambda request: (request.json["order"] == "slow" and desk.hold()) or Reply()
    flags = ("--kafka", kafka.address, f"--metrics-port={port}")
    dispatch(f"http://{HOST}:{service.port}", None, *flags, topic=topic, rollouts=names)
    eventually(lambda: probe(port, "/readyz") == (200, "ok"))
    grant(service, "billing", "slow")
    eventually(lambda: desk.holding.is_set() and kafka.lag("greenroom.dispatch.billing.support", topic) == 1)

    quick = grant(service, "support", "quick")

    eventually(lambda: listed(service, "support") == {quick: "done"})


def test_the_example_carries_out_grants_from_the_signed_webhook(service, desk, spawn):
    desk.answer = lambda request: None if request.json == {"order": "lost"} else Reply()
    good, lost = (grant(service, "own", id, text=DRAFT) for id in ("good", "lost"))
    addresses = {"GREENROOM_URL": f"http://{HOST}:{service.port}", "HELP_DESK_URL": desk.url, "no_proxy": HOST}
    command = ["-B", "-m", "uvicorn", "service:app", f"--app-dir={EXAMPLE}", f"--port={EXAMPLE_PORT}"]
    spawn(sys.executable, *command, ACTIONS_SECRET=SECRET, **addresses)

    eventually(lambda: listed(service, "own") == {good: "done", lost: "partial"})

    assert sorted(desk.keys) == sorted([f"{good}:0", f"{good}:1", f"{lost}:0"])
    unsigned = httpx2.post(f"http://{HOST}:{EXAMPLE_PORT}/grants", json={"grant": good}, trust_env=False)
    assert unsigned.status_code == 401
