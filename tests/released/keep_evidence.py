"""Wrote `evidence-0001.*`, in a checkout of the release with that schema, where every rewording was agreement:

.venv/bin/pytest tests/released/keep_evidence.py
"""

import gzip
from pathlib import Path

import pytest

from rollout.migrations import HEAD
from rollout.upkeep.erasure import erase_subject
from tests.driver import DRAFT, REWORDED, REWRITTEN, Driver, refund
from tests.released.keep import statements

CONTRACT = """
name: recounted
agent: {kind: recorded, version: v1}
gates: [{metric: agreed, at_least: 0.8}]
stages:
  - {name: shadow, mode: shadow}
  - {name: drafts, mode: draft}
  - {name: canary, mode: live, budget: unlimited, percent: 0, min_live: 0, languages: [de, nl]}
  - {name: wider, mode: live, budget: unlimited, approval: true}
"""


def test_keep(database_url, clock):
    dump = Path(__file__).with_name(f"evidence-0001.{'postgres' if '://' in database_url else 'sqlite'}.sql.gz")
    if dump.exists() or HEAD != "0001":
        pytest.skip(f"{dump.name} is never written again")
    with Driver(database_url, clock) as driver:
        write_history(driver)
    dump.write_bytes(gzip.compress("\n".join(statements(database_url)).encode(), mtime=0))


def write_history(driver):
    def work(language, tasks, proposed=None, done=None, threads=None, **fields):
        records = driver.generate(tasks, language=language, **fields)
        for number, (task, decision, outcome) in enumerate(zip(*records.values(), strict=True)):
            task["thread"] = threads and f"{language}-{number % threads}"
            decision |= proposed or {}
            outcome |= done or {}
        driver.feed(**records)
        return [task["id"] for task in records["tasks"]]

    driver.serve(CONTRACT)
    for _ in range(2):
        work("de", 20)
        work("nl", 20)
        driver.step()
    work("de", 1000, done={"text": REWORDED})
    for _ in range(20):
        work("nl", 9)
        work("nl", 1, {"actions": [refund(5)]}, {"actions": [refund(50)]})
    driver.step()
    assert driver.places() == {"de/default": "canary", "nl/default": "canary"}

    work("en", 25, done={"text": f"Hello! {DRAFT}"})
    work("es", 25, threads=5)
    work("fr", 25, done={"text": REWRITTEN})
    work("it", 25, done={"text": REWORDED}, subject="erased")
    [corrected] = work("pt", 1)
    for is_correct in (True, False):
        driver.clock.advance(1)
        driver.feed(reviews=[{"task_id": corrected, "by": "reviewer", "correct": is_correct}])
    erase_subject(driver.rollout, "erased", "operator", "They asked for it")
    verdicts = {each.language: each.verdict for each in driver.report().segments}
    assert verdicts == dict.fromkeys(["de", "nl", "en", "es"], "pass") | {"fr": "fail", "it": "hold", "pt": "hold"}
