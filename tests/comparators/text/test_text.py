import json
from collections import Counter

import pytest

from comparators.settings import CompareSettings
from comparators.text.comparison import compare_text


def compare(draft, sent):
    return compare_text(draft, sent, CompareSettings())


def findings(draft, sent):
    compared = compare(draft, sent)
    flags = ("same", "discarded", "form", "material", "close")
    return {flag for flag in flags if getattr(compared, flag)}, compared.kept


@pytest.mark.parametrize(
    ("draft", "sent"),
    [
        ("", " \n"),
        ("caf\u00e9", "cafe\u0301"),
        ("caf\u00e9", "cafe\u200b\u0301"),
        ("Hello there", "\ufeffHel\u200blo \u200b there"),
        ("caf\u00e9 " * 300, "cafe\u0301 " * 300),
        ("Hello there", " Hello\r\n\tthere "),
        ("5 € a b", "5\u00a0€\u3000a\u2003b"),
    ],
)
def test_what_a_reader_cannot_see_is_no_edit(draft, sent):
    assert findings(draft, sent) == ({"same", "close"}, 1)


@pytest.mark.parametrize(("draft", "sent"), [("می\u200cروم", "میروم"), ("ශ්\u200dරී", "ශ්රී"), ("m²", "m2"), ("a b", "ab")])
def test_joiners_compatibility_forms_and_missing_spaces_are_edits(draft, sent):
    assert not compare(draft, sent).same


@pytest.mark.parametrize(
    ("draft", "sent"),
    [("Thanks", "Thanks!"), ("thanks", "THANKS"), ("It's ok", "It’s ok"), ("谢谢", "谢谢！"), ("👍", "👍!")],
)
def test_case_and_punctuation_are_an_edit_that_keeps_everything(draft, sent):
    assert findings(draft, sent) == ({"form", "close"}, 1)


@pytest.mark.parametrize(
    ("draft", "sent", "kept"),
    [
        ("we will call you", "we shall call you", 3 / 4),
        ("we will call", "Hello, we will gladly call you back", 1),
        ("a b c d", "d c b a", 1 / 4),
        ("Sorry, no.", "Yes, sure.", 0),
        ("我们会退款", "我们会换货", 3 / 5),
        ("请用 Apple Pay", "请用 Google Pay", 3 / 4),
        ("Hello", "", 0),
        ("", "Hello", 0),
        ("👍", "👎", 0),
    ],
)
def test_kept_is_the_share_of_the_drafts_words_that_stay_in_order(draft, sent, kept):
    assert compare(draft, sent).kept == pytest.approx(kept)


@pytest.mark.parametrize(("shared", "discarded"), [(17, True), (18, False)])
def test_words_far_from_the_change_count_towards_what_is_kept(shared, discarded):
    assert compare("same " * shared + "old " * 40, "same " * shared + "new").discarded == discarded


@pytest.mark.parametrize("unit", ["word ", "a", "a.", "a'", "款", "1 ", "\u0301\u0316"])
def test_long_repetitive_texts_are_compared(unit):
    body = unit * 100_000
    comparison = compare(f"Hello {body} 5", f"Hi {body} 6")
    assert not comparison.same
    assert comparison.material


def test_real_post_edits_give_the_known_unchanged_counts(data):
    tasks, decisions, outcomes = (
        [json.loads(line) for line in (data / "post-edits" / f"{kind}.jsonl").read_bytes().splitlines()]
        for kind in ("tasks", "decisions", "outcomes")
    )
    drafts, sent = ({record["task_id"]: record["text"] for record in each} for each in (decisions, outcomes))
    same = Counter(task["language"] for task in tasks if compare(drafts[task["id"]], sent[task["id"]]).same)
    assert same == {"de": 370, "et": 83, "ne": 7, "ro": 251, "ru": 539, "si": 32, "zh": 187}


@pytest.mark.parametrize(
    ("draft", "sent", "close"),
    [
        ("Pay 5", "Pay 6", True),
        ("Pay 5 now", "Send 6 now", False),
        ("a b c d e f g h", "a b c d e f x y", True),
        ("a b c d e f g h", "a b c d e x y z", False),
        ("a b c d e f g h", "a b c d", False),
        ("a b c d e f g h", "a b c d e f g w x y z", False),
        ("We refund 5", "We refund 5 but only once the parcel is back with us", True),
        ("Hi Anna, pay 5. Have a nice day!", "Good morning! Pay 6.\nKind regards,\nTom", True),
        ("Dear Ms Meier, pay 5. Have a nice day!", "Dear Ms Meier, wait here. Have a nice day!", False),
        ("We refund 5 today", "You will get 5 back by tonight", False),
        ("", "Pay 5", False),
        ("Hello!", "Hello! Pay 5", False),
        ("Paid", "", False),
    ],
)
def test_close_is_the_draft_with_a_small_change_or_more_text(draft, sent, close):
    assert compare(draft, sent).close == close


@pytest.mark.parametrize(
    ("draft", "sent"),
    [
        ("Hi Will, we will pay.", "We will pay."),
        ("Hello Anna Meier\nWe pay.", "Hello Anna\nWe pay."),
        ("We pay. Have a nice day", "We pay. Have a good day"),
        ("Pour l' homme qui paie", "Pour l'homme qui paie"),
    ],
)
def test_a_word_that_only_one_text_has_may_still_be_a_matter_of_form(draft, sent):
    assert compare(draft, sent).form
    assert compare(sent, draft).form
