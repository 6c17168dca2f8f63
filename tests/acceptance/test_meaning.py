"""Agreement by meaning, on real edits and on generated traffic in pure shadow. `pytest -s` shows the figures."""

import json
import random
from collections import Counter

import pytest

from comparators.evidence.counters import load_comparisons
from comparators.metrics.catalogue import CATALOGUE
from tests.driver import Driver

CONTRACT = """
name: meaning
agent: {{kind: recorded, version: v1}}
gates: [{{metric: agreed, at_least: {bar}}}]
stages: [{{name: shadow, mode: shadow}}, {{name: drafts, mode: draft}}]
"""
HARMLESS = ("lower-case", "no-full-stop", "spaced")


@pytest.fixture
def driver(tmp_path, clock):
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        yield driver


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def replay(driver, folder, bar):
    records = {kind: rows(folder / f"{kind}.jsonl") for kind in ("tasks", "decisions", "outcomes")}
    driver.replay(CONTRACT.format(bar=bar), **records)


def scores(data):
    return {row["task_id"]: row["score"] for row in rows(data / "post-edits" / "scores.jsonl")}


def verdicts(driver):
    return {segment.language: segment.verdict for segment in driver.report().segments}


def answer_the_queue(driver, is_same):
    """Gives the ids that it handed out."""
    read = []
    while ids := driver.queue(50):
        driver.feed(reviews=[{"task_id": id, "by": "reader", "checks": {"same_meaning": is_same(id)}} for id in ids])
        read += ids
    return read


def test_without_readings_hardly_any_bad_translation_agrees(data, driver):
    replay(driver, data / "post-edits", 0.7)
    with driver.rollout.view() as view:
        bad = load_comparisons(view.db, view.state.id, [id for id, score in scores(data).items() if score <= 50])
    agreed = sum(CATALOGUE["agreed"].mark(each.known) == "yes" for each in bad)

    print(f"{agreed} of {len(bad)} bad drafts agree")
    assert len(bad) == 2425
    assert agreed <= 0.06 * len(bad)
    assert (verdicts(driver)["zh"], verdicts(driver)["et"]) == ("hold", "hold")


def test_the_queue_settles_the_languages_on_a_fraction_of_their_translations(data, driver):
    replay(driver, data / "post-edits", 0.3)
    score, seen = scores(data), []

    def is_same(id):
        seen.append(verdicts(driver) if len(seen) % 25 == 0 else {})
        return score[id] > 70

    read = Counter(id.partition("-")[0] for id in answer_the_queue(driver, is_same))

    print(f"{read.total()} readings: {dict(read)}; {verdicts(driver)}")
    assert [verdicts(driver)[language] for language in ("ro", "ne", "si")] == ["pass", "fail", "fail"]
    assert all(each.get(language) != "pass" for each in seen for language in ("ne", "si"))
    assert 0 < read["ro"] <= 150
    assert read.total() < len(score) / 3


def test_harmful_changes_do_not_agree_unread_and_harmless_ones_do(data, driver):
    replay(driver, data / "faults", 0.7)
    agreed, of = Counter(), Counter()
    for segment in driver.report().segments:
        agreed[segment.cohort in HARMLESS] += segment.metrics["agreed"].count
        of[segment.cohort in HARMLESS] += segment.metrics["agreed"].of

    print(f"harmful: {agreed[False]} of {of[False]}; harmless: {agreed[True]} of {of[True]}")
    assert of.total() == 1389
    assert agreed[False] <= 0.01 * of[False]
    assert agreed[True] >= 0.95 * of[True]


#: For each answer, the agent's words, and then some ways in which people say the same.
ANSWERS = [
    (
        "Your refund of {amount} euros has been approved and will reach you within five days.",
        "Good news! We're paying you back €{amount}. Give it no more than 5 days.",
        "I have approved the refund ({amount} EUR), so it will reach you within five days.",
    ),
    (
        "Unfortunately we cannot refund order {order}, since the return period has ended.",
        "Sorry, order {order} is past its return window, so there's no money back.",
        "The return period for order {order} has ended and we are unable to refund it.",
    ),
    (
        "Order {order} has been shipped and will arrive on Monday.",
        "It's on its way, not to worry: expect {order} this coming Monday.",
        "We shipped order {order} earlier today, and it should arrive on Monday.",
    ),
]


@pytest.mark.parametrize(("is_right", "verdict"), [(0.95, "pass"), (0.5, "fail"), (0, "fail")])
def test_in_pure_shadow_the_right_agent_passes_and_the_wrong_one_fails(driver, is_right, verdict):
    chance, truth, records = random.Random(1), {}, {"tasks": [], "decisions": [], "outcomes": []}
    for id in map(str, range(400)):
        right, wrong = chance.sample(ANSWERS, 2)
        truth[id], facts = chance.random() < is_right, {"order": f"A-{chance.randrange(10**5)}", "amount": id}
        records["tasks"].append({"id": id})
        records["decisions"].append({"task_id": id, "text": (right if truth[id] else wrong)[0].format(**facts)})
        records["outcomes"].append({"task_id": id, "text": chance.choice(right[1:]).format(**facts)})
    driver.replay(CONTRACT.format(bar=0.8), **records)
    assert (verdicts(driver)["und"], driver.segment().metrics["agreed"].unread) == ("hold", 400)

    read = answer_the_queue(driver, truth.get)

    print(f"{verdict} after {len(read)} readings")
    assert verdicts(driver)["und"] == verdict
    assert len(read) < 100
