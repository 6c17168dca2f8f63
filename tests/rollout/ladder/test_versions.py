"""New versions: the long way, the short way, and models that change unannounced."""

import pytest

from shadow.errors import Refused
from tests.driver import DRAFT, SIMPLE

V1, V2, V3 = ({"kind": "recorded", "version": label} for label in ["v1", "v2", "v3"])
NEW_PROMPT = V2 | {"succeeds": "v1"}
OUTPUTS = {"drafts": "drafts", "actions": "actions"}
REFUND = {"refund": {"effect": "write"}}


@pytest.fixture
def driver(on_sqlite):
    """v1 is live on a tenth of two segments."""
    on_sqlite.serve(SIMPLE, start_at="canary", outputs=OUTPUTS, notify=[{"topic": "notices"}])
    on_sqlite.feed(tasks=[{"id": tag, "language": tag} for tag in ["de", "fr"]])
    return on_sqlite


def traffic(driver, tasks, quality=1.0, *, versions=("v1", "v2"), language="de", **decided):
    records = driver.generate(tasks, quality, language=language)
    decisions = [each | {"version": version, **decided} for each in records["decisions"] for version in versions]
    driver.feed(**records | {"decisions": decisions})
    driver.step()
    return [task["id"] for task in records["tasks"]]


def by_version(driver, kind, ids):
    sent = [(each["version"], each["task_id"]) for each in driver.messages(kind) if each["task_id"] in ids]
    assert len({id for _, id in sent}) == len(sent), "a task is for one version only"
    return {label: sum(version == label for version, _ in sent) for label, _ in sent}


def roles(driver):
    return {each.version: each.role for each in driver.report().versions}


def is_on_trial(driver):
    traffic(driver, 1, versions=[driver.report().version])
    return driver.segment("de").pool is not None


def veto(driver, version):
    driver.feed(reviews=[{"task_id": "de", "version": version, "veto": "wrong_target"}])


def test_the_old_version_stays_live_while_the_new_one_shows_its_drafts_and_then_hands_over(driver):
    driver.revise(agent=V2)
    ids = traffic(driver, 40, None)
    assert set(by_version(driver, "draft", ids)) == {"v1"}
    driver.answer(ids)
    driver.step()
    assert driver.segment("de").stage == "drafts"
    ids = traffic(driver, 100, None)
    assert (set(by_version(driver, "draft", ids)), set(by_version(driver, "grant", ids))) == ({"v1", "v2"}, {"v1"})
    driver.answer(ids)
    driver.step()
    assert set(by_version(driver, "grant", traffic(driver, 100, None))) == {"v2"}
    assert set(by_version(driver, "grant", traffic(driver, 100, None, language="fr"))) == {"v1"}


@pytest.mark.parametrize("rungs", [1, 2], ids=["drafts", "canary"])
def test_a_version_that_is_still_live_falls_by_its_own_gates_wherever_the_new_one_stands(driver, rungs):
    *lower, canary = driver.file.document["stages"]
    driver.revise(stages=[*lower, canary, canary | {"name": "wider", "percent": 50}])
    driver.command("promote", force=True)
    driver.revise(agent=V2)
    for _ in range(rungs):
        driver.command("promote", language="de", cohort="default", force=True)
    ids = traffic(driver, 200, None)
    drafts = by_version(driver, "draft", ids)
    assert drafts["v1"] == pytest.approx(drafts["v2"], abs=25)
    assert {label: driver.segment("de", version=label).gates[0].of for label in drafts} == drafts
    shown = [each["task_id"] for each in driver.messages("draft") if each["version"] == "v1"]
    driver.answer(shown, 0)
    driver.step()
    assert [(each["version"], each["stage"]) for each in driver.events("demoted")] == [("v1", "drafts")]


