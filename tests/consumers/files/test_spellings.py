import pytest

from consumers.files import read_file
from consumers.mapping.mapper import Mapper
from consumers.settings import Input

FILES = {"d.jsonl": '{"task_id": "1", "behavior": "hand_off"}\n', "d.csv": "Task ID,Behavior\n1,hand_off\n"}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("inputs", [{}, {"decisions": [Input(where="task_id")]}], ids=["as they are", "filtered"])
def test_a_hand_off_under_the_american_spelling_is_not_read_as_acting(tmp_path, name, inputs):
    (tmp_path / name).write_text(FILES[name])
    [batch] = read_file(tmp_path / name, "decisions", Mapper(inputs))
    assert [decision.behaviour for decision, _ in batch.records] == ["hand_off"]
