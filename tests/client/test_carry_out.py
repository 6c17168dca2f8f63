"""The block that redeems, acts and sends the receipt."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenroom_client import AsyncGreenroom, Reply, Write, references
from shadow import references as servers
from shadow.records import Action
from tests.servers import help_desk
from tests.servers.greenroom import eventually

DECISION = {"text": "Done.", "actions": [{"tool": "refund", "arguments": {"order": 7}}, {"tool": "close"}]}
LINKED = {
    "text": "Your ticket is {{ticket}}, not {{other}}.",
    "actions": [
        {"tool": "refund", "provides": {"ticket": "items[1].id"}},
        {"tool": "note", "arguments": {"on": "{{ticket}}", "also": ["{{ticket|text}}", "#{{ticket}}"]}},
    ],
}


@pytest.fixture
def granted(server, task):
    def granted(decision=DECISION, rollout="live"):
        return server.post(f"rollouts/{rollout}/admit", {"task": task, "decision": decision})["grant"]

    return granted


@pytest.fixture
def reported(server, proxy, task, grant_of):
    """How the server took the receipt, and what that said of each write."""

    def reported():
        went = eventually(lambda: grant_of(task)["went"])
        assert server.report("live")["vetoes"] == []
        [receipt] = [each for each in proxy.requests if each.path.endswith("/receipts")][-1].json
        assert receipt["status"] == went
        return went, [each["status"] for each in receipt["actions"]]

    return reported


def test_it_gives_the_writes_and_then_the_reply(connect, proxy, granted, task, reported):
    grant, steps = granted(), []

    with connect(url=proxy.url).carry_out(grant) as work:
        assert (work.is_redeemed, work.tools) == (True, {"refund", "close"})
        for step in work:
            steps.append(step)
            step.done()

    assert [type(each) for each in steps] == [Write, Write, Reply]
    assert [each.key for each in steps] == [f"{grant}:{index}" for index in range(3)]
    assert (steps[0].tool, steps[0].arguments, steps[0].task_id) == ("refund", {"order": 7}, task["id"])
    assert steps[2].text == "Done."
    assert work.status == "done"
    assert reported() == ("done", ["done", "done"])


@pytest.mark.parametrize(
    ("said", "receipt"),
    [
        (["failed"], ("failed", ["failed", "skipped"])),
        (["nothing"], ("partial", ["unknown", "skipped"])),
        (["done", "failed"], ("partial", ["done", "failed"])),
        (["done failed", "failed"], ("partial", ["done", "failed"])),
        (["done", "done", "nothing"], ("partial", ["done", "done"])),
    ],
)
def test_it_stops_at_the_first_step_that_is_not_done(connect, proxy, granted, reported, said, receipt):
    with connect(url=proxy.url).carry_out(granted()) as work:
        for step, words in zip(work, said, strict=True):
            for word in words.split():
                getattr(step, word, lambda: None)()

    assert reported() == receipt


@pytest.mark.parametrize(
    ("done", "begun", "receipt"),
    [
        (0, 0, ("failed", ["skipped", "skipped"])),
        (0, 1, ("partial", ["unknown", "skipped"])),
        (1, 0, ("partial", ["done", "skipped"])),
        (3, 0, ("done", ["done", "done"])),
    ],
)
def test_the_callers_exception_passes_through_and_the_receipt_is_true(
    connect, proxy, granted, reported, done, begun, receipt
):
    with pytest.raises(ZeroDivisionError), connect(url=proxy.url).carry_out(granted()) as work:
        for _ in range(done):
            next(work).done()
        for _ in range(begun):
            next(work)
        raise ZeroDivisionError

    assert reported() == receipt
    assert list(work) == []


def test_a_used_grant_gives_nothing_to_act_on_and_no_receipt(connect, server, granted):
    server.post(f"grants/{(grant := granted())}/redeem")
    client = connect()

    with client.carry_out(grant) as work:
        assert list(work) == []

    assert (work.is_redeemed, work.code, work.status) == (False, "refused", None)
    assert "has been used" in work.reason
    assert not any(client.counts)


@pytest.mark.parametrize(
    "spoil",
    [lambda _: None, lambda terms: terms | {"grant": "g_other"}, lambda terms: terms | {"actions": [{"tool": 1}]}],
    ids=["lost", "another", "broken"],
)
def test_a_lost_redemption_gives_nothing_to_act_on_and_is_not_repeated(connect, proxy, granted, spoil):
    def relay(request):
        terms = spoil(json.loads(proxy.forward(request).body))
        return terms and help_desk.Reply(body=json.dumps(terms).encode())

    proxy.answer = relay
    client = connect(url=proxy.url)

    with client.carry_out(granted()) as work:
        assert list(work) == []

    assert client.flush(30)
    assert len(proxy.requests) == 1


def test_a_redemption_that_succeeds_too_late_hands_the_task_back(connect, proxy, granted, reported):
    proxy.answer = lambda request: proxy.hold() or proxy.forward(request)

    with connect(url=proxy.url, redeem_timeout=0.05).carry_out(granted()) as work:
        proxy.release.set()
        assert (work.code, list(work)) == ("timeout", [])

    assert reported() == ("failed", ["skipped", "skipped"])


@pytest.mark.parametrize(
    ("during", "receipt"),
    [("redemption", ("failed", ["skipped", "skipped"])), ("write", ("partial", ["unknown", "skipped"]))],
)
def test_a_cancelled_block_sends_its_receipt(server, proxy, granted, reported, during, receipt):
    async def act(client):
        async with client.carry_out(grant) as work:
            for step in work:
                proxy.holding.set()
                await asyncio.Event().wait()
                step.done()

    async def cancel():
        async with AsyncGreenroom("live", url=proxy.url, **server.tokens) as client:
            acting = asyncio.create_task(act(client))
            await asyncio.to_thread(proxy.holding.wait)
            acting.cancel()
            with pytest.raises(asyncio.CancelledError):
                await acting
            proxy.release.set()

    grant = granted()
    if during == "redemption":
        proxy.answer = lambda request: proxy.hold() or proxy.forward(request)
    asyncio.run(cancel())

    assert reported() == receipt


def test_a_receipt_is_retried_in_the_background_though_records_fill_the_buffer(connect, proxy, granted, reported):
    client = connect(url=proxy.url, buffer_bytes=1)
    with client.carry_out(granted()) as work:
        proxy.answer = lambda request: proxy.forward(request) if len(proxy.requests) > 2 else help_desk.Reply(503)
        for step in work:
            step.done()

    assert reported() == ("done", ["done", "done"])


def test_a_receipt_that_the_contract_maps_away_is_an_error_in_the_log(connect, granted, caplog):
    client = connect("mapped")
    with client.carry_out(granted(rollout="mapped")):
        pass

    assert client.flush(30)
    assert client.counts.skipped == 1
    assert "`inputs.receipts` does not take" in caplog.text


def test_a_receipt_that_is_given_up_is_named_in_the_log(connect, proxy, granted, caplog):
    client = connect(url=proxy.url)
    with client.carry_out(grant := granted()):
        proxy.answer = lambda _: help_desk.Reply(503)

    assert not client.close(0.05)
    assert f"the receipt for the grant {grant} is lost, and said failed" in caplog.text


def test_references_are_filled_in_and_only_their_values_are_reported(connect, proxy, granted, reported):
    with connect(url=proxy.url).carry_out(granted(LINKED)) as work:
        next(work).done({"items": [{"id": 1}, {"id": 1042, "name": "Ann"}], "card": "4111"})
        (note := next(work)).done()
        (reply := next(work)).done()

    assert note.arguments == {"on": 1042, "also": ["1042", "#1042"]}
    assert reply.text == "Your ticket is 1042, not {{other}}."
    assert reported() == ("done", ["done", "done"])
    assert proxy.requests[-1].json[0]["actions"][0]["result"] == {"items": [None, {"id": 1042}]}


@pytest.mark.parametrize("answer", [None, {"key": "two words"}, object()], ids=["none", "unusable", "no JSON"])
def test_without_a_usable_value_no_placeholder_is_handed_out(connect, proxy, granted, reported, task, answer):
    # The server refuses a path for an hour once it has been found lacking, so each test has its own.
    path = f"key_{task['id']}"
    decision = LINKED | {"actions": [{"tool": "refund", "provides": {"ticket": path}}, LINKED["actions"][1]]}

    with connect(url=proxy.url).carry_out(granted(decision)) as work:
        next(work).done({path: answer["key"]} if isinstance(answer, dict) else answer)
        assert list(work) == []

    assert reported() == ("partial", ["done", "skipped"])


LEAVES = st.sampled_from([None, True, 0, 7.0, 1.5, 10**40, float("nan"), "", "T-1", "a b", "{{a}}", "\n", "ü" * 1001])
ANSWERS = st.recursive(LEAVES, lambda each: st.lists(each) | st.dictionaries(st.sampled_from(["id", 'o "k']), each))


@pytest.mark.parametrize("path", ["@", "id", "[1]", "id[0].id", r'"o \"k".id'])
@given(answer=ANSWERS, leaf=LEAVES)
def test_references_are_read_and_filled_in_as_the_server_does(path, answer, leaf):
    arguments = {"whole": "{{a}}", "deep": [{"text": "{{a|text}}"}, "{{a}}{{b.c}} {{ a }} {{d}}", 5]}
    write = Action("open", provides={"a": path, "b.c": "id"})
    for each in (answer, leaf, {"id": leaf}, [0, leaf], {"id": [{"id": leaf}]}, {'o "k': {"id": leaf}}, '{"id": 3}'):
        values, excerpt = references.read_answer(write.provides, each)

        assert values == {name: value for name, value in servers.values_from(write, each).items() if value is not None}
        assert excerpt == servers.excerpt_of(write, each)
        assert references.fill(arguments, values) == servers.fill(arguments, values)
