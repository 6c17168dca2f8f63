import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comparators.text.diff import count_lost, diff_words, find_changes, split_words

TEXTS = st.text("ab ,'\n\té不\u200b", max_size=30) | st.text()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Hi, 'you' can't!", ["Hi", "you", "can't"]),
        ("नमस्ते दुनिया।", ["नमस्ते", "दुनिया"]),
        ("请用iPhone付款。", ["请", "用", "iPhone", "付", "款"]),
        ("환불 완료 👍", ["환불", "완료"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert split_words(text) == words


def test_punctuation_elsewhere_does_not_change_how_a_character_splits():
    for code in [*range(0x3100), 0xD800, 0x1F600]:
        assert split_words(f"a{chr(code)}b") == split_words(f"a{chr(code)}b…")


@given(TEXTS)
def test_apostrophes_join_the_same_words_whatever_else_is_in_the_text(text):
    assert split_words(text) == split_words(f"{text}…")


def test_a_diff_shows_whole_words():
    assert diff_words("We refund 15 euros.", "We refunded 15 euros!") == [
        ("same", "We "),
        ("removed", "refund"),
        ("added", "refunded"),
        ("same", " 15 euros"),
        ("removed", "."),
        ("added", "!"),
    ]


def test_a_new_line_break_does_not_mark_the_words_around_it():
    assert diff_words("a b", "a\nb") == [("same", "a"), ("removed", " "), ("added", "\n"), ("same", "b")]


@given(TEXTS, TEXTS)
def test_the_spans_spell_both_texts(draft, sent):
    spans = diff_words(draft, sent)
    assert "".join(span.text for span in spans if span.kind != "added") == draft
    assert "".join(span.text for span in spans if span.kind != "removed") == sent


def test_scattered_edits_in_a_very_long_text_are_found_exactly():
    draft = [f"w{number}" for number in range(50_000)]
    sent = ["first", *draft[1:9000], *["new"] * 700, *draft[9000:30_000], *draft[30_500:-1], "last"]
    assert count_lost(draft, sent) == 502
    assert find_changes(draft, sent) == [
        (0, 1, 0, 1),
        (9000, 9000, 9000, 9700),
        (30_000, 30_500, 30_700, 30_700),
        (49_999, 50_000, 50_199, 50_200),
    ]


def test_unrelated_long_texts_still_get_a_true_diff():
    choices = random.Random(1).choices
    draft, sent = choices("abcdefgh", k=200_000), choices("abcdefgh", k=150_000)
    rebuilt, at = [], 0
    for old_start, old_end, new_start, new_end in find_changes(draft, sent):
        rebuilt += draft[at:old_start] + sent[new_start:new_end]
        at = old_end
    assert rebuilt + draft[at:] == sent
