"""A stage that takes on only sure decisions, or only some slices of the traffic."""

import json

import pytest
from ruamel.yaml import YAML

from rollout.pipeline.outlook import outlook_of
from shadow.errors import InputError
from shadow.records import Task
from tests.driver import DRAFT, LIVE, SIMPLE, live_stages, refund

SHADOW, DRAFTS = {"name": "shadow", "mode": "shadow"}, {"name": "drafts", "mode": "draft"}
CANARY = {"name": "canary", "mode": "live", "budget": "unlimited", "review_percent": 0.0001, "min_live": 0}
WITH_COVERAGE = [{"metric": "unchanged", "at_least": 0.8}, {"metric": "coverage", "at_least": 0.9}]


def sure(driver, tasks, quality, confidence, **fields):
    records = driver.generate(tasks, quality, **fields)
    return records | {"decisions": [each | {"confidence": confidence} for each in records["decisions"]]}


def arrive(driver, how, parts, **changes):
    records = {kind: [each for part in parts for each in part[kind]] for kind in ("tasks", "decisions", "outcomes")}
    if how == "replayed":
        driver.replay(json.dumps(YAML(typ="safe").load(SIMPLE) | changes), **records)
    else:
        driver.serve(SIMPLE, **changes)
        driver.feed(**records)


def codes(admission):
    return [each.code for each in admission.causes]


@pytest.mark.parametrize("how", ["streamed", "replayed"])
def test_a_decision_below_the_threshold_or_without_a_confidence_is_a_hand_off(driver, how):
    parts = [sure(driver, 30, 1, 0.9), sure(driver, 12, 0, 0.89), sure(driver, 5, 0, None), sure(driver, 3, 0, "high")]
    arrive(driver, how, parts, gates=WITH_COVERAGE, stages=[SHADOW | {"min_confidence": 0.9}])
    assert (driver.counts()["unchanged"], driver.counts()["handed_off"]) == (30, 20)
    gates = [(each.count, each.of, each.verdict) for each in driver.segment().gates]
    assert gates == [(30, 30, "pass"), (30, 50, "fail")]


@pytest.mark.parametrize("how", ["streamed", "replayed"])
def test_only_the_tasks_of_a_stages_slices_are_evidence_each_under_its_own_threshold(driver, how):
    only = [{"topic": "parcel"}, {"words": ["Überweisung storno"], "min_confidence": 0.7}]
    parts = [
        sure(driver, 20, 1, None, topic=" parcel "),
        sure(driver, 10, 1, 0.7, input={"body": "Storno der uberweisung, bitte"}),
        sure(driver, 4, 0, 0.6, input="Storno der Überweisung"),
        sure(driver, 40, 0, 1, topic="refund", input="Storno"),
        sure(driver, 3, 0, 1, language="de"),
    ]
    arrive(driver, how, parts, stages=[SHADOW | {"only": only}])
    assert [(each.count, each.of, each.verdict) for each in driver.segment().gates] == [(30, 30, "pass")]
    assert driver.segment("de").gates[0].of == 0
    # What is left out is still compared, so that advice can tell when it is ready.
    assert (driver.counts()["discarded"], driver.counts()["handed_off"]) == (43, 4)


def test_a_low_confidence_hides_neither_an_error_nor_a_veto(on_sqlite):
    on_sqlite.serve(LIVE, stages=[DRAFTS | {"min_confidence": 0.9}, CANARY])
    on_sqlite.admit(error="timeout", confidence=0.1)
    assert on_sqlite.counts()["agent_errors"] == 1
    on_sqlite.admit(actions=[refund(9000)], confidence=0.1)
    assert on_sqlite.segment().verdict == "fail"


def test_a_review_of_a_decision_below_the_threshold_counts_for_no_gate(on_sqlite):
    on_sqlite.serve(SIMPLE, gates=[{"metric": "correct", "at_least": 0.8}], stages=[SHADOW | {"min_confidence": 0.9}])
    for confidence, correct in ((0.9, True), (0.5, False)):
        records = sure(on_sqlite, 10, 1, confidence)
        on_sqlite.feed(**records, reviews=[{"task_id": each["id"], "correct": correct} for each in records["tasks"]])
    assert [(each.count, each.of) for each in on_sqlite.segment().gates] == [(10, 10)]


