"""How a request is sorted into the topics that one search found. It is stored, and never changes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from comparators.topics.clusters import NO_CLUSTER, Clusters
from comparators.topics.requests import CustomerRequest
from comparators.topics.sentences import SentenceModel
from comparators.topics.weights import WordWeights

#: Of a centre's values, so many of the largest are stored. The rest is the noise of single requests.
_MOST_VALUES = 1024
_SCALE = 10_000


@dataclass(frozen=True, slots=True)
class TopicRule:
    space: WordWeights | SentenceModel
    clusters: Clusters

    @property
    def model(self) -> str | None:
        return self.space.name if isinstance(self.space, SentenceModel) else None

    def dump(self) -> str:
        centres = []
        for centre in np.rint(self.clusters.centres * _SCALE).astype(int):
            used = np.flatnonzero(centre)
            columns = np.sort(used[np.argsort(-np.abs(centre[used]), kind="stable")[:_MOST_VALUES]])
            centres.append([columns.tolist(), centre[columns].tolist()])
        stored = {"centres": centres, "width": self.clusters.centres.shape[1], "floors": self.clusters.floors.tolist()}
        if isinstance(self.space, SentenceModel):
            stored["model"] = self.space.name
        else:
            stored |= {"terms": list(self.space.terms.items()), "pieces": list(self.space.pieces.items())}
        return json.dumps(stored, separators=(",", ":"))

    @classmethod
    def load(cls, text: str) -> Self:
        stored = json.loads(text)
        # By columns, which is how a sparse product reads them.
        centres = np.zeros((len(stored["centres"]), stored["width"]), np.float32, order="F")
        for centre, (columns, values) in zip(centres, stored["centres"], strict=True):
            centre[columns] = np.divide(values, _SCALE)
        clusters = Clusters(centres, np.array(stored["floors"]))
        if "model" in stored:
            return cls(SentenceModel(stored["model"]), clusters)
        return cls(WordWeights(dict(stored["terms"]), dict(stored["pieces"])), clusters)


def sort_requests(
    rules: Sequence[TopicRule], requests: Sequence[CustomerRequest]
) -> tuple[list[int | None], list[float]]:
    """For each request, its place among the topics of all the rules, if it fits one, and how well from 0 to 1.

    An earlier rule goes first, so a request gets the same topic whenever it comes.
    """
    places, fits = np.full(len(requests), NO_CLUSTER), np.zeros(len(requests))
    first = 0
    for rule in rules:
        if len(left := np.flatnonzero(places == NO_CLUSTER)):
            labels, fits[left] = rule.clusters.nearest(rule.space.vectors([requests[at] for at in left.tolist()]))
            places[left] = np.where(labels == NO_CLUSTER, NO_CLUSTER, first + labels)
        first += len(rule.clusters.floors)
    return [None if place == NO_CLUSTER else place for place in places.tolist()], fits.tolist()
