"""The words of a request, as a search, a topic and a stage's `words` all read them."""

import re
from collections.abc import Collection
from functools import lru_cache
from unicodedata import normalize

from comparators.text.diff import split_words
from shadow.json_values import leaves

#: What a request is about is said by then.
MOST_READ = 2000

#: Only these marks are accents. In Indic scripts and in kana, a mark makes another letter.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u0652]")
#: Letters that Unicode does not take apart, and the typographer's apostrophe.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})


def request_text(request: object) -> str:
    """Give the start of a task's input: the text itself, or else the texts in it without their keys."""
    if not isinstance(request, str):
        request = "\n".join(value for _, value in leaves(request) if isinstance(value, str))
    return request[:MOST_READ]


def without_accents(text: str) -> str:
    """Give what is equal for texts that differ only in case, width and accents."""
    if text.isascii():
        return text.lower()
    return normalize("NFC", _ACCENTS.sub("", normalize("NFKD", text).casefold())).translate(_PLAIN)


def words_of(text: str) -> list[str]:
    """Give the words without case and accents. In a script without spaces, each character is one."""
    return split_words(without_accents(text))


def has_phrase(words: Collection[str], phrase: str) -> bool:
    """Whether all the words of the phrase are among these, in any order. A phrase without words is in no text."""
    wanted = _phrase_words(phrase)
    return bool(wanted) and all(each in words for each in wanted)


_phrase_words = lru_cache(maxsize=4096)(words_of)
