import pytest
from pydantic import ValidationError

from comparators.settings import CompareSettings
from comparators.text.comparison import compare_text

BOILERPLATE = ["This mail is confidential.", "Thanks", {"pattern": r"^Ticket #\d+$"}]


@pytest.fixture(params=["plain", "html", "email"])
def settings(request):
    return CompareSettings(format=request.param, boilerplate=BOILERPLATE)


def test_boilerplate_is_dropped_from_both_sides(settings):
    assert compare_text("Paid. Thanks", "Ticket #17\nPaid.\nThis mail\nis  confidential.", settings).same


@pytest.mark.parametrize(
    ("draft", "sent"),
    [
        ("Paid.", "Paid. This mail is not confidential."),
        ("Paid.", "Paid.\nTicket #17 is closed"),
        ("Paid.", "Paid. This mail is confidential. Keep it."),
        ("giving", "Thanksgiving"),
        ("Thanks", "Ticket #17"),
    ],
)
def test_what_is_not_quite_boilerplate_is_an_edit(settings, draft, sent):
    assert not compare_text(draft, sent, settings).same


@pytest.mark.parametrize(
    ("pattern", "added", "is_dropped"),
    [
        (r"^Use \w+ for 10% off.*$", "Use AB12 for 10% off your next order.", True),
        (r"^Use \w+ for 10% off.*$", "Use AB12 for 10% off. The fee is 40 euros.", False),
        (r"(?i)save\s+[$](5|10)\.00", "Save $10.00", True),
        (r"Calls cost ten euros.*", "Calls cost ten euros a day.", True),
        (r"Calls cost \w+ euros", "Calls cost ten euros", False),
        (r"Save \d+%", "Save 10%", False),
        (r"Save [1-9]%", "Save 3%", False),
        (r"Save \$5.*", "Save $500", False),
        (r"Save .*10%", "Save 110%", False),
        (r"IBAN DE02.*", "IBAN DE02 1203 0000 0000 2020 51", False),
        (r"(?s)Exemple SAS, capital.*", "Exemple SAS, capital 10 000 €, RCS Lyon 123.", True),
        (r"(?s)Exemple SAS, capital.*", "Exemple SAS, capital 10 000 €.\nThe fee is 40 €.", False),
        (r"(?s)Exemple SAS.*", "Exemple SAS\nYou owe capital of 400 €.", False),
    ],
)
def test_a_pattern_drops_only_the_money_that_it_spells_out(pattern, added, is_dropped):
    settings = CompareSettings(boilerplate=[{"pattern": pattern}])
    assert compare_text("Paid.", f"Paid.\n{added}", settings).same == is_dropped


@pytest.mark.parametrize("pattern", ["(a+)+b", "(a|aa)*c", "a.*b|a", r"\C"])
def test_no_pattern_stalls_or_breaks_a_comparison(pattern):
    settings = CompareSettings(boilerplate=[{"pattern": pattern}])
    assert not compare_text("Paid", "€\ud800" * 10 + "a" * 500_000, settings).same


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (" ", "is empty"),
        ({"pattern": "("}, "cannot be read"),
        ({"pattern": "(?=a)b"}, "RE2"),
        ({"pattern": ".*"}, "matches an empty text"),
        ({"patern": "a"}, "pattern: ..."),
    ],
)
def test_a_bad_entry_gets_one_message(entry, message):
    with pytest.raises(ValidationError, match=message) as raised:
        CompareSettings(boilerplate=[entry])
    assert raised.value.error_count() == 1
