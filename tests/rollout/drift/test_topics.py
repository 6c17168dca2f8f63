import json

import numpy as np
import pytest

from comparators.facts import Facts
from comparators.metrics.catalogue import CATALOGUE
from rollout.contract.sides import Side
from rollout.drift.changes import conclude, unpaired_tests
from rollout.drift.formats import drift_html, drift_markdown
from rollout.drift.model import DriftReport
from rollout.drift.report import build_drift
from rollout.drift.topics import TopicTotals, _Topic
from rollout.operations.assurance import VersionCut, behaviour
from rollout.operations.drift import TwoSides, compare_sides
from rollout.operations.operation import Occasion
from rollout.policy.ladder import Segment
from rollout.reports.search import Search, find_tasks
from rollout.reports.search_counts import count_tasks
from shadow.errors import NotFound
from shadow.redaction import PrivacySettings, Redactor
from tests.driver import DRAFT, REWRITTEN
from tests.samples.requests import SHOP, generated_requests
from tests.servers.greenroom import run


def compare(desk, before, after, **options):
    """Each side has, by topic, how many tasks came and the share of them that was sent unchanged."""
    sides = []
    for side in (before, after):
        sides.append(Side(since=desk.clock(), until=desk.clock() + 1))
        for topic, (tasks, quality) in side.items():
            desk.traffic(tasks, quality, topic=topic)
        desk.wait("1d")
    with desk.rollout.view() as view:
        return build_drift(view, *sides, **options)


def found(changes):
    return {(each.topic, each.finding) for each in changes if each.finding != "no_change_shown"}


def test_a_topic_that_got_worse_is_found_although_another_makes_up_for_it(desk):
    same = {"returns": (40, 0.8), "legal": (10, 0.8), None: (20, 0.8)}
    before, after = {"fees": (80, 0.9), "parcels": (80, 0.5)}, {"fees": (80, 0.5), "parcels": (80, 0.9)}
    report = compare(desk, before | same, after | same)

    assert (report.finding, found(report.changes)) == ("worse", set())
    assert found(report.topics) == {("fees", "worse"), ("parcels", "better")}
    assert {each.topic for each in report.topics} == {"fees", "parcels", "returns"}
    assert report.summary[0].startswith("unchanged is worse in the topic “fees”, by 40 points")
    assert not report.topic_mix.shifted
    assert "topic fees" in drift_markdown(report)
    assert "fees" in drift_html(report) and "href" not in drift_html(report)


def test_a_shift_to_a_hard_topic_is_named_as_the_likely_cause(desk):
    report = compare(desk, {"easy": (200, 0.9), "hard": (50, 0.3)}, {"easy": (50, 0.9), "hard": (200, 0.3)})

    assert (report.finding, found(report.topics)) == ("worse", set())
    assert report.topic_mix.moved == pytest.approx(0.6)
    assert "“hard” went from 20% to 80%" in report.summary[1]
    assert report.summary[2].startswith("That may be why unchanged is worse overall. Within the same topics it")
    assert report.topic_mix.within["unchanged"] == pytest.approx(0)


def test_limiting_a_stage_to_the_easy_topic_does_not_pass_for_a_better_agent(desk):
    began = desk.clock()
    for stage in ({}, {"only": [{"topic": "easy"}]}):
        desk.revise(stages=[{"name": "shadow", "mode": "shadow", **stage}])
        desk.traffic(60, 0.9, topic="easy")
        desk.traffic(60, 0.2, topic="hard")
        desk.wait("1d")
    with desk.rollout.view() as view:
        report = build_drift(view, Side(until=began + 1), Side(since=began + 1, until=desk.clock()))

    assert (report.finding, [each.topic for each in report.topics]) == ("no_change_shown", ["easy", "hard"])


def test_two_versions_are_paired_within_a_topic(desk):
    desk.revise(candidates=[{"kind": "recorded", "version": "v2"}])
    for topic, text in (("fees", REWRITTEN), ("parcels", DRAFT)):
        ids = desk.traffic(25, topic=topic)
        desk.feed(decisions=[{"task_id": id, "version": "v2", "text": text} for id in ids])
    with desk.rollout.view() as view:
        report = build_drift(view, Side("v1"), Side("v2"))

    assert (report.paired, report.topic_mix, found(report.topics)) == (True, None, {("fees", "worse")})


def test_a_report_can_be_limited_to_a_topic(desk):
    before, after = {"fees": (60, 0.9), "parcels": (70, 0.9)}, {"fees": (60, 0.9), "parcels": (70, 0.2)}
    report = compare(desk, before, after, topic="fees")

    assert (report.baseline.tasks, report.candidate.tasks, report.behaviour.tasks) == (60, 60, 60)
    assert (found(report.changes), report.topics, report.edits_read) == (set(), [], 6)
    assert report.title.endswith("in the topic “fees”")
    with pytest.raises(NotFound, match='did you mean "fees"'):
        compare(desk, {}, {}, topic="fes")


def test_a_report_names_no_topic_that_may_be_one_customers_words(desk):
    desk.traffic(30, topic="my divorce", subject="anna")  # At the baseline's time.
    report = compare(desk, {"fees": (30, 1)}, {"fees": (30, 1), "mail ann@example.com": (30, 1)})
    assert report.baseline.tasks == 60

    assert [row.topic for row in report.topic_mix.topics if row.topic] == ["fees"]
    assert "divorce" not in report.model_dump_json() and "ann@" not in report.model_dump_json()


