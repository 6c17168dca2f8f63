"""What the person did: threads, several outcomes, silence and echoes, through the whole pipeline."""

import json
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from consumers.batches import Batch
from consumers.mapping.mapper import Mapper
from shadow import limits
from shadow.store.records import load_tasks
from shadow.store.threads import load_history
from shadow.times import DAY, HOUR, MINUTE, format_time
from tests.driver import DRAFT, REWORDED, REWRITTEN, SIMPLE, Driver
from tests.samples import help_desk
from tests.samples.help_desk import CANCEL, REFUND


class Desk(Driver):
    """Times are minutes from the start of the test. Each task is a cohort of its own, so that its class shows."""

    def __init__(self, database_url, clock):
        super().__init__(database_url, clock)
        self.start = clock.now

    def at(self, minute):
        return self.start + minute * MINUTE

    def ask(self, id, minute=0, thread=None, **decision):
        task = {"id": id, "at": self.at(minute), "thread": thread, "cohort": id, "input": f"message {id}"}
        self.feed(tasks=[task], decisions=[{"task_id": id, **(decision or {"text": DRAFT})}])

    def reply(self, minute, **outcome):
        self.feed(outcomes=[{"at": self.at(minute), **outcome}])

    def classes(self):
        by_cohort = help_desk.classes(self.report().model_dump())
        return {id: name for id, counts in by_cohort.items() for name in counts if name != "tasks"}

    def history(self, id):
        with self.rollout.view() as view:
            [task] = load_tasks(view.db, view.state.id, [id])
            return load_history(view.db, view.state.id, task)


@pytest.fixture
def desk(database_url, clock):
    with Desk(database_url, clock) as desk:
        desk.serve(SIMPLE)
        yield desk


def test_a_ticket_and_a_refund_are_classed_rightly_in_every_order_of_arrival(desk):
    desk.revise(**help_desk.contract({topic: topic for topic in help_desk.TOPICS}))
    mapper = Mapper(desk.file.contract.inputs, desk.file.contract.outcomes)
    for by_topic in help_desk.rounds(desk.at(-1)):
        batch = Batch()
        for topic, events in by_topic.items():
            for event in events:
                mapper.read_topic(topic, json.dumps(event).encode(), topic, batch, None)
        desk.rollout.ingest(batch)
    assert help_desk.classes(desk.report().model_dump()) == help_desk.CLASSES
    assert not {"rejected", "unmatched"} & desk.counts().keys()


class TestThreads:
    def test_a_reply_moves_on_to_a_newer_task_that_comes_late(self, desk):
        desk.reply(-5, thread="T", text=DRAFT)
        assert desk.counts() == {"unmatched": 1}
        desk.ask("a", -9, "T")
        assert desk.classes() == {"a": "unchanged"}
        desk.ask("b", -7, "T", text=REWRITTEN)
        desk.ask("c", -1, "T")
        desk.reply(-5, thread="T", text=DRAFT)
        assert desk.classes() == {"a": "superseded", "b": "discarded", "c": "pending"}
        assert "unmatched" not in desk.counts()

    def test_a_superseded_task_counts_again_once_its_own_reply_comes(self, desk):
        desk.ask("a", -9, "T")
        desk.ask("b", -5, "T")
        desk.ask("elsewhere", -9, "U")
        desk.reply(-1, task_id="b", text=DRAFT)
        assert desk.classes() == {"a": "superseded", "b": "unchanged", "elsewhere": "pending"}
        desk.reply(-7, thread="T", text=REWORDED)
        assert desk.classes()["a"] == "edited"

    def test_tasks_of_one_second_are_ordered_by_their_numbers(self, desk):
        for id in ("10", "9"):
            desk.ask(id, -5, "T")
        desk.reply(-1, thread="T", text=DRAFT)
        assert desk.classes() == {"9": "superseded", "10": "unchanged"}

    def test_marking_a_message_as_spam_does_not_answer_the_one_before_it(self, desk):
        desk.ask("a", -9, "T")
        desk.ask("b", -5, "T")
        desk.reply(-1, thread="T", status="excluded")
        assert desk.classes() == {"a": "pending", "b": "excluded"}

    @pytest.mark.parametrize(("status", "earlier"), [("done", "superseded"), ("failed", "pending")])
    def test_a_receipt_answers_a_task_if_it_is_done(self, desk, status, earlier):
        desk.feed(receipts=[{"task_id": "b", "status": status}])
        desk.ask("a", -9, "T")
        desk.ask("b", -5, "T")
        assert desk.classes()["a"] == earlier


