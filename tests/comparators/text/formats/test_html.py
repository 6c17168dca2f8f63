from html import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comparators.settings import CompareSettings
from comparators.text.comparison import compare_text, readable_pair

HTML = CompareSettings(format="html")
each_format = pytest.mark.parametrize("settings", [HTML, CompareSettings(format="email")], ids=["html", "email"])


def readable(sent, settings):
    return readable_pair("", sent, settings)[1]


@each_format
@pytest.mark.parametrize(
    ("draft", "sent"),
    [
        ("Café & 5 €", "<p>Caf&eacute; &amp; 5&nbsp;&#x20AC;</p>"),
        ("Tom & Jerry", "Tom &amp; Jerry"),
        ("Hi\nthere\n\nyou", "<DIV>Hi<BR/>there</DIV><P>you"),
        ("unbelievable", "un<b>believ</b><wbr><span>able</span>"),
        ("a b c d", "<table><tr><td>a<td>b</table><ul><li>c<li>d</ul>"),
        ("Hi", "<!DOCTYPE html><html><head><title>Re</title><style>a>b{}</style></head><body>Hi<o:p></o:p></body>"),
        ("Hi", "<p>Hi<script>'</p>'</script><!-- a > b --><!--[if mso]><p>x</p><![endif]--></p>"),
        ("Hi", '<div style="color:red; DISPLAY: none !important"><div>a</div>b</div><p hidden>c<p>Hi'),
        ("Hi", '<p title="a > b">Hi<img src="https://t.example/1" width="1" height="1"></p>'),
        ("Hi 🙂", '<p>Hi <img alt="🙂" src="https://e.example/1f642.png"></p>'),
        (
            "See https://a.example/?x=1&copy=2.",
            '<p>See <a href="https://a.example/?x=1&amp;copy=2">https://a.example/?x=1&copy=2</a>.',
        ),
        ("www.a.example/ü", '<a href="http://www.a.example/%C3%BC/">www.a.example/ü</a>'),
        (
            "a@b.example, +1 555 0100",
            '<a href="mailto:a@b.example">a@b.example</a>, <a href="tel:+15550100">+1 555 0100</a>',
        ),
        ("See [the form](https://a.example) now", '<p>See<a href="https://a.example"> the <b>form</b> </a>now</p>'),
        ("<p>Hi <b>you</b></p>", "<div>Hi <strong>you</strong></div>"),
        ("if a < b & c > d", "<p>if a &lt; b &amp; c &gt; d</p>"),
        ("Write to <a@b.example> as <name>", "<p>Write to <a@b.example> as <name></p>"),
        ("Type <b>x</b> or &amp;", "<p>Type &lt;b&gt;x&lt;/b&gt; or &amp;amp;</p>"),
    ],
)
def test_markup_around_the_same_words_is_no_edit(draft, sent, settings):
    assert compare_text(draft, sent, settings).same


@each_format
@pytest.mark.parametrize(
    ("draft", "sent"),
    [
        ('<a href="https://a.example/1">form</a>', '<a href="https://a.example/2">form</a>'),
        ("https://a.example", '<a href="https://b.example">https://a.example</a>'),
        ("https://a.example", '<a href="http://a.example">https://a.example</a>'),
        ("See the form", '<p>See the <a href="https://a.example/1">form</a></p>'),
        ('<p>Scan <img src="https://a.example/1.png"></p>', '<p>Scan <img src="https://a.example/2.png"></p>'),
        ("Pay 50", "<p>Pay 5<span hidden>0</span></p>"),
        ("Pay 50", "<p>Pay 5<br>0</p>"),
        ("Pay 50", "<p>Pay 50</p><!-- and 20"),
        ("Pay 50", "<p>Pay 50<img hidden src=a> and 20</p>"),
        ("Add <script>id=1</script> there", "Add <script>id=2</script> there"),
        ("Write to <a@b.example>", "Write to <c@b.example>"),
    ],
)
def test_a_changed_link_picture_or_figure_is_a_material_edit(draft, sent, settings):
    comparison = compare_text(draft, sent, settings)
    assert (comparison.same, comparison.material) == (False, True)