def test_only_a_sure_decision_is_granted(driver):
    driver.serve(LIVE, stages=live_stages(min_confidence=0.8))
    assert driver.admit(confidence=0.8).grant
    unsure, silent = driver.admit(confidence=0.79), driver.admit()
    assert (unsure.mode, unsure.grant, codes(unsure)) == ("draft", None, ["handed_off"])
    assert unsure.reason == "its confidence is 0.79, and canary asks for 0.8"
    assert silent.reason == "it states no confidence, and canary asks for 0.8"
    assert driver.counts()["handed_off"] == 2


def test_a_live_stage_takes_on_no_more_than_was_proven_below_it(on_sqlite):
    on_sqlite.serve(LIVE, stages=[DRAFTS | {"min_confidence": 0.8, "only": [{"topic": "parcel"}]}, CANARY])
    assert on_sqlite.admit({"topic": "parcel"}, confidence=0.9).grant
    assert codes(on_sqlite.admit({"topic": "parcel"}, confidence=0.5)) == ["handed_off"]
    other = on_sqlite.admit({"topic": "refund"}, confidence=1)
    assert (other.mode, codes(other)) == ("shadow", ["not_picked"])
    assert "none of the slices" in other.reason


def test_a_task_that_a_live_stage_leaves_out_still_gets_its_draft(on_sqlite):
    on_sqlite.serve(LIVE, stages=live_stages(only=[{"topic": "parcel"}]))
    assert on_sqlite.admit({"topic": "refund"}).mode == "draft"
    assert [each["text"] for each in on_sqlite.messages("draft")] == [DRAFT]
    with on_sqlite.rollout.view() as view:
        assert [outlook_of(view, Task("t", topic=each)).mode for each in ("parcel", None)] == ["live", "draft"]


def test_a_change_of_the_threshold_or_the_slices_starts_the_evidence_anew(on_sqlite):
    a, b = {"topic": "a"}, {"topic": "b"}
    on_sqlite.serve(SIMPLE, stages=[SHADOW])
    for limits, restarts in [
        ({"min_confidence": 0.5}, True),
        ({"min_confidence": 0.6}, True),
        ({"min_confidence": 0.6, "lasts": "1h"}, False),
        ({"only": [a, b]}, True),
        ({"only": [b, a]}, False),
        ({"only": [a]}, True),
    ]:
        on_sqlite.feed(**sure(on_sqlite, 5, 1, 1, topic="a"))
        on_sqlite.revise(stages=[SHADOW | limits])
        assert (on_sqlite.segment().gates[0].of == 0) == restarts, limits


@pytest.mark.parametrize("rung", [0, 1], ids=["stated below", "stated on the live stage"])
@pytest.mark.parametrize(
    ("was", "now"),
    [
        ({"min_confidence": 0.9}, {"min_confidence": 0.5}),
        ({"min_confidence": 0.9}, {}),
        ({"only": [{"topic": "a"}]}, {"only": [{"topic": "a"}, {"topic": "b"}]}),
        ({"only": [{"topic": "b", "min_confidence": 0.9}]}, {"only": [{"topic": "b"}]}),
        ({"only": [{"language": "und"}]}, {"only": [{"topic": "b"}]}),
        ({"only": [{"words": ["parcel"]}]}, {"only": [{"words": ["parcel", "refund"]}]}),
    ],
)
def test_what_a_revision_adds_goes_live_only_once_the_stage_is_widened(on_sqlite, rung, was, now):
    def stages(limits):
        return [stage | (limits if at == rung else {}) for at, stage in enumerate([DRAFTS, CANARY])]

    task = {"topic": "b", "language": "en", "input": "A refund, please"}
    on_sqlite.serve(LIVE, stages=stages(was))
    on_sqlite.propose(stages=stages(now))
    assert not on_sqlite.admit(task, confidence=0.6).grant
    on_sqlite.command("approve", stage="canary")
    assert on_sqlite.admit(task, confidence=0.6).grant


def test_no_segment_earns_a_wider_selection_for_another(on_sqlite):
    def stages(dutch):
        only = [{"language": "de", "min_confidence": 0.9}, {"language": "nl", "min_confidence": dutch}]
        return [DRAFTS | {"only": only}, CANARY | {"review_percent": 50}]

    on_sqlite.serve(LIVE, stages=stages(0.9))
    on_sqlite.feed(**sure(on_sqlite, 2, 1, 1, language="nl"))
    on_sqlite.propose(stages=stages(0.1))
    for language, is_widened in (("de", False), ("nl", True)):
        on_sqlite.feed(**sure(on_sqlite, 150, 1, 0.95, language=language))
        on_sqlite.step()
        assert bool(on_sqlite.events("widened")) == is_widened


