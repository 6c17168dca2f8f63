"""A text as terms that are the same however they are spelt: `€5.00`, `5 EUR` and `five euros` are `5`, `eur`."""

import html
import re
import unicodedata
from decimal import Decimal
from typing import Literal, NamedTuple

from comparators.text.diff import UNSPACED, split_words
from comparators.text.formats.plain import normalise_lines
from comparators.text.vocabulary import is_negation


class Term(NamedTuple):
    #: A `code` is a link, a mail address, an id, or a date or time in digits. A `mark` is punctuation.
    kind: Literal["word", "negation", "number", "unit", "code", "mark"]
    text: str


_UNITS = {
    spelling: names.split()[0]
    for names in (
        "eur € euro euros",
        "usd $ dollar dollars",
        "gbp £ pound pounds",
        "chf franc francs franken",
        "cent cents",
        "% percent prozent",
        "minute minutes minuten",
        "hour hours stunde stunden",
        "day days tag tage tagen",
        "week weeks woche wochen",
        "month months monat monate monaten",
        "year years jahr jahre jahren",
        *("mg", "g", "kg", "mm", "cm", "km", "ml", "mb", "gb", "tb"),
    )
    for spelling in names.split()
}
_WRITTEN_FIRST = {"eur", "usd", "gbp", "chf"}


def _counted(words: str, start: int, step: int = 1) -> dict[str, int]:
    return {word: start + step * index for index, word in enumerate(words.split())}


_GERMAN_ONES = _counted("ein zwei drei vier fünf sechs sieben acht neun", 1)
_GERMAN_TENS = _counted("zwanzig dreissig vierzig fünfzig sechzig siebzig achtzig neunzig", 20, 10)
_ENGLISH = (
    _counted("zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen", 0)
    | _counted("sixteen seventeen eighteen nineteen", 16)
    | _counted("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
    | {"hundred": 100, "thousand": 1000, "million": 10**6}
)
_GERMAN = (
    _GERMAN_ONES
    | dict.fromkeys(("eine", "einem", "einen", "einer", "eines"), 1)
    | _counted("zehn elf zwölf dreizehn vierzehn fünfzehn sechzehn siebzehn achtzehn neunzehn", 10)
    | _GERMAN_TENS
    | {f"{one}und{ten}": low + high for one, low in _GERMAN_ONES.items() for ten, high in _GERMAN_TENS.items()}
    | {"hundert": 100, "tausend": 1000}
)
_SPELT = _ENGLISH | _GERMAN
#: What sets thousands apart. In any other language, `1,500` is equal only to `1,500`.
_GROUPING = dict.fromkeys(("en", "ja", "ko", "zh", "hi", "th"), ",") | dict.fromkeys(
    ("de", "fr", "it", "pt", "nl", "pl", "ro", "ru", "tr", "sv", "da", "no", "fi", "cs", "id"), "."
)

_LIST_NUMBER = re.compile(r"^\d[.)] (?=\D)|\[\d\]", re.MULTILINE)
_CONTRACTION = re.compile(r"\b(?:(can)(?:not|'t)|(won)'t|(\w+)n't)\b")
_PIECE = re.compile(
    rf"""
    (?P<link>(?<![\w.+-])(?:https?://[^\s<>"'()\[\]{UNSPACED}]+
        |(?:[a-z0-9._+-]+@)?(?:[a-z0-9-]+\.)+[a-z]{{2,}}\b(?:/[^\s<>"'()\[\]]*)?))
    |(?P<date>\d+(?:[-/]\d+){{2,}}|\d{{1,2}}\.\d{{1,2}}\.\d{{2,4}}(?!\d)|\d+(?::\d\d)+)
    |(?P<id>(?<![a-z])(?!(?:eur|usd|gbp|chf)\d)[a-z]+(?:[-_][a-z]+){{0,8}}[-_]?\d[a-z0-9]*(?:[-_][a-z0-9]+)*)
    |(?P<number>(?:(?<![^\s(])-)?(?:\d{{1,3}}(?:[ ']\d{{3}})+(?!\d)|\d+|(?<!\S)(?=\.\d))(?:[.,]\d+)*)
    |(?P<range>(?<=\d)\ ?[-–]\ ?(?=[€$£]?\d))
    |(?P<mark>[.,;!?\n—。、।؟،]|\ [-–]\ )
    |(?P<sign>[%$¢-¥₠-⃀])
    """,
    re.VERBOSE,
)


def terms_of(text: str, language: str) -> list[Term]:
    text, language = _folded(text), language.partition("-")[0]
    terms: list[Term] = []
    done = 0
    for piece in _PIECE.finditer(text):
        terms += _words(text[done : piece.start()], language)
        terms += _terms(str(piece.lastgroup), piece[0], _GROUPING.get(language))
        done = piece.end()
    terms += _words(text[done:], language)
    return _currency_last(_with_spelt_numbers(terms))


def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", normalise_lines(html.unescape(text))).casefold()
    text = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text).replace("’", "'").replace("−", "-")
    text = _CONTRACTION.sub(lambda found: f"{'will' if found[2] else found[1] or found[3]} not", text)
    return _LIST_NUMBER.sub("", text)


