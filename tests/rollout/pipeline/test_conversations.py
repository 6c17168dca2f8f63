"""Threads as one observation, the gate on writes, and drafts that nobody could see."""

import pytest

from tests.driver import DRAFT, REWORDED, SIMPLE, refund

AGREED = {"metric": "agreed", "at_least": 0.8}
GOOD, BAD = ({"text": DRAFT}, {"text": DRAFT}), ({"text": DRAFT}, {"status": "discarded"})
UNREAD = {"text": DRAFT}, {"text": REWORDED}
WRONG_WRITE = {"text": DRAFT, "actions": [refund(5)]}, {"text": DRAFT, "actions": [refund(50)]}


def conversations(clock, many, turns, name="c"):
    """Records by kind: first every thread's first turn, then their second, and so on."""
    pairs = [(f"{name}{n}", turn, *each) for turn, each in enumerate(turns) for n in range(many)]
    return {
        "tasks": [{"id": f"{thread}/{turn}", "thread": thread, "at": clock.now + turn} for thread, turn, *_ in pairs],
        "decisions": [{"task_id": f"{thread}/{turn}", **decision} for thread, turn, decision, _ in pairs],
        "outcomes": [{"task_id": f"{thread}/{turn}", **outcome} for thread, turn, _, outcome in pairs],
    }


@pytest.fixture(params=["stream", "replay"])
def take(request, driver):
    def take(records, gate=AGREED):
        contract = SIMPLE.replace("[{metric: unchanged, at_least: 0.8}]", str([gate]))
        if request.param == "replay":
            return driver.replay(contract, **records)
        driver.serve(contract)
        for start in range(0, len(records["tasks"]), 45):
            driver.feed(**{kind: each[start : start + 45] for kind, each in records.items()})
        return None

    return take


@pytest.mark.parametrize(("many", "verdict"), [(19, "hold"), (20, "pass")])
def test_a_thread_is_one_observation_and_the_report_counts_tasks(driver, clock, take, many, verdict):
    take(conversations(clock, many, [GOOD] * 5))
    [gate] = driver.segment().gates
    assert (gate.verdict, gate.count, gate.of, gate.conversations) == (verdict, 5 * many, 5 * many, many)
    assert (gate.low >= 0.8) == (verdict == "pass")
    assert f"in {many} conversations" in gate.reason


def test_conversations_that_each_end_in_a_wrong_write_fail(driver, clock, take):
    take(conversations(clock, 60, [GOOD] * 4 + [WRONG_WRITE]), AGREED | {"at_least": 0.6})
    gates = [(gate.metric, gate.at_least, gate.count, gate.of, gate.verdict) for gate in driver.segment().gates]
    assert gates == [("agreed", 0.6, 240, 300, "pass"), ("writes_agreed", 0.6, 0, 60, "fail")]


@pytest.mark.parametrize(("per", "verdict"), [("task", "pass"), ("conversation", "fail")])
def test_per_conversation_every_turn_must_be_good(driver, clock, take, per, verdict):
    take(conversations(clock, 60, [GOOD, BAD, GOOD, GOOD, GOOD]), AGREED | {"at_least": 0.6, "per": per})
    assert driver.segment().verdict == verdict


def test_a_thread_is_read_together_and_not_at_all_once_it_is_settled(on_sqlite, clock):
    on_sqlite.serve(gates=[AGREED | {"per": "conversation"}])
    on_sqlite.feed(**conversations(clock, 3, [UNREAD, GOOD, UNREAD]))
    assert on_sqlite.queue() == ["c0/0", "c0/2", "c1/0", "c1/2", "c2/0", "c2/2"]
    on_sqlite.read(["c0/0"], same=False)
    assert on_sqlite.queue() == ["c1/0", "c1/2", "c2/0", "c2/2"]


def test_a_few_bad_conversations_raise_no_alarm_and_a_long_good_past_hides_no_fall(on_sqlite, clock):
    on_sqlite.serve(gates=[AGREED], start_at="drafts")
    on_sqlite.feed(**conversations(clock, 4, [BAD] * 5, "bad"))
    assert on_sqlite.segment().verdict == "hold"
    on_sqlite.feed(**conversations(clock, 20, [GOOD] * 95))
    assert on_sqlite.segment().verdict != "fail"
    on_sqlite.feed(**conversations(clock, 20, [GOOD] * 95 + [BAD]))
    assert "Lately that share has run below" in on_sqlite.segment().reason


def test_shares_of_a_thread_that_leave_a_rounding_error_give_bounds(on_sqlite, clock):
    on_sqlite.serve(gates=[AGREED])
    on_sqlite.feed(**conversations(clock, 1, [GOOD, UNREAD, UNREAD]))
    on_sqlite.feed(**conversations(clock, 1, [GOOD], "other"))
    assert (on_sqlite.segment().gates[0].high, on_sqlite.segment().gates[0].conversations) == (1, 2)


def test_a_gate_on_whole_conversations_is_watched_on_whole_ones(on_sqlite, clock):
    on_sqlite.serve(gates=[AGREED | {"per": "conversation"}], start_at="drafts")
    on_sqlite.feed(**conversations(clock, 25, [GOOD], "good"))
    on_sqlite.feed(**conversations(clock, 150, [UNREAD] * 6))
    assert on_sqlite.segment().verdict == "pass"
    drawn = on_sqlite.queue()
    on_sqlite.read([id for id in drawn if id.endswith("/3")], same=False)
    assert on_sqlite.segment().verdict == "fail"


