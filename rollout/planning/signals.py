"""How many signals, and tasks, it takes to prove a gate against people's rate."""

from typing import NamedTuple

from comparators.statistics.ratios import evidence_of_share, share_on_picked
from rollout.contract.model import Gate, Stage
from rollout.planning.proof import tasks_to_prove
from rollout.planning.rates import Rates
from rollout.policy.live_limits import share_picked
from rollout.policy.people import allowed_times, diluted


class SignalProof(NamedTuple):
    """What is enough in half of all runs, and in nine of ten. It counts both sides together."""

    signals: int
    slow_signals: int
    tasks: float
    slow_tasks: float


def signals_to_prove(
    gate: Gate, stage: Stage, rates: Rates, alpha: float, live_share: float, returning: float = 0
) -> SignalProof | None:
    """`live_share` of the picked tasks go live, and `returning` of all tasks have a subject that came before.

    First and later tasks of subjects add their evidence up, but this follows only whichever are quicker.
    """
    ways = [(share_picked(stage), 1.0)]
    if picks_whole_subjects(stage):
        ways = [(share_picked(stage), 1 - returning), (1 - stage.review_percent / 100, returning * stage.percent / 100)]
    proofs = (_proof(gate, rates, alpha, round(live_share, 2), *way) for way in ways)
    return min(filter(None, proofs), key=lambda each: each.tasks, default=None)


def picks_whole_subjects(stage: Stage) -> bool:
    return stage.pick_by == "subject" and stage.percent < 100


def _proof(
    gate: Gate, rates: Rates, alpha: float, live_share: float, chance: float, usable: float
) -> SignalProof | None:
    assert gate.at_most_times_people
    if not (rates.of_people(gate) and usable and 0 < chance < 1):
        return None
    times, allowed = diluted(rates.times(gate), live_share), allowed_times(gate.at_most_times_people, live_share)
    on_kept, bar = (round(1 - share_on_picked(chance, each), 12) for each in (times, allowed))
    if not 0 < bar < 1 or (length := tasks_to_prove(on_kept, bar, alpha, evidence_of_share)) is None:
        return None
    per_task = usable * rates.of_people(gate) * (chance * times + 1 - chance)
    return SignalProof(*length, length.typical / per_task, length.slow / per_task)
