import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comparators.settings import CompareSettings
from comparators.text.comparison import compare_text, readable_pair
from comparators.text.formats.plain import normalise

WROTE = "On 3 Mar 2026 at 09:15, Kim <kim@example.com> wrote:\n"
MULTIPART = "Content-Type: multipart/mixed; boundary=b\n\n"
PIECES = [
    *[
        "<",
        ">",
        "</",
        "<p>",
        "</p>",
        "<br>",
        "<pre>",
        "<blockquote>",
        "</blockquote>",
        "</a>",
        "<!--",
        "-->",
        "<style>",
        "<![",
        "&#",
        "&amp;",
        ";",
        '"',
        "'",
        "=",
        "{{a}}",
    ],
    *("\n", "\n\n", " ", "> ", "-- \n", "PS ", "Mia", "\ud800", "\0", "<a href=x>", "<p hidden>", "<img src=data:"),
    *(WROTE, "From: a@b\n", "To: c\n", "Subject: d\n", MULTIPART, "\n--b\n", "Content-Type: text/html; charset="),
    *("Content-Transfer-Encoding: base64\n", "Content-Transfer-Encoding: quoted-printable\n", "Sent from my iPad"),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)

#: A start, and what is repeated after it.
HOSTILE = {
    "nesting": ("", "<div>"),
    "stray end tags": ("<b>" * 1500, "</p>" + " " * 50),
    "links": ("<p>", "<a href=x>" + "y" * 50),
    "unfinished tags": ("<p>", "<a b='" + "c" * 50),
    "unfinished comments": ("<p>", "<!--<style>" + "c" * 100),
    "style sheets": ("<p>a</p>", "<style>a,b{display:"),
    "styles": ('<p>a</p><p hidden style="', "(a;  'b "),
    "attributes": ("<p>a</p><a ", "b=c "),
    "entity": ("<p>&#", "9"),
    "entities": ("<p>", "&lt;"),
    "quoted lines": ("<blockquote><pre>", "a\n"),
    "long line": ("On 3 Mar 2026 ", "a <"),
    "short lines": ("", "ab\n"),
    "quote marks": ("", "> "),
    "attributions": ("", WROTE),
    "unfinished attributions": ("", "On 3 Mar 2026 Kim <k@e> wrote <k@e> x\n"),
    "mixed quotes": ("", WROTE + "a\n> b\n"),
    "signatures": ("", "--\n" + ("A." * 70 + "\n") * 14),
    "signature links": ("", "--\n" + "](" * 700 + "\n"),
    "headers": ("", "From: a@b\n"),
    "parameters": ("Content-Type: text/plain", '; a="'),
    "parts": (MULTIPART, "--b\n\na\n"),
    "nested parts": ("", MULTIPART + "--b\n"),
    "flowed": ("Content-Type: text/plain; format=flowed\n\n", "a \n"),
    "punycode": ("Content-Type: text/plain; charset=punycode\nContent-Transfer-Encoding: quoted-printable\n\n", "a"),
    "placeholders": ("", "{{a}} "),
}


def everything(format):
    return CompareSettings(format=format, boilerplate=["Mia Holm", {"pattern": r"#\d+"}], placeholders=["a"])


@pytest.mark.parametrize("format", ["plain", "html", "email"])
@settings(max_examples=300)
@given(draft=texts, sent=texts)
def test_any_two_texts_are_compared_as_they_are_shown(format, draft, sent):
    comparison = compare_text(draft, sent, everything(format))
    old, new = readable_pair(draft, sent, everything(format))
    assert comparison.same == (normalise(old) == normalise(new))
    assert 0 <= comparison.kept <= 1
    assert "\n\n\n" not in readable_pair("", sent, everything(format))[1]


@pytest.mark.parametrize(("start", "unit"), HOSTILE.values(), ids=list(HOSTILE))
def test_hostile_shapes_are_compared(start, unit):
    text = start + unit * (2**19 // len(unit))
    assert not compare_text("Pay 40", text, everything("email")).same


@pytest.mark.parametrize("filler", ["<div>" * 3000, "<br>" * 100_001, "> a\n" * 10_001], ids=["depth", "tags", "lines"])
def test_words_beyond_a_limit_are_still_seen(filler):
    assert not compare_text("Paid", f"Paid\n{filler}Keep it", everything("email")).same
