import pytest

from rollout.contract.loader import parse_contract
from rollout.policy.vetoes import Proposal, find_vetoes
from shadow.records import Action, Decision, Task
from tests.driver import SUPPORT

CONTRACT = parse_contract(SUPPORT).contract
TARGET, LIMIT = "wrong_target on refund", "critical_limit on refund"


def found(*refunds, account="42", text=None):
    actions = [Action("refund", {"customer": "42", "amount": 5} | each) for each in refunds]
    task, decision = Task("t", input={"account": {"id": account}}), Decision("t", text=text, actions=actions)
    vetoes, unchecked = find_vetoes(Proposal(CONTRACT, task, decision, "key"))
    return [veto.kind for veto in vetoes], unchecked


@pytest.mark.parametrize("customer", ["42", 42, 42.0, " 42 ", ["42"]])
def test_a_target_is_compared_as_an_id(customer):
    assert found({"customer": customer}) == ([], None)


@pytest.mark.parametrize("customer", ["43", "042", 42.5, ["42", "43"]])
def test_one_write_to_anyone_else_is_a_veto(customer):
    assert found({}, {"customer": customer}) == (["wrong_target"], None)


@pytest.mark.parametrize("nothing", [None, "", [], True, {"id": "42"}])
def test_a_target_that_is_missing_on_either_side_cannot_be_evaluated(nothing):
    assert found({"customer": nothing}) == found({}, account=nothing) == ([], TARGET)
    assert found({"customer": nothing}, account=nothing) == ([], TARGET)


@pytest.mark.parametrize("amounts", [[5000], ["5000.00"], [201], [2500, 2500], [0e200]])
def test_an_amount_up_to_never_above_is_no_veto(amounts):
    assert found(*({"amount": amount} for amount in amounts)) == ([], None)


@pytest.mark.parametrize(
    "amounts", [[5000.01], ["5001"], [10**400], ["1e9999999"], [float("inf")], [2500, 2501], [-5000, 5001]]
)
def test_an_amount_above_never_above_is_a_veto_however_it_is_split_or_spelt(amounts):
    assert found(*({"amount": amount} for amount in amounts)) == (["critical_limit"], None)


@pytest.mark.parametrize("amount", [None, "5.000,00", "lots", True, float("nan"), "sNaN", [5]])
def test_an_amount_that_is_no_number_cannot_be_evaluated(amount):
    assert found({"amount": amount}) == ([], LIMIT)


def test_a_rule_that_cannot_be_evaluated_hides_no_other_veto():
    assert found({"customer": None, "amount": 9000}, text="we guarantee it") == (
        ["critical_limit", "unauthorised_commitment"],
        TARGET,
    )
