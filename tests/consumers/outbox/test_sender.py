import logging
import re
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import get_args

import pytest
from standardwebhooks import Webhook

from consumers.kafka import publisher
from consumers.kafka.settings import KafkaSettings
from consumers.outbox import queue, webhooks
from consumers.outbox.sender import Sender
from consumers.outbox.settings import Notice
from rollout.service.destinations import verify_destinations
from shadow.errors import InputError
from tests.driver import SIMPLE, Driver
from tests.servers.greenroom import eventually
from tests.servers.help_desk import HelpDesk, Reply
from tests.sql import run_sql

SECRET = "whsec_" + "c2VjcmV0" * 5
LIVE = [
    {"name": "shadow", "mode": "shadow"},
    {"name": "live", "mode": "live", "budget": "unlimited", "review_percent": 0.001},
]


def hook(desk):
    return {"webhook": f"{desk.url}/hunter2", "secret": "${SECRET}"}


def send(*senders):
    for sender in senders:
        sender.send_due()
    for sender in senders:
        sender.wait()


def waiting(driver):
    with driver.database.read() as db:
        return run_sql(db, "SELECT tries, failure FROM outbox ORDER BY at")


@pytest.fixture
def desk(monkeypatch):
    monkeypatch.setenv("SECRET", SECRET)
    monkeypatch.setattr(webhooks, "TIMEOUT", 60)
    with HelpDesk() as desk:
        yield desk


@pytest.fixture
def replica(tmp_path, clock):
    """Makes a driver and a sender with connections of their own."""
    clock.now = time.time()  # Messages expire by the real clock.
    with ExitStack() as stack:

        def make(url=str(tmp_path / "greenroom.db"), kafka=None, **changes):
            driver = stack.enter_context(Driver(url, clock))
            driver.serve(SIMPLE, **changes)
            return driver, stack.enter_context(closing(Sender(driver.database, ["replies"], kafka, clock)))

        yield make


def test_each_kind_of_notice_is_made_once_by_two_replicas_and_tried_until_delivered(replica, database_url, desk, clock):
    live = LIVE[1] | {"approval": True, "budget": {"actions": 1, "per": "1d"}}
    contract = {
        "stages": [LIVE[0], live],
        "notify": [hook(desk)],
        "vetoes": [{"kind": "unauthorised_commitment", "when": "decision.text == 'We promise.'"}],
    }
    drivers, senders = zip(replica(database_url, **contract), replica(database_url, **contract), strict=True)

    def both(act):
        for each in (act, Driver.step, Driver.step):
            for driver in drivers:
                each(driver)
            send(*senders)

    desk.answer = lambda _: Reply(503)
    both(lambda driver: driver.traffic(30))
    drivers[0].command("approve")
    both(lambda driver: [driver.admit() for _ in range(3)])
    drivers[1].command("rollback")
    both(lambda driver: driver.admit(text="We promise."))
    both(lambda driver: driver.wait("7h"))
    refused, desk.answer = len(desk.requests), lambda _: Reply(204, body=b"")
    clock.advance(queue.LONGEST_BACK_OFF)
    both(Driver.step)

    notices = [Webhook(SECRET).verify(each.body, dict(each.headers)) for each in desk.requests]
    assert [each["id"] for each in notices] == [each.headers["webhook-id"] for each in desk.requests]
    kinds = ["approval_wanted", "budget_spent", "demoted", "handed_back", "promoted", "silent_stream", "veto"]
    assert sorted(each["type"] for each in notices[refused:]) == kinds
    assert refused > 0
    assert {each["id"] for each in notices[:refused]} <= {each["id"] for each in notices[refused:]}
    assert waiting(drivers[0]) == []


def test_two_senders_share_a_backlog_and_send_each_message_once(replica, database_url, desk):
    contract = {"stages": LIVE, "start_at": "live", "outputs": {"actions": hook(desk)}}
    (driver, one), (_, other) = replica(database_url, **contract), replica(database_url, **contract)
    grants = [each.grant for each in driver.admit_all([({}, {})] * 250) if each.grant]

    eventually(lambda: send(one, other) or not waiting(driver))

    assert sorted(each.json["grant"] for each in desk.requests) == sorted(grants) != []


def test_the_waits_grow_and_retry_after_is_honoured_and_no_secret_is_shown(replica, desk, clock, caplog):
    caplog.set_level(logging.DEBUG)
    driver, sender = replica(notify=[hook(desk)])
    driver.command("halt")
    replies = [Reply(500), None, Reply(302, (("Location", "/x"),)), Reply(429, (("Retry-After", "90"),)), Reply()]
    desk.answer = lambda _: replies.pop(0)

    seen = []
    for seconds in (0, 0.7, 0.4, 1.4, 0.7, 2.9, 1.2, 89):
        clock.advance(seconds)
        send(sender)
        seen.append(len(desk.requests))

    assert seen == [1, 1, 2, 2, 3, 3, 4, 4]
    assert waiting(driver) == [(4, "it answered 429")]
    clock.advance(2)
    send(sender)
    assert waiting(driver) == []
    assert "hunter2" not in caplog.text


