"""The worked mappings do what their READMEs say, and the contracts that people copy can climb."""

import re
from pathlib import Path

import pytest

from consumers.files import read_file
from consumers.mapping.mapper import Mapper
from rollout.contract.loader import load_contract
from rollout.contract.starter import starter_contract
from tests.driver import Driver
from tests.servers.greenroom import run, strict_json

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def driver(database_url, clock):
    with Driver(database_url, clock) as driver:
        yield driver


def replay(name):
    """Run the README's command, and give the counts by segment."""
    [command] = re.findall(r"^greenroom (.*)$", (EXAMPLES / name / "README.md").read_text(), re.MULTILINE)
    ran = run(*command.split(), "--json", cwd=EXAMPLES / name)
    assert (ran.returncode, ran.stderr) == (0, "")
    report = strict_json(ran.stdout)
    assert report["counts"]["rejected"] == report["counts"]["unmatched"] == report["conflicts"] == 0
    return {
        f"{each['language']}/{each['cohort']}": {kind: n for kind, n in each["counts"].items() if n}
        for each in report["segments"]
    }


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*/contract.yaml")), ids=lambda path: path.parent.name)
def test_people_can_see_the_drafts_of_every_draft_stage(path):
    contract = load_contract(path).contract

    if any(stage.mode == "draft" for stage in contract.stages):
        assert contract.agent.kind == "recorded" or contract.outputs.drafts


def test_what_init_writes_climbs_on_readings_and_then_on_drafts_sent_as_they_are(driver):
    driver.serve(starter_contract("starter", {}, {}))
    driver.reworded(30)
    driver.step()
    assert driver.segment().stage == "shadow"

    driver.read(driver.queue())
    driver.step()
    assert driver.segment().stage == "drafts"

    driver.wait("7d")
    driver.traffic(30)
    assert driver.segment().verdict == "pass"


def test_the_charts_contract_passes_once_its_queue_is_read(driver):
    driver.serve((EXAMPLES.parent / "helm" / "files" / "example.yaml").read_text())
    driver.reworded(30)
    assert driver.segment().verdict == "hold"

    driver.read(driver.queue())
    assert driver.segment().verdict == "pass"


def test_chatwoots_webhooks_are_told_apart_and_followed_by_conversation():
    assert replay("chatwoot") == {
        "en/Shop": {"tasks": 5, "superseded": 2, "unchanged": 1, "discarded": 1, "pending": 1},
        "de/Shop": {"tasks": 1, "unchanged": 1},
        "fr/Shop": {"tasks": 1, "edited": 1},
    }


def test_chat_transcripts_are_compared_by_their_calls_and_last_words():
    assert replay("chat-transcripts") == {
        "en/default": {"tasks": 5, "unchanged": 2, "edited": 1, "discarded": 1, "agent_errors": 1}
    }


def test_a_transcripts_decision_has_its_model_its_last_words_and_every_call_in_order():
    folder = EXAMPLES / "chat-transcripts"
    mapper = Mapper(load_contract(folder / "contract.yaml").contract.inputs)
    [batch] = read_file(folder / "transcripts.jsonl", "decisions", mapper)
    decision, _ = batch.records[0]
    assert (decision.model, decision.text) == ("example-model-2026-01", "We have refunded the vase.")
    assert [(each.tool, each.arguments["order"]) for each in decision.actions] == [
        ("find_order", "5512"),
        ("refund", "5512"),
    ]
