"""Phrases that pick out a topic's requests when they arrive, which is how a stage can be limited to a found topic."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import combinations
from operator import and_

import numpy as np

from comparators.topics.requests import FEWEST_PEOPLE, Bags, CustomerRequest, bags_of
from comparators.topics.words import words_of

_MOST_PHRASES = 8
#: In words, and in the order in which a tie is broken. A second word keeps out requests of a kind not yet seen.
_SIZES = (2, 1, 3)
#: Of the requests that a phrase adds, this share must be the topic's, counting one more that is not.
_PRECISION = 0.75
#: A phrase must add this share of the topic's requests.
_WORTH_A_LINE = 0.02


class PhraseLearner:
    """A set of requests is a number here, with a bit for each."""

    def __init__(self, requests: Sequence[CustomerRequest]) -> None:
        matrix, words = bags_of([each.words for each in requests])
        self._by_word, self._columns = matrix.tocsc(), {word: column for column, word in enumerate(words)}
        self._count = len(requests)

    def phrases(self, members: Iterable[int], telling: Mapping[str, bool]) -> tuple[str, ...]:
        """Of these words, for the requests at these places. Each next phrase is the one that adds the most.

        A phrase has a word that is marked. Any other may tell these requests apart by luck, and not those to come.
        """
        own = self._set_of(list(members))
        having = {word: reduce(and_, map(self._having, words_of(word)), -1) for word in telling}
        candidates = {
            " ".join(words): matched
            for size in _SIZES
            for words in combinations(having, size)
            if any(map(telling.__getitem__, words))
            and ((matched := reduce(and_, map(having.__getitem__, words))) & own).bit_count() >= FEWEST_PEOPLE
        }
        fewest, left = max(FEWEST_PEOPLE, _WORTH_A_LINE * own.bit_count()), -1
        chosen: list[str] = []
        while len(chosen) < _MOST_PHRASES:
            gains = {}
            for phrase, matched in candidates.items():
                right, added = (matched & left & own).bit_count(), (matched & left).bit_count()
                if right >= max(fewest, _PRECISION * (added + 1)):
                    gains[phrase] = right - 2 * (added - right)
            if not gains:
                break
            chosen.append(best := max(gains, key=gains.__getitem__))
            left &= ~candidates[best]
        return tuple(chosen)

    def _having(self, word: str) -> int:
        if (column := self._columns.get(word)) is None:
            return 0
        return self._set_of(self._by_word.indices[self._by_word.indptr[column] : self._by_word.indptr[column + 1]])

    def _set_of(self, places: Sequence[int] | np.ndarray) -> int:
        flags = np.zeros(self._count, bool)
        flags[places] = True
        return int.from_bytes(np.packbits(flags).tobytes())


class PhraseMatcher:
    """What `has_phrase` says, for many topics and many requests at once."""

    def __init__(self, topics: Sequence[Sequence[str]]) -> None:
        """Each topic is its phrases."""
        phrases = [(place, words) for place, each in enumerate(topics) for words in map(words_of, each) if words]
        self._rows = {word: row for row, word in enumerate({word for _, words in phrases for word in words})}
        # A shorter phrase repeats its words, so that all are as long.
        longest = max((len(words) for _, words in phrases), default=1)
        padded = [[self._rows[word] for word in (words * longest)[:longest]] for _, words in phrases]
        self._phrases = np.array(padded, int).reshape(-1, longest).T
        self._topics, self._starts = np.unique([place for place, _ in phrases], return_index=True)

    def matches(self, requests: Sequence[CustomerRequest]) -> list[list[int]]:
        """For each request, the places of the topics of which it has a phrase."""
        found: list[list[int]] = [[] for _ in requests]
        if not self._rows:
            return found
        has = np.packbits(self._present(bags_of([each.words for each in requests])), axis=1)
        by_topic = np.bitwise_or.reduceat(np.bitwise_and.reduce(has[self._phrases]), self._starts)
        topics, places = np.nonzero(np.unpackbits(by_topic, axis=1).view(bool))
        for place, topic in zip(places.tolist(), self._topics[topics].tolist(), strict=True):
            found[place].append(topic)
        return found

    def _present(self, bags: Bags) -> np.ndarray:
        """A row for each word of a phrase, and a column for each request. The last row takes all other words."""
        rows = np.array([self._rows.get(word, -1) for word in bags.words], int)
        present = np.zeros((len(self._rows) + 1, bags.matrix.shape[0]), bool)
        cells = bags.matrix.tocoo()
        present[rows[cells.col], cells.row] = True
        return present
