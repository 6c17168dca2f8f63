import pytest

from tests.driver import DRAFT, REWORDED, REWRITTEN, SUPPORT, Driver

SAME = {"text": DRAFT}
REFUND = {"tool": "refund", "arguments": {"customer": "c1", "amount": 5}}
LOOKUP = {"tool": "lookup_order", "arguments": {"order": 7}}
MAIL = {"tool": "send_mail", "arguments": {}}


@pytest.fixture
def driver(database_url, clock):
    with Driver(database_url, clock) as driver:
        driver.serve(SUPPORT)
        yield driver


def refund(**arguments):
    return REFUND | {"arguments": REFUND["arguments"] | arguments}


def feed(driver, cases):
    """Each case is a decision, an outcome and the class that they should give, in a cohort of its own."""
    driver.feed(
        tasks=[{"id": name, "cohort": name, "input": {"account": {"id": "c1"}}} for name in cases],
        decisions=[{"task_id": name, **decision} for name, (decision, _, _) in cases.items() if decision is not None],
        outcomes=[{"task_id": name, **outcome} for name, (_, outcome, _) in cases.items() if outcome is not None],
    )


def classes(driver, version=None):
    return {
        segment.cohort: " and ".join(kind for kind, tasks in segment.counts.items() if tasks and kind != "tasks")
        for segment in driver.report(version).segments
    }


def expected(cases):
    return {name: kind for name, (_, _, kind) in cases.items()}


def test_a_task_takes_the_first_class_that_fits(driver):
    error, hand_off, excluded = {"error": "timed out"}, {"behaviour": "hand_off"}, {"status": "excluded"}
    cases = {
        "excluded, though the same": (SAME, excluded | SAME, "excluded"),
        "excluded, though an error": (error, excluded, "excluded"),
        "excluded, though handed off": (hand_off, excluded, "excluded"),
        "excluded, though undecided": (None, excluded, "excluded"),
        "an error, though the same": (error | SAME, SAME, "agent_errors"),
        "an error, though handed off": (error | hand_off, None, "agent_errors"),
        "handed off, with no outcome": (hand_off, None, "handed_off"),
        "handed off, and discarded": (hand_off, {"status": "discarded"}, "handed_off"),
        "no decision": (None, SAME, "pending"),
        "no outcome": (SAME, None, "pending"),
        "neither": (None, None, "pending"),
    }
    feed(driver, cases)
    assert classes(driver) == expected(cases)

    driver.wait("3d")
    closed = {"no decision": "agent_errors", "no outcome": "no_outcome", "neither": "agent_errors"}
    assert classes(driver) == expected(cases) | closed


def test_the_worst_part_that_the_outcome_carries_decides(driver):
    both = SAME | {"actions": [REFUND]}
    cases = {
        "all the same": (both, both | {"behaviour": "act"}, "unchanged"),
        "only the text is carried": (both, SAME, "unchanged"),
        "only the actions are carried": (both, {"actions": [REFUND]}, "unchanged"),
        "only the behaviour is carried": (both, {"behaviour": "act"}, "unchanged"),
        "other white space": (SAME, {"text": f" \u200b{DRAFT.replace(' ', '  ')}\n"}, "unchanged"),
        "5 and 5.0": (both, {"actions": [refund(amount=5.0)]}, "unchanged"),
        "an ignored argument": (both, {"actions": [refund(note="late")]}, "unchanged"),
        "a read more": (both, {"actions": [LOOKUP, REFUND]}, "unchanged"),
        "both did nothing": ({"actions": []}, {"actions": []}, "unchanged"),
        "another case": (SAME, {"text": DRAFT.lower()}, "edited"),
        "words added": (SAME, {"text": f"{DRAFT} Thank you."}, "edited"),
        "another word, the same actions": (both, both | {"text": REWORDED}, "edited"),
        "another amount, the same text": (both, SAME | {"actions": [refund(amount=6)]}, "edited"),
        "another behaviour": (both, both | {"behaviour": "ask"}, "discarded"),
        "the person did nothing": (both, SAME | {"actions": []}, "discarded"),
        "an unlisted tool more": (both, {"actions": [REFUND, MAIL]}, "discarded"),
        "the same write twice": (both, {"actions": [REFUND, REFUND]}, "discarded"),
        "another amount, another text": (both, {"text": REWRITTEN, "actions": [refund(amount=6)]}, "discarded"),
        "the agent wrote nothing": ({"behaviour": "act"}, SAME, "discarded"),
        "the person wrote nothing": (SAME, {"text": ""}, "discarded"),
    }
    feed(driver, cases)
    assert classes(driver) == expected(cases)


