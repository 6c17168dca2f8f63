"""Requests as topics read them: once, into the words that a phrase matches and the terms that a topic weighs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count, groupby, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from comparators.text.diff import UNSPACED_CHARACTER
from comparators.text.formats.html import decode_entities, has_markup
from comparators.topics.words import MOST_READ, request_text, words_of
from shadow.json_values import Keys, leaves

#: No topic, and no word of one, rests on fewer people. That keeps any one person's words out of what is stored.
FEWEST_PEOPLE = 3
#: What follows is mostly detail, signatures and quoted mail.
MOST_TERMS = 120

#: A mail's style sheet can be far longer than all that is read of its text.
_MOST_MARKUP = 10 * MOST_READ
#: `visible_text` is exact, and would take longer than all else that is done to a request.
_TAG = re.compile(r"<(style|script|head)\b.*?(?:</\1\s*>|\Z)|<[/!a-z][^<>]*+>?", re.DOTALL | re.IGNORECASE)
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]*+@[\w.-]++|https?://[!-~]++", re.ASCII)

_PERSON = "(?:customer|client|user|sender|from|to|author|requester|contact|recipient|agent|assignee)"
_NAME_KEY = re.compile(rf"(?:{_PERSON}[ _-]?)?(?:(?:first|last|full|given|family|sur|nick|display)[ _-]?)?name", re.I)
#: Under one of these may also stand what that person wrote.
_PERSON_KEY = re.compile(_PERSON, re.I)
_LONGEST_NAME = 4


class CustomerRequest(NamedTuple):
    #: Whatever tells one customer from another: the subject, or else the thread, or else the task's id.
    person: str
    #: Without markup, and without the fields that name somebody.
    text: str
    #: As a stage's `words` see them.
    words: list[str]
    terms: list[str]


class Bags(NamedTuple):
    """Which words each of some texts has."""

    #: A row for each text and a column for each word, with 1 where it has it.
    matrix: csr_array
    words: list[str]


def read_request(request: object, person: str) -> CustomerRequest:
    """From a task's input."""
    text = request_text(request)
    words = shown = words_of(text)
    if isinstance(request, dict | list):
        texts = [(keys, value) for keys, value in leaves(request) if isinstance(value, str)]
        said = [value for keys, value in texts if not _names_somebody(keys, value)]
        if len(said) < len(texts):
            shown = words_of(text := request_text(said))
    if has_markup(text):
        source = request[:_MOST_MARKUP] if isinstance(request, str) else text
        text = decode_entities(_TAG.sub("\n", source)).strip()[:MOST_READ]
        shown = words_of(text)
    if "@" in text or "://" in text:
        shown = words_of(_ADDRESS.sub(" ", text))
    return CustomerRequest(person, text, words, terms_of(text, shown))


def terms_of(text: str, words: list[str]) -> list[str]:
    """The first of a text's words. In a script without spaces, each two neighbouring characters are a term."""
    if not text.isascii() and UNSPACED_CHARACTER.search(text):
        runs = ((unspaced, list(run)) for unspaced, run in groupby(words[: MOST_TERMS + 1], is_unspaced))
        return [term for unspaced, run in runs for term in (_pairs(run) if unspaced else run)]
    return words if len(words) <= MOST_TERMS else words[:MOST_TERMS]


def is_unspaced(term: str) -> bool:
    return UNSPACED_CHARACTER.match(term) is not None


def bags_of(texts: Sequence[Sequence[str]]) -> Bags:
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    ends = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    columns = np.fromiter(map(numbers.__getitem__, chain.from_iterable(texts)), np.int32, ends[-1])
    matrix = csr_array((np.ones(len(columns), np.float32), columns, ends), shape=(len(texts), len(numbers)))
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return Bags(matrix, list(numbers))


def count_people(matrix: csr_array, people: Iterable[str]) -> np.ndarray:
    """For each column, by how many different people the rows are that have something in it."""
    by_person = bags_of([[each] for each in people]).matrix.T @ matrix
    return np.bincount(csr_array(by_person).indices, minlength=matrix.shape[1])


def _names_somebody(keys: Keys, value: str) -> bool:
    """At the start of a field, a capital does not tell a name from a word. The key does."""
    key = str(keys[-1])
    is_named = _NAME_KEY.fullmatch(key) or (_PERSON_KEY.fullmatch(key) and value.istitle())
    return bool(is_named) and len(value.split()) <= _LONGEST_NAME


def _pairs(characters: list[str]) -> list[str]:
    return [first + second for first, second in pairwise(characters)] or characters