def test_a_report_that_was_stored_before_there_were_topics_still_opens(desk):
    stored = json.loads(compare(desk, {None: (30, 1)}, {None: (30, 0.2)}).model_dump_json())
    del stored["topic"], stored["topics"], stored["topic_mix"], stored["behaviour"]["cut"]["topic"]
    for change in stored["changes"]:
        del change["topic"]

    report = DriftReport.model_validate(stored)

    assert "is worse" in drift_html(report) and "is worse" in drift_markdown(report)


def test_the_commands_take_a_topic(on_sqlite, tmp_path):
    on_sqlite.serve(outcome_window="1h", stages=[{"name": "shadow", "mode": "shadow"}])
    compare(on_sqlite, {"fees": (60, 0.9), "parcels": (25, 0.8)}, {"fees": (60, 0.3), "parcels": (25, 0.8)})
    db, sides = (
        f"--db={on_sqlite.database}",
        ("--baseline=2026-12-01..2026-12-01", "--candidate=2026-12-02..2026-12-02"),
    )

    assert "topic fees" in run("drift", db, *sides, cwd=tmp_path).stdout
    assert (
        json.loads(run("drift", db, *sides, "--topic=parcels", "--json", cwd=tmp_path).stdout)["candidate"]["tasks"]
        == 25
    )
    assert json.loads(run("profile", db, "--topic=parcels", "--json", cwd=tmp_path).stdout)["tasks"] == 50


def test_found_topics_serve_like_given_ones_although_nobody_has_looked_for_them_yet(desk):
    for day, requests in enumerate(generated_requests(SHOP, 450, seed) for seed in (1, 2)):
        desk.feed(
            tasks=[{"id": f"{day}-{n}", "input": text} for n, (_, text) in enumerate(requests)],
            decisions=[{"task_id": f"{day}-{n}", "text": DRAFT} for n in range(450)],
            outcomes=[
                {"task_id": f"{day}-{n}", "text": REWRITTEN if day and topic == "password" else DRAFT}
                for n, (topic, _) in enumerate(requests)
            ],
        )
        desk.wait("1d")
    on = Occasion(desk.database, "", desk.rollout)

    report = compare_sides.run(on, TwoSides(baseline="2026-12-01..2026-12-01", candidate="2026-12-02..2026-12-02"))

    assert {(each.finding, "password" in each.topic) for each in report.topics_changed} == {("worse", True)}
    change = report.topics_changed[0]
    assert behaviour.run(on, VersionCut(topic=change.topic)).tasks == change.baseline.of + change.candidate.of
    with desk.rollout.view() as view:
        assert count_tasks(view, Search("v1", topic=change.topic)) == (change.baseline.of + change.candidate.of, True)
        assert {hit.topic for hit in find_tasks(view, Search("v1", topic=change.topic)).hits} == {change.topic}


SEGMENTS = [Segment(language, "web") for language in ("de", "en")]
GOOD, BAD = Facts("unchanged", "act"), Facts("discarded", "act")
TESTED = {"unchanged": CATALOGUE["unchanged"]}


def simulated(runs, fall=lambda topic, segment: 0, topics=50, tasks=50):
    """Seeded reports on generated counts: the findings with topics, those without, and whether the mix has shifted."""
    random = np.random.default_rng(17)
    quality = random.uniform(0.6, 0.9, topics)
    for _ in range(runs):
        totals, whole = TopicTotals(Redactor(PrivacySettings())), _Topic()
        for number in range(topics):
            topic = totals._topics[f"t{number}"]
            topic.people |= set("abcde")
            for side, segment in ((side, segment) for side in (0, 1) for segment in SEGMENTS):
                size = int(random.poisson(tasks))
                good = int(random.binomial(size, quality[number] - side * fall(number, segment)))
                for each in (topic, whole):
                    each.tasks[side].update({(segment, False, GOOD): good, (segment, False, BAD): size - good})
        alone, beside = (unpaired_tests("unchanged", TESTED["unchanged"], *whole.tasks) for _ in range(2))
        families = [*beside, *totals.tests(TESTED, paired=False)], alone
        for family in families:
            conclude(family, 0.05)
        yield (
            *({test.change.where for test in each if test.change.finding != "no_change_shown"} for each in families),
            totals.mix(TESTED, ({}, {})).shifted,
        )


def test_with_fifty_topics_and_no_change_at_most_one_report_in_twenty_claims_one():
    assert np.mean([bool(claims) or shifted for claims, _, shifted in simulated(150)]) <= 0.05 + 2 * (0.05 / 150) ** 0.5


def test_topics_cost_the_segments_little_of_their_power():
    made = list(simulated(100, lambda _, segment: 0.04 * (segment.language == "de")))
    with_topics, without = (np.mean(["German, web" in each[index] for each in made]) for index in (0, 1))

    assert without >= with_topics >= without - 0.06 > 0.5


def test_a_fall_in_one_of_fifty_topics_is_found_where_the_segments_miss_it():
    made = list(simulated(50, lambda topic, _: 0.3 * (topic == 0)))

    assert np.mean(["t0" in with_topics for with_topics, _, _ in made]) >= 0.65
    assert np.mean([bool(without) for _, without, _ in made]) <= 0.2
