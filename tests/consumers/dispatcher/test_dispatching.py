import logging
import threading

import pytest

from consumers.dispatcher import Dispatcher, WriteResult
from consumers.dispatcher import dispatcher as dispatching
from consumers.dispatcher.tools import HttpTool
from shadow.errors import Unavailable
from shadow.network.address import Address
from tests.driver import DRAFT, Driver
from tests.servers.greenroom import eventually
from tests.servers.help_desk import HelpDesk, Reply
from tests.servers.server import HOST, free_port

ACTIONS = [{"tool": "refund", "arguments": {"amount": 5}}, {"tool": "close", "arguments": {}}]


class Scene:
    """One open grant of a real rollout, and a dispatcher for it."""

    def __init__(self, driver, desk):
        self.driver, self.desk, self.receipts, self.stop = driver, desk, [], threading.Event()
        driver.serve(
            stages=[
                {"name": "shadow", "mode": "shadow"},
                {"name": "live", "mode": "live", "budget": "unlimited", "review_percent": 0.001},
            ],
            start_at="live",
            tools={"refund": {"effect": "write"}, "close": {"effect": "write"}},
            outputs={"drafts": "drafts"},
        )
        self.grant = driver.admit({"id": "tâche\n1"}, actions=ACTIONS).grant
        self.tools = {name: self.tool(f"{desk.url}/{name}") for name in ("refund", "close")}

    def tool(self, url, timeout=60):
        return HttpTool(Address.parse(f"{url}?key=hunter2", {"Authorization": "Bearer hunter2"}), timeout)

    def store(self, _rollout, receipt):
        self.receipts.append(receipt)
        self.driver.feed(receipts=[receipt])

    def carry_out(self, redeem=None, store=None, **more):
        reply = self.tool(f"{self.desk.url}/reply")
        dispatcher = Dispatcher(
            redeem or self.driver.redeem, store or self.store, self.tools, reply, stop=self.stop, **more
        )
        return dispatcher.carry_out(self.grant)

    @property
    def statuses(self):
        return [action["status"] for action in self.receipts[-1]["actions"]]

    @property
    def handed_back(self):
        return [draft["went"] for draft in self.driver.messages("draft")]


@pytest.fixture
def scene(tmp_path, clock, caplog):
    caplog.set_level(logging.DEBUG)
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver, HelpDesk() as desk:
        yield Scene(driver, desk)
        assert not driver.report().vetoes
    said = "".join(record.getMessage() for record in caplog.get_records("call"))
    assert "hunter2" not in said
    assert DRAFT not in said


def test_the_actions_go_in_order_and_then_the_text_and_only_once(scene):
    assert [scene.carry_out(), scene.carry_out()] == ["done", None]

    refund, close, reply = scene.desk.requests
    assert scene.desk.keys == [f"{scene.grant}:{index}" for index in range(3)]
    assert (refund.json, close.json, reply.json["text"]) == ({"amount": 5}, {}, DRAFT)
    assert (refund.headers["Authorization"], refund.headers["Greenroom-Task"]) == ("Bearer hunter2", "t%C3%A2che%0A1")
    assert (scene.statuses, scene.handed_back) == (["done", "done"], [])


@pytest.mark.parametrize(
    ("at", "answer", "status", "statuses"),
    [
        (0, lambda: Reply(422), "failed", ["failed", "skipped"]),
        (1, lambda: Reply(403), "partial", ["done", "failed"]),
        (2, lambda: Reply(400), "partial", ["done", "done"]),
        (0, lambda: Reply(503, (("Retry-After", "0"),)), "partial", ["unknown", "skipped"]),
        (0, lambda: Reply(409), "partial", ["unknown", "skipped"]),
        (0, lambda: Reply(307, (("Location", "/elsewhere"),)), "partial", ["unknown", "skipped"]),
        (0, lambda: None, "partial", ["unknown", "skipped"]),
    ],
    ids=["refused", "second", "text", "503", "409", "redirect", "dropped"],
)
def test_it_stops_at_the_first_step_that_is_not_done_and_says_what_it_knows(scene, at, answer, status, statuses):
    scene.desk.answer = lambda request: answer() if request.headers["Idempotency-Key"][-1] == str(at) else Reply()

    assert scene.carry_out() == status
    assert (len(scene.desk.requests), scene.statuses, scene.handed_back) == (at + 1, statuses, [status])


def test_a_tool_that_does_not_answer_in_time_is_in_doubt(scene):
    scene.desk.answer = lambda _: scene.desk.hold()
    scene.tools["refund"] = scene.tool(f"{scene.desk.url}/refund", timeout=0.5)

    assert (scene.carry_out(), scene.statuses, scene.handed_back) == ("partial", ["unknown", "skipped"], ["partial"])
    assert len(eventually(lambda: scene.desk.requests)) == 1


def test_a_tool_that_cannot_be_connected_to_has_cleanly_failed(scene):
    scene.tools["refund"] = scene.tool(f"http://{HOST}:{free_port()}/refund")

    assert (scene.carry_out(), scene.statuses) == ("failed", ["failed", "skipped"])


def test_a_tool_that_raises_is_in_doubt_and_what_went_before_gets_its_receipt(scene):
    scene.tools = {"refund": lambda *_: WriteResult("done"), "close": lambda *_: int("hunter2")}

    assert (scene.carry_out(), scene.statuses) == ("partial", ["done", "unknown"])


def test_a_grant_that_cannot_be_finished_is_not_begun(scene):
    del scene.tools["close"]

    assert (scene.carry_out(), scene.desk.requests, scene.handed_back) == ("failed", [], ["failed"])


def test_a_grant_of_another_rollout_is_not_begun(scene):
    assert (scene.carry_out(rollouts=["other"]), scene.desk.requests) == ("failed", [])


def test_a_redemption_whose_answer_was_lost_is_never_acted_on(scene):
    def lose(grant):
        scene.driver.redeem(grant)
        raise Unavailable("the connection broke")

    with pytest.raises(Unavailable):
        scene.carry_out(redeem=lose)

    assert (scene.carry_out(), scene.desk.requests, scene.receipts) == (None, [], [])


def test_the_receipt_is_repeated_until_it_is_stored_and_the_actions_are_not(scene):
    outages = [Unavailable("down")] * 2

    def store(rollout, receipt):
        if outages:
            raise outages.pop()
        scene.store(rollout, receipt)

    assert (scene.carry_out(store=store), len(scene.desk.requests), len(scene.receipts)) == ("done", 3, 1)


def test_a_receipt_that_cannot_be_stored_before_the_end_is_shown(scene, monkeypatch):
    def refuse(*_):
        raise Unavailable("down")

    monkeypatch.setattr(dispatching, "PARTING_SECONDS", 0.1)
    scene.stop.set()

    with pytest.raises(dispatching.ReceiptLost, match=f"{scene.grant}.*done"):
        scene.carry_out(store=refuse)
