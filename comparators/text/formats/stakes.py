"""Whether a line names money or a date. Such a line is too important to be dropped as wrapping on a guess."""

import re
from itertools import pairwise

from comparators.text.diff import split_words
from comparators.text.vocabulary import DATES, MONEY, NUMBERS

_SIGN = "[$¢-¥₠-⃀]"
#: Not the `%20` of a link.
_AMOUNT = re.compile(rf"{_SIGN} ?\d|\d ?(?:{_SIGN}|%(?![0-9A-F]{{2}})|[元円원]|,-|(?i:eur|usd|gbp|chf)\b)")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2} ?\d")
_DATE = re.compile(r"(?<![\d./-])(?:20\d\d-\d\d-\d\d|\d\d?([./])\d\d?\1(?:20)?\d\d)(?![./-]?\d)")
#: "12 May Street", "Rue du 8 Mai", "Straße des 17. Juni".
_STREET = re.compile(
    r"\b[^\W\d]++ (?:(?:street|road|avenue|lane|square|boulevard|terrace|crescent)\b"
    r"|(?:st|rd|ave|drive|court|close|place|way)\.?(?= ?(?:[,|·]|$)))"
    r"|\b(?:(?:rue|avenue|place|boulevard) du|(?:straße|strasse|platz) des|via|viale|piazza|calle|avenida|plaza|rua)"
    r" \d\d?(?:\.|er)? (?:de )?[^\W\d]++",
    re.I,
)
#: What the law has a company state in its mails.
SHARE_CAPITAL = re.compile(
    r"\b(?:au |share )?(?P<label>capital|capitale|(?:stamm|grund)kapital|kapitał)(?: sociale?| zakładowy)?(?: de| of)?"
    rf" ?:? ?(?:(?:{_SIGN}|EUR|GBP|CHF) ?\d(?:[ .,']?\d)*+|\d(?:[ .,']?\d)*+ ?(?:{_SIGN}|(?:euros?|eur|chf|pln|zł)\b))",
    re.I,
)
_YEAR = re.compile(r"20\d\d")
_LONGEST_WORD = 64


def names_money(text: str) -> bool:
    """Whether the text has an amount, a percentage or a bank account."""
    if _AMOUNT.search(text) or names_an_account(text):
        return True
    return any(
        (two in MONEY and (one.isdigit() or one in NUMBERS)) or (two.isdigit() and one in MONEY)
        for one, two in pairwise(_words(text))
    )


def names_an_account(text: str) -> bool:
    return _IBAN.search(text) is not None


def names_a_day(text: str) -> bool:
    """Whether the text has a date such as `5 May` or `May 2026`. Opening hours and names of streets do not count."""
    words = _words(_STREET.sub(" street ", text))
    has_year = any(map(_YEAR.fullmatch, words))
    return bool(_DATE.search(text)) or any(
        two in DATES and (has_year or (one.isdigit() and len(one) < 3)) for one, two in pairwise(["", *words])
    )


def _words(text: str) -> list[str]:
    return [word[:_LONGEST_WORD] for word in split_words(text.casefold())]
