import pytest

from comparators.evidence.evidence import Evidence
from comparators.facts import Facts
from rollout.contract.model import Gate
from rollout.policy.gates import Standard, judge_gate
from rollout.policy.grounds import verdict_sentence
from rollout.policy.ladder import Segment

GOOD, BAD = [Facts("unchanged", "act")], [Facts("discarded", "act")]
PENDING, SILENT = [Facts("pending", "act")], [Facts("no_outcome", "act")]
ERROR, HANDED_OFF = [Facts("agent_errors", "error")], [Facts("handed_off", "hand_off")]

UNCHANGED, DISCARDED = Gate(metric="unchanged", at_least=0.8), Gate(metric="discarded", at_most=0.2)
FIRST, DRAFT, LIVE = (Standard(0.05, 1_000_000, mode == "shadow", mode) for mode in ("shadow", "draft", "live"))


def look(tasks, gate=UNCHANGED, standard=FIRST):
    return judge_gate(gate, Evidence.of(tasks), standard)


def mixed(good, bad, times):
    return (GOOD * good + BAD * bad) * times


@pytest.mark.parametrize(("bar", "needed"), [(0.5, 7), (0.8, 20), (0.9, 43), (0.95, 88), (0.99, 449), (0.999, 4512)])
def test_a_flawless_run_proves_a_bar_at_its_known_length_and_no_sooner(bar, needed):
    for gate in (Gate(metric="unchanged", at_least=bar), Gate(metric="discarded", at_most=1 - bar)):
        assert look([], gate).more_tasks == needed
        assert (look(GOOD * (needed - 1), gate).verdict, look(GOOD * (needed - 1), gate).more_tasks) == ("hold", 1)
        assert look(GOOD * needed, gate).verdict == "pass"


@pytest.mark.parametrize("gate", [UNCHANGED, DISCARDED])
@pytest.mark.parametrize("doubtful", [PENDING, SILENT, ERROR])
def test_what_is_unknown_or_an_error_counts_against_a_promotion(gate, doubtful):
    assert look((doubtful + GOOD * 4) * 20, gate).verdict == "hold"
    assert look((HANDED_OFF + GOOD * 4) * 20, gate).verdict == "pass"


@pytest.mark.parametrize("unknown", [PENDING, SILENT])
def test_what_is_unknown_cannot_prove_a_failure(unknown):
    assert look(BAD * 8).verdict == "fail"
    assert look(BAD * 8 + unknown * 40).verdict == "hold"


def test_only_the_first_rung_fails_on_the_whole_history():
    tasks = mixed(3, 2, 12)
    assert [look(tasks, standard=each).verdict for each in (FIRST, DRAFT)] == ["fail", "hold"]


@pytest.mark.parametrize("tail", [30, 5000])
def test_a_pending_tail_holds_nothing_back(tail):
    assert look(GOOD * 20 + PENDING * tail).verdict == "pass"
    assert look(GOOD * 19 + PENDING * tail).verdict == "hold"


def test_no_cut_ends_before_the_oldest_pending_task():
    assert look(GOOD * 20 + BAD * 3 + PENDING).verdict == "hold"


def test_a_good_beginning_proves_nothing_while_the_known_outcomes_are_on_the_wrong_side():
    assert look(GOOD * 20 + PENDING + BAD * 4).verdict == "pass"
    assert look(GOOD * 20 + PENDING + BAD * 6).verdict == "hold"


def test_outcomes_that_are_still_to_state_a_behaviour_count_against_a_promotion():
    gate, matched = Gate(metric="behaviour_match", at_least=0.8), [Facts("unchanged", "act", "act")]
    assert look((PENDING + matched * 3) * 30, gate).verdict == "hold"
    assert look((GOOD + matched * 3) * 30 + PENDING * 500, gate).verdict == "pass"


@pytest.mark.parametrize("gate", [UNCHANGED, DISCARDED])
@pytest.mark.parametrize("standard", [FIRST, DRAFT, LIVE])
def test_eleven_failures_in_a_row_raise_the_alarm_and_ten_do_not(gate, standard):
    assert look(GOOD * 1000 + BAD * 10, gate, standard).verdict == "pass"
    assert look(GOOD * 1000 + BAD * 11, gate, standard).verdict == "fail"


