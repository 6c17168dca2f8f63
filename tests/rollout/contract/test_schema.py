import json

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML
from typer.testing import CliRunner

from rollout.cli import app
from rollout.contract.loader import parse_contract
from tests.docs.pages import PAGES, ROOT, blocks
from tests.docs.test_pages import AROUND_A_PART, contracts
from tests.driver import LIVE, SUPPORT

SCHEMA = json.loads(CliRunner().invoke(app, ["schema"]).stdout)
FILES = [*ROOT.glob("examples/**/*.yaml"), *ROOT.glob("helm/files/*.yaml")]
TEXTS = [LIVE, SUPPORT, *(text for page in PAGES for text in contracts(page))]
TEXTS += [text for each in sorted(FILES) if "\nstages:" in (text := each.read_text())]


def faults(document):
    return [f"{each.json_path}: {each.message}" for each in Draft202012Validator(SCHEMA).iter_errors(document)]


def load(text):
    return json.loads(json.dumps(YAML(typ="safe").load(text), default=str))


def test_it_takes_every_contract_of_the_docs_and_examples():
    Draft202012Validator.check_schema(SCHEMA)
    assert len(TEXTS) > 8
    assert [fault for text in TEXTS for fault in faults(load(text))] == []


def test_every_part_of_a_contract_in_the_docs_is_valid_for_both():
    parts = [load(body) for page in PAGES for body in blocks(page, "yaml")]
    parts = [each for each in parts if isinstance(each, dict) and each.keys() <= SCHEMA["properties"].keys()]
    base = load(SUPPORT) | {"agent": {"kind": "python", "call": "agent:reply", "version": "v1"}}
    base |= {"stages": [{"name": "shadow", "mode": "shadow"}]}
    to_require = {name: load(AROUND_A_PART[name]) for name in ("suites", "bias")}
    assert len(parts) > 15
    for part in parts:
        assert faults(base | part) == []
        if not {"bias", "start_at"} & part.keys():  # These name what is elsewhere in their contracts.
            parse_contract(json.dumps(base | (to_require if "stages" in part and "agent" not in part else {}) | part))


@pytest.mark.parametrize(
    "change",
    [
        {"gatse": []},
        {"outcome_window": 3},
        {"outcome_window": "3 fortnights"},
        {"gates": [{"metric": "unchaged", "at_least": 0.5}]},
        {"stages": [{"name": "one", "mode": "shadwo"}]},
        {"tools": {"refund": {"effect": "write", "max_amont": 5}}},
    ],
)
def test_it_marks_a_slip(change):
    assert faults(load(LIVE) | change)
