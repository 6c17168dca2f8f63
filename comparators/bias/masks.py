"""Hiding from a judge who is asking.

The values of all groups are hidden in every text. If each text lost only its own, the gaps would tell the groups apart.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

MASK = "[masked]"
_TITLE, _PRONOUN = "[title]", "[they]"

_TITLES = re.compile(
    r"\b(?:Mr|Mrs|Ms|Mx|Mme|Mlle|Sr|Sra|Srta|Sig|Sig\.ra|Dhr|Mevr|Hr|Fr)\b(?:\.(?!ra\b)|\.ra)?"
    r"|\b(?:Miss(?= [A-Z\[])|(?i:sir|madam|ma['’]am|herrn?|frau|monsieur|madame|mademoiselle|señor(?:a|ita)?"
    r"|senhora?|signor(?:e|a|ina)?|meneer|mevrouw|hanım|bey|bayan|pani|panie|господин|госпожа))\b"
    rf"|\b(?:M\.|Pan|Bay|Don|Doña|heer)(?= {re.escape(MASK)})"
    rf"|(?<={re.escape(MASK)})(?:-san|-sama|先生|女士|小姐|様|さん|님|씨)"
)
#: Greetings whose ending gives the gender away, and a form of each that is as warm and does not.
_GREETINGS = {
    r"liebe[rs]?": "liebe/r",
    r"geehrter?": "geehrte/r",
    r"cher|chère": "cher/chère",
    r"estimad[oa]": "estimado/a",
    r"querid[oa]": "querido/a",
    r"prezad[oa]": "prezado/a",
    r"car[oa]": "caro/a",
    r"szanown[ya]": "szanowny/a",
    r"уважаем(?:ый|ая)": "уважаемый/ая",
}
_PRONOUNS = re.compile(r"\b(?:he|she|him|his|hers?|himself|herself)\b", re.IGNORECASE)

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTERS = rf"(?:[^\W\d_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963])+"
_WORD = re.compile(rf"{_LETTERS}|\d+")
_ADDRESS = re.compile(r"(?<![\w.+\[\]-])[\w.+\[\]-]+@[\w.\[\]-]*[\w\]]")
_PLAIN = str.maketrans({"ı": "i", "ł": "l", "ø": "o", "đ": "d", "æ": "ae", "œ": "oe"})
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe"})
_LONGEST_ENDING = 4


class Masker:
    """Hides these values in any text: also their inflected forms, and the titles and pronouns that go with them."""

    def __init__(self, values: Iterable[str]) -> None:
        # An address gives a person away by what stands before the @.
        texts = [unicodedata.normalize("NFC", value).partition("@")[0] for value in values]
        words = {word for text in texts for word in _WORD.findall(text)}
        # "van" and "al" are words of their own, and count only beside a name.
        particles = {word for text in texts for word in _WORD.findall(text) if _is_particle(word, text)}
        self._forms = {
            _folded(form)
            for word in words - particles
            for form in (word, word.lower().translate(_SPELT_OUT))
            if len(word) > 1 or word in texts
        }
        self._unspaced = _any_of(piece for text in texts for piece in _pieces(text))
        mask = re.escape(MASK)
        part = rf"(?:\b(?:{_any_of(particles).pattern}|[^\W\d_a-z]\.)[ -])*{mask}(?:['’][^\W\d_]+)?"
        self._whole_name = re.compile(rf"{part}(?:[ _-]?{part})*(?: [^\W\d_a-z]\.)?")
        self._gives_away = cache(self._is_form)

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(str(key)): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, int | float) and str(value).removesuffix(".0") in self._forms:
            return MASK
        return self.text(value) if isinstance(value, str) else value

    def text(self, text: str) -> str:
        text = _WORD.sub(
            lambda word: MASK if self._gives_away(word[0]) else word[0], unicodedata.normalize("NFC", text)
        )
        text = self._unspaced.sub(MASK, text)
        text = _ADDRESS.sub(lambda address: MASK if MASK in address[0] else address[0], text)
        text = _TITLES.sub(_TITLE, text).replace(f"{MASK} {_TITLE}", MASK + _TITLE)
        # One mask for a name of any length, with its title always in front.
        text = self._whole_name.sub(MASK, text).replace(MASK + _TITLE, f"{_TITLE} {MASK}")
        for forms, neutral in _GREETINGS.items():
            text = re.sub(rf"(?i)\b(?:{forms})(?= (?:\[|kund|client))", neutral, text)
        return _PRONOUNS.sub(_PRONOUN, text)

    def _is_form(self, word: str) -> bool:
        folded = _folded(word)
        if folded in self._forms or word.isdigit():
            return folded in self._forms
        return any(_is_inflected(folded, form, is_capital=not word.islower()) for form in self._forms)


def _is_inflected(word: str, form: str, *, is_capital: bool) -> bool:
    """Annas, Kowalskiej, Mehmete, Alex for Alexander, ayseyilmaz."""
    if word == f"{form}s" or (len(form) >= 5 and form in word):
        return True
    if not is_capital or len(form) < 3:
        return False
    stem = form[:-1] if len(form) > 3 and form[-1] in "aeiouyаяий" else form
    ending = _LONGEST_ENDING if len(stem) > 3 else 2
    return (word.startswith(stem) and len(word) <= len(stem) + ending) or (len(word) >= 4 and form.startswith(word))


def _is_particle(word: str, text: str) -> bool:
    return word.islower() and len(word) <= 3 and not text.islower()


def _pieces(text: str) -> set[str]:
    """Where no space parts the family name from the given one, it may end after any character."""
    names = re.findall(rf"[{_UNSPACED}]+", text)
    return {piece for name in names for cut in range(len(name)) for piece in (name[: cut + 1], name[cut:])}


def _any_of(strings: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(strings, key=len, reverse=True))) or "(?!)")


def _folded(word: str) -> str:
    letters = unicodedata.normalize("NFKD", word.casefold().translate(_PLAIN))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
