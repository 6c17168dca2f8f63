"""Which decisions a stage takes on: those on the tasks of its `only`, and of those the ones that are sure enough."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rollout.contract.model import Contract, Stage
from rollout.contract.slices import TrafficSlice
from rollout.policy.causes import RefusalCause
from shadow.records import Decision, Task


class Selection(NamedTuple):
    """What some stages ask together."""

    min_confidence: float = 0
    #: A task has to fit a slice of each list.
    only: Sequence[Sequence[TrafficSlice]] = ()

    def within(self, language: str, cohort: str) -> "Selection":
        """With only the slices that a task of such a segment can fit."""
        return self._replace(only=[[each for each in slices if each.lists(language, cohort)] for slices in self.only])

    def lists(self, language: str, cohort: str) -> bool:
        """Whether it can take any task of such a segment."""
        return all(self.within(language, cohort).only)

    def threshold_for(self, task: Task) -> float | None:
        """The confidence that a decision on the task needs. 0 asks for none, and `None` leaves the task out."""
        threshold = self.min_confidence
        for slices in self.only:
            if not (asked := [each.min_confidence or 0 for each in slices if each.fits(task)]):
                return None
            threshold = max(threshold, min(asked))
        return threshold


def selection_of(contract: Contract, stage: Stage) -> Selection:
    """A live stage also keeps to the last one that is not, since nothing else was proven before it went live."""
    stages = [stage, contract.last_before_live] if stage.mode == "live" else [stage]
    return Selection(max(each.min_confidence or 0 for each in stages), [each.only for each in stages if each.only])


def refusal_by(contract: Contract, stage: Stage, task: Task, decision: Decision) -> RefusalCause | None:
    """Why the stage does not take the decision on, if it does not."""
    if (threshold := selection_of(contract, stage).threshold_for(task)) is None:
        return left_out_by(stage.name)
    if not decision.is_less_sure_than(threshold):
        return None
    stated = "it states no confidence" if decision.confidence is None else f"its confidence is {decision.confidence}"
    return RefusalCause("handed_off", f"{stated}, and {stage.name} asks for {threshold}", stage.name, str(threshold))


def left_out_by(stage: str) -> RefusalCause:
    return RefusalCause("not_picked", f"the task fits none of the slices to which {stage} is limited", stage)


def wider_selection(was: Selection, now: Selection) -> Iterator[str]:
    """Each way in which it takes on more. What cannot be told to be narrower counts as wider."""
    if now.min_confidence < was.min_confidence:
        yield f"it takes decisions with a confidence below {was.min_confidence}"
    if not all(any(_lies_within(new, old, now.min_confidence) for new in now.only) for old in was.only):
        yield "it takes on more than its `only` did"


def takes_on_more(old: Contract, new: Contract, stage: str, language: str, cohort: str) -> bool:
    """Whether the stage's selection has become wider for such a segment."""
    was, now = (selection_of(each, each.stage(stage)).within(language, cohort) for each in (old, new))
    return all(now.only) and any(wider_selection(was, now))


def _lies_within(new: Sequence[TrafficSlice], old: Sequence[TrafficSlice], floor: float) -> bool:
    return all(
        any(was.includes(each) and max(each.min_confidence or 0, floor) >= (was.min_confidence or 0) for was in old)
        for each in new
    )
