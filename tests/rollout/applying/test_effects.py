"""`diff` says what `apply` then does, and does none of it."""

import json
import time

import pytest

from rollout.applying.allowances import Applicant
from rollout.applying.contracts import apply_contract, diff_contract
from rollout.contract.loader import parse_contract
from rollout.ladder.versions import approve_stage
from rollout.migrations import declared_schema
from rollout.rollout import Rollout
from tests.driver import LIVE, live_stages, refund

ADMIN = Applicant("admin")
STAGES = live_stages(budget={"actions": 5, "per": "1d"}, languages=["de"])


@pytest.fixture
def change(driver):
    """Gives what a change does, having checked that its diff said just that."""
    driver.clock.now = time.time()
    driver.serve(LIVE, stages=STAGES, outputs={}, notify=[])
    assert driver.admit({"language": "de"}, actions=[refund(5)]).grant
    driver.traffic(3, language="fr")

    def stored():
        with driver.database.read() as db:
            return {name: db.rows(table.select()) for name, table in declared_schema().tables.items()}

    def change(**changes):
        file, before = parse_contract(json.dumps(driver.file.document | changes)), stored()
        said = diff_contract(driver.database, file, ADMIN)
        assert stored() == before
        assert apply_contract(driver.database, file, ADMIN, "a test") == said
        return said

    return change


def test_the_same_contract_changes_nothing(change, driver):
    found = change(outcome_window="72h")
    assert found.model_dump(exclude_defaults=True) == {"rollout": "refunds", "present": 1, "revision": 1}
    assert driver.events("revoked") == []


def test_a_tighter_limit_needs_nobody_and_revokes_the_unused_grants(change, driver):
    found = change(stages=live_stages(budget={"actions": 2, "per": "1d"}, languages=["de"]))
    assert (found.revision, found.changes) == (2, ["stages.canary.budget.actions: 5 becomes 2"])
    assert found.widens == found.needs_approval == found.starts_anew == []
    assert found.follows == ["Unused grants are revoked, and people get their tasks: 1."]
    assert [(each["actor"], each["reason"]) for each in driver.events("applied")] == [("admin", "a test")]


def test_wider_limits_are_named_and_wait(change, driver):
    found = change(stages=live_stages(budget={"actions": 50, "per": "1d"}, languages=["de", "fr"]))
    assert found.widens == [
        "canary: it adds French; its budget lets more be spent. "
        "The old limits stay until it is earned again or approved."
    ]
    assert "approves canary" in found.needs_approval[0]
    assert "v1 starts again on canary in 1 segment (German, default)" in found.starts_anew[0]
    assert driver.admit({"language": "fr"}).mode != "live"


def test_a_looser_gate_says_what_its_approval_will_start_anew(change, driver):
    found = change(gates=[{"metric": "unchanged", "at_least": 0.5}])
    assert found.changes == ["gates.unchanged.at_least: 0.8 becomes 0.5"]
    assert "The old terms apply until a person approves canary" in found.needs_approval[0]
    assert driver.events("restarted") == []
    driver.command("approve", stage="canary")
    restarted = sorted(each["stage"] for each in driver.events("restarted"))
    said = [f"Once it is approved, the evidence on {stage} starts anew: a gate is looser." for stage in restarted]
    assert sorted(found.starts_anew) == said != []


def test_another_mapping_starts_every_segment_anew(change):
    found = change(inputs={"tasks": {"fields": {"id": "ticket"}}})
    assert [each.rpartition(": ")[2] for each in found.starts_anew] == ["records are mapped differently."] * 2


def test_a_new_version_has_no_evidence_and_an_old_name_is_warned_of(change):
    assert (
        "v1 keeps its evidence, although agent.prompt changed" in change(agent=recorded("v1", prompt="p2")).follows[0]
    )
    found = change(agent=recorded("v2"))
    assert found.starts_anew == ["v2 begins as the agent, with no evidence on any stage."]
    assert found.follows == ["v1 goes on serving until v2 has earned its segments."]


def test_a_new_rollout_that_starts_live_says_so(change):
    found = change(name="vouchers")
    assert (found.present, found.revision) == (None, 1)
    assert found.widens == ["v1 starts on canary, in live mode, with no evidence, since start_at says so."]


def test_an_approval_that_is_cancelled_is_asked_for_again(change, driver):
    stages = [*STAGES, {"name": "all", "mode": "live", "budget": "unlimited", "approval": True}]
    change(stages=stages)
    driver.command("approve", stage="canary")
    with driver.rollout.transaction() as tx:
        approve_stage(tx, tx.state.version(), "all", "ada")
    assert change(stages=stages, owner="billing").needs_approval == [
        "The approval of all for v1, by ada, is cancelled. It has to be given again."
    ]


def test_a_shorter_retention_says_that_text_is_lost(change):
    assert "Customers' text that is older than 30 days is erased, for good." in (
        change(privacy={"retention": "30d"}).follows
    )
    assert change(privacy={"retention": "60d"}).follows == []


def test_start_at_is_said_to_move_nothing_once_a_rollout_has_begun(change):
    assert "start_at moves nothing" in change(start_at="drafts").follows[0]


def test_a_rollout_that_was_only_replayed_says_that_it_starts_live(change, driver):
    replayed = parse_contract(json.dumps(driver.file.document | {"name": "vouchers"}))
    with Rollout(driver.database, "vouchers").transaction(create=replayed):
        pass
    assert change(name="vouchers").widens == [
        "v1 starts on canary, in live mode, with no evidence, since start_at says so."
    ]


def recorded(version, **more):
    return {"kind": "recorded", "version": version, **more}