def test_a_new_prompt_waits_for_a_person_at_each_stage_that_asks_for_approval(driver):
    shadow, drafts, canary = driver.file.document["stages"]
    driver.revise(agent=NEW_PROMPT, stages=[shadow, drafts | {"approval": True}, canary | {"approval": True}])
    with pytest.raises(Refused, match="no stage is waiting"):
        driver.command("approve")
    traffic(driver, 200)
    for stage in ("drafts", "canary"):
        assert set(by_version(driver, "grant", traffic(driver, 60, None))) == {"v1"}
        assert driver.segment("de").reason.endswith(f"once a person has approved {stage}.")
        assert driver.messages("approval_wanted")[-1]["stage"] == stage
        driver.command("approve", by=f"lead of {stage}")
    assert set(by_version(driver, "grant", traffic(driver, 60, None))) == {"v2"}
    assert [each["approved_by"] for each in driver.events("opened")[-2:]] == ["lead of drafts", "lead of canary"]


def test_a_new_prompt_is_shown_on_a_quarter_of_the_tasks_and_takes_over_every_rung_on_their_pooled_proof(driver):
    driver.revise(agent=NEW_PROMPT)
    ids = traffic(driver, 400, None)
    shown = by_version(driver, "draft", ids)["v2"]
    assert shown == pytest.approx(100, abs=25)
    assert set(by_version(driver, "grant", ids)) == {"v1"}
    assert driver.segment("de").gates[0].of == shown
    driver.answer(ids)
    driver.step()
    assert driver.places() == {"de/default": "canary", "fr/default": "canary"}
    assert roles(driver) == {"v1": "idle", "v2": "agent"}


def test_one_segments_alarm_keeps_a_new_prompt_from_taking_over(driver):
    driver.revise(agent=NEW_PROMPT)
    driver.command("pause")
    traffic(driver, 70, 0, language="fr", versions=["v2"])
    traffic(driver, 1200)
    driver.command("resume")
    driver.step()
    assert (driver.segment("de").verdict, driver.segment("fr").verdict) == ("pass", "fail")
    assert set(driver.places().values()) == {"shadow"}


def test_a_new_prompt_does_not_take_over_a_rung_that_the_old_one_is_losing(driver):
    driver.revise(candidates=[V2])
    driver.revise(agent=NEW_PROMPT, candidates=[])
    records = driver.generate(200, language="de")
    driver.feed(**records | {"decisions": [each | {"version": "v1", "text": "No."} for each in records["decisions"]]})
    driver.feed(decisions=records["decisions"])
    driver.step()
    assert driver.places() == {"de/default": "drafts", "fr/default": "canary"}


@pytest.mark.parametrize(
    "change",
    [{"agent": NEW_PROMPT | {"model": "large"}}, {"agent": NEW_PROMPT, "tools": REFUND}, {"candidates": [V1]}],
    ids=["another model", "other tools", "the predecessor no longer serves"],
)
def test_there_is_no_short_way_with(driver, change):
    traffic(driver, 1, versions=["v1"], model="small")
    driver.revise(**{"agent": NEW_PROMPT} | change)
    assert not is_on_trial(driver)


def test_a_trial_ends_when_the_tools_change(driver):
    driver.revise(agent=NEW_PROMPT)
    assert is_on_trial(driver)
    driver.revise(tools=REFUND)
    assert not is_on_trial(driver)


def test_a_trial_ends_when_the_decisions_show_that_the_models_differ(driver):
    driver.revise(agent=NEW_PROMPT)
    traffic(driver, 1, versions=["v1"], model="small")
    assert is_on_trial(driver)
    traffic(driver, 1, versions=["v2"], model="large")
    assert not is_on_trial(driver)
    assert driver.events("trial_ended")[0]["reason"] == "it answers with large, and v1 with small"


def test_a_trial_starts_anew_when_a_gate_of_a_higher_rung_is_loosened(driver):
    def stages(bar):
        *lower, canary = driver.file.document["stages"]
        return [*lower, canary | {"gates": [{"metric": "agreed", "at_least": bar}]}]

    driver.revise(agent=NEW_PROMPT, stages=stages(0.99))
    traffic(driver, 200)
    driver.revise(stages=stages(0.8))
    driver.step()
    assert (driver.segment("de").stage, driver.segment("de").gates[0].of) == ("shadow", 0)


