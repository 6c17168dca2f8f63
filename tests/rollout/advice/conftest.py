import json
from itertools import count

import pytest
from ruamel.yaml import YAML

from rollout.advice.report import build_advice
from rollout.topics.finding import update_topics
from tests.driver import SIMPLE, Driver


def advise(driver, **options):
    update_topics(driver.rollout)
    with driver.rollout.view() as view:
        return build_advice(view, **options)


@pytest.fixture
def replayed(tmp_path, clock):
    """Replay records into a new database, under `SIMPLE` with some keys changed, and give its driver."""
    drivers, numbers = [], count()

    def replay(records, **changes):
        drivers.append(driver := Driver(str(tmp_path / f"{next(numbers)}.db"), clock))
        driver.replay(json.dumps(YAML(typ="safe").load(SIMPLE) | changes), **records)
        return driver

    yield replay
    for driver in drivers:
        driver.database.close()


def with_lines(advice):
    """The stages of a contract into which the advice's lines were pasted."""
    return [{"name": "shadow", "mode": "shadow"} | YAML(typ="safe").load(advice.contract_lines)]
