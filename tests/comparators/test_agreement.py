"""What counts for `agreed` and `writes_agreed`, from records to the report."""

import pytest

from tests.driver import DRAFT, REWORDED, REWRITTEN, SIMPLE, Driver, refund

SHADOW, DRAFTS = "shadow", "drafts"
REFUND, OTHER_REFUND = {"actions": [refund(5)]}, {"actions": [refund(50)]}
REPLY, IN_TWO_DAYS = {"text": DRAFT}, {"text": DRAFT.replace("today", "yesterday")}
OWN_WORDS = {"text": "No need to worry, your parcel left us and is due in 2 days."}


@pytest.fixture
def driver(tmp_path, clock):
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        yield driver


def compared(driver, stage, decision, outcome):
    driver.serve(SIMPLE, start_at=stage)
    driver.feed(tasks=[{"id": "t"}], decisions=[{"task_id": "t", **decision}], outcomes=[{"task_id": "t", **outcome}])


def value(driver, metric="agreed"):
    if (it := driver.report().metrics.get(metric)) is None:
        return None
    return "yes" if it.count else "unread" if it.unread else "unknown" if it.unknown else "no"


@pytest.mark.parametrize(
    ("stage", "decision", "outcome", "kind", "unread", "if_same", "if_different"),
    [
        (DRAFTS, REPLY, REPLY, "unchanged", "yes", "yes", "yes"),
        (DRAFTS, REPLY, {"status": "unchanged"}, "unchanged", "yes", "yes", "yes"),
        (DRAFTS, REPLY, {"text": f"Hello! {DRAFT.lower()}"}, "edited", "yes", "yes", "no"),
        (DRAFTS, REPLY, {"text": REWORDED}, "edited", "unread", "yes", "no"),
        (
            DRAFTS,
            {"text": "Your claim was approved."},
            {"text": "Your claim was rejected."},
            "edited",
            "unread",
            "yes",
            "no",
        ),
        (DRAFTS, REPLY, IN_TWO_DAYS, "edited", "no", "yes", "no"),
        (SHADOW, REPLY, IN_TWO_DAYS, "edited", "no", "yes", "no"),
        (DRAFTS, REPLY, OWN_WORDS, "edited", "no", "yes", "no"),
        (SHADOW, REPLY, OWN_WORDS, "edited", "unread", "yes", "no"),
        (DRAFTS, REPLY, {"text": REWRITTEN}, "discarded", "no", "no", "no"),
        (SHADOW, REPLY, {"text": REWRITTEN}, "discarded", "unread", "yes", "no"),
        (SHADOW, REPLY, {"text": REWRITTEN, "saw": "v1"}, "discarded", "no", "no", "no"),
        (SHADOW, REPLY, {"text": REWORDED, "status": "discarded"}, "discarded", "no", "no", "no"),
        (SHADOW, REPLY, {"text": ""}, "discarded", "no", "yes", "no"),
        (DRAFTS, REPLY, {"status": "edited"}, "edited", "unread", "yes", "no"),
        (DRAFTS, REPLY, {"status": "edited", **REPLY}, "edited", "unknown", "unknown", "unknown"),
        (SHADOW, REPLY | REFUND, REFUND, "unchanged", "unread", "yes", "no"),
        (SHADOW, REFUND, REFUND, "unchanged", "yes", "yes", "yes"),
        (SHADOW, REPLY | REFUND, {"text": REWORDED} | OTHER_REFUND, "edited", "no", "no", "no"),
        (SHADOW, REPLY, {"text": REWRITTEN} | REFUND, "discarded", "no", "no", "no"),
        (SHADOW, REPLY, {"text": REWORDED, "behaviour": "ask"}, "discarded", "no", "no", "no"),
    ],
)
def test_a_reading_settles_the_text_and_nothing_else(
    driver, stage, decision, outcome, kind, unread, if_same, if_different
):
    compared(driver, stage, decision, outcome)
    assert value(driver) == unread
    driver.read(["t"], same=True)
    assert value(driver) == if_same
    driver.read(["t"], same=False)
    assert value(driver) == if_different
    assert driver.counts() == {"tasks": 1, kind: 1}


@pytest.mark.parametrize(
    ("decision", "outcome", "agreed"),
    [
        (REPLY, REPLY | {"actions": []}, None),
        (REPLY | REFUND, {"text": REWRITTEN} | REFUND, "yes"),
        (REPLY | REFUND, {"status": "unchanged"}, "yes"),
        (REPLY | REFUND, REPLY | OTHER_REFUND, "no"),
        (REPLY | REFUND, REPLY | {"actions": []}, "no"),
        (REPLY, REPLY | REFUND, "no"),
        ({"error": "timed out"}, REFUND, "no"),
        (REPLY | REFUND, {"behaviour": "refuse"}, "no"),
        (REPLY | REFUND, REPLY, "unknown"),
        ({"behaviour": "hand_off"}, REFUND, None),
    ],
)
def test_writes_agreed_is_of_the_tasks_where_either_side_wrote(driver, decision, outcome, agreed):
    compared(driver, DRAFTS, decision, outcome)
    assert value(driver, "writes_agreed") == agreed


def test_a_readers_later_answer_replaces_their_earlier_one_and_only_different_people_disagree(database_url, clock):
    with Driver(database_url, clock) as driver:
        compared(driver, DRAFTS, REPLY, {"text": REWORDED})
        for by, same, agreed in [
            ("Ann", True, "yes"),
            ("ann ", False, "no"),
            ("Ann", True, "yes"),
            ("Ann", True, "yes"),
            ("Bert", False, "unknown"),
            ("Ann", False, "no"),
        ]:
            driver.read(["t"], same, by)
            assert value(driver) == agreed
        for by, agreed in [("Bert", "no"), ("Ann", "unread")]:
            driver.feed(reviews=[{"task_id": "t", "by": by, "checks": {"same_meaning:withdrawn": True}}])
            assert value(driver) == agreed


@pytest.mark.parametrize(("late_by", "agreed"), [(60, "no"), (0, "unknown"), (-60, "yes")])
def test_dated_answers_count_by_their_times_in_any_order_of_arrival(driver, clock, late_by, agreed):
    compared(driver, DRAFTS, REPLY, {"text": REWORDED})
    driver.read(["t"], False, at=clock.now + late_by)
    driver.read(["t"], True, at=clock.now)
    assert value(driver) == agreed


def test_answers_that_name_nobody_are_different_peoples(driver):
    compared(driver, DRAFTS, REPLY, {"text": REWORDED})
    driver.read(["t"], False, by=None)
    driver.read(["t"], True, by=None)
    assert value(driver) == "unknown"


@pytest.mark.parametrize(
    ("keep", "sent_after", "agreed"), [("last", 60, "unread"), ("first", -60, "unread"), ("first", 60, "yes")]
)
def test_a_reading_does_not_cover_a_reply_that_a_late_event_brings(database_url, clock, keep, sent_after, agreed):
    with Driver(database_url, clock) as driver:
        driver.serve(SIMPLE, outcomes={"keep": keep})
        [id], at = driver.reworded(1), clock.now + sent_after
        clock.advance(120)
        driver.read([id])
        driver.feed(outcomes=[{"task_id": id, "at": at, "text": DRAFT.replace("on its way", "lost")}])
        assert value(driver) == agreed
        driver.read([id])
        assert value(driver) == "yes"
