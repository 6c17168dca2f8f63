"""A contract that needs trying out is in force only if its sender was told so."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from rollout.applying import proposals
from rollout.applying.allowances import Applicant, set_allowance
from rollout.applying.contracts import apply_contract, store_proposal
from rollout.applying.proposals import take_proposals
from rollout.contract.allowance import Allowance
from rollout.contract.loader import parse_contract
from rollout.service.deployment import Deployment
from rollout.service.trials import try_proposal
from shadow.errors import Refused
from tests.servers.greenroom import eventually

TEAM = Applicant("bea", is_bound=True)


@pytest.fixture
def apply(driver):
    """Begins to apply a contract that names a topic. Gives its file, and the future of the answer."""
    driver.serve()
    set_allowance(driver.database, Allowance(rollout="replies", reads=["tickets"]), "admin", 0)
    file = parse_contract(json.dumps(driver.file.document | {"inputs": {"tasks": {"topic": "tickets"}}}))
    with ThreadPoolExecutor() as pool:
        yield lambda: (file, pool.submit(apply_contract, driver.database, file, TEAM, ""))


def taken(driver):
    [proposal] = eventually(lambda: take_proposals(driver.database))
    return proposal


def test_one_worker_takes_it_and_a_second_contract_has_to_wait(apply, driver):
    file, answer = apply()
    proposal = taken(driver)
    assert take_proposals(driver.database) == []
    with pytest.raises(Refused, match="another contract for replies is being tried out"):
        apply()[1].result()
    store_proposal(driver.database, file, proposal)
    assert answer.result().revision == driver.rollout.in_force()[0] == 2


def test_without_a_worker_it_is_withdrawn(apply, driver, monkeypatch):
    monkeypatch.setattr(proposals, "TAKEN_WITHIN", 0)
    with pytest.raises(Refused, match="no `greenroom serve` did; nothing is changed"):
        apply()[1].result()
    assert take_proposals(driver.database) == []


def test_a_worker_that_is_late_stores_nothing(apply, driver, monkeypatch):
    file, answer = apply()
    proposal = taken(driver)
    monkeypatch.setattr(proposals, "ANSWERED_WITHIN", 0)
    with pytest.raises(Refused, match="nothing is changed"):
        answer.result()
    with pytest.raises(Refused):
        store_proposal(driver.database, file, proposal)
    assert driver.rollout.in_force()[0] == 1


def test_an_allowance_that_is_narrowed_meanwhile_holds(apply, driver, tmp_path):
    _, answer = apply()
    proposal = taken(driver)
    set_allowance(driver.database, Allowance(rollout="replies"), "admin", 0)
    asyncio.run(try_proposal(driver.database, proposal, tmp_path, Deployment(), None))
    with pytest.raises(Refused, match="reads the topic tickets"):
        answer.result()
    assert driver.rollout.in_force()[0] == 1
