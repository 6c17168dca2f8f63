"""The ladder's rules, one by one."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from shadow.errors import Refused
from tests.driver import SIMPLE, SUPPORT, Driver

DE, EN, FR = ({"language": tag, "cohort": cohort} for tag, cohort in [("de", "free"), ("en", "small"), ("fr", "big")])


def earn(driver, *segments, after="0", tasks=40):
    """Let the time pass, prove the gates of these segments, and take a step."""
    driver.wait(after)
    for segment in segments:
        driver.traffic(tasks, **segment)
    driver.step()


def climb_to_canary(driver, *others):
    driver.serve(SUPPORT)
    earn(driver, DE, *others)
    earn(driver, DE, *others, after="7d")
    driver.command("approve")


def test_each_segment_climbs_on_its_own_evidence(driver):
    driver.serve(SUPPORT)
    driver.traffic(500, **DE)
    driver.traffic(6, language="de", cohort="small")
    driver.read(driver.traffic(100, 0.2, **FR), same=False)
    driver.step()
    assert driver.places() == {"de/free": "drafts", "de/small": "shadow", "fr/big": "shadow"}
    assert (driver.segment("de", "small").verdict, driver.segment(**FR).verdict) == ("hold", "fail")


def test_evidence_earns_one_rung_only_also_when_its_outcomes_come_after_the_climb(driver):
    driver.serve(SIMPLE)
    driver.traffic(500)
    late = driver.traffic(100, None)
    driver.step()
    driver.answer(late)
    driver.step()
    segment = driver.segment()
    assert (segment.stage, segment.gates[0].of, segment.counts["unchanged"]) == ("drafts", 0, 600)


def test_a_stages_own_gates_replace_the_contracts_and_all_must_be_proven(driver):
    driver.serve(SUPPORT)
    driver.traffic(100, 0.8, **DE)
    assert [(gate.metric, gate.verdict) for gate in driver.segment(**DE).gates] == [("agreed", "pass")]
    driver.step()
    driver.wait("7d")
    driver.traffic(100, 0.8, **DE)
    segment = driver.segment(**DE)
    assert [(gate.metric, gate.verdict) for gate in segment.gates] == [("unchanged", "pass"), ("discarded", "hold")]
    assert segment.verdict == "hold"


def test_a_segment_stands_on_a_rung_for_as_long_as_the_stage_lasts(driver):
    driver.serve(SUPPORT)
    earn(driver, DE)
    earn(driver, DE, after="5d")
    segment = driver.segment(**DE)
    assert (segment.reason, segment.more_days) == (
        "German, free: too soon. The stage drafts lasts 7 days, with 2 days to go.",
        2,
    )
    driver.wait("2d")
    assert driver.segment(**DE).verdict == "pass"


def test_a_stage_opens_only_for_a_segment_that_it_lists_and_approval_is_asked_last(driver):
    driver.serve(SUPPORT)
    earn(driver, DE, EN)
    earn(driver, EN, after="7d")
    with pytest.raises(Refused, match="no stage is waiting for approval"):
        driver.command("approve")
    assert driver.segment(**EN).reason.endswith("drafts: the next stage that lists it, wider, is not open yet.")

    earn(driver, DE)
    assert driver.segment(**DE).reason.endswith("It stays at drafts: canary waits for a person's approval.")
    assert [stage.name for stage in driver.report().stages if stage.wants_approval] == ["canary"]
    assert driver.open_stages() == ["shadow", "drafts"]
    with pytest.raises(Refused, match="wider is not waiting"):
        driver.command("approve", stage="wider")

    driver.command("approve", by="lead", reason="the drafts read well")
    assert driver.places() == {"de/free": "canary", "en/small": "drafts"}
    approved, opened, promoted = driver.events()[-3:]
    assert (approved["actor"], approved["reason"], opened["approved_by"]) == ("lead", "the drafts read well", "lead")
    assert promoted["gates"][0] == {"metric": "unchanged", "verdict": "pass", "count": 40, "unknown": 0, "of": 40}


def test_a_segment_that_joins_at_a_later_stage_still_climbs_every_rung(driver):
    climb_to_canary(driver, EN, FR)
    earn(driver, DE, after="3d")
    assert driver.places() == {"de/free": "wider", "en/small": "canary", "fr/big": "drafts"}
    earn(driver, DE, tasks=80)
    assert driver.places() == {"de/free": "everyone", "en/small": "canary", "fr/big": "canary"}
    earn(driver, EN, FR, after="3d", tasks=80)
    earn(driver, EN, FR, tasks=80)
    assert set(driver.places().values()) == {"everyone"}
    climbed = [event["stage"] for event in driver.events("promoted") if event["language"] == "fr"]
    assert climbed == ["drafts", "canary", "wider", "everyone"]


def test_a_stage_stays_open_while_a_place_depends_on_it_and_must_then_be_approved_again(driver):
    climb_to_canary(driver, EN)
    earn(driver, DE, after="3d")
    driver.traffic(30, 0, **DE)
    driver.step()
    assert driver.places() == {"de/free": "drafts", "en/small": "canary"}
    assert driver.open_stages() == ["shadow", "drafts", "canary", "wider"]

    driver.traffic(30, 0, **EN)
    driver.step()
    assert driver.open_stages() == ["shadow", "drafts"]
    earn(driver, DE, after="7d")
    assert driver.segment(**DE).reason.endswith("canary waits for a person's approval.")


def test_an_alarm_leads_off_the_live_rungs_and_then_down_one_at_a_time(driver):
    driver.serve(SUPPORT, start_at="everyone")
    driver.traffic(200, **EN)
    driver.traffic(200, **DE)
    # On the last rung only the review share, one task in twenty, is evidence.
    for tasks, stage in [(400, "drafts"), (30, "shadow"), (30, "shadow")]:
        driver.read(driver.traffic(tasks, 0, **DE), same=False)
        assert driver.segment(**DE).verdict == "fail"
        driver.step()
        assert driver.places() == {"de/free": stage, "en/small": "everyone"}
    first, _ = driver.events("demoted")
    assert "Lately that share has run below 60% for longer than chance explains." in first["reason"]


def test_a_live_segment_that_nobody_watches_is_moved_down(driver):
    driver.serve(SIMPLE, start_at="canary")
    driver.traffic(11, None)
    driver.wait("71h")
    assert driver.segment().stage == "canary"
    driver.wait("1h")
    assert driver.segment().stage == "drafts"


def test_each_further_attempt_at_a_rung_starts_from_nothing_and_halves_alpha(driver):
    driver.serve(SIMPLE)
    for needed in [20, 24, 28]:
        assert not driver.report().segments or driver.segment().more_tasks == needed
        driver.traffic(needed - 1)
        driver.step()
        assert driver.segment().stage == "shadow"
        driver.traffic(1)
        driver.step()
        driver.traffic(11, 0)
        driver.step()
    assert [event["alpha"] for event in driver.events("promoted")] == pytest.approx([0.05, 0.025, 0.0125])
    assert "This is attempt 4 at shadow" in driver.segment().reason


def test_evidence_holds_from_the_second_that_its_newest_outcome_is_stale(driver, clock):
    driver.serve(SIMPLE)
    driver.feed(outcomes=[{"task_id": id, "at": "2999-01-01", "status": "unchanged"} for id in driver.traffic(1, None)])
    driver.traffic(100)
    clock.advance(7 * 86400)
    assert driver.segment().verdict == "pass"
    driver.wait("1s")
    assert driver.segment().reason == (
        "Unknown language, default: evidence too old. "
        "The newest outcome is from 2026-12-01T00:00:00Z, and evidence goes stale after 7 days."
    )


def test_one_subject_may_not_be_behind_too_much_of_the_evidence(driver):
    driver.serve(SIMPLE)
    driver.traffic(30, subject="chatty")
    driver.traffic(70)
    assert driver.segment().reason == (
        "Unknown language, default: too few customers. "
        "One customer accounts for 30 of the 100 tasks with a result, and the limit is 20%."
        " It needs about 50 more tasks."
    )
    driver.traffic(49)
    assert driver.segment().verdict == "hold"
    driver.traffic(1)
    assert driver.segment().verdict == "pass"


def test_a_failure_beats_everything_that_would_only_hold(driver):
    driver.serve(SIMPLE)
    driver.traffic(30, 0, subject="chatty")
    driver.wait("30d")
    assert driver.segment().verdict == "fail"


def test_gates_hold_while_most_records_of_a_kind_are_rejected(driver):
    driver.serve(SIMPLE)
    driver.traffic(30)
    driver.feed(outcomes=[{"ticket": number} for number in range(31)])
    driver.step()
    assert driver.segment().reason == (
        "Unknown language, default: records rejected. "
        "31 of the last 61 outcomes were rejected, so the mapping looks wrong. `greenroom dead-letters` shows why."
    )
    driver.traffic(1)
    assert driver.segment().verdict == "pass"


def test_a_live_rung_is_passed_only_once_min_live_of_its_grants_have_come_back_done(driver):
    live = {"name": "canary", "mode": "live", "budget": "unlimited", "percent": 50, "min_live": 5}
    driver.serve(SIMPLE, stages=[{"name": "drafts", "mode": "draft"}, live], start_at="canary")
    driver.traffic(100)
    granted = [(f"live{n}", answer.grant) for n in range(30) if (answer := driver.admit({"id": f"live{n}"})).grant]
    for (id, grant), status in zip(granted, ["done"] * 4 + ["failed", "partial", None, "done"], strict=False):
        assert driver.segment().verdict == "hold"
        reason = driver.segment().reason
        driver.redeem(grant)
        if status:
            driver.receipt(id, status)
    assert "4 of its grants have come back done, and canary asks for 5" in reason
    assert driver.segment().verdict == "pass"


def test_a_veto_rule_that_cannot_be_evaluated_holds_also_when_the_decision_comes_after_a_climb(driver):
    driver.serve(SIMPLE, tools={"refund": {"effect": "write", "amount": "amount", "never_above": 100}})
    driver.traffic(30)
    driver.feed(tasks=[{"id": "slow"}, {"id": "slower"}])
    driver.step()
    driver.feed(decisions=[{"task_id": "slow", "actions": [{"tool": "refund"}]}])
    driver.traffic(30)
    driver.step()
    assert driver.segment().stage == "drafts"
    assert "cannot be evaluated on 1 of its tasks" in driver.segment().reason

    driver.command("retry")
    driver.traffic(30)
    assert driver.segment().verdict == "pass"
    driver.feed(decisions=[{"task_id": "slower", "actions": [{"tool": "refund"}]}])
    assert driver.segment().verdict == "hold"


def test_a_task_dated_far_ahead_counts_from_its_arrival_so_that_its_window_closes(driver):
    driver.serve(SIMPLE)
    records = driver.generate(1, None, at="2999-01-01")
    for _ in range(2):
        driver.feed(**records)
        driver.wait("2d")
    assert (driver.counts(), driver.report().conflicts) == ({"tasks": 1, "no_outcome": 1}, 0)


def test_a_candidate_is_judged_and_stays_in_shadow(driver):
    driver.serve(SIMPLE, candidates=[{"kind": "recorded", "version": "v2"}])
    driver.traffic(30, version="v2")
    driver.step()
    assert driver.segment(version="v2").reason.endswith("It stays at shadow: only the contract's agent climbs.")
    assert driver.places("v1") == driver.places("v2") == {"und/default": "shadow"}


def test_a_replay_moves_nothing_and_a_service_goes_on_from_it(driver):
    driver.replay(SIMPLE, **driver.generate(30))
    assert (driver.segment().stage, driver.segment().verdict) == ("shadow", "pass")
    driver.serve(SIMPLE)
    driver.step()
    assert driver.segment().stage == "drafts"


def test_two_controllers_take_each_step_once(driver, database_url, clock):
    driver.serve(SIMPLE)
    together = Barrier(2, timeout=60)

    def step(controller):
        together.wait()
        controller.step()

    with Driver(database_url, clock) as other, ThreadPoolExecutor(2) as pool:
        other.serve(SIMPLE)
        for feeder, quality in [(driver, 1), (other, 1), (driver, 0), (other, 0)] * 2:
            feeder.feed(**driver.generate(40, quality))
            list(pool.map(step, [driver, other]))
    steps = [(event["event"], event["stage"]) for event in driver.events("opened", "promoted", "demoted", "closed")]
    assert steps == 2 * [
        *[("opened", "drafts"), ("promoted", "drafts"), ("opened", "canary"), ("promoted", "canary")],
        *[("demoted", "drafts"), ("closed", "canary"), ("demoted", "shadow"), ("closed", "drafts")],
    ]