def _terms(kind: str, text: str, grouping: str | None) -> list[Term]:
    match kind:
        case "link":
            bare = text.rstrip(".,;:!?*")
            address = re.sub(r"^(https?://)?(www\.)?", "", bare).rstrip("/")
            return [Term("code", address), *(Term("mark", mark) for mark in text[len(bare) :] if mark in ".,;!?")]
        case "number":
            return [Term("number", _value(text, grouping))]
        case "range":
            return [Term("word", "to")]
        case "mark":
            return [Term("mark", {"、": ",", "،": ",", "؟": "?"}.get(text, text if text in ",?" else "."))]
        case "sign":
            return [Term("unit", _UNITS.get(text, text))]
    return [Term("code", text)]


def _words(text: str, language: str) -> list[Term]:
    def term(word: str) -> Term:
        if word in _UNITS:
            return Term("unit", _UNITS[word])
        return Term("negation" if is_negation(word, language) else "word", word)

    return list(map(term, split_words(text)))


def _value(text: str, grouping: str | None) -> str:
    """The number in one spelling, or as it is written where it may be read in two ways."""
    text = text.replace(" ", "").replace("'", "")
    readings = {
        group: Decimal(text.replace(group, "").replace(point, "."))
        for group, point in (",.", ".,")
        if re.fullmatch(rf"-?(\d*|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{point}]\d+)?", text)
    }
    if len(set(readings.values())) > 1 and grouping:
        readings = {grouping: readings[grouping]}
    if len(values := set(readings.values())) != 1 or re.match(r"0\d", text):  # The zeros of `007` may be an id's.
        return text
    digits = f"{values.pop():f}"
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def _with_spelt_numbers(terms: list[Term]) -> list[Term]:
    """`twenty-four` is one number, so that `four` is not found in it."""
    joined: list[Term] = []
    at = 0
    while at < len(terms):
        end, value = _spelt_number(terms, at)
        is_article = end == at + 1 and value == 1 and not (end < len(terms) and terms[end].kind == "unit")
        if end == at or is_article:
            joined.append(terms[at])
        else:
            joined.append(Term("number", str(value)))
        at = max(end, at + 1)
    return joined


def _spelt_number(terms: list[Term], start: int) -> tuple[int, int]:
    """Where the number in words that begins here ends, and its value."""
    total, at = 0, start
    while at < len(terms):
        skip = total >= 100 and total % 100 == 0 and terms[at].text == "and" and at + 1 < len(terms)
        if (value := _SPELT.get(terms[at + skip].text)) is None:
            break
        if value >= 100:
            total += (total % 1000 or 1) * value - total % 1000
        elif at == start or (total >= 20 and total % (10 if value < 10 else 100) == 0):
            total += value
        else:
            break
        at += skip + 1
    return at, total


def _currency_last(terms: list[Term]) -> list[Term]:
    at = 0
    while at < len(terms) - 1:
        is_first = terms[at].text in _WRITTEN_FIRST and not (at and terms[at - 1].kind == "number")
        if is_first and terms[at + 1].kind == "number":
            terms[at], terms[at + 1] = terms[at + 1], terms[at]
            at += 1
        at += 1
    return terms
