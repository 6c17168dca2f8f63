"""One search for topics, in a sample of requests. Its result depends neither on their order nor on chance."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from comparators.topics.clusters import Clusters, Likeness, find_clusters
from comparators.topics.names import TopicWords, name_key
from comparators.topics.phrases import PhraseLearner
from comparators.topics.requests import CustomerRequest
from comparators.topics.rule import TopicRule
from comparators.topics.sentences import SentenceModel
from comparators.topics.usage import TermUsage
from comparators.topics.weights import WordWeights
from shadow.hashing import digest

#: A search reads so many requests, or fewer if they are long.
SAMPLE = 4000
#: In all. One search leaves room for what comes up later.
MOST_TOPICS, _MOST_AT_ONCE = 150, 120

_MOST_TERMS = 150_000
#: A topic has so many requests, and this share of all that were read.
_FEWEST_REQUESTS, _LEAST_SHARE = 5, 0.0015
#: Among so few requests, only those that are nearly the same make a topic that is kept. The demand eases up to so many.
_FEW, _ENOUGH = 75, 1000


class NamedTopic(NamedTuple):
    name: str
    #: For `words` in a stage's `only`. They pick out much the same requests. Empty if no few words do.
    phrases: tuple[str, ...]


class TopicSearch(NamedTuple):
    rule: TopicRule
    #: In the rule's order.
    topics: list[NamedTopic]


def search_topics(
    requests: Sequence[CustomerRequest],
    redact: Callable[[str], str],
    *,
    others: Sequence[CustomerRequest] = (),
    taken: Collection[str] = (),
    room: int = MOST_TOPICS,
    model: str | None = None,
    is_kept: bool = False,
) -> TopicSearch | None:
    """Find at most `room` topics, with names that are not `taken`. Gives `None` if the requests have none.

    `others` have a topic already. They show which words are common, and what a phrase must not match. A search that
    `is_kept` will sort requests that are yet to come.
    """
    sample, is_open = _sample(requests, others)
    open_places = np.flatnonzero(is_open)
    fewest = max(_FEWEST_REQUESTS, round(_LEAST_SHARE * len(sample)))
    if len(open_places) < fewest or room < 1:
        return None
    usage = TermUsage(sample, redact)
    space = SentenceModel(model) if model else WordWeights.learn(sample, usage)
    vectors = space.vectors([sample[at] for at in open_places])
    likeness = _wary(space.likeness, len(requests) + len(others)) if is_kept else space.likeness
    if not (clusters := find_clusters(vectors, likeness, min(room, _MOST_AT_ONCE), fewest)):
        return None
    labels = clusters.nearest(vectors)[0]
    people, learner = [each.person for each in sample], PhraseLearner(sample)
    names, topics = set(map(name_key, taken)), {}
    groups = {label: open_places[labels == label].tolist() for label in range(len(clusters.floors))}
    # The largest gets the first choice of names.
    for label, members in sorted(groups.items(), key=lambda group: -len(group[1])):
        words = TopicWords(members, people, usage)
        if name := words.name(names):
            names.add(name_key(name))
            topics[label] = NamedTopic(name, learner.phrases(members, words.telling()))
    if not topics:
        return None
    rule = TopicRule(space, Clusters(clusters.centres[list(topics)], clusters.floors[list(topics)]))
    # As it will be once it has been stored, so that it sorts the same before and after.
    return TopicSearch(TopicRule.load(rule.dump()), list(topics.values()))


def _wary(likeness: Likeness, seen: int) -> Likeness:
    """A loose topic that is found in the first few requests would swallow, for good, the subjects that they lack."""
    doubt = float(np.interp(np.log(seen), np.log([_FEW, _ENOUGH]), [1, 0]))
    return likeness._replace(least=likeness.least + doubt * (likeness.same - likeness.least))


def _sample(
    requests: Sequence[CustomerRequest], others: Sequence[CustomerRequest]
) -> tuple[list[CustomerRequest], list[bool]]:
    """In an order that looks random, and for each whether it is still without a topic."""

    def lot(entry: tuple[CustomerRequest, bool]) -> tuple[int, bool]:
        return digest(f"{entry[0].text}\n{entry[0].person}".encode(errors="replace")), entry[1]

    both = [(each, is_open) for part, is_open in ((requests, True), (others, False)) for each in part if each.terms]
    both.sort(key=lot)
    both = both[: int((np.cumsum([len(each.terms) for each, _ in both]) <= _MOST_TERMS).sum())]
    return [each for each, _ in both], [is_open for _, is_open in both]
