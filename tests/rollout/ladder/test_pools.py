"""Small segments that climb as one."""

import pytest

from tests.driver import SIMPLE

NORDIC = ["da", "no", "sv"]
POOLED = SIMPLE + f"pools: [{{name: nordic, languages: {NORDIC}}}]"


def traffic(driver, tasks, quality=1.0, languages=NORDIC):
    for language in languages:
        driver.traffic(tasks, quality, language=language)
    driver.step()


def stages(driver):
    return {each.language: each.stage for each in driver.report().segments}


def test_members_climb_on_their_pooled_evidence_one_rung_at_a_time(driver):
    driver.serve(POOLED)
    traffic(driver, 7, languages=[*NORDIC, "fi"])
    driver.step()
    assert stages(driver) == dict.fromkeys(NORDIC, "drafts") | {"fi": "shadow"}
    assert driver.events("promoted")[0]["reason"].startswith(
        "It shares its evidence with the pool nordic. People changed nothing in 21 of 21;"
    )


def test_a_replay_is_evidence_for_each_pool(driver):
    contract = POOLED.removesuffix("]") + ", {name: baltic, languages: [lt, lv]}]"
    for tasks, verdict in [(6, "hold"), (1, "pass")]:
        batches = [driver.generate(tasks, language=language) for language in [*NORDIC, "lt", "lv", "fi"]]
        driver.replay(contract, **{kind: [each for batch in batches for each in batch[kind]] for kind in batches[0]})
        assert driver.segment("da").verdict == verdict
    assert [driver.segment(language).gates[0].count for language in ["sv", "lt", "fi"]] == [21, 14, 7]


def test_a_member_whose_own_alarm_fires_leaves_the_pool_and_falls_alone(on_sqlite):
    driver = on_sqlite
    driver.serve(POOLED, start_at="canary")
    for _ in range(15):
        traffic(driver, 1, 0, ["da"])
        traffic(driver, 5, 1, ["no", "sv"])
    assert stages(driver) == {"da": "drafts", "no": "canary", "sv": "canary"}
    assert [each["language"] for each in driver.events("left_pool")] == ["da"]
    assert (driver.segment("da").pool, driver.segment("no").pool) == (None, "nordic")


def test_the_pools_alarm_moves_every_member_down(on_sqlite):
    driver = on_sqlite
    driver.serve(POOLED, start_at="canary")
    traffic(driver, 6, 0)
    assert (set(stages(driver).values()), driver.events("left_pool")) == ({"drafts"}, [])


@pytest.mark.parametrize("tasks_before", [0, 5])
def test_a_pool_earns_a_widened_stage_again(on_sqlite, tasks_before):
    driver = on_sqlite
    driver.serve(POOLED)
    for tasks in [7, 7, tasks_before]:
        traffic(driver, tasks)
    *lower, canary = driver.file.document["stages"]
    driver.revise(stages=[*lower, canary | {"percent": 20}])
    traffic(driver, 6)
    assert not driver.events("widened")
    traffic(driver, 6)
    assert [each["stage"] for each in driver.events("widened")] == ["canary"]


def test_a_member_that_is_rolled_back_does_not_climb_again_on_what_the_pool_had_gathered(on_sqlite):
    driver = on_sqlite
    lower = [{"name": "shadow", "mode": "shadow"}, {"name": "drafts", "mode": "draft"}]
    driver.serve(
        POOLED, stages=[*lower, {"name": "canary", "mode": "live", "budget": "unlimited", "languages": ["da"]}]
    )
    for _ in range(2):
        traffic(driver, 7)
    assert stages(driver)["da"] == "canary"
    driver.command("rollback", language="da")
    driver.step()
    assert set(stages(driver).values()) == {"drafts"}
