"""Groups of vectors that point the same way. How many there are follows from the vectors.

It begins with far too many, by k-means, and joins those that are alike.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

#: Rows of a length of at most 1, sparse or dense.
Vectors = Any

NO_CLUSTER = -1

_MEMBERS_OF_A_SEED, _MOST_SEEDS, _SEEDING_ROUNDS = 8, 300, 10
_ROUNDS = 4
_NEIGHBOURS, _ROWS_AT_A_TIME = 20, 256


class Likeness(NamedTuple):
    """What a cosine means among one kind of vectors."""

    #: Two clusters whose centres are so close are one.
    same: float
    #: Nothing that is further from a centre belongs to it.
    least: float
    #: Nor does what has less than this share of the cosine of its typical member.
    share: float


class Clusters(NamedTuple):
    #: A row of length 1 for each.
    centres: np.ndarray
    #: The least cosine of a member.
    floors: np.ndarray

    def nearest(self, vectors: Vectors) -> tuple[np.ndarray, np.ndarray]:
        """For each vector, its cluster or `NO_CLUSTER`, and its cosine with the nearest centre."""
        labels, cosines = _nearest(vectors, self.centres)
        return np.where(cosines >= self.floors[labels], labels, NO_CLUSTER), cosines


def find_clusters(vectors: Vectors, likeness: Likeness, most: int, fewest_members: int) -> Clusters | None:
    """The same vectors in the same order always give the same clusters."""
    if not (seeds := _seeds(vectors, likeness)):
        return None
    blend = _blend(vectors, likeness)
    labels = _settled(vectors, blend, _dense(blend[seeds] @ vectors), likeness)
    # Twice, since members that move can bring two centres together.
    for _ in range(2):
        sums = _joined(*_sums(vectors, labels), likeness, most, fewest_members)
        if not len(sums):
            return None
        labels = _settled(vectors, blend, sums, likeness)
    return _with_floors(vectors, labels, likeness, fewest_members)


def _seeds(vectors: Vectors, likeness: Likeness) -> list[int]:
    """Rows that lie apart, as k-means++ picks them, but several at a time."""
    rng, squares = np.random.default_rng(0), _squares(vectors)
    at_a_time = -(-min(len(squares) // _MEMBERS_OF_A_SEED + 1, _MOST_SEEDS) // _SEEDING_ROUNDS)
    gaps = np.where(squares >= likeness.least**2, np.sqrt(squares), 0)
    seeds: list[int] = []
    for _ in range(_SEEDING_ROUNDS):
        if not len(far := np.flatnonzero(gaps > 0.01)):
            break
        # Those whose turn comes first, when each waits the shorter the further it is from all seeds.
        picked = far[np.argsort(rng.exponential(size=len(far)) / gaps[far] ** 2)[:at_a_time]]
        seeds += picked.tolist()
        gaps = np.minimum(gaps, np.sqrt(squares) - _nearest(vectors, _unit(_dense(vectors[picked])))[1])
    return seeds


def _blend(vectors: Vectors, likeness: Likeness) -> csr_array:
    """Weights that mix each row with its nearest neighbours, so that one odd word does not decide where it goes."""
    count, parts = vectors.shape[0], []
    most = min(_NEIGHBOURS, count)
    for start in range(0, count, _ROWS_AT_A_TIME):
        cosines = np.ascontiguousarray((vectors @ _dense(vectors[start : start + _ROWS_AT_A_TIME]).T).T)
        nearest = np.argpartition(cosines, -most, axis=1)[:, -most:]
        weights = np.take_along_axis(cosines, nearest, axis=1)
        weights = np.where(weights >= likeness.least, weights**2, 0)
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        ends = np.arange(len(nearest) + 1) * most
        parts.append(csr_array((weights.ravel(), nearest.ravel(), ends), shape=cosines.shape))
    return csr_array(vstack(parts))


def _settled(vectors: Vectors, blend: csr_array, centres: np.ndarray, likeness: Likeness) -> np.ndarray:
    """The labels after some rounds of k-means, in which what is far from all centres pulls at none."""
    for rounds_left in reversed(range(_ROUNDS)):
        cosines = vectors @ _unit(centres).T
        labels = (blend @ cosines).argmax(axis=1)
        labels[cosines[np.arange(len(labels)), labels] < likeness.least] = NO_CLUSTER
        if not rounds_left or labels.max() == NO_CLUSTER:
            break
        centres = _sums(vectors, labels)[0]
    return np.asarray(labels)


def _joined(sums: np.ndarray, sizes: np.ndarray, likeness: Likeness, most: int, fewest_members: int) -> np.ndarray:
    """Join the closest two while they are the `same`. If too many are left, join related ones, then drop small ones."""
    sums, sizes = sums.copy(), sizes.copy()
    products = sums @ sums.T
    while (sizes > 0).sum() > 1:
        lengths = np.sqrt(np.maximum(products.diagonal(), 1e-9))
        is_pair = np.triu(np.outer(sizes > 0, sizes > 0), 1)
        merit = np.where(is_pair, products / np.outer(lengths, lengths), -np.inf)
        if merit.max() < likeness.same:
            if (sizes >= fewest_members).sum() <= most:
                break
            # By how much the cosines of all their members with their centre would fall.
            together = np.sqrt(np.maximum(np.add.outer(lengths**2, lengths**2) + 2 * products, 0))
            merit = np.where(merit >= likeness.least, together - np.add.outer(lengths, lengths), -np.inf)
            if merit.max() == -np.inf:
                break
        kept, gone = np.unravel_index(merit.argmax(), merit.shape)
        for rows in (sums, sizes, products, products.T):
            rows[kept] += rows[gone]
        sizes[gone] = 0
    largest = np.argsort(-sizes, kind="stable")[:most]
    return np.asarray(sums[largest[sizes[largest] >= fewest_members]])


def _with_floors(vectors: Vectors, labels: np.ndarray, likeness: Likeness, fewest_members: int) -> Clusters | None:
    """A member is measured against the others alone. Any few vectors are close to a centre that is made of them."""
    squares, kept, floors = _squares(vectors), [], []
    sums = _sums(vectors, labels)[0]
    for total, label in zip(sums, np.unique(labels[labels != NO_CLUSTER]), strict=True):
        members = np.flatnonzero(labels == label)
        along, own = vectors[members] @ total, squares[members]
        cosines = (along - own) / np.sqrt(np.maximum(total @ total - 2 * along + own, 1e-6))
        if (cosines >= likeness.least).sum() >= fewest_members:
            kept.append(total)
            floors.append(max(likeness.least, likeness.share * float(np.median(cosines))))
    return Clusters(_unit(np.array(kept)), np.array(floors)) if kept else None


def _sums(vectors: Vectors, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the members of each cluster that has any, and their number."""
    members = np.flatnonzero(labels != NO_CLUSTER)
    _, rows, sizes = np.unique(labels[members], return_inverse=True, return_counts=True)
    belongs = csr_array((np.ones(len(members), np.float32), (rows, members)), shape=(len(sizes), len(labels)))
    return _dense(belongs @ vectors), sizes


def _nearest(vectors: Vectors, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cosines = vectors @ centres.T
    labels = cosines.argmax(axis=1)
    return labels, cosines[np.arange(len(labels)), labels]


def _squares(vectors: Vectors) -> np.ndarray:
    return np.asarray((vectors * vectors).sum(axis=1))


def _unit(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.float32(1e-9)))


def _dense(vectors: Vectors) -> np.ndarray:
    return vectors if isinstance(vectors, np.ndarray) else np.asarray(vectors.toarray())