def test_a_less_sure_copy_of_a_granted_decision_is_not_told_to_go_ahead(on_sqlite):
    on_sqlite.serve(LIVE, stages=live_stages(min_confidence=0.8))
    assert on_sqlite.admit({"id": "t"}, confidence=0.9).grant
    assert codes(on_sqlite.admit({"id": "t"}, confidence=0.1)) == ["differs"]


@pytest.mark.parametrize("written", [0.85, "0.85", " 0,85", "85%", "85,0 %"])
def test_a_confidence_is_read_as_people_write_it(on_sqlite, written):
    on_sqlite.serve(LIVE, stages=live_stages(min_confidence=0.86))
    assert on_sqlite.admit(confidence=written).reason.startswith("its confidence is 0.85,")


def test_a_narrower_selection_applies_at_once_and_asks_for_no_approval(on_sqlite):
    on_sqlite.serve(LIVE, stages=live_stages(only=[{"topic": "a"}, {"topic": "b"}]))
    on_sqlite.propose(stages=live_stages(only=[{"topic": "a", "cohort": "default"}], min_confidence=0.5))
    assert not on_sqlite.events("approval_wanted")
    assert [bool(on_sqlite.admit({"topic": each}, confidence=1).grant) for each in "ab"] == [True, False]


def test_a_slice_of_a_regions_language_takes_its_tasks_alone_and_lets_their_segment_climb(on_sqlite):
    on_sqlite.serve(SIMPLE, stages=[SHADOW | {"only": [{"language": "pt-BR"}]}, DRAFTS])
    on_sqlite.traffic(40, language="pt-BR")
    on_sqlite.traffic(40, 0, language="pt-PT")
    on_sqlite.traffic(40, 0, language="pt")
    on_sqlite.step()
    assert on_sqlite.places() == {"pt/default": "drafts"}


def test_a_segment_that_no_slice_lists_says_so_and_does_not_hold_up_a_new_version(on_sqlite):
    stages = [SHADOW, DRAFTS | {"only": [{"language": "de"}]}, CANARY]
    on_sqlite.serve(SIMPLE, stages=stages, upgrade={"percent": 100}, start_at="drafts")
    on_sqlite.traffic(5, language="de")
    on_sqlite.traffic(5, language="fr")
    assert on_sqlite.segment("fr").reason.endswith("can fit the `only` of drafts, so they all stay with people.")
    on_sqlite.revise(agent={"kind": "recorded", "version": "v2", "succeeds": "v1"})
    on_sqlite.traffic(5, 0, language="fr", version="v2")
    on_sqlite.traffic(40, language="de", version="v2")
    on_sqlite.step()
    assert on_sqlite.places("v2")["de/default"] == "drafts"


@pytest.mark.parametrize(
    ("stages", "cause"),
    [
        ([SHADOW | {"min_confidence": 90}], "at most 1, such as 0.9, not 90"),
        ([SHADOW | {"min_confidence": True}], "min_confidence"),
        ([SHADOW | {"min_confidence": 0.9}, CANARY | {"min_confidence": 0.5}], "proves nothing of decisions below 0.9"),
        ([SHADOW | {"only": [{"min_confidence": 0.9}]}], "needs a language, a cohort, a topic or words"),
        ([SHADOW | {"only": [{"words": ["?!"]}]}], "has no words"),
        ([SHADOW | {"only": [{"topics": "a"}]}], 'did you mean "topic"'),
    ],
)
def test_a_limit_that_cannot_be_meant_is_refused(on_sqlite, stages, cause):
    with pytest.raises(InputError, match=cause):
        on_sqlite.serve(SIMPLE, stages=stages)


def test_a_confidence_that_is_no_share_is_rejected_with_its_cause(on_sqlite):
    on_sqlite.serve(SIMPLE)
    [rejection] = on_sqlite.batch(decisions=[{"task_id": "t", "text": "Hi", "confidence": 85}]).rejections
    assert rejection.cause == "confidence must be from 0 to 1, such as 0.85, not 85"


def test_a_copy_of_what_was_stored_without_topic_and_confidence_is_no_conflict(on_sqlite):
    on_sqlite.serve(SIMPLE)
    on_sqlite.feed(tasks=[{"id": "t"}], decisions=[{"task_id": "t", "text": "Hi"}])
    on_sqlite.feed(tasks=[{"id": "t", "topic": "a"}], decisions=[{"task_id": "t", "text": "Hi", "confidence": 0.5}])
    assert on_sqlite.report().conflicts == 0
    on_sqlite.feed(decisions=[{"task_id": "t", "text": "Bye"}])
    assert on_sqlite.report().conflicts == 1