def test_after_wrong_writes_easy_replies_do_not_earn_the_rung_again(on_sqlite):
    on_sqlite.serve(start_at="drafts")
    on_sqlite.refunds(11, paid=50)
    on_sqlite.step()
    on_sqlite.traffic(100)
    assert (on_sqlite.segment().stage, on_sqlite.segment().verdict) == ("shadow", "hold")
    on_sqlite.refunds(20)
    assert on_sqlite.segment().verdict == "pass"


def test_a_wrong_write_counts_though_nobody_saw_the_draft(on_sqlite, clock):
    on_sqlite.serve(start_at="drafts")
    on_sqlite.traffic(100)
    on_sqlite.feed(**conversations(clock, 11, [(WRONG_WRITE[0] | {"at": clock.now + 60}, WRONG_WRITE[1])]))
    assert on_sqlite.segment().verdict == "fail"


def test_a_stated_status_shows_that_a_recorded_draft_was_seen(on_sqlite, clock):
    on_sqlite.serve(start_at="drafts")
    on_sqlite.feed(**conversations(clock, 20, [({"text": DRAFT, "at": clock.now + 60}, {"status": "unchanged"})]))
    assert on_sqlite.segment().verdict == "pass"


@pytest.mark.parametrize(("drafted_after", "verdict"), [(None, "pass"), (5, "pass"), (60, "hold")])
def test_history_proves_a_first_stage_of_drafts_only_if_they_came_in_time(driver, clock, drafted_after, verdict):
    turn = {"text": DRAFT, "at": drafted_after and clock.now + drafted_after}, {"text": DRAFT, "at": clock.now + 30}
    records = conversations(clock, 20, [turn])
    records["tasks"].append({"id": "latest", "at": clock.now + 100})
    driver.replay(SIMPLE.replace("  - {name: shadow, mode: shadow}\n", ""), **records)
    assert driver.segment().verdict == verdict


def test_a_candidate_proves_nothing_on_a_first_stage_of_drafts(on_sqlite):
    on_sqlite.serve(stages=[{"name": "drafts", "mode": "draft"}], candidates=[{"kind": "recorded", "version": "v2"}])
    ids = on_sqlite.traffic(30)
    on_sqlite.feed(decisions=[{"task_id": id, "version": "v2", "text": DRAFT} for id in ids])
    assert [on_sqlite.segment(version=each).verdict for each in ("v1", "v2")] == ["pass", "hold"]


def test_writes_are_gated_once_there_are_any_and_at_the_contracts_bar_if_it_has_one(on_sqlite):
    on_sqlite.serve()
    on_sqlite.traffic(100)
    assert (on_sqlite.segment().verdict, len(on_sqlite.segment().gates)) == ("pass", 1)
    on_sqlite.refunds(7)
    assert (on_sqlite.segment().verdict, on_sqlite.segment().gates[1].at_least) == ("hold", 0.8)

    on_sqlite.revise(gates=[AGREED, {"metric": "writes_agreed", "at_least": 0.5}])
    on_sqlite.traffic(100)
    assert on_sqlite.segment().verdict == "hold"
    on_sqlite.refunds(9)
    assert on_sqlite.segment().verdict == "pass"


def test_writes_that_no_outcome_shows_hold_the_segment_and_say_what_to_send(on_sqlite, clock):
    on_sqlite.serve()
    on_sqlite.feed(**conversations(clock, 100, [(WRONG_WRITE[0], GOOD[1])]))
    assert on_sqlite.segment().verdict == "hold"
    assert "send the person's `actions` with each outcome" in on_sqlite.segment().reason


@pytest.mark.parametrize(
    ("drafted_after", "saw", "proves"),
    [(-1, None, True), (0.5, None, True), (1, None, False), (1, "v1", True), (-1, "v0", False)],
)
def test_a_draft_stage_proves_something_only_on_drafts_that_could_be_seen(on_sqlite, clock, drafted_after, saw, proves):
    on_sqlite.serve(start_at="drafts")
    turn = {"text": DRAFT, "at": clock.now + drafted_after}, {"text": DRAFT, "at": clock.now, "saw": saw}
    on_sqlite.feed(**conversations(clock, 40, [turn]))
    segment = on_sqlite.segment()
    assert (segment.verdict, segment.counts["unchanged"]) == ("pass" if proves else "hold", 40)
    assert ("40 left out, since nobody could see the draft" in segment.reason) != proves


@pytest.mark.parametrize(("outputs", "verdict"), [({}, "hold"), ({"drafts": "drafts"}, "pass")])
def test_the_drafts_of_a_called_agent_prove_nothing_unless_they_are_sent_somewhere(on_sqlite, outputs, verdict):
    agent = {"kind": "http", "version": "v1", "url": "http://127.0.0.1:1/decide"}
    on_sqlite.serve(agent=agent, outputs=outputs, start_at="drafts")
    on_sqlite.traffic(40)
    assert on_sqlite.segment().verdict == verdict
    assert any("has no outputs.drafts" in note for note in on_sqlite.report().notes) == (not outputs)
