import pytest


@pytest.fixture
def desk(driver):
    """A rollout that stays in shadow, begun on Tuesday 1 December 2026."""
    driver.serve(outcome_window="1h", stages=[{"name": "shadow", "mode": "shadow"}], notify=[{"topic": "notices"}])
    return driver
