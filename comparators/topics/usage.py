"""How the terms of some requests are used: to say what is wanted, or in a greeting, an address or a name."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from unicodedata import normalize

from comparators.text.courtesies import split_courtesies
from comparators.text.diff import UNSPACED_CHARACTER, split_words
from comparators.topics.function_words import function_words
from comparators.topics.requests import MOST_TERMS, CustomerRequest, is_unspaced, terms_of
from comparators.topics.words import without_accents, words_of
from shadow.redaction import PrivacySettings, Redactor

#: "Why" and "where" do tell one question from another, and what is written like a name may be a product.
_FUNCTION_WORD, NAME_WEIGHT = 0.4, 0.15
#: Longer ones are keys and tokens.
_LONGEST_TERM = 40
#: A word is taken for a name if it has a capital in this share of its uses within a sentence.
_MOSTLY = 0.8

#: Links, and ids with their letters, such as AB-1042.
_REFERENCE = re.compile(r"(?:https?://|www\.|@)\S++|(?<![\w-])(?a:[A-Za-z_-]*+\d[\w-]*+)")
_SENTENCE_END = re.compile(r"[.!?\n:¿¡。、]")
_CLAUSE_END = re.compile(r"[\s.,!?:;()。、「」]+")
_NUMERAL = re.compile(r"\d")

_folded = lru_cache(maxsize=2**15)(without_accents)


def is_wordlike(term: str) -> bool:
    return len(term) <= _LONGEST_TERM and not _NUMERAL.search(term)


def strict_redaction(privacy: PrivacySettings) -> Callable[[str], str]:
    """Even under `redact: false`, since no erasure reaches the name of a topic."""
    return Redactor(privacy.model_copy(update={"redact": True})).text


class TermUsage:
    """`redact` hides personal data. What it hides weighs nothing, and is never shown."""

    def __init__(self, requests: Sequence[CustomerRequest], redact: Callable[[str], str]) -> None:
        self._anywhere = Counter(term for each in requests for term in set(each.terms))
        self._in_body: Counter[str] = Counter()
        self._functional: Counter[str] = Counter()
        #: Within a sentence, where a capital has a meaning: as written, and how often.
        written: Counter[str] = Counter()
        telling_capitals: Counter[str] = Counter()
        #: For each request, its terms without courtesies, references and personal data.
        self.bodies: list[list[str]] = []
        for request in requests:
            text = _REFERENCE.sub(" ", normalize("NFKC", split_courtesies(redact(request.text)).body))
            sentences = [split_words(each) for each in _SENTENCE_END.split(text)]
            spelt = [word for each in sentences for word in each][:MOST_TERMS]
            words = list(map(_folded, spelt))
            language, functional = function_words(words)
            terms = words
            if UNSPACED_CHARACTER.search(text):  # No term reaches across punctuation.
                clauses = _CLAUSE_END.split(text)
                terms = [term for each in clauses for term in terms_of(each, words_of(each))][:MOST_TERMS]
            self.bodies.append(terms)
            self._in_body.update(set(terms))
            if language in ("zh", "ja"):
                functional = frozenset(term for term in terms if is_unspaced(term) and not functional.isdisjoint(term))
            self._functional.update(functional)
            written.update(spelt)
            # German nouns have capitals, and so has each word of some headlines.
            if language != "de" and not (len(functional) > 1 and text.istitle()):
                telling_capitals.update(word for each in sentences for word in each[1:])
        self._spellings = _by_term(written)
        self._names = {
            term
            for term, ways in _by_term(telling_capitals).items()
            if sum(n for way, n in ways.items() if way[0].isupper() and way[1:2].islower()) >= _MOSTLY * ways.total()
            and 4 * ways.total() >= self._in_body[term]
        }

    def weight(self, term: str) -> float:
        """From 0 to 1."""
        uses = self._in_body[term]
        if not (uses and is_wordlike(term)):
            return 0
        kind = _FUNCTION_WORD if self.is_functional(term) else NAME_WEIGHT if term in self._names else 1
        return kind * uses / max(uses, self._anywhere[term])

    def uses(self, term: str) -> int:
        """How many of the `bodies` have it."""
        return self._in_body[term]

    def is_functional(self, term: str) -> bool:
        return 2 * self._functional[term] > self._in_body[term]

    def may_show(self, term: str) -> bool:
        """Whether it can stand in a name or a phrase, if enough people have used it."""
        return is_wordlike(term) and term not in self._names and 2 * self._in_body[term] > self._anywhere[term]

    def spelling(self, term: str) -> str:
        """As it is mostly written, with its accents. It is in lower case but for the likes of PIN."""
        ways = self._spellings.get(term) or Counter([term])
        usual = max(sorted(ways), key=ways.__getitem__)
        return usual if usual.isupper() and len(usual) > 1 else usual.replace("İ", "i").lower()


def _by_term(written: Counter[str]) -> dict[str, Counter[str]]:
    ways: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for word, uses in written.items():
        ways[_folded(word)][word] = uses
    return ways