def test_only_on_the_first_rung_does_a_gate_recover_and_only_with_real_outcomes():
    alarmed = GOOD * 1000 + BAD * 11
    assert look(alarmed + GOOD * 5).verdict == "pass"
    assert look(alarmed + PENDING * 5).verdict == "fail"
    assert look(alarmed + GOOD * 500, standard=DRAFT).verdict == "fail"


def test_the_alarm_takes_pending_tasks_as_good_and_silence_as_bad_only_when_live():
    assert look(GOOD * 1000 + (BAD + PENDING * 9) * 11, standard=LIVE).verdict == "pass"
    assert look(GOOD * 1000 + (BAD + SILENT * 9) * 11, standard=DRAFT).verdict == "fail"
    assert look(GOOD * 1000 + SILENT * 11, standard=DRAFT).verdict == "pass"
    assert look(GOOD * 1000 + SILENT * 11, standard=LIVE).verdict == "fail"


def test_an_outage_is_one_event_and_scattered_errors_are_many():
    assert look(GOOD * 1000 + ERROR * 100, standard=LIVE).verdict == "pass"
    assert look(GOOD * 1000 + (ERROR + GOOD) * 100, standard=LIVE).verdict == "fail"


def test_rollback_at_lowers_the_bar_for_the_alarm_only():
    lenient, tasks = Gate(metric="unchanged", at_least=0.8, rollback_at=0.5), mixed(3, 2, 100)
    assert [look(tasks, gate, LIVE).verdict for gate in (UNCHANGED, lenient)] == ["fail", "hold"]


@pytest.mark.parametrize(
    ("tasks", "gate", "finding", "bound"),
    [
        (
            mixed(9, 1, 10),
            UNCHANGED,
            "90 of 100; about 10 more will show whether that is 80% or better.",
            "least 79.4%",
        ),
        (mixed(23, 2, 4), UNCHANGED, "92 of 100; that is enough to prove 80% or better.", "least 82.2%"),
        (mixed(9, 1, 10), DISCARDED, "10 of 100; about 10 more will show whether that is 20% or less.", "most 20.6%"),
        (mixed(1, 4, 20), UNCHANGED, "20 of 100; that is enough to rule out 80% or better.", "most 33.1%"),
        (mixed(1, 4, 20), DISCARDED, "80 of 100; that is enough to rule out 20% or less.", "least 66.9%"),
        (GOOD * 20 + PENDING * 30, UNCHANGED, "20 of 50 (30 pending); the first 20 are enough to prove", "least 80.1%"),
        (mixed(9, 1, 10) + PENDING * 100, UNCHANGED, "90 of 200 (100 pending); the pending tasks may", "least 79.4%"),
        (GOOD * 90 + SILENT * 6 + ERROR * 4, DISCARDED, "0 of 100 (6 unknown, 4 lost to agent errors);", "most 20.6%"),
        (GOOD * 20 + PENDING + BAD * 6, UNCHANGED, "20 of 27 (1 pending). It began well, but no longer meets", None),
        (GOOD * 1000 + BAD * 11, DISCARDED, "11 of 1,011. Lately that share has run above 20% for longer than", None),
        (PENDING * 5, UNCHANGED, "No task has a result for unchanged yet (5 pending); about 15 more will show", None),
        (HANDED_OFF * 5, UNCHANGED, "No task has a result for unchanged yet; about 20 more will show", None),
    ],
)
def test_a_reason_gives_the_counts_the_bar_and_then_the_bound(tasks, gate, finding, bound):
    said, _, proven = look(tasks, gate).reason.partition(" The true rate is proven to be at ")
    assert finding in said
    assert proven == (f"{bound}." if bound else "")


def test_a_verdict_names_the_segment_the_finding_and_what_it_still_takes():
    verdict = look(GOOD * 13 + HANDED_OFF, Gate(metric="coverage", at_least=0.8))
    assert verdict_sentence(str(Segment("nl", "web")), verdict.grounds) == (
        "Dutch, web: too few tasks. "
        f"The agent took on 13 of 14; about {verdict.more_tasks} more will show whether that is 80% or better."
    )
    assert [each.as_json() for each in verdict.grounds] == [
        {"code": "too_few", "metric": "coverage", "more": verdict.more_tasks}
    ]


@pytest.mark.parametrize(
    ("tag", "name"), [("pt-br", "Brazilian Portuguese"), ("de-lu", "German (Luxembourg)"), ("qaa", "qaa")]
)
def test_a_language_is_shown_by_its_name_or_else_by_its_tag(tag, name):
    assert str(Segment(tag, "web")) == f"{name}, web"