def test_a_prompt_that_succeeds_one_on_trial_is_on_trial_for_the_same_rungs(driver):
    driver.revise(agent=NEW_PROMPT)
    driver.revise(agent=V3 | {"succeeds": "v2"})
    traffic(driver, 200, versions=["v1", "v3"])
    assert set(driver.places().values()) == {"canary"}
    assert roles(driver) == {"v1": "idle", "v2": "idle", "v3": "agent"}


def test_a_new_prompt_is_no_way_round_a_veto(driver):
    veto(driver, "v1")
    driver.revise(agent=NEW_PROMPT)
    traffic(driver, 200)
    assert driver.segment("de").stage == "shadow"
    driver.command("clear")
    driver.step()
    assert driver.segment("de").stage == "canary"


def test_a_version_that_was_known_before_a_vetoed_one_is_still_later_when_it_replaces_it(driver):
    driver.revise(candidates=[V3])
    driver.revise(agent=V2)
    veto(driver, "v2")
    driver.revise(agent=V3, candidates=[])
    for _ in range(3):
        traffic(driver, 40, versions=["v3"])
    assert driver.segment("de").reason.endswith("It stays at drafts: a veto on v2 is still open.")
    with pytest.raises(Refused, match="a veto on v2 is still open"):
        driver.command("promote", force=True)


def test_a_veto_on_the_new_version_leaves_the_old_one_serving(driver):
    driver.revise(agent=V2)
    veto(driver, "v2")
    assert set(by_version(driver, "grant", traffic(driver, 100, None))) == {"v1"}


def test_going_back_to_the_first_version_does_not_lift_what_it_lost_by_start_at(driver):
    traffic(driver, 30, 0, versions=["v1"])
    driver.revise(agent=V2)
    traffic(driver, 30)
    driver.revise(agent=V1)
    traffic(driver, 1)
    assert driver.places() == {"de/default": "shadow", "fr/default": "canary"}


def test_another_model_under_the_same_label_is_a_new_version_that_starts_at_the_first_rung(driver):
    traffic(driver, 1, versions=["v1"], model="small")
    before = driver.counts("v1")
    ids = traffic(driver, 100, None, versions=["v1"], model="large")
    assert not by_version(driver, "grant", ids)
    assert (driver.segment("de", version="v1@large").stage, driver.counts("v1")) == ("shadow", before)
    driver.answer(ids)
    driver.step()
    traffic(driver, 30, versions=["v1"], model="large")
    assert set(by_version(driver, "grant", traffic(driver, 100, None, versions=["v1"], model="large"))) == {"v1@large"}
    assert len(driver.messages("model_changed")) == 1


def test_a_task_that_is_decided_under_two_live_models_is_granted_once(driver):
    traffic(driver, 1, versions=["v1"], model="small")
    for _ in range(2):
        traffic(driver, 30, versions=["v1"], model="large")
    ids = [f"twice{n}" for n in range(100)]
    decisions = [{"task_id": id, "text": DRAFT, "model": model} for id in ids for model in ["small", "large"]]
    driver.feed(tasks=[{"id": id, "language": "de"} for id in ids], decisions=decisions[:-50])
    driver.feed(decisions=decisions[-50::2])
    driver.feed(decisions=decisions[-49::2])
    assert by_version(driver, "grant", ids)


def test_a_model_that_the_contract_changes_is_on_the_ladder_even_if_it_was_retired_before(driver):
    traffic(driver, 1, versions=["v1"], model="small")
    traffic(driver, 1, versions=["v1"], model="large")
    driver.command("retire", version="v1@large")
    driver.revise(agent=V1 | {"model": "large"})
    traffic(driver, 30, versions=["v1"])
    assert (driver.report().version, driver.segment("de").stage) == ("v1@large", "drafts")
