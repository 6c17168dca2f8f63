"""Which of the slices that were tried to advise: the largest that are proven, and hide nothing that is proven bad."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from comparators.evidence.evidence import FAILING, WAITING, Grade
from rollout.advice.bars import GateBar, stages_to_pass
from rollout.advice.candidates import CandidateSlice
from rollout.advice.proofs import chance_of_failing_so, could_pass, has_fallen, is_proven
from rollout.advice.traffic import NONE, Places, TaskColumns, grouped
from rollout.contract.model import Contract
from rollout.policy.ladder import Segment


class Chosen(NamedTuple):
    slice: CandidateSlice
    threshold: float
    #: The tasks that the agent takes on there.
    taken: Places


class Withheld(NamedTuple):
    """A slice that looks good enough, and is not advised."""

    slice: CandidateSlice
    threshold: float
    because: str


@dataclass
class SliceSearch:
    contract: Contract
    segments: Mapping[int, Segment]
    columns: TaskColumns
    bars: Sequence[GateBar]
    #: By the segment, why it is live no more.
    setbacks: Mapping[int, str] = field(default_factory=dict)
    withheld: list[Withheld] = field(default_factory=list)

    def choose(self, candidates: Sequence[CandidateSlice]) -> list[Chosen]:
        """From the largest. One that adds too little to those before it is left out."""
        proven = [each for each in map(self._widest, candidates) if each]
        chosen, is_covered = [], np.zeros(len(self.columns), np.bool_)
        for each in sorted(proven, key=lambda each: -len(each.taken)):
            if self._adds_enough(each.taken, each.taken[~is_covered[each.taken]]):
                chosen.append(each)
                is_covered[each.taken] = True
        open_ones = (each for each in self.withheld if is_covered[each.slice.tasks].mean() < 1)
        self.withheld = sorted(open_ones, key=lambda each: -int((~is_covered[each.slice.tasks]).sum()))
        return chosen

    @property
    def _alpha(self) -> float:
        return 1 - self.contract.confidence

    def _adds_enough(self, taken: Places, added: Places) -> bool:
        """Two slices may both owe their proofs to the tasks that they share, and be below the bar together."""
        if len(added) == len(taken):
            return bool(len(added))
        is_poor = any(_is_below(bar, added, 0) for bar in self._bars(added, 0))
        return len(added) >= len(taken) / 2 and not is_poor

    def _bars(self, tasks: Places, threshold: float) -> Iterator[GateBar]:
        return (each for each in self.bars if each.applies_to(tasks, threshold))

    def _widest(self, slice: CandidateSlice) -> Chosen | None:
        """The slice at the lowest threshold at which nothing stands against it."""
        withheld = []
        for threshold, alpha in slice.thresholds:
            if all(could_pass(bar, slice.tasks, threshold, self._alpha) for bar in self._bars(slice.tasks, threshold)):
                if not (cause := next(self._doubts(slice.tasks, threshold, alpha), None)):
                    return Chosen(slice, threshold, self.columns.taken_on(slice.tasks, threshold))
                withheld.append(Withheld(slice, threshold, cause))
        self.withheld += withheld[:1]
        return None

    def _doubts(self, tasks: Places, threshold: float, alpha: float) -> Iterator[str]:
        columns = self.columns
        yield from (cause for id, cause in self.setbacks.items() if id in columns.segment[tasks])
        if columns.where([bool(each.unchecked) for each in columns.palette], tasks).any():
            yield "a veto rule could not be evaluated on some of its tasks"
        for bar in self._bars(tasks, threshold):
            if not is_proven(bar, tasks, threshold, alpha):
                yield _what_it_lacks(bar, tasks, threshold)
            if has_fallen(bar, tasks, threshold, self.contract.false_alarm_every):
                yield f"its latest tasks fall short of the gate on {bar.gate.metric}"
        judged = tasks[self.bars[0].grades(tasks, threshold) != Grade.OUTSIDE]
        subjects = columns.subject[judged]
        most = min(stage.max_subject_share for stage in stages_to_pass(self.contract))
        if np.bincount(subjects[subjects != NONE]).max(initial=0) > max(1, most * len(judged)):
            yield "too many of its tasks are one customer's"
        # The ladder judges each segment by itself, so it takes less to rule one out than one topic of many.
        topics, segments = grouped(columns.topic, tasks), grouped(columns.segment, tasks)
        parts = [(f"“{columns.topics[code]}”", its, self._alpha / len(topics)) for code, its in topics.items()]
        for name, its, level in parts + [(str(self.segments[id]), its, self._alpha) for id, its in segments.items()]:
            if any(_misses(bar, its, threshold, level) for bar in self.bars if bar.gate.metric != "coverage"):
                yield f"it includes {name}, which is proven to miss the bar"


def _is_below(bar: GateBar, tasks: Places, threshold: float) -> bool:
    tally = bar.tally(tasks, threshold)
    return bool(tally[FAILING].sum() > (1 - bar.bar) * tally.sum())


def _misses(bar: GateBar, tasks: Places, threshold: float, alpha: float) -> bool:
    is_below = _is_below(bar, tasks, threshold)
    return bool(is_below) and chance_of_failing_so(bar, tasks, threshold, bar.bar) <= alpha


def _what_it_lacks(bar: GateBar, tasks: Places, threshold: float) -> str:
    tally = bar.tally(tasks, threshold)
    if unread := int(tally[Grade.UNREAD]):
        return f"{unread:,} of its tasks are unread, and count against it"
    if (waiting := int(tally[WAITING].sum())) > tally[FAILING].sum():
        return f"{waiting:,} of its {tally.sum():,} tasks have no result, and count against it"
    found = f"{tally[Grade.GOOD]:,} good tasks of {tally.sum():,}"
    return f"{found} are too few to prove the gate on {bar.gate.metric}, where so many slices are tried"
