"""A budget is a hard ceiling: under concurrency, across replicas, and through kill -9."""

import asyncio

import aiohttp
import pytest

from tests.samples.refunds import live_contract, refund
from tests.samples.traffic import write_contract
from tests.servers.greenroom import TOKEN
from tests.servers.server import HOST

ASKED = 2000
# A hundred refunds of 0.07 come to more than 7 in floating point.
BUDGETS = {"by-actions": {"actions": 100}, "by-amount": {"amount": 7}}


def admit_together(replicas, rollout, ids, on_answer=lambda: None):
    """Ask for all at once, spread over the replicas. Gives the answers that came, by task."""
    answers = {}

    async def admit(http, number, id):
        url = f"http://{HOST}:{replicas[number % len(replicas)].port}/v1/rollouts/{rollout}/admit"
        async with http.post(url, json=refund(id, 0.07), raise_for_status=True) as response:
            answers[id] = await response.json()
        on_answer()

    async def ask():
        sockets = aiohttp.TCPConnector(limit=500)  # The usual limit of open files is 1,024.
        async with aiohttp.ClientSession(connector=sockets, headers={"Authorization": f"Bearer {TOKEN}"}) as http:
            await asyncio.gather(*(admit(http, *each) for each in enumerate(ids)), return_exceptions=True)

    asyncio.run(ask())
    return answers


def grants_in(answers):
    assert all((answer["mode"] == "live") == bool(answer["grant"]) for answer in answers.values())
    return {id: answer["grant"] for id, answer in answers.items() if answer["grant"]}


def stored_grants(replica, rollout):
    return {each["task_id"]: each["grant"] for each in replica.get(f"rollouts/{rollout}/grants", limit=1000)}


@pytest.mark.parametrize(("database_url", "count"), [("postgres", 2), ("sqlite", 1)], indirect=["database_url"])
def test_exactly_the_budget_goes_live_and_a_kill_changes_nothing(serve, tmp_path, database_url, count):
    contracts = [
        write_contract(tmp_path, name=name, **live_contract(**budget)).rename(tmp_path / f"{name}.yaml")
        for name, budget in (BUDGETS | {"cut-short": {"actions": 700}}).items()
    ]
    replicas = [serve(*contracts, f"--db={database_url}", "--step-every=2") for _ in range(count)]
    ids, granted = [f"t{number}" for number in range(ASKED)], {}
    for replica in replicas:
        replica.ready()

    for name in BUDGETS:
        answers = admit_together(replicas, name, ids)
        granted[name] = grants_in(answers)
        assert (len(answers), len(granted[name])) == (ASKED, 100)
        assert sum("budget" in answer["reason"] for answer in answers.values()) == ASKED - 100

    # The first answer kills every replica, so the others are caught in the middle of granting.
    heard = admit_together(replicas, "cut-short", ids[:1000], lambda: [each.kill() for each in replicas])
    assert 0 < len(heard) < 1000
    for replica in [each.start() for each in replicas]:
        replica.ready()

    for name in BUDGETS:
        again = [*granted[name], *(f"later{number}" for number in range(100))]
        answers = admit_together(replicas[::-1], name, again)
        assert len(answers) == 200
        assert grants_in(answers) == stored_grants(replicas[0], name) == granted[name]
    after = grants_in(admit_together(replicas, "cut-short", ids[:1000]))
    assert len(after) == 700
    assert grants_in(heard).items() <= after.items() == stored_grants(replicas[0], "cut-short").items()
    assert float(replicas[0].report("by-amount")["stages"][1]["budget"]["amount_spent"]) == 7
