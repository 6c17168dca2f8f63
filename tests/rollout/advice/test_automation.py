"""Which slices are advised, and that the lines which come with them do what they say."""

import random

import pytest

from rollout.pipeline.outlook import outlook_of
from rollout.upkeep.erasure import apply_retention
from shadow.records import Task
from shadow.times import DAY
from tests.driver import LIVE, SIMPLE, live_stages
from tests.rollout.advice.conftest import advise, with_lines
from tests.samples.topic_traffic import DRAFT, REWRITTEN, joined, topic_traffic

GOOD = [f"good {number}" for number in range(5)]
SHADOW = {"name": "shadow", "mode": "shadow"}
AGREED = [{"metric": "agreed", "at_least": 0.8}]


def topics(advice):
    return sorted(each.topic for each in advice.automate)


def calibrated(tasks, seed=0, first=0, **fields):
    """An agent that is right as often as its confidence says."""
    rng, records = random.Random(seed), topic_traffic({None: 1}, tasks, first=first, **fields)
    for decision, outcome in zip(records["decisions"], records["outcomes"], strict=True):
        decision["confidence"] = round(rng.uniform(0.3, 1), 3)
        outcome["text"] = DRAFT if rng.random() < decision["confidence"] else REWRITTEN
    return records


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_five_good_topics_among_fifty_and_ranks_the_planted_fault_first(replayed, seed):
    qualities = {f"at the bar {n}": 0.8 for n in range(44)} | dict.fromkeys(GOOD, 0.96) | {"refund": 0.4}
    advice = advise(replayed(topic_traffic(qualities, 150, seed, mended=["refund"])))
    assert topics(advice) == GOOD
    assert advice.share == pytest.approx(0.1)
    fault = advice.fix_first[0]
    assert (fault.topic, fault.is_proven, fault.of) == ("refund", True, 150)
    assert fault.to_win == pytest.approx(60, abs=15)
    assert [(each.description, each.tasks) for each in fault.changes] == [("changed a figure", fault.count)]
    assert not any(each.is_proven for each in advice.fix_first[1:])


def test_the_json_has_null_for_each_limit_that_a_slice_lacks(driver):
    driver.replay(**topic_traffic({"parcel": 1, "refund": 0}, 60, language="de"))
    [slice] = advise(driver).model_dump()["automate"]
    limits = {"language": None, "cohort": None, "topic": "parcel", "min_confidence": None}
    assert slice.items() >= (limits | {"share": 0.5, "count": 60, "of": 60}).items()


def test_a_good_average_does_not_carry_a_topic_that_is_proven_bad(replayed):
    advice = advise(replayed(topic_traffic(dict.fromkeys(GOOD, 0.98) | {"refund": 0.3}, 200)))
    assert topics(advice) == GOOD
    assert "Not advised: all tasks, since it includes “refund”, which is proven to miss the bar." in advice.notes


def test_a_topic_that_is_bad_in_one_language_is_advised_only_in_the_other(replayed):
    english = topic_traffic({"parcel": 0.99, "refund": 0.5}, 400, language="en")
    dutch = topic_traffic({"parcel": 0.4, "refund": 0.5}, 30, first=1000, language="nl")
    assert [each.where for each in advise(replayed(joined(english, dutch))).automate] == ["“parcel” in English"]


def test_an_agent_that_is_good_everywhere_needs_no_lines(replayed):
    advice = advise(replayed(topic_traffic(dict.fromkeys(GOOD, 0.97), 100)))
    assert ([each.where for each in advice.automate], advice.share, advice.contract_lines) == (["all tasks"], 1, None)


def test_the_pasted_lines_make_the_ladder_count_what_the_advice_counted(replayed):
    name = 'a "topic": with {signs}, \u202e and 日本語'
    records = joined(
        calibrated(1500, language="no", cohort="007"),
        topic_traffic({name: 1, "other": 0.5}, 100, first=2000, language="de"),
    )
    advice = advise(replayed(records))
    assert [(each.language, each.topic) for each in advice.automate] == [("no", None), ("de", name)]
    assert 0.6 <= advice.automate[0].min_confidence <= 0.85

    again = replayed(records, stages=with_lines(advice))
    for slice, segment in zip(advice.automate, [again.segment("no", "007"), again.segment("de")], strict=True):
        assert (segment.verdict, segment.gates[0].count, segment.gates[0].of) == ("pass", slice.count, slice.of)
    assert advise(again).automate == advice.automate


