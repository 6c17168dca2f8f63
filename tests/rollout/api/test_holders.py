"""Who holds a token is on record, and a token speaks for nobody else."""

import asyncio
from contextlib import closing

import pytest
from typer.testing import CliRunner

from rollout.cli import app
from rollout.contract.loader import load_contract
from rollout.migrations import open_database
from rollout.rollout import Rollout
from rollout.service.deployment import Deployment
from rollout.service.server import running
from tests.driver import Driver
from tests.samples.traffic import write_contract
from tests.sql import run_sql

REPLIES = "/v1/rollouts/replies"


@pytest.fixture
def api(start):
    api = start()
    api.post(f"{REPLIES}/tasks", json={"id": "t1"})
    api.post(f"{REPLIES}/decisions", json={"task_id": "t1", "text": "It was approved."})
    api.post(f"{REPLIES}/outcomes", json={"task_id": "t1", "text": "It was rejected."})
    return api


def holder(api, name, role="reviewer"):
    return {"Authorization": f"Bearer {api.post('/v1/tokens', json={'name': name, 'role': role}).json()['token']}"}


def review(api, token, **fields):
    return api.post(f"{REPLIES}/reviews", json={"task_id": "t1", **fields}, headers=token).json()["accepted"]


def correct(api):
    metric = api.get(REPLIES).json()["metrics"]["correct"]
    return "unknown" if metric["unknown"] else bool(metric["count"])


def authors(api):
    with api.app.state.database.read() as db:
        return [author for (author,) in run_sql(db, "SELECT author FROM reviews ORDER BY at")]


@pytest.mark.parametrize("name", ["maria", " MARIA", "maria for maria"])
def test_a_token_cannot_replace_the_review_of_another(api, name):
    maria, eve = holder(api, "maria"), holder(api, "eve")
    review(api, maria, correct=False)
    review(api, eve, by=name, correct=True)
    assert (correct(api), authors(api)) == ("unknown", ["maria", f"eve for {name}"])

    review(api, maria, by="Maria", correct=True)
    assert correct(api) is True


def test_a_token_cannot_withdraw_the_reading_of_another(api):
    review(api, holder(api, "maria"), checks={"same_meaning": False})
    eve = holder(api, "eve")
    review(api, eve, by="maria", checks={"same_meaning:withdrawn": True})
    review(api, eve, checks={"same_meaning": True})
    assert api.get(REPLIES).json()["metrics"]["agreed"]["count"] == 0


def test_the_people_behind_one_token_stay_apart_and_outvote_nobody(api):
    desk = holder(api, "desk")
    for name, verdict in (("ada", False), ("ben", True), ("cem", True)):
        review(api, desk, by=name, correct=verdict)
    assert correct(api) == "unknown"
    review(api, desk, by="ada", correct=True)
    assert correct(api) is True


def test_a_veto_and_a_command_are_logged_under_the_holder(api):
    eve = holder(api, "eve", "operator")
    review(api, eve, by="maria", veto="no_consent")
    assert api.get(f"{REPLIES}/audit", params={"event": "veto"}).json()[0]["actor"] == "eve for maria"
    assert api.post(f"{REPLIES}/clear", json={"reason": "fine", "by": "maria"}, headers=eve).status_code == 422


def test_a_rejected_review_keeps_its_holder_when_it_is_tried_again(api, start):
    assert review(api, holder(api, "eve"), by="maria", correct="splendid") == 0
    mended = start(inputs={"reviews": {"values": {"correct": {"splendid": True}}}})
    assert mended.post(f"{REPLIES}/dead-letters/retry").json()["still_rejected"] == 0
    assert authors(api) == ["eve for maria"]


def test_two_tokens_cannot_have_one_name_in_two_spellings(api):
    holder(api, "maria")
    refusal = api.post("/v1/tokens", json={"name": "Maria", "role": "reviewer"})
    assert (refusal.status_code, 'those of "maria"' in refusal.json()["detail"]) == (409, True)


def test_every_chain_tells_of_every_token_once_also_that_of_a_later_rollout(start, database_url, tmp_path, clock):
    api = start(database_url)
    holder(api, "maria")
    assert api.delete("/v1/tokens/maria").status_code == 200
    assert api.get(f"{REPLIES}/audit").json()[0]["event"] == "token_revoked"
    for words, event in (("add maria --role operator", "token_added"), ("revoke maria", "token_revoked")):
        assert CliRunner().invoke(app, ["token", *words.split(), "--by", "ada", "--db", database_url]).exit_code == 0
        assert api.get(f"{REPLIES}/audit").json()[0]["event"] == event

    async def serve_another():
        with closing(open_database(database_url)) as database:
            async with running(database, [load_contract(write_contract(tmp_path, name="later"))], Deployment()):
                pass

    asyncio.run(serve_another())
    with Driver(database_url, clock) as driver:
        for name in ("replies", "later"):
            driver.rollout = Rollout(driver.database, name)
            events = driver.events("token_added", "token_revoked")
            assert [(each["event"], each["actor"], each["name"], each["role"]) for each in events] == [
                ("token_added", "admin", "maria", "reviewer"),
                ("token_revoked", "admin", "maria", "reviewer"),
                ("token_added", "ada", "maria", "operator"),
                ("token_revoked", "ada", "maria", "operator"),
            ]
            assert not driver.rollout.verify_audit().breaks
