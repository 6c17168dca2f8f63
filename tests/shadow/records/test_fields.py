import pytest

from shadow.records import parse_id, parse_language, parse_word


@pytest.mark.parametrize(
    ("value", "text"),
    [(" a-1 ", "a-1"), ("007", "007"), (12, "12"), (12.0, "12"), (1e-7, "0.0000001"), (2**64, str(2**64))],
)
def test_a_number_given_as_an_id_becomes_its_digits(value, text):
    assert parse_id(value) == text


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "is missing"),
        ("  ", "is empty"),
        (True, "a string or a number"),
        (float("nan"), "a string or a number"),
        ({}, "a string or a number"),
        (2.0**53, "lost digits"),
        ("x" * 257, "limit of 256"),
    ],
)
def test_a_bad_id_is_refused_with_its_cause(value, cause):
    with pytest.raises(ValueError, match=cause):
        parse_id(value)


@pytest.mark.parametrize(
    ("value", "tag"),
    [("DE", "de"), ("de_AT", "de-at"), ("en_US.UTF-8", "en-us"), (None, "und"), ("", "und"), (" ", "und")],
)
def test_a_language_is_a_tag_in_lower_case(value, tag):
    assert parse_language(value) == tag


@pytest.mark.parametrize("value", ["German", "d", "de--at", 7, False, "de" + " " * 100 + "and more"])
def test_what_is_not_a_language_tag_is_refused(value):
    with pytest.raises(ValueError, match="language tag"):
        parse_language(value)


@pytest.mark.parametrize("value", ["Hand-off", " HAND OFF ", "hand_off"])
def test_a_word_is_the_same_however_it_is_cased_or_joined(value):
    assert parse_word(value) == "hand_off"
