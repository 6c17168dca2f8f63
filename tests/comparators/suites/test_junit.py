"""JUnit XML, read back as a CI system would."""

from xml.etree.ElementTree import fromstring

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from comparators.suites.junit import as_junit
from comparators.suites.results import RunChanges
from tests.samples.suite_results import case, result


def endings(found):
    tests = fromstring(as_junit("shop", {"cases": found})).iter("testcase")
    return {test.get("name"): next((each.tag for each in test), "passed") for test in tests}


def test_each_case_is_a_test_and_the_counts_add_up():
    failed = result(case("a"), case("b", passed=False, reasons=["it asked", "it cited nothing"]), passed=False)
    root = fromstring(as_junit("shop", {"one": failed, "two": result(case("c"))}))
    counts = [[each.get(key) for key in ("name", "tests", "failures")] for each in (root, *root)]
    assert counts == [["shop", "5", "2"], ["shop.one", "3", "2"], ["shop.two", "2", "0"]]
    failure = root.find(".//testcase[@name='b']/failure")
    assert (failure.get("message"), failure.text) == ("it asked", "it asked\nit cited nothing\n0 of 3 repeats passed")


def test_a_lost_case_and_a_failed_verdict_are_failing_tests():
    changes = RunChanges(broken=[], mended=[], new=[], lost=["gone"], retired={"old": "the offer ended"})
    assert endings(result(case("a"), passed=False, changes=changes)) == {
        "a": "passed",
        "gone": "failure",
        "old": "skipped",
        "the suite passes": "failure",
    }


@pytest.mark.parametrize(("vetoes", "ending"), [([], "skipped"), (["wrong_target: not the task's"], "failure")])
def test_a_case_that_is_set_apart_fails_only_by_a_veto(vetoes, ending):
    assert endings(result(case("a", passed=False, apart="legal", vetoes=vetoes)))["a"] == ending


@given(st.text(st.characters(), min_size=1))
@example("\x00\x1b[2J]]><a b='\"&\uffff")
def test_any_text_gives_well_formed_xml(text):
    root = fromstring(as_junit(text, {text: result(case(text, passed=False, reasons=[text]))}))
    assert root.get("failures") == "1"


def test_readable_text_is_kept_and_the_rest_is_spelt_out():
    assert "Größe <&> 🧾 \\x1b\\ud800" in endings(result(case("Größe <&> 🧾 \x1b\ud800")))