@each_format
@pytest.mark.parametrize(
    "markup",
    [
        "<p hidden><b>x<p>added",
        "<p hidden><span>x<div>added</div>",
        "<ul><li hidden><div>x<li>added</ul>",
        "<table><tr><td hidden><b>x<td>added</table>",
        "<table><thead hidden><tr><td>x<tbody><tr><td>added</table>",
        "<table hidden>added</table>",
        "<td hidden>added</td>",
        "<h1 hidden>x</h2>added",
        "<h1 hidden>x<h2>added",
        "<button hidden>x<button>added",
        "<b><span hidden><p>added</b>",
        "<span><div></span><span hidden></div>added",
        "<span hidden></span/>added",
        "<head hidden>added",
        "<p class=quoted-text><b>x<p>added",
        '<p style="display:none;display:block">added',
        '<p hidden style="display:block">added',
        '<p style="visibility:hidden"><b style="visibility:visible">added',
        '<style>@media screen {a, p.m {display:block !important}}</style><p class=m style="display:none">added',
        "<b title=it's>added<b title=it's>",
        "<script></script x>added<script></script>",
        "<textarea><!-- added --></textarea>",
        "<xml>added</xml>",
    ],
)
def test_words_that_a_browser_shows_are_an_edit_however_bad_the_markup(markup, settings):
    sent = f"<div>Hi</div>{markup}"
    assert "added" in readable(sent, settings)
    assert not compare_text("Hi", sent, settings).same


@pytest.mark.parametrize(
    "sent",
    [
        "<p hidden><b>x<p>Hi",
        "<div hidden><ul><li>a<li><p>b</ul><table><tr><td>c<td>d</table></div>Hi",
        "<div hidden>x</div><b><i>Hi</b></i>",
        "<style>td.a {display:block} a:hover {opacity:.8} p {display:none}</style><p hidden>x<p>Hi",
        "<p style=\"font-family:'A B';display:none;opacity:0\">x<p>Hi",
    ],
)
def test_words_that_are_surely_hidden_are_no_edit(sent):
    assert compare_text("Hi", sent, HTML).same


def test_words_that_may_be_hidden_do_not_stand_in_for_the_drafts():
    assert not compare_text("Pay 50", "<b><i>Pay</b></i> 5<span hidden>0</span>", HTML).same


@each_format
@pytest.mark.parametrize(
    ("plain", "markup", "same"),
    [
        ("Send:\n- a\n- b", "<p>Send:</p><ul><li>a</li><li><p>b</p></li></ul>", True),
        ("* a\n  + b\n• c", "<ul><li>a<ul><li>b</ul><li>c</ul>", True),
        ("1. a\n   - b\n2. c", "<ol><li>a<ul><li>b</ul><li>c</ol>", True),
        ("3) [a](https://a.example)", "<ol start=3><li><a href=https://a.example>a</a></ol>", True),
        ("- a\n- b", "<p>- a<br>- b</p>", True),
        ("- a\n- b", "<ul><li>a<li>b<li>c</ul>", False),
        ("3. a", "<ol><li>a</ol>", False),
        ("1. a", "<ul><li>a</ul>", False),
        ("- 5 €\na", "<p>5 €</p><ul><li>a</ul>", False),
    ],
)
def test_a_lists_markers_match_its_items(plain, markup, same, settings):
    assert compare_text(plain, markup, settings).same == same
    assert compare_text(markup, plain, settings).same == same


def test_an_edit_in_a_numbered_list_changes_no_figure():
    sent = "<ol><li>Open the small box<li>Take it out</ol>"
    assert not compare_text("1. Open the little box\n2. Take it out", sent, HTML).material


def test_striking_words_out_is_an_edit():
    assert not compare_text("We pay", "<p>We <s>pay</s></p>", HTML).same


def test_html_alone_drops_no_quote_or_signature():
    assert not compare_text("Hi", "<p>Hi</p><blockquote>Hello</blockquote>", HTML).same
    assert not compare_text("Hi", '<p>Hi</p><div class="signature">Mia</div>', HTML).same


def test_readable_text_keeps_its_line_breaks():
    assert readable("<p>Hi,\n you</p>\n<p>a<br>b</p><pre>c\nd</pre>", HTML) == "Hi, you\n\na\nb\n\nc\nd"
    assert readable(" a  <b>\r\n\r\n\r\nc</b>", CompareSettings()) == "a <b>\n\nc</b>"


@each_format
@given(st.lists(st.sampled_from(["<", ">", "&", "&amp;", "<b>", "</p>", "<!--", "\n", " ", "--", "a"]) | st.text()))
def test_any_plain_draft_is_the_same_once_wrapped(settings, pieces):
    draft = "".join(pieces)
    assert compare_text(draft, f"<div>{'<br>'.join(escape(draft).splitlines())}</div>", settings).same
