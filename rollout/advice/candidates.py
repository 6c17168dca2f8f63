"""The slices that advice tries, and each one's part of α.

No outcome has a say in which are tried. The parts add up to α, so that is the chance that any slice is wrongly proven.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rollout.advice.traffic import Places, TaskColumns, grouped
from rollout.policy.ladder import OTHER, Segment
from rollout.topics.store import FoundTopic

#: The shares of a slice's decisions that its thresholds let through.
_COVERAGES = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02)
#: A threshold is rounded down to as few digits as let only so many more decisions through.
_SLACK, _DIGITS = 1.1, range(2, 7)
#: The weights of the kinds of slice. Those of a kind that does not occur go to the others.
_SEGMENTS, _TOPICS, _TOPICS_IN_SEGMENTS = 3, 3, 2
#: The part of a slice's α that it has without a threshold, if it has thresholds too.
_UNLIMITED = 1 / 3


@dataclass(frozen=True)
class CandidateSlice:
    tasks: Places
    segment: Segment | None
    topic: str | None = None
    #: For a found topic. Its tasks are those that have the words, since that is what a stage can go by.
    words: Sequence[str] = ()
    #: From the lowest, each with its part of α. 0 is no threshold.
    thresholds: Sequence[tuple[float, float]] = ()


def candidates(
    columns: TaskColumns, segments: Mapping[int, Segment], found: Sequence[FoundTopic], alpha: float, fewest: int
) -> list[CandidateSlice]:
    """Each segment, each topic, and each topic in each segment, if it has the `fewest` tasks that can prove anything.

    Only a slice within one segment gets thresholds: what a confidence is worth differs from one to the next.
    """
    allowed = [id for id, each in segments.items() if each != OTHER]
    every = np.flatnonzero(np.isin(columns.segment, allowed))
    whole = [CandidateSlice(tasks, segments[id]) for id, tasks in grouped(columns.segment, every).items()]
    topics, crossed = [], []
    for topic in _topics(columns, every, found):
        parts = [
            replace(topic, tasks=its, segment=segments[id]) for id, its in grouped(columns.segment, topic.tasks).items()
        ]
        topics += parts if len(parts) == 1 else [topic]
        crossed += parts if len(parts) > 1 else []
    kinds = [
        (weight, large)
        for weight, kind in ((_SEGMENTS, whole), (_TOPICS, topics), (_TOPICS_IN_SEGMENTS, crossed))
        if (large := [each for each in kind if len(each.tasks) >= fewest])
    ]
    total = sum(weight for weight, _ in kinds)
    return [
        _with_thresholds(columns, each, alpha * weight / total / len(kind), fewest)
        for weight, kind in kinds
        for each in kind
    ]


def thresholds_of(confidences: NDArray[np.float64], coverages: Sequence[float], fewest: int) -> list[float]:
    """Round thresholds that let about these shares through, from the lowest. Each leaves out more than the last."""
    ordered, by_size = np.sort(confidences), {}
    for coverage in coverages if ordered.any() else ():
        exact = float(ordered[int(len(ordered) * (1 - coverage))])
        rounded = np.array([math.floor(round(exact * 10**digits, 6)) / 10**digits for digits in _DIGITS] + [exact])
        sizes = len(ordered) - np.searchsorted(ordered, rounded)
        best = int(np.argmax((sizes <= _SLACK * sizes[-1]) & (sizes < len(ordered)) | (rounded == exact)))
        if fewest <= sizes[best] < len(ordered):
            by_size[int(sizes[best])] = float(rounded[best])
    return sorted(by_size.values())


def _topics(columns: TaskColumns, every: Places, found: Sequence[FoundTopic]) -> Iterator[CandidateSlice]:
    names = {each.name for each in found}
    for code, tasks in grouped(columns.topic, every).items():
        if (name := columns.topics[code]) not in names:
            yield CandidateSlice(tasks, None, name)
    for each in found:
        if (having := columns.phrased.get(each.id)) is not None:
            yield CandidateSlice(having[np.isin(having, every, kind="table")], None, each.name, each.phrases)


def _with_thresholds(columns: TaskColumns, slice: CandidateSlice, alpha: float, fewest: int) -> CandidateSlice:
    confidences = columns.confidence[columns.taken_on(slice.tasks, 0)]
    if not (thresholds := thresholds_of(confidences, _COVERAGES, fewest) if slice.segment else []):
        return replace(slice, thresholds=[(0, alpha)])
    part = alpha * (1 - _UNLIMITED) / len(thresholds)
    return replace(slice, thresholds=[(0, alpha * _UNLIMITED), *((each, part) for each in thresholds)])