class TestHistory:
    def test_it_holds_what_came_before_the_task_and_nothing_later(self, desk):
        desk.revise(outcomes={"keep": "merge", "closed_when": "solved"})
        for id, minute in [("a", -8), ("b", -5), ("c", -2)]:
            desk.ask(id, minute, "T")
        desk.ask("elsewhere", -7, "U")
        desk.reply(-9, thread="T", text="opening", actions=[CANCEL])
        desk.reply(-7, thread="T", actions=[REFUND])
        desk.reply(-6, thread="T", solved=True)
        desk.reply(-5, task_id="a", text="in the same second")
        desk.reply(-4, task_id="a", text="late")
        desk.reply(-3, thread="T", text="the answer")
        outcome = {"kind": "outcome", "text": None}
        assert desk.history("b") == [
            outcome | {"at": format_time(desk.at(-9)), "task_id": None, "text": "opening", "actions": [CANCEL]},
            {"kind": "task", "at": format_time(desk.at(-8)), "id": "a", "input": "message a"},
            outcome | {"at": format_time(desk.at(-7)), "task_id": "a", "actions": [REFUND]},
        ]

    def test_messages_of_one_second_keep_their_order(self, desk):
        for id in ("10", "8", "11", "9", "12"):
            desk.ask(id, -5, "T")
        assert [each["id"] for each in desk.history("11")] == ["8", "9", "10"]

    def test_a_long_thread_loses_its_beginning(self, desk, monkeypatch):
        desk.reply(-99, thread="T", text="opening")
        desk.feed(tasks=[{"id": n, "thread": "T", "at": desk.at(n - 70), "input": "語" * 100} for n in range(61)])
        assert [each.get("id") for each in desk.history("60")] == [str(n) for n in range(10, 60)]
        monkeypatch.setattr(limits, "RECORD_BYTES", 1000)
        assert [each["id"] for each in desk.history("60")] == ["58", "59"]


class TestSeveralOutcomes:
    @pytest.mark.parametrize(("keep", "kind"), [("first", "edited"), ("last", "unchanged")])
    def test_time_picks_the_one_that_stands(self, desk, keep, kind):
        desk.revise(outcomes={"keep": keep})
        desk.ask("a", -9)
        for minute, text in [(-5, REWRITTEN), (-1, DRAFT), (-7, REWORDED), (-3, REWRITTEN)]:
            desk.reply(minute, task_id="a", text=text)
        assert desk.classes() == {"a": kind}

    def test_a_merge_is_pending_until_it_has_been_quiet_for_settle(self, desk):
        desk.revise(outcomes={"keep": "merge", "settle": "10m"})
        desk.ask("a", actions=[REFUND, CANCEL])
        desk.reply(0, task_id="a", actions=[REFUND])
        desk.wait("9m")
        desk.reply(9, task_id="a", actions=[CANCEL])
        desk.wait("9m")
        assert desk.classes() == {"a": "pending"}
        desk.wait("1m")
        assert desk.classes() == {"a": "unchanged"}
        desk.reply(19, task_id="a", actions=[REFUND])
        assert desk.classes() == {"a": "pending"}
        desk.wait("10m")
        assert desk.classes() == {"a": "discarded"}

    def test_without_settle_a_merge_waits_for_its_closing_event_or_the_end_of_the_window(self, desk):
        desk.revise(outcomes={"keep": "merge", "closed_when": "state == 'solved'"})
        for id in "ab":
            desk.ask(id)
            desk.reply(0, task_id=id, text=DRAFT)
        desk.wait("2d")
        desk.reply(5, task_id="a", state="solved")
        assert desk.classes() == {"a": "unchanged", "b": "pending"}
        desk.wait("1d")
        assert desk.classes() == {"a": "unchanged", "b": "unchanged"}

    def test_the_latest_copy_of_an_event_stands_and_two_events_are_two(self, desk):
        desk.revise(outcomes={"keep": "merge", "settle": 0})
        for id, second in [("corrected", "r1"), ("twice", "r2")]:
            desk.ask(id, -9, actions=[REFUND])
            desk.reply(-1, task_id=id, id=second, actions=[REFUND])
            desk.reply(-5, task_id=id, id="r1", actions=[{"tool": "refund", "arguments": {"amount": 3}}])
        assert desk.classes() == {"corrected": "unchanged", "twice": "discarded"}

    @pytest.mark.parametrize("part", [{"status": "discarded"}, {"behaviour": "refuse"}, {"actions": [REFUND]}])
    def test_an_event_takes_nothing_from_another_that_has_its_id_and_other_parts(self, desk, part):
        desk.revise(outcomes={"keep": "merge", "closed_when": "solved"})
        desk.ask("a", -9)
        desk.reply(-5, task_id="a", id=1, **part)
        desk.reply(-3, task_id="a", id=1, text=DRAFT)
        desk.reply(-1, task_id="a", id=1, solved=True)
        assert desk.classes() == {"a": "discarded"}

    def test_a_copy_that_gains_a_part_does_not_double_the_others(self, desk):
        desk.revise(outcomes={"keep": "merge", "settle": 0})
        desk.ask("a", -9, text=DRAFT, actions=[REFUND])
        desk.reply(-5, task_id="a", id=1, text=DRAFT)
        desk.reply(-3, task_id="a", id=1, text=DRAFT, actions=[REFUND])
        assert desk.classes() == {"a": "unchanged"}

    def test_a_part_that_an_input_would_have_reported_was_not_done(self, desk):
        event = {"task_id": "task_id", "at": "at"}
        inputs = [
            {"where": "body", "fields": event | {"text": "body"}},
            {"where": "calls", "fields": event | {"actions": "calls"}},
            {"where": "solved", "fields": event},
        ]
        desk.revise(inputs={"outcomes": inputs}, outcomes={"keep": "merge", "closed_when": "solved"})
        desk.ask("a", -9, text=DRAFT, actions=[REFUND])
        desk.reply(-5, task_id="a", body=DRAFT)
        desk.reply(-1, task_id="a", solved=True)
        assert desk.classes() == {"a": "discarded"}


