"""The promises of a gate on `agreed`, on seeded streams of generated tasks whose queue is answered truly.

`pytest -s` shows the figures.
"""

import json
from itertools import product
from statistics import median

import numpy as np
import pytest
from ruamel.yaml import YAML
from scipy.stats import binom

from comparators.evidence.counters import Audit
from comparators.evidence.evidence import Evidence, Excerpt
from comparators.facts import Facts
from rollout.assurance.certificates import certify_reader
from rollout.contract.loader import parse_contract
from rollout.policy.verdicts import Attempt, judge, unread_sample
from tests.driver import SIMPLE

READER = {"name": "reader", "upstream": {"url": "http://127.0.0.1:1/v1", "model": "m"}, "checks": ["same_meaning"]}
SIZES = [60, pytest.param(1000, marks=[pytest.mark.long, pytest.mark.timeout(1800)])]
BETWEEN_LOOKS = 25


class Stream:
    """Half of the drafts are reworded. A model, if any, passes every good one and `lets_through` of the bad."""

    def __init__(self, *, turns=1, per="task", lets_through=None, checked_before=0):
        changes = {"gates": [{"metric": "agreed", "at_least": 0.8, "per": per}]}
        changes["judges"] = [] if lets_through is None else [READER]
        self.contract = parse_contract(json.dumps(YAML(typ="safe").load(SIMPLE) | changes)).contract
        self.turns, self.lets_through, self.checked_before = turns, lets_through, checked_before
        self.palette = [self._facts(*flags) for flags in product([False, True], repeat=5)]
        self.relied_on_the_model = 0

    def _facts(self, is_good, is_reworded, is_read, model_agrees, is_drawn):
        if not is_reworded:
            return Facts("unchanged" if is_good else "discarded", drawn=is_drawn)
        reading, reader = ("same" if is_good else "different") if is_read else None, self.contract.reader
        facts = Facts("edited", edit="wording", needs_reading=True, reading=reading, drawn=is_drawn)
        return facts._replace(reader=reader.fingerprint, reader_agrees=model_agrees) if reader else facts

    def promotion(self, chance, rate, tasks):
        """The tasks and the readings that it took, if the agent is ever promoted."""
        positions = np.arange(tasks)
        # Conversations overlap, as they do at a help desk: twenty go on at a time.
        leads = positions // (20 * self.turns) * 20 * self.turns + positions % 20
        good, reworded = (chance.random(tasks) < rate)[leads], chance.random(tasks) < 0.5
        agrees, drawn = good | (chance.random(tasks) < (self.lets_through or 0)), chance.random(tasks) < 0.1
        read, audits = np.zeros(tasks, bool), self._earlier_audits(chance)
        certificate = certify_reader(audits, 0.8, 0.05)
        for now in range(BETWEEN_LOOKS, tasks + 1, BETWEEN_LOOKS):
            while True:
                facts = (16 * good + 8 * reworded + 4 * read + 2 * agrees + drawn)[:now]
                evidence = Evidence([Excerpt(0, now, positions[:now], leads[:now], facts, self.palette)], heard_at=1)
                attempt = Attempt(self.contract, self.contract.stages[0], 1, 0, reader=certificate)
                if (judgement := judge(attempt, evidence, 1)).verdict == "pass":
                    return now, int(read.sum())
                if not (asked := list(judgement.readings.joined(unread_sample(attempt, evidence)).first)):
                    break
                read[asked] = True
                if self.contract.reader:
                    audits += [Audit(now, bool(good[each]), bool(good[each] == agrees[each])) for each in asked]
                    certificate = certify_reader(audits, 0.8, 0.05)
        self.relied_on_the_model += not isinstance(certificate, str)
        return None

    def _earlier_audits(self, chance):
        caught = chance.random(self.checked_before) >= (self.lets_through or 0)
        return [audit for each in caught.tolist() for audit in (Audit(0, True, True), Audit(0, False, each))]


@pytest.mark.parametrize("runs", SIZES)
@pytest.mark.parametrize(
    "stream",
    [
        {},
        {"turns": 5},
        {"turns": 5, "per": "conversation"},
        {"lets_through": 0.7},
        {"lets_through": 0.1, "checked_before": 200},
    ],
    ids=str,
)
def test_an_agent_at_the_bar_is_promoted_in_at_most_one_run_in_twenty(stream, runs):
    chance, stream, tasks = np.random.default_rng(1), Stream(**stream), 400 if runs < 1000 else 1000
    promoted = sum(stream.promotion(chance, 0.8, tasks) is not None for _ in range(runs))
    print(f"promoted in {promoted} of {runs} runs; the model was certified at the end of {stream.relied_on_the_model}")
    assert promoted <= binom.ppf(0.95, runs, 0.05)
    assert (stream.relied_on_the_model > runs / 4) == bool(stream.checked_before)


@pytest.mark.parametrize("runs", SIZES)
def test_a_good_agent_with_half_of_its_drafts_reworded_passes_on_few_readings(runs):
    chance, stream = np.random.default_rng(2), Stream()
    took = [stream.promotion(chance, 0.9, 2000) for _ in range(runs)]
    assert None not in took
    tasks, readings = map(median, zip(*took, strict=True))
    print(f"promoted after {tasks} tasks and {readings} readings at the median")
    assert readings <= 80
