import json

import pytest

from consumers.files.settings import FileSettings
from rollout.contract.effects import looks_like_a_read
from rollout.contract.mapping_guess import guess_mapping
from rollout.contract.starter import starter_contract


@pytest.mark.parametrize("party", ['"customer": {"ref": "c1"}', '"user_id": "c1"'])
def test_a_customers_id_is_not_taken_for_the_tasks(tmp_path, party):
    (tmp_path / "tasks.jsonl").write_text(f'{{{party}, "ticketNo": "T-1"}}\n')
    (tmp_path / "outcomes.jsonl").write_text('{"ticket": "T-1", "reply": "Done."}\n')

    tasks = guess_mapping("tasks", tmp_path / "tasks.jsonl", FileSettings())
    outcomes = guess_mapping("outcomes", tmp_path / "outcomes.jsonl", FileSettings(), tasks)

    assert (tasks.fields["id"], outcomes.fields["task_id"]) == ("ticketNo", "ticket")


@pytest.mark.parametrize(
    "thing", ["refunds", "vouchers", "tokens", "compensation", "paid", "order_cancelled", "rid_of_user", "free_product"]
)
def test_only_a_known_kind_of_record_is_got_without_changing_anything(thing):
    assert not looks_like_a_read(f"get_{thing}")
    assert looks_like_a_read("get_addresses_for_customer")


def test_init_maps_writes_and_hand_offs_or_says_that_it_could_not(tmp_path):
    def guess(**rest):
        (tmp_path / "d.jsonl").write_text(json.dumps({"task_id": 1, "reply": "Hi"} | rest))
        return guess_mapping("decisions", tmp_path / "d.jsonl", FileSettings())

    mapped = guess(steps=[{"name": "refund", "input": {"amount": 5}}], hand_off=True)
    assert (mapped.fields["actions"], mapped.fields["behaviour"]) == ("steps", "hand_off")
    assert mapped.values == {"behaviour": {"true": "hand_off", "false": "act"}}
    unread = guess(actions=[{"type": "refund", "amount": 5}])
    assert "# actions: could not be read from actions" in starter_contract("a", {"decisions": unread}, {})