class TestSilence:
    @pytest.fixture(autouse=True)
    def two_silent_tasks(self, desk):
        desk.revise(outcome_window="1h", outcomes={"on_silence": "did_nothing", "own_when": "by == 'bot'"})
        desk.ask("waits", behaviour="wait")
        desk.ask("writes")

    UNKNOWN = {"waits": "no_outcome", "writes": "no_outcome"}
    DID_NOTHING = {"waits": "unchanged", "writes": "discarded"}

    def others_are_answered(self, desk, *minutes, **fields):
        for minute in minutes:
            desk.reply(minute, task_id=f"other-{minute}", text=DRAFT, **fields)

    @pytest.mark.parametrize("minutes", [(30, 70), (70, 30)])
    def test_it_means_nothing_was_done_once_outcomes_are_known_in_the_window_and_after_it(self, desk, minutes):
        desk.wait("2h")
        self.others_are_answered(desk, minutes[0])
        assert desk.classes() == self.UNKNOWN
        self.others_are_answered(desk, minutes[1])
        assert desk.classes() == self.DID_NOTHING
        desk.reply(50, task_id="writes", text=DRAFT)
        assert desk.classes()["writes"] == "unchanged"

    def test_it_is_unknown_by_default(self, desk):
        desk.revise(outcomes={})
        desk.wait("2h")
        self.others_are_answered(desk, 30, 70)
        assert desk.classes() == self.UNKNOWN

    def test_it_is_unknown_when_no_outcome_came_in_the_whole_window(self, desk):
        desk.wait("2h")
        self.others_are_answered(desk, -1, 61)
        assert desk.classes() == self.UNKNOWN

    def test_echoes_do_not_show_that_outcomes_flow(self, desk):
        desk.wait("2h")
        self.others_are_answered(desk, 30, 70, by="bot")
        assert desk.classes() == self.UNKNOWN

    def test_an_outcome_dated_in_the_future_does_not_hide_that_they_have_stopped(self, desk):
        desk.wait("30m")
        self.others_are_answered(desk, 30, 999_999)
        desk.wait("2h")
        assert desk.classes() == self.UNKNOWN

    def test_a_task_with_an_echo_was_not_met_with_silence(self, desk):
        desk.wait("2h")
        desk.reply(1, task_id="waits", by="bot")
        self.others_are_answered(desk, 30, 70)
        assert desk.classes() == {"waits": "no_outcome", "writes": "discarded"}


