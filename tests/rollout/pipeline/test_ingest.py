import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count, permutations
from threading import Barrier

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from comparators.evidence.counters import ALL_DAYS, is_judged
from comparators.evidence.tapes import BUCKET
from comparators.facts import load_facts
from consumers.dead_letters import list_dead_letters
from rollout.upkeep.retries import retry_dead_letters
from shadow import limits
from shadow.store.calls import count_calls
from shadow.times import DAY
from tests.driver import DRAFT, REWORDED, REWRITTEN, SIMPLE, Driver
from tests.sql import run_sql


@pytest.fixture
def driver(database_url, clock):
    with Driver(database_url, clock) as driver:
        driver.serve(SIMPLE)
        yield driver


def dead_letters(driver):
    with driver.rollout.view() as view:
        return list_dead_letters(view.db, view.state.id, 100)


def assert_counters_match_the_comparisons(driver):
    totals, buckets, subjects = Counter(), Counter(), Counter()
    with driver.rollout.view() as view:
        own = "attempt IN (SELECT id FROM attempts WHERE rollout = ?)"
        comparisons, *stored = (
            run_sql(view.db, sql, view.state.id)
            for sql in [
                """SELECT c.version, c.attempt, c.position, c.facts, t.at, t.segment, t.subject FROM comparisons c
                   JOIN tasks t ON t.rollout = c.rollout AND t.id = c.task_id WHERE c.rollout = ?""",
                "SELECT version, day, segment, facts, tasks FROM totals WHERE rollout = ?",
                f"SELECT attempt, bucket, facts, positions FROM buckets WHERE {own}",
                f"SELECT attempt, sum(tasks) FROM subjects WHERE {own} GROUP BY attempt",
            ]
        )
    assert comparisons
    for version, attempt, position, facts, at, segment, subject in comparisons:
        totals.update((version, day, segment, facts) for day in (int(at // DAY), ALL_DAYS))
        if attempt is not None:
            buckets[attempt, position // BUCKET, facts] += 1 << position % BUCKET
            if subject and is_judged(load_facts(facts)):
                subjects[(attempt,)] += 1
    assert [{row[:-1]: row[-1] for row in rows if row[-1]} for rows in stored] == [totals, buckets, subjects]


def test_records_are_joined_in_whichever_order_they_come(driver):
    for order in permutations(["tasks", "decisions", "outcomes"]):
        records = driver.generate(1)
        for kind in order:
            driver.feed(**{kind: records[kind]})
    assert driver.counts() == {"tasks": 6, "unchanged": 6}


def test_records_are_unmatched_until_their_task_comes(driver):
    about = {"task_id": "late"}
    for _ in range(2):
        driver.feed(
            decisions=[about | {"text": DRAFT}],
            outcomes=[about | {"text": DRAFT}],
            reviews=[about | {"correct": True}],
            signals=[about | {"name": "reopened"}],
            receipts=[about | {"status": "done"}],
        )
    assert driver.counts() == {"unmatched": 5}
    driver.feed(tasks=[{"id": "late"}])
    assert driver.counts() == {"tasks": 1, "unchanged": 1}


def test_a_later_delivery_of_the_same_records_changes_nothing(driver, clock):
    records = driver.generate(10, 0.5, subject="c1", input={"b": 1.5, "a": [None, float("nan")]})
    driver.feed(**records)
    before = driver.counts()
    clock.advance(60)
    driver.feed(**{kind: events * 2 for kind, events in records.items()})
    assert driver.counts() == before == {"tasks": 10, "unchanged": 5, "discarded": 5}
    assert driver.report().conflicts == 0


def test_of_conflicting_copies_the_first_stands_and_each_other_is_counted_once(driver):
    tasks = [{"id": 7, "language": "de"}, {"id": "7", "language": "fr"}]
    decisions = [{"task_id": 7, "text": DRAFT}, {"task_id": 7, "text": REWRITTEN}]
    driver.feed(tasks=tasks, decisions=decisions, outcomes=[{"task_id": 7, "text": DRAFT}])
    driver.feed(tasks=tasks[::-1], decisions=decisions[::-1])
    assert driver.places() == {"de/default": "shadow"}
    assert driver.counts() == {"tasks": 1, "unchanged": 1}
    assert driver.report().conflicts == 2


def test_nul_lone_surrogates_and_huge_numbers_are_stored(driver):
    odd = "a\x00b\ud800c"
    actions = [{"tool": odd, "arguments": {odd: [10**400, 1e308, odd]}}]
    reply = {"task_id": odd, "text": odd, "actions": actions}
    driver.feed(
        tasks=[{"id": odd, "cohort": odd, "subject": odd, "input": {odd: 10**400}}, {"id": 10**40}],
        decisions=[reply | {"cost": 1e308}],
        outcomes=[reply | {"by": odd, "reason": odd}],
        reviews=[{"task_id": odd, "by": odd, "checks": {odd: True}, "note": odd, "veto": "no_consent"}],
    )
    assert driver.counts() == {"tasks": 2, "unchanged": 1, "pending": 1}
    assert json.loads(driver.report().model_dump_json())["vetoes"][0]["task_id"] == "a\ufffdb\ufffdc"


def test_a_bad_record_is_one_dead_letter_however_often_it_comes_and_the_rest_go_on(driver):
    for _ in range(2):
        driver.feed(tasks=[b"\x00\xff{", {"id": "good"}, {"language": "de"}], outcomes=[{"task_id": "good"}])
    assert driver.counts() == {"tasks": 1, "pending": 1, "rejected": 3}
    causes = {letter.place: letter.cause for letter in dead_letters(driver)}
    assert causes.pop("tasks[0]").startswith("not JSON")
    assert causes == {
        "tasks[2]": "id is missing",
        "outcomes[0]": "the outcome has no status, behaviour, text or actions",
    }


def test_dead_letters_are_tried_again_under_the_mended_mapping(driver):
    driver.feed(tasks=[*({"ticket": number} for number in range(120)), {"nothing": "useful"}])
    assert retry_dead_letters(driver.rollout) == (121, 121)
    driver.revise(inputs={"tasks": {"fields": {"id": "ticket"}}})
    assert retry_dead_letters(driver.rollout) == (121, 1)
    assert driver.counts() == {"tasks": 120, "pending": 120, "rejected": 1}
    assert len(dead_letters(driver)) == 1


def test_languages_are_cut_to_their_primary_tag_unless_a_stage_names_more(driver):
    stages = [{"name": "shadow", "mode": "shadow"}, {"name": "drafts", "mode": "draft", "languages": ["pt-BR"]}]
    driver.revise(stages=stages)
    driver.feed(tasks=[{"id": tag, "language": tag} for tag in ["de-DE", "DE", "de_AT", "pt_BR", "pt-PT"]])
    assert {each.language: each.counts["tasks"] for each in driver.report().segments} == {"de": 3, "pt": 1, "pt-br": 1}


def test_segments_past_the_limit_are_counted_as_other_and_never_go_live(driver, monkeypatch):
    monkeypatch.setattr(limits, "SEGMENTS", 2)
    for _ in range(3):
        for cohort in "abcd":
            driver.traffic(20, cohort=cohort)
        driver.step()
    assert driver.places() == {"und/a": "canary", "und/b": "canary", "other/other": "drafts"}
    other = driver.segment("other", "other")
    assert other.counts["tasks"] == 120
    assert other.reason.endswith("It stays at drafts: tasks beyond the limit on segments never go live.")


def test_versions_past_the_limit_are_rejected_and_the_rest_go_on(driver, monkeypatch):
    monkeypatch.setattr(limits, "VERSIONS", 2)
    decisions = [{"task_id": 1, "version": each, "text": "Hi"} for each in ["v1", "v2", "v3"]]
    driver.feed(tasks=[{"id": 1}], decisions=decisions)
    assert [each.version for each in driver.report().versions] == ["v1", "v2"]
    assert [letter.cause for letter in dead_letters(driver)] == ["the rollout has reached the limit of 2 versions"]


def test_counters_equal_those_rebuilt_from_the_comparisons(driver):
    driver.revise(candidates=[{"kind": "recorded", "version": "v2"}], outcomes={"keep": "last"})
    early = driver.traffic(70, 0.95, language="de", subject="c1") + driver.traffic(200, 0.95, language="de")
    silent = driver.traffic(70, None, language="fr", subject="c2")
    driver.wait("4d")
    driver.traffic(70, 0.5, language="de", subject="c1", version="unlisted")
    driver.answer(early[::3] + silent[::2], 0.5)
    driver.feed(reviews=[{"task_id": id, "correct": True} for id in silent[::5]])
    assert_counters_match_the_comparisons(driver)


def test_replicas_that_write_the_tasks_decisions_and_outcomes_of_the_same_ids_compare_them_all(postgres_url, clock):
    with Driver(postgres_url, clock) as driver:
        driver.serve(SIMPLE)
        records, in_step = driver.generate(600, 0.75), Barrier(4, timeout=60)

        def write(kind):
            with Driver(postgres_url, clock) as replica:
                replica.serve(SIMPLE)
                for start in range(0, 600, 30):
                    batch = replica.batch(**{kind: records[kind][start : start + 30]})
                    in_step.wait()
                    replica.rollout.ingest(batch)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, ["tasks", "decisions", "outcomes", "tasks"]))
        assert driver.counts() == {"tasks": 600, "unchanged": 450, "discarded": 150}
        assert_counters_match_the_comparisons(driver)


CONTRACT = """
name: {name}
agent: {{kind: recorded, version: v1}}
candidates: [{{kind: recorded, version: v2}}]
outcomes: {{keep: {keep}}}
gates: [{{metric: unchanged, at_least: 0.8}}, {{metric: faster_than, value: 1s, at_least: 0.8}}]
vetoes: [{{kind: unauthorised_commitment, when: "contains(decision.text, 'depot')"}}]
stages: [{{name: shadow, mode: shadow}}]
"""
NOW = "2026-12-01T00:00:00Z"


def records(kind, required, unique_by=None, **optional):
    def each(fields):
        return {name: st.sampled_from(values) for name, values in fields.items()}

    record = st.fixed_dictionaries(each(required), optional=each(optional))
    return st.lists(record, min_size=4, max_size=10, unique_by=unique_by).map(lambda all: [(kind, r) for r in all])


IDS, VERSIONS, TIMES = list("abcde"), ["v1", "v2"], [NOW, "2026-11-30T00:00:00Z", "2026-11-01T00:00:00Z"]
PARTS = {
    "text": [DRAFT, REWORDED, REWRITTEN],
    "behaviour": ["act", "ask", "hand_off"],
    "actions": [[], [{"tool": "x"}]],
}
#: Copies of a task or a decision that differ are left out, since of those the first to arrive stands.
#: They set a replay's clock. One alone, so far from the rest, would be taken for a misdated task.
NEWEST = [("tasks", {"id": f"newest-{number}", "at": NOW}) for number in range(2)]
HISTORIES = st.tuples(
    records("tasks", {"id": IDS, "at": TIMES}, lambda task: task["id"], language=["de", "fr"], subject=["c1", "c2"]),
    records(
        "decisions",
        {"task_id": IDS, "version": VERSIONS},
        lambda decision: (decision["task_id"], decision["version"]),
        latency_ms=[10, 10_000],
        error=[None, "crashed"],
        **PARTS,
    ),
    records(
        "outcomes",
        {"task_id": IDS, "at": TIMES},
        status=["unchanged", "edited", "discarded", "excluded", "misspelt"],
        saw=VERSIONS,
        **PARTS,
    ),
    records(
        "reviews",
        {"task_id": IDS},
        version=VERSIONS,
        correct=[True, False],
        checks=[{"no_veto": True}, {"no_veto": False}, {"behaviour_match": True}],
    ),
).map(lambda kinds: [*NEWEST, *(record for kind in kinds for record in kind)])
_names = count()


def by_kind(entries):
    return {kind: [record for each, record in entries if each == kind] for kind, _ in entries}


def figures(driver):
    assert_counters_match_the_comparisons(driver)
    return [
        {
            **report.model_dump(include={"counts", "metrics", "conflicts"}),
            "vetoed": {veto.task_id for veto in report.vetoes},
            "segments": [each.model_dump(include={"language", "counts", "metrics"}) for each in report.segments],
        }
        for report in map(driver.report, VERSIONS)
    ]


@settings(
    max_examples=20,
    phases=[Phase.generate],  # Shrinking on a real database takes minutes.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(history=HISTORIES, keep=st.sampled_from(["first", "last"]), chance=st.randoms(use_true_random=True))
def test_any_order_batching_and_repetition_gives_what_a_replay_gives(driver, history, keep, chance):
    driver.replay(CONTRACT.format(name=f"r{next(_names)}", keep=keep), **by_kind(history))
    replayed = figures(driver)

    driver.serve(CONTRACT.format(name=f"r{next(_names)}", keep=keep))
    stream = history + chance.choices(history, k=chance.randrange(len(history)))
    chance.shuffle(stream)
    while stream:
        size = chance.choice([1, 2, 5, 20])
        driver.feed(**by_kind(stream[:size]))
        del stream[:size]
    assert figures(driver) == replayed


def test_no_call_is_owed_for_a_task_that_has_its_decision(on_sqlite):
    def owed():
        with on_sqlite.rollout.view() as view:
            return count_calls(view.db, view.state.id, "v1")

    on_sqlite.serve(agent={"kind": "http", "url": "http://127.0.0.1:9/", "version": "v1", "model": "a"})
    on_sqlite.feed(tasks=[{"id": "x"}, {"id": "y"}], decisions=[{"task_id": "x", "text": "Done.", "model": "b"}])
    assert owed() == 1
    on_sqlite.revise(agent={"kind": "recorded", "version": "v1", "model": "a"})
    on_sqlite.feed(decisions=[{"task_id": "y", "text": "Done."}])
    assert owed() == 0
