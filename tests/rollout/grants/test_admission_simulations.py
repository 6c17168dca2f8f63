"""Generated traffic through a real rollout: a live agent that gets worse is moved down, and only where it does."""

import random
from statistics import median

import pytest

from tests.driver import DRAFT, LIVE, REWRITTEN, Driver, live_stages

pytestmark = pytest.mark.long

SEEDS = range(5)
GATES = [{"metric": "unchanged", "at_least": 0.8}, {"metric": "signal:reopened", "within": "1d", "at_most": 0.2}]


def run_a_while(driver, chance, tasks, **segments):
    """Each segment has its shares of drafts sent unchanged and of live tasks not reopened.

    Gives the first segment's tasks that people did, and those that went live.
    """
    made = {language: driver.generate(tasks, None, language=language) for language in segments}
    driver.feed(
        **{kind: [each for records in made.values() for each in records[kind]] for kind in ("tasks", "decisions")}
    )
    live, outcomes, signals = set(driver.carry_out()), [], []
    for language, (unchanged, solved) in segments.items():
        for id in (task["id"] for task in made[language]["tasks"]):
            if id not in live:
                outcomes.append({"task_id": id, "text": DRAFT if chance.random() < unchanged else REWRITTEN})
            elif chance.random() >= solved:
                signals.append({"task_id": id, "name": "reopened"})
    driver.feed(outcomes=outcomes, signals=signals)
    driver.wait("10m")
    went_live = sum(task["id"] in live for task in next(iter(made.values()))["tasks"])
    return {"people": tasks - went_live, "live": went_live}


def evidence_until_moved_down(path, clock, seed, fallen, evidence):
    chance, good, seen = random.Random(seed), (0.85, 0.85), 0
    with Driver(str(path / f"{seed}.db"), clock) as driver:
        driver.serve(LIVE, stages=live_stages(review_percent=50, gates=GATES))
        run_a_while(driver, chance, 400, de=good, en=good)
        while not (demoted := driver.events("demoted")):
            seen += run_a_while(driver, chance, 40, de=fallen, en=good)[evidence]
            assert seen < 1000
        assert seen and driver.places() == {"de/default": "drafts", "en/default": "canary"}
        return seen, {gate["metric"] for gate in demoted[0]["gates"] if gate["verdict"] == "fail"}


def test_drafts_that_fall_from_85_to_60_percent_are_caught_within_200_tasks(tmp_path, clock):
    runs = [evidence_until_moved_down(tmp_path, clock, seed, (0.6, 0.85), "people") for seed in SEEDS]
    assert median(seen for seen, _ in runs) <= 200
    assert all(failed == {"unchanged"} for _, failed in runs)


def test_reopened_tickets_are_caught_as_soon_though_the_drafts_stay_good(tmp_path, clock):
    runs = [evidence_until_moved_down(tmp_path, clock, seed, (0.85, 0.6), "live") for seed in SEEDS]
    assert median(seen for seen, _ in runs) <= 200
    assert all(failed == {"signal:reopened"} for _, failed in runs)
