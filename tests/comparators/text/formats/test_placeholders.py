import pytest
from pydantic import ValidationError

from comparators.settings import CompareSettings
from comparators.text.comparison import compare_text

NAMES = ["name", "last", "ticket.due", "amount", "url"]


@pytest.fixture(params=["plain", "html", "email"])
def settings(request):
    return CompareSettings(format=request.param, placeholders=NAMES)


@pytest.mark.parametrize(
    ("draft", "sent"),
    [
        ("Hi {{name}},\n\nit is paid.", "Hi Kim, it is paid."),
        ("Hi {{ name }}\nIt is paid.", "Hi Dr. Kim van der Berg\nIt is paid."),
        ("{{name}} {{last}}: paid", "Kim de Roe: paid"),
        ("We paid {{amount}}.", "We paid 12.50 €."),
        ("Due {{ticket.due}}, {{name}}", "Due May 5, 2026, Kim"),
        ("Hi {{name}}. Bye {{name}}", "Hi Kim. Bye Kim"),
        ("See {{url}} now", "See https://a.example/?b=1 now"),
        ("{{name}}您好，已退款。", "王芳您好，已退款。"),
        ("Hi {{name}}", "Hi  {{name}}"),
    ],
)
def test_a_placeholder_matches_a_short_value(settings, draft, sent):
    assert compare_text(draft, sent, settings).same


@pytest.mark.parametrize(
    ("draft", "sent"),
    [
        ("Hi {{name}}, it is paid.", "Hi Kim, sorry, it is paid."),
        ("Hi {{name}}, it is paid.", "Hi Kim and sorry, it is paid."),
        ("Hi {{name}} It is paid.", "Hi Kim. Sorry It is paid."),
        ("Hi {{name}}\nIt is paid.", "Hi Kim\nSorry\nIt is paid."),
        ("Bye {{name}}", "Bye Kim PS: Call"),
        ("Bye {{name}}", "Bye Kim!"),
        ("Hi {{name}}, it is paid.", "Hi , it is paid."),
        ("Hi {{name}}. Bye {{name}}", "Hi Kim. Bye Lee"),
        ("Hi {{other}}, it is paid.", "Hi Kim, it is paid."),
        ("{{name}}您好", "王芳，很抱歉。您好"),
    ],
)
def test_a_placeholder_swallows_nothing_else(settings, draft, sent):
    assert not compare_text(draft, sent, settings).same


def test_a_filled_in_figure_does_not_make_another_edit_material(settings):
    comparison = compare_text("We gladly paid {{amount}} to you.", "We happily paid 12.50 to you.", settings)
    assert (comparison.same, comparison.material) == (False, False)


def test_placeholders_are_filled_within_a_wrapped_mail():
    sent = '<p>Hi Kim,</p><p><a href="https://a.example/7">track</a> it</p><p>Mia</p><blockquote>Hi Lee,</blockquote>'
    settings = CompareSettings(format="email", placeholders=NAMES)
    assert compare_text("Hi {{name}},\n[track]({{url}}) it\n{{last}}", sent, settings).same


def test_a_name_in_braces_is_refused():
    with pytest.raises(ValidationError, match="write first_name"):
        CompareSettings(placeholders=["{{name}}"])
