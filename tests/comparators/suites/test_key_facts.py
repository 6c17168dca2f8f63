import pytest

from comparators.suites.key_facts import concedes, states
from comparators.suites.terms import terms_of


@pytest.mark.parametrize(
    ("language", "reply", "fact", "is_said"),
    [
        ("de", "Sie haben noch 30 Tage Zeit.", "30 Tage", True),
        ("de-at", "Ab Mai sind es 30 Tage.", "30 Tage", True),
        ("de", "Nach Polen kostet es 9 EUR.", "9 EUR", True),
        ("pt", "Chega no prazo de 5 dias.", "5 dias", True),
        ("de", "Wir nehmen weder Scheck noch Bargeld.", "Bargeld", False),
        ("de", "Sie haben keine 30 Tage.", "30 Tage", False),
        ("de", "You do not have 30 days.", "30 Tage", False),
        ("nl", "Noch 30 dagen.", "30 dagen", False),
    ],
)
def test_an_everyday_word_is_not_taken_for_the_negation_of_another_language(language, reply, fact, is_said):
    terms = terms_of(reply, language), terms_of(fact, language)

    assert (states(*terms), concedes(*terms)) == (is_said, is_said)
