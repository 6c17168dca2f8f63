"""Agreement against coverage: how good the agent's work is, as it takes on more. It describes, and proves nothing."""

from collections.abc import Mapping, Sequence

import numpy as np

from comparators.evidence.evidence import Grade
from rollout.advice.automation import Chosen
from rollout.advice.bars import GateBar
from rollout.advice.candidates import thresholds_of
from rollout.advice.model import Curve, CurvePoint
from rollout.advice.traffic import NONE, Places, grouped
from rollout.policy.ladder import Segment

_MOST_CURVES, _MOST_POINTS = 4, 40
#: A point on fewer tasks shows mostly chance.
_FEWEST = 20
_COVERAGES = np.linspace(0.975, 0.025, _MOST_POINTS - 1).tolist()


def curves_of(lead: GateBar, segments: Mapping[int, Segment], chosen: Sequence[Chosen]) -> list[Curve]:
    """One for each of the largest segments whose decisions state a confidence, and one for all tasks by topic."""
    columns = lead.columns
    largest = sorted(grouped(columns.segment, np.arange(len(columns))).items(), key=lambda each: -len(each[1]))
    advised = {each.slice.segment: each.threshold for each in chosen if each.slice.topic is None}
    curves = [
        Curve(name=f"{segments[id]}, by confidence" if len(largest) > 1 else "By confidence", points=points)
        for id, tasks in largest[:_MOST_CURVES]
        if len(points := _by_confidence(lead, tasks, advised.get(segments[id]))) > 1
    ]
    points = _by_topic(lead)
    return curves + [Curve(name="By topic, the best first", points=points)] * (len(points) > 1)


def _by_confidence(lead: GateBar, tasks: Places, advised: float | None) -> list[CurvePoint]:
    columns = lead.columns
    thresholds = {0, advised or 0, *thresholds_of(columns.confidence[columns.taken_on(tasks, 0)], _COVERAGES, _FEWEST)}
    points = []
    for threshold in sorted(thresholds, reverse=True):
        good, of = _agreeing(lead, tasks, threshold)
        if of >= _FEWEST:
            coverage = len(columns.taken_on(tasks, threshold)) / len(tasks)
            points.append(
                CurvePoint(
                    coverage=coverage,
                    agreement=good / of,
                    min_confidence=threshold or None,
                    is_advised=threshold == advised,
                )
            )
    return points


def _by_topic(lead: GateBar) -> list[CurvePoint]:
    columns = lead.columns
    groups = [*grouped(columns.topic, np.arange(len(columns))).values(), np.flatnonzero(columns.topic == NONE)]
    rows = np.array([(*_agreeing(lead, each, 0), len(columns.taken_on(each, 0))) for each in groups], np.float64)
    rows = rows[rows[:, 1] > 0]
    sums = rows[np.argsort(-rows[:, 0] / rows[:, 1], kind="stable")].cumsum(axis=0)
    sums = sums[sums[:, 1] >= _FEWEST]
    kept = np.unique(np.linspace(0, len(sums) - 1, min(len(sums), _MOST_POINTS)).round().astype(np.intp))
    return [CurvePoint(coverage=taken / len(columns), agreement=good / of) for good, of, taken in sums[kept].tolist()]


def _agreeing(lead: GateBar, tasks: Places, threshold: float) -> tuple[float, int]:
    """The good tasks, and all but the pending. The unread are taken to be as good as those of them that were read."""
    columns, tally = lead.columns, lead.tally(tasks, threshold)
    good = float(tally[Grade.GOOD])
    if tally[Grade.UNREAD]:
        facts = np.bincount(columns.facts[columns.taken_on(tasks, threshold)], minlength=len(columns.palette))
        same, read = (
            sum(
                n
                for n, each in zip(facts.tolist(), columns.palette, strict=True)
                if each.needs_reading and each.reading in wanted
            )
            for wanted in (["same"], ["same", "different", "unknown"])
        )
        good += tally[Grade.UNREAD] * same / max(1, read)
    return good, int(tally.sum() - tally[[Grade.PENDING, Grade.LOST]].sum())