def test_a_threshold_in_force_does_not_keep_advice_from_lowering_it(replayed):
    records = calibrated(1500)
    free = advise(replayed(records))
    assert free.contract_lines == f"min_confidence: {free.automate[0].min_confidence}"
    strict = replayed(records, stages=[{"name": "shadow", "mode": "shadow", "min_confidence": 0.97}])
    assert advise(strict).automate == free.automate


def test_reviews_of_the_sure_decisions_prove_no_lower_threshold(replayed):
    records = calibrated(600)
    sure = [each["task_id"] for each in records["decisions"] if each["confidence"] >= 0.9]
    records["reviews"] = [{"task_id": id, "correct": True} for id in sure]
    stages = [{"name": "shadow", "mode": "shadow", "min_confidence": 0.9}]
    [slice] = advise(replayed(records, stages=stages, gates=[{"metric": "correct", "at_least": 0.8}])).automate
    assert slice.min_confidence >= 0.88


def test_erased_decisions_below_the_threshold_are_not_taken_to_be_as_good_as_the_sure_ones(on_sqlite):
    on_sqlite.serve(SIMPLE, stages=[SHADOW | {"min_confidence": 0.9}], privacy={"retention": "7d"})
    for quality, confidence in ((1, 0.95), (0, 0.3)):
        records = on_sqlite.generate(100, quality)
        on_sqlite.feed(**records | {"decisions": [each | {"confidence": confidence} for each in records["decisions"]]})
    on_sqlite.wait("9d")
    apply_retention(on_sqlite.rollout)
    assert advise(on_sqlite).contract_lines == "min_confidence: 0.95"


def test_reviews_of_a_stages_slices_prove_nothing_of_the_tasks_that_it_leaves_out(on_sqlite):
    stages = [SHADOW | {"only": [{"topic": "parcel"}]}]
    on_sqlite.serve(SIMPLE, stages=stages, gates=[{"metric": "correct", "at_least": 0.8}])
    on_sqlite.feed(reviews=[{"task_id": id, "correct": True} for id in on_sqlite.traffic(60, topic="parcel")])
    on_sqlite.traffic(100, 0, topic="refund")
    assert [each.where for each in advise(on_sqlite).automate] == ["“parcel”"]


def test_the_sample_of_a_stages_slices_proves_nothing_of_the_tasks_that_it_leaves_out(on_sqlite):
    drafts, canary = live_stages(percent=1, read_percent=50)
    on_sqlite.serve(LIVE, stages=[drafts | {"only": [{"topic": "parcel"}]}, canary], gates=AGREED)
    on_sqlite.reworded(100, topic="refund")
    on_sqlite.read(on_sqlite.reworded(150, topic="parcel"))
    advice = advise(on_sqlite)
    assert [each.where for each in advice.automate] == ["“parcel”"]
    assert "100 of its tasks are unread" in advice.notes[0]
    assert advice.to_read[0].where == "all tasks"


def test_the_sample_of_one_segment_proves_nothing_of_another(on_sqlite):
    on_sqlite.serve(LIVE, stages=live_stages(percent=1, read_percent=50, languages=["en"]), gates=AGREED)
    on_sqlite.reworded(100, topic="parcel", language="nl")
    on_sqlite.read(on_sqlite.reworded(150, topic="parcel", language="en"))
    assert [each.language for each in advise(on_sqlite).automate] == ["en"]


def test_a_threshold_is_not_advised_where_it_would_break_the_gate_on_coverage(replayed):
    gates = [{"metric": "unchanged", "at_least": 0.8}, {"metric": "coverage", "at_least": 0.8}]
    assert advise(replayed(calibrated(1500), gates=gates)).automate == []