def test_a_destination_that_hangs_holds_up_no_other(replica, desk):
    with HelpDesk() as dead:
        dead.answer = lambda _: dead.hold()
        driver, sender = replica(notify=[hook(dead), hook(desk)])
        driver.command("halt")
        sender.send_due()
        assert dead.holding.wait(30)
        eventually(lambda: waiting(driver) == [(0, None)])

    assert desk.requests[0].json["type"] == "halted"


def test_a_message_that_is_always_refused_holds_up_no_other_and_expires(replica, desk, clock, caplog):
    driver, sender = replica(stages=LIVE, start_at="live", outputs={"actions": hook(desk)})
    desk.answer = lambda request: Reply(403 if request.json["task_id"] == "bad" else 200)
    for id in ("bad", "good"):
        driver.admit({"id": id})
        send(sender)
        clock.advance(2)
    assert [failure for _, failure in waiting(driver)] == ["it answered 403"]

    tried = len(desk.requests)
    clock.advance(20 * 60)
    send(sender)

    assert (waiting(driver), len(desk.requests)) == ([], tried)
    assert "expired undelivered: 1" in caplog.text


def test_what_a_dead_sender_had_leased_is_taken_over(replica, desk, clock):
    driver, sender = replica(notify=[hook(desk)])
    driver.command("halt")
    [lane] = queue.due_lanes(driver.database, ["replies"], clock())
    queue.take(driver.database, lane, clock())

    send(sender)
    assert desk.requests == []
    clock.advance(queue.LEASE_SECONDS)
    send(sender)
    assert len(desk.requests) == 1


def test_an_idle_sender_and_one_without_kafka_take_no_write_lock(replica, monkeypatch):
    driver, sender = replica(notify=[{"topic": "notices"}])
    driver.command("halt")
    locks = []
    monkeypatch.setattr(driver.database, "write", lambda: locks.append(1))

    send(sender)

    assert (locks, waiting(driver)) == ([], [(0, None)])


def test_chat_and_mail_get_text_as_text_and_are_tried_again(replica, desk, clock, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    url = desk.url.replace("http", "json")
    monkeypatch.setenv("PLAIN", f"{url}/hunter2/plain?rto=20")
    monkeypatch.setenv("HTML", f"{url}/hunter2/html?format=html&rto=20")
    driver, sender = replica(notify=[{"apprise": "${PLAIN}"}, {"apprise": "${HTML}"}])
    driver.command("halt", reason=r"<b>{{x}}</b> :smile: \n @everyone @Channel")
    desk.answer = lambda _: Reply(500)
    send(sender)
    assert waiting(driver) == [(1, "JSON could not be reached, or refused it")] * 2

    desk.answer = lambda _: Reply()
    clock.advance(2)
    send(sender)

    got = {each.path.rpartition("/")[2]: each.json["message"] for each in desk.requests[2:]}
    assert got["plain"].endswith("<b>{{x}}</b> :smile: \\n @\u200beveryone @\u200bChannel")
    assert "&lt;b&gt;" in got["html"]
    assert waiting(driver) == []
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("channel", "said"),
    [
        ({"webhook": "${UNSET}", "secret": "${SECRET}"}, "refers to ${UNSET}, which is not set"),
        ({"webhook": "${WRONG}", "secret": "${SECRET}"}, "the webhook ${WRONG}: this is not an http"),
        ({"webhook": "http://127.0.0.1/hunter2", "secret": "${WRONG}"}, "${WRONG} is not a signing secret"),
        ({"apprise": "${WRONG}"}, "notify[0], the Apprise URL with ${WRONG}: this is not a URL"),
    ],
)
def test_a_destination_that_cannot_work_is_named_without_its_secret(replica, desk, monkeypatch, channel, said):
    monkeypatch.setenv("WRONG", "hunter2!")
    driver, _ = replica(notify=[channel])

    with pytest.raises(InputError, match=re.escape(said)) as raised:
        verify_destinations(driver.file.contract, None)

    assert "hunter2" not in str(raised.value)


@pytest.mark.usefixtures("patient_clients")
def test_a_missing_topic_is_named_and_holds_up_no_other(replica, kafka, clock, caplog, monkeypatch):
    monkeypatch.setattr(publisher, "TOPIC_MS", 500)
    topic, settings = kafka.create_topic(), KafkaSettings(kafka.address)
    driver, sender = replica(kafka=settings, notify=[{"topic": f"{topic}x"}, {"topic": topic}])
    verify_destinations(driver.file.contract, None)
    assert "without --kafka" in caplog.text
    with pytest.raises(InputError, match=f'unknown topic "{topic}x"'):
        verify_destinations(driver.file.contract, settings)

    driver.command("halt")
    # A broker that is slow to name the other topic fails it too, until a later try.
    eventually(lambda: clock.advance(queue.LONGEST_BACK_OFF) or send(sender) or len(waiting(driver)) == 1)

    assert waiting(driver)[0][1] == f'the topic "{topic}x" does not exist, or no broker answers'


def test_the_table_of_notices_has_every_type():
    page = (Path(__file__).parents[3] / "docs/reference/notifications.md").read_text().partition("## Notices")[2]

    assert re.findall(r"^\| `(\w+)`", page, re.MULTILINE) == list(get_args(Notice))