def test_a_stated_status_stands_unless_it_claims_more_than_the_content_shows(driver):
    cases = {
        "unchanged": (SAME, {"status": "unchanged"}, "unchanged"),
        "edited": (SAME, {"status": "edited"}, "edited"),
        "discarded": (SAME, {"status": "discarded"}, "discarded"),
        "edited, with the same text": (SAME, {"status": "edited"} | SAME, "edited"),
        "edited, with nothing kept": (SAME, {"status": "edited", "text": REWRITTEN}, "edited"),
        "discarded, with the same text": (SAME, {"status": "discarded"} | SAME, "discarded"),
        "unchanged, with another word": (SAME, {"status": "unchanged", "text": REWORDED}, "edited"),
        "unchanged, with another write": (SAME, {"status": "unchanged", "actions": [MAIL]}, "discarded"),
    }
    feed(driver, cases)
    assert classes(driver) == expected(cases)
    assert driver.report().conflicts == 2


def test_a_stated_status_counts_only_for_the_version_that_the_person_saw(driver):
    driver.revise(candidates=[{"kind": "recorded", "version": "v2"}])
    outcomes = {
        "a bare status": ({"status": "unchanged"}, "unchanged", "no_outcome"),
        "a status for v2": ({"status": "unchanged", "saw": "v2"}, "no_outcome", "unchanged"),
        "a status and a text": ({"status": "discarded"} | SAME, "discarded", "unchanged"),
        "excluded": ({"status": "excluded", "saw": "v2"}, "excluded", "excluded"),
    }
    for index, version in enumerate(["v1", "v2"], 1):
        cases = {name: (SAME | {"version": version}, row[0], row[index]) for name, row in outcomes.items()}
        feed(driver, cases)
        assert classes(driver, version) == expected(cases)


def test_the_contract_says_how_little_may_be_kept(driver):
    driver.revise(compare={"discard_below": 0.95})
    feed(driver, {"one word in eleven": (SAME, {"text": REWORDED}, None)})
    assert driver.counts() == {"tasks": 1, "discarded": 1}


@pytest.mark.parametrize(("keep", "kind"), [("first", "unchanged"), ("last", "discarded")])
def test_of_several_outcomes_the_time_decides_and_not_the_arrival(driver, clock, keep, kind):
    driver.revise(outcomes={"keep": keep})
    early, late = {"at": clock.now - 60, "text": DRAFT}, {"at": clock.now, "text": REWRITTEN}
    for id, outcomes in zip(driver.traffic(2, None), [(early, late), (late, early)], strict=True):
        for outcome in outcomes:
            driver.feed(outcomes=[outcome | {"task_id": id}])
    assert driver.counts() == {"tasks": 2, kind: 2}


def test_outcomes_of_the_same_time_give_one_class_in_either_order(driver, clock):
    for id, texts in zip(driver.traffic(2, None), [(DRAFT, REWRITTEN), (REWRITTEN, DRAFT)], strict=True):
        for text in texts:
            driver.feed(outcomes=[{"task_id": id, "at": clock.now, "text": text}])
    assert driver.counts() in ({"tasks": 2, "unchanged": 2}, {"tasks": 2, "discarded": 2})


def test_a_window_runs_from_the_time_of_the_task_and_closes_without_traffic(driver, clock):
    driver.traffic(1, None)
    driver.traffic(2, None, at=clock.now - 2 * 86400)
    driver.wait("23h")
    assert driver.counts() == {"tasks": 3, "pending": 3}
    driver.wait("1h")
    assert driver.counts() == {"tasks": 3, "pending": 1, "no_outcome": 2}


def test_records_that_come_after_the_window_still_count(driver):
    records = driver.generate(2)
    driver.feed(tasks=records["tasks"])
    driver.wait("4d")
    assert driver.counts() == {"tasks": 2, "agent_errors": 2}
    driver.feed(decisions=records["decisions"])
    assert driver.counts() == {"tasks": 2, "no_outcome": 2}
    driver.feed(outcomes=records["outcomes"])
    assert driver.counts() == {"tasks": 2, "unchanged": 2}


def test_a_revised_window_applies_to_the_tasks_that_are_pending(driver):
    driver.traffic(1, None)
    driver.revise(outcome_window="5d")
    driver.wait("4d")
    assert driver.counts() == {"tasks": 1, "pending": 1}
    driver.revise(outcome_window="1d")
    driver.step()
    assert driver.counts() == {"tasks": 1, "no_outcome": 1}
