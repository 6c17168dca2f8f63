import pytest

from rollout.contract.advice import warnings_about
from rollout.contract.loader import parse_contract

SOUND = """\
name: support
agent: {kind: recorded, version: v1}
gates: [{metric: agreed, at_least: 0.6}, {metric: coverage, at_least: 0.8}]
tools:
  refund: {effect: write, amount: total, target: {argument: to, task: input.customer}}
stages:
  - {name: shadow, mode: shadow}
  - {name: canary, mode: live, budget: {actions: 5, amount: 50, per: 1d}}
"""


def test_a_sound_contract_gets_no_warning():
    assert warnings_about(parse_contract(SOUND).contract) == []


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("agreed", "unchanged", 'unchanged is gated in stage "shadow"'),
        (", {metric: coverage, at_least: 0.8}", "", 'Add a gate on coverage to stages "shadow", "canary"'),
        ("mode: live", "mode: draft", "not live"),
        ("mode: live", "mode: live, percent: 0", "Nothing goes live"),
        (", target: {argument: to, task: input.customer}", "", "whom refund pays"),
        ("tools:", "inputs: {tasks: {fields: {id: a, thread: b}}}\ntools:", "threads need `at`"),
        ("tools:", "inputs: {tasks: {topic: a}, outcomes: {topic: a}}\ntools:", "tell them apart"),
    ],
)
def test_each_slip_gets_its_one_warning(old, new, warning):
    [found] = warnings_about(parse_contract(SOUND.replace(old, new)).contract)
    assert warning in found
