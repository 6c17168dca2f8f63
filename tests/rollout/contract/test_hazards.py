"""What a file may not say, and a stored revision may."""

import pytest
from ruamel.yaml import YAML

from rollout.contract.loader import contract_from_document, parse_contract
from shadow.errors import InputError

SOUND = """\
name: support
agent: {kind: python, call: "a:b", version: v1}
gates: [{metric: agreed, at_least: 0.6}]
tools:
  refund: {effect: write, amount: total}
stages:
  - {name: shadow, mode: shadow}
  - {name: canary, mode: live, budget: {actions: 5, amount: 50, per: 1d}}
"""
BUDGET = "{actions: 5, amount: 50, per: 1d}"


def one_topic(outcomes):
    return "tools:", f"inputs: {{decisions: {{topic: a, where: bot}}, outcomes: {{topic: a, {outcomes}}}}}\ntools:"


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        (f", budget: {BUDGET}", "", 8, "has no budget"),
        (BUDGET, "null", 8, "has no budget"),
        ("agreed", "discarded", 3, "use at_most"),
        ("mode: shadow", "mode: shadow, gates: [{metric: correct, at_most: 0.2}]", 7, "use at_least"),
        (
            "tools:",
            "suites: [{name: s, questions: q.csv, gates: [{metric: scope_overreach, at_least: 0.1}]}]\ntools:",
            4,
            "use at_most",
        ),
        ("tools:", "vetoes: [{kind: wrong_target, when: \"task.subject == 'c-1'\"}]\ntools:", 4, "is a hash"),
        (", amount: total", "", 8, "nothing is ever charged"),
        ("amount: 50, ", "", 8, 'nothing limits what "refund" may spend'),
        ("tools:", "privacy: {retention: 3d}\ntools:", 4, "make retention longer"),
        (*one_topic(""), 4, "agree with itself"),
        (*one_topic("where: bot"), 4, "agree with itself"),
    ],
)
def test_a_hazard_is_refused_in_a_file_and_opens_as_a_stored_revision(old, new, line, message):
    text = SOUND.replace(old, new)
    with pytest.raises(InputError, match=f"^contract.yaml:{line}: .*{message}"):
        parse_contract(text)
    assert contract_from_document(YAML(typ="safe").load(text)).name == "support"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (BUDGET, "unlimited"),
        (BUDGET, "{actions: 5, per: 1d}, tools: {refund: {max_amount: 9}}"),
        (BUDGET, f"{{actions: 5, per: 1d}}}}\n  - {{name: all, mode: live, budget: {BUDGET}"),
        one_topic("where: person"),
        one_topic("fields: {task_id: id, text: sent}"),
    ],
)
def test_what_is_limited_elsewhere_or_said_on_purpose_is_no_hazard(old, new):
    assert parse_contract(SOUND.replace(old, new)).contract.name == "support"


def test_no_other_word_stands_for_no_budget():
    with pytest.raises(InputError, match='"none" is no budget'):
        parse_contract(SOUND.replace(BUDGET, "none"))
