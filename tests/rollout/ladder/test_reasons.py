"""No erasure reaches a reason, so it is redacted before it is stored or sent."""

import pytest

from rollout.upkeep.erasure import erase_subject
from shadow.errors import Refused
from tests.driver import LIVE, Driver, refund
from tests.sql import run_sql

REASON = "mia@example.com paid with 4111 1111 1111 1111 as KD-731904"
DANA = "dana@help.example.com"


@pytest.fixture
def driver(tmp_path, clock):
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        driver.serve(LIVE, privacy={"patterns": [r"KD-\d{6}"]})
        yield driver


def stored(driver, *but):
    with driver.rollout.view() as view:
        tables = {name for (name,) in run_sql(view.db, "SELECT name FROM sqlite_master WHERE type = 'table'")}
        return {name: repr(run_sql(view.db, f"SELECT * FROM {name}")) for name in tables.difference(but)}


def test_no_table_holds_what_a_command_said_of_a_customer_and_the_actor_keeps_their_address(driver):
    driver.admit({"id": "held"}, actions=[refund(900)])
    driver.command("approve", DANA, REASON, task_id="held")
    driver.feed(reviews=[{"task_id": "held", "by": DANA, "veto": "no_consent"}])
    for command in ("clear", "rollback", "pause", "halt"):
        driver.command(command, DANA, REASON)
    with pytest.raises(Refused):
        driver.command("pause", DANA, REASON)
    erase_subject(driver.rollout, "mia", DANA, REASON)

    leaks = ("@example.com", "1111 1111", "KD-731904")
    assert [name for name, rows in stored(driver).items() if any(each in rows for each in leaks)] == []
    [notice] = driver.messages("halted")
    assert notice["text"] == f"{DANA} halted the rollout: [mail1] paid with [card1] as [hidden1]"
    assert [each["reason"] for each in driver.events("veto")] == [f"raised by {DANA}"]
    assert driver.rollout.verify_audit().breaks == []


@pytest.mark.parametrize("never_above", [None, 5000], ids=["a refusal", "a veto"])
def test_a_card_number_given_as_an_amount_is_only_in_its_decision(driver, never_above):
    tool = {"effect": "write", "amount": "amount", "max_amount": 200, "never_above": never_above}
    driver.serve(LIVE, name="cards", tools={"refund": tool}, outputs={})

    assert driver.admit(actions=[refund(4222222222222)]).grant is None

    assert [name for name, rows in stored(driver, "decisions").items() if "4222222222222" in rows] == []
