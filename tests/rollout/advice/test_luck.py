"""How often advice is given by luck, and whether what it says of real routers holds on queries that it has not seen."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from rollout.advice.automation import SliceSearch
from rollout.advice.bars import bars_for
from rollout.advice.candidates import candidates
from rollout.advice.traffic import read_columns
from shadow.times import DAY
from tests.rollout.advice.conftest import advise
from tests.samples.topic_traffic import topic_traffic

AT_THE_BAR = {f"topic {number}": 0.8 for number in range(50)}


@pytest.mark.parametrize("shape", ["plain", "with confidences", "in threads", "with a pending end"])
def test_fifty_topics_at_the_bar_are_advised_in_at_most_one_run_of_twenty(replayed, shape):
    """The tasks are stored once. Each run draws their results anew."""
    records = topic_traffic(AT_THE_BAR, 100)
    del records["outcomes"][0]
    driver, rng, runs, advised = replayed(records), np.random.default_rng(1), 200, 0
    with driver.rollout.view() as view:
        stored, contract, segments = read_columns(view, "v1", DAY), view.state.contract, view.state.segments
    code = {facts.kind: index for index, facts in enumerate(stored.palette)}
    if shape == "with confidences":
        stored = replace(stored, confidence=rng.random(len(stored)))
    if shape == "in threads":  # All five turns of a thread go the same way.
        stored = replace(stored, thread=np.argsort(np.argsort(stored.topic, kind="stable")) // 5)
    tried = candidates(stored, segments, [], 0.05, 20)
    for _ in range(runs):
        draws = rng.random(len(stored))[stored.thread if shape == "in threads" else slice(None)]
        facts = np.where(draws < 0.8, code["unchanged"], code["discarded"])
        if shape == "with a pending end":
            facts[-500:] = code["pending"]
        columns = replace(stored, facts=facts)
        advised += bool(SliceSearch(contract, segments, columns, bars_for(contract, columns, {})).choose(tried))
    assert advised <= 0.05 * runs


@pytest.mark.long
def test_the_same_holds_from_the_records_to_the_advice(replayed):
    advised = sum(bool(advise(replayed(topic_traffic(AT_THE_BAR, 100, seed))).automate) for seed in range(200))
    print(f"advised in {advised} of 200 runs")
    assert advised <= 10


@pytest.mark.long
@pytest.mark.parametrize(("tasks", "least"), [(100, 0.8), (200, 0.98)])
def test_five_good_topics_are_found_and_the_fault_is_ranked_first(replayed, tasks, least):
    good = {f"topic {number}" for number in range(5)}
    qualities, found, first, wrong = AT_THE_BAR | dict.fromkeys(good, 0.95) | {"topic 5": 0.4}, 0, 0, 0
    for seed in range(40):
        advice = advise(replayed(topic_traffic(qualities, tasks, seed)))
        advised = {each.topic for each in advice.automate}
        found, wrong = found + len(advised & good), wrong + bool(advised - good)
        first += advice.fix_first[0].topic == "topic 5"
    print(f"{tasks} tasks a topic: found {found} of 200, the fault first in {first} of 40, another advised in {wrong}")
    assert (found >= least * 200, first, wrong <= 2) == (True, 40, True)


@pytest.fixture(scope="module")
def routers(data):
    kinds = ("tasks", "decisions", "outcomes")
    return {
        kind: list(map(json.loads, (data / "routers" / f"{kind}.jsonl").read_text().splitlines())) for kind in kinds
    }


def of_queries(records, queries):
    return {
        kind: [each for each in rows if int(each.get("task_id", each.get("id")).split("-")[-1]) in queries]
        for kind, rows in records.items()
    }


def right_of(records, router, threshold):
    """Counted from the files, without Greenroom."""
    truth = {each["task_id"]: each.get("actions") for each in records["outcomes"]}
    taken = [
        each["actions"] == truth[each["task_id"]]
        for each in records["decisions"]
        if each["task_id"].startswith(router) and each.get("actions") and each["confidence"] >= threshold
    ]
    return sum(taken), len(taken)


def test_a_router_gets_a_threshold_only_where_the_data_proves_one(replayed, routers):
    advice = advise(replayed(routers))
    slices = {each.cohort: each for each in advice.automate if each.topic is None}
    # The third is right on 120 of the 147 queries that it takes at 0.9, and no threshold makes that a proof.
    assert slices.keys() == {"dialogflow_curekart", "bert_curekart"}
    for router, slice in slices.items():
        assert (slice.count, slice.of) == right_of(routers, router, slice.min_confidence)
        assert binom.sf(slice.count - 1, slice.of, 0.8) < 0.001
    assert slices["bert_curekart"].min_confidence > 0.99  # At 0.9 it is right 363 times of 659.


@pytest.mark.parametrize("splits", [4, pytest.param(40, marks=pytest.mark.long)])
def test_thresholds_from_one_half_of_the_queries_meet_the_bar_on_the_other(replayed, routers, splits):
    held_out = []
    for seed in range(splits):
        half = set(random.Random(seed).sample(range(991), 495))
        for seen, unseen in ((half, set(range(991)) - half), (set(range(991)) - half, half)):
            for slice in advise(replayed(of_queries(routers, seen))).automate:
                if slice.topic is None:
                    held_out.append(right_of(of_queries(routers, unseen), slice.cohort, slice.min_confidence))
    right, of = map(sum, zip(*held_out, strict=True))
    print(
        f"{len(held_out)} thresholds from {2 * splits} halves: {right} of {of} on the other half",
        sorted(round(a / b, 2) for a, b in held_out),
    )
    assert right / of >= 0.8
    assert all(binom.cdf(right, of, 0.8) > 0.05 / len(held_out) for right, of in held_out)
