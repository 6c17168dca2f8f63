import pytest

from comparators.evidence.evidence import Evidence
from comparators.facts import Facts
from rollout.contract.model import Gate
from rollout.policy.gates import Standard, judge_gate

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
    ("tasks", "gate", "sentence"),
    [
        (mixed(9, 1, 10), UNCHANGED, "90 of 100 unchanged proves 79.4%, and the gate asks for 80%"),
        (mixed(23, 2, 4), UNCHANGED, "92 of 100 unchanged proves 82.2%, and the gate asks for 80%"),
        (mixed(9, 1, 10), DISCARDED, "10 of 100 discarded proves 20.6% or less, and the gate allows 20%"),
        (mixed(1, 4, 20), UNCHANGED, "20 of 100 unchanged is 33.1% at best, and the gate asks for 80%"),
        (mixed(1, 4, 20), DISCARDED, "80 of 100 discarded is 66.9% at best, and the gate allows 20%"),
        (
            mixed(9, 1, 10) + PENDING * 100,
            UNCHANGED,
            "90 of 200 unchanged proves 79.4% on the first 100, and the gate asks for 80% (100 pending)",
        ),
        (
            GOOD * 90 + SILENT * 6 + ERROR * 4,
            DISCARDED,
            "0 of 100 discarded proves 20.6% or less, and the gate allows 20% (6 unknown, 4 lost to agent errors)",
        ),
        (
            GOOD * 20 + PENDING + BAD * 6,
            UNCHANGED,
            "unchanged began well, but is 20 of the 26 tasks that are known, and the gate asks for 80% (1 pending)",
        ),
        (
            GOOD * 1000 + BAD * 11,
            DISCARDED,
            "discarded has lately run above 20% for longer than chance explains, and is 11 of 1,011 in all",
        ),
        (PENDING * 5, UNCHANGED, "unchanged is not known for any task yet (5 pending)"),
        (HANDED_OFF * 5, UNCHANGED, "no task has a value for unchanged yet"),
    ],
)
def test_a_reason_gives_the_counts_the_bound_and_the_bar(tasks, gate, sentence):
    assert look(tasks, gate).reason == sentence
