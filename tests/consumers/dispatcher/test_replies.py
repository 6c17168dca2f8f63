"""A 2xx answer is not yet a write that was done."""

import json

import pytest

from consumers.dispatcher.dispatcher import Terms
from rollout.service.dispatch_file import load_dispatch_file
from shadow.errors import InputError
from tests.servers.help_desk import HelpDesk, Reply

TERMS = Terms.model_construct(grant="g", rollout="r", task_id="t", thread=None)
MCP_ERROR = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "No."}], "isError": True}}


@pytest.fixture(scope="module")
def desk():
    with HelpDesk() as desk:
        yield desk


@pytest.fixture
def went(desk, tmp_path):
    def post(body, status=200, arguments=None, **settings):
        tools = {"refund": {"url": desk.url, **settings}}
        file = tmp_path / "dispatch.yaml"
        file.write_text(json.dumps({"greenroom": desk.url, "token": "${PATH}", "rollouts": ["r"], "tools": tools}))
        desk.answer = lambda _: Reply(status, body=body if isinstance(body, bytes) else json.dumps(body).encode())
        return load_dispatch_file(file).tools["refund"](arguments or {"amount": 5}, "key", TERMS).status

    return post


@pytest.mark.parametrize(
    "body",
    [
        {"ok": False},
        {"Success": "false"},
        {"ok": "failed"},
        {"success": "N"},
        {"failure_reason": "card_closed"},
        {"errorType": "ValueError"},
        {"is_successful": 0},
        {"error": "no such order"},
        {"errors": [{"message": "no such order"}], "data": None},
        {"errorCode": 17},
        {"status": "FAILED"},
        {"state": "payment_failed"},
        {"statusCode": 422},
        {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "no such order"}},
        {"content": [], "isError": True},
        False,
        b'\xef\xbb\xbf{"ok": false}',
        '{"ok": false}'.encode("utf-16"),
    ],
    ids=repr,
)
def test_a_plain_refusal_in_the_body_is_a_failure(went, body):
    assert went(body) == "failed"


@pytest.mark.parametrize(
    "body",
    [
        {"success": "maybe"},
        {"status": "FAILED_PRECONDITION"},
        {"status": "Bad Request"},
        {"message": "Internal server error"},
        {"ok": False, "error": "gateway timeout"},
        {"ok": False, "error": "already_refunded"},
        {"ok": True, "errors": ["the fee was not returned"]},
        {"success": True, "data": {"status": "failed"}},
        {"data": {"refund": {"userErrors": [{"message": "too much"}]}}},
        {"data": {"refund": {"id": 1}}, "errors": [{"message": "no mail was sent"}]},
        [{"ok": True}, {"ok": False}],
        {"status": "declined"},
        {"status": 503},
        MCP_ERROR,
        {"result": {"content": [{"type": "text", "text": '{"ok": false}'}], "isError": False}},
        f"event: message\r\ndata: {json.dumps(MCP_ERROR)}\r\n\r\n".encode(),
        b"ERROR: no such order",
        b"<response><success>false</success></response>",
        b"<s:Envelope><s:Body><s:Fault><faultcode>1</faultcode></s:Fault></s:Body></s:Envelope>",
        b"<!DOCTYPE html><title>Sign in</title>",
        b'{"id": 1, "o',
        b" " * 2**22 + b'{"ok": false}',
    ],
    ids=lambda body: repr(body)[-60:],
)
def test_a_body_that_leaves_doubt_is_unknown(went, body):
    assert went(body) == "unknown"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"OK",
        b"<response><errors/><id>7</id></response>",
        {"ok": True, "error": None, "errors": [], "error_code": "0"},
        {"id": "re_1", "status": "succeeded", "failure_code": None, "note": "Error in the invoice"},
        {"status": "cancelled"},
        {"result": 450},
        {"result": {"content": [{"type": "text", "text": "Refunded."}], "isError": False}},
    ],
    ids=repr,
)
def test_an_ordinary_answer_is_done(went, body):
    assert went(body) == "done"


def test_an_argument_that_is_sent_back_is_no_sign_of_failure(went):
    assert went({"id": 1, "status": "rejected"}, arguments={"status": "rejected"}) == "done"


def test_a_tool_can_say_what_success_looks_like(went):
    bodies = {"state": "rejected"}, {"state": "open"}, b"", {"ok": False}

    assert [went(each, done_when="state == 'rejected'") for each in bodies] == ["done", "unknown", "unknown", "failed"]
    assert went({"state": "rejected"}, 500, done_when="state == 'rejected'") == "unknown"
    with pytest.raises(InputError, match=r"dispatch\.yaml:1: .*not JMESPath"):
        went({}, done_when="state ==")
