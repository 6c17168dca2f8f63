import asyncio

import pytest

from rollout.assurance.runs.ledger import Ledger
from rollout.assurance.runs.run import claim
from tests.driver import Driver


@pytest.fixture
def driver(tmp_path, clock):
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        yield driver


def test_a_run_whose_tasks_are_all_cancelled_keeps_its_answers_and_is_free_at_once(driver):
    driver.serve()
    run = claim(driver.rollout, driver.file, "drill", [])
    ledger = Ledger(driver.rollout, run)

    async def sit():
        async with ledger.held():
            ledger.add("first", "paid for")
            for task in asyncio.all_tasks():  # As `asyncio.run` does when a `KeyboardInterrupt` breaks its loop.
                task.cancel()
            await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(sit())

    assert claim(driver.rollout, driver.file, "drill", []) == run
    assert Ledger(driver.rollout, run).answers == {"first": "paid for"}
