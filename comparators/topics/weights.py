"""Requests as vectors, from the pieces of their words. A rare piece weighs more, and no model is needed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import ClassVar, Self
from zlib import crc32

import numpy as np
from scipy.sparse import csr_array, diags_array

from comparators.topics.clusters import Likeness
from comparators.topics.requests import FEWEST_PEOPLE, CustomerRequest, bags_of, count_people
from comparators.topics.usage import NAME_WEIGHT, TermUsage, is_wordlike

#: Keeps a long word, which has many pieces, from outweighing a short one.
_DAMPING = 0.2
#: What all requests have keeps some weight, in case they have nothing else.
_COMMONEST = 0.3
_MOST_REMEMBERED = 100_000

#: A term's columns, their values, the square of the length of what has no column, and whether the term is new.
_TermVector = tuple[Sequence[int], Sequence[float], float, bool]
_NOTHING: _TermVector = ((), (), 0.0, False)


@dataclass(slots=True)
class WordWeights:
    """Terms and pieces are known by their hashes, and only if several people have used them."""

    likeness: ClassVar = Likeness(same=0.5, least=0.18, share=0.45)

    #: Those that count for less than 1.
    terms: dict[int, float]
    pieces: dict[int, float]
    _columns: dict[int, int] = field(init=False)
    _unknown: float = field(init=False)
    _remembered: dict[str, _TermVector] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self._columns = {piece: column for column, piece in enumerate(self.pieces)}
        # As much as the rarest piece, so that a request on a new subject is far from all topics.
        self._unknown = max(self.pieces.values(), default=1)

    @classmethod
    def learn(cls, requests: Sequence[CustomerRequest], usage: TermUsage) -> Self:
        people = [each.person for each in requests]
        matrix, terms = bags_of([each.terms for each in requests])
        weights = [round(usage.weight(term), 2) for term in terms]
        made_of = bags_of([_pieces(term) if weight else [] for term, weight in zip(terms, weights, strict=True)])
        uses = matrix @ made_of.matrix
        rarity = np.log(
            (len(requests) + 1) / (np.bincount(uses.indices, minlength=uses.shape[1]) + len(requests) / 500)
        )
        shared_terms = np.flatnonzero(count_people(matrix, people) >= FEWEST_PEOPLE)
        shared_pieces = np.flatnonzero(count_people(uses, people) >= FEWEST_PEOPLE)
        return cls(
            {_hash(terms[at]): weights[at] for at in shared_terms if weights[at] < 1 and is_wordlike(terms[at])},
            {_hash(made_of.words[at]): round(max(float(rarity[at]), _COMMONEST), 2) for at in shared_pieces},
        )

    def vectors(self, requests: Sequence[CustomerRequest]) -> csr_array:
        """A row for each. Its length is 1, less the part that is not known."""
        matrix, terms = bags_of([each.terms for each in requests])
        if not terms:
            return csr_array(np.zeros((len(requests), len(self.pieces)), np.float32))
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered.clear()
        remembered = self._remembered.get
        columns, values, unknown, is_new = zip(*(remembered(term) or self._vector(term) for term in terms), strict=True)
        # What is new and has a capital is more likely the customer's name than a new subject.
        cells = np.flatnonzero(np.array(is_new)[matrix.indices])
        rows = np.searchsorted(matrix.indptr, cells, side="right") - 1
        new = zip(rows.tolist(), matrix.indices[cells].tolist(), strict=True)
        matrix.data[cells] = [NAME_WEIGHT if terms[at].capitalize() in requests[row].text else 1 for row, at in new]
        flat = np.fromiter(chain(*values), np.float32), np.fromiter(chain(*columns), np.int32)
        ends = np.cumsum([0, *map(len, columns)], dtype=np.int32)
        known = matrix @ csr_array((*flat, ends), shape=(len(terms), len(self.pieces)))
        squares = csr_array((known.data**2, known.indices, known.indptr), shape=known.shape).sum(axis=1)
        lengths = np.sqrt(squares + matrix.power(2) @ np.array(unknown, np.float32))
        return csr_array(diags_array(1 / np.maximum(lengths, np.float32(1e-6))) @ known)

    def _vector(self, term: str) -> _TermVector:
        if not is_wordlike(term):
            return _NOTHING
        pieces = list(map(_hash, _pieces(term)))
        weight = self.terms.get(_hash(term), 1) / len(pieces) ** _DAMPING
        known = [each for each in pieces if each in self.pieces] if weight else []
        rest = (len(pieces) - len(known)) * (weight * self._unknown) ** 2
        is_new = term[0].islower() and pieces[0] not in self.pieces and _hash(term) not in self.terms
        vector = [self._columns[each] for each in known], [weight * self.pieces[each] for each in known], rest, is_new
        self._remembered[term] = vector
        return vector


def _pieces(term: str) -> list[str]:
    """The whole term, and each run of a few letters, which it shares with its other forms and its misspellings."""
    # From Hebrew on, scripts leave out vowels or write a syllable as one character.
    size, padded = 4 if term < "\u0590" else 3, f" {term} "
    return list(dict.fromkeys([padded, *(padded[at : at + size] for at in range(len(padded) - size + 1))]))


def _hash(text: str) -> int:
    return crc32(text.encode(errors="replace"))
