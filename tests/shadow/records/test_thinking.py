import pytest

from shadow.records.thinking import StillThinking, without_thinking
from tests.driver import LIVE, Driver


@pytest.mark.parametrize(
    "text",
    [
        "<think>\nShe lies.\n</think>\n\nHello.",
        "She lies.</think>Hello.",
        "<THINKING>She lies.</THINKING> Hello. <reflection>Good.</reflection>",
        "<think>She wrote <think>x</think> and lies.</think>Hello.",
        "<think>She wrote </reasoning>.</think>Hello.",
        "<seed:think>She lies.</seed:think>Hello.",
        "<think>She lies.</think>\n<answer>\nHello.\n</answer>",
        "[THINK]She lies.[/THINK]Hello.",
        "◁think▷She lies.◁/think▷Hello.",
        "<|START_THINKING|>She lies.<|END_THINKING|><|START_RESPONSE|>Hello.<|END_RESPONSE|>",
        "<|channel|>analysis<|message|>She lies.<|end|><|start|>assistant<|channel|>final<|message|>Hello.<|return|>",
    ],
)
def test_only_what_is_said_is_kept(text):
    assert without_thinking(text) == "Hello."


@pytest.mark.parametrize("text", ["<think>She lies", "Hello. <think>She", "<think>She </reasoning> lies"])
def test_thinking_that_does_not_end_leaves_no_answer(text):
    with pytest.raises(StillThinking):
        without_thinking(text)


@pytest.mark.parametrize("text", [" I think 3 < 4. ", "<p>We [think] so.</p>", "Write to <think@example.com>."])
def test_other_text_is_left_as_it_is(text):
    assert without_thinking(text) == text


def test_a_decision_from_elsewhere_that_holds_thinking_goes_to_a_person(tmp_path, clock):
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        driver.serve(LIVE)
        refund = {"tool": "refund", "arguments": {"amount": 5, "note": "◁think▷She lies"}}

        assert driver.admit({"id": "1"}, text="Hello.").grant
        assert not driver.admit({"id": "2"}, text="She lies.</think>Hello.").grant
        assert not driver.admit({"id": "3"}, actions=[refund]).grant
