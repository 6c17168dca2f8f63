import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comparators.text.language import detect_language

GERMAN = "Guten Tag, mein Paket ist leider noch immer nicht angekommen."
ENGLISH = "Could you please send me a new one as soon as possible?"


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", GERMAN),
        ("de", GERMAN.upper()),
        ("en", ENGLISH),
        ("fr", "Merci, mais je n'ai toujours pas reçu mon colis."),
        ("zh", "我的订单12345还没有送到，请帮我退款。"),
        ("ja", "荷物はどこですか"),
    ],
)
def test_a_sentence_is_enough(language, text):
    assert detect_language(text) == language


@pytest.mark.parametrize(
    "value",
    [
        None,
        12,
        "",
        "ok thanks",
        pytest.param(f"&#{'9' * 5000};", id="an endless entity"),
        "👍 👍 👍 👍 👍 👍",
        "https://example.com/where-is-my-order www.example.com/help-with-the-order someone@example.com",
        "ORD-2291 7f3c9a1e-55d0-4c1b-9e0f-aa12bc34de56 refund_was_requested 2026-12-01",
        {"where is the parcel that I ordered": 1, "status": "waiting", "queue": "customer service"},
        f"{GERMAN} {ENGLISH}",
        {"subject": ENGLISH, "body": GERMAN},
    ],
)
def test_what_is_short_mixed_or_no_prose_is_undetermined(value):
    assert detect_language(value) == "und"


@pytest.mark.parametrize(
    "value",
    [
        {"the message that the customer wrote to us": [{"body": GERMAN}], "status": "waiting", "id": "a-1"},
        f'<head><title>{ENGLISH}</title></head><p title="{ENGLISH}">{GERMAN}</p><!-- {ENGLISH} -->',
        f"<style>{'p { font-family: serif; color: black } ' * 99}</style>Sch&ouml;nen Tag! {GERMAN}",
        f"{GERMAN}\n\n> {ENGLISH}\n> {ENGLISH}",
        f"{GERMAN}<blockquote>{ENGLISH * 9}</blockquote>",
        f"{GERMAN} https://example.com/please-tell-me-where-the-parcel-is-that-I-have-ordered",
    ],
)
def test_keys_markup_quotes_and_links_are_not_read(value):
    assert detect_language(value) == "de"


def test_only_the_beginning_of_a_large_input_is_read():
    assert detect_language(f"{GERMAN} " * 20 + f"{ENGLISH} " * 50_000) == "de"
    assert detect_language([*range(100_000), GERMAN]) == "und"


@given(st.dictionaries(st.text(max_size=3), st.sampled_from([GERMAN, ENGLISH, "<p", None]) | st.text(), max_size=5))
def test_the_order_of_keys_makes_no_difference(value):
    assert detect_language(value) == detect_language(dict(reversed(value.items())))


def test_the_model_is_not_loaded_for_tasks_that_have_a_language_or_no_prose():
    script = f"""
import sys
from consumers.batches import Batch
from consumers.mapping.mapper import Mapper
for task in [{{"id": 1, "language": "de", "input": {GERMAN!r}}}, {{"id": 2, "input": {{"order": 7}}}}]:
    Mapper({{}}).read("tasks", task, "here", Batch())
sys.exit("py3langid" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_real_sentences_get_the_figures_in_the_docs(data):
    def read(kind):
        return map(json.loads, (data / "post-edits" / f"{kind}.jsonl").read_bytes().splitlines())

    sent = {each["task_id"]: each["text"] for each in read("outcomes")}
    tally = Counter()
    for task in read("tasks"):
        # German and Chinese were translated from English, and the others into it.
        pair = ("en", task["language"]) if task["language"] in ("de", "zh") else (task["language"], "en")
        for language, text in zip(pair, (task["input"], sent[task["id"]]), strict=True):
            found = detect_language(text)
            tally["right" if found == language else "unsure" if found == "und" else "wrong"] += 1

    assert tally["wrong"] < tally.total() / 1000
    page = (Path(__file__).parents[3] / "docs/reference/inputs.md").read_text()
    assert f"| all | {tally.total():,} | {tally['right']:,} | {tally['unsure']:,} | {tally['wrong']:,} |" in page