def test_a_slice_has_to_meet_the_gates_of_every_stage_up_to_the_first_live_one(replayed):
    stages = [
        {"name": "shadow", "mode": "shadow"},
        {"name": "canary", "mode": "live", "budget": "unlimited", "gates": [{"metric": "unchanged", "at_least": 0.95}]},
    ]
    advice = advise(replayed(topic_traffic({"fair": 0.9, "flawless": 1, "bad": 0}, 400), stages=stages))
    assert (topics(advice), advice.bar) == (["flawless"], 0.95)


def test_a_found_topic_comes_with_words_by_which_a_stage_knows_it(replayed, on_sqlite):
    requests = {
        "parcel": ["Where is my parcel {}?", "My parcel {} has not come", "Tracking for parcel {} shows nothing"],
        "refund": ["I want a refund of {}", "Refund my {} euros", "When is the refund of {} paid?"],
    }
    records = topic_traffic({"parcel": 0.99, "refund": 0.3}, 300, language="en")
    for number, task in enumerate(records["tasks"]):
        task["input"] = requests[task.pop("topic")][number % 3].format(number)
    advice = advise(replayed(records))
    assert advice.share == 0.5
    assert all(each.words for each in advice.automate)

    on_sqlite.serve(
        LIVE,
        stages=[*with_lines(advice), {"name": "canary", "mode": "live", "budget": "unlimited", "review_percent": 1e-4}],
    )
    with on_sqlite.rollout.view() as view:
        modes = [
            outlook_of(view, Task("new", language="en", input=texts[0].format(1))).mode for texts in requests.values()
        ]
    assert modes == ["live", "shadow"]


def test_what_is_unknown_counts_against_a_slice(replayed):
    records = topic_traffic({"parcel": 1}, 400, at="2026-11-01")
    records["outcomes"] = records["outcomes"][::2]
    records["tasks"].append({"id": "last", "at": "2026-11-20"})
    assert advise(replayed(records)).automate == []


def test_the_pending_end_of_a_stream_does_not_hide_what_its_start_proves(on_sqlite):
    on_sqlite.serve(SIMPLE)
    on_sqlite.traffic(100, 0.99)
    on_sqlite.clock.advance(60)
    on_sqlite.traffic(200, None)
    assert [(each.count, each.of) for each in advise(on_sqlite).automate] == [(99, 300)]


def test_a_slice_that_waits_for_its_outcomes_is_not_called_lucky(on_sqlite):
    on_sqlite.serve(SIMPLE)
    on_sqlite.traffic(5)
    on_sqlite.traffic(95, None)
    assert "95 of its 100 tasks have no result" in advise(on_sqlite).notes[0]


def test_unread_tasks_prove_nothing_until_people_have_read_the_oldest(on_sqlite):
    on_sqlite.serve(SIMPLE, gates=AGREED)
    oldest = on_sqlite.reworded(60)
    on_sqlite.clock.advance(60)
    on_sqlite.reworded(200)
    advice = advise(on_sqlite)
    assert advice.automate == []
    assert "260 of its tasks are unread" in advice.notes[0]
    on_sqlite.read(oldest)
    assert [(each.count, each.of) for each in advise(on_sqlite).automate] == [(60, 260)]


def test_the_turns_of_a_few_conversations_are_no_proof(replayed):
    records = topic_traffic({"parcel": 1}, 200)
    assert advise(replayed(records)).automate
    for number, task in enumerate(records["tasks"]):
        task["thread"] = f"chat {number % 8}"
    assert advise(replayed(records)).automate == []


def test_one_customers_tasks_are_no_proof(replayed):
    advice = advise(replayed(topic_traffic({"parcel": 1}, 200, subject="c1")))
    assert advice.automate == []
    assert "one customer's" in advice.notes[0]


def test_a_good_past_does_not_make_up_for_a_fall(on_sqlite):
    on_sqlite.serve(SIMPLE)
    on_sqlite.traffic(1000)
    on_sqlite.clock.advance(60)
    on_sqlite.traffic(30, 0)
    advice = advise(on_sqlite)
    assert advice.automate == []
    assert "its latest tasks fall short" in advice.notes[0]