class TestEchoes:
    @pytest.mark.parametrize("keep", ["first", "last", "merge"])
    def test_they_are_never_compared(self, desk, keep):
        desk.revise(outcomes={"keep": keep, "own_when": "by == 'bot'"})
        for id in "ab":
            desk.ask(id, -999)
            desk.reply(-900, task_id=id, by="bot", text=DRAFT)
            desk.reply(-700, task_id=id, by="bot", text=DRAFT)
        desk.reply(-800, task_id="b", by="person", text=REWRITTEN)
        assert desk.classes() == {"a": "pending", "b": "discarded"}

    def test_one_does_not_stand_in_for_a_person_who_sent_the_same(self, desk):
        desk.revise(outcomes={"own_when": "automated"})
        desk.ask("a")
        for automated in (True, False):
            desk.feed(outcomes=[{"task_id": "a", "text": DRAFT, "automated": automated}])
        assert desk.classes() == {"a": "unchanged"}

    def test_one_answers_its_thread_even_without_content(self, desk):
        desk.revise(outcomes={"own_when": "by == 'bot'"})
        desk.ask("a", -9, "T")
        desk.ask("b", -5, "T")
        desk.reply(-1, thread="T", by="bot")
        assert desk.classes()["a"] == "superseded"

    def test_they_do_not_keep_the_evidence_fresh(self, desk):
        desk.revise(outcomes={"own_when": "by == 'bot'"})
        [id, *_] = desk.traffic(40)
        desk.clock.advance(8 * DAY)
        desk.feed(outcomes=[{"task_id": id, "text": DRAFT, "by": "bot"}])
        assert desk.segment().verdict == "hold"
        desk.feed(outcomes=[{"task_id": id, "text": DRAFT, "by": "person"}])
        assert desk.segment().verdict == "pass"


def some(fields, **optional):
    def each(choices):
        return {name: st.sampled_from(values) for name, values in choices.items()}

    return st.fixed_dictionaries(each(fields), optional=each(optional))


IDS, THREADS, HOURS = list("abcde"), ["T", "U"], [0, 1, 2, 3, 5, 8, 9]
PARTS = {"text": [DRAFT, REWORDED, ""], "actions": [[], [REFUND], [CANCEL]]}
MARKS = {"id": [1, 2], "status": ["edited", "excluded"], "solved": [True], "by": ["bot", "person"]}
TASKS = st.tuples(*(some({"id": [id], "cohort": [id], "at": HOURS, "thread": [*THREADS, None]}) for id in IDS))
DECISIONS = st.tuples(*(some({"task_id": [id], "at": HOURS}, **PARTS) for id in IDS))
OUTCOMES = st.lists(
    some({"thread": THREADS, "at": HOURS}, **PARTS, **MARKS) | some({"task_id": IDS, "at": HOURS}, **PARTS, **MARKS),
    min_size=3,
    max_size=8,
)
KEEPING = [
    {"keep": "first"},
    {"keep": "last"},
    {"keep": "merge", "settle": "2h"},
    {"keep": "merge", "closed_when": "solved"},
    {"keep": "merge", "closed_when": "solved", "settle": "4h"},
]
_names = count()


@pytest.mark.parametrize("keeping", KEEPING, ids=lambda keeping: "-".join(keeping.values()))
@settings(
    max_examples=6,
    phases=[Phase.generate],  # Shrinking on a real database takes minutes.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    history=st.fixed_dictionaries({"tasks": TASKS, "decisions": DECISIONS, "outcomes": OUTCOMES}),
    on_silence=st.sampled_from(["did_nothing", "unknown"]),
    chance=st.randoms(use_true_random=True),
)
def test_any_delay_and_repetition_gives_what_a_replay_gives(desk, keeping, history, on_silence, chance):
    def figures():
        report = desk.report()
        return desk.classes(), report.counts, report.metrics

    def contract():
        outcomes = json.dumps(keeping | {"on_silence": on_silence, "own_when": "by == 'bot'"})
        return SIMPLE.replace("replies", f"r{next(_names)}") + f"outcome_window: 3h\noutcomes: {outcomes}"

    end = desk.clock.now = desk.at(10 * 60)
    history = {kind: [each | {"at": desk.at(each["at"] * 60)} for each in events] for kind, events in history.items()}
    history["tasks"].append({"id": "newest", "at": end})
    desk.replay(contract(), **history)
    replayed = figures()

    stream = [(kind, event) for kind, events in history.items() for event in events]
    stream += chance.choices(stream, k=4)
    arrivals = [min(end, event["at"] + chance.choice([0, 1, 3, 9]) * HOUR) for _, event in stream]
    desk.serve(contract())
    for arrival, _, (kind, event) in sorted(zip(arrivals, chance.sample(range(99), len(stream)), stream, strict=True)):
        if arrival != desk.clock.now:
            desk.clock.now = arrival
            desk.step()
        desk.feed(**{kind: [event]})
    assert figures() == replayed
