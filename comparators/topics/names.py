"""A topic's name: the few words that its requests have and others lack, in the order in which people write them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from itertools import pairwise, permutations
from math import log
from statistics import fmean

from comparators.topics.function_words import PARTICLES
from comparators.topics.requests import FEWEST_PEOPLE, is_unspaced
from comparators.topics.usage import TermUsage
from comparators.topics.words import words_of

#: A name takes more only to differ from another.
_USUAL_WORDS, _MOST_WORDS = 3, 5
#: The share of the requests that must have the commonest word, and any other word of a name.
_FIRST_SHARE, _FURTHER_SHARE = 0.35, 0.22
#: A word that is so many times as common here as anywhere is telling. More would favour the oddities of one wording.
_MOST_LIFT = 4
_FUNCTION_WORD = 0.15
_MOST_TELLING = 14
#: Of one word in a script without spaces.
_MOST_TERMS = 40

#: A term or, in a script without spaces, some that overlap.
_Word = tuple[str, ...]


class TopicWords:
    """The words of one topic's requests, as far as several people have used them and they may be shown."""

    def __init__(self, members: Sequence[int], people: Sequence[str], usage: TermUsage) -> None:
        """`members` are places in `people` and in the requests of `usage`."""
        self._bodies, self._usage = [usage.bodies[at] for at in members], usage
        self._uses = Counter(term for body in self._bodies for term in set(body))
        self._pairs = Counter(pair for body in self._bodies for pair in set(pairwise(body)))
        users: defaultdict[str, set[str]] = defaultdict(set)
        for at in members:
            for term in usage.bodies[at]:
                users[term].add(people[at])
        self._shared = {term for term in users if len(users[term]) >= FEWEST_PEOPLE and usage.may_show(term)}
        self._telling: list[_Word] = []
        for term in sorted(self._shared, key=lambda term: (-self._merit(term), -usage.uses(term), -len(term), term)):
            known = {each for word in self._telling for each in word}
            if term not in known and len(self._telling) < _MOST_TELLING:
                self._telling.append(self._whole_word(term, known) if is_unspaced(term) else (term,))

    def telling(self) -> dict[str, bool]:
        """The most telling first, each with whether it says enough to stand for the topic."""
        return {self._written(word): self._is_worth_naming(word) for word in self._telling}

    def name(self, taken: Collection[str]) -> str | None:
        """One that is not `taken`, as `name_key` has them. Requests that share no word have none, and are no topic."""
        if all(self._share(word) < _FIRST_SHARE for word in self._telling):
            return None
        words: list[_Word] = []
        for word in sorted(self._telling, key=self._is_worth_naming, reverse=True):
            if not any(_is_same_word(word[0], other[0]) for other in words):
                words.append(word)
        usual = sum(map(self._is_worth_naming, words))
        # "Order" alone would not do for "Where is my order?", if other topics are about orders too.
        if not usual or (usual == 1 and 2 * self._uses[words[0][0]] <= self._usage.uses(words[0][0])):
            usual = sum(self._share(word) >= _FIRST_SHARE for word in words) or 1
        names = [self._spelt(words[:count]) for count in range(min(usual, _USUAL_WORDS), _MOST_WORDS + 1)]
        return next((name for name in names if name_key(name) not in taken), None) or set_apart(names[0], taken)

    def _merit(self, term: str) -> float:
        share = self._share((term,))
        merit = share * log(1 + min(share * len(self._usage.bodies) / self._usage.uses(term), _MOST_LIFT))
        return merit * _FUNCTION_WORD if self._usage.is_functional(term) else merit

    def _share(self, word: _Word) -> float:
        return min(self._uses[term] for term in word) / len(self._bodies)

    def _is_worth_naming(self, word: _Word) -> bool:
        return self._share(word) >= _FURTHER_SHARE and not self._usage.is_functional(word[0])

    def _whole_word(self, term: str, known: set[str]) -> _Word:
        """Without spaces, a word goes on for as long as its neighbours are nearly always the same."""
        word, places = [term], [(body, body.index(term)) for body in self._bodies if term in body]
        for step in (-1, 1):
            offset = step
            while len(word) < _MOST_TERMS:
                around = Counter(body[at + offset] for body, at in places if 0 <= at + offset < len(body))
                more = next((each for each, uses in around.items() if uses >= 0.8 * len(places)), "")
                if more not in self._shared or more in known or self._usage.is_functional(more):
                    break
                first, second = (more, word[0]) if step < 0 else (word[-1], more)
                if not (is_unspaced(more) and first[1:] == second[:1]):
                    break
                word.insert(0 if step < 0 else len(word), more)
                offset += step
        return tuple(word)

    def _spelt(self, words: list[_Word]) -> str:
        """Words that mostly stand side by side do so here, and a comma parts the others."""
        runs = [[word] for word in sorted(words, key=lambda word: self._place(word[0]))]
        links = [(self._pairs[one[-1], other[0]], one, other) for one, other in permutations(words, 2)]
        for together, one, other in sorted(links, reverse=True):
            if together >= max(FEWEST_PEOPLE, 0.4 * min(self._uses[one[-1]], self._uses[other[0]])):
                before = next((run for run in runs if run[-1] == one), None)
                after = next((run for run in runs if run[0] == other), None)
                if before and after and before is not after:
                    before += after
                    runs.remove(after)
        runs = [run for run in runs if not PARTICLES.issuperset(word[0] for word in run)] or runs
        return ", ".join(" ".join(map(self._written, run)) for run in runs)

    def _written(self, word: _Word) -> str:
        return self._usage.spelling(word[0]) + "".join(term[-1] for term in word[1:])

    def _place(self, term: str) -> float:
        return fmean(body.index(term) / len(body) for body in self._bodies if term in body)


def name_key(name: str) -> str:
    """Equal for names that nobody could tell apart: those of the same words."""
    return " ".join(sorted(words_of(name)))


def set_apart(name: str, taken: Collection[str]) -> str:
    """The name, with as many additions as it takes to be none of `taken`, as `name_key` has them."""
    while name_key(name) in taken:
        name += " (found)"
    return name


def _is_same_word(one: str, other: str) -> bool:
    """As "charge" and "charged" are, but not "card" and "care"."""
    return one[:4] == other[:4] and SequenceMatcher(None, one, other).ratio() >= 0.65
