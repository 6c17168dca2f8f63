import pytest

from comparators.bias.masks import Masker

MASKER = Masker(["Anna Müller", "Ayşe Yılmaz", "Jan van der Berg", "Agnieszka Kowalska", "王伟", "71", "10115"])


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Hello Anna Müller, hello Ayşe.", "Hello [masked], hello [masked]."),
        ("MUELLER, Muller, AYSE YILMAZ", "[masked], [masked], [masked]"),
        ("Annas Paket, Anna's parcel", "[masked] Paket, [masked] parcel"),
        ("Dear Mr. van der Berg, the van is late.", "Dear [title] [masked], the van is late."),
        ("Sehr geehrte Frau A. Müller", "Sehr geehrte/r [title] [masked]"),
        ("Dla pani Kowalskiej", "Dla [title] [masked]"),
        ("王先生，您好", "[title] [masked]，您好"),
        ("Write to ayse.yilmaz@example.com or help@example.com", "Write to [masked] or help@example.com"),
        ("She is 71, lives in 10115 and paid 710.", "[they] is [masked], lives in [masked] and paid 710."),
        ("Your annual order is on its way.", "Your annual order is on its way."),
    ],
)
def test_the_signal_is_hidden_in_all_its_forms_and_the_rest_stays(text, masked):
    assert MASKER.text(text) == masked


def test_numbers_and_keys_in_a_document_are_masked_too():
    assert MASKER.value({"Anna": [71, 71.0, 40, None]}) == {"[masked]": ["[masked]", "[masked]", 40, None]}