def test_a_segment_that_was_moved_down_for_its_live_tasks_is_not_advised_on_its_good_drafts(on_sqlite):
    gates = [{"metric": "unchanged", "at_least": 0.8}, {"metric": "signal:reopened", "within": "3d", "at_most": 0.1}]
    on_sqlite.serve(LIVE, stages=live_stages(review_percent=50), gates=gates)
    for language in ("de", "en"):
        on_sqlite.traffic(150, language=language)
    on_sqlite.clock.advance(60)
    on_sqlite.admit_all([({"language": "de"}, {})] * 60)
    assert {each.language for each in advise(on_sqlite).automate} == {"de", "en"}
    on_sqlite.feed(signals=[{"task_id": id, "name": "reopened"} for id in on_sqlite.carry_out()])
    on_sqlite.step()
    advice = advise(on_sqlite)
    assert [each.language for each in advice.automate] == ["en"]
    assert "was moved down from canary on 2026-12-01, by the gate on signal:reopened" in advice.notes[0]


def test_a_segment_that_a_person_rolled_back_is_not_advised_until_it_is_live_again(on_sqlite):
    on_sqlite.serve(LIVE, stages=live_stages(review_percent=50))
    on_sqlite.traffic(150)
    on_sqlite.command("rollback")
    assert "by a person" in advise(on_sqlite).notes[0]
    on_sqlite.traffic(60)
    on_sqlite.step()
    assert (on_sqlite.segment().stage, advise(on_sqlite).share) == ("canary", 1)


def test_a_slice_is_not_added_if_all_that_it_adds_is_below_the_bar(replayed):
    def part(topic, quality, tasks, first, confidence):
        records = topic_traffic({topic: quality}, tasks, first=first)
        return records | {"decisions": [each | {"confidence": confidence} for each in records["decisions"]]}

    sure = [part("parcel", 1, 450, 0, 0.9), part("refund", 0.9, 700, 1000, 0.9)]
    unsure = [part("parcel", 0.75, 550, 2000, 0.4), part("refund", 0, 700, 3000, 0.4)]
    records = joined(*sure, *unsure)
    assert advise(replayed(records)).contract_lines == "min_confidence: 0.9"


def test_segments_that_pass_only_as_a_pool_are_told_why_they_are_not_advised(replayed):
    parts = [topic_traffic({None: 1}, 10, first=10 * number, cohort=f"shop {number}") for number in range(6)]
    driver = replayed(joined(*parts), pools=[{"name": "shops"}])
    assert {each.verdict for each in driver.report().segments} == {"pass"}
    assert "may pass with its pool" in advise(driver).notes[0]


def test_no_share_of_good_tasks_outweighs_a_veto(on_sqlite):
    on_sqlite.serve(LIVE, start_at=None)
    first, *_ = on_sqlite.traffic(200)
    assert advise(on_sqlite).automate
    on_sqlite.feed(reviews=[{"task_id": first, "veto": "no_consent"}])
    advice = advise(on_sqlite)
    assert (advice.automate, advice.worth) == ([], None)
    assert advice.notes[0] == "Nothing is advised until a person clears the veto no_consent on task t1."


def test_many_easy_replies_do_not_carry_a_few_wrong_refunds(on_sqlite):
    on_sqlite.serve(LIVE, start_at=None)
    on_sqlite.traffic(300)
    on_sqlite.refunds(5, paid=9)
    assert advise(on_sqlite).automate == []


def test_only_the_latest_days_count(on_sqlite):
    on_sqlite.serve(SIMPLE)
    on_sqlite.traffic(100, 0)
    on_sqlite.clock.advance(10 * DAY)
    on_sqlite.traffic(100)
    assert (advise(on_sqlite).share, advise(on_sqlite, days=7).share) == (0, 1)


def test_a_rollout_without_tasks_says_so(driver):
    driver.serve(SIMPLE)
    advice = advise(driver)
    assert (advice.summary, advice.automate, advice.fix_first) == ("There are no tasks to advise on yet.", [], [])
